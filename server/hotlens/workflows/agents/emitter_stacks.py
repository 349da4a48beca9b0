"""From the return addresses of a write to the lines that emitted it, where those are certain."""

import mmap
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from hotlens.binary.disassembly import Described, describe
from hotlens.binary.elf import ElfError, read_identity
from hotlens.binary.names import demangle
from hotlens.binary.program import Program, Symbol
from hotlens.formats.jitdump.own import Stack
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import FoundBinary

#: A module's path, and a link-time return address in it.
Address = tuple[str, int]

MERGED = "the compiler merged its emitter with another line"
DEFERRED = "asmjit's Builder and Compiler write their bytes later, so no line is known"
NO_DEBUG_INFORMATION = "its emitter has no debug information"
REMEDIES = {
    MERGED: "build the generator with -O0, or with gcc and -fno-crossjumping -fno-tree-tail-merge "
    "-fno-ipa-icf -fno-optimize-sibling-calls",
    DEFERRED: "only code from asmjit's Assembler has lines",
    NO_DEBUG_INFORMATION: "build the generator with -g",
}
_ASSEMBLER_FILE = re.compile(r"(^|/)xbyak\w*\.h$|(^|/)asmjit/(core|x86|arm|support)/")
_ASSEMBLER_FUNCTION = re.compile(r"([^(<]* )?(Xbyak|asmjit)::")
_BYTE_STORE = re.compile(r"mov (byte ptr |.*\],([a-d]l|[sd]il|bpl|r\d+[bl])$)")
_DEFERRING = re.compile(r"asmjit::.*Builder::serialize")
_PATCHING = re.compile(r"asmjit::.*CodeHolder::relocate|Xbyak::CodeArray::(rewrite|calcJmp)")


class Emitted(NamedTuple):
    #: Innermost first, without the assembler's own frames.
    lines: Stack = ()
    #: Why there are no lines.
    missing: str = ""
    #: The write corrects an instruction that was emitted earlier.
    is_patch: bool = False


def is_assembler(frame: SourceLine) -> bool:
    return bool(_ASSEMBLER_FILE.search(frame.file) or _ASSEMBLER_FUNCTION.match(frame.function))


class Emitters:
    """The recorded program's binaries. Each address and function is looked up once."""

    def __init__(self) -> None:
        self._frames: dict[Address, Stack] = {}
        self._program, self._function = cache(_open), cache(self._read_function)
        self._symbol, self._step = cache(self._find_symbol), cache(self._frames_between)
        self.mentions_assembler = cache(_mentions_assembler)

    def look_up(self, addresses: Iterable[Address]) -> None:
        """Ask for many addresses at once, which is far quicker."""
        by_module = defaultdict(list)
        for path, address in set(addresses) - self._frames.keys():
            by_module[path].append(address)
        for path, wanted in by_module.items():
            program = self._program(path)
            stacks = program.lines_at([at - 1 for at in wanted]) if program else [()] * len(wanted)
            for address, stack in zip(wanted, stacks, strict=True):
                symbol = None if stack else self._symbol((path, address))
                name = demangle(symbol.name) if symbol else ""
                self._frames[path, address] = stack or (SourceLine("", 0, name),)

    def frames_at(self, address: Address) -> Stack:
        """Without debug information, the one frame has just its symbol's name."""
        if address not in self._frames:
            self.look_up([address])
        return self._frames[address]

    def emitted(self, stack: Sequence[Address]) -> Emitted:
        frames = [frame for address in stack for frame in self.frames_at(address)]
        if any(_PATCHING.search(frame.function) for frame in frames):
            return Emitted(is_patch=True)
        if any(_DEFERRING.search(frame.function) for frame in frames):
            return Emitted(missing=DEFERRED)
        lines: list[SourceLine] = []
        for callee, address in zip((None, *stack), stack, strict=False):
            for frame in self._step(callee, address):
                if frame.line:
                    lines.append(frame)
                elif not lines:  # Its callers must not be taken for the emitter.
                    return Emitted(missing=MERGED if frame.file else NO_DEBUG_INFORMATION)
        return Emitted(tuple(lines), "" if lines else NO_DEBUG_INFORMATION)

    def _frames_between(self, callee: Address | None, address: Address) -> Stack:
        """Return the user's frames at a call, after those that left by a tail call from there."""
        own = _own(self.frames_at(address))
        if not (own and own[0].line and (symbol := self._symbol(address))):
            return own
        function = self._function(address[0], symbol)
        index = function.code.instruction_at(address[1] - 1 - symbol.address)
        if index is None:
            return own
        if index in function.merged:
            own = (SourceLine(own[0].file, 0, own[0].function), *own[1:])
        return (*self._tail_callers(address[0], function, index, callee), *own)

    def _tail_callers(
        self, path: str, function: "_Function", index: int, callee: Address | None
    ) -> Stack:
        frames: Stack = ()
        reached = callee and self._symbol(callee)
        for _ in range(8):
            target = function.target_of(index)
            called = self._symbol((path, target + 1)) if reached and target is not None else None
            if not (called and reached) or _whole(called) == _whole(reached):
                break
            function = self._function(path, called)
            if not function.code.stacks or not _own(function.code.stack_of(0)):
                break
            exits = function.exits
            leading = [at for at in exits if function.target_of(at) == reached.address] or exits
            stacks = {_own(function.code.stack_of(at)) for at in leading}
            if len(stacks) != 1 or function.merged.intersection(leading):
                return (SourceLine(function.code.stacks[0][-1].file, 0), *frames)
            frames, index = (*stacks.pop(), *frames), leading[0]
        return frames

    def _find_symbol(self, address: Address) -> Symbol | None:
        program = self._program(address[0])
        return program.symbol_at(address[1] - 1) if program else None

    def _read_function(self, path: str, symbol: Symbol) -> "_Function":
        program = self._program(path)
        assert program
        return _Function(program.code(symbol))


class _Function:
    """A function of the generator, with the places where its lines cannot be taken as given."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._steps: list[Described] = describe(code)
        self._lines = [_own(code.stack_of(index))[:1] for index in range(len(self._steps))]
        #: The jumps that leave it.
        self.exits = [
            index
            for index, step in enumerate(self._steps)
            if step.flow in ("jump", "indirect") and step.target is None
        ]
        self._next = [self._successors(index) for index in range(len(self._steps))]
        self._previous: list[list[int]] = [[] for _ in self._steps]
        for index, successors in enumerate(self._next):
            for successor in successors if "nop" not in self._steps[index].mnemonic else ():
                self._previous[successor].append(index)
        #: The instructions that serve another statement too. gcc keeps one copy of two equal
        #: endings, and gives it the line of either.
        self.merged: set[int] = set()
        for index in filter(self._is_entered_midway, range(len(self._steps))):
            self.merged |= self._within_line(index, self._next)

    def target_of(self, index: int) -> int | None:
        """Return the address that a direct call or a long jump leads to."""
        offset, code = self.code.offsets[index], self.code
        data = code.data[offset : offset + code.lengths[index]]
        if (data[0], len(data)) not in ((0xE8, 5), (0xE9, 5), (0xEB, 2)):
            return None
        return code.address + offset + len(data) + int.from_bytes(data[1:], "little", signed=True)

    def _successors(self, index: int) -> list[int]:
        step = self._steps[index]
        goes_on = step.flow in ("next", "call", "branch") and index + 1 < len(self._steps)
        is_jump = step.flow in ("jump", "branch") and step.target is not None
        target = self.code.instruction_at(step.target or 0) if is_jump else None
        return [index + 1] * goes_on + ([] if target is None else [target])

    def _is_entered_midway(self, index: int) -> bool:
        """Tell whether a statement that has emitted nothing yet runs into the middle of another."""
        line, sources = self._lines[index], self._previous[index]
        others = [at for at in sources if self._lines[at] not in (line, ())]
        if not line or all(self._lines[at] != line for at in sources):
            return False
        return any(
            # The user's own conditions lead to the start of a statement.
            (self._steps[at].flow != "branch" or any(map(is_assembler, self.code.stack_of(at))))
            and not any(map(self._may_emit, self._within_line(at, self._previous)))
            for at in others
        )

    def _may_emit(self, index: int) -> bool:
        step = self._steps[index]
        return step.flow == "call" or bool(_BYTE_STORE.match(step.text))

    def _within_line(self, start: int, edges: Sequence[list[int]]) -> set[int]:
        found, pending = {start}, [start]
        while pending:
            for index in edges[pending.pop()]:
                if index not in found and self._lines[index] == self._lines[start]:
                    found.add(index)
                    pending.append(index)
        return found


def _own(stack: Stack) -> Stack:
    """Drop the assembler's frames, and what it inlined or called from the standard library."""
    last = max((at for at, frame in enumerate(stack) if is_assembler(frame)), default=-1)
    return stack[last + 1 :]


def _whole(symbol: Symbol) -> str:
    """Name the function that a ``.cold`` part was split from."""
    return symbol.name.removesuffix(".cold")


def _open(path: str) -> Program | None:
    with suppress(OSError, ElfError):
        return Program(FoundBinary(path, path, True)) if path and read_identity(path) else None
    return None


def _mentions_assembler(path: str) -> bool:
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return data.rfind(b"Xbyak") >= 0 or data.rfind(b"asmjit") >= 0
    return False
