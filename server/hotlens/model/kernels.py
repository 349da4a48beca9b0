"""The counters of GPU runs, and answers about generated and measured kernels."""

from collections.abc import Mapping

from msgspec import Struct

from hotlens.model.primitives import PrimitiveLog, Refusal
from hotlens.model.resources import Resources

#: The names of counters. Instructions count once per warp; ``THREADS`` once per thread.
WARPS, THREADS, SAMPLES = "warps", "threads", "samples"
#: Executions of a branch that split the warp.
SPLITS = "splits"
#: Warp-level accesses to global memory, and the 128-byte lines and 32-byte sectors that they touch.
ACCESSES, LINES, SECTORS, IDEAL_SECTORS = "accesses", "lines", "sectors", "ideal sectors"
NANOSECONDS = "nanoseconds"
#: Followed by a reason as Nsight Compute names it: the samples that found a warp waiting for it.
STALL = "stall:"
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
    is_badly_coalesced: bool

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


class GpuKernel(Struct):
    name: str
    #: An index into the selected ``GpuRun.kernels``, and one into the codes or -1.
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


class Kernel(Struct, kw_only=True):
    """All the loads of one name with the same bytes."""

    name: str
    kind: str
    digest: str
    #: The path of a recording that holds it.
    recording: str = ""
    #: None where only a name is known (a perf map).
    instructions: int | None
    #: How many of them have a stack of source lines.
    traced: int
    size: int
    code_size: int
    #: Static counts by mnemonic, most frequent first.
    opcodes: dict[str, int]
    #: At its own addresses. None without a profile of its run.
    samples: int | None
    labels: dict[str, str]
    architecture: str = ""
    #: What it did in a GPU run.
    measured: GpuKernel | None = None
    resources: Resources | None = None
    #: Its samples by mnemonic, most first.
    sampled_opcodes: dict[str, int] = {}


class Kernels(Struct):
    """The kernels of one recording."""

    kernels: list[Kernel]
    #: The event that samples count, and all samples of it, in kernels or not.
    event: str = ""
    samples: int | None = None
    gpu: GpuSummary | None = None
    log: PrimitiveLog | None = None
    #: Why opcodes are missing, if some are.
    note: str = ""


class Owner(Struct, kw_only=True):
    """A primitive (kind, implementation and shape), or the layers that share some kernels."""

    name: tuple[str, ...]
    kernels: list[str] = []
    samples: int | None = None
    #: From the log's ``exec`` lines; None if it has none.
    executions: int | None = None
    nanoseconds: int | None = None
    #: Some of its kernels are its own only by the order of the log's lines.
    is_guess: bool = False


class Ranking(Struct, kw_only=True):
    """Each list is costliest first."""

    kernels: list[Kernel]
    primitives: list[Owner]
    layers: list[Owner]
    refusals: list[tuple[Refusal, int]]
    event: str
    samples: int | None
    gpu: GpuSummary | None
    notes: list[str]

    def sort_by_time(self) -> None:
        """Logged times cover all the work of a primitive; samples only that in its kernels."""
        for owners in (self.primitives, self.layers):
            owners.sort(key=lambda owner: -(owner.nanoseconds or 0))
