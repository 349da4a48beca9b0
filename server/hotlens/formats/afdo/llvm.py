"""LLVM's binary encodings: extensible (``extbinary``) and plain."""

import struct
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from hotlens.binary.compression import unpack
from hotlens.binary.dwarf.encoding import uleb
from hotlens.formats._input import read_bytes
from hotlens.formats.afdo.profile import Profile, ProfileBuilder, Traits, check_depth
from hotlens.model import limits
from hotlens.model.problems import HotlensError, Problem

EXTENSIBLE, _PLAIN, VERSION = 0x84, 0xFF, 103
#: The types of sections.
SUMMARY, NAMES, SYMBOLS, OFFSETS, METADATA, CONTEXTS, FUNCTIONS = 1, 2, 3, 4, 5, 6, 32
#: The flags of the summary, by the trait that each stands for.
SUMMARY_FLAGS = {
    "is_partial": 1,
    "is_context_sensitive": 2,
    "is_flow_sensitive": 4,
    "is_preinlined": 16,
}
MD5, FIXED_LENGTH, UNIQUE_NAMES = 1, 2, 4
HAS_CHECKSUM, HAS_ATTRIBUTES = 1, 2
CHECKSUM, ATTRIBUTES = "!CFGChecksum: ", "!Attributes: "
_COMPRESSED = 1
#: What reading beyond the end, or an index or number out of range, raises.
DAMAGE = (IndexError, ValueError, OverflowError, struct.error)


def read_llvm(path: Path) -> Profile:
    problems: list[Problem] = []
    data = read_bytes(path, problems)
    if data[0] not in (EXTENSIBLE, _PLAIN):
        raise HotlensError(
            "it is in the compact binary encoding, which LLVM has dropped; convert it with "
            "`llvm-profdata merge --sample --extbinary` of LLVM 16 or earlier"
        )
    reader, cursor = _Reader(len(data)), _Cursor(data, 9)
    try:
        if (version := cursor.number()) != VERSION:
            raise HotlensError(
                f"it has version {version}, and only {VERSION} can be read; "
                "convert it with `llvm-profdata merge --sample --text`"
            )
        reader.read_plain(cursor) if data[0] == _PLAIN else reader.read_extensible(cursor)
    except DAMAGE:
        problems.append(Problem(f"it is cut or damaged in its {reader.part}", "copy it again"))
    profile = reader.builder.profile("binary", problems)
    profile.traits, profile.symbols = reader.traits, bytes(reader.symbols)
    profile.metadata = reader.metadata
    return profile


def spell_place(offset: int, discriminator: int) -> str:
    return f"{offset}.{discriminator}" if discriminator else str(offset)


class _Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def has_more(self) -> bool:
        return self.at < len(self.data)

    def number(self) -> int:
        value, self.at = uleb(self.data, self.at)
        if value >> 64:
            raise ValueError
        return value

    def place(self) -> tuple[int, int]:
        offset, discriminator = self.number(), self.number()
        if offset >> 16 or discriminator >> 32:
            raise ValueError
        return offset, discriminator

    def word(self) -> int:
        self.at += 8
        return int(struct.unpack_from("<Q", self.data, self.at - 8)[0])

    def string(self) -> str:
        start, self.at = self.at, self.data.index(0, self.at) + 1
        return self.data[start : self.at - 1].decode(errors="replace")


class _Reader:
    def __init__(self, size: int) -> None:
        #: How much more it may spell out: sections can overlap, and contexts repeat names.
        self._room = min(limits.unpacked_bytes(size, limits.DEFLATE_RATIO), limits.WHOLE_BYTES)
        self.builder = ProfileBuilder()
        self.traits = Traits()
        self.symbols = bytearray()
        self.metadata: dict[int, list[str]] = {}
        #: What is being read, for a message.
        self.part = "header"
        self._names: list[str] = []
        self._contexts: list[str] | None = None
        #: Instances by parent, place and name, kept only where metadata will refer to them.
        self._instances: dict[tuple[int, int, int, str], int] | None = None

    def read_plain(self, cursor: _Cursor) -> None:
        for _ in range(5):
            cursor.number()
        for _ in range(3 * cursor.number()):
            cursor.number()
        self._read_names(cursor, 0)
        self._read_functions(cursor)

    def read_extensible(self, cursor: _Cursor) -> None:
        sections, flags = defaultdict(list), defaultdict[int, int](int)
        for _ in range(cursor.word()):
            type, bits, start, size = (cursor.word() for _ in range(4))
            flags[type] |= bits >> 32
            if size:
                sections[type].append((bits, start, size))
        self.traits = Traits(
            is_md5=bool(flags[NAMES] & MD5),
            is_probe_based=bool(flags[METADATA] & HAS_CHECKSUM),
            **{trait: bool(flags[SUMMARY] & bit) for trait, bit in SUMMARY_FLAGS.items()},
        )
        self._instances = {} if flags[METADATA] else None
        readers: dict[int, tuple[str, Callable[[_Cursor], None]]] = {
            NAMES: ("names", lambda section: self._read_names(section, flags[NAMES])),
            CONTEXTS: ("contexts", self._read_contexts),
            FUNCTIONS: ("functions", self._read_functions),
            METADATA: ("metadata", lambda section: self._read_metadata(section, flags[METADATA])),
            SYMBOLS: ("list of symbols", self._read_symbols),
        }
        for type, (self.part, read) in readers.items():
            for bits, start, size in sections[type]:
                data = cursor.data[start : start + size]
                self._spend(len(data))
                read(_Cursor(self._inflate(data) if bits & _COMPRESSED else data))
                if len(data) < size:
                    raise ValueError

    def _read_names(self, cursor: _Cursor, flags: int) -> None:
        self.part = "names"
        read = cursor.word if flags & FIXED_LENGTH else cursor.number
        self._names = [
            str(read()) if flags & MD5 else cursor.string() for _ in range(cursor.number())
        ]

    def _read_contexts(self, cursor: _Cursor) -> None:
        self._contexts = []
        for _ in range(cursor.number()):
            frames = [(self._name(cursor), cursor.place()) for _ in range(cursor.number())]
            self._spend(sum(len(name) for name, _ in frames))
            callers = [f"{name}:{spell_place(*place)}" for name, place in frames[:-1]]
            self._contexts.append(f"[{' @ '.join([*callers, frames[-1][0]])}]")

    def _read_symbols(self, cursor: _Cursor) -> None:
        self.symbols += cursor.data

    def _read_functions(self, cursor: _Cursor) -> None:
        self.part = "functions"
        while cursor.has_more():
            head = cursor.number()
            self._read_body(cursor, (-1, 0, 0, self._top_name(cursor)), head, 0)

    def _read_body(
        self, cursor: _Cursor, key: tuple[int, int, int, str], head: int, depth: int
    ) -> None:
        check_depth(depth)
        number, names, add_line = cursor.number, self._names, self.builder.line
        instance = self.builder.instance(key[3], *key[:3], number(), head)
        if self._instances is not None:
            self._instances[key] = instance
        for _ in range(number()):
            offset, discriminator = cursor.place()
            count, n_targets = number(), number()
            targets = [(names[number()], number()) for _ in range(n_targets)] if n_targets else []
            add_line(instance, offset, discriminator, count, targets)
        for _ in range(number()):
            self._read_body(cursor, (instance, *cursor.place(), names[number()]), 0, depth + 1)

    def _read_metadata(self, cursor: _Cursor, flags: int) -> None:
        while flags and cursor.has_more():
            self._read_marks(cursor, flags, (-1, 0, 0, self._top_name(cursor)), 0)

    def _read_marks(
        self, cursor: _Cursor, flags: int, key: tuple[int, int, int, str], depth: int
    ) -> None:
        check_depth(depth)
        marks = [CHECKSUM + str(cursor.number())] if flags & HAS_CHECKSUM else []
        if flags & HAS_ATTRIBUTES and (attributes := cursor.number()):
            marks.append(ATTRIBUTES + str(attributes))
        instance = (self._instances or {}).get(key, -2)
        if marks and instance >= 0:
            self.metadata[instance] = marks
        for _ in range(0 if self.traits.is_context_sensitive else cursor.number()):
            inner = (instance, *cursor.place(), self._name(cursor))
            self._read_marks(cursor, flags, inner, depth + 1)

    def _name(self, cursor: _Cursor) -> str:
        return self._names[cursor.number()]

    def _top_name(self, cursor: _Cursor) -> str:
        if self.traits.is_context_sensitive:
            return (self._contexts or [])[cursor.number()]
        return self._name(cursor)

    def _inflate(self, section: bytes) -> bytes:
        cursor = _Cursor(section)
        size, _ = cursor.number(), cursor.number()
        self._spend(size)
        data = unpack(section[cursor.at :], size, "zlib")
        if len(data) != size:
            raise ValueError
        return data

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            cause = f"its {self.part} would unpack to more than the limit for a file of its size"
            raise HotlensError(f"{cause}; copy it again")
