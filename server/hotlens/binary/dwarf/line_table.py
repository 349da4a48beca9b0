"""A unit of ``.debug_line``: its files, and its program, which runs one sequence at a time."""

import posixpath
import re
import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from hotlens.binary.dwarf.encoding import FORM_STRING, Encoding, Layout, initial_length, sleb, uleb

END_SEQUENCE, SET_ADDRESS, _DEFINE_FILE, SET_DISCRIMINATOR = 1, 2, 3, 4
_PATH, _DIRECTORY, _SIZE, _MD5 = 1, 2, 4, 5
_FIXED_ADVANCE_PC = 9


class SourceFile(NamedTuple):
    path: str
    #: Empty or 0 where the compiler does not give them.
    md5: str = ""
    size: int = 0


class Extended(NamedTuple):
    """A ``SET_ADDRESS`` or a vendor's extended opcode."""

    opcode: int
    #: The position of its operands in the table's data.
    position: int
    #: The index of the first row after it.
    row: int


class Rows(NamedTuple):
    """One sequence. A row holds up to the next one's address, and the last up to ``end``."""

    addresses: list[int]
    files: list[int]
    lines: list[int]
    end: int
    extended: list[Extended]
    #: Where the next sequence starts in the table's data.
    next_position: int


class LineTable:
    def __init__(
        self,
        data: bytes,
        offset: int,
        encoding: Encoding,
        directory: str = "",
        string: Callable[[int, Any], str] | None = None,
    ) -> None:
        """Read the header at an offset of ``data``.

        ``directory`` is the compiler's, and ``string`` resolves a form and a value that refer to
        another section. A bare ``.debug_line`` of DWARF 4 or less needs neither.
        """
        self._data, self._directory, self._string = data, directory, string
        end, offset_code, position = initial_length(data, offset, encoding.order)
        #: Where the next table starts.
        self.end = min(end, len(data))
        version, position = encoding.unpack("H", data, position)
        if not 2 <= version <= 5:
            raise ValueError(f"line tables of version {version} are unknown")
        self._encoding = encoding._replace(offset=offset_code, version=version)
        length, position = encoding.unpack(offset_code, data, position + 2 * (version >= 5))
        self._program, self.order = position + length, encoding.order
        self.step = data[position]
        position += 2 + (version >= 4)
        line_base, line_range, opcode_base = struct.unpack_from("bBB", data, position)
        self.special = _special_opcodes(self.step, line_base, line_range, opcode_base)
        self.operands = data[position + 3 : position + 2 + opcode_base]
        position += 2 + opcode_base
        #: Entries, or the positions of those that are read only when they are needed.
        self._directories: list[dict[int, Any] | int] = []
        self._files: list[dict[int, Any] | int] = []
        self._layouts: list[tuple[list[int], Layout]] = []
        self._resolved: dict[int, SourceFile] = {}
        self._folders: dict[int, str] = {}
        (self._read_names if version >= 5 else self._read_old_names)(position)
        #: `perf inject --jit` lists no files, and defines them as its program goes.
        self.defines_files = version < 5 and len(self._files) == 1
        if self.defines_files:
            self._read_defined_names()

    @property
    def program(self) -> bytes:
        return self._data[self._program : self.end]

    def file(self, index: int) -> SourceFile:
        """Return the file that rows and entries name by this number; an empty path if none."""
        if index not in self._resolved:
            self._resolved[index] = self._resolve(index)
        return self._resolved[index]

    def files(self) -> list[SourceFile]:
        return [self.file(index) for index in range(len(self._files))]

    def files_read(self) -> list[SourceFile]:
        return list(self._resolved.values())

    def sequences(self) -> Iterator[Rows]:
        position = self._program
        while position < self.end:
            rows = self.run(position)
            position = rows.next_position
            yield rows

    def starts(self) -> list[tuple[int, int]]:
        """Return each sequence's first address and its position, without running any."""
        data, skip = self._data, _skipper(self.operands).match
        starts = []
        position = start = self._program
        is_new = True
        while position < self.end:
            position = skip(data, position, self.end).end()  # type: ignore[union-attr]
            if position < self.end and data[position] == 0:
                length, position = uleb(data, position + 1)
                if data[position] == END_SEQUENCE:
                    start, is_new = position + length, True
                elif data[position] == SET_ADDRESS and is_new:
                    starts.append((self._address(position + 1, length - 1), start))
                    is_new = False
                position += length
            elif skip(data, position, self.end).end() == position:  # type: ignore[union-attr]
                break
        return starts

    def run(self, position: int) -> Rows:
        """Run the sequence that starts at a position.

        The opcodes are tried by frequency, and short numbers are read in place.
        """
        data, special, end = self._data, self.special, self.end
        opcode_base = len(self.operands) + 1
        addresses: list[int] = []
        files: list[int] = []
        lines: list[int] = []
        extended = []
        address, file, line = 0, 1, 1
        while position < end:
            opcode = data[position]
            position += 1
            if opcode >= opcode_base or opcode == 1:  # A special opcode, or copy.
                address_step, line_step = special[opcode]
                line += line_step
                address += address_step
                addresses.append(address)
                files.append(file)
                lines.append(line)
            elif opcode == 5 and data[position] < 0x80:  # set_column
                position += 1
            elif opcode == 3:  # advance_line
                if (low := data[position]) < 0x80:
                    line += (low ^ 0x40) - 0x40
                    position += 1
                elif (high := data[position + 1]) < 0x80:
                    line += ((high ^ 0x40) - 0x40) * 0x80 + low - 0x80
                    position += 2
                else:
                    value, position = sleb(data, position)
                    line += value
            elif opcode == 4:  # set_file
                file = data[position]
                position += 1
                if file >= 0x80:
                    file, position = uleb(data, position - 1)
            elif opcode == 6:  # negate_stmt
                pass
            elif opcode == 0:
                length, position = uleb(data, position)
                opcode = data[position]
                position += length
                if opcode == END_SEQUENCE:
                    break
                if opcode == SET_ADDRESS:
                    address = self._address(position - length + 1, length - 1)
                if opcode != SET_DISCRIMINATOR:
                    extended.append(Extended(opcode, position - length + 1, len(addresses)))
            elif opcode == 2:  # advance_pc
                value, position = uleb(data, position)
                address += value * self.step
            elif opcode == 8:  # const_add_pc
                address += special[255][0]
            elif opcode == _FIXED_ADVANCE_PC:
                value, position = self._encoding.unpack("H", data, position)
                address += value
            else:
                for _ in range(self.operands[opcode - 1]):
                    position = uleb(data, position)[1]
        return Rows(addresses, files, lines, address, extended, position)

    def _address(self, position: int, size: int) -> int:
        data = self._data[position : position + min(size, 8)]
        return int.from_bytes(data, "big" if self._encoding.order == ">" else "little")

    def _read_names(self, position: int) -> None:
        data = self._data
        self._forms = []
        for entries in (self._directories, self._files):
            kinds, forms = [], []
            position += 1
            for _ in range(data[position - 1]):
                kind, position = uleb(data, position)
                form, position = uleb(data, position)
                kinds.append(kind)
                forms.append(form)
            self._forms.append(dict(zip(kinds, forms, strict=True)).get(_PATH, FORM_STRING))
            layout = Layout(forms, self._encoding)
            count, position = uleb(data, position)
            self._layouts.append((kinds, layout))
            for _ in range(min(count, self.end - position)):
                entries.append(position)
                position = layout.skip(data, position)

    def _read_old_names(self, position: int) -> None:
        """Before DWARF 5, both lists count from 1 and end in an empty name."""
        self._forms = [FORM_STRING, FORM_STRING]
        for entries, n_numbers in ((self._directories, 0), (self._files, 3)):
            layout = Layout([FORM_STRING] + [0x0F] * n_numbers, self._encoding)
            entries.append({_PATH: b""})
            while self._data[position]:
                values, position = layout.read(self._data, position)
                entries.append(dict(enumerate(values, _PATH)))
            position += 1

    def _read_defined_names(self) -> None:
        layout = Layout([FORM_STRING] + [0x0F] * 3, self._encoding)
        for rows in self.sequences():
            for extended in rows.extended:
                if extended.opcode == _DEFINE_FILE:
                    values, _ = layout.read(self._data, extended.position)
                    self._files.append(dict(enumerate(values, _PATH)))

    def _resolve(self, index: int) -> SourceFile:
        if not 0 <= index < len(self._files):
            return SourceFile("")
        if not (name := self._name(entry := self._entry(self._files[index], 1), 1)):
            return SourceFile("")
        folder_index = entry.get(_DIRECTORY, 0)
        if (folder := self._folders.get(folder_index)) is None:
            folder = self._name(self._entry(self._directories[folder_index], 0), 0)
            self._folders[folder_index] = folder
        # In DWARF 5 the first directory is the compiler's, which may itself be relative.
        is_whole = self._encoding.version >= 5 and folder_index == 0 and folder
        path = _joined("" if is_whole else self._directory, folder, name)
        md5 = entry.get(_MD5, b"")
        md5 = md5.hex() if any(md5) else ""
        return SourceFile(path, md5, entry.get(_SIZE, 0))

    def _entry(self, entry: dict[int, Any] | int, table: int) -> dict[int, Any]:
        if isinstance(entry, int):
            kinds, layout = self._layouts[table]
            return dict(zip(kinds, layout.read(self._data, entry)[0], strict=True))
        return entry

    def _name(self, entry: dict[int, Any], table: int) -> str:
        if self._forms[table] == FORM_STRING or not self._string:
            return str(entry[_PATH], "utf-8", "replace")
        return self._string(self._forms[table], entry[_PATH])


@lru_cache(maxsize=4096)
def _joined(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


@cache
def _special_opcodes(
    step: int, line_base: int, line_range: int, opcode_base: int
) -> tuple[tuple[int, int], ...]:
    """Per opcode that makes a row, how far it moves the address and the line."""
    moves = (divmod(adjusted, line_range) for adjusted in range(256 - opcode_base))
    return ((0, 0),) * opcode_base + tuple((step * far, line_base + line) for far, line in moves)


@cache
def _skipper(operands: bytes) -> re.Pattern[bytes]:
    """Match opcodes up to an extended one that matters, many times faster than running them."""
    by_count: dict[int, bytes] = {0: rb"\x%02x-\xff" % (len(operands) + 1)}
    for opcode, count in enumerate(operands, 1):
        if opcode != _FIXED_ADVANCE_PC:
            by_count[count] = by_count.get(count, b"") + rb"\x%02x" % opcode
    plain = b"[%s]*+" % by_count.pop(0)
    number = rb"[\x80-\xff]*+."
    others = [b"[%s]%s" % (opcodes, number * count) for count, opcodes in by_count.items()]
    others += [rb"\x00\x02\x04.", rb"\x09..", rb"(?=\0)|\Z"]
    leap = b""
    if max(operands, default=0) <= 1 and len(operands) < 0x7F:
        # Bytes without a zero hold no extended opcode, and need no parsing. A byte that is neither
        # a standard opcode nor inside a number ends an instruction, unless it follows opcode 9.
        leap = rb"(?:[^\0]{0,500}[\x%02x-\x7f](?<!\x09.))?" % (len(operands) + 1)
    # The bound keeps the matcher's stack small.
    return re.compile(b"(?:%s%s(?:%s)){0,500}" % (leap, plain, b"|".join(others)), re.DOTALL)
