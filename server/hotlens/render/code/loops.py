"""Loops as JSON, as terminal text, and as lenses and hovers."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hotlens.binary.names import short_name
from hotlens.model.answers import Values
from hotlens.model.listings import Origin
from hotlens.model.loops import CompilerRemark, Loops, MachineLoop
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


class _Lines(NamedTuple):
    today: Today

    def line(self, file: str, line: int) -> int | None:
        match = self.today(Origin(file, line, "")) if file else None
        return match and match.line

    def place(self, root: str, file: str, line: int) -> str:
        today = self.line(file, line)
        return relative_to(root, file) + (
            f":{today}" if today else f" (line {line}, since deleted)"
        )


class _Remarked(NamedTuple):
    """A remark, with the cost of the loop or call that it explains."""

    file: str
    remark: CompilerRemark
    cost: Values


def loops_document(root: str, found: Sequence[Loops], top: int | None) -> Document:
    rows, remarks = list[Document](), list[Document]()
    for loops in found:
        lines = _Lines(origin_follower(loops.sources))
        rows += [_document(root, lines, loops, loop) for loop in loops.loops[:top]]
        remarks += [_remark_document(root, lines, loops, each) for each in _remarked(loops)[:top]]
    return {"loops": rows, "remarks": remarks}


def loops_text(root: str, found: Sequence[Loops], top: int) -> Iterator[str]:
    for loops in found:
        lines = _Lines(origin_follower(loops.sources))
        if loops.loops:
            source = relative_to(root, loops.recording or loops.loops[0].module)
            note = (
                f"by {loops.metrics[0].label}, less the loops within and under each"
                if loops.metrics
                else "not measured"
            )
            yield from title(loops.compiled_from or source, note)
            for loop in loops.loops[:top]:
                yield from _text(root, lines, loops, loop)
            yield from more(len(loops.loops) - top, "loop")
            yield ""
        yield from _calls_text(root, lines, loops, top)


def remarks_on(loops: Loops, file: str, lines: Collection[int]) -> Iterator[str]:
    """Yield the hover's remarks on some recorded lines, but for those that a loop's hover has."""
    told = {r.message for loop in loops.loops if loop.line in lines for r in loop.remarks}
    for each in _remarked(loops):
        if each.file == file and each.remark.line in lines and each.remark.message not in told:
            yield markdown.text(f"Compiler: {each.remark.message}")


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


def _remarked(loops: Loops) -> list[_Remarked]:
    """Return each remark once, the costliest first."""
    every = [_Remarked(x.file, each, x.total) for x in loops.calls for each in x.remarks]
    of_loops = (_Remarked(x.file, each, x.self) for x in loops.loops for each in x.remarks)
    once: dict[object, _Remarked] = {}
    for each in (*every, *of_loops):
        once.setdefault((each.file, each.remark.line, each.remark.message), each)
    return sorted(once.values(), key=lambda each: -sum(each.cost[:1]))


def _calls_text(root: str, lines: _Lines, loops: Loops, top: int) -> Iterator[str]:
    told = {(x.file, r.line, r.message) for x in loops.loops[:top] for r in x.remarks}
    calls = [x for x in loops.calls if (x.file, x.line, x.remarks[0].message) not in told]
    if not calls:
        return
    yield from title("Hot calls that were not inlined", f"by {loops.metrics[0].label}")
    for call in calls[:top]:
        share = loops.share(call.total) or 0
        place = styled(lines.place(root, call.file, call.line), "cyan")
        yield f"{styled(format_share(share, 1), heat(share, 1))}  {place}"
        yield from paragraph(f"Compiler: {call.remarks[0].message}", indent=2)
    yield from more(len(calls) - top, "call")
    yield ""


def _count(loops: Loops, values: Values) -> int | None:
    return values[samples_column(loops.metrics) or 0] if values else None


def _remark_document(root: str, lines: _Lines, loops: Loops, each: _Remarked) -> Document:
    return {
        "file": relative_to(root, each.file),
        "line": lines.line(each.file, each.remark.line),
        "topic": each.remark.topic,
        "message": each.remark.message,
        "recording": relative_to(root, loops.recording) or None,
        "cost": _count(loops, each.cost),
        "share": loops.share(each.cost),
    }


def _text(root: str, lines: _Lines, loops: Loops, loop: MachineLoop) -> Iterator[str]:
    where = lines.place(root, loop.file, loop.line) if loop.file else f"offset {loop.offset:#x}"
    called = "".join(f", inlined at {lines.place(root, *place)}" for place in loop.inlined_at[-1:])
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


def _document(root: str, lines: _Lines, loops: Loops, loop: MachineLoop) -> Document:
    column = samples_column(loops.metrics) or 0
    metric, estimate = loops.metrics[column] if loops.metrics else None, loop.estimate
    return {
        "file": relative_to(root, loop.file) or None,
        "line": lines.line(loop.file, loop.line),
        "inlined_at": [
            {"file": relative_to(root, file), "line": lines.line(file, line)}
            for file, line in loop.inlined_at
        ],
        "code": loop.code,
        "offset": loop.offset,
        "module": relative_to(root, loop.module),
        "recording": relative_to(root, loops.recording) or None,
        "metric": metric and metric.name,
        "unit": metric and metric.unit,
        "self": _count(loops, loop.self),
        "total": _count(loops, loop.total),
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
            {"line": lines.line(loop.file, each.line), "topic": each.topic, "message": each.message}
            for each in loop.remarks
        ],
        "estimate": estimate
        and {"cycles": estimate.cycles, "bottleneck": estimate.bottleneck, "cpu": estimate.cpu},
    }
