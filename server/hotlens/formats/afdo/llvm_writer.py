"""Writing ``extbinary``, for the profiles that text cannot express."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from hotlens.formats.afdo import LLVM_MAGIC, llvm
from hotlens.formats.afdo.profile import Traits
from hotlens.formats.afdo.records import Record

#: The shares, in millionths, at which LLVM's summary gives the smallest count.
_CUTOFFS = (10000, *range(100000, 1000000, 100000), 950000, 990000, 999000, 999900, 999990, 999999)
_DUPLICATED_INTO_BASE = 4
_ORDERED = 1


def extbinary(records: Iterable[tuple[str, Record]], traits: Traits, symbols: bytes) -> bytes:
    writer = _Writer(traits)
    if traits.is_context_sensitive:  # LLVM loads a context with those that follow and extend it.
        records = sorted(records, key=lambda entry: _frames(entry[0]))
    for name, record in records:
        writer.add(name, record)
    sections = writer.sections() + ([(llvm.SYMBOLS, 0, symbols)] if symbols else [])
    head = bytes([llvm.EXTENSIBLE, 0xE4]) + LLVM_MAGIC + _numbers(llvm.VERSION)
    head += struct.pack("<Q", len(sections))
    start = len(head) + 32 * len(sections)
    for type, flags, data in sections:
        head += struct.pack("<4Q", type, flags << 32, start, len(data))
        start += len(data)
    return head + b"".join(data for _, _, data in sections)


class _Writer:
    def __init__(self, traits: Traits) -> None:
        self._traits = traits
        self._names: dict[str, int] = defaultdict(count().__next__)
        self._contexts, self._functions = bytearray(), bytearray()
        self._offsets, self._metadata = bytearray(), bytearray()
        self._heads: list[int] = []
        self._counts: Counter[int] = Counter()
        self._has_attributes = traits.is_context_sensitive or traits.is_preinlined

    def add(self, name: str, record: Record) -> None:
        if self._traits.is_context_sensitive:
            id, frames = len(self._heads), _frames(name)
            self._contexts += _numbers(len(frames))
            for function, offset, discriminator in frames:
                self._contexts += _numbers(self._names[function], offset, discriminator)
        else:
            id = self._names[name]
        self._heads.append(record.head)
        self._offsets += _numbers(id, len(self._functions))
        self._functions += _numbers(record.head, id)
        self._add_body(record, is_counted=True)
        if self._traits.is_probe_based or self._has_attributes:
            self._metadata += _numbers(id)
            self._add_metadata(record)

    def sections(self) -> list[tuple[int, int, bytes]]:
        traits, n_functions = self._traits, _numbers(len(self._heads))
        summary = sum(bit for trait, bit in llvm.SUMMARY_FLAGS.items() if getattr(traits, trait))
        if traits.is_md5:
            naming = llvm.MD5 | llvm.FIXED_LENGTH
            names = b"".join(struct.pack("<Q", int(name)) for name in self._names)
        else:
            naming = llvm.UNIQUE_NAMES * any(".__uniq." in name for name in self._names)
            names = b"".join(name.encode() + b"\0" for name in self._names)
        marks = (
            llvm.HAS_CHECKSUM * traits.is_probe_based + llvm.HAS_ATTRIBUTES * self._has_attributes
        )
        return [
            (llvm.SUMMARY, summary, self._summary()),
            (llvm.NAMES, naming, _numbers(len(self._names)) + names),
            (llvm.CONTEXTS, 0, n_functions + self._contexts if self._contexts else b""),
            (llvm.OFFSETS, _ORDERED * traits.is_context_sensitive, n_functions + self._offsets),
            (llvm.FUNCTIONS, 0, bytes(self._functions)),
            (llvm.METADATA, marks, bytes(self._metadata)),
        ]

    def _add_body(self, record: Record, *, is_counted: bool) -> None:
        self._functions += _numbers(record.total, len(record.lines))
        for place, line in record.lines.items():
            self._functions += _numbers(*place, line.count, len(line.targets))
            for target, calls in line.targets.items():
                self._functions += _numbers(self._names[target], calls)
            self._counts[line.count] += is_counted
        self._functions += _numbers(len(record.inlined))
        for (offset, discriminator, callee), inner in record.inlined.items():
            self._functions += _numbers(offset, discriminator, self._names[callee])
            is_copy = _mark(inner, llvm.ATTRIBUTES) & _DUPLICATED_INTO_BASE
            self._add_body(inner, is_counted=is_counted and not is_copy)

    def _add_metadata(self, record: Record) -> None:
        if self._traits.is_probe_based:
            self._metadata += _numbers(_mark(record, llvm.CHECKSUM))
        if self._has_attributes:
            self._metadata += _numbers(_mark(record, llvm.ATTRIBUTES))
        if not self._traits.is_context_sensitive:
            self._metadata += _numbers(len(record.inlined))
            for (offset, discriminator, callee), inner in record.inlined.items():
                self._metadata += _numbers(offset, discriminator, self._names[callee])
                self._add_metadata(inner)

    def _summary(self) -> bytes:
        """The compiler takes its thresholds of hot and cold from this."""
        counts = sorted((+self._counts).items())
        total = sum(value * times for value, times in counts)
        largest = counts[-1][0] if counts else 0
        summary = _numbers(total, largest, max(self._heads, default=0), self._counts.total())
        summary += _numbers(len(self._heads), len(_CUTOFFS))
        value = reached = n_seen = 0
        for cutoff in _CUTOFFS:
            while counts and reached < total * cutoff // 1000000:
                value, times = counts.pop()
                reached, n_seen = reached + value * times, n_seen + times
            summary += _numbers(cutoff, value, n_seen)
        return summary


def _frames(context: str) -> list[tuple[str, int, int]]:
    *callers, leaf = context.removeprefix("[").removesuffix("]").split(" @ ")
    frames = []
    for caller in callers:
        function, _, place = caller.rpartition(":")
        offset, _, discriminator = place.partition(".")
        frames.append((function, int(offset), int(discriminator or 0)))
    return [*frames, (leaf, 0, 0)]


def _mark(record: Record, prefix: str) -> int:
    return next((int(m.removeprefix(prefix)) for m in record.metadata if m.startswith(prefix)), 0)


def _numbers(*values: int) -> bytes:
    data = bytearray()
    for value in values:
        while value >= 0x80:
            data.append(value & 0x7F | 0x80)
            value >>= 7
        data.append(value)
    return bytes(data)
