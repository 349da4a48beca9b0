"""Comparing what a new build did with what the captured call did."""

import math
import struct
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hotlens.binary.data_types import VOID, Leaf, Type, leaf_at, leaves
from hotlens.binary.interfaces import Interface
from hotlens.binary.names import demangle
from hotlens.index.binaries import is_system
from hotlens.model.benchmarks import Difference
from hotlens.workflows.extract.allocations import ARENA, block_size
from hotlens.workflows.extract.capture import pages_of
from hotlens.workflows.extract.fitting import Misfit
from hotlens.workflows.extract.hosting import Ran
from hotlens.workflows.extract.transplant import Space
from hotlens.workflows.tracing.ptrace import PAGE
from hotlens.workflows.tracing.x86_64.convention import arguments_of, result_of

#: Pointers are followed in this much of each object, and from this many objects.
_FOLLOWED_BYTES, _MOST_OBJECTS = 512, 2000
#: Bytes of unknown type pass for floating point only between these magnitudes.
_PLAUSIBLE = (1e-30, 1e30)
_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_UNKNOWN = Type("opaque", size=1)


@dataclass(frozen=True)
class Leniency:
    """Floating-point numbers may differ by a share of the larger one, or by an amount."""

    relative: float = 0.0
    absolute: float = 0.0
    #: Variables and mappings that are not compared.
    ignored: frozenset[str] = frozenset()


class _Object(NamedTuple):
    """Memory whose type is known. Unless ``is_single``, an array may start there."""

    address: int
    name: str
    type: int
    is_single: bool


class Outcome:
    def __init__(
        self, space: Space, old: Ran, new: Ran, interface: Interface, leniency: Leniency
    ) -> None:
        self._space, self._builds = space, space.builds
        (self._old, self._old_heap), (self._new, self._new_heap) = old, new
        #: The new block that stands for each old one, and the old ones not yet compared.
        self._blocks: dict[int, range] = {}
        self._taken: set[int] = set()
        self._pending: deque[range] = deque()
        self._interface, self._types, self._leniency = interface, interface.types, leniency
        self._arguments, self._argument_slots = arguments_of(interface, self._old.entry)
        #: How many numbers differed within the tolerance.
        self.n_tolerated = 0

    def first_difference(self) -> Difference | None:
        return next(self._differences(), None)

    def _differences(self) -> Iterator[Difference]:
        old, new = (result_of(self._interface, capture.end) for capture in (self._old, self._new))

        def in_result(offset: int) -> Leaf:
            leaf = leaf_at(self._types, self._interface.result, offset)
            return leaf._replace(path=f"the result{leaf.path}")

        yield from self._compared(0, old, new, in_result)
        yield from self._in_variables()
        yield from self._in_other_memory()
        yield from self._in_new_blocks()

    def _in_other_memory(self) -> Iterator[Difference]:
        builds, dead, freed = self._builds, self._old.dead_stack(), defaultdict(list)
        for address in sorted(self._old_heap.freed.keys() | self._new_heap.freed.keys()):
            if not ARENA.start <= address < ARENA.end:
                yield from self._in_freeing(address, address)
                block = range(address, address + self._old_heap.freed.get(address, 0))
                for page in pages_of(address, len(block)):
                    freed[page].append(block)
        for page in sorted(self._old.after.keys() | self._new.after.keys()):
            region = self._old.region_of(page)
            is_own = page in builds.old_extent or page in builds.extent or region == ARENA
            if is_own or not region or region.path.rpartition("/")[2] in self._leniency.ignored:
                continue
            old, after = (
                bytearray(self._old_bytes(page, PAGE)),
                bytearray(self._new_bytes(page, PAGE)),
            )
            if self._is_system_data(page):
                # A function of the C library may set itself up when only the new code uses it.
                is_kept = np.frombuffer(old, np.uint8) == np.frombuffer(
                    self._old.before.get(page, old), np.uint8
                )
                after = bytearray(np.where(is_kept, old, after).astype(np.uint8))
            for hole in (dead, self._argument_slots, *freed.get(page, ())):
                start, end = max(hole.start - page, 0), max(hole.stop - page, 0)
                old[start:end] = after[start:end] = bytes(len(old[start:end]))
            yield from self._compared(page, bytes(old), bytes(after), self._leaf_at)

    def _is_system_data(self, page: int) -> bool:
        libraries = self._builds.libraries
        return any(page - bias in each.extent and is_system(each.path) for bias, each in libraries)

    def _in_new_blocks(self) -> Iterator[Difference]:
        """Only those that the results lead to count. Spare room at their ends does not."""
        while self._pending:
            old = self._pending.popleft()
            new = self._blocks[old.start]
            if old.start not in self._old_heap.freed:
                yield from self._in_freeing(old.start, new.start)
                size = max(len(old), len(new))
                before = self._old_bytes(old.start, len(old)).ljust(size, b"\0")
                after = self._new_bytes(new.start, len(new)).ljust(size, b"\0")
                yield from self._compared(old.start, before, after, self._leaf_at)

    def _in_freeing(self, old: int, new: int) -> Iterator[Difference]:
        was, now = old in self._old_heap.freed, new in self._new_heap.freed
        if was != now:
            words = ("kept", "freed")
            yield Difference(f"the block of {self._leaf_at(old).path}", words[was], words[now])

    def _in_variables(self) -> Iterator[Difference]:
        builds, bias = self._builds, self._builds.context.bias
        self._check_unmatched()
        for old, new in builds.variables:
            start, moved = bias + old.address, builds.bias + new.address
            is_written = any(page in self._old.after for page in pages_of(start, old.size)) or any(
                page in self._new.after for page in pages_of(moved, new.size)
            )
            if is_written and demangle(old.stem) not in self._leniency.ignored:
                before, after = self._old_bytes(start, old.size), self._new_bytes(moved, new.size)
                yield from self._compared(start, before, after, self._leaf_at)

    def _check_unmatched(self) -> None:
        """What the old call wrote must have a place in the new build, or it cannot be checked."""
        builds = self._builds
        matched = {old.address for old, _ in builds.variables}
        for page, data in self._old.after.items():
            if page not in builds.old_extent:
                continue
            checked = 0
            for address in (page + _differing(self._old.before[page], data)).tolist():
                if address < checked:
                    continue
                if not (symbol := builds.old_symbol_at(address)):
                    raise Misfit(
                        f"the captured call writes to data without a symbol, at {address:#x}"
                    )
                name, checked = demangle(symbol.stem), builds.context.bias + symbol.end
                if symbol.address not in matched and name not in self._leniency.ignored:
                    raise Misfit(
                        f"the captured call writes to the variable {name}, which is gone or has "
                        f"another size (if it only held work in progress, pass --ignore {name})"
                    )

    def _old_bytes(self, address: int, size: int) -> bytes:
        return _read(lambda p: self._old.after.get(p) or self._builds.old_page(p), address, size)

    def _new_bytes(self, address: int, size: int) -> bytes:
        new = self._new
        return _read(
            lambda p: new.after.get(p) or new.before.get(p) or self._space.peek(p), address, size
        )

    def _compared(
        self, address: int, old: bytes, new: bytes, describe: Callable[[int], Leaf]
    ) -> Iterator[Difference]:
        done = 0
        for offset in sorted({*_differing(old, new).tolist(), *_pointers_to_arena(address, old)}):
            if offset < done:
                continue
            word = max(offset - (address + offset) % 8, 0)
            if self._is_same_pointer(old[word : word + 8], new[word : word + 8]):
                done = word + 8
                continue
            if old[offset] == new[offset]:  # Equal bits that lead to different blocks.
                if old[word : word + 8] == new[word : word + 8] and self._old_heap.block_at(
                    int.from_bytes(old[word : word + 8], "little")
                ):
                    yield Difference(describe(address + offset).path, "one block", "another")
                continue
            leaf = describe(address + offset)
            start, type = leaf.offset - address, leaf.type
            if type.kind == "opaque" or start < 0 or start + type.size > len(old):
                start, type = self._guessed(old, new, word, offset)
            done = start + type.size
            before, after = (_value(type, data[start:done]) for data in (old, new))
            if type.kind == "void" or repr(before) == repr(after):
                continue
            if (
                isinstance(before, float)
                and isinstance(after, float)
                and self._is_near(before, after)
            ):
                self.n_tolerated += 1
                continue
            yield Difference(leaf.path, str(before), str(after), type.kind == "float")

    def _is_same_pointer(self, old: bytes, new: bytes) -> bool:
        builds = self._builds
        before, after = (int.from_bytes(data, "little") for data in (old, new))
        if len(old) == 8 and (block := self._old_heap.block_at(before)) is not None:
            return self._is_same_block(block, before, after)
        if len(old) < 8 or not builds.old_extent.start <= before <= builds.old_extent.stop:
            return False
        if after in self._space.meanings(before):
            return True
        text = builds.old_text(before) if after in builds.extent else b""
        return (
            bool(text) and builds.image.elf.read_at_address(after - builds.bias, len(text)) == text
        )

    def _is_same_block(self, block: range, old: int, new: int) -> bool:
        if (other := self._new_heap.block_at(new)) is None:
            return False
        if block.start not in self._blocks and other.start not in self._taken:
            self._blocks[block.start] = other
            self._taken.add(other.start)
            self._pending.append(block)
        is_same_place = old - block.start == new - other.start or (old, new) == (
            block.stop,
            other.stop,
        )
        return is_same_place and self._blocks.get(block.start, range(0)).start == other.start

    def _is_near(self, old: float, new: float) -> bool:
        relative, absolute = self._leniency.relative, self._leniency.absolute
        return bool(relative or absolute) and math.isclose(
            old, new, rel_tol=relative, abs_tol=absolute
        )

    def _guessed(self, old: bytes, new: bytes, word: int, offset: int) -> tuple[int, Type]:
        """Type bytes that no declaration leads to, by the floats that the function knows."""
        for size in self._float_sizes:
            start, type = offset - (offset - word) % size, Type("float", size=size)
            if start + size <= len(old):
                pair = [float(_value(type, data[start : start + size])) for data in (old, new)]
                if all(_PLAUSIBLE[0] < abs(x) < _PLAUSIBLE[1] for x in pair) and self._is_near(
                    *pair
                ):
                    return start, type
        return word, Type("opaque", size=min(8, len(old) - word))

    @cached_property
    def _float_sizes(self) -> list[int]:
        """With both, a wrong float could pass for the last digits of a double."""
        sizes = {type.size for type in self._types if type.kind == "float"}
        return [4] if 4 in sizes else [8] if 8 in sizes else []

    def _leaf_at(self, address: int) -> Leaf:
        symbol = self._builds.old_symbol_at(address)
        if symbol:
            start, name = self._builds.context.bias + symbol.address, demangle(symbol.stem)
            if (type := self._interface.variables.get(symbol.address)) is None:
                return Leaf(f"{name}+{address - start}", address, _UNKNOWN)
            return self._leaf_in(_Object(start, name, type, True), address)
        after = bisect_right(self._objects, address, key=lambda each: each.address)
        if after and self._reaches(found := self._objects[after - 1], address):
            return self._leaf_in(found, address)
        region = self._old.region_of(address)
        where = f" in {region.path.rpartition('/')[2]}" if region and region.path else ""
        return Leaf(f"the memory at {address & -8:#x}{where}", address, _UNKNOWN)

    def _leaf_in(self, found: _Object, address: int) -> Leaf:
        size = self._types[found.type].size
        number = 0 if found.is_single else (address - found.address) // size
        start = found.address + number * size
        leaf = leaf_at(self._types, found.type, address - start)
        path = found.name + ("" if found.is_single else f"[{number}]") + leaf.path
        return Leaf(
            path.replace("[0].", "->") if not found.is_single else path,
            start + leaf.offset,
            leaf.type,
        )

    def _reaches(self, found: _Object, address: int) -> bool:
        """An array goes on to the end of its block; or else while the call touched every page."""
        if address < found.address + self._types[found.type].size:
            return True
        if (block := self._old_heap.block_at(found.address)) is not None:
            return address in block
        if size := block_size(self._old_bytes, found.address):
            return address < found.address + size
        return not found.is_single and self._runs.get(found.address & -PAGE, -1) == self._runs.get(
            address & -PAGE
        )

    @cached_property
    def _runs(self) -> dict[int, int]:
        """Number each touched page by its run of adjacent ones."""
        pages = sorted(self._old.before.keys() | self._new.before.keys())
        return {page: page // PAGE - index for index, page in enumerate(pages)}

    @cached_property
    def _objects(self) -> list[_Object]:
        """Follow pointers from the arguments and the variables, breadth first."""
        types, builds, found = self._types, self._builds, dict[int, _Object]()
        pending: deque[tuple[str, int, bytes]] = deque()

        def add(each: _Object) -> None:
            size = types[each.type].size
            if size and each.address not in found and self._old.region_of(each.address):
                found[each.address] = each
                data = self._old_bytes(each.address, min(size, _FOLLOWED_BYTES))
                pending.append((each.name + ("" if each.is_single else "[0]"), each.type, data))

        pending.append(
            ("the result", self._interface.result, result_of(self._interface, self._old.end))
        )
        for name, type, value in self._arguments:
            if isinstance(value, int):
                add(_Object(value, name, type, True))
            else:
                pending.append((name, type, value))
        for address, type in self._interface.variables.items():
            if symbol := builds.old_symbol_at(builds.context.bias + address):
                add(_Object(builds.context.bias + address, demangle(symbol.stem), type, True))
        while pending and len(found) < _MOST_OBJECTS:
            name, type, data = pending.popleft()
            for leaf in leaves(types, type, len(data)):
                if (
                    leaf.type.kind == "pointer"
                    and leaf.type.target != VOID
                    and "_vptr" not in leaf.path
                ):
                    target = int.from_bytes(data[leaf.offset :][:8], "little")
                    path = (name + leaf.path).replace("[0].", "->")
                    add(_Object(target, path, leaf.type.target, False))
        return sorted(found.values())


def _read(page_of: Callable[[int], bytes | None], address: int, size: int) -> bytes:
    data = b"".join(page_of(page) or bytes(PAGE) for page in pages_of(address, size))
    return data[address % PAGE :][:size]


def _pointers_to_arena(address: int, data: bytes) -> list[int]:
    """Return their offsets. Even where both calls have the same bits, the blocks may differ."""
    skipped = min(-address % 8, len(data))
    values = np.frombuffer(data, np.uint64, (len(data) - skipped) // 8, skipped)
    rows = np.flatnonzero((values >= ARENA.start) & (values < ARENA.end))
    return [skipped + 8 * row for row in rows.tolist()]


def _differing(old: bytes, new: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8))


def _value(type: Type, data: bytes) -> float | int | str:
    if type.kind == "float" and type.size in _FORMATS:
        return float(struct.unpack(_FORMATS[type.size], data)[0])
    if type.kind == "float" and "128" not in type.name:  # x87's 80 bits; the rest is padding.
        return _Extended(np.frombuffer(data, np.longdouble)[0])
    if type.kind in ("signed", "unsigned"):
        return int.from_bytes(data, "little", signed=type.kind == "signed")
    return f"{int.from_bytes(data, 'little'):#x}"


class _Extended(float):
    """A ``long double``, which is spelt with all of its digits."""

    def __init__(self, value: np.longdouble) -> None:
        self._text = str(value)

    def __repr__(self) -> str:
        return self._text
