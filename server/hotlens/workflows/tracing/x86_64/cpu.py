"""A stopped thread's registers, and system calls made in its name."""

import ctypes
import errno
import mmap
import os
import signal
from typing import TYPE_CHECKING

from hotlens.model.problems import HotlensError
from hotlens.workflows.tracing import ptrace
from hotlens.workflows.tracing.ptrace import PAGE, Thread

BREAKPOINT = b"\xcc"
SYSCALL = b"\x0f\x05"
GENERAL = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()
_KERNEL_ORDER = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs"
).split()
_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_FIXED_NOREPLACE = 0x100000
_XSAVE_SET, _MOST_XSAVE_BYTES = 0x202, 1 << 16
#: Those that Hotlens makes, and the common ones among those that it names in a refusal.
_FIRST_CALLS = """
    read write open close stat fstat lstat poll lseek mmap mprotect munmap brk rt_sigaction
    rt_sigprocmask rt_sigreturn ioctl pread64 pwrite64 readv writev access pipe select sched_yield
    mremap msync mincore madvise shmget shmat shmctl dup dup2 pause nanosleep getitimer alarm
    setitimer getpid sendfile socket connect accept sendto recvfrom sendmsg recvmsg shutdown bind
    listen getsockname getpeername socketpair setsockopt getsockopt clone fork vfork execve exit
    wait4 kill uname
""".split()
SYSCALLS = {name: number for number, name in enumerate(_FIRST_CALLS)} | {
    "fcntl": 72,
    "getrusage": 98,
    "sysinfo": 99,
    "getuid": 102,
    "getppid": 110,
    "gettid": 186,
    "futex": 202,
    "clock_gettime": 228,
    "clock_nanosleep": 230,
    "exit_group": 231,
    "epoll_wait": 232,
    "tgkill": 234,
    "openat": 257,
    "newfstatat": 262,
    "perf_event_open": 298,
    "getrandom": 318,
    "rseq": 334,
    "clone3": 435,
}


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in _KERNEL_ORDER]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> int: ...
        def __setattr__(self, name: str, value: int) -> None: ...

    @property
    def pc(self) -> int:
        return self.rip

    @property
    def sp(self) -> int:
        return self.rsp

    def changed(self, **values: int) -> "Registers":
        copy = Registers.from_buffer_copy(self)
        for name, value in values.items():
            setattr(copy, name, value)
        return copy

    def named(self) -> dict[str, int]:
        """Return those that a program can set, the program counter last."""
        names = [*GENERAL, "eflags", "fs_base"]
        return {name.upper(): getattr(self, name) for name in names} | {"PC": self.rip}

    def syscall(self) -> tuple[str, list[int]]:
        """Return the name and the arguments of the system call that the thread is stopped in."""
        names = (name for name, number in SYSCALLS.items() if number == self.orig_rax)
        return next(names, f"number {self.orig_rax}"), [getattr(self, r) for r in _ARGUMENTS]


class Cpu(Thread):
    """``gate`` is the address of a ``syscall`` instruction; by default one is looked for."""

    gate = 0

    @property
    def registers(self) -> Registers:
        registers = Registers()
        self.request(ptrace.GET_REGISTERS, 0, registers)
        return registers

    @registers.setter
    def registers(self, registers: Registers) -> None:
        self.request(ptrace.SET_REGISTERS, 0, registers)

    @property
    def vectors(self) -> bytes:
        """The XSAVE area: all floating-point and vector state."""
        area = ctypes.create_string_buffer(_MOST_XSAVE_BYTES)
        extent = (ctypes.c_uint64 * 2)(ctypes.addressof(area), len(area))
        self.request(ptrace.GET_REGISTER_SET, _XSAVE_SET, extent)
        return area.raw[: extent[1]]

    @vectors.setter
    def vectors(self, data: bytes) -> None:
        area = ctypes.create_string_buffer(data)
        extent = (ctypes.c_uint64 * 2)(ctypes.addressof(area), len(data))
        self.request(ptrace.SET_REGISTER_SET, _XSAVE_SET, extent)

    def jump(self, address: int) -> None:
        self.registers = self.registers.changed(rip=address)

    def leave_function(self) -> None:
        """Return from a function that has only just been entered."""
        registers = self.registers
        self.registers = registers.changed(rip=self.read_word(registers.sp), rsp=registers.sp + 8)

    def skip_syscall(self) -> None:
        """Make the system call that is being entered return 0, without running it."""
        self.registers = self.registers.changed(orig_rax=-1, rax=0)
        self.run(ptrace.TO_SYSCALL)

    def call(self, name: str, *arguments: int) -> int:
        """Make a system call, and leave the thread as it was. A failure is an ``OSError``."""
        self.gate = self.gate or self._find_gate()
        before, mask = self.registers, self.block_signals(-1)
        values = dict(zip(_ARGUMENTS, arguments, strict=False))
        self.registers = before.changed(rip=self.gate, rax=SYSCALLS[name], orig_rax=-1, **values)
        is_stopped = False
        for _ in ("entry", "exit"):
            while (stop := self.run(ptrace.TO_SYSCALL)).signal != ptrace.SYSCALL_STOP:
                if not stop.event and stop.signal != signal.SIGSTOP:
                    raise HotlensError(f"the program does not allow the system call {name}")
                is_stopped |= not stop.event
        result = ctypes.c_int64(self.registers.rax).value
        self.registers = before
        self.block_signals(mask)
        if is_stopped:  # SIGSTOP cannot be blocked, so it is sent again.
            os.kill(self.tid, signal.SIGSTOP)
        if -PAGE < result < 0:
            raise OSError(-result, f"{name} failed in the program ({os.strerror(-result)})")
        return result

    def allocate(self, size: int, protection: int, address: int = 0) -> int:
        """Map zeroed pages; at exactly this address, if one is given."""
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | (_FIXED_NOREPLACE if address else 0)
        return self.call("mmap", address, size, protection, flags, -1, 0)

    def allocate_code(self, size: int, near: int) -> int:
        """Map pages that a 32-bit jump reaches from an address; below it, if there is room."""
        size = -(-size // PAGE) * PAGE
        regions = self.regions()
        gaps = zip([1 << 16, *(r.end for r in regions)], (r.start for r in regions), strict=False)
        places = [
            end - size if end <= near else start for start, end in gaps if end - start >= size
        ]
        for place in sorted(places, key=lambda place: (place > near, abs(place - near))):
            try:
                if abs(place - near) < 1 << 30:
                    return self.allocate(size, mmap.PROT_READ | mmap.PROT_EXEC, place)
            except OSError as error:
                if error.errno != errno.EEXIST:  # Another thread took the place.
                    raise
        raise HotlensError("there is no free memory near the function to put its hook in")

    def _find_gate(self) -> int:
        regions = [region for region in self.regions() if region.permissions.startswith("r-x")]
        for region in sorted(regions, key=lambda region: region.path != "[vdso]"):
            if (at := self.read(region.start, region.end - region.start).find(SYSCALL)) >= 0:
                return region.start + at
        raise HotlensError("the program has no system call instruction to borrow")
