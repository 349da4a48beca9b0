"""Answers about code: instructions with their origin and cost."""

from typing import Literal

from msgspec import Struct

from hotlens.model.answers import Values
from hotlens.model.metrics import Metric

Syntax = Literal["intel", "att"]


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
    #: As ``binary.disassembly`` names it: ``next``, ``jump``, ``branch``, ``call``, ``return``...
    flow: str = "next"
    #: The PTX statement that a GPU instruction was compiled from.
    ptx: str = ""

    @property
    def falls_through(self) -> bool:
        return self.flow in ("next", "branch", "call")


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
    #: The path of the recording that it comes from.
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
    #: By file and recorded line, the text of the lines that ``frames`` name.
    source_lines: dict[str, dict[int, str]] = {}
    notes: list[str] = []
    #: Only some of the instructions are listed.
    is_excerpt: bool = False
