"""What the workspace's binaries say of a profile's functions.

A profile has no build id, so a binary is judged by how many of the profile's functions it has.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from hotlens.binary.names import MANGLED, demangle, without_suffix
from hotlens.binary.program import Program
from hotlens.model.frames import SourceLine
from hotlens.model.problems import Problem
from hotlens.model.readers import Build
from hotlens.model.recordings import FoundBinary


@dataclass
class Declarations:
    #: By the profile's name, the distinct places; more than one if binaries or units disagree.
    places: dict[str, list[SourceLine]] = field(default_factory=dict)
    #: The symbols behind MD5 names.
    symbols: dict[str, str] = field(default_factory=dict)
    #: By path, all the functions of the binaries that were used, sampled or not.
    by_file: dict[str, set[SourceLine]] = field(default_factory=lambda: defaultdict(set))
    builds: dict[str, Build] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def md5_name(symbol: str) -> str:
    digest = hashlib.md5(symbol.encode(errors="replace"), usedforsecurity=False).digest()
    return str(int.from_bytes(digest[:8], "little"))


def find_declarations(
    binaries: Sequence[str], names: Collection[str], tops: Collection[str], *, is_md5: bool
) -> Declarations:
    """``tops`` are those of ``names`` that have records of their own, and so mostly symbols."""
    spell: Callable[[str], str] = md5_name if is_md5 else str
    found, plain_tops = Declarations(), {without_suffix(name) for name in tops}
    ranked = sorted(((_overlap(path, plain_tops, spell), path) for path in binaries), reverse=True)
    for _, equals in groupby((its for its in ranked if its[0]), key=lambda its: its[0]):
        missing = [name for name in names if name not in found.places]
        for _, path in equals if missing else ():
            _add_binary(found, path, missing, plain_tops, spell)
    return found


def _overlap(path: str, tops: set[str], spell: Callable[[str], str]) -> int:
    """Count the profile's functions among the symbols, which are read far sooner than DWARF."""
    symbols = {symbol.name for symbol in Program(FoundBinary(path, None, False)).symbols()}
    return len(tops.intersection(map(spell, {*symbols, *map(without_suffix, symbols)})))


def _add_binary(
    found: Declarations, path: str, names: list[str], tops: set[str], spell: Callable[[str], str]
) -> None:
    program = Program(FoundBinary(path, path, False))
    declared = [(symbol, place) for symbol, place in program.declarations() if place.line]
    by_name = _by_name(declared, spell)
    # Any program has a `main` or an `init`; only a mangled name speaks for itself.
    n_shared = len(tops & by_name.keys())
    is_trusted = 2 * n_shared > len(tops) or (n_shared > 2 and 2 * n_shared > len(declared))
    n_placed = 0
    for name in names:
        # A constructor has several symbols, which read the same.
        matches = (
            by_name.get(name) or by_name.get(without_suffix(name)) or by_name.get(demangle(name))
        )
        for symbol, place in matches or ():
            if is_trusted or symbol.startswith(MANGLED):
                places = found.places.setdefault(name, [])
                if all((its.file, its.line) != (place.file, place.line) for its in places):
                    places.append(place)
                found.symbols[name] = symbol
                n_placed += 1
    if n_placed:
        for _, place in declared:
            found.by_file[place.file].add(place)
        checksums = program.checksums()
        for file in {place.file for _, place in declared}:
            first = found.builds.setdefault(file, own := Build(path, checksums.get(file, "")))
            if own.md5 and own.md5 != first.md5:
                found.builds[file] = Build(path, "")
        found.problems += program.problems


def _by_name(
    declared: Iterable[tuple[str, SourceLine]], spell: Callable[[str], str]
) -> dict[str, list[tuple[str, SourceLine]]]:
    found = defaultdict(list)
    for symbol, place in declared:
        for name in {spell(symbol), spell(without_suffix(symbol)), place.function}:
            found[name].append((symbol, place))
    return found
