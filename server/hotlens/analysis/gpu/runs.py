"""A GPU run by kernel, and the analyses of the NVBit paper (Villa et al., MICRO 2019)."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from hotlens.analysis.costs import is_kernel_named
from hotlens.analysis.placed import WITHHELD, Placed
from hotlens.binary.cuda.sass import opcode_of
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.launches import ACCESSES, LINES, NANOSECONDS, THREADS, WARPS, GpuRun, Launch

TOP_OPCODES = 5


class Sampling(Struct, frozen=True):
    """The count of instructions if each launch did as the first of its kernel and grid."""

    estimate: int
    #: None unless every launch was measured.
    true: int | None
    launches: int
    measured: int

    @property
    def error(self) -> float | None:
        return abs(self.estimate - self.true) / self.true if self.true else None


def lines_per_access(counters: Mapping[str, int]) -> float | None:
    accesses, lines = counters.get(ACCESSES), counters.get(LINES)
    return lines / accesses if accesses and lines is not None else None


class Work(Struct, kw_only=True):
    """What some launches did together."""

    launches: int
    #: At the run's level; None if they were not counted.
    instructions: int | None
    counters: dict[str, int]
    #: Executed instructions by opcode, most first; empty if unknown.
    opcodes: dict[str, int]
    #: None where the format has no grids or no counts.
    sampling: Sampling | None

    @property
    def nanoseconds(self) -> int | None:
        return self.counters.get(NANOSECONDS)

    @property
    def lines_per_access(self) -> float | None:
        return lines_per_access(self.counters)

    @property
    def active_threads(self) -> float | None:
        warps, threads = self.counters.get(WARPS), self.counters.get(THREADS)
        return threads / warps if warps and threads else None

    @property
    def top_opcodes(self) -> list[tuple[str, float]]:
        """Return the most executed opcodes with their shares."""
        whole = max(sum(self.opcodes.values()), 1)
        return [(name, count / whole) for name, count in self.opcodes.items()][:TOP_OPCODES]


class GpuKernel(Struct, kw_only=True):
    name: str
    #: An index into ``GpuRun.kernels``, and one into the codes or -1.
    index: int
    code: int
    is_library: bool
    #: Its definition, if that lies in the workspace.
    file: str | None
    line: int | None
    work: Work


class GpuSummary(Struct, kw_only=True):
    level: str
    is_estimate: bool
    #: Costliest first.
    kernels: list[GpuKernel]
    work: Work
    #: The instructions of precompiled kernels; None if no kernel is known to be the user's.
    library_instructions: int | None
    recording: str = ""


def summarise_run(placed: Placed, codes: Sequence[Code]) -> GpuSummary | None:
    """``codes`` are the recording's; their text gives opcodes that the recording did not count."""
    facts, run = placed.facts, placed.facts.gpu
    if run is None:
        return None
    launches: dict[int, list[Launch]] = {index: [] for index in range(len(run.kernels))}
    for launch in run.launches:
        launches[launch.kernel].append(launch)
    kernels = []
    for index, kernel in enumerate(run.kernels):
        code = codes[kernel.code] if kernel.code >= 0 else Code(name=kernel.name, kind="gpu")
        if is_kernel_named(code, placed.filter.kernel or "*"):
            place = next(iter(placed.places(facts.sites[kernel.frame].lines)), WITHHELD)
            work = work_of(run, launches[index])
            work.opcodes = work.opcodes or _counted_opcodes(facts, kernel.code, code, work)
            kernels.append(
                GpuKernel(
                    name=kernel.name,
                    index=index,
                    code=kernel.code,
                    is_library=kernel.is_library,
                    file=place.file or None,
                    line=place.line or None,
                    work=work,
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
    return Work(
        launches=sum(launch.repeats for launch in launches),
        instructions=sum(counts) if counts else None,
        counters=_added(kernel.counters for kernel in kernels),
        opcodes=_added(kernel.opcodes for kernel in kernels),
        sampling=_sampling(run, launches),
    )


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
