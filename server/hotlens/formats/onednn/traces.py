"""OpenVINO's emitter traces: the C++ call stack that emitted each instruction."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from hotlens.binary.program import Program
from hotlens.formats._input import read_lines
from hotlens.model.frames import Module, SourceLine
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_LINE = re.compile(r"[ \t]*(?:0x)?([0-9a-fA-F]{1,8}):\s*")
#: A module's path may hold commas and brackets, so only the address ends a frame.
_FRAME_END = re.compile(r"\[0x([0-9a-fA-F]{1,16})\]\s*(?:,|$)", re.IGNORECASE)
_PLACE = re.compile(r"([^()]*?)(?:([-+])(?:0x)?([0-9a-fA-F]{1,16}))?\)")
_DEPTH = 6
_PAGE = 4096


class _Frame(NamedTuple):
    """One string of glibc's ``backtrace_symbols``: a return address."""

    module: str
    symbol: str
    #: From the symbol or the module's base; None in an executable that is not position-independent.
    offset: int | None
    runtime_address: int


class Traces:
    """The traces of one folder. Each distinct stack and address is looked up once."""

    def __init__(self, problems: list[Problem]) -> None:
        self._problems = problems
        self._ids: dict[str, int] = {}
        self._recorded: list[tuple[_Frame, ...]] = []
        #: By the ids that ``read`` returns; filled by ``resolve``.
        self.stacks: list[tuple[SourceLine, ...]] = []
        self.architecture = ""

    def read(self, path: str) -> dict[int, int]:
        """Return a file's stack ids by offset."""
        found: dict[int, int] = {}
        skipped = 0
        for line in read_lines(path, self._problems):
            start = _LINE.match(line)
            stack = self._intern(line[start.end() :]) if start else -1
            if start and stack >= 0:
                found.setdefault(int(start[1], 16), stack)
            else:
                skipped += bool(line.strip())
        if skipped:
            cause = f"{Path(path).name}: skipped {counted(skipped, 'cut or garbled line')}"
            self._problems.append(Problem(cause, "copy the traces again"))
        return found

    def resolve(self, folder: Path, lookup: Lookup) -> None:
        by_module: dict[str, set[_Frame]] = defaultdict(set)
        for stack in self._recorded:
            for frame in stack:
                by_module[frame.module].add(frame)
        lines: dict[_Frame, tuple[SourceLine, ...]] = {}
        for module, frames in by_module.items():
            lookup.progress(f"Looking up emitters in {Path(module).name}")
            try:
                lines |= self._look_up(_module_path(module, folder), frames, lookup)
            except HotlensError as error:
                self._problems.append(Problem(f"{module}: {error}", file=module))
        for stack in self._recorded:
            resolved: list[SourceLine] = []
            for frame in stack:
                if frame not in lines:  # Its callers must not be taken for the emitter.
                    break
                resolved += lines[frame]
            self.stacks.append(tuple(resolved))

    def _intern(self, text: str) -> int:
        if text not in self._ids:
            frames = _parse_frames(text)
            self._ids[text] = len(self._recorded) if frames else -1
            if frames:
                # A second call of the hook at one offset appends a stack of its own.
                self._recorded.append(frames if len(frames) % _DEPTH else frames[:_DEPTH])
        return self._ids[text]

    def _look_up(
        self, path: str, frames: set[_Frame], lookup: Lookup
    ) -> dict[_Frame, tuple[SourceLine, ...]]:
        found = lookup.binary(Module(path)) if path else None
        if found is None:
            return {}
        program = Program(found)
        self.architecture = self.architecture or program.architecture
        if found.debug_path is None:
            return {}
        addresses = {frame: _file_address(frame, program) for frame in frames}
        distinct = sorted(set(addresses.values()))
        lines = program.lines_at([address - 1 for address in distinct])
        by_address = dict(zip(distinct, lines, strict=True))
        return {frame: by_address[address] for frame, address in addresses.items()}


def _parse_frames(text: str) -> tuple[_Frame, ...]:
    """Return no frames if the line is cut or garbled."""
    *parts, rest = _FRAME_END.split(text.strip().removeprefix(","))
    if rest:
        return ()
    frames = []
    for name, address in zip(parts[::2], parts[1::2], strict=True):
        module, bracket, place = name.strip().rpartition("(")
        if bracket and len(place) < 1 << 16 and (match := _PLACE.fullmatch(place)):
            offset = int(match[2] + match[3], 16) if match[2] else None
            frames.append(_Frame(module, match[1], offset, int(address, 16)))
        else:
            frames.append(_Frame(name.strip(), "", None, int(address, 16)))
    return tuple(frames)


def _module_path(module: str, folder: Path) -> str:
    """The program is named by its ``argv[0]``, relative to the folder that it dumped into."""
    beside = os.path.normpath(folder / module)
    return beside if module and os.path.isfile(beside) else module


def _file_address(frame: _Frame, program: Program) -> int:
    """Traces hold no build id, so check that the address can be a return address of this file."""
    if frame.symbol:
        symbols = program.symbols_named(frame.symbol)
        addresses = [symbol.address + (frame.offset or 0) for symbol in symbols]
    else:
        addresses = [frame.runtime_address if frame.offset is None else frame.offset]
    for address in addresses:
        if (frame.runtime_address - address) % _PAGE == 0 and _follows_call(program, address):
            return address
    raise HotlensError(
        "it was rebuilt after the traces were written, so its lines would be wrong; "
        "run the program again, or restore that build"
    )


def _follows_call(program: Program, address: int) -> bool:
    before = program.read(address - 7, 7) if address >= 7 else b""
    if len(before) < 7:
        return False
    if program.architecture == "aarch64":
        word = int.from_bytes(before[3:], "little")
        return word >> 26 == 0x25 or word & 0xFEFFF000 == 0xD63F0000  # bl; blr and its PAC forms
    if program.architecture in ("x86-64", "x86"):
        # An indirect call is FF /2, and 2, 3, 4, 6 or 7 bytes long from its opcode on.
        indirect = (before[-n] == 0xFF and before[1 - n] >> 3 & 7 == 2 for n in (2, 3, 4, 6, 7))
        return before[-5] == 0xE8 or any(indirect)
    return True
