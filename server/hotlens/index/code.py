"""One way to ask for code, whether it is in a recording, a binary or an object file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Protocol

from hotlens.binary import names
from hotlens.binary.program import Program
from hotlens.index.cache import file_signature
from hotlens.model.code import Code
from hotlens.model.recordings import FoundBinary

_KEPT_BINARIES, _KEPT_ANSWERS = 4, 8


class CodeSource(Protocol):
    def at_lines(self, is_file: Callable[[str], bool], lines: Collection[int]) -> list[Code]:
        """Return the code that holds some lines' instructions. The test gets recorded paths."""

    def in_files(self, is_file: Callable[[str], bool]) -> list[Code]:
        """Return the code that holds instructions of some files."""

    def named(self, name: str) -> list[Code]:
        """Return the functions and kernels that a symbol or a demangled name stands for."""

    def inlining(self, name: str) -> list[Code]:
        """Return the code that a function was inlined into."""


@dataclass
class RecordedCode:
    """What a recording sampled or dumped, which outlives its binaries."""

    codes: list[Code]
    #: Gives lines to the codes of other people's binaries.
    opened: Callable[[list[Code]], list[Code]] = list

    def at_lines(self, is_file: Callable[[str], bool], lines: Collection[int]) -> list[Code]:
        return [
            code
            for code in self.codes
            if any(x.line in lines and is_file(x.file) for stack in code.stacks for x in stack)
        ]

    def in_files(self, is_file: Callable[[str], bool]) -> list[Code]:
        return [c for c in self.codes if any(is_file(x.file) for stack in c.stacks for x in stack)]

    def inlining(self, name: str) -> list[Code]:
        is_named = cache(lambda function: names.matches(name, function))
        return [
            code
            for code, whole in zip(self.codes, self.opened(self.codes), strict=True)
            if code.kind != "jit"
            and any(is_named(x.function) for stack in whole.stacks for x in stack[:-1])
        ]

    def named(self, name: str) -> list[Code]:
        return [
            code
            for code in self.codes
            if (code.kind != "function" and code.is_kernel_named(name))
            or names.matches(name, code.name, code.symbol)
        ]


class CompiledCode:
    """An executable, a library or an object file."""

    def __init__(self, found: FoundBinary) -> None:
        self._program = Program(found)
        self._remembered: dict[object, list[Code]] = {}

    def remembered(self, key: object, find: Callable[[], list[Code]]) -> list[Code]:
        """Keep the latest answers, which take seconds to find in a large binary."""
        found = self._remembered.pop(key) if key in self._remembered else find()
        self._remembered = dict([*self._remembered.items(), (key, found)][-_KEPT_ANSWERS:])
        return found

    def at_lines(self, is_file: Callable[[str], bool], lines: Collection[int]) -> list[Code]:
        symbols = (s for line in lines for s in self._program.symbols_at_line(is_file, line))
        return self._program.codes(list(dict.fromkeys(symbols)))

    def in_files(self, is_file: Callable[[str], bool]) -> list[Code]:
        codes = self._program.codes(self._program.symbols_in_files(is_file))
        return RecordedCode(codes).in_files(is_file)

    def inlining(self, name: str) -> list[Code]:
        declared = self._program.declarations()
        files = {
            line.file for symbol, line in declared if names.matches(name, line.function, symbol)
        }
        return RecordedCode(self.in_files(files.__contains__)).inlining(name) if files else []

    def checksums(self) -> dict[str, str]:
        """Return the MD5, by path, of the sources of the code that was asked for, where known."""
        return self._program.checksums()

    def named(self, name: str) -> list[Code]:
        program = self._program
        symbols = [
            s for s in program.symbols() if names.matches(name, names.demangle(s.name), s.name)
        ]
        by_address = {symbol.address: symbol for symbol in (*symbols, *program.symbols_named(name))}
        return program.codes(list(by_address.values()))


def opened(found: FoundBinary) -> CompiledCode:
    """Return the same object for as long as the files do not change."""
    return _opened(found, file_signature(found.path), file_signature(found.debug_path or ""))


@lru_cache(maxsize=_KEPT_BINARIES)
def _opened(found: FoundBinary, *signatures: tuple[int, ...]) -> CompiledCode:
    return CompiledCode(found)
