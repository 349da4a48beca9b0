"""A measured GPU run. It is written into the store by field name: add fields with a default."""

from typing import Literal

import numpy as np
from msgspec import Struct


class Launch(Struct, frozen=True, array_like=True, gc=False):
    #: An index into ``GpuRun.kernels``.
    kernel: int
    #: The dimensions, or only their product; empty if the format has neither.
    grid: tuple[int, ...]
    #: At the run's level; None if they were not counted.
    instructions: int | None
    #: How many launches this one stands for, in an estimate.
    repeats: int = 1


class MeasuredKernel(Struct, kw_only=True, omit_defaults=True):
    """The sum over all launches of one compiled kernel."""

    name: str
    #: An index into ``Facts.frames``: its definition, where that is known.
    frame: int
    #: An index into ``Facts.codes``, or -1.
    code: int = -1
    #: It came compiled: it is in no source and no cubin of the workspace.
    is_library: bool = False
    #: Only those that were measured; ``model.kernels`` has their names.
    counters: dict[str, int] = {}
    #: Executed instructions by opcode, up to its first dot; empty if the recording has none.
    opcodes: dict[str, int] = {}


class GpuRun(Struct, kw_only=True, omit_defaults=True):
    kernels: list[MeasuredKernel]
    launches: list[Launch]
    #: What a count of instructions counts.
    level: Literal["warp", "thread"] = "warp"
    #: Whether one launch of each kernel and grid was measured, and scaled.
    is_estimate: bool = False
    #: By counter, a value for each of ``Facts.frames``.
    counters: dict[str, np.ndarray] = {}
