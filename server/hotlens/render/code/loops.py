"""Loops as JSON, as terminal text, and as lenses and hovers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotlens.binary.names import short_name
from hotlens.model.answers import Values
from hotlens.model.listings import Origin
from hotlens.model.loops import Loops, MachineLoop
from hotlens.model.metrics import format_share, samples_column
from hotlens.model.paths import relative_to
from hotlens.render.code import verdicts
from hotlens.render.code.listing import Today
from hotlens.render.common import markdown
from hotlens.render.common.documents import Document
from hotlens.render.common.plain import editor_text, shortened
from hotlens.render.common.terminal import heat, more, paragraph, styled, title
from hotlens.workspace.edits import origin_follower

_SEPARATOR = " · "
_MOST_COPIES = 3


class _Row(NamedTuple):
    loops: Loops
    loop: MachineLoop
    today: Today

    def line(self, file: str, line: int) -> int | None:
        match = self.today(Origin(file, line, "")) if file else None
        return match and match.line

    def place(self, root: str, file: str, line: int) -> str:
        today = self.line(file, line)
        return relative_to(root, file) + (
            f":{today}" if today else f" (line {line}, since deleted)"
        )


def loops_document(root: str, found: Sequence[Loops], top: int | None) -> Document:
    rows = [_document(root, row) for loops in found for row in _rows(loops)[:top]]
    return {"loops": rows}


def loops_text(root: str, found: Sequence[Loops], top: int) -> Iterator[str]:
    for loops in found:
        rows = _rows(loops)
        source = relative_to(root, loops.recording or loops.loops[0].module)
        source = loops.compiled_from or source
        note = (
            f"by {loops.metrics[0].label}, less the loops within and under each"
            if loops.metrics
            else "not measured"
        )
        yield from title(source, note)
        for row in rows[:top]:
            yield from _text(root, row)
        yield from more(len(rows) - top, "loop")
        yield ""


def loop_lens(loops: Loops, copies: Sequence[MachineLoop]) -> str:
    """``copies`` are one statement's loops, hottest first."""
    loop, share = copies[0], sum(loops.share(each.self) or 0 for each in copies)
    causes = [cause.name.replace("-", " ") for cause in loop.causes if cause.name != "scalar"]
    parts = [f"Loop {format_share(share, 1)}", verdicts.width_of(loop), *causes]
    return editor_text(_SEPARATOR.join(parts))


def loop_hover(loops: Loops, copies: Sequence[MachineLoop]) -> Iterator[str]:
    for loop in copies[:_MOST_COPIES]:
        name = markdown.code(shortened(short_name(loop.code), 56))
        facts = _SEPARATOR.join([verdicts.share_of(loops, loop), *verdicts.facts_of(loop)])
        yield f"**Loop** in {name}: {markdown.text(facts)}"
        yield from (_with_code(verdicts.sentence(loop, cause)) for cause in loop.causes)
        yield from map(
            markdown.text, [*_other_remarks(loop), *filter(None, [verdicts.estimate_of(loop)])]
        )


def _with_code(sentence: str) -> str:
    parts = sentence.split("`")
    return "".join(
        markdown.code(part) if at % 2 else markdown.text(f"x{part}x")[1:-1]
        for at, part in enumerate(parts)
    )


def _other_remarks(loop: MachineLoop) -> Iterator[str]:
    quoted = "".join(verdicts.sentence(loop, cause) for cause in loop.causes)
    return (f"Compiler: {each.message}" for each in loop.remarks if each.message not in quoted)


def _rows(loops: Loops) -> list[_Row]:
    today = origin_follower(loops.sources)
    return [_Row(loops, loop, today) for loop in loops.loops]


def _text(root: str, row: _Row) -> Iterator[str]:
    loops, loop, _ = row
    where = row.place(root, loop.file, loop.line) if loop.file else f"offset {loop.offset:#x}"
    called = "".join(f", inlined at {row.place(root, *place)}" for place in loop.inlined_at[-1:])
    share = verdicts.share_of(loops, loop)
    share = share and styled(share, heat(loops.share(loop.self) or 0, 1)) + "  "
    yield ""
    yield (
        share
        + styled(where, "cyan")
        + styled(f" in {shortened(short_name(loop.code), 60)}{called}")
    )
    yield from paragraph(_SEPARATOR.join(verdicts.facts_of(loop)), "dim", 2)
    for cause in loop.causes:
        yield from paragraph(f"{cause.name}: {verdicts.sentence(loop, cause)}", indent=2)
    for note in filter(None, [*_other_remarks(loop), verdicts.estimate_of(loop)]):
        yield from paragraph(note, "dim", 2)


def _document(root: str, row: _Row) -> Document:
    loops, loop, _ = row
    column = samples_column(loops.metrics) or 0
    metric, estimate = loops.metrics[column] if loops.metrics else None, loop.estimate

    def cost(values: Values) -> int | None:
        return values[column] if values else None

    return {
        "file": relative_to(root, loop.file) or None,
        "line": row.line(loop.file, loop.line),
        "inlined_at": [
            {"file": relative_to(root, file), "line": row.line(file, line)}
            for file, line in loop.inlined_at
        ],
        "code": loop.code,
        "offset": loop.offset,
        "module": relative_to(root, loop.module),
        "recording": relative_to(root, loops.recording) or None,
        "metric": metric and metric.name,
        "unit": metric and metric.unit,
        "self": cost(loop.self),
        "total": cost(loop.total),
        "share": loops.share(loop.total),
        "role": loop.role,
        "vector_bits": loop.vector_bits,
        "instructions": loop.instructions,
        "loads": loop.loads,
        "stores": loop.stores,
        "spills": loop.spills,
        "causes": [cause.name for cause in loop.causes],
        "verdicts": [
            {
                "cause": cause.name,
                "kind": cause.kind or None,
                "evidence": evidence,
                "remedy": remedy,
            }
            for cause in loop.causes
            for evidence, remedy in [verdicts.verdict(loop, cause)]
        ],
        "remarks": [
            {"line": row.line(loop.file, each.line), "topic": each.topic, "message": each.message}
            for each in loop.remarks
        ],
        "estimate": estimate
        and {"cycles": estimate.cycles, "bottleneck": estimate.bottleneck, "cpu": estimate.cpu},
    }
