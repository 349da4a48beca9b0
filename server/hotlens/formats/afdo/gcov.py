"""GCC's ``.afdo``, as ``create_gcov`` writes it."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hotlens.formats._input import read_bytes
from hotlens.formats.afdo.llvm import DAMAGE
from hotlens.formats.afdo.profile import Profile, ProfileBuilder, check_depth, summable
from hotlens.formats.afdo.records import Record
from hotlens.model.problems import HotlensError, Problem

_NAMES_TAG, _FUNCTIONS_TAG, _MODULES_TAG = 0xAA000000, 0xAC000000, 0xAE000000
#: The type of a call target; GCC skips this word.
_INDIRECT_CALL = 7
#: This version measures strings in bytes. The earlier ones are 1 and GCC's own, such as ``407*``.
_UNPADDED_VERSION = 2


def read_gcov(path: Path) -> Profile:
    problems: list[Problem] = []
    reader = _Reader(read_bytes(path, problems))
    try:
        reader.read()
    except DAMAGE:
        problems.append(Problem(f"it is cut or damaged near byte {reader.at:,}", "copy it again"))
    profile = reader.builder.profile("gcov", problems)
    profile.version = reader.version
    _add_totals(profile)
    return profile


def write_gcov(records: Iterable[tuple[str, Record]], version: int) -> bytes:
    names: dict[str, int] = defaultdict(itertools.count(1).__next__, {"": 0})
    functions = [struct.pack("<Q", its.head) + _instance(name, its, names) for name, its in records]
    strings = []
    for name in names:
        data = name.encode() + b"\0"
        unit = _string_unit(version)
        data += bytes(-len(data) % unit)
        strings.append(struct.pack("<I", len(data) // unit) + data)
    sections = ((_NAMES_TAG, strings), (_FUNCTIONS_TAG, functions), (_MODULES_TAG, list[bytes]()))
    return struct.pack("<4s2I", b"adcg", version, 0) + b"".join(
        struct.pack("<3I", tag, 1 + sum(map(len, items)) // 4, len(items)) + b"".join(items)
        for tag, items in sections
    )


def _instance(name: str, record: Record, names: dict[str, int]) -> bytes:
    pieces = [struct.pack("<3I", names[name], len(record.lines), len(record.inlined))]
    for (offset, discriminator), line in record.lines.items():
        pieces.append(
            struct.pack("<2IQ", offset << 16 | discriminator, len(line.targets), line.count)
        )
        for target, calls in line.targets.items():
            pieces.append(struct.pack("<I2Q", _INDIRECT_CALL, names[target], calls))
    for (offset, discriminator, callee), inner in record.inlined.items():
        pieces += struct.pack("<I", offset << 16 | discriminator), _instance(callee, inner, names)
    return b"".join(pieces)


def _string_unit(version: int) -> int:
    return 1 if version == _UNPADDED_VERSION else 4


def _add_totals(profile: Profile) -> None:
    """The file has no totals; GCC takes them to be the sum of all that is inside."""
    totals, parents = profile.instances.total, profile.instances.parent.tolist()
    np.add.at(totals, profile.lines.instance, summable(profile.lines.samples).view(np.uint64))
    for instance in reversed(range(len(parents))):
        if parents[instance] >= 0:
            totals[parents[instance]] += totals[instance]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.builder = ProfileBuilder()
        self.at = self.version = 0
        self._data = data
        self._names: list[str] = []

    def read(self) -> None:
        _, version, _, tag = self._take("<4I")
        self.version = version
        if _UNPADDED_VERSION < version < 0x100:
            raise HotlensError(
                f"it has version {version}, and only 1 and 2 can be read; "
                "make it with `create_gcov --gcov_version=2`"
            )
        if tag != _NAMES_TAG:
            raise HotlensError("it holds coverage counters, not a sample profile")
        for _ in range(self._take("<2I")[1]):
            size = self._take("<I")[0] * _string_unit(version)
            name = self._data[self.at : self.at + size].partition(b"\0")[0]
            self._names.append(name.decode(errors="replace"))
            self.at += size
        tag, _, n_functions = self._take("<3I")
        if tag != _FUNCTIONS_TAG:
            raise ValueError
        for _ in range(n_functions):
            self._read_instance(-1, 0, self._take("<Q")[0], 0)

    def _read_instance(self, parent: int, place: int, head: int, depth: int) -> None:
        check_depth(depth)
        name, n_lines, n_calls = self._take("<3I")
        instance = self.builder.instance(
            self._names[name], parent, place >> 16, place & 0xFFFF, 0, head
        )
        for _ in range(n_lines):
            place, n_targets, count = self._take("<2IQ")
            calls = [self._take("<I2Q") for _ in range(n_targets)]
            targets = [(self._names[name], times) for _, name, times in calls]
            self.builder.line(instance, place >> 16, place & 0xFFFF, count, targets)
        for _ in range(n_calls):
            self._read_instance(instance, self._take("<I")[0], 0, depth + 1)

    def _take(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self._data, self.at)
        self.at += struct.calcsize(layout)
        return values
