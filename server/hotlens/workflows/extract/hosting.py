"""Running new code on captured memory, in an empty process that is given each page on demand."""

import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hotlens.binary.elf import Elf
from hotlens.workflows.extract.allocations import ARENA, Allocations
from hotlens.workflows.extract.benchmark import benchmark_of
from hotlens.workflows.extract.capture import Capture, Fault, Recorder, Refusal
from hotlens.workflows.extract.context import SPARE_SUFFIX
from hotlens.workflows.extract.elf import Segment, executable
from hotlens.workflows.extract.image import Named
from hotlens.workflows.extract.transplant import Builds, Space
from hotlens.workflows.tracing import ptrace
from hotlens.workflows.tracing.ptrace import PAGE, Region
from hotlens.workflows.tracing.x86_64 import driver
from hotlens.workflows.tracing.x86_64.cpu import SYSCALL, Cpu
from hotlens.workflows.tracing.x86_64.driver import State

#: Where the empty process has its only page.
_GATE = 0x400_0000_0000
_NO_RESERVE, _FIXED = 0x4000, 0x10


class Ran(NamedTuple):
    capture: Capture
    #: Empty unless the allocator was stood in for.
    allocations: Allocations


class Host:
    def __init__(self, folder: Path, seconds: float) -> None:
        self._path, self._seconds = folder / "host", seconds
        gate = Segment(".text", _GATE, SYSCALL, "rx")
        self._path.write_bytes(executable(driver.ELF_MACHINE, _GATE, [gate], [], {}))
        self._path.chmod(0o700)

    def run_new(
        self, space: Space, function: Named, allocator: dict[int, str] | None = None
    ) -> Ran:
        """A library's choice among versions of a function is made when the call first needs it."""
        entry, regions = space.entry(function), space.regions()
        while True:
            try:
                return self._run(entry, regions, space.page, allocator)
            except Fault as fault:
                trap = space.trap_at(fault.address)
                if not trap or not trap.resolver:
                    raise Refusal(trap.reason if trap else _explained(fault, space)) from None
                asking = State(entry.registers.changed(rip=trap.resolver), entry.vectors)
                answer = self._run(asking, regions, space.page, None).capture.end.registers.rax
                space.builds.resolved[trap.resolver] = answer

    def run_old(self, builds: Builds, benchmark: Path, allocator: dict[int, str]) -> Ran:
        code = Elf(str(benchmark)).read_at_address
        return self._run(
            builds.capture.entry,
            builds.capture.regions,
            lambda page: code(page, PAGE) or builds.lasting_page(page),
            allocator,
        )

    def _run(
        self,
        entry: State,
        regions: list[Region],
        supply: Callable[[int], bytes | None],
        allocator: dict[int, str] | None,
    ) -> Ran:
        regions, allocations = sorted([*regions, ARENA]), Allocations(allocator)
        with _emptied(self._path) as cpu:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE | _FIXED
            for region in regions:
                cpu.call("mmap", region.start, region.end - region.start, 0, flags, -1, 0)
            if len(entry.vectors) != len(cpu.vectors):
                raise Refusal("was captured on another kind of processor; extract it again here")
            cpu.registers, cpu.vectors = entry.registers.changed(orig_rax=-1), entry.vectors
            recorder = Recorder(
                cpu,
                self._seconds,
                regions,
                lambda page: bytes(PAGE) if ARENA.start <= page < ARENA.end else supply(page),
            )
            recorder.stand_ins = allocations.handlers
            return Ran(recorder.capture(), allocations)


def write_benchmark(capture: Capture, space: Space, path: Path) -> None:
    path.write_bytes(benchmark_of(capture, lambda page, _: space.peek(page) or bytes(PAGE)))
    path.chmod(0o700)


def _explained(fault: Fault, space: Space) -> str:
    region = space.builds.capture.region_of(fault.address)
    if not fault.is_missing or not region:
        return str(fault)
    remedy = "" if space.builds.spare else f" (its {SPARE_SUFFIX} file is missing)"
    return (
        f"needs memory that the capture does not hold{remedy}, at {fault.address:#x} in "
        f"{region.path or 'an anonymous mapping'}; extract the call from the new build"
    )


@contextmanager
def _emptied(host: Path) -> Iterator[Cpu]:
    with ptrace.started([os.fspath(host)], {}, 2) as family:
        cpu = Cpu(family, family.root)
        try:
            family.next_stop(cpu.tid)
        except ProcessLookupError:
            raise Refusal(f"cannot be run: programs do not start from {host.parent}") from None
        cpu.run(ptrace.TO_SYSCALL)
        cpu.gate = _GATE
        for region in cpu.regions():
            if region.start != _GATE and region.path != "[vsyscall]":
                cpu.call("munmap", region.start, region.end - region.start)
        yield cpu
