"""DWARF that lies in further files: split units (.dwo, .dwp) and dwz's supplement."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from hotlens.binary.dwarf.abbreviations import AT_COMP_DIR, AT_DWO_NAME
from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.ranges import Range
from hotlens.binary.dwarf.units import DwarfFile, Unit
from hotlens.binary.elf import Elf

#: The columns of a package's index that are read. Before DWARF 5, column 8 holds macros.
_COLUMNS = {1: ".debug_info", 3: ".debug_abbrev", 6: ".debug_str_offsets", 8: ".debug_rnglists"}


def open_dwarf(elf: Elf) -> DwarfFile:
    """Return a binary's DWARF, with its supplement if that can be found."""
    code = [section for section in elf.sections if section.is_executable and section.size]
    first = min((section.address for section in code), default=0)
    live = range(first, max((section.address + section.size for section in code), default=0))
    file = DwarfFile(elf, live)
    if (link := elf.debugaltlink) and (supplement := find_supplement(elf, *link)):
        file.supplement = DwarfFile(supplement, live)
    return file


class SplitUnits:
    """Finds the other half of skeleton units, and accepts only one with the same id."""

    def __init__(self, paths: Sequence[str]) -> None:
        """``paths`` are those of the binary and its debug file."""
        self._paths = list(dict.fromkeys(paths))

    def whole(self, unit: Unit) -> Unit:
        """Return a skeleton's split unit if it can be found, and else the unit itself."""
        return (self.find(unit) if AT_DWO_NAME in unit.root else None) or unit

    def find(self, skeleton: Unit) -> Unit | None:
        for file in self._files(skeleton):
            for unit in file.units:
                with suppress(*DAMAGE):
                    if unit.dwo_id == skeleton.dwo_id:
                        unit.skeleton = skeleton
                        return unit
        return None

    def _files(self, skeleton: Unit) -> Iterator[DwarfFile]:
        live = skeleton.file.live
        for elf, index in self._packages:
            if shares := index.get(skeleton.dwo_id or 0):
                yield DwarfFile(elf, live, ".dwo", shares)
        name = PurePosixPath(skeleton.root_string(AT_COMP_DIR), skeleton.root_string(AT_DWO_NAME))
        for path in _moved(name, self._paths):
            with suppress(*DAMAGE):
                yield DwarfFile(Elf(path), live, ".dwo")

    @cached_property
    def _packages(self) -> list[tuple[Elf, dict[int, dict[str, Range]]]]:
        packages = []
        for path in self._paths:
            with suppress(*DAMAGE):
                elf = Elf(path + ".dwp")
                packages.append((elf, _read_index(elf)))
        return packages


def find_supplement(elf: Elf, name: str, build_id: str) -> Elf | None:
    """Find the file that ``Elf.debugaltlink`` names."""
    by_id = PurePosixPath("/usr/lib/debug/.build-id", build_id[:2], build_id[2:] + ".debug")
    beside = str(Path(elf.path).resolve().parent / name)
    for path in (beside, *_moved(PurePosixPath(name), [elf.path]), *_moved(by_id, [elf.path])):
        with suppress(*DAMAGE):
            found = Elf(path)
            if build_id in (found.build_id or None, found.supplement_id):
                return found
    return None


def _moved(recorded: PurePosixPath, neighbours: Sequence[str]) -> Iterator[str]:
    """Yield a path, then where it would be had its tree been moved along with a neighbour."""
    yield str(recorded)
    parts = recorded.parts[recorded.is_absolute() :]
    for neighbour in neighbours:
        for folder in Path(neighbour).parents:
            for start in range(len(parts)):
                yield str(folder.joinpath(*parts[start:]))


def _read_index(elf: Elf) -> dict[int, dict[str, Range]]:
    """Return each unit's share of the package's sections, by its id."""
    data, order = elf.data(".debug_cu_index"), elf.order
    n_columns, n_units, n_slots = struct.unpack_from(order + "4xIII", data)
    ids = struct.unpack_from(f"{order}{n_slots}Q", data, 16)
    rows = struct.unpack_from(f"{order}{n_slots}I", data, 16 + 8 * n_slots)
    table = struct.unpack_from(f"{order}{n_columns * (1 + 2 * n_units)}I", data, 16 + 12 * n_slots)
    columns = {_COLUMNS[kind]: i for i, kind in enumerate(table[:n_columns]) if kind in _COLUMNS}
    index = {}
    for dwo_id, row in zip(ids, rows, strict=True):
        if row:
            starts, sizes = row * n_columns, (row + n_units) * n_columns
            index[dwo_id] = {
                name: (table[starts + i], table[starts + i] + table[sizes + i])
                for name, i in columns.items()
            }
    return index
