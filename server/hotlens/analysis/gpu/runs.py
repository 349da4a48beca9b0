"""A GPU run by kernel, and the analyses of the NVBit paper (Villa et al., MICRO 2019)."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.cuda.sass import opcode_of
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.kernels import (
    ACCESSES,
    IDEAL_SECTORS,
    LINES,
    SECTORS,
    WARPS,
    GpuKernel,
    GpuSummary,
    Sampling,
    Work,
)
from hotlens.model.launches import GpuRun, Launch
from hotlens.model.placement import WITHHELD

#: An access is badly coalesced when it moves at least this many times what it needs.
_WASTEFUL = 2


def summarise_run(selected: SelectedFacts, codes: Sequence[Code]) -> GpuSummary | None:
    """``codes`` are the recording's; their text gives opcodes that the recording did not count."""
    facts, run = selected.facts, selected.facts.gpu
    if run is None:
        return None
    launches: dict[int, list[Launch]] = {index: [] for index in range(len(run.kernels))}
    for launch in run.launches:
        launches[launch.kernel].append(launch)
    kernels = []
    for index, kernel in enumerate(run.kernels):
        code = codes[kernel.code] if kernel.code >= 0 else Code(name=kernel.name, kind="gpu")
        places = selected.placement.files.places(facts.sites[kernel.frame].lines)
        file, line = next(iter(places), WITHHELD)
        work = work_of(run, launches[index])
        work.opcodes = work.opcodes or _counted_opcodes(facts, kernel.code, code, work)
        kernels.append(
            GpuKernel(
                kernel.name, index, kernel.code, kernel.is_library, file or None, line or None, work
            )
        )
    kernels.sort(key=lambda k: (-(k.work.nanoseconds or 0), -(k.work.instructions or 0)))
    whole = combined(run, kernels)
    is_split = whole.instructions is not None and any(k.file or k.is_library for k in kernels)
    libraries = sum(kernel.work.instructions or 0 for kernel in kernels if kernel.is_library)
    return GpuSummary(
        level=run.level,
        is_estimate=run.is_estimate,
        kernels=kernels,
        work=whole,
        library_instructions=libraries if is_split else None,
    )


def combined(run: GpuRun, kernels: Sequence[GpuKernel]) -> Work:
    if len(kernels) == 1:
        return kernels[0].work
    indexes = {kernel.index for kernel in kernels}
    work = work_of(run, [launch for launch in run.launches if launch.kernel in indexes])
    is_complete = all(kernel.work.opcodes for kernel in kernels if kernel.work.instructions)
    work.opcodes = _added(kernel.work.opcodes for kernel in kernels) if is_complete else {}
    return work


def work_of(run: GpuRun, launches: Sequence[Launch]) -> Work:
    """Add up all the launches of some kernels."""
    kernels = [run.kernels[index] for index in dict.fromkeys(each.kernel for each in launches)]
    counts = [
        each.instructions * each.repeats for each in launches if each.instructions is not None
    ]
    counters = _added(kernel.counters for kernel in kernels)
    return Work(
        launches=sum(launch.repeats for launch in launches),
        instructions=sum(counts) if counts else None,
        counters=counters,
        is_badly_coalesced=is_badly_coalesced(counters),
        opcodes=_added(kernel.opcodes for kernel in kernels),
        sampling=_sampling(run, launches),
    )


def is_badly_coalesced(counters: Mapping[str, int]) -> bool:
    """An aligned access fills its lines, four sectors each; a misaligned one may need twice."""
    ideal = counters.get(IDEAL_SECTORS, 0)
    ideal_lines = max(counters.get(ACCESSES, 0), ideal / 4)
    is_scattered = ACCESSES in counters and counters.get(LINES, 0) > _WASTEFUL * ideal_lines
    return bool(ideal) and (counters.get(SECTORS, 0) >= _WASTEFUL * ideal or is_scattered)


def _sampling(run: GpuRun, launches: Sequence[Launch]) -> Sampling | None:
    """Kernels are told apart by name, as a recorder does, even where they are several builds."""
    firsts: dict[object, int] = {}
    repeats: Counter[object] = Counter()
    for number, launch in enumerate(launches):
        key = number if run.is_estimate else (run.kernels[launch.kernel].name, launch.grid)
        repeats[key] += launch.repeats
        if launch.grid and launch.instructions is not None:
            firsts.setdefault(key, launch.instructions)
    if not firsts or len(firsts) < len(repeats):
        return None
    is_whole = not run.is_estimate and all(each.instructions is not None for each in launches)
    return Sampling(
        estimate=sum(firsts[key] * count for key, count in repeats.items()),
        true=sum(each.instructions or 0 for each in launches) if is_whole else None,
        launches=repeats.total(),
        measured=len(firsts),
    )


def _counted_opcodes(facts: Facts, index: int, code: Code, work: Work) -> dict[str, int]:
    """Return nothing unless the kernel's own instructions are all that it executed."""
    if not (code.texts and facts.gpu and WARPS in facts.gpu.counters):
        return {}
    opcodes: Counter[str] = Counter()
    for site, count in zip(facts.sites, facts.gpu.counters[WARPS].tolist(), strict=True):
        if site.code == index and count and (at := code.instruction_at(site.offset)) is not None:
            opcodes[opcode_of(code.texts[at])] += count
    return dict(opcodes.most_common()) if opcodes.total() == work.instructions else {}


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    sums: Counter[str] = Counter()
    for each in counts:
        sums.update(each)
    return dict(sums.most_common())
