"""Putting ``stubs.s`` into a process, and leading a function through it."""

import copy
import mmap
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from hotlens.binary.elf import Elf
from hotlens.workflows.tracing.events import COUNTERS, attributes
from hotlens.workflows.tracing.functions import Loaded, symbols_named
from hotlens.workflows.tracing.ptrace import PAGE
from hotlens.workflows.tracing.x86_64 import Assembled, words
from hotlens.workflows.tracing.x86_64.buffer import CallBuffer
from hotlens.workflows.tracing.x86_64.cpu import BREAKPOINT, Cpu
from hotlens.workflows.tracing.x86_64.moving import (
    JUMP_BYTES,
    covering,
    decoded,
    displaced,
    jump,
    moved,
)

_STUBS = Assembled("stubs")
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_ENDBR64 = b"\xf3\x0f\x1e\xfa"
#: A hook starts with the address of ``enter``, then calls through it: ``call [rip-14]``.
_CALL_ENTER = b"\xff\x15" + struct.pack("<i", -14)
_LONGEST_INSTRUCTION = 15


class Hook(NamedTuple):
    entry: int
    #: The patched bytes: where they are, and what they were.
    address: int
    original: bytes
    #: Where the patch leads.
    stub: int

    @property
    def is_breakpoint(self) -> bool:
        return len(self.original) == len(BREAKPOINT)


class Hooks:
    """The stubs in one address space."""

    def __init__(self, cpu: Cpu, program: Loaded, buffer: CallBuffer) -> None:
        self._program, self._buffer = program, buffer
        self._start = program.bias + _start_of(program.path)
        self._base = cpu.allocate_code(PAGE, self._start)
        self._has_landing = False
        self.by_binary: dict[Loaded, list[Hook]] = {}
        self.can_unwind = False
        cpu.write(self._base + _STUBS["buffer_path"], os.fsencode(buffer.path))
        file = cpu.call("open", self._base + _STUBS["buffer_path"], os.O_RDWR)
        self._shared = cpu.call("mmap", 0, buffer.size, _READ_WRITE, mmap.MAP_SHARED, file, 0)
        cpu.call("close", file)
        stubs = _STUBS.filled(
            table=cpu.allocate(_STUBS["TABLE_SIZE"], _READ_WRITE),
            landing=self._base + _STUBS["leave"],
            header=self._shared,
            records=self._shared + buffer.records_offset,
            instruction_event=attributes(*COUNTERS[0]),
            cycle_event=attributes(*COUNTERS[1]),
        )
        cpu.write(self._base, stubs)

    def forked(self) -> "Hooks":
        child = copy.copy(self)
        child.by_binary = dict(self.by_binary)
        return child

    def all(self) -> list[Hook]:
        return [hook for hooks in self.by_binary.values() for hook in hooks]

    def adopt(self, cpu: Cpu, number: int, *, with_counters: bool) -> int:
        """Give a new thread a block of the buffer, and return the block."""
        pages = [0, 0]
        if with_counters:
            with suppress(OSError):  # Its calls then have times alone.
                pages = [self._counter(cpu, name) for name in ("instruction_event", "cycle_event")]
        block = self._buffer.open_block(number, pages)
        cpu.registers = cpu.registers.changed(gs_base=self._shared + block)
        return block

    def hook(self, cpu: Cpu, entry: int, size: int) -> Hook:
        """Patch a function that no thread is running yet."""
        if not self._has_landing:
            self._has_landing, self.can_unwind = True, self._place_landing(cpu)
        data = cpu.read(entry, size + 2 * _LONGEST_INSTRUCTION)
        skipped = len(_ENDBR64) if data.startswith(_ENDBR64) else 0
        address, data = entry + skipped, data[skipped:]
        head = displaced(data, address, max(size - skipped, 0))
        instructions = head or decoded(data, address)[:1]
        page = cpu.allocate_code(64 + 2 * _LONGEST_INSTRUCTION * len(instructions), entry)
        code = words(self._base + _STUBS["enter"]) + _CALL_ENTER
        cpu.write(page, code + moved(instructions, page + len(code)))
        patch = jump(address, page + 8) if head else BREAKPOINT
        cpu.write(address, patch)
        return Hook(entry, address, data[: len(patch)], page + 8)

    def handle_breakpoint(self, cpu: Cpu) -> bool:
        """Send a thread on its way, if it stopped at a function that had no room for a jump."""
        address = cpu.registers.pc - len(BREAKPOINT)
        for hook in self.all():
            if hook.is_breakpoint and hook.address == address:
                cpu.jump(hook.stub)
                return True
        return False

    def handle_fault(self, cpu: Cpu) -> bool:
        """Send a thread on its way, if ``enter`` looked at a coroutine's stack that is gone."""
        if is_ours := cpu.registers.pc == self._base + _STUBS["probe"]:
            cpu.jump(self._base + _STUBS["outermost"])
        return is_ours

    def is_at_wanted_call(self, cpu: Cpu) -> bool:
        return cpu.registers.pc == self._base + _STUBS["stopped"]

    def remove(self, cpu: Cpu) -> None:
        """Put a thread that is at the wanted call back at the entry of the unpatched function."""
        registers = cpu.registers
        stub = cpu.read_word(registers.sp) - len(_CALL_ENTER)
        for hook in self.all():
            cpu.write(hook.address, hook.original)
            if hook.stub == stub:
                cpu.registers = registers.changed(rip=hook.entry, rsp=registers.sp + 8, gs_base=0)

    def _counter(self, cpu: Cpu, label: str) -> int:
        """The mapping keeps the counter alive, so the program is left with no descriptor."""
        file = cpu.call("perf_event_open", self._base + _STUBS[label], 0, -1, -1, 0)
        try:
            return cpu.call("mmap", 0, PAGE, mmap.PROT_READ, mmap.MAP_SHARED, file, 0)
        finally:
            cpu.call("close", file)

    def _place_landing(self, cpu: Cpu) -> bool:
        """Let exceptions pass through hooked calls.

        Unwinders only know addresses inside binaries. The program's entry point runs once and is
        never unwound, so the landing takes over some of its bytes, and its frame description.
        """
        rule = self._base + _STUBS["unwind_rule"]
        found = _frame_description(Elf(self._program.path), self._start - self._program.bias)
        if not found or rule > self._start:
            return False
        address, length = self._program.bias + found[0], found[1]
        head = covering(decoded(cpu.read(self._start, 64), self._start), 2 * JUMP_BYTES)
        new_start, landing = self._base + _STUBS["moved_start"], self._start + JUMP_BYTES
        cpu.write(new_start, moved(head, new_start))
        leave = self._base + _STUBS["leave"]
        cpu.write(self._start, jump(self._start, new_start) + jump(landing, leave))
        fields = (address + 4 - rule, self._start - address - 8, 2 * JUMP_BYTES)
        cpu.write(address + 4, struct.pack("<IiI", *fields).ljust(length, b"\0"))
        cpu.write(self._base + _STUBS["landing"], words(landing))
        return True


def _start_of(path: str) -> int:
    """Return the entry point; or, where a static link hides its unwind table, what it calls."""
    elf = Elf(path)
    if not elf.section(".eh_frame_hdr") and (found := symbols_named(path, "__libc_start_main")):
        return found[0].value
    return int.from_bytes(elf.read(24, 8), "little")


def _frame_description(elf: Elf, function: int) -> tuple[int, int] | None:
    """Return the link-time address and the length of a function's entry in ``.eh_frame``."""
    section, data, at = elf.section(".eh_frame"), elf.data(".eh_frame"), 0
    while section and at + 16 <= len(data):
        length, parent, start, size = struct.unpack_from("<IIiI", data, at)
        if parent and section.address + at + 8 + start == function and size >= 2 * JUMP_BYTES:
            return section.address + at, length
        at += 4 + length
    return None
