"""Running one call in a copy of its process, to learn which pages it touches and what it does."""

import mmap
import os
import resource
import signal
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from hotlens.model.problems import HotlensError
from hotlens.workflows.tracing import ptrace
from hotlens.workflows.tracing.ptrace import PAGE, Region
from hotlens.workflows.tracing.x86_64 import driver, words
from hotlens.workflows.tracing.x86_64.accesses import Access, Accesses
from hotlens.workflows.tracing.x86_64.cpu import BREAKPOINT, SYSCALL, Cpu, Registers
from hotlens.workflows.tracing.x86_64.driver import State

_CLONE_PARENT, _RSEQ_UNREGISTER, _FUTEX_WAKES = 0x8000, 1, (1, 10)
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}
_MOST_STACK_BYTES = 1 << 30
#: The driver goes at the first multiple of this that leaves it as much room.
_DRIVER_ROOM = 1 << 40
_ESCAPES = "never returns: it leaves by a longjmp or a switch of stacks"


class Refusal(HotlensError):
    """Why a call cannot be replayed, in words that follow "the call"."""


class Waits(Refusal):
    """The call may be waiting for another thread."""


class Fault(Refusal):
    def __init__(self, address: int, *, is_missing: bool = False) -> None:
        super().__init__(f"gets a segmentation fault at {address:#x}")
        #: Missing memory was mapped in the program, and is not in a capture.
        self.address, self.is_missing = address, is_missing


@dataclass(kw_only=True)
class Capture:
    entry: State
    end: State
    #: By address, each touched page at the entry; and at the end, if it was changed.
    before: dict[int, bytes]
    after: dict[int, bytes]
    regions: list[Region]
    driver_address: int

    def region_of(self, address: int) -> Region | None:
        return _region_of(self.regions, address)

    def dead_stack(self) -> range:
        """Return the addresses of the call's own frames, which mean nothing after its return.

        A stack with no guard page below it may be part of the heap, and counts as live.
        """
        top = self.end.registers.sp
        stack = self.region_of(top - 1)
        below = stack and self.region_of(stack.start - 1)
        if stack and (stack.path == "[stack]" or (below and below.permissions.startswith("---"))):
            return range(below.start if below and below.path == "[stack]" else stack.start, top)
        return range(top - 8, top)


def copy_process(cpu: Cpu) -> Cpu:
    """Fork a stopped thread. The copy has no other threads, so only the call changes its memory."""
    registers = cpu.registers
    copy = Cpu(cpu.family, cpu.call("clone", _CLONE_PARENT, 0, 0, 0, 0))
    cpu.family.next_stop(copy.tid)
    copy.registers = registers
    return copy


class Recorder:
    """Takes all access from a copy's memory, and gives it back page by page as the call faults."""

    def __init__(
        self,
        cpu: Cpu,
        seconds: float,
        regions: list[Region] | None = None,
        supply: Callable[[int], bytes | None] | None = None,
    ) -> None:
        """A process that has only empty mappings is given what they stand for, and their pages."""
        self._cpu, self._seconds, self._supply = cpu, seconds, supply
        self._entry = State(cpu.registers, cpu.vectors)
        self._before: dict[int, bytes] = {}
        self._regions = regions or self._with_whole_stack()
        self._driver = next(
            start
            for start in count(_DRIVER_ROOM, _DRIVER_ROOM)
            if not any(r.start < start + _DRIVER_ROOM and start < r.end for r in self._regions)
        )
        # Nothing is mapped there now, so the return shows as a fault.
        self._return = self._driver + driver.RETURNED
        self.accesses = Accesses(cpu)
        #: By address, what runs in place of some supplied functions, and gives their results.
        self.stand_ins: Mapping[int, Callable[[Recorder, Registers], int]] = {}

    def capture(self) -> Capture:
        cpu, slot = self._cpu, self._entry.registers.sp
        self._close_memory()
        self._open(slot)
        cpu.write(slot, words(self._return))
        while not self._has_returned(cpu.run(ptrace.TO_SYSCALL).signal):
            pass
        pages = ((page, cpu.read(page, PAGE)) for page in self._before)
        return Capture(
            entry=self._entry,
            end=State(cpu.registers, cpu.vectors),
            before=self._before,
            after={page: data for page, data in pages if data != self._before[page]},
            regions=self._regions,
            driver_address=self._driver,
        )

    def trace(self, capture: Capture) -> Iterator[Access]:
        """Run the call again, one instruction at a time."""
        cpu = self._cpu
        self._set_timer(0)
        for page in capture.after:
            cpu.write(page, capture.before[page])
        cpu.write(capture.entry.registers.sp, words(self._return))
        cpu.registers, cpu.vectors = capture.entry
        while (registers := cpu.registers).pc != self._return:
            yield from self.accesses.of(registers)
            if cpu.run(ptrace.STEP).signal != signal.SIGTRAP:
                raise Refusal("takes another path when it is repeated")

    def read(self, address: int, size: int) -> bytes:
        """Read memory on the call's behalf."""
        for page in pages_of(address, size):
            if page not in self._before:
                self._open(page)
        return self._cpu.read(address, size)

    def write(self, address: int, data: bytes) -> None:
        self.read(address, len(data))
        self._cpu.write(address, data)

    def _with_whole_stack(self) -> list[Region]:
        """Map all that the stack may grow into: growth would not fault."""
        regions = [region for region in self._cpu.regions() if region.path != "[vsyscall]"]
        for index, stack in enumerate(regions):
            if stack.path == "[stack]":
                limit = resource.prlimit(self._cpu.tid, resource.RLIMIT_STACK)[0] % (1 << 64)
                start = max(
                    stack.end - min(limit, _MOST_STACK_BYTES) & -PAGE, regions[index - 1].end
                )
                if start < stack.start:
                    self._cpu.allocate(stack.start - start, 0, start)
                    return sorted([*regions, stack._replace(start=start, end=stack.start)])
        return regions

    def _close_memory(self) -> None:
        cpu = self._cpu
        if rseq := cpu.rseq():  # The kernel writes there, and kills a process if it cannot.
            cpu.call("rseq", rseq[0], rseq[1], _RSEQ_UNREGISTER, rseq[2])
        gate = cpu.allocate(PAGE, mmap.PROT_READ | mmap.PROT_EXEC, self._driver + PAGE)
        cpu.write(gate, SYSCALL)
        cpu.gate = gate
        for region in self._regions:
            try:
                cpu.call("mprotect", region.start, region.end - region.start, 0)
            except PermissionError:
                if not _is_vdso(region):  # If that is sealed, the replay shows any use of it.
                    raise Refusal("runs in a program that has sealed its memory") from None
        cpu.block_signals(~(1 << signal.SIGVTALRM - 1))
        self._set_timer(self._seconds)

    def _set_timer(self, seconds: float) -> None:
        """Limit the copy's processor time, which neither the faults nor a busy machine use up."""
        value = self._cpu.gate + 64
        self._cpu.write(value, struct.pack("<16xqq", int(seconds), int(seconds % 1 * 1e6)))
        self._cpu.call("setitimer", signal.ITIMER_VIRTUAL, value, 0)

    def _has_returned(self, number: int) -> bool:
        cpu, slot = self._cpu, self._entry.registers.sp
        registers = cpu.registers
        if registers.pc == self._return:
            return True
        is_above = registers.sp > slot and self._is_one_region(registers.sp, slot)
        if is_above or cpu.read_word(slot) != self._return:
            raise Refusal(_ESCAPES)
        if number == signal.SIGSEGV:
            self._open(cpu.fault_address())
        elif number == signal.SIGTRAP and (
            run := self.stand_ins.get(registers.pc - len(BREAKPOINT))
        ):
            cpu.registers = registers.changed(rax=run(self, registers))
            cpu.leave_function()
        elif number == ptrace.SYSCALL_STOP:
            name, arguments = registers.syscall()
            if name == "sysinfo" and self._supply:  # New code may make glibc's first use of qsort.
                cpu.run(ptrace.TO_SYSCALL)
                return False
            if name != "futex" or arguments[1] & 0x7F not in _FUTEX_WAKES:
                raise (Waits if name in ("futex", "sched_yield") else Refusal)(
                    _syscall_reason(name)
                )
            # A barrier wakes whoever waits. In a replay nobody does, so that is harmless.
            cpu.skip_syscall()
        elif number == signal.SIGVTALRM:
            raise Waits(
                f"did not return within {self._seconds:g} s: it never returns, or waits for "
                "another thread; if it is only slow, raise --timeout"
            )
        else:
            raise Refusal(f"gets a signal ({signal.strsignal(number)})")
        return False

    def _is_one_region(self, first: int, second: int) -> bool:
        return _region_of(self._regions, first) == _region_of(self._regions, second)

    def _open(self, address: int) -> None:
        page, region = address & -PAGE, _region_of(self._regions, address)
        if page == self._return & -PAGE:
            raise Refusal("never returns: an exception leaves it (or it reads its callers' frames)")
        if region and _is_vdso(region):
            raise Refusal(
                "uses the vdso (to read the clock, as a rule), whose data the kernel keeps "
                "changing; extract a function that it calls"
            )
        is_shared = bool(region and region.permissions.endswith("s"))
        if region and is_shared and page in self._before and "w" in region.permissions:
            raise Refusal("writes to memory that is shared with a file or another process")
        if not region or page in self._before:
            raise Fault(address)
        if self._supply:
            if (data := self._supply(page)) is None:
                raise Fault(address, is_missing=region.permissions.startswith("r"))
            self._cpu.call("mprotect", page, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)
            self._cpu.write(page, data)
            for entry in (entry for entry in self.stand_ins if entry & -PAGE == page):
                self._cpu.write(entry, BREAKPOINT)
        letters = region.permissions.replace("w", "") if is_shared else region.permissions
        protection = sum(_PROTECTIONS.get(letter, 0) for letter in letters)
        try:
            self._cpu.call("mprotect", page, PAGE, protection)
            self._before[page] = self._cpu.read(page, PAGE)
        except ProcessLookupError:
            raise
        except OSError as error:
            raise Refusal(
                f"touches memory that cannot be saved, at {address:#x} after "
                f"{len(self._before):,} pages ({os.strerror(error.errno or 0)})"
            ) from None


def pages_of(address: int, size: int) -> range:
    return range(address & -PAGE, address + size, PAGE)


def _region_of(regions: list[Region], address: int) -> Region | None:
    after = bisect_right(regions, address, key=lambda region: region.start)
    return regions[after - 1] if after and address < regions[after - 1].end else None


def _is_vdso(region: Region) -> bool:
    return region.path.startswith(("[vdso", "[vvar"))


def _syscall_reason(name: str) -> str:
    if name in ("exit", "exit_group"):
        return f"never returns: it ends its thread or the program (the system call {name})"
    return (
        f"makes a system call ({name}), whose effect cannot be replayed; extract another call, "
        "or a function that it calls"
    )
