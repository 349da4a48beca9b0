"""Answers about code: instructions with their origin and cost."""

from typing import Literal

from msgspec import Struct

from hotlens.model.answers import Values
from hotlens.model.metrics import Metric

Syntax = Literal["intel", "att"]
#: ``indirect`` is a jump through a register: a tail call or a switch, which cannot be told apart.
Exit = Literal["return", "tail call", "indirect"]


class Origin(Struct, frozen=True, array_like=True):
    """A workspace line that generated an instruction, in the file's recorded version."""

    file: str
    line: int
    function: str


class Instruction(Struct, frozen=True, kw_only=True):
    offset: int
    length: int
    text: str
    #: Workspace lines, innermost first.
    frames: tuple[Origin, ...]
    #: The innermost ``file:line``, when that lies outside the workspace.
    library_line: str = ""
    #: Parallel to the listing's metrics.
    values: Values
    #: The offset that it jumps to within the code.
    target: int | None = None
    #: The PTX statement that a GPU instruction was compiled from.
    ptx: str = ""
    #: The unit's previous compilation did not have it.
    is_new: bool = False


class Block(Struct, frozen=True):
    """Instructions that run one after the other. A call does not end a block."""

    #: Indexes into the code's instructions: the first, and the one after the last.
    start: int
    stop: int
    #: The indexes of the blocks that may run next.
    successors: tuple[int, ...]
    #: How its last instruction may leave the function.
    exit: Exit | None
    #: It holds only the instructions that assemblers align code with.
    is_padding: bool


class Loop(Struct, frozen=True):
    """The blocks that can get back to a header, which every way into them passes."""

    header: int
    #: Ascending, with the header and with the blocks of inner loops.
    blocks: tuple[int, ...]
    #: The index of the loop directly around it, which comes earlier.
    parent: int | None


class FlowGraph(Struct, frozen=True):
    """It is empty for code whose jumps are not known."""

    blocks: list[Block] = []
    loops: list[Loop] = []


class Gap(Struct, frozen=True):
    """Bytes that are not shown as instructions."""

    offset: int
    data: bytes
    #: Control flow reaches them, but the decoder does not know them.
    is_undecoded: bool
    values: Values


class Listing(Struct, kw_only=True):
    """One function or kernel."""

    name: str
    #: The path of the recording that it comes from; empty if it was read from a binary alone.
    recording: str
    kind: str
    architecture: str
    module: str
    address: int
    labels: dict[str, str]
    metrics: list[Metric]
    #: Each metric's whole in the recording, which shares are taken of.
    wholes: Values
    instructions: list[Instruction]
    gaps: list[Gap]
    #: Empty where only some of the instructions are listed.
    flow: FlowGraph
    #: The versions of the files that ``frames`` name.
    sources: dict[str, str] = {}
    notes: list[str] = []
    #: How many instructions only the unit's previous compilation had; None if there was none.
    n_removed: int | None = None

    @property
    def n_new(self) -> int:
        return sum(instruction.is_new for instruction in self.instructions)


class GeneratedLines(Struct, frozen=True):
    """Where a file has code in a build."""

    #: The version of the file that the lines refer to.
    text: str = ""
    #: By line, its instructions, with those of the calls that were inlined at it.
    instructions: dict[int, int] = {}
    #: By the line that defines a function, inlined or not, its line with the most instructions.
    functions: dict[int, int] = {}
    notes: list[str] = []
