"""Following a command through its threads, forks, execs and plug-ins, to keep a function hooked."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from hotlens.binary.elf import Elf
from hotlens.model.problems import HotlensError
from hotlens.workflows.tracing import ptrace
from hotlens.workflows.tracing.events import has_counters
from hotlens.workflows.tracing.functions import (
    Function,
    FunctionFinder,
    loaded_binaries,
    symbols_named,
)
from hotlens.workflows.tracing.ptrace import Family, Stop
from hotlens.workflows.tracing.x86_64.buffer import CallBuffer, WantedCall
from hotlens.workflows.tracing.x86_64.cpu import BREAKPOINT, Cpu
from hotlens.workflows.tracing.x86_64.hooks import Hooks

#: The loader calls this empty function, for debuggers, whenever it has added or removed a library.
_LOADER_EVENT = "_dl_debug_state"
#: Left free between the heap and a program that is not position-independent.
_ROOM_TO_GROW = 64 << 20
_BIRTHS = (ptrace.EVENT_FORK, ptrace.EVENT_VFORK, ptrace.EVENT_CLONE)


@dataclass(frozen=True)
class Subject:
    """A function in a command."""

    function: str
    command: Sequence[str]
    #: The path or name of the only binary to look in.
    module: str | None = None
    #: The descriptor that the command's output goes to.
    stdout: int = 1
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)


@dataclass
class _Member:
    """A thread of the command."""

    cpu: Cpu
    number: int
    #: None before the first exec, and in a program for another processor.
    hooks: Hooks | None = None
    block: int | None = None
    loader_event: int | None = None


class Tracer:
    def __init__(self, family: Family, subject: Subject, buffer: CallBuffer) -> None:
        self.family, self.buffer = family, buffer
        self.has_counters = has_counters()
        #: The id of each thread, in order of creation.
        self.tids = [family.root]
        #: As a shell reports it.
        self.status = 0
        self.notes: dict[str, None] = {}
        self._subject = subject
        self._finder = FunctionFinder(subject.function, subject.module)
        self._members = {family.root: _Member(Cpu(family, family.root), 0)}
        #: Threads that stopped before their creator said that they exist.
        self._early: set[int] = set()
        self._has_started = False

    @property
    def function(self) -> Function:
        if not self._has_started:
            raise HotlensError(f"{self._subject.command[0]} could not be started on this machine")
        if not self._finder.function:
            raise HotlensError(self._finder.why_missing())
        return self._finder.function

    def run(self) -> tuple[Cpu, Hooks] | None:
        """Run to the wanted call and return its thread, or until every process has ended."""
        while self._members:
            stop = self.family.wait()
            member = self._members.get(stop.tid)
            if stop.has_ended:
                self._bury(stop.tid)
                if stop.tid == self.family.root:
                    code = os.waitstatus_to_exitcode(stop.status)
                    self.status = code if code >= 0 else 128 - code
            elif not member:
                self._early.add(stop.tid)
            else:
                with suppress(ProcessLookupError):  # It was killed meanwhile; its end comes next.
                    is_trap = stop.signal == signal.SIGTRAP and not stop.event
                    if is_trap and member.hooks and member.hooks.is_at_wanted_call(member.cpu):
                        return member.cpu, member.hooks
                    self._handle(member, stop)
        return None

    def _handle(self, member: _Member, stop: Stop) -> None:
        if stop.event in _BIRTHS:
            with suppress(ProcessLookupError):
                self._adopt(member, stop.event)
        elif stop.event == ptrace.EVENT_EXEC:
            self._enter_program(member)
        elif stop.event == ptrace.EVENT_STOP and stop.signal != signal.SIGTRAP:
            return member.cpu.resume(ptrace.LISTEN)  # Job control: it stays stopped.
        elif not stop.event and not self._is_own_signal(member, stop.signal):
            return member.cpu.resume(signal=stop.signal)
        return member.cpu.resume()

    def _is_own_signal(self, member: _Member, number: int) -> bool:
        """Deal with a signal that tracing caused, and say whether it was one."""
        cpu, hooks = member.cpu, member.hooks
        if not hooks or number != signal.SIGTRAP:
            return bool(hooks and number == signal.SIGSEGV and hooks.handle_fault(cpu))
        if cpu.registers.pc - len(BREAKPOINT) != member.loader_event:
            return hooks.handle_breakpoint(cpu)
        cpu.leave_function()
        self._hook_new_binaries(cpu, hooks)
        return True

    def _adopt(self, parent: _Member, event: int) -> None:
        tid = parent.cpu.event_message()
        child = replace(parent, cpu=Cpu(self.family, tid), number=len(self.tids), block=None)
        self._members[tid] = child
        self.tids.append(tid)
        if tid not in self._early:
            self.family.next_stop(tid)
        self._early.discard(tid)
        if child.hooks:
            child.hooks = child.hooks.forked() if event == ptrace.EVENT_FORK else child.hooks
            with_counters = self.has_counters and event != ptrace.EVENT_VFORK
            child.block = child.hooks.adopt(child.cpu, child.number, with_counters=with_counters)
        child.cpu.resume()

    def _enter_program(self, member: _Member) -> None:
        cpu, self._has_started = member.cpu, True
        for tid in (cpu.event_message(), cpu.tid):  # A thread that execs takes its leader's id.
            self._bury(tid)
        self._members[cpu.tid] = member
        member.hooks, member.block, member.loader_event, cpu.gate = None, None, None, 0
        cpu.run(ptrace.TO_SYSCALL)
        binaries = loaded_binaries(cpu.regions())
        path = os.readlink(f"/proc/{cpu.tid}/exe")
        program = next((binary for binary in binaries if binary.path == path), None)
        if not program or Elf(path).architecture != "x86-64":
            return
        if not program.bias:  # A later build needs the same addresses, and may need more of them.
            cpu.call("brk", cpu.call("brk", 0) + _ROOM_TO_GROW)
        member.hooks = Hooks(cpu, program, self.buffer)
        member.block = member.hooks.adopt(cpu, member.number, with_counters=self.has_counters)
        for binary in sorted(binaries, key=program.__eq__):  # A static program loads for itself.
            if symbols := symbols_named(binary.path, _LOADER_EVENT):
                member.loader_event = binary.bias + symbols[0].value
                cpu.write(member.loader_event, BREAKPOINT)
                break
        # The loader's private copies of libc's functions must not be taken for the real ones.
        member.hooks.by_binary = {binary: [] for binary in binaries if binary != program}
        self._hook_new_binaries(cpu, member.hooks)

    def _hook_new_binaries(self, cpu: Cpu, hooks: Hooks) -> None:
        known, hooks.by_binary = hooks.by_binary, {}
        for binary in loaded_binaries(cpu.regions()):
            if binary not in known:
                entries = self._finder.entries(binary.path)
                known[binary] = [hooks.hook(cpu, binary.bias + e.value, e.size) for e in entries]
            hooks.by_binary[binary] = known[binary]
        if any(hook.is_breakpoint for hook in hooks.all()):
            note = "the function has no room for a jump, so each call stopped at a breakpoint"
            self.notes[f"{note}; that slows the program, but is not in the times"] = None
        if hooks.all() and not hooks.can_unwind:
            note = "the program's entry point has no unwind table"
            self.notes[f"{note}, so an exception that leaves the function ends the program"] = None

    def _bury(self, tid: int) -> None:
        if (member := self._members.pop(tid, None)) and member.block is not None:
            self.buffer.close_block(member.block)


@contextmanager
def tracing(subject: Subject, capacity: int, wanted: WantedCall | None = None) -> Iterator[Tracer]:
    """Start a command, to record its first ``capacity`` calls or to stop at one."""
    with (
        closing(CallBuffer(capacity, wanted)) as buffer,
        ptrace.started(subject.command, subject.environment, subject.stdout) as family,
    ):
        yield Tracer(family, subject, buffer)
