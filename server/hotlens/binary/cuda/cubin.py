"""A cubin: an ELF file with one section per kernel, each of which starts at address 0."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from collections.abc import Sequence as Items
from contextlib import contextmanager
from functools import cached_property

from hotlens.binary.cuda import sass
from hotlens.binary.cuda.lines import LineSection, Sequence
from hotlens.binary.cuda.resources import function_attributes, resources_of
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.elf import Elf, ElfError, ElfSymbol, is_cubin, text_at
from hotlens.binary.names import demangle
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.source.text import split_lines

_TEXT, _PTX = ".text.", ".nv_debug_ptx_txt"
_FUNCTION = 2
#: The share of statements that a cubin's copy of its PTX may spell otherwise than the original.
_RESPELT = 0.02
#: nvcc puts static functions in a namespace that is named after their unit.
_UNIT_SCOPE = re.compile(r"_INTERNAL_\w+::")

Stack = tuple[SourceLine, ...]


class Cubin:
    """Whatever cannot be read raises ``ElfError``."""

    def __init__(self, data: bytes) -> None:
        self._elf = Elf(data)
        if not is_cubin(data) or self._elf.is_cut:
            raise ElfError("a cubin is cut or damaged")
        # Version 8 of the ABI moved the architecture to the second byte.
        self.sm = self._elf.flags >> (8 if data[8] >= 8 else 0) & 0xFF
        #: The index of each function's section, by its symbol.
        self.functions = {
            section.name.removeprefix(_TEXT): index
            for index, section in enumerate(self._elf.sections)
            if section.name.startswith(_TEXT) and section.size
        }
        self._ptx_texts: dict[str, list[str]] = {}

    @cached_property
    def sources(self) -> dict[str, int]:
        """The files that the line table names, and their sizes at the time; 0 if unknown."""
        with _reading():
            return {f.path: f.size for table in self._lines.tables for f in table.files() if f.path}

    def names_any(self, symbol: str, is_wanted: Callable[[str], bool]) -> bool:
        """Tell whether a function has lines in some file, without decoding it."""
        with _reading():
            return any(
                is_wanted(sequence.table.file(number).path)
                for sequence in self._sequences.get(self.functions[symbol], ())
                for number in set(sequence.rows.files)
            )

    def is_compiled_from(self, ptx: str) -> bool:
        """Tell whether a text has the statements of the cubin's own copy, on the same lines."""
        lines = ["".join(line.split()) for line in split_lines(ptx)]
        with _reading():
            own = ["".join(line.split()) for line in self._ptx_lines(_PTX)]
        n_own = sum(map(bool, own))
        n_same = sum(bool(a) and b.startswith(a) for a, b in zip(own, lines, strict=False))
        return n_own - n_same <= _RESPELT * n_own

    def code(self, symbol: str, ptx_stacks: Items[Stack] = ()) -> Code:
        """Decode a function. ``ptx_stacks`` gives inlined calls that the line table lacks."""
        with _reading():
            section = self.functions[symbol]
            data = self._elf.data(self._elf.sections[section])
            offsets, size = sass.offsets_in(data, self.sm), sass.instruction_size(self.sm)
            name = demangle(symbol)
            code = Code(
                name=name,
                kind="gpu",
                architecture=f"sm_{self.sm}",
                symbol=symbol if symbol != name else "",
                data=data,
                offsets=offsets,
                lengths=[size] * len(offsets),
            )
            stacks = self._stacks(section, symbol, offsets)
            statements = list(self._statements(section, offsets))
            for index, (number, _) in enumerate(statements if ptx_stacks else ()):
                if number < len(ptx_stacks) and _may_be_inlined(stacks[index]):
                    stacks[index] = ptx_stacks[number] or stacks[index]
            end = len(offsets) - sass.padding_in(data, offsets, size)
            stacks[end:] = [sass.PADDING] * (len(offsets) - end)
            code.set_origins(stacks)
            ptx = [
                t if s and s[0].file else "" for s, (_, t) in zip(stacks, statements, strict=True)
            ]
            code.ptx = ptx if any(ptx) else []
            code.definition = self._first_line(section, name)
            code.resources = resources_of(self._elf, symbol, section, self._attributes)
            return code

    @cached_property
    def _attributes(self) -> dict[tuple[int, int], int]:
        return function_attributes(self._elf)

    @cached_property
    def _symbols(self) -> list[ElfSymbol]:
        table = self._elf.section(".symtab")
        return self._elf.symbols(table) if table else []

    @cached_property
    def _lines(self) -> LineSection:
        return LineSection(self._elf, ".debug_line")

    @cached_property
    def _sequences(self) -> dict[int, list[Sequence]]:
        return self._lines.sequences(self._symbols)

    @cached_property
    def _ptx_sequences(self) -> dict[int, list[Sequence]]:
        return LineSection(self._elf, ".nv_debug_line_sass").sequences(self._symbols)

    @cached_property
    def _names(self) -> bytes:
        return self._elf.data(".debug_str")

    @cached_property
    def _callees(self) -> dict[int, list[tuple[int, str]]]:
        """By section, the functions that were not inlined, which follow their caller in it."""
        found: dict[int, list[tuple[int, str]]] = {}
        for symbol in self._symbols:
            if symbol.type == _FUNCTION and symbol.value:
                found.setdefault(symbol.section, []).append((symbol.value, symbol.name))
        return found

    def _stacks(self, section: int, symbol: str, offsets: list[int]) -> list[Stack]:
        parts = sorted([(0, symbol), *self._callees.get(section, ())])
        starts = [start for start, _ in parts]
        sequences = self._sequences.get(section, [])
        known: dict[tuple[int, int, int], Stack] = {}
        stacks = []
        for offset in offsets:
            part = bisect_right(starts, offset) - 1
            number, row = _row_at(sequences, offset)
            if (key := (part, number, row)) not in known:
                its = parts[part][1]
                known[key] = sass.routine(its) or (
                    self._stack(sequences[number], row, its) if row >= 0 else ()
                )
            stacks.append(known[key])
        return stacks

    def _stack(self, sequence: Sequence, row: int, symbol: str) -> Stack:
        lines = []
        for step in sequence.chain(row):
            context, name = sequence.calls[step]
            function = text_at(self._names, name) if context else symbol.rpartition("$")[2]
            number = max(sequence.rows.lines[step], 0) % (1 << 31)
            lines.append(
                SourceLine(
                    sequence.file(step).path, number, _UNIT_SCOPE.sub("", demangle(function))
                )
            )
        return tuple(lines)

    def _first_line(self, section: int, name: str) -> SourceLine | None:
        """A function's first row is its definition, even where no instruction belongs to it."""
        for sequence in self._sequences.get(section, ()):
            line = sequence.rows.lines[0]
            if not sequence.base and 0 < line < 1 << 31:
                return SourceLine(sequence.file(0).path, line, name, line)
        return None

    def _statements(self, section: int, offsets: list[int]) -> Iterator[tuple[int, str]]:
        """Yield each instruction's line of PTX, by number and as text."""
        sequences = self._ptx_sequences.get(section, [])
        for offset in offsets:
            index, row = _row_at(sequences, offset)
            if row < 0 or (number := sequences[index].rows.lines[row]) < 1:
                yield 0, ""
            else:
                # A linked cubin has a text for each unit, which its table names as a file.
                lines = self._ptx_lines(sequences[index].file(row).path)
                yield number, "".join(lines[number - 1 : number])

    def _ptx_lines(self, section: str) -> list[str]:
        if section not in self._ptx_texts:
            text = (self._elf.data(section) or self._elf.data(_PTX)).decode(errors="replace")
            lines = (" ".join(line.split()) for line in text.split("\0"))
            self._ptx_texts[section] = [line[:-1] if line.endswith(";") else "" for line in lines]
        return self._ptx_texts[section]


def _may_be_inlined(stack: Stack) -> bool:
    return len(stack) == 1 and bool(stack[0].file)


def _row_at(sequences: list[Sequence], offset: int) -> tuple[int, int]:
    for index, sequence in enumerate(sequences):
        if (row := sequence.row_at(offset)) is not None:
            return index, row
    return -1, -1


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ElfError("a cubin is damaged") from error
