"""Replaying the emitter tracer's log, to get each kernel's code, address, name and lines."""

import os
import platform
import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hotlens.binary.disassembly import decode
from hotlens.binary.names import short_name
from hotlens.formats.jitdump.own import Origins, Writer, writer_of
from hotlens.formats.jitdump.records import Load, read_jitdump
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.problems import HotlensError
from hotlens.workflows.agents.emitter_stacks import (
    REMEDIES,
    Address,
    Emitted,
    Emitters,
    is_assembler,
)

_Kind = IntEnum("_Kind", "MODULE NEW WRITE BYTES MOVE CUT CODE COPY END FORK", start=0)
_EVENT = struct.Struct("=4I4Q")
#: Events of a thread that follow each other this closely leave it no time of its own.
_BURST_NANOSECONDS = 50_000
#: The same between two writes to one kernel, which a sample's own interrupt may hold up.
_EMITTING_NANOSECONDS = 500_000
#: What the kernel spends on a fault before and after the tracer's handler.
_FAULT_NANOSECONDS = 5_000
_LONGEST_PATCH = 8
_UNTRACED = "its emitters were not traced, to save time; `hotlens status` says how to"

_Stack = tuple[Address, ...]


class _Event(NamedTuple):
    kind: int
    number: int
    thread: int
    began: int
    ended: int
    first: int
    second: int
    data: bytes


@dataclass
class _Kernel:
    number: int
    address: int
    time: int
    allocation: _Stack
    #: It runs elsewhere, as asmjit's do.
    is_copied: bool
    data: bytearray = field(default_factory=bytearray)
    writes: list[tuple[int, _Stack]] = field(default_factory=list)
    copies: list[int] = field(default_factory=list)
    is_cut: bool = False
    last_write: int = 0
    end: int = 1 << 63

    def put(self, offset: int, data: bytes) -> None:
        self.data.extend(bytes(max(offset - len(self.data), 0)))
        self.data[offset : offset + len(data)] = data


def replayed(path: Path, emitters: Emitters, folder: Path) -> Writer:
    """``folder`` has the jitdumps in which a library may have named its kernels itself."""
    pid, events = int(path.stem.partition("-")[2]), list(_events(path))
    kernels, writer = _kernels(events), Writer(pid, platform.machine())
    stacks = {stack for k in kernels for stack in (k.allocation, *(s for _, s in k.writes))}
    emitters.look_up(address for stack in stacks for address in stack)
    emitted, announced = cache(emitters.emitted), _announced(folder, pid)
    held: dict[int, bytes] = {}
    for kernel in sorted(kernels, key=lambda kernel: kernel.last_write):
        address, time, data = kernel.address, kernel.time, bytes(kernel.data)
        if kernel.is_copied:
            # Equal kernels are all found each time; the new one is where none was before.
            fresh = [at for at in kernel.copies if held.get(at) != data] or kernel.copies
            address, time = fresh[0] if fresh else 0, kernel.last_write
            held[address] = data
        if not (address and data):
            continue
        name = f"{_name(kernel, emitters)}.{kernel.number}"
        for load in announced.get(address, ()):
            if kernel.time <= load.time <= kernel.end:
                name, time, data = load.name, load.time + 1, load.data
        origins = Origins(missing=_UNTRACED, untraced=kernel.number)
        if not kernel.is_cut:
            writers = {at: emitted(s) for at, s in kernel.writes if not emitted(s).is_patch}
            code = Code(name=name, kind="jit", architecture="x86-64", data=data)
            decode(code)
            # An instruction is whoever's wrote its first byte; a label's fix-up writes later ones.
            for offset, length in zip(code.offsets, code.lengths, strict=True):
                writers.setdefault(offset, Emitted())
                for inner in range(offset + 1, offset + length):
                    writers.pop(inner, None)
            reasons = Counter(each.missing for each in writers.values() if each.missing)
            origins = Origins(missing=max(reasons, key=reasons.__getitem__, default=""))
            origins.remedy = REMEDIES.get(origins.missing, "")
            origins.set_stacks({at: each.lines for at, each in writers.items()})
        writer.load(name, time, address, data, origins)
    writer.pauses(_pauses(events))
    return writer


def _events(path: Path, until: int = 1 << 64) -> Iterator[_Event]:
    """A forked process starts with all that its parent had."""
    data, at = path.read_bytes(), 0
    while at + _EVENT.size <= len(data):
        kind, size, *fields = _EVENT.unpack_from(data, at)
        at += _EVENT.size + size
        event = _Event._make((kind, *fields, data[at - size : at]))
        if at > len(data) or event.ended > until:
            continue
        if kind == _Kind.FORK:
            with suppress(OSError):
                yield from _events(path.with_name(f"emitters-{event.first}.log"), event.began)
        yield event


def _kernels(events: Sequence[_Event]) -> list[_Kernel]:
    modules: list[tuple[range, int, str]] = []

    @cache
    def place(address: int) -> Address:
        found = ((path, address - bias) for span, bias, path in modules if address in span)
        return next(found, ("", 0))

    @cache
    def stack_of(data: bytes, is_fault: bool) -> _Stack:
        addresses = list(memoryview(data).cast("Q"))
        # A fault's own address is no return address.
        addresses[:1] = [address + is_fault for address in addresses[:1]]
        return tuple(map(place, addresses))

    kernels: list[_Kernel] = []
    live: dict[int, _Kernel] = {}
    for event in events:
        kind, kernel = event.kind, live.get(event.number)
        if kind == _Kind.MODULE:
            bias, path = int.from_bytes(event.data[:8], "little"), os.fsdecode(event.data[8:])
            modules.insert(0, (range(event.first, event.second), bias, path))
            place.cache_clear()
            stack_of.cache_clear()
        elif kind == _Kind.NEW:
            allocation, is_copied = stack_of(event.data, False), event.second == ord("a")
            live[event.number] = _Kernel(
                event.number, event.first, event.began, allocation, is_copied
            )
            kernels.append(live[event.number])
        elif not kernel or kind == _Kind.FORK:
            continue
        elif kind == _Kind.WRITE:
            if not (event.first or kernel.is_copied) and len(kernel.data) > _LONGEST_PATCH:
                kernel.end = event.began  # The generator was reset, and begins another kernel.
                kernel = replace(kernel, time=event.began, data=bytearray(), writes=[], end=1 << 63)
                kernels.append(kernel)
                live[event.number] = kernel
            kernel.put(event.first, bytes([event.second]))
            kernel.writes.append((event.first, stack_of(event.data, True)))
            kernel.last_write = event.ended
        elif kind == _Kind.BYTES:
            # The width of the store is not known, and what follows the code is zeros.
            kernel.put(event.first, event.data[: max(len(event.data.rstrip(b"\0")), 1)])
        elif kind == _Kind.MOVE:
            kernel.address = event.first
        elif kind == _Kind.CUT:
            kernel.is_cut = True
        elif kind == _Kind.CODE:
            # What has changed since the tracer let go of the buffer is not from the logged writes.
            old, new = kernel.data, event.data + bytes(4)
            kernel.writes = [
                w
                for w in kernel.writes
                if kernel.is_cut or old[w[0] : w[0] + 1] == new[w[0] : w[0] + 1]
            ]
            kernel.data = bytearray(new)
        elif kind == _Kind.COPY:
            kernel.copies.append(event.first)
        elif kind == _Kind.END:
            live.pop(event.number).end = event.ended
    return kernels


def _name(kernel: _Kernel, emitters: Emitters) -> str:
    """Name a kernel after the class that was being built, else the function that emitted it."""

    def functions(stack: _Stack) -> list[str]:
        frames: list[SourceLine] = [f for address in stack for f in emitters.frames_at(address)]
        first = next((at for at, frame in enumerate(frames) if is_assembler(frame)), 0)
        return [short_name(f.function) for f in frames[first:] if not is_assembler(f)]

    allocating, classes = functions(kernel.allocation), []
    first, last = (functions(kernel.writes[at][1]) if kernel.writes else [] for at in (0, -1))
    for function in allocating:
        if not re.search(r"\b(\w+)::\1$", function) or function.startswith("std::"):
            break
        classes.append(function)
    # A base class is built before anything is emitted, and an owner after its members.
    if classes:
        return next((each for each in classes if each in first), classes[-1]).rpartition("::")[0]
    shared = [each for each in first if each in last]
    return next(filter(None, [*shared, *allocating]), "kernel")


def _announced(folder: Path, pid: int) -> dict[int, list[Load]]:
    loads: dict[int, list[Load]] = {}
    for path in folder.rglob(f"jit-{pid}*.dump"):
        with suppress(HotlensError, OSError):
            for load in () if writer_of(str(path)) else read_jitdump(str(path)).loads:
                loads.setdefault(load.address, []).append(load)
    return loads


def _pauses(events: Sequence[_Event]) -> Iterator[tuple[int, int, int]]:
    bursts: dict[int, list[list[int]]] = {}
    writing: dict[int, int | None] = {}
    for event in events:
        is_write = event.kind in (_Kind.WRITE, _Kind.BYTES)
        is_same = is_write and event.first and writing.get(event.thread) == event.number
        writing[event.thread] = event.number if is_write else None
        longest = _EMITTING_NANOSECONDS if is_same else _BURST_NANOSECONDS
        own = bursts.setdefault(event.thread, [])
        if own and event.began - own[-1][1] < longest:
            own[-1][1] = event.ended
        else:
            own.append([event.began, event.ended])
    for thread, own in bursts.items():
        yield from ((thread, a - _FAULT_NANOSECONDS, b + _FAULT_NANOSECONDS) for a, b in own)
