"""Quick ways to tell where a binary has code of a source file."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from hotlens.binary.dwarf.encoding import DAMAGE
from hotlens.binary.dwarf.line_columns import line_columns
from hotlens.binary.dwarf.units import DwarfFile
from hotlens.binary.elf import Elf, ElfError
from hotlens.model.columns import distinct

_NAMING = (".debug_line_str", ".debug_line", ".debug_str", ".strtab", ".dynstr")


def may_mention(path: str, word: str) -> bool:
    """Tell, without reading DWARF, whether a file's or function's name may be in a binary."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:4] != b"\x7fELF":
                return False
            elf, wanted = Elf(path), word.encode(errors="surrogateescape")
            sections = [section for name in _NAMING if (section := elf.section(name))]
            return bool(elf.debugaltlink) or any(
                s.is_compressed or data.find(wanted, s.offset, s.offset + s.size) >= 0
                for s in sections
            )
    except (OSError, ValueError, ElfError):
        return False


def addresses_in_files(elf: Elf, is_wanted: Callable[[str], bool]) -> Iterator[int]:
    """Yield where the rows of some files start. Code that the linker removed may be among them."""
    for unit in DwarfFile(elf, range(1 << 64)).units:
        with suppress(*DAMAGE):
            if table := unit.line_table:
                files = {n for n, f in enumerate(table.files()) if f.path and is_wanted(f.path)}
                if files:
                    rows = line_columns(table)
                    yield from distinct(
                        rows.address[np.isin(rows.file, list(files), kind="table")]
                    ).tolist()
