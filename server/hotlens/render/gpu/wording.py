"""A GPU run's numbers in plain words, the same in hovers, the terminal and the report."""

from collections.abc import Iterator, Mapping

from hotlens.analysis.gpu.runs import GpuSummary, Sampling, Work, lines_per_access
from hotlens.model.launches import (
    ACCESSES,
    IDEAL_SECTORS,
    LINES,
    SAMPLES,
    SECTORS,
    SPLITS,
    STALL,
    THREADS,
    WARPS,
)
from hotlens.model.metrics import format_number, format_share, format_value

_WARP = 32
#: An access is badly coalesced when it moves at least this many times what it needs.
_WASTEFUL = 2
#: A branch is divergent when it splits the warp in this share of its executions.
_OFTEN = 0.1
_MOST_STALLS, _LEAST_STALL = 3, 0.05
_STALLS = {
    "long_scoreboard": "waiting for a load from global or local memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "wait": "waiting for an earlier instruction's result",
    "barrier": "waiting for other warps at a barrier",
    "membar": "waiting at a memory fence",
    "branch_resolving": "waiting for a branch's target",
    "no_instructions": "waiting for instructions to be fetched",
    "imc_miss": "waiting for a constant",
    "math_pipe_throttle": "waiting for a busy arithmetic unit",
    "lg_throttle": "waiting for room in the queue of memory instructions",
    "mio_throttle": "waiting for room in the queue of shared-memory and special instructions",
    "tex_throttle": "waiting for room in the texture queue",
    "drain": "waiting for stores to finish before exit",
    "dispatch_stall": "held back by the dispatcher",
    "not_selected": "ready while another warp ran",
    "selected": "running",
    "sleeping": "sleeping",
    "gmma": "waiting for a warp group's matrix multiplication",
    "warpgroup_arrive": "waiting for the warp group",
}

Counters = Mapping[str, int]


def launches(count: int) -> str:
    return f"{count:,} launch{'' if count == 1 else 'es'}"


def amounts(work: Work, summary: GpuSummary) -> list[str]:
    """Spell launches, instructions and time, as far as they were measured."""
    parts = [launches(work.launches)]
    if work.instructions is not None:
        parts.append(f"{format_number(work.instructions)} {summary.level} instructions")
    if work.nanoseconds is not None:
        parts.append(format_value(work.nanoseconds, "ns"))
    return [*parts, "estimated"] if summary.is_estimate else parts


def opcodes(work: Work) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in work.top_opcodes)


def run_sentences(summary: GpuSummary) -> Iterator[str]:
    """Yield what holds for the run as a whole, beyond its amounts."""
    work = summary.work
    if summary.library_instructions == 0:
        yield "No precompiled library kernel was measured."
    elif summary.library_instructions and work.instructions:
        share = summary.library_instructions / work.instructions
        yield f"Precompiled library kernels executed {share:.2%} of the measured instructions."
    if work.sampling:
        yield "For the whole run, " + sampling(work.sampling)


def sampling(found: Sampling) -> str:
    method = f"one launch per kernel and grid ({found.measured:,} of {found.launches:,})"
    estimate = f"{method} gives an estimate of {format_number(found.estimate)} instructions"
    if found.error is None:
        return f"{estimate}; its error is unknown."
    return f"{estimate}, " + (f"{found.error:.2%} off." if found.error else "which is exact.")


def stalls(counters: Counters) -> str:
    reasons = [(n, c.removeprefix(STALL)) for c, n in counters.items() if c.startswith(STALL)]
    whole = max(counters.get(SAMPLES, 0), sum(count for count, _ in reasons))
    parts = [
        f"{count / whole:.0%} {_STALLS.get(reason, 'stalled')} ({reason.replace('_', ' ')})"
        for count, reason in sorted(reasons, reverse=True)[:_MOST_STALLS]
        if count >= _LEAST_STALL * whole > 0
    ]
    return f"Warps in {format_value(whole, 'samples')}: {'; '.join(parts)}." if parts else ""


def threads(counters: Counters) -> str:
    """Say nothing where all the threads are active."""
    if not 0 < counters.get(THREADS, 0) < _WARP * counters.get(WARPS, 0):
        return ""
    active = f"{min(counters[THREADS] / counters[WARPS], _WARP - 0.1):.3g}"
    return f"{active} of a warp's {_WARP} threads are active on average."


def is_badly_coalesced(counters: Counters) -> bool:
    """An aligned access fills its lines, four sectors each; a misaligned one may need twice."""
    ideal = counters.get(IDEAL_SECTORS, 0)
    ideal_lines = max(counters.get(ACCESSES, 0), ideal / 4)
    is_scattered = ACCESSES in counters and counters.get(LINES, 0) > _WASTEFUL * ideal_lines
    return bool(ideal) and (counters.get(SECTORS, 0) >= _WASTEFUL * ideal or is_scattered)


def memory(counters: Counters) -> str:
    parts = []
    if (ratio := lines_per_access(counters)) is not None:
        lines = f"{ratio:.3g}"
        parts.append(f"touches {lines} cache line{'' if lines == '1' else 's'} per warp access")
    if ideal := counters.get(IDEAL_SECTORS):
        moved = counters.get(SECTORS, 0)
        parts.append(
            f"moves {format_number(moved)} sectors where {format_number(ideal)} would do "
            f"({moved / ideal:.3g}×)"
            if moved > ideal
            else "moves no more sectors than it must"
        )
    if not parts:
        return ""
    if is_badly_coalesced(counters):
        advice = "Have neighbouring threads use neighbouring addresses."
        return f"Badly coalesced global memory access: it {' and '.join(parts)}. {advice}"
    return f"Global memory access {' and '.join(parts)}."


def is_divergent(splits: int, executions: int) -> bool:
    return splits >= _OFTEN * executions > 0


def branch(counters: Counters, executions: int) -> str:
    """``executions`` are those of the branches that ever split a warp."""
    if not (splits := counters.get(SPLITS, 0)) or splits > executions:
        return ""
    how = f"{format_share(splits, executions)} of {format_number(executions)} executions"
    if is_divergent(splits, executions):
        return f"Divergent branch: a warp's threads go different ways in {how}, and take turns."
    return f"A branch here splits the warp in {how}."
