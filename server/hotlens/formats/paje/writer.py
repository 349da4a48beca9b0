"""Spans as a Paje trace, for ViTE."""

from collections.abc import Iterator

from hotlens.model.timeline import Timeline, with_point

_DEFINITIONS = {
    "DefineContainerType": "Alias Type Name",
    "DefineStateType": "Alias Type Name",
    "DefineEntityValue": "Alias Type Name Color",
    "CreateContainer": "Time Alias Type Container Name",
    "DestroyContainer": "Time Type Name",
    "PushState": "Time Container Type Value",
    "PopState": "Time Container Type",
}
_TYPES = {"Time": "date", "Color": "color"}
_BLOCK_STEPS = 1 << 16


def trace_lines(timeline: Timeline) -> Iterator[str]:
    """Times count from the start of the trace, since readers hold them in doubles."""
    is_time, origin = timeline.spans.unit == "ns", timeline.origin
    yield f"# unit: {'s' if is_time else 'cycles'}\n"
    for id, (kind, fields) in enumerate(_DEFINITIONS.items()):
        yield f"%EventDef Paje{kind} {id}\n"
        yield from (f"% {field} {_TYPES.get(field, 'string')}\n" for field in fields.split())
        yield "%EndEventDef\n"
    yield "0 T 0 Thread\n1 S T Task\n"
    for frame, name in enumerate(timeline.names):
        colour = " ".join(f"{0.4 + 0.6 * (frame * step % 1):.2f}" for step in (0.62, 0.27, 0.83))
        yield f'2 v{frame} S {_quoted(name)} "{colour}"\n'
    for thread, name in timeline.threads.items():
        yield f"3 0 t{thread} T 0 {_quoted(name)}\n"
    frames, time = timeline.spans.frame.tolist(), "0"
    for at in range(0, len(timeline.steps), _BLOCK_STEPS):
        for row, thread, tick in timeline.steps[at : at + _BLOCK_STEPS].tolist():
            time = with_point(tick - origin, 9) if is_time else str(tick - origin)
            yield f"6 {time} t{thread} S\n" if row < 0 else f"5 {time} t{thread} S v{frames[row]}\n"
    yield from (f"4 {time} T t{thread}\n" for thread in timeline.threads)


def _quoted(text: str) -> str:
    """The format has no escape for a quote."""
    return '"' + (text.replace('"', "'") or "?") + '"'
