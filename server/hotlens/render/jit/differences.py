"""The differences between two kernels, as JSON and as terminal text."""

from collections.abc import Iterator, Sequence

from hotlens.model.code_changes import CodeComparison
from hotlens.model.listings import Instruction, Listing
from hotlens.model.metrics import counted, format_number, samples_column
from hotlens.model.paths import relative_to
from hotlens.render.common.documents import Document
from hotlens.render.common.terminal import Cell, place, table, title


def comparison_document(root: str, comparison: CodeComparison) -> Document:
    sides = {"before": comparison.before, "after": comparison.after}
    return {
        **{
            side: {
                "name": listing.name,
                "recording": relative_to(root, listing.recording or listing.module),
                "instructions": len(listing.instructions),
                "samples": _samples(listing, listing.instructions),
            }
            for side, listing in sides.items()
        },
        "same": comparison.same,
        "changes": [
            {
                side: [_instruction(root, listing, each) for each in getattr(change, side)]
                for side, listing in sides.items()
            }
            for change in comparison.changes
        ],
    }


def comparison_text(root: str, comparison: CodeComparison) -> Iterator[str]:
    before, after = comparison.before, comparison.after
    for sign, listing in (("-", before), ("+", after)):
        samples = _samples(listing, listing.instructions)
        facts = [
            relative_to(root, listing.recording or listing.module),
            counted(len(listing.instructions), "instruction"),
            *([] if samples is None else [counted(samples, "sample")]),
        ]
        yield from title(f"{sign} {listing.name}", ", ".join(facts))
    rows: list[list[str | Cell]] = []
    for change in comparison.changes:
        rows += [[""] * 4] * bool(rows)
        rows += [_row(root, before, each, "-", "red") for each in change.before]
        rows += [_row(root, after, each, "+", "green") for each in change.after]
    if rows:
        yield from table(("samples", "offset", "instruction", "emitted at"), rows, 2)
    same = counted(comparison.same, "instruction")
    yield f"{counted(len(comparison.changes), 'change')}; {same} the same, addresses aside."


def _samples(listing: Listing, instructions: Sequence[Instruction]) -> int | None:
    column = samples_column(listing.metrics)
    return None if column is None else sum(each.values[column] for each in instructions)


def _instruction(root: str, listing: Listing, instruction: Instruction) -> Document:
    return {
        "offset": instruction.offset,
        "text": instruction.text,
        "samples": _samples(listing, [instruction]),
        "frames": [
            {"file": relative_to(root, origin.file), "line": origin.line}
            for origin in instruction.frames
        ],
    }


def _row(
    root: str, listing: Listing, instruction: Instruction, sign: str, style: str
) -> list[str | Cell]:
    samples = _samples(listing, [instruction])
    emitters = [f"{relative_to(root, o.file)}:{o.line}" for o in instruction.frames[:1]]
    return [
        format_number(samples) if samples else "",
        f"{instruction.offset:x}",
        Cell(f"{sign} {instruction.text}", style),
        place(emitters[0] if emitters else instruction.library_line),
    ]
