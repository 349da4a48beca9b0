"""Whether the parts of a pack refer to each other as a reader's facts do."""

from collections.abc import Iterable, Iterator

import numpy as np

from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples
from hotlens.model.frames import Site
from hotlens.model.launches import GpuRun
from hotlens.model.spans import LATEST, Intervals, Spans, Tasks, TracedCalls, Use, is_plausible

#: No offset in code, and no count of a GPU run, is as large.
_LARGEST = 1 << 56


def misfit(facts: Facts) -> str | None:
    """Name the first part that has a wrong shape or an index out of range."""
    return next((name for name, fits in _parts(facts) if not fits), None)


def _parts(facts: Facts) -> Iterator[tuple[str, bool]]:
    n_frames = len(facts.frames)
    yield "stacks", _stacks_fit(facts.stacks, n_frames)
    yield "samples", all(_samples_fit(samples, len(facts.stacks)) for samples in facts.samples)
    sites = [*facts.sites, *(frame for frame in facts.frames if isinstance(frame, Site))]
    yield "frames", len(facts.sites) in (0, n_frames)
    yield "frames", _within((site.code for site in sites), len(facts.codes), -1)
    yield "codes", all(map(_code_fits, facts.codes))
    yield "remarks", _within((remark.frame for remark in facts.remarks), n_frames)
    yield "spans", facts.spans is None or _spans_fit(facts.spans, n_frames)
    yield "kernels", facts.gpu is None or _run_fits(facts.gpu, n_frames, len(facts.codes))


def _stacks_fit(stacks: Ragged, n_frames: int) -> bool:
    starts, items = stacks.starts, stacks.items
    return (
        _index(items, n_frames)
        and _index(starts, len(items) + 1)
        and (starts[:1].tolist(), starts[-1:].tolist()) == ([0], [len(items)])
        and bool((starts[:-1] <= starts[1:]).all())
    )


def _samples_fit(samples: Samples, n_stacks: int) -> bool:
    values = [weights.values for weights in samples.weights]
    return (
        _is_table([samples.stack, samples.thread, samples.time, samples.pool, *values], "iu")
        and bool(values)
        and not (samples.is_interval and values[0] is None)
        and _index(samples.stack, n_stacks)
        and _index(samples.pool, n_stacks)
    )


def _code_fits(code: Code) -> bool:
    size = len(code.offsets)
    return (
        len(code.lengths) == size
        and _within((*code.offsets, *code.lengths), _LARGEST)
        and all(len(column) in (0, size) for column in (code.origins, code.texts, code.ptx))
        and _within(code.origins, len(code.stacks), -1)
    )


def _spans_fit(spans: Spans, n_frames: int) -> bool:
    by_row: list[np.ndarray | None] = list(spans.columns().values())
    return (
        _is_table([*by_row, *spans.counters.values(), *spans.attributes.values()])
        and _is_table(by_row, "biu")
        and all(c is None or c.dtype == bool for c in (spans.is_doubtful, spans.is_continued))
        and _times_fit(spans)
        and _index(spans.frame, n_frames)
        and _tasks_fit(spans.as_tasks())
        and _thread_time_fits(spans.as_tasks(), n_frames)
        and (not isinstance(spans, TracedCalls) or _launchers_fit(spans, n_frames))
    )


def _times_fit(rows: Intervals) -> bool:
    return (
        (rows.unclipped is None or rows.unclipped.shape[:-1] == (2,))
        and _is_table([rows.thread, rows.start, rows.end, *rows.recorded_times()], "iu")
        and bool(is_plausible(rows.start, rows.end).all())
        and bool(is_plausible(*rows.recorded_times()).all())
    )


def _launchers_fit(calls: TracedCalls, n_frames: int) -> bool:
    stacks = calls.launch_stacks
    return (
        (calls.is_on_gpu is None) == (calls.launcher is None)
        and (stacks is None or _stacks_fit(stacks, n_frames))
        and _index(calls.launcher, len(calls.frame if stacks is None else stacks), -1)
    )


def _tasks_fit(tasks: Tasks) -> bool:
    size, strands, regions = tasks.frame.size, tasks.strands, tasks.regions
    return (
        _adds_up(tasks.end - tasks.start, tasks.busy, strands.time if strands else None)
        and (not tasks.waits or _times_fit(tasks.waits))
        and _index(tasks.task, size)
        and _index(tasks.parent, size, -1)
        and (not regions or _is_table([regions.id, regions.start, regions.end], "iu"))
        and (not regions or _index(tasks.region, len(regions.id), -1))
        and _edges_fit(tasks.edges, size)
        and (not strands or _is_table([strands.row, strands.time]))
        and (not strands or _index(strands.row, size, -1))
        and (not strands or _edges_fit(strands.edges, len(strands.row)))
    )


def _thread_time_fits(tasks: Tasks, n_frames: int) -> bool:
    time, regions = tasks.thread_time, tasks.regions
    if not (time and regions):
        return not time
    return (
        all(
            _times_fit(rows)
            and _is_table([rows.start, rows.frame, rows.what], "iu")
            and _index(rows.frame, n_frames)
            and _adds_up(rows.end - rows.start)
            for rows in (time.uses, time.holds)
        )
        and _index(time.uses.what, len(Use))
        and _index(time.holds.what, 1 << 31)
        and 0 <= time.starved_share <= 1
        and 0 < time.n_threads <= 1 << 16
        and regions.frame is not None
        and regions.threads is not None
        and _is_table([regions.id, regions.frame, regions.threads], "iu")
        and _index(regions.frame, n_frames)
        and _index(regions.threads, time.n_threads + 1, 1)
    )


def _adds_up(*times: np.ndarray | None) -> bool:
    """Paths through the graph add times up in 64 bits."""
    return all(np.abs(c, dtype=float).sum() < LATEST for c in times if c is not None)


def _edges_fit(edges: np.ndarray | None, size: int) -> bool:
    return edges is None or (edges.shape[:-1] == (2,) and _index(edges.reshape(-1), size))


def _run_fits(run: GpuRun, n_frames: int, n_codes: int) -> bool:
    return (
        _within((kernel.frame for kernel in run.kernels), n_frames)
        and _within((kernel.code for kernel in run.kernels), n_codes, -1)
        and _within((launch.kernel for launch in run.launches), len(run.kernels))
        and _within((each.repeats * (each.instructions or 1) for each in run.launches), _LARGEST)
        and _within((n for kernel in run.kernels for n in kernel.counters.values()), _LARGEST)
        and all(c.shape == (n_frames,) and _index(c, _LARGEST) for c in run.counters.values())
    )


def _is_table(columns: list[np.ndarray | None], kinds: str = "biuf") -> bool:
    given = [column for column in columns if column is not None]
    return all(c.shape == (given[0].size,) and c.dtype.kind in kinds for c in given)


def _index(column: np.ndarray | None, size: int, least: int = 0) -> bool:
    if column is None or not _is_table([column], "iu"):
        return column is None
    return not len(column) or _within((int(column.min()), int(column.max())), size, least)


def _within(indexes: Iterable[int], size: int, least: int = 0) -> bool:
    return all(least <= index < size for index in indexes)
