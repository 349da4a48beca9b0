"""Standing in for glibc's allocator, so that two calls may use it differently and still compare.

Every new block is zeroed and never reused, and the allocator's own records stay as they are.
"""

import mmap
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import partial

from hotlens.workflows.extract.capture import Recorder, Refusal
from hotlens.workflows.extract.image import Image
from hotlens.workflows.tracing.ptrace import Region
from hotlens.workflows.tracing.x86_64 import words
from hotlens.workflows.tracing.x86_64.cpu import Registers

ARENA = Region(0x500_0000_0000, 0x510_0000_0000, "rw-p", 0, 0, "[allocated]")
_NAMES = ("malloc", "calloc", "realloc", "free", "memalign", "aligned_alloc", "posix_memalign")
_ALIGNMENT = 16


def allocator_in(libraries: Iterable[tuple[int, Image]]) -> dict[int, str]:
    """Return the allocator's functions by address."""
    return {
        bias + library.exports[name].value: name
        for bias, library in libraries
        if "gnu_get_libc_version" in library.exports
        for name in _NAMES
    }


def block_size(read: Callable[[int, int], bytes], address: int) -> int:
    """Return the size of one of glibc's blocks, from the word before it; 0 if that is none."""
    header = int.from_bytes(read(address - 8, 8), "little")
    size, is_mapped = header & -_ALIGNMENT, header & 2
    if address % _ALIGNMENT or header & 8 or not 32 <= size < 1 << 40:
        return 0
    if is_mapped:
        return size - 16 if address % mmap.PAGESIZE == 16 else 0
    is_in_use = read(address - 8 + size, 1)[0] & 1
    return size - 8 if is_in_use else 0


class Allocations:
    """What one call has allocated and freed."""

    def __init__(self, allocator: dict[int, str] | None = None) -> None:
        self.handlers = {at: partial(self._call, name) for at, name in (allocator or {}).items()}
        self._blocks: list[range] = []
        #: By address, the size of each block that was freed, be it older than the call.
        self.freed: dict[int, int] = {}

    def block_at(self, address: int) -> range | None:
        """The address just past a block counts as that block's."""
        after = bisect_right(self._blocks, address, key=lambda block: block.start)
        return (
            self._blocks[after - 1] if after and address <= self._blocks[after - 1].stop else None
        )

    def _call(self, name: str, recorder: Recorder, registers: Registers) -> int:
        first, second = registers.rdi, registers.rsi
        if name in ("malloc", "calloc"):
            return self._allocate(first * (second if name == "calloc" else 1))
        if name == "posix_memalign":
            recorder.write(first, words(self._allocate(registers.rdx, second)))
            return 0
        if name not in ("free", "realloc"):
            return self._allocate(second, first)
        if first:
            block = self.block_at(first)
            self.freed[first] = block_size(recorder.read, first) if block is None else len(block)
        if name == "free":
            return 0
        kept = recorder.read(first, min(second, self.freed[first])) if first else b""
        recorder.write(address := self._allocate(second), kept)
        return address

    def _allocate(self, size: int, alignment: int = _ALIGNMENT) -> int:
        after = self._blocks[-1].stop + 1 if self._blocks else ARENA.start
        start = after + -after % max(alignment, _ALIGNMENT)
        if start + size >= ARENA.end:
            raise Refusal(f"allocates {size:,} bytes, which is more than can be compared")
        self._blocks.append(range(start, start + size))
        return start
