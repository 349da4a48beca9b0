"""A profile's top-level records as trees, with nothing left out: the units of a bisection."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hotlens.formats.afdo.llvm import spell_place
from hotlens.formats.afdo.profile import Profile, function_of


class CallSite(NamedTuple):
    offset: int
    discriminator: int
    callee: str


@dataclass
class Line:
    count: int = 0
    targets: dict[str, int] = field(default_factory=dict)


@dataclass
class Record:
    total: int = 0
    head: int = 0
    #: By offset and discriminator.
    lines: dict[tuple[int, int], Line] = field(default_factory=dict)
    inlined: "dict[CallSite, Record]" = field(default_factory=dict)
    metadata: list[str] = field(default_factory=list)

    def walk(self) -> "Iterator[tuple[tuple[CallSite, ...], Record]]":
        """Yield this instance and all inside it, each with the calls that lead to it."""
        stack: list[tuple[tuple[CallSite, ...], Record]] = [((), self)]
        while stack:
            path, record = stack.pop()
            yield path, record
            stack += [((*path, site), inner) for site, inner in reversed(record.inlined.items())]


class Records:
    """Trees are large, so each is built when it is asked for."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        instances = profile.instances
        tops = np.flatnonzero(instances.parent < 0).tolist()
        #: By name, in the file's order, the ranges of instances: a function may be given twice.
        self.ranges: dict[str, list[range]] = defaultdict(list)
        for start, end in zip(tops, [*tops[1:], len(instances.name)], strict=False):
            self.ranges[profile.names[instances.name[start]]].append(range(start, end))
        self.ranges = dict(self.ranges)
        self._rows = np.argsort(profile.lines.instance, kind="stable")
        self._starts = np.searchsorted(
            profile.lines.instance[self._rows], np.arange(len(instances.name) + 1)
        )

    def tree(self, name: str) -> Record | None:
        if name not in self.ranges:
            return None
        top = Record()
        for instances in self.ranges[name]:
            self._add_lines(instances, self._add_instances(instances, top))
        return top

    def text(self, name: str) -> bytes:
        """Return a record as its file spells it, if that is text; nothing if it is absent."""
        if text_of := self.profile.text_of:
            return b"".join(text_of(instances.start) for instances in self.ranges.get(name, ()))
        return record_text(name, self.tree(name))

    def _add_instances(self, instances: range, top: Record) -> dict[int, Record]:
        profile, records = self.profile, dict[int, Record]()
        columns = (its[instances.start : instances.stop].tolist() for its in profile.instances)
        for id, name, parent, offset, discriminator, total, head in zip(
            instances, *columns, strict=True
        ):
            site = CallSite(offset, discriminator, profile.names[name])
            record = top if parent < 0 else records[parent].inlined.setdefault(site, Record())
            record.total += total
            record.head += head
            record.metadata = profile.metadata.get(id, record.metadata)
            records[id] = record
        return records

    def _add_lines(self, instances: range, records: dict[int, Record]) -> None:
        rows = self._rows[self._starts[instances.start] : self._starts[instances.stop]]
        columns = (column[rows].tolist() for column in self.profile.lines)
        for row, instance, offset, discriminator, count, has_targets in zip(
            rows.tolist(), *columns, strict=True
        ):
            line = records[instance].lines.setdefault((offset, discriminator), Line())
            line.count += count
            for target, calls in self.profile.targets(row) if has_targets else ():
                line.targets[target] = line.targets.get(target, 0) + calls


def record_text(name: str, record: Record | None) -> bytes:
    if record is None:
        return b""
    rows = [f"{name}:{record.total}:{record.head}"]
    _add_rows(rows, record, " ")
    return "\n".join([*rows, ""]).encode()


def counts_by_line(name: str, record: Record | None) -> dict[tuple[str, int], Line]:
    """Return what one record gives each line, by function and offset, as the views count it."""
    found: dict[tuple[str, int], Line] = defaultdict(Line)
    for path, instance in record.walk() if record else ():
        function, largest = path[-1].callee if path else function_of(name), Counter[int]()
        for (offset, _), line in instance.lines.items():
            largest[offset] = max(largest[offset], line.count)
            targets = found[function, offset].targets
            targets.update({t: targets.get(t, 0) + calls for t, calls in line.targets.items()})
        for offset, count in largest.items():
            found[function, offset].count += count
    return found


def _add_rows(rows: list[str], record: Record, indent: str) -> None:
    for place, line in record.lines.items():
        targets = "".join(f" {target}:{calls}" for target, calls in line.targets.items())
        rows.append(f"{indent}{spell_place(*place)}: {line.count}{targets}")
    for (offset, discriminator, callee), inner in record.inlined.items():
        rows.append(f"{indent}{spell_place(offset, discriminator)}: {callee}:{inner.total}")
        _add_rows(rows, inner, indent + " ")
    rows += [indent + mark for mark in record.metadata]
