"""Answers about machine loops: what each does in an iteration, and what holds it back."""

from typing import Literal

from msgspec import Struct

from hotlens.model.answers import Values
from hotlens.model.metrics import Metric
from hotlens.model.problems import Problem

#: A ``remainder`` finishes what a wider copy of its source loop left. A ``fallback`` is the scalar
#: copy that runs in place of a vector one.
Role = Literal["main", "remainder", "fallback", "outer"]
CauseName = Literal[
    "unoptimized",
    "remainder",
    "cache-misses",
    "mispredictions",
    "call",
    "division",
    "dependency-chain",
    "gather",
    "spills",
    "scalar",
]


class Cause(Struct, frozen=True):
    name: CauseName
    #: Which of the cause's kinds it is; each has its own remedy.
    kind: str = ""
    #: The instructions' mnemonics, the callee or the event.
    subject: str = ""
    count: int = 0
    cycles: int = 0
    #: Of the loop's cost or, for an event, of the recording's.
    share: float | None = None


class CompilerRemark(Struct, frozen=True):
    line: int
    topic: Literal["vectorized", "not vectorized", "not inlined", "spills"]
    message: str
    #: The function that it was said about, as the compiler names it.
    function: str = ""


class Estimate(Struct, frozen=True):
    """llvm-mca's model of a loop whose loads all hit the first cache."""

    cycles: float
    bottleneck: str
    cpu: str


class MachineLoop(Struct, kw_only=True):
    code: str
    #: Whether a JIT emitted it, so that its line is the emitter's.
    is_jit: bool
    architecture: str
    module: str
    #: Of its header.
    offset: int
    #: The loop statement, in the version of ``Loops.sources``; empty and 0 if it is untraced.
    file: str
    line: int
    #: The lines that it spans, with its pragmas.
    first_line: int
    last_line: int
    #: The calls that it was inlined at, innermost first.
    inlined_at: list[tuple[str, int]]
    role: Role
    #: 0 if it is scalar.
    vector_bits: int
    #: These leave out the loops within it.
    instructions: int
    loads: int
    stores: int
    spills: int
    #: The most important first.
    causes: list[Cause] = []
    remarks: list[CompilerRemark] = []
    estimate: Estimate | None = None
    callees: list[str] = []
    #: Its instructions, if they run one after the other and call nothing.
    straight_body: list[str] = []
    #: The cost at or under it, and the part of that in no other loop. Empty with no profile.
    total: Values = ()
    self: Values = ()


class HotCall(Struct):
    """A line's calls of a function that is small enough to inline."""

    file: str
    line: int
    callee: str
    #: The function that holds the call, its binary, and its own source file.
    code: str
    module: str
    unit: str
    #: The cost at and under the call.
    total: Values = ()
    #: Why it was not inlined.
    remarks: list[CompilerRemark] = []


class Loops(Struct, kw_only=True):
    """The loops of one recording or binary, hottest first."""

    #: Empty for a binary.
    recording: str = ""
    #: The unit, if it was compiled on request.
    compiled_from: str = ""
    metrics: list[Metric] = []
    wholes: Values = ()
    loops: list[MachineLoop] = []
    #: Costliest first.
    calls: list[HotCall] = []
    sources: dict[str, str] = {}
    problems: list[Problem] = []
    #: Whether there was machine code to look for loops in.
    has_code: bool = False

    def share(self, values: Values) -> float | None:
        return values[0] / self.wholes[0] if values and self.wholes[0] else None
