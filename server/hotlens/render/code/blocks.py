"""Basic blocks as a table and as a control-flow graph."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hotlens.model.listings import Exit, Instruction, Listing
from hotlens.model.metrics import format_number, format_share
from hotlens.model.paths import relative_to
from hotlens.render.code.listing import Today, shown_column
from hotlens.render.common.graphviz import quoted
from hotlens.render.common.heat import level
from hotlens.render.common.terminal import Cell, heat, place, styled, table
from hotlens.workspace.edits import origin_follower

_MOST_INSTRUCTIONS = 24
#: By the heat of a block's share of its function.
_FILLS = ("#ffffff", "#fff6ea", "#ffebd2", "#ffd9ae", "#ffc786", "#ffb45e")


class Block(NamedTuple):
    """A basic block as it is shown: with its instructions and cost, and by offsets."""

    instructions: list[Instruction]
    offset: int
    end: int
    successors: list[int]
    values: list[int]
    exit: Exit | None


def basic_blocks(listing: Listing) -> list[Block]:
    """Leave out the padding between blocks, which never runs."""
    blocks, rows = listing.flow.blocks, []
    reached = {0, *(number for block in blocks for number in block.successors)}
    for number, block in enumerate(blocks):
        run = listing.instructions[block.start : block.stop]
        values = list(map(sum, zip(*(instruction.values for instruction in run), strict=True)))
        if number in reached or any(values) or not block.is_padding:
            following = [listing.instructions[blocks[n].start].offset for n in block.successors]
            end = run[-1].offset + run[-1].length
            rows.append(Block(run, run[0].offset, end, following, values, block.exit))
    return rows


def blocks_text(listing: Listing, root: str, today: Today) -> Iterator[str]:
    if not (blocks := basic_blocks(listing)):
        return
    column, rows = shown_column(listing), []
    for block in blocks:
        value, share = block_cost(listing, block)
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
    ends = "".join(f" -end {end['address']:x}" for end in exits_of(listing, blocks))
    yield styled(f"; marks: -begin {listing.address:x}{ends}", "dim")
    yield ""


def graph_dot(listings: Sequence[Listing], root: str) -> str:
    """Return DOT text with one box for each function, shaded by cost."""
    lines = ["digraph code {", 'node [shape=box, style=filled, fontname="Courier", fontsize=10];']
    for number, listing in enumerate(listings):
        lines += [f"subgraph cluster_{number} {{", f"label={quoted(listing.name)}; color=gray;"]
        lines += _graph_of(listing, f"b{number}_", root, origin_follower(listing.sources))
        lines.append("}")
    return "\n".join([*lines, "}\n"])


def _graph_of(listing: Listing, prefix: str, root: str, today: Today) -> Iterator[str]:
    blocks = basic_blocks(listing)
    whole = sum(block_cost(listing, block)[0] for block in blocks) or 1
    for block in blocks:
        value, share = block_cost(listing, block)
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


def block_cost(listing: Listing, block: Block) -> tuple[int, float]:
    """Shares are of the first metric, as in the listing."""
    if not listing.metrics:
        return 0, 0.0
    return block.values[shown_column(listing)], block.values[0] / (listing.wholes[0] or 1)


def _place(block: Block, root: str, today: Today) -> str:
    origins = (instruction.frames[0] for instruction in block.instructions if instruction.frames)
    places = (f"{relative_to(root, o.file)}:{match.line}" for o in origins if (match := today(o)))
    return next(places, "")


def exits_of(listing: Listing, blocks: list[Block]) -> list[dict[str, Any]]:
    return [
        {"offset": offset, "address": listing.address + offset, "kind": block.exit}
        for block in blocks
        if block.exit in ("return", "tail call")
        for offset in [block.instructions[-1].offset]
    ]
