"""What an analysis or a recording concludes about a line: the evidence, which ``render`` words."""

from typing import Literal

from msgspec import Struct

from hotlens.model.benchmarks import Comparison
from hotlens.model.kernels import GpuSummary, Work
from hotlens.model.resources import Resources
from hotlens.model.task_answers import Histogram, Loss, Split, TaskLine, TaskReport


class _OnLine(Struct, tag=True):
    line: int


class RecordedRemark(_OnLine):
    """The recording's own words, as in ``facts.Remark``."""

    sentence: str
    label: str
    severity: Literal["info", "warning"]


class Benchmarked(_OnLine):
    #: The path of the extracted call; empty if it is gone.
    benchmark: str
    comparison: Comparison


class CallDurations(_OnLine):
    histogram: Histogram
    unit: str


class TasksOfLine(_OnLine):
    tasks: TaskLine
    #: The whole trace, less its lists of lines and regions.
    report: TaskReport


class WaitingOfLine(_OnLine):
    """The parts of a line's sampled self cost."""

    work: int
    waiting: int
    runtime: int


class LossOfLine(_OnLine):
    loss: Loss
    split: Split


class KernelWork(_OnLine):
    """What the GPU kernels that are defined on a line did together."""

    work: Work
    #: The whole run, less its list of kernels.
    run: GpuSummary
    #: The recording has no counts by instruction.
    is_per_launch: bool


class GpuCounters(_OnLine):
    counters: dict[str, int]
    #: The executions of the branches that ever split a warp.
    branches: int
    is_badly_coalesced: bool
    is_divergent: bool


class KernelResources(_OnLine):
    """What the GPU kernels that are defined on a line take, by their variants or names."""

    kernels: list[tuple[str, Resources]]


class GpuSpills(_OnLine):
    #: By kernel, the line's instructions that spill or refill registers, and all of its own.
    kernels: list[tuple[str, int, int]]


class Behaviour(Struct, array_like=True):
    weight: float
    calls: int
    median: float
    representative: int


class CallBehaviours(_OnLine):
    function: str
    measure: str
    unit: str
    #: Heaviest first.
    behaviours: list[Behaviour]
    #: Of the costs, in bins of equal ratio; only the outer bounds are given.
    histogram: Histogram | None


Finding = (
    RecordedRemark
    | Benchmarked
    | CallDurations
    | TasksOfLine
    | LossOfLine
    | WaitingOfLine
    | KernelWork
    | GpuCounters
    | CallBehaviours
    | KernelResources
    | GpuSpills
)
