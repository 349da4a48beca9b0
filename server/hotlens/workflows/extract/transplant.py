"""The captured memory, arranged for another build of the function's binary.

The new code runs as it was built. The old variables' contents are copied to where it expects them,
and pointers to old variables and functions are changed to match, all by name.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hotlens.binary.elf import ElfError
from hotlens.binary.names import demangle
from hotlens.workflows.extract import image as loading
from hotlens.workflows.extract.capture import Capture, Refusal, pages_of
from hotlens.workflows.extract.context import Context
from hotlens.workflows.extract.image import Image, Named, Relocation, paired
from hotlens.workflows.tracing.ptrace import PAGE, Region
from hotlens.workflows.tracing.x86_64 import words
from hotlens.workflows.tracing.x86_64.cpu import GENERAL
from hotlens.workflows.tracing.x86_64.driver import State

#: Nothing is mapped from here on. What cannot be resolved yet points there, a page for each.
_TRAPS = 0x300_0000_0000
#: The new binary goes a multiple of this below the old one, which keeps its alignment.
_STRIDE = 1 << 32
_LONGEST_TEXT, _WEAK = 1024, 2


class Reading(NamedTuple):
    """Memory does not say what is a pointer, and to what. These settle the doubtful cases."""

    #: Whether the address where one variable ends and the next begins belongs to the first.
    prefers_ends: bool = False
    #: Whether words in memory are taken for pointers where they are small enough to be numbers.
    trusts_small: bool = True


class Trap(NamedTuple):
    #: Why the call cannot go on; or the function that picks the right code for this processor.
    reason: str = ""
    resolver: int = 0


@dataclass
class Builds:
    """The captured build and the new one."""

    context: Context
    capture: Capture
    spare: dict[int, bytes]
    image: Image

    def __post_init__(self) -> None:
        old, bias = self.context.extent, self.context.bias
        self.old_extent = range(bias + old[0], bias + old[1])
        self.pairs = paired(self.context.symbols, self.image.symbols)
        self.bias = self._free_bias() if self.image.is_movable else 0
        self.extent = range(self.bias + self.image.extent.start, self.bias + self.image.extent.stop)
        #: What resolvers have returned.
        self.resolved: dict[int, int] = {}
        self._old = [symbol for symbol in self.context.symbols if symbol.kind != "thread"]

    @cached_property
    def variables(self) -> list[tuple[Named, Named]]:
        """The old variables that the new build has too, and as large."""
        return [
            (old, new)
            for old, new in self.pairs.items()
            if old.kind == new.kind == "variable" and old.size == new.size
        ]

    @cached_property
    def libraries(self) -> list[tuple[int, Image]]:
        """Those that are still as they were, with their biases."""
        found = []
        for library in self.context.libraries:
            with suppress(ElfError):
                if (image := Image(library.path)).elf.build_id == library.build_id:
                    found.append((library.bias, image))
        return found

    def old_symbol_at(self, address: int) -> Named | None:
        address -= self.context.bias
        after = bisect_right(self._old, address, key=lambda symbol: symbol.address)
        return self._old[after - 1] if after and address < self._old[after - 1].end else None

    def old_page(self, page: int) -> bytes | None:
        return self.capture.before.get(page) or self.spare.get(page)

    def lasting_page(self, page: int) -> bytes | None:
        """Return a page as the captured process had it: saved, or in a library, or unused stack."""
        if (data := self.old_page(page)) is not None:
            return data
        for bias, library in self.libraries:
            if page - bias in library.extent and library.is_constant(page - bias):
                return bytes(library.page(page - bias))
        return bytes(PAGE) if page + PAGE - 1 in self.capture.dead_stack() else None

    def old_text(self, address: int) -> bytes:
        """Return the string at an address among the old constants, with its zero; or nothing."""
        region = self.capture.region_of(address)
        if address not in self.old_extent or not region or "w" in region.permissions:
            return b""
        data = b"".join(self.old_page(page) or b"" for page in pages_of(address, _LONGEST_TEXT))
        data = data[address % PAGE :] if self.old_page(address & -PAGE) else b""
        return data[: data.find(0) + 1]

    def _free_bias(self) -> int:
        bias, extent = self.context.bias % _STRIDE + (0x50 << 40), self.image.extent
        while any(
            r.start < bias + extent.stop and bias + extent.start < r.end
            for r in self.capture.regions
        ):
            bias -= _STRIDE
        return bias


class Space:
    """Gives each page of the new call's memory when it is first touched."""

    def __init__(self, builds: Builds, reading: Reading) -> None:
        self.builds, self._reading = builds, reading
        #: The parts of ``Reading`` that have made a difference.
        self.doubts: set[str] = set()
        #: The variables of which the capture holds too little.
        self.incomplete: dict[str, None] = {}
        #: The new addresses that pointers were changed to.
        self.pointed_to: set[int] = set()
        #: The pages that the call has asked for.
        self.given: set[int] = set()
        self._traps: dict[Trap, int] = {}
        self._dead = builds.capture.dead_stack()
        self._slots: dict[int, list[Relocation]] = defaultdict(list)
        for slot in builds.image.relocations():
            self._slots[slot.address & -PAGE].append(slot)
        self._variables: dict[int, list[tuple[Named, Named]]] = defaultdict(list)
        for old, new in builds.variables:
            for page in pages_of(new.address, new.size):
                self._variables[page].append((old, new))

    def regions(self) -> list[Region]:
        builds, found = self.builds, []
        for region in builds.capture.regions:
            if region.start in builds.old_extent:  # The old code must not run, by any route.
                region = region._replace(permissions=region.permissions.replace("x", "-"))
            if region.start < builds.extent.stop and builds.extent.start < region.end:
                found += [region._replace(start=builds.extent.stop)] * (
                    builds.extent.stop < region.end
                )
                self._check_overlap(region)
            else:
                found.append(region)
        pages = range(builds.image.extent.start, builds.image.extent.stop, PAGE)
        for permissions, group in groupby(pages, builds.image.permissions):
            run = [builds.bias + page for page in group]
            found.append(Region(run[0], run[-1] + PAGE, permissions, 0, 0, ""))
        return sorted(found)

    def entry(self, function: Named) -> State:
        registers, vectors = self.builds.capture.entry
        moved = {name: self.moved(getattr(registers, name)) for name in GENERAL}
        return State(registers.changed(rip=self.builds.bias + function.address, **moved), vectors)

    def page(self, page: int) -> bytes | None:
        self.given.add(page)
        return self.peek(page)

    def peek(self, page: int) -> bytes | None:
        builds = self.builds
        if page in builds.extent:
            return self._new_page(page - builds.bias)
        data = builds.lasting_page(page)
        if data is None or page + PAGE - 1 in self._dead or builds.old_page(page) is None:
            return data
        cut = max(self._dead.stop - page, 0) if page in self._dead else 0
        return data[:cut] + self._with_moved_pointers(data[cut:])

    def trap_at(self, address: int) -> Trap | None:
        return next((trap for trap, at in self._traps.items() if at == address & -PAGE), None)

    def moved(self, value: int) -> int:
        """Return what a pointer must be in the new build; any other value as it is."""
        places = list(self.meanings(value))
        if len(set(places)) > 1:
            self.doubts.add("prefers_ends")
        if places:
            self.pointed_to.add(value := places[-self._reading.prefers_ends])
        return value

    def meanings(self, value: int) -> Iterator[int]:
        """Yield what an old address may stand for: a place in a symbol, then the end of one."""
        builds = self.builds
        if not builds.old_extent.start <= value <= builds.old_extent.stop:
            return
        inside, before = builds.old_symbol_at(value), builds.old_symbol_at(value - 1)
        offset = value - builds.context.bias
        if inside and (inside.kind != "function" or offset == inside.address):
            if new := builds.pairs.get(inside):
                yield builds.bias + new.address + offset - inside.address
            else:
                name = demangle(inside.name)
                yield self._trap(Trap(f"follows a pointer to {name}, which the new build lacks"))
        elif not inside and not builds.image.is_movable:  # The old constants are overwritten.
            yield from self._same_text(value)
        is_end = before and before != inside and (inside or not builds.old_text(value)[:-1])
        if is_end and before in builds.pairs and before.kind != "function":
            yield builds.bias + builds.pairs[before].end

    def _same_text(self, value: int) -> Iterator[int]:
        elf, text = self.builds.image.elf, self.builds.old_text(value)
        if text and (section := elf.section(".rodata")):
            if elf.read_at_address(value, len(text)) == text:
                yield value
            elif (at := elf.data(section).find(text)) >= 0:
                yield section.address + at

    def _check_overlap(self, region: Region) -> None:
        builds = self.builds
        taken = range(max(region.start, builds.old_extent.stop), builds.extent.stop, PAGE)
        if any(page in builds.capture.before for page in taken):
            raise Refusal(
                f"has its variables where the captured {region.path or 'memory'} lies, since they "
                "have grown; build with -fPIE -pie and extract again"
            )

    def _with_moved_pointers(self, data: bytes) -> bytes:
        values, extent = np.frombuffer(data, np.uint64), self.builds.old_extent
        rows = np.flatnonzero((values >= extent.start) & (values <= extent.stop))
        if not len(rows) or not self._reading.trusts_small:
            return data
        moved = values.copy()
        moved[rows] = np.array([self.moved(value) for value in values[rows].tolist()], np.uint64)
        if not self.builds.image.is_movable and (moved != values).any():
            self.doubts.add("trusts_small")
        return moved.tobytes()

    def _new_page(self, page: int) -> bytes:
        builds, data = self.builds, self.builds.image.page(page)
        for slot in self._slots.get(page, ()):
            if slot.type != loading.COPY:
                at = slot.address - page
                data[at : at + 8] = words(self._value_of(slot) % (1 << 64))
            elif not self._is_inherited(slot.address):
                content = self._copied(slot)[: page + PAGE - slot.address]
                data[slot.address - page : slot.address - page + len(content)] = content
        for old, new in self._variables.get(page, ()):
            shift = builds.context.bias + old.address - new.address
            start, end = max(new.address, page) + shift, min(new.end, page + PAGE) + shift
            for source in pages_of(start, end - start):
                low, high = max(start, source), min(end, source + PAGE)
                if (held := builds.old_page(source)) is None:
                    self.incomplete[demangle(old.stem)] = None
                else:
                    part = self._with_moved_pointers(held)[low - source : high - source]
                    data[low - shift - page : high - shift - page] = part
        return bytes(data[:PAGE])

    def _is_inherited(self, address: int) -> bool:
        return any(new.address == address for _, new in self._variables.get(address & -PAGE, ()))

    def _copied(self, slot: Relocation) -> bytes:
        """Return a library's variable or constant, of which the executable has its own copy."""
        address, size = self._exported(slot.symbol.name), slot.symbol.size
        pages = (self.peek(page) or bytes(PAGE) for page in pages_of(address or 0, size))
        return b"".join(pages)[address % PAGE :][:size] if address else b""

    def _value_of(self, slot: Relocation) -> int:
        builds, symbol = self.builds, slot.symbol
        if slot.type == loading.RELATIVE:
            return builds.bias + slot.addend
        if slot.type == loading.RESOLVED:
            return self._picked_by(builds.bias + slot.addend)
        is_address = slot.type in (loading.ABSOLUTE, loading.GLOBAL_DATA, loading.JUMP_SLOT)
        known = builds.context.slots.get(slot.key)
        if known is not None and not (is_address and known in builds.old_extent):
            return known
        if is_address and symbol.section:
            address = builds.bias + symbol.value
            return (
                self._picked_by(address)
                if symbol.type == loading.INDIRECT
                else address + slot.addend
            )
        if is_address and ((found := self._exported(symbol.name)) or symbol.binding == _WEAK):
            return found + slot.addend
        name = demangle(symbol.name) or "thread-local data"
        reason = f"uses {name}, which the captured program had not loaded; extract the call again"
        return self._trap(Trap(reason))

    def _exported(self, name: str) -> int:
        for bias, library in self.builds.libraries:
            if symbol := library.exports.get(name):
                address = bias + symbol.value
                return self._picked_by(address) if symbol.type == loading.INDIRECT else address
        return 0

    def _picked_by(self, resolver: int) -> int:
        return self.builds.resolved.get(resolver) or self._trap(Trap(resolver=resolver))

    def _trap(self, trap: Trap) -> int:
        return self._traps.setdefault(trap, _TRAPS + PAGE * len(self._traps))
