"""An LLVM sample profile, from a recording's samples or its branch records."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import BinaryIO

from msgspec.structs import replace

from hotlens.binary.locations import Location, locations_at
from hotlens.binary.names import MANGLED, without_suffix
from hotlens.binary.program import Program
from hotlens.formats.afdo.branches import Branches
from hotlens.formats.afdo.records import CallSite, Line, Record, record_text
from hotlens.model.code import Code
from hotlens.model.columns import add_up
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.recordings import FoundBinary
from hotlens.source.definitions import Definition, parse_source
from hotlens.source.text import read_source

Stack = tuple[Location, ...]


@dataclass
class Builder:
    """A place counts the samples of all its instructions, or the runs of its busiest one."""

    #: The workspace's binaries, which may declare the functions of a recording without addresses.
    binaries: Iterable[str]
    records: dict[str, Record] = field(default_factory=dict)
    #: The samples that are in the profile, and those of them that had only a line to go by.
    n_placed: int = 0
    n_by_line: int = 0
    #: Those on a line whose function, or whose place in it, is unknown.
    n_lost: int = 0
    has_discriminators: bool = False

    def add_samples(
        self,
        facts: Facts,
        find: Callable[[str], FoundBinary | None],
        is_skipped: Callable[[str], bool],
    ) -> None:
        """Only the instruction that was running counts. Both functions take a module's path."""
        (samples,) = facts.samples
        has_leaf, values = facts.stacks.lengths() > 0, samples.weights[0].values
        assert values is not None
        leaves = facts.stacks.items[facts.stacks.starts[:-1][has_leaf]]
        by_module: dict[str, list[tuple[Site, int]]] = defaultdict(list)
        counts = add_up(leaves, values[has_leaf], len(facts.sites)).tolist()
        for site, count in zip(facts.sites, counts, strict=True):
            if count > 0 and site.lines:
                by_module[facts.codes[site.code].module if site.code >= 0 else site.module].append(
                    (site, count)
                )
        for module, rows in by_module.items():
            if is_skipped(module):
                continue
            codes = [facts.codes[index] for index in {site.code for site, _ in rows} - {-1}]
            found = find(module)
            stacks = _stacks_in(found, codes) if found and codes else {}
            for stack in stacks.values():  # A place without samples is cold, and not unknown.
                self._line(stack)
            for site, count in rows:
                code = facts.codes[site.code] if site.code >= 0 else None
                index = code.instruction_at(site.offset) if code else None
                stack = (
                    stacks.get(code.address + code.offsets[index], ())
                    if code and index is not None
                    else ()
                )
                if line := self._line(stack or self._by_lines(site, code)):
                    line.count += count
                    self.n_placed += count
                    self.n_by_line += 0 if stack else count
                else:
                    self.n_lost += count

    def add_branches(self, found: FoundBinary, branches: Branches) -> bool:
        """Return False, and add nothing, unless they are records of all kinds of branch."""
        program = Program(found)

        def linked(pairs: Mapping[tuple[int, int], int]) -> list[tuple[int, int, int]]:
            at = cache(lambda offset: program.address_of_offset(offset) or 0)
            return [(at(start), at(end), count) for (start, end), count in pairs.items()]

        jumps = linked(branches.jumps)
        runs = [
            (symbol, start, end, count)
            for start, end, count in linked(branches.runs)
            if (symbol := program.symbol_at(start)) and start <= end < symbol.address + symbol.size
        ]
        entered = {
            to: symbol
            for _, to, _ in jumps
            if (symbol := program.symbol_at(to)) and symbol.address == to
        }
        is_local = (
            program.symbol_at(at) == program.symbol_at(to)
            for at, to, _ in jumps
            if to not in entered
        )
        if not runs or not any(is_local):
            return False
        codes = program.codes(list({symbol for symbol, *_ in runs} | set(entered.values())))
        stacks = _stacks_in(found, codes)
        addresses = sorted(stacks)
        steps = [0] * (len(addresses) + 1)
        for _, start, end, count in runs:
            steps[bisect_left(addresses, start)] += count
            steps[bisect_right(addresses, end)] -= count
        for address, count in zip(addresses, accumulate(steps), strict=False):
            if line := self._line(stacks[address]):
                line.count = max(line.count, count * stacks[address][-1].duplication)
        for source, target, count in jumps:
            if target in entered and target in stacks and ".cold" not in entered[target].name:
                callee = stacks[target][0].function
                self.records.setdefault(callee, Record()).head += count
                if line := self._line(stacks.get(source, ())):
                    line.targets[callee] = line.targets.get(callee, 0) + count
                    line.count = max(line.count, sum(line.targets.values()))
        return bool(stacks)

    def finished(self) -> dict[str, Record]:
        """Return the functions that have counts, hottest first."""
        for record in self.records.values():
            for _, instance in reversed(list(record.walk())):
                instance.lines = dict(sorted(instance.lines.items()))
                instance.inlined = dict(sorted(instance.inlined.items()))
                instance.total = sum(line.count for line in instance.lines.values())
                instance.total += sum(inner.total for inner in instance.inlined.values())
        hot = [(name, record) for name, record in self.records.items() if record.total]
        return dict(sorted(hot, key=lambda row: (-row[1].total, row[0])))

    def _line(self, stack: Stack) -> Line | None:
        if not stack or not all(each.function_line and _is_name(each.function) for each in stack):
            return None
        record = self.records.setdefault(stack[0].function, Record())
        for caller, callee in pairwise(stack):
            record = record.inlined.setdefault(CallSite(*_place(caller), callee.function), Record())
        self.has_discriminators |= bool(stack[-1].discriminator)
        return record.lines.setdefault(_place(stack[-1]), Line())

    def _by_lines(self, site: Site, code: Code | None) -> Stack:
        """An inlined function whose linkage name is unknown counts for the line that calls it."""
        stack: list[Location] = []
        for line in reversed(site.lines):
            name, start = line.function or site.function, line.function_line
            if not stack and code and code.symbol:
                name = without_suffix(code.symbol)
            elif not start or not _is_name(name) or not line.file.endswith(".c"):
                name, start = self._declared(replace(line, function=name))
            if not (line.line and start and _is_name(name)):
                break
            stack.append(Location(name, start, line.line))
        return tuple(stack)

    def _declared(self, line: SourceLine) -> tuple[str, int]:
        """The recording's own line of the declaration stands, since the source may have changed."""
        name, start = line.function, line.function_line
        if found := self._declarations.get((name, os.path.basename(line.file))):
            return found[0], start or found[1]
        holders = [d for d in _definitions(line.file) if d.name == name and d.line <= line.line]
        is_plain = name == "main" or line.file.endswith((".c", ".h"))
        is_c = is_plain or any(d.has_c_linkage for d in holders) or name.startswith(MANGLED)
        return name * is_c, start or (holders[-1].line if holders else 0)

    @cached_property
    def _declarations(self) -> dict[tuple[str, str], tuple[str, int]]:
        return {
            (place.function, os.path.basename(place.file)): (name, place.line)
            for path in self.binaries
            for name, place in Program(FoundBinary(path, path, False)).declarations()
        }


def write_text(records: Mapping[str, Record], out: BinaryIO) -> None:
    for name, record in records.items():
        out.write(record_text(name, record))


def _stacks_in(found: FoundBinary, codes: list[Code]) -> dict[int, Stack]:
    """Locate every instruction of those functions that the binary still has as they were."""
    program = Program(found)
    codes = [
        code
        for code in codes
        if code.data and program.read(code.address, len(code.data)) == code.data
    ]
    stacks = locations_at(
        found, sorted({code.address + at for code in codes for at in code.offsets})
    )
    for code in (code for code in codes if code.symbol.startswith(MANGLED)):
        for address in (code.address + at for at in code.offsets):
            stack = stacks.get(address)
            if stack and not stack[0].function.startswith(MANGLED):  # gcc's static functions.
                stacks[address] = (
                    stack[0]._replace(function=without_suffix(code.symbol)),
                    *stack[1:],
                )
    return stacks


def _place(location: Location) -> tuple[int, int]:
    return (location.line - location.function_line) & 0xFFFF, location.discriminator


def _is_name(name: str) -> bool:
    """Say whether it can be a symbol, and cannot be taken for another part of the text."""
    return bool(re.fullmatch(r"[^\W\d][\w.$]*", name))


@cache
def _definitions(file: str) -> list[Definition]:
    return parse_source(file, read_source(file) or "").definitions
