"""The one place that applies a filter. Frames, stacks and codes keep their indexes."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.select_spans import select_spans
from hotlens.model.answers import Filter, FilterNote
from hotlens.model.code import Code
from hotlens.model.columns import add_up
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.launches import GpuRun
from hotlens.model.spans import LATEST, Tasks

_ALWAYS = range(-LATEST, LATEST)


def select(facts: Facts, filter: Filter) -> tuple[Facts, list[FilterNote]]:
    """Return fewer facts, with spans clipped, and what the filter could not do."""
    if filter == Filter():
        return facts, []
    selected, window = replace(facts), _window(facts, filter)
    in_kernel = _select_kernel(selected, filter.kernel) if filter.kernel else None
    stacks_in_kernel = None
    if in_kernel is not None:
        stacks = facts.stacks
        stacks_in_kernel = add_up(stacks.owners(), in_kernel[stacks.items], len(stacks)) > 0
    selected.samples, n_lineless = [], 0
    for samples in facts.samples:
        kept = _select_samples(samples, filter.thread, window, stacks_in_kernel)
        selected.samples.append(kept)
        n_lineless += 0 if kept.pool is None else _withhold_untimed_lines(kept, samples)
    if spans := facts.spans:
        is_kept = _of_thread(spans.thread, filter.thread, len(spans.frame))
        is_kept &= True if in_kernel is None else in_kernel[spans.frame]
        times = window if spans.unit == "ns" else _ALWAYS
        times = times if in_kernel is None or is_kept.any() else range(0)
        selected.spans = select_spans(spans, is_kept, times, filter.thread)
    if filter.thread is not None:
        threads = {id: name for id, name in facts.run.threads.items() if id == filter.thread}
        selected.run = replace(facts.run, threads=threads)
    notes = list(_unrecorded(facts, filter))
    notes += [FilterNote("time", "untimed lines")] * bool(n_lineless)
    if _is_empty(selected) and not _is_empty(facts):
        notes.append(_no_match(facts, filter))
    return selected, notes


def _window(facts: Facts, filter: Filter) -> range:
    if (filter.start, filter.end) == (None, None) or not (times := facts.extent()):
        return _ALWAYS
    bounds = [
        otherwise if at is None else times[0] + round(min(max(at * 1e9, 0), LATEST - 1))
        for at, otherwise in ((filter.start, -LATEST), (filter.end, LATEST))
    ]
    return range(*bounds)


def _of_thread(column: np.ndarray | None, thread: int | None, size: int) -> np.ndarray:
    return np.ones(size, bool) if thread is None or column is None else column == thread


def _select_samples(
    samples: Samples, thread: int | None, window: range, is_stack_kept: np.ndarray | None
) -> Samples:
    time, values = samples.time, [weights.values for weights in samples.weights]
    is_kept = _of_thread(samples.thread, thread, len(samples.stack))
    is_kept &= True if is_stack_kept is None else is_stack_kept[samples.stack]
    if time is not None and window != _ALWAYS:
        is_within = (time >= window.start) & (time < window.stop)
        if samples.is_interval:  # Like a span, it is counted where it starts.
            time, end = np.clip([time, samples.ends()], window.start, window.stop)
            values = [end - time, *(is_within * (1 if v is None else v) for v in values[1:])]
            is_within |= end > time
        is_kept &= is_within
    weights = [Weights(w.metric, v) for w, v in zip(samples.weights, values, strict=True)]
    return replace(samples, time=time, weights=weights).where(is_kept)


def _withhold_untimed_lines(kept: Samples, whole: Samples) -> int:
    """Leave a line the samples that it must have, whichever of its pool's were left out.

    The others go to the pool's own stack. Returns how many those are.
    """
    assert kept.pool is not None and whole.pool is not None
    size = int(max(whole.stack.max(initial=0), whole.pool.max(initial=0))) + 1
    pool_of = np.arange(size)
    pool_of[whole.stack] = whole.pool
    n_kept = np.bincount(kept.pool, minlength=size)
    n_left_out = np.bincount(whole.pool, minlength=size) - n_kept
    counts = np.maximum(np.bincount(whole.stack, minlength=size) - n_left_out[pool_of], 0)
    uncertain = n_kept - add_up(pool_of, counts, size)
    by_pool = np.argsort(pool_of, kind="stable")
    kept.stack[np.argsort(kept.pool, kind="stable")] = by_pool.repeat((counts + uncertain)[by_pool])
    return int(uncertain.sum())


def _select_kernel(facts: Facts, pattern: str) -> np.ndarray:
    """Narrow the codes, the GPU run and the log, and return which sites lie in the kernel."""
    wanted = {index for index, code in facts.selected_codes() if code.is_kernel_named(pattern)}
    facts.excluded_codes = frozenset(range(len(facts.codes))) - wanted
    # A GPU kernel that was measured without its code has only its name.
    names = {kernel.name for kernel in facts.gpu.kernels} if facts.gpu else set()
    names = {name for name in names if Code(name=name, kind="gpu").is_kernel_named(pattern)}
    in_kernel = np.array(
        [site.code in wanted or (site.code < 0 and site.function in names) for site in facts.sites],
        bool,
    )
    if run := facts.gpu:
        is_wanted = [k.code in wanted or (k.code < 0 and k.name in names) for k in run.kernels]
        facts.gpu = _select_launches(run, np.flatnonzero(is_wanted).tolist(), in_kernel)
    if log := facts.log:
        logged = [(row, Code(name="", kind="jit", labels=row.labels)) for row in log.primitives]
        facts.log = replace(
            log, primitives=[row for row, c in logged if c.is_kernel_named(pattern)]
        )
    facts.remarks = [remark for remark in facts.remarks if in_kernel[remark.frame]]
    return in_kernel


def _select_launches(run: GpuRun, kernels: list[int], in_kernel: np.ndarray) -> GpuRun:
    numbers = {old: new for new, old in enumerate(kernels)}
    return replace(
        run,
        kernels=[run.kernels[index] for index in kernels],
        launches=[
            replace(x, kernel=numbers[x.kernel]) for x in run.launches if x.kernel in numbers
        ],
        counters={name: column * in_kernel for name, column in run.counters.items()},
    )


def _unrecorded(facts: Facts, filter: Filter) -> Iterator[FilterNote]:
    threads = [samples.thread is not None for samples in facts.samples]
    times = [samples.time is not None for samples in facts.samples]
    if facts.spans:
        threads, times = [*threads, True], [*times, facts.spans.unit == "ns"]
    if filter.thread is not None and not (threads and all(threads)):
        yield FilterNote("thread", "unrecorded")
    if (filter.start, filter.end) != (None, None) and not (times and all(times)):
        yield FilterNote("time", "unrecorded")


def _is_empty(facts: Facts) -> bool:
    return not (
        any(len(samples.stack) for samples in facts.samples)
        or (facts.spans and len(facts.spans.frame))
        or (isinstance(facts.spans, Tasks) and _has_thread_time(facts.spans))
        or (facts.is_code and facts.selected_codes())
        or (facts.gpu and facts.gpu.kernels)
        or (facts.log and facts.log.primitives)
    )


def _has_thread_time(tasks: Tasks) -> bool:
    return bool(tasks.thread_time and len(tasks.thread_time.uses.frame))


def _no_match(facts: Facts, filter: Filter) -> FilterNote:
    """Find the part of a filter that leaves nothing on its own, if one does."""
    parts = {
        FilterNote("thread", "no match"): Filter(thread=filter.thread),
        FilterNote("time", "no match"): Filter(start=filter.start, end=filter.end),
        FilterNote("kernel", "no match"): Filter(kernel=filter.kernel),
    }
    culprits = (
        n for n, part in parts.items() if part == filter or _is_empty(select(facts, part)[0])
    )
    return next(culprits, FilterNote("all", "no match"))
