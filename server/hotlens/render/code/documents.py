"""Listings as JSON."""

from collections.abc import Iterable, Sequence

from hotlens.model.listings import Listing
from hotlens.model.metrics import Metric
from hotlens.model.paths import relative_to
from hotlens.render.code.blocks import basic_blocks, block_cost, exits_of
from hotlens.render.common.documents import Document
from hotlens.workspace.edits import origin_follower


def code_document(root: str, listings: Iterable[Listing]) -> Document:
    document: Document = {"codes": [], "instructions": [], "data": [], "blocks": []}
    for listing in listings:
        today, blocks = origin_follower(listing.sources), basic_blocks(listing)
        document["codes"].append(
            {
                "name": listing.name,
                "recording": relative_to(root, listing.recording) or None,
                "architecture": listing.architecture,
                "module": relative_to(root, listing.module),
                "address": listing.address,
                "labels": listing.labels,
                "notes": listing.notes,
                "removed": listing.n_removed,
                "entry": listing.address,
                "exits": exits_of(listing, blocks) if blocks else None,
            }
        )
        document["instructions"] += [
            {
                "code": listing.name,
                "offset": instruction.offset,
                "length": instruction.length,
                "text": instruction.text,
                "frames": [
                    {"file": relative_to(root, o.file), "line": match.line, "function": o.function}
                    for o in instruction.frames
                    if (match := today(o))
                ],
            }
            | _costs(listing.metrics, instruction.values)
            | ({"ptx": instruction.ptx} if instruction.ptx else {})
            | ({} if listing.n_removed is None else {"is_new": instruction.is_new})
            for instruction in listing.instructions
        ]
        document["data"] += [
            {
                "code": listing.name,
                "offset": gap.offset,
                "length": len(gap.data),
                "kind": "undecoded" if gap.is_undecoded else "data",
                "bytes": gap.data.hex(),
            }
            | _costs(listing.metrics, gap.values)
            for gap in listing.gaps
        ]
        document["blocks"] += [
            {
                "code": listing.name,
                "offset": block.offset,
                "length": block.end - block.offset,
                "instructions": len(block.instructions),
                "successors": block.successors,
                "exit": block.exit,
                "samples": _costs(listing.metrics, block.values)["samples"],
                "share": block_cost(listing, block)[1],
            }
            for block in blocks
        ]
    return document


def _costs(metrics: list[Metric], values: Sequence[int]) -> Document:
    pairs = list(zip(metrics, values, strict=True))
    return {
        "samples": next((value for metric, value in pairs if metric.counts_samples), None),
        "costs": [
            {"metric": m.name, "unit": m.unit, "value": value} for m, value in pairs if value
        ],
    }
