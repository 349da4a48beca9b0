"""The units in which two profiles differ, and the candidate profiles that mix them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from hotlens.formats.afdo import read_profile
from hotlens.formats.afdo.gcov import write_gcov
from hotlens.formats.afdo.llvm_writer import extbinary
from hotlens.formats.afdo.profile import Traits
from hotlens.formats.afdo.records import Record, Records, record_text
from hotlens.formats.afdo.result import Call, Part
from hotlens.model.problems import HotlensError

#: The unit that stands for extbinary's list of all functions. Those in it that have no record are
#: taken to be cold, so it can be the culprit.
SYMBOL_LIST = "[symbol list]"


class Pair:
    """A good and a bad profile."""

    def __init__(self, good: Path, bad: Path) -> None:
        self.good, self.bad = _read(good), _read(bad)
        first, second = self.good.profile, self.bad.profile
        self._is_gcov = first.encoding == "gcov"
        self.traits = _common_traits(self.good, self.bad)
        traits = replace(self.traits, is_probe_based=False, is_context_sensitive=False)
        #: Candidates are text unless that would hide something from the compiler.
        self._is_text = traits == Traits() and not (
            first.symbols or second.symbols or self._is_gcov
        )
        self.suffix = ".txt" if self._is_text else ".afdo"
        self._texts = {
            name: (self.good.text(name), self.bad.text(name))
            for name in {**self.good.ranges, **self.bad.ranges}
        }
        #: The names of the records that differ, sorted.
        self.units = sorted(filter(self._differs, self._texts))
        if set(first.symbols.split(b"\0")) != set(second.symbols.split(b"\0")):
            self.units.append(SYMBOL_LIST)

    def candidate(self, switched: Collection[str], mixed: Mapping[str, Record | None]) -> bytes:
        """Return the good profile with some of the bad one's records, and some made of both."""
        if self._is_text:
            return b"".join(
                record_text(name, mixed[name]) if name in mixed else texts[name in switched]
                for name, texts in self._texts.items()
            )
        sides = (self.good, self.bad)
        trees = (
            (name, mixed[name] if name in mixed else sides[name in switched].tree(name))
            for name in self._texts
        )
        records = ((name, record) for name, record in trees if record)
        if self._is_gcov:
            return write_gcov(records, self.bad.profile.version)
        return extbinary(records, self.traits, sides[SYMBOL_LIST in switched].profile.symbols)

    def parts(self, name: str) -> list[Part]:
        """Return the pieces in which a function's two records differ."""
        return list(_parts(name, (), self.good.tree(name), self.bad.tree(name)))

    def mixed_record(self, name: str, switched: Collection[Part]) -> Record | None:
        return _mixed(name, (), self.good.tree(name), self.bad.tree(name), switched)

    def _differs(self, name: str) -> bool:
        good, bad = self._texts[name]
        return good != bad and self.good.tree(name) != self.bad.tree(name)


def _read(path: Path) -> Records:
    try:
        profile = read_profile(path)
        for problem in profile.problems:
            if problem.severity == "partial":  # Mixing what is left would bisect another profile.
                raise HotlensError(str(problem))
    except HotlensError as error:
        raise HotlensError(f"{path}: {error}") from None
    return Records(profile)


def _common_traits(good: Records, bad: Records) -> Traits:
    first, second = good.profile, bad.profile
    if (first.encoding == "gcov") != (second.encoding == "gcov"):
        raise HotlensError("one profile is GCC's and the other LLVM's, so they cannot be mixed")
    for trait, value in vars(first.traits).items():
        if getattr(second.traits, trait) != value:
            kind = trait.removeprefix("is_").replace("_", "-").replace("md5", "MD5-named")
            raise HotlensError(
                f"only the {'good' if value else 'bad'} profile is {kind}, so they cannot be "
                "mixed; make both in the same way"
            )
    return first.traits


def _parts(
    name: str, path: tuple[Call, ...], good: Record | None, bad: Record | None
) -> Iterator[Part]:
    if _totals(good) != _totals(bad):
        yield Part(name, path, "totals")
    good, bad = good or Record(), bad or Record()
    places = (p for p in {*good.lines, *bad.lines} if good.lines.get(p) != bad.lines.get(p))
    for offset in sorted({offset for offset, _ in places}):
        yield Part(name, path, "line", offset)
    for site in sorted({*good.inlined, *bad.inlined}):
        yield from _parts(name, (*path, Call(*site)), good.inlined.get(site), bad.inlined.get(site))


def _mixed(
    name: str,
    path: tuple[Call, ...],
    good: Record | None,
    bad: Record | None,
    switched: Collection[Part],
) -> Record | None:
    if not (chosen := bad if Part(name, path, "totals") in switched else good):
        return None
    record = Record(chosen.total, chosen.head, metadata=chosen.metadata)
    good, bad = good or Record(), bad or Record()
    for place in sorted({*good.lines, *bad.lines}):
        side = bad if Part(name, path, "line", place[0]) in switched else good
        if place in side.lines:
            record.lines[place] = side.lines[place]
    for site in sorted({*good.inlined, *bad.inlined}):
        sides = good.inlined.get(site), bad.inlined.get(site)
        if inner := _mixed(name, (*path, Call(*site)), *sides, switched):
            record.inlined[site] = inner
    return record


def _totals(record: Record | None) -> tuple[int, int, list[str]] | None:
    return (record.total, record.head, record.metadata) if record else None
