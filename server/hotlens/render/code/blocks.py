"""Basic blocks as a table, as JSON and as a control-flow graph."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from hotlens.analysis.code.flow import Block, basic_blocks
from hotlens.model.listings import Listing, Origin
from hotlens.model.metrics import format_number, format_share
from hotlens.model.paths import relative_to
from hotlens.render.code.listing import Today, shown_column
from hotlens.render.common.graphviz import quoted
from hotlens.render.common.heat import level
from hotlens.render.common.terminal import Cell, heat, place, styled, table
from hotlens.render.lines.documents import Document
from hotlens.source.matching import Match

_MOST_INSTRUCTIONS = 24
#: By the heat of a block's share of its function.
_FILLS = ("#ffffff", "#fff6ea", "#ffebd2", "#ffd9ae", "#ffc786", "#ffb45e")


def blocks_text(listing: Listing, root: str, today: Today) -> Iterator[str]:
    if not (blocks := basic_blocks(listing)):
        return
    column, rows = shown_column(listing), []
    for block in blocks:
        value, share = _cost(listing, block)
        marks = ["entry" if block.offset == 0 else "", block.exit or ""]
        rows.append(
            (
                f"{block.offset:x}",
                str(len(block.instructions)),
                Cell(format_number(value) if value else "", heat(share, 1)),
                Cell(format_share(share, 1) if value else "", heat(share, 1)),
                " ".join(f"{offset:x}" for offset in block.successors),
                ", ".join(filter(None, marks)),
                place(_place(block, root, today)),
            )
        )
    unit = listing.metrics[column].unit if listing.metrics else ""
    yield from table(("block", "instr", unit, "share", "next", "marks", "from"), rows, 4)
    ends = "".join(f" -end {end['address']:x}" for end in _exits(listing, blocks))
    yield styled(f"; marks: -begin {listing.address:x}{ends}", "dim")
    yield ""


def add_blocks(document: Document, listings: Sequence[Listing]) -> Document:
    """Complete the JSON of some listings."""
    document["blocks"] = []
    for code, listing in zip(document["codes"], listings, strict=True):
        blocks = basic_blocks(listing)
        code |= {"entry": listing.address, "exits": _exits(listing, blocks) if blocks else None}
        document["blocks"] += [
            {
                "code": listing.name,
                "offset": block.offset,
                "length": block.end - block.offset,
                "instructions": len(block.instructions),
                "successors": block.successors,
                "exit": block.exit,
            }
            | {"samples": _samples(listing, block), "share": _cost(listing, block)[1]}
            for block in blocks
        ]
    return document


def flow_graph(
    listings: Sequence[Listing], root: str, today: Callable[[Listing, Origin], Match | None]
) -> str:
    """Return DOT text with one box for each function, shaded by cost."""
    lines = ["digraph code {", 'node [shape=box, style=filled, fontname="Courier", fontsize=10];']
    for number, listing in enumerate(listings):
        lines += [f"subgraph cluster_{number} {{", f"label={quoted(listing.name)}; color=gray;"]
        lines += _graph_of(listing, f"b{number}_", root, partial(today, listing))
        lines.append("}")
    return "\n".join([*lines, "}\n"])


def _graph_of(listing: Listing, prefix: str, root: str, today: Today) -> Iterator[str]:
    blocks = basic_blocks(listing)
    whole = sum(_cost(listing, block)[0] for block in blocks) or 1
    for block in blocks:
        value, share = _cost(listing, block)
        title = [f"{block.offset:x}:", "entry" if block.offset == 0 else "", block.exit or ""]
        if value:
            unit = listing.metrics[shown_column(listing)].unit
            title.append(f"{format_number(value)} {unit}, {format_share(share, 1)}")
        rows = ["  ".join(filter(None, title)), _place(block, root, today)]
        rows += [f"  {instruction.text}" for instruction in block.instructions]
        if len(block.instructions) > _MOST_INSTRUCTIONS:
            rows[_MOST_INSTRUCTIONS:-1] = ["  …"]
        label = quoted("".join(f"{row}\n" for row in rows if row))
        fill = _FILLS[level(value / whole)]
        width = 2 if block.offset == 0 or block.exit else 1
        node = f"{prefix}{block.offset:x}"
        yield f'{node} [label={label}, fillcolor="{fill}", penwidth={width}];'
        for offset in block.successors:
            yield f"{node} -> {prefix}{offset:x}{'' if offset == block.end else ' [color=blue]'};"


def _cost(listing: Listing, block: Block) -> tuple[int, float]:
    """Shares are of the first metric, as in the listing."""
    if not listing.metrics:
        return 0, 0.0
    return block.values[shown_column(listing)], block.values[0] / (listing.wholes[0] or 1)


def _samples(listing: Listing, block: Block) -> int | None:
    pairs = zip(listing.metrics, block.values, strict=True)
    return next((value for metric, value in pairs if metric.unit == "samples"), None)


def _place(block: Block, root: str, today: Today) -> str:
    origins = (instruction.frames[0] for instruction in block.instructions if instruction.frames)
    places = (f"{relative_to(root, o.file)}:{match.line}" for o in origins if (match := today(o)))
    return next(places, "")


def _exits(listing: Listing, blocks: list[Block]) -> list[dict[str, Any]]:
    return [
        {"offset": offset, "address": listing.address + offset, "kind": block.exit}
        for block in blocks
        if block.exit in ("return", "tail call")
        for offset in [block.instructions[-1].offset]
    ]
