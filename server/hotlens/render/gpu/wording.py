"""A GPU run's numbers in plain words, the same in hovers, the terminal and the report."""

from collections.abc import Iterator, Mapping

from hotlens.model.findings import GpuCounters, KernelWork
from hotlens.model.kernels import (
    IDEAL_SECTORS,
    SAMPLES,
    SECTORS,
    SPLITS,
    STALL,
    THREADS,
    WARPS,
    GpuSummary,
    Sampling,
    Work,
    lines_per_access,
)
from hotlens.model.metrics import format_number, format_share, format_value
from hotlens.render.common.notes import Note

_WARP = 32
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


def about_kernel(finding: KernelWork) -> Iterator[Note]:
    work, run = finding.work, finding.run
    label = amounts(work, run) + [opcodes(work)] * bool(work.opcodes)
    if work.lines_per_access is not None:
        label.append(f"{work.lines_per_access:.1f} cache lines per access")
    yield Note(f"This kernel: {', '.join(amounts(work, run))}.", " · ".join(label))
    if work.opcodes:
        yield Note(f"Most executed: {opcodes(work)}.")
    if sentence := memory(work.counters, work.is_badly_coalesced):
        # Where the recording has lines, the warning is on the line at fault.
        is_warning = finding.is_per_launch and work.is_badly_coalesced
        yield Note(sentence, severity="warning" if is_warning else "info")
    sentences = [threads(work.counters), stalls(work.counters)]
    if work.sampling and work.sampling.launches > work.sampling.measured and work != run.work:
        sentences.append("For this kernel, " + sampling(work.sampling))
    yield from map(Note, filter(None, (*sentences, *run_sentences(run))))


def about_line(finding: GpuCounters) -> Iterator[Note]:
    counters = finding.counters
    if sentence := memory(counters, finding.is_badly_coalesced):
        yield Note(sentence, severity="warning" if finding.is_badly_coalesced else "info")
    if sentence := branch(counters, finding.branches, finding.is_divergent):
        yield Note(sentence, severity="warning" if finding.is_divergent else "info")
    if sentences := " ".join(filter(None, (threads(counters), stalls(counters)))):
        yield Note(sentences)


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


def memory(counters: Counters, is_badly_coalesced: bool) -> str:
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
    if is_badly_coalesced:
        advice = "Have neighbouring threads use neighbouring addresses."
        return f"Badly coalesced global memory access: it {' and '.join(parts)}. {advice}"
    return f"Global memory access {' and '.join(parts)}."


def branch(counters: Counters, executions: int, is_divergent: bool) -> str:
    """``executions`` are those of the branches that ever split a warp."""
    if not (splits := counters.get(SPLITS, 0)) or splits > executions:
        return ""
    how = f"{format_share(splits, executions)} of {format_number(executions)} executions"
    if is_divergent:
        return f"Divergent branch: a warp's threads go different ways in {how}, and take turns."
    return f"A branch here splits the warp in {how}."
