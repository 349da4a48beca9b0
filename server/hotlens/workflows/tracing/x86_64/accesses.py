"""The memory that the next instruction of a stopped thread reads and writes."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from iced_x86 import (
    Decoder,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
    UsedMemory,
)

from hotlens.workflows.tracing.x86_64.cpu import GENERAL, Cpu, Registers
from hotlens.workflows.tracing.x86_64.driver import State

_NAMES = {getattr(Register, name.upper()): name for name in GENERAL}
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_MASK = (1 << 64) - 1


class Access(NamedTuple):
    #: ``I`` for the fetch of an instruction, ``D`` for data.
    kind: str
    #: ``R`` or ``W``.
    direction: str
    address: int
    size: int


def addresses_in(code: bytes, start: int) -> Iterator[int]:
    """Yield all that may be an address in some code: of data, or of what it calls."""
    for instruction in Decoder(64, code, ip=start):
        yield instruction.near_branch_target or instruction.memory_displacement
        for operand in range(instruction.op_count):
            if OpKind.IMMEDIATE8 <= instruction.op_kind(operand) <= OpKind.IMMEDIATE32TO64:
                yield instruction.immediate(operand)


class Accesses:
    def __init__(self, cpu: Cpu) -> None:
        self._cpu = cpu
        self._factory = InstructionInfoFactory()
        self._decoded: dict[int, tuple[Instruction, list[UsedMemory]]] = {}
        #: Operands whose addresses are not worked out: AVX-512's gathers and scatters.
        self.n_unlisted = 0

    def of(self, registers: Registers) -> Iterator[Access]:
        pc = registers.pc
        if pc not in self._decoded:
            decoded = Decoder(64, self._cpu.read(pc, 15), ip=pc).decode()
            self._decoded[pc] = decoded, self._factory.info(decoded).used_memory()
        instruction, operands = self._decoded[pc]
        yield Access("I", "R", pc, instruction.len)
        is_repeated = instruction.has_rep_prefix or instruction.has_repne_prefix
        if instruction.is_string_instruction and is_repeated and not registers.rcx:
            return
        for operand in operands:
            # A repeated string instruction stops after each element, and gives only its size.
            size = MemorySizeExt.size(operand.memory_size or instruction.memory_size)
            base = operand.displacement + _value(registers, operand.base)
            base += registers.fs_base if operand.segment == Register.FS else 0
            for index in self._indexes(registers, instruction, operand, size):
                address = base + index * operand.scale & _MASK
                if operand.access in _READS:
                    yield Access("D", "R", address, size)
                if operand.access in _WRITES:
                    yield Access("D", "W", address, size)

    def _indexes(
        self, registers: Registers, instruction: Instruction, operand: UsedMemory, size: int
    ) -> list[int]:
        if not operand.vsib_size:
            return [_value(registers, operand.index)]
        if instruction.op_count < 3:
            self.n_unlisted += 1
            return []
        vectors = State(registers, self._cpu.vectors).named()

        def lanes(register: Any, width: int) -> tuple[int, ...]:
            data = vectors[f"YMM{RegisterExt.number(register)}"].to_bytes(32, "little")
            count = RegisterExt.size(register) // width
            return struct.unpack_from(f"<{count}{'i' if width == 4 else 'q'}", data)

        indexes = lanes(operand.index, operand.vsib_size)
        masks = lanes(instruction.op2_register, size)
        return [index for index, mask in zip(indexes, masks, strict=False) if mask < 0]


def _value(registers: Registers, register: Any) -> int:
    if not (name := _NAMES.get(RegisterExt.full_register(register))):
        return 0
    value: int = getattr(registers, name)
    return value & (1 << 8 * RegisterExt.size(register)) - 1
