"""The tables that katracereader writes: commas with a space. Only names may be quoted."""

from collections.abc import Iterable, Iterator

import numpy as np

from hotlens.model.timeline import Timeline


def task_lines(timeline: Timeline) -> Iterator[str]:
    spans = timeline.spans
    zeros = np.zeros(len(spans.frame), np.int64)
    columns = {
        "Resource": spans.thread,
        "Numa": zeros if spans.numa is None else spans.numa,
        "Start": spans.start,
        "End": spans.end,
        "Duration": spans.end - spans.start,
        "Explicit": spans.explicit_rows().astype(np.uint8),
        **{name: spans.attributes.get(name, zeros) for name in ("Aff", "Strict", "Tag")},
        "Name": _names(timeline)[spans.frame],
        "TaskId": _ids(timeline),
    }
    return _lines(timeline, columns | _counters(timeline))


def counter_lines(timeline: Timeline) -> Iterator[str]:
    spans = timeline.spans
    columns = {
        "TaskId": _ids(timeline),
        "Resource": spans.thread,
        "Duration": spans.end - spans.start,
        "Name": _names(timeline)[spans.frame],
    }
    return _lines(timeline, columns | _counters(timeline))


def thread_lines(timeline: Timeline) -> Iterator[str]:
    """List each thread from the start of its first span to the end of its last."""
    spans = timeline.spans
    threads: dict[int, list[int]] = {}
    numa = np.zeros_like(spans.thread) if spans.numa is None else spans.numa
    for thread, node, start, end in timeline.each(spans.thread, numa, spans.start, spans.end):
        its = threads.setdefault(thread, [node, start, end])
        its[2] = max(its[2], end)
    yield "Resource, Numa, Start, End, Duration\n"
    for thread, (node, start, end) in sorted(threads.items()):
        yield _line((thread, node, start, end, end - start))


def region_lines(timeline: Timeline) -> Iterator[str]:
    yield "Start, End, Duration, Id\n"
    if regions := timeline.spans.regions:
        columns = regions.start, regions.end, regions.end - regions.start, regions.id
        yield from map(_line, zip(*(column.tolist() for column in columns), strict=True))


def _ids(timeline: Timeline) -> np.ndarray:
    spans = timeline.spans
    numbers = np.arange(len(spans.frame)) if spans.task is None else spans.task
    return spans.attributes.get("TaskId", numbers)


def _names(timeline: Timeline) -> np.ndarray:
    return np.array([_quoted(_inert(name)) for name in timeline.names], object)


def _counters(timeline: Timeline) -> dict[str, np.ndarray]:
    counters = timeline.spans.counters.items()
    return {_inert(" ".join(name.replace(",", " ").split())): values for name, values in counters}


def _inert(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula, whichever separator it splits at."""
    for mark in '=+-@"':
        text = text.replace(f",{mark}", f", {mark}").replace(f";{mark}", f"; {mark}")
    return "'" + text if text.startswith(("=", "+", "-", "@", '"')) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _lines(timeline: Timeline, columns: dict[str, np.ndarray]) -> Iterator[str]:
    yield _line(columns)
    yield from map(_line, timeline.each(*columns.values()))


def _line(cells: Iterable[object]) -> str:
    first, *rest = map(str, cells)
    # Most readers take a quote for a quote only right after the comma.
    return first + "".join(f",{c}" if c.startswith('"') else f", {c}" for c in rest) + "\n"
