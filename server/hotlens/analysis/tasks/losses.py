"""The split of threads times wall time, and the lines that lose it."""

import numpy as np

from hotlens.analysis.tasks.trace import Trace
from hotlens.model.columns import add_up
from hotlens.model.spans import Regions, Stretches, Use
from hotlens.model.task_answers import Loss, LossKind, Part, Position, Split

_LOSSES: dict[int, tuple[LossKind, Position]] = {
    Use.BEFORE_REGION: ("serial", "before"),
    Use.AFTER_REGION: ("serial", "after"),
    Use.ALONE: ("serial", "at"),
    Use.LEFT_OUT: ("serial", "beside"),
    Use.IMBALANCE: ("imbalance", "at"),
    Use.LOCK: ("lock", "at"),
    Use.DEPENDENCE: ("dependence", "at"),
    Use.OVERHEAD: ("overhead", "at"),
    Use.START_UP: ("overhead", "start"),
}


def split_of(trace: Trace) -> Split | None:
    time, regions = trace.spans.thread_time, trace.spans.regions
    if not (time and regions and regions.threads is not None and regions.frame is not None):
        return None
    uses, count = time.uses, time.n_threads
    length, is_run = uses.end - uses.start, uses.what == Use.RUN
    if not length[is_run].any():
        return None
    lost = np.flatnonzero(uses.what > Use.SERIAL_WORK)
    region, use = region_of(uses, regions)[lost], uses.what[lost].astype(np.int64)
    # Without the loss, the team would have shared the work that it waited for.
    is_of_all = np.isin(use, (Use.ALONE, Use.LEFT_OUT))
    saving = length[lost] / np.where(is_of_all, count, np.append(regions.threads, count)[region])
    causes = trace.key_of_site[uses.frame[lost]].astype(np.int64) * len(Use) + use
    serial = int(length[uses.what == Use.SERIAL_WORK].sum())
    alone = int(length[uses.what == Use.ALONE].sum()) // max(count - 1, 1)
    threads, thread = np.unique(uses.thread, return_inverse=True)

    def by_thread(rows: np.ndarray) -> dict[int, int]:
        sums = add_up(thread[rows], length[rows], len(threads))
        return dict(zip(threads.tolist(), sums.tolist(), strict=True))

    split = Split(
        threads=int(is_run.sum()),
        start=int(uses.start[is_run].min()),
        duration=int(length[is_run].max()),
        whole=int(length[is_run].sum()),
        losses=_losses(causes, length[lost], saving),
        serial_work=serial,
        serial_time=serial + alone,
        idle=by_thread(lost),
        serial_by_thread=by_thread(np.flatnonzero(uses.what == Use.SERIAL_WORK)),
        n_threads=count,
        n_cores=time.n_cores,
        starved_share=time.starved_share,
        has_ended=time.has_ended,
        is_whole=time.is_whole,
    )
    keys = trace.key_of_site[regions.frame]
    split.parts = _parts(split, keys, regions, np.append(keys, -1)[region], use, length[lost])
    return split


def region_of(stretches: Stretches, regions: Regions) -> np.ndarray:
    """Return the region during which each stretch ends, or -1."""
    index = np.searchsorted(regions.start, stretches.end) - 1
    return np.where(stretches.end <= np.append(regions.end, 0)[index], index, -1)


def lock_bounds(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Return, per region, the longest that any one lock was held, and a key of where."""
    longest, keys = np.zeros((2, trace.n_regions), np.int64)
    time, regions = trace.spans.thread_time, trace.spans.regions
    if time and regions and len(time.holds.frame):
        holds = time.holds
        region = region_of(holds, regions)
        pairs, which = np.unique(region << 32 | holds.what, return_inverse=True)
        held = add_up(which, holds.end - holds.start, len(pairs))
        frame = np.zeros(len(pairs), np.int64)
        by_length = np.argsort(holds.end - holds.start)
        frame[which[by_length]] = holds.frame[by_length]
        order = np.argsort(held)  # Of repeated indexes, the last is assigned.
        longest[pairs[order] >> 32] = held[order]
        keys[pairs[order] >> 32] = trace.key_of_site[frame[order]]
        longest[-1] = 0  # Outside the regions nobody else wants the lock.
    return longest, keys


def _losses(causes: np.ndarray, length: np.ndarray, saving: np.ndarray) -> list[Loss]:
    savings = np.bincount(causes, saving)
    exact = add_up(causes, length, len(savings))
    losses = [
        Loss(
            *_LOSSES[cause % len(Use)], cause // len(Use), int(exact[cause]), round(savings[cause])
        )
        for cause in np.flatnonzero(exact).tolist()
    ]
    return sorted(losses, key=lambda loss: -loss.time)


def _parts(
    split: Split,
    keys: np.ndarray,
    regions: Regions,
    key_of_loss: np.ndarray,
    use: np.ndarray,
    length: np.ndarray,
) -> list[Part]:
    """Sum by the line of the region. The last row of each table is for what lies outside all."""
    size = int(keys.max(initial=-1)) + 2
    lost = add_up(key_of_loss % size * len(Use) + use, length, size * len(Use)).reshape(size, -1)
    durations, counts = add_up(keys, regions.end - regions.start, size), add_up(keys, None, size)
    durations[-1] = split.duration - durations.sum()
    parts = []
    for key in np.flatnonzero(durations > 0).tolist():
        part = Part(None if key == size - 1 else key, int(counts[key]), int(durations[key]), {})
        for each, (kind, _) in _LOSSES.items():
            part.lost[kind] = part.lost.get(kind, 0) + int(lost[key, each])
        parts.append(part)
    return sorted(parts, key=lambda part: -part.duration)
