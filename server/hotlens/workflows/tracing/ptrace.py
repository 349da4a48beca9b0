"""Linux's ptrace: starting a child, waiting for its threads, and reading their memory."""

import ctypes
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from hotlens.model.problems import HotlensError
from hotlens.workflows.running import find_program

PAGE = 4096
CONTINUE, STEP, TO_SYSCALL, LISTEN = 7, 9, 24, 0x4208
GET_REGISTERS, SET_REGISTERS, GET_REGISTER_SET, SET_REGISTER_SET = 12, 13, 0x4204, 0x4205
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_STOP = 1, 2, 3, 4, 128
SYSCALL_STOP = signal.SIGTRAP | 0x80
_GET_MESSAGE, _GET_SIGNAL, _SEIZE = 0x4201, 0x4202, 0x4206
_GET_MASK, _SET_MASK, _GET_RSEQ = 0x420A, 0x420B, 0x420F
#: Mark system calls, follow forks, threads and execs, and kill them all if Hotlens dies.
_OPTIONS = 0x1F | 0x100000
_ALL_CHILDREN = 0x40000000
_NO_RANDOMISATION = 0x40000

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Stop(NamedTuple):
    """What ``waitpid`` said of a thread."""

    tid: int
    status: int

    @property
    def has_ended(self) -> bool:
        return not os.WIFSTOPPED(self.status)

    @property
    def signal(self) -> int:
        return os.WSTOPSIG(self.status)

    @property
    def event(self) -> int:
        return self.status >> 16


class Region(NamedTuple):
    """A row of ``/proc/PID/maps``."""

    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


class Family:
    """A started command and all its descendants."""

    def __init__(self, root: int) -> None:
        self.root = root
        self._alive = {root}
        self._waiting: list[Stop] = []

    def wait(self, tid: int | None = None) -> Stop:
        """Return the next stop of any thread, or of one.

        The others are always collected too: a leader's end is held back until its threads' are.
        """
        while True:
            for stop in self._waiting:
                if tid in (None, stop.tid):
                    self._waiting.remove(stop)
                    return stop
            stop = Stop(*os.waitpid(-1, _ALL_CHILDREN))
            (self._alive.discard if stop.has_ended else self._alive.add)(stop.tid)
            self._waiting.append(stop)

    def next_stop(self, tid: int) -> Stop:
        """Wait for a thread that is expected to live. Its end is left for ``wait`` to report."""
        stop = self.wait(tid)
        if stop.has_ended:
            self._waiting.append(stop)
            raise ProcessLookupError
        return stop

    def signal(self, number: int, spared: int = 0) -> None:
        for tid in self._alive - {spared}:
            with suppress(ProcessLookupError):
                os.kill(tid, number)

    def end(self) -> None:
        """Kill and collect all that is left."""
        with suppress(ChildProcessError):
            while self._alive:
                self.signal(signal.SIGKILL)
                self.wait()


class Thread:
    """A traced thread. All but its memory needs it to be stopped."""

    def __init__(self, family: Family, tid: int) -> None:
        self.family, self.tid = family, tid

    def request(self, request: int, address: int = 0, data: object = 0) -> None:
        pointer = data if isinstance(data, int) else ctypes.byref(data)  # type: ignore[arg-type]
        if libc.ptrace(request, self.tid, address, pointer) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def resume(self, how: int = CONTINUE, signal: int = 0) -> None:
        self.request(how, 0, signal)

    def run(self, how: int) -> Stop:
        self.resume(how)
        return self.family.next_stop(self.tid)

    def event_message(self) -> int:
        return self._words(_GET_MESSAGE, 1)[0]

    def fault_address(self) -> int:
        return self._words(_GET_SIGNAL, 16)[2]

    def rseq(self) -> tuple[int, int, int] | None:
        """Return the address, size and signature of the restartable sequence area."""
        try:
            address, rest, _ = self._words(_GET_RSEQ, 3, 24)
        except OSError:  # The request came with Linux 5.13.
            return None
        return (address, rest & 0xFFFFFFFF, rest >> 32) if address else None

    def block_signals(self, mask: int) -> int:
        """Set the signal mask, and return the one before."""
        (before,) = self._words(_GET_MASK, 1, 8)
        self.request(_SET_MASK, 8, ctypes.c_uint64(mask))
        return before

    def read(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.tid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), size, address)

    def read_word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def write(self, address: int, data: bytes) -> None:
        """Write to the process's own copy of its memory, whatever its protection."""
        with open(f"/proc/{self.tid}/mem", "r+b", 0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def regions(self) -> list[Region]:
        with open(f"/proc/{self.tid}/maps", "rb") as file:
            rows = [os.fsdecode(row).rstrip("\n").split(maxsplit=5) for row in file]
        if not rows:
            raise ProcessLookupError
        return [
            Region(int(start, 16), int(end, 16), row[1], int(row[2], 16), int(row[4]), path)
            for row in rows
            for start, end, path in [(*row[0].split("-"), "".join(row[5:]))]
        ]

    def _words(self, request: int, count: int, address: int = 0) -> list[int]:
        words = (ctypes.c_uint64 * count)()
        self.request(request, address, words)
        return list(words)


@contextmanager
def started(
    command: Sequence[str], environment: Mapping[str, str], stdout: int
) -> Iterator[Family]:
    """Start a command, whose first stop is its exec. Nothing of it outlives the block."""
    path = find_program(command[0])
    gate, opener = os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(opener)
            if os.read(gate, 1):
                _become(path, command, environment, stdout)
        finally:
            os._exit(127)
    family = Family(pid)
    try:
        try:
            Thread(family, pid).request(_SEIZE, 0, _OPTIONS)
        except OSError as error:
            raise HotlensError(
                f"this system does not let a process trace its own child ({error.strerror}); set "
                "kernel.yama.ptrace_scope to 1 or less, or start the container with SYS_PTRACE"
            ) from None
        os.write(opener, b"\0")
        yield family
    finally:
        os.close(gate)
        os.close(opener)
        family.end()


def _become(path: str, command: Sequence[str], environment: Mapping[str, str], stdout: int) -> None:
    # The same addresses in every run make call N of one run the call N of the next.
    libc.personality(libc.personality(0xFFFFFFFF) | _NO_RANDOMISATION)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.dup2(stdout, 1)
    os.execve(path, list(command), environment)
