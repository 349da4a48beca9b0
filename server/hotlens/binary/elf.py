"""ELF files of either class and byte order, read with pyelftools' structures."""

import io
import os
import stat
import struct
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import itemgetter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from hotlens.binary.compression import unpack
from hotlens.model import limits
from hotlens.model.problems import HotlensError

if TYPE_CHECKING:
    import numpy as np

MAGIC = b"\x7fELF"
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 2, 4, 7, 8, 9, 11
PT_LOAD, PT_NOTE = 1, 4
_ET_REL, _ET_EXEC, _ET_DYN = 1, 2, 3
_SHF_EXECINSTR, _SHF_COMPRESSED = 0x4, 0x800
_GPU_MACHINES = (190, 205, 224, 247)  # CUDA, Intel graphics, AMD GPUs and BPF.
_ARCHITECTURES = {
    3: "x86",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: "x86-64",
    183: "aarch64",
    243: "riscv64",
    258: "loongarch64",
}
#: By machine, class and byte order.
_VARIANTS = {(21, 2, 1): "ppc64le", (243, 1, 1): "riscv32"}
_Row = tuple[int, ...]


class ElfError(HotlensError):
    """The file cannot be opened, is no ELF file, or is cut or damaged."""


class Identity(NamedTuple):
    #: Lower-case hex; empty if there is none.
    build_id: str
    architecture: str
    #: False for a separate debug file.
    has_code: bool
    has_dwarf: bool
    #: The name and CRC-32 of the separate debug file, where ``.gnu_debuglink`` gives them.
    debuglink: tuple[str, int] | None
    #: Whether the file ends before its section headers do.
    is_cut: bool


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    #: As stored, which may be compressed.
    size: int
    link: int
    info: int

    @property
    def is_executable(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)

    @property
    def is_compressed(self) -> bool:
        return bool(self.flags & _SHF_COMPRESSED) or self.name.startswith(".zdebug")


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int

    @property
    def is_executable(self) -> bool:
        return self.type == PT_LOAD and bool(self.flags & 1)


class ElfSymbol(NamedTuple):
    name: str
    value: int
    size: int
    type: int
    binding: int
    #: An index into ``Elf.sections``; 0 if the symbol is undefined.
    section: int


def is_program(head: bytes) -> bool:
    """Say whether a file starts like an executable, library or debug file for a CPU."""
    return _cpu_type(head) in (_ET_EXEC, _ET_DYN)


def is_object(head: bytes) -> bool:
    """Say whether a file starts like a relocatable object for a CPU."""
    return _cpu_type(head) == _ET_REL


def is_cubin(head: bytes) -> bool:
    """Say whether a file starts like code for an NVIDIA GPU."""
    return head.startswith(MAGIC) and head[18:20] == b"\xbe\0"


def architecture_of(e_machine: int) -> str:
    """Name a machine as ``Code.architecture`` does; empty if it is unknown."""
    return _ARCHITECTURES.get(e_machine, "")


def address_of_offset(segments: Iterable[Segment], offset: int) -> int | None:
    """Translate a file offset to a link-time address; None unless it lies in code."""
    for segment in segments:
        if 0 <= offset - segment.offset < segment.file_size and segment.is_executable:
            return offset - segment.offset + segment.address
    return None


def read_identity(path: str) -> Identity | None:
    """Identify an executable, library or debug file; None for anything else."""
    try:
        elf = Elf(path)
        if not is_program(elf.read(0, 20)):
            return None
        return Identity(
            elf.build_id, elf.architecture, elf.has_code, elf.has_dwarf, elf.debuglink, elf.is_cut
        )
    except ElfError:
        return None


class Elf:
    """An ELF file or image. Whatever cannot be read raises ``ElfError``.

    Files are read piece by piece and never mapped: a mapped file that a build truncates would
    kill the process.
    """

    def __init__(self, source: str | bytes) -> None:
        self._file: io.BytesIO | io.FileIO
        if isinstance(source, bytes):
            self.path, self._file, self.size = "", io.BytesIO(source), len(source)
        else:
            self.path, self._file = source, _open(source)
            weakref.finalize(self, self._file.close)
            self._version = self._current_version()
            self.size = self._version[0]
        self._read_at: Callable[[int, int], bytes] = partial(_seek_and_read, self._file)
        if self.path and hasattr(os, "pread"):  # Threads and forked processes share a position.
            self._read_at = partial(os.pread, self._file.fileno())
        self._unpacked: dict[Section, bytes] = {}
        head = self.read(0, 16)
        if not head.startswith(MAGIC):
            raise ElfError("it is not an ELF file")
        self.is_64 = head[4] == 2
        #: For ``struct``: ``<`` or ``>``.
        self.order = ">" if head[5] == 2 else "<"
        fields = "e_machine e_entry e_phoff e_shoff e_flags e_phnum e_shnum e_shstrndx"
        header = next(self._table("Ehdr", 0, 1, fields))
        machine, self.entry, segments, sections, self.flags, *counts = header
        self.architecture = _VARIANTS.get((machine, head[4], head[5]), architecture_of(machine))
        fields = "p_type p_flags p_offset p_vaddr p_filesz p_memsz"
        self.segments = [Segment(*row) for row in self._table("Phdr", segments, counts[0], fields)]
        try:
            self.sections = self._read_sections(sections, *counts[1:]) if sections else []
            self.is_cut = False
        except ElfError:  # The section headers come last, and code can be read without them.
            self.sections, self.is_cut = [], True
        self._name_sections(self.sections)

    @property
    def has_code(self) -> bool:
        if self.sections:
            return any(s.is_executable and s.type != SHT_NOBITS for s in self.sections)
        return any(s.is_executable and s.file_size for s in self.segments)

    @property
    def has_dwarf(self) -> bool:
        return bool(self.section(".debug_info") and self.section(".debug_line"))

    @cached_property
    def build_id(self) -> str:
        from elftools.common.exceptions import ELFError
        from elftools.construct import ConstructError
        from elftools.elf.notes import iter_notes

        structs = _structs(self.order, self.is_64)
        file: Any = SimpleNamespace(structs=structs, elfclass=structs.elfclass)
        places = [(s.offset, s.size) for s in self.sections if s.type == SHT_NOTE]
        places = places or [(s.offset, s.file_size) for s in self.segments if s.type == PT_NOTE]
        for offset, size in places:
            file.stream = io.BytesIO(notes := self.read(offset, min(size, 4096)))
            with suppress(ELFError, ConstructError):
                for note in iter_notes(file, 0, len(notes)):
                    if (note.n_name, note.n_type) == ("GNU", "NT_GNU_BUILD_ID"):
                        return str(note.n_desc)
        return ""

    @property
    def debuglink(self) -> tuple[str, int] | None:
        link = self.data(".gnu_debuglink")
        if len(link) < 8:
            return None
        return text_at(link, 0), struct.unpack(self.order + "I", link[-4:])[0]

    @property
    def debugaltlink(self) -> tuple[str, str] | None:
        """The path and build id of the file into which dwz moved shared entries."""
        path, _, build_id = self.data(".gnu_debugaltlink").partition(b"\0")
        if build_id:
            return path.decode(errors="replace"), build_id.hex()
        return self._debug_sup(is_supplement=False)

    @property
    def supplement_id(self) -> str | None:
        """What stands for the build id of a supplement in DWARF 5's form, which has none."""
        found = self._debug_sup(is_supplement=True)
        return found[1] if found else None

    def is_changed(self) -> bool:
        """Say whether the file was overwritten since it was opened."""
        return bool(self.path) and self._current_version() != self._version

    def read(self, offset: int, size: int) -> bytes:
        """Return exactly these bytes of the file."""
        if size > limits.WHOLE_BYTES and offset + size <= self.size:
            raise ElfError(f"a section is larger than the limit of {limits.WHOLE_BYTES >> 30} GiB")
        if offset >= 0 and 0 <= size <= self.size - offset:
            try:
                if len(data := self._read_at(size, offset)) == size:
                    return data
            except OSError as error:
                raise ElfError(f"it cannot be read ({error.strerror})") from error
        raise ElfError("it is cut or damaged")

    def section(self, name: str) -> Section | None:
        """Find a section that has bytes in this file."""
        section = self._by_name.get(name)
        return section if section and section.size and section.type != SHT_NOBITS else None

    def data(self, section: Section | str, start: int = 0, size: int | None = None) -> bytes:
        """Return a section or a slice of it, decompressed; empty if there is no such section."""
        found = self.section(section) if isinstance(section, str) else section
        if found is None or found.type == SHT_NOBITS:
            return b""
        if found.is_compressed:
            if found not in self._unpacked:
                self._unpacked[found] = self._decompress(found)
            return self._unpacked[found][start : None if size is None else start + size]
        left = found.size - start
        size = left if size is None else min(size, left)
        return self.read(found.offset + start, size) if size > 0 else b""

    def read_at_address(self, address: int, size: int) -> bytes:
        """Return the bytes at a link-time address, as far as one segment holds them."""
        for segment in self.segments:
            inside = address - segment.address
            if segment.type == PT_LOAD and 0 <= inside < segment.file_size:
                return self.read(segment.offset + inside, min(size, segment.file_size - inside))
        return b""

    def symbols(self, table: Section) -> list[ElfSymbol]:
        """Return every entry of a symbol table, in order."""
        names = self.data(self.linked(table))
        return [
            ElfSymbol(text_at(names, name), value, size, info & 15, info >> 4, index)
            for name, info, index, value, size in self.symbol_rows(table)
        ]

    def symbol_rows(self, table: Section) -> list[_Row]:
        """Return each symbol's name offset, info, section, value and size, with no name read."""
        return self.symbol_columns(table).tolist()  # type: ignore[no-any-return]

    def symbol_columns(self, table: Section) -> "np.ndarray":
        """Return the same as records, whose fields have the standard's names."""
        return self._columns("Sym", self.data(table), "st_name st_info st_shndx st_value st_size")

    def relocations(self, table: Section, first: int = 0, end: int = 1 << 64) -> list[_Row]:
        """Return the offset, type, symbol and addend of the entries that patch these offsets."""
        record, bits = "Rela" if table.type == SHT_RELA else "Rel", 32 if self.is_64 else 8
        rows = self._columns(record, self.data(table), "r_offset r_info r_addend")
        rows = rows[(rows["r_offset"] >= first) & (rows["r_offset"] < end)].tolist()
        return [(row[0], row[1] % (1 << bits), row[1] >> bits, sum(row[2:])) for row in rows]

    def linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise ElfError(f"its section {section.name} is damaged")
        return self.sections[section.link]

    def _debug_sup(self, *, is_supplement: bool) -> tuple[str, str] | None:
        """After a version and a flag come a path, and a checksum behind its LEB128 length."""
        data = self.data(".debug_sup")
        if data[2:3] != bytes([is_supplement]):
            return None
        path, _, checksum = data[3:].partition(b"\0")
        return path.decode(errors="replace"), checksum.lstrip(bytes(range(128, 256)))[1:].hex()

    def _name_sections(self, sections: Iterable[Section]) -> None:
        self._by_name = {s.name.replace(".zdebug", ".debug"): s for s in sections}

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _table(self, record: str, offset: int, count: int, fields: str) -> Iterator[_Row]:
        row, reorder = _layout(self.order, self.is_64, record, fields)
        rows = row.iter_unpack(self.read(offset, count * row.size))
        return map(reorder, rows) if reorder else rows

    def _columns(self, record: str, data: bytes, fields: str) -> "np.ndarray":
        import numpy as np

        size, places = _places(self.order, self.is_64, record, fields)
        offsets, codes = zip(*places.values(), strict=True)
        formats = [self.order + code for code in codes]
        row = np.dtype(
            {"names": [*places], "formats": formats, "offsets": offsets, "itemsize": size}
        )
        return np.frombuffer(data, row, len(data) // size)

    def _read_sections(self, offset: int, count: int, names: int) -> list[Section]:
        fields = "sh_name sh_type sh_flags sh_addr sh_offset sh_size sh_link sh_info"
        (first,) = self._table("Shdr", offset, 1, fields)  # It holds what does not fit in 16 bits.
        rows = list(self._table("Shdr", offset, count or first[5], fields))
        names = first[6] if names == 0xFFFF else names
        strings = self.read(*rows[names][4:6]) if names < len(rows) else b""
        return [Section(text_at(strings, row[0]), *row[1:]) for row in rows]

    def _decompress(self, section: Section) -> bytes:
        stored = memoryview(self.read(section.offset, section.size))
        method, size, start = 1, int.from_bytes(stored[4:12]), 12  # GNU's older `.zdebug`.
        if section.flags & _SHF_COMPRESSED:
            method, size = next(self._table("Chdr", section.offset, 1, "ch_type ch_size"))
            start = _structs(self.order, self.is_64).Elf_Chdr.sizeof()
        try:
            return unpack(stored[start:], size, "zlib" if method == 1 else "zstd")
        except ValueError as error:
            raise ElfError(f"its compressed section {section.name} {error}") from error


def unpack_together(files: Iterable[Elf], names: Collection[str]) -> None:
    """Decompress sections side by side. Damage shows when one is asked for."""

    def unpack(elf: Elf, section: Section) -> None:
        with suppress(ElfError):
            elf.data(section, 0, 0)

    threads = [
        threading.Thread(target=unpack, args=(elf, section), daemon=True)
        for elf in files
        for section in map(elf.section, names)
        if section and section.is_compressed and elf.path and hasattr(os, "pread")
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def text_at(data: bytes, offset: int) -> str:
    """Return the zero-terminated string at an offset."""
    return data[offset : max(data.find(0, offset), offset)].decode(errors="replace")


def _cpu_type(head: bytes) -> int:
    if len(head) < 20 or not head.startswith(MAGIC):
        return 0
    kind, machine = struct.unpack_from(">HH" if head[5] == 2 else "<HH", head, 16)
    return 0 if machine in _GPU_MACHINES else int(kind)


@cache
def _structs(order: str, is_64: bool) -> Any:
    from elftools.elf.structs import ELFStructs

    structs = ELFStructs(little_endian=order == "<", elfclass=64 if is_64 else 32)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


@cache
def _places(
    order: str, is_64: bool, record: str, fields: str
) -> tuple[int, dict[str, tuple[int, str]]]:
    """Return a structure's size, and the offset and ``struct`` code of those fields that it has."""
    size, found = 0, {}
    for field in getattr(_structs(order, is_64), f"Elf_{record}").subcons:
        code = {1: "B", 2: "H", 4: "I", 8: "Q"}.get(field.sizeof(), "")
        # That is the one signed field.
        found[field.name] = size, code.lower() if field.name == "r_addend" else code
        size += field.sizeof()
    return size, {name: found[name] for name in fields.split() if name in found}


@cache
def _layout(order: str, is_64: bool, record: str, fields: str) -> tuple[struct.Struct, Any]:
    """Compile some fields of a structure, since its own ``parse`` takes 6 to 24 µs a row."""
    size, places = _places(order, is_64, record, fields)
    codes, ascending = order, sorted(places.values())
    for offset, code in (*ascending, (size, "")):
        codes += f"{offset - struct.calcsize(codes)}x{code}"
    turns = list(map(ascending.index, places.values()))
    return struct.Struct(codes), None if turns == sorted(turns) else itemgetter(*turns)


def _seek_and_read(file: io.BytesIO | io.FileIO, size: int, offset: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _open(path: str) -> io.FileIO:
    try:
        # A recording may name a device or a pipe, and opening one can block.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ElfError("it is not a file")
        return io.FileIO(path)
    except (OSError, ValueError) as error:
        raise ElfError(f"it cannot be opened ({getattr(error, 'strerror', error)})") from error
