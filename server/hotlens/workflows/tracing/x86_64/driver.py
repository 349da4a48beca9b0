"""Filling in ``driver.s``: what the benchmark loads, restores and checks."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hotlens.workflows.tracing.ptrace import PAGE
from hotlens.workflows.tracing.x86_64 import Assembled, words
from hotlens.workflows.tracing.x86_64.cpu import GENERAL, Registers

ELF_MACHINE = 62
_DRIVER = Assembled("driver")
#: Offsets from the driver's address.
CODE_SIZE, RETURNED = _DRIVER["code_end"], _DRIVER["returned"]
SCRATCH, SCRATCH_SIZE = _DRIVER["SCRATCH_OFFSET"], _DRIVER["SCRATCH_SIZE"]
DATA = -(-(SCRATCH + SCRATCH_SIZE) // PAGE) * PAGE
#: Offsets in an XSAVE area.
_X87_TAGS, _ST0, _XMM0, _IN_USE, _YMM0_HIGH = 4, 32, 160, 512, 576
#: The x87, SSE, AVX and AVX-512 components, and the protection keys, which are not the call's.
_VECTOR_COMPONENTS, _KEYS = 0xE7, 1 << 9
_TRAP_FLAG = 0x100


class Memory(NamedTuple):
    address: int
    data: bytes


class State(NamedTuple):
    registers: Registers
    vectors: bytes

    def vector(self, number: int) -> bytes:
        """Return the 32 bytes of a ``ymm`` register."""
        return b"".join(self.vectors[at + 16 * number :][:16] for at in (_XMM0, _YMM0_HIGH))

    def x87(self, number: int) -> bytes:
        return self.vectors[_ST0 + 16 * number :][:16]

    def named(self) -> dict[str, int]:
        """Return the registers that a test file lists."""
        named = {f"YMM{n}": int.from_bytes(self.vector(n), "little") for n in range(16)}
        return (
            named
            | {"MXCSR": int.from_bytes(self.vectors[24:28], "little")}
            | self.registers.named()
        )


class Plan(NamedTuple):
    """The memory of a call, by what the driver does with it."""

    #: In place already, as segments of the file.
    code: Sequence[Memory]
    placed: Sequence[Memory]
    restored: Sequence[Memory]
    expected: Sequence[Memory]


def build_driver(address: int, entry: State, end: State, plan: Plan) -> tuple[bytes, bytes]:
    """Return the code for an address, and the data that belongs ``DATA`` bytes after it."""
    data = _Data(address + DATA)
    in_use = int.from_bytes(entry.vectors[_IN_USE : _IN_USE + 8], "little") & ~_KEYS
    vectors = data.add(entry.vectors[:_IN_USE] + words(in_use) + entry.vectors[_IN_USE + 8 :])
    tables = {
        "placed": data.table(plan.placed),
        "restored": data.table(plan.restored),
        "results": data.table(_results(address + SCRATCH, end)),
        "expected": data.table(plan.expected),
    }
    summed = [*plan.code, Memory(data.address, bytes(data.contents))]
    rows = b"".join(words(0, len(memory.data), memory.address) for memory in summed)
    code = _DRIVER.filled(
        registers=words(*(getattr(entry.registers, name) for name in GENERAL)),
        flags=entry.registers.eflags & ~_TRAP_FLAG,
        fs_base=entry.registers.fs_base,
        function=entry.registers.pc,
        vectors=vectors,
        components=in_use | _VECTOR_COMPONENTS,
        checksum=sum(int(np.frombuffer(m.data, np.uint64).sum()) for m in summed) % (1 << 64),
        summed=data.add(rows + words(0, 0, 0)),
        **tables,
    )
    return code, bytes(data.contents)


def tables_in(code: bytes) -> tuple[int, int]:
    """Return where a filled-in driver has its tables of the memory before and after the call."""
    placed, expected = (
        struct.unpack_from("<Q", code, _DRIVER[n])[0] for n in ("placed", "expected")
    )
    return placed, expected


def read_table(read: Callable[[int, int], bytes], address: int) -> list[Memory]:
    memories: list[Memory] = []
    while (row := struct.unpack("<3Q", read(address + 24 * len(memories), 24)))[1]:
        memories.append(Memory(row[0], read(row[2], row[1])))
    return memories


def _results(scratch: int, end: State) -> list[Memory]:
    """List the registers that a function can return a value in, as the driver saves them."""
    registers = end.registers
    extents = [(_XMM0, 32), (_YMM0_HIGH, 16), *([(_ST0, 16)] if end.vectors[_X87_TAGS] else [])]
    return [
        Memory(scratch + _DRIVER["OUTCOME_RAX"], words(registers.rax, registers.rdx, registers.sp)),
        *(Memory(scratch + _DRIVER["OUTCOME"] + at, end.vectors[at:][:n]) for at, n in extents),
    ]


class _Data:
    def __init__(self, address: int) -> None:
        self.address, self.contents = address, bytearray()
        self._known: dict[bytes, int] = {}

    def add(self, data: bytes) -> int:
        """Store bytes once, aligned as XSAVE needs, and return their address."""
        if data not in self._known:
            self._known[data] = self.address + len(self.contents)
            self.contents += data + bytes(-len(data) % 64)
        return self._known[data]

    def table(self, memories: Iterable[Memory]) -> int:
        rows = [words(m.address, len(m.data), self.add(m.data)) for m in memories if m.data]
        return self.add(b"".join(rows) + words(0, 0, 0))
