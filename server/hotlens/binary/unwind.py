"""Unwinding a copied stack with call-frame information, on x86-64 and AArch64.

Registers are dictionaries by DWARF number; ``MACHINES`` names the special ones. On x86-64 the
order is rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and 16 is the program counter. On
AArch64 it is x0 to x30 and sp, and 32 is the program counter.

``unwind`` walks a whole stack, and is several times faster than calling ``Rule.step``.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hotlens.binary.dwarf.call_frames import CallFrames, Row
from hotlens.binary.dwarf.encoding import DAMAGE, Encoding
from hotlens.binary.dwarf.expressions import evaluate
from hotlens.binary.elf import Elf, ElfError, Segment, address_of_offset
from hotlens.binary.stubs import Stubs
from hotlens.model.recordings import FoundBinary

Registers = dict[int, int]
ReadWord = Callable[[int], int | None]


class Machine(NamedTuple):
    stack_pointer: int
    frame_pointer: int
    program_counter: int
    #: Clears the signature that pointer authentication puts in a return address.
    address_mask: int


MACHINES = {
    "x86-64": Machine(7, 6, 16, (1 << 64) - 1),
    "aarch64": Machine(31, 29, 32, (1 << 48) - 1),
}
_ENCODING = Encoding("<", "Q", "I", 4)
_PT_GNU_EH_FRAME = 0x6474E550
_ENTRY_BYTES = 128
_WORD = struct.Struct("<Q").unpack_from


class Rule:
    """How to get from one address to its caller."""

    __slots__ = ("_machine", "_row", "is_outermost", "is_signal", "shortcut")

    def __init__(self, row: Row, machine: Machine) -> None:
        self._row, self._machine = row, machine
        #: The caller was interrupted: its address is no return address, so look it up as it is.
        self.is_signal = row.is_signal
        returns, return_offset = row.registers.get(row.return_register, ("same", 0))
        self.is_outermost = returns == "undefined"
        #: For the usual rule: whether the frame address counts from the frame pointer and not the
        #: stack pointer, its offset, and where the return address and frame pointer (0: not) are.
        self.shortcut: tuple[bool, int, int, int] | None = None
        keeps, frame_offset = row.registers.get(machine.frame_pointer, ("at", 0))
        is_plain = returns == keeps == "at" and machine.stack_pointer not in row.registers
        if is_plain and not row.is_signal and isinstance(row.frame_address, tuple):
            register, offset = row.frame_address
            if register in machine[:2]:
                is_framed = register == machine.frame_pointer
                self.shortcut = is_framed, offset, int(return_offset), int(frame_offset)

    @property
    def has_frame_record(self) -> bool:
        """Whether the frame pointer leads to this function's own return address."""
        row, pointer = self._row, self._machine.frame_pointer
        if self._machine is MACHINES["aarch64"]:
            saved = [row.registers.get(number, ("", 0)) for number in (pointer, pointer + 1)]
            return saved[0][0] == "at" and saved[1] == ("at", int(saved[0][1]) + 8)
        if isinstance(row.frame_address, bytes):
            return pointer in row.registers
        return row.frame_address[0] == pointer

    @property
    def saves_frame_pointer(self) -> bool:
        return self._machine.frame_pointer in self._row.registers

    @property
    def saves_return_address(self) -> bool:
        return self._row.return_register in self._row.registers

    @property
    def is_stack_empty(self) -> bool:
        """Whether a jump from here can be a tail call."""
        address = self._row.frame_address
        return isinstance(address, bytes) or (
            address[0] == self._machine.stack_pointer and address[1] <= 8
        )

    def step(self, registers: Registers, read_word: ReadWord) -> Registers | None:
        """Return the caller's registers; None if there is no caller or it cannot be reached."""
        row, machine = self._row, self._machine
        if isinstance(row.frame_address, bytes):
            frame = evaluate(row.frame_address, registers, read_word)
        else:
            base = registers.get(row.frame_address[0])
            frame = None if base is None else base + row.frame_address[1]
        if frame is None:
            return None
        caller = {**registers, machine.stack_pointer: frame}
        for register, (how, operand) in row.registers.items():
            if isinstance(operand, bytes):
                value = evaluate(operand, registers, read_word, frame)
            elif how == "register":
                value = registers.get(operand)
            else:
                value = None if how == "undefined" else frame + operand
            if value is not None and how in ("at", "at expression"):
                # gcc leaves a popped register's rule in force, though its slot is off the stack.
                is_popped = (
                    register != row.return_register and value < registers[machine.stack_pointer]
                )
                value = registers.get(register) if is_popped else read_word(value)
            if value is not None:
                caller[register] = value
            else:
                caller.pop(register, None)
        address = caller.get(row.return_register, 0) & machine.address_mask
        if not address or machine.stack_pointer not in caller:
            return None
        caller[machine.program_counter] = address
        return caller


def frame_pointer_rule(architecture: str) -> Rule:
    """Return the rule for code that describes no frames, such as a JIT's."""
    machine = MACHINES[architecture]
    pointer = machine.frame_pointer
    returns = pointer + 1 if architecture == "aarch64" else machine.program_counter
    return Rule(
        Row((pointer, 16), {pointer: ("at", -16), returns: ("at", -8)}, returns, False), machine
    )


def outermost_rule(architecture: str) -> Rule:
    machine = MACHINES[architecture]
    returns = machine.program_counter
    return Rule(
        Row((machine.stack_pointer, 0), {returns: ("undefined", 0)}, returns, False), machine
    )


class Unwinder:
    """One binary's call-frame information. It keeps no file open, and never raises."""

    def __init__(self, found: FoundBinary | bytes) -> None:
        """Take the binary's files, or its image."""
        self._paths = [] if isinstance(found, bytes) else [found.debug_path, found.path]
        self._rules: dict[int, Rule | None] = {}
        self._segments: list[Segment] = []
        self._eh_frame: CallFrames | None = None
        self._stubs: Stubs | None = None
        self.architecture = self.build_id = ""
        self._entry = 0
        with suppress(ElfError):
            elf = Elf(found if isinstance(found, bytes) else found.path)
            self.build_id, self._entry = elf.build_id, elf.entry
            self.architecture = elf.architecture
            self._segments = [segment for segment in elf.segments if segment.is_executable]
            self._eh_frame = _eh_frame(elf)
            self._stubs = Stubs(elf)

    def address_of_offset(self, offset: int) -> int | None:
        return address_of_offset(self._segments, offset)

    def extent_at(self, elf_address: int) -> range | None:
        """Return the function around an address, if ``.eh_frame`` describes it."""
        with suppress(*DAMAGE):
            return self._eh_frame.extent_at(elf_address) if self._eh_frame else None
        return None

    def rule_at(self, elf_address: int) -> Rule | None:
        """Return the rule at a sampled address, or at a return address less 1."""
        if elf_address not in self._rules:
            row = None
            if machine := MACHINES.get(self.architecture):
                with suppress(*DAMAGE):
                    row = self._eh_frame.row_at(elf_address) if self._eh_frame else None
                with suppress(*DAMAGE):
                    if not row and self._debug_frame:
                        row = self._debug_frame.row_at(elf_address)
                if not row and self._stubs:
                    row = self._stubs.row_at(elf_address)
            self._rules[elf_address] = Rule(row, machine) if row and machine else None
        return self._rules[elf_address]

    def is_entry(self, elf_address: int) -> bool:
        """Tell whether an address is in start-up code that describes no frame, as ld.so's does."""
        is_near = self._entry and 0 <= elf_address - self._entry < _ENTRY_BYTES
        return bool(is_near) and not self.rule_at(self._entry)

    @cached_property
    def _debug_frame(self) -> CallFrames | None:
        for path in filter(None, self._paths):
            with suppress(ElfError):
                if data := Elf(path).data(".debug_frame"):
                    return CallFrames(data, None, _ENCODING)
        return None


def unwind(
    machine: Machine, registers: Registers, stack: bytes, rule_at: Callable[[int], Rule | None]
) -> tuple[list[int], bool]:
    """Return a stack's addresses, the sampled one first, and whether it reached its end.

    ``stack`` is the memory from the stack pointer up. ``rule_at`` is given run-time addresses,
    with 1 already taken from return addresses; the ``__getitem__`` of a dictionary that fills
    itself is the fastest. All addresses but the first are return addresses; one that a signal
    interrupted has 1 added, so that it is looked up alike.
    """
    address, bottom = registers[machine.program_counter], registers[machine.stack_pointer]
    addresses, top, mask = [address], len(stack) - 8, machine.address_mask
    # Both count from the start of the copy.
    pointer, frame_pointer = 0, registers.get(machine.frame_pointer, 0) - bottom
    while (rule := rule_at(address)) and not rule.is_outermost:
        if not (shortcut := rule.shortcut):
            return _unwind_in_full(machine, registers, stack, rule_at)
        is_framed, offset, return_offset, frame_offset = shortcut
        frame = (frame_pointer if is_framed else pointer) + offset
        if frame <= pointer or not 0 <= frame + return_offset <= top:
            return addresses, False
        if frame_offset and pointer <= frame + frame_offset <= top:
            frame_pointer = _WORD(stack, frame + frame_offset)[0] - bottom
        if not (address := _WORD(stack, frame + return_offset)[0] & mask):
            return addresses, True
        addresses.append(address)
        pointer = frame
        address -= 1
    return addresses, rule is not None


def _unwind_in_full(
    machine: Machine, registers: Registers, stack: bytes, rule_at: Callable[[int], Rule | None]
) -> tuple[list[int], bool]:
    """Follow every register, for the stacks in which some rule has no shortcut."""
    address, bottom = registers[machine.program_counter], registers[machine.stack_pointer]

    def read_word(at: int) -> int | None:
        return _WORD(stack, at - bottom)[0] if 0 <= at - bottom <= len(stack) - 8 else None

    addresses, was_interrupted = [address], True
    while (rule := rule_at(address)) and not rule.is_outermost:
        if not (caller := rule.step(registers, read_word)):
            return addresses, False
        growth = caller[machine.stack_pointer] - registers[machine.stack_pointer]
        # Only a function that was interrupted can be without a frame.
        if (
            growth < 0
            or (growth == 0 and not was_interrupted)
            or len(addresses) > len(stack) // 8 + 1
        ):
            return addresses, False
        registers, was_interrupted = caller, rule.is_signal
        addresses.append(caller[machine.program_counter] + was_interrupted)
        address = addresses[-1] - 1
    return addresses, rule is not None


def _eh_frame(elf: Elf) -> CallFrames | None:
    header = next((segment for segment in elf.segments if segment.type == _PT_GNU_EH_FRAME), None)
    index, index_address = (
        (elf.read(header.offset, header.file_size), header.address) if header else (b"", 0)
    )
    if section := elf.section(".eh_frame"):
        return CallFrames(elf.data(section), section.address, _ENCODING, index, index_address)
    if index[1:2] != b"\x1b":
        return None
    # Without section headers, only the index says where the entries start.
    address = index_address + 4 + int.from_bytes(index[4:8], "little", signed=True)
    return CallFrames(
        elf.read_at_address(address, elf.size), address, _ENCODING, index, index_address
    )
