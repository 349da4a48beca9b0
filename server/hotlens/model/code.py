"""The Code fact: a named range of machine code and the lines that generated it."""

from bisect import bisect_right
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from hotlens.model.frames import Module, SourceLine
from hotlens.model.resources import Resources


class Code(Struct, kw_only=True, omit_defaults=True):
    """A compiled function, a JIT kernel or a GPU kernel. It refers to nothing outside itself."""

    #: Readable; ``<kernel>.<n>`` for a oneDNN kernel.
    name: str
    kind: Literal["function", "jit", "gpu"]
    #: ``x86-64``, ``x86``, ``aarch64``, ``arm``, ``riscv64``, ``sm_90``...; empty if unknown.
    architecture: str = ""
    #: The mangled name, where it differs from ``name``.
    symbol: str = ""
    #: The binary or dump that holds the code.
    module: str = ""
    #: The link-time or load address of offset 0; 0 if unknown.
    address: int = 0
    #: Empty where the recording has no bytes (a perf map).
    data: bytes = b""
    #: One entry per instruction, ascending. Bytes that none covers are data or padding.
    offsets: list[int] = []
    lengths: list[int] = []
    #: Per instruction, an index into ``stacks``, or -1 if it is untraced. Empty: all untraced.
    origins: list[int] = []
    #: The distinct stacks of lines that generated instructions, innermost first.
    stacks: Sequence[tuple[SourceLine, ...]] = []
    #: (offset, size) of bytes that control flow reaches but the decoder does not know.
    undecoded: list[tuple[int, int]] = []
    #: Per instruction, its text, for architectures that ``binary/`` cannot decode.
    texts: list[str] = []
    #: Per instruction, the PTX statement that it was compiled from; empty if none is known.
    ptx: list[str] = []
    #: Names for the targets of calls and jumps that leave the code, by target address. In an object
    #: file, whose bytes are not yet patched, a relocation's name is at its instruction's address.
    targets: dict[int, str] = {}
    definition: SourceLine | None = None
    #: The binary that has its instructions' lines, if those have not been looked up yet.
    lines_in: Module | None = None
    #: What else is known, such as ``layer``, ``primitive``, ``implementation`` and ``shape``.
    labels: dict[str, str] = {}
    resources: Resources | None = None

    def is_kernel_named(self, pattern: str) -> bool:
        """Match a name or a glob pattern with its own names, its primitive's and its layers'."""
        names = [self.name, self.name.rpartition(".")[0], self.name.partition("(")[0], self.symbol]
        if self.labels.get("owner") != "guess":
            names += [self.labels.get(key, "") for key in ("layer", "primitive", "implementation")]
            names += map(str.strip, self.labels.get("other_layers", "").split(","))
        return any(name == pattern or fnmatchcase(name, pattern) for name in names if name)

    def instruction_at(self, offset: int) -> int | None:
        """Return the index of the instruction that holds a byte."""
        index = bisect_right(self.offsets, offset) - 1
        if index >= 0 and offset < self.offsets[index] + self.lengths[index]:
            return index
        return None

    def stack_of(self, instruction: int) -> tuple[SourceLine, ...]:
        """Return the lines that generated an instruction; empty if it is untraced."""
        origin = self.origins[instruction] if self.origins else -1
        return self.stacks[origin] if origin >= 0 else ()

    def set_origins(self, stacks: list[tuple[SourceLine, ...]]) -> None:
        """Give each instruction its stack, sharing equal ones."""
        ids: dict[tuple[SourceLine, ...], int] = {}
        self.origins = [ids.setdefault(stack, len(ids)) if stack else -1 for stack in stacks]
        self.stacks = list(ids)
