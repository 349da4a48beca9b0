"""Reading a profile from `perf inject --jit` through its jitdump.

perf's ELF files lose each function's last line, and take V8's tables at face value.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from hotlens.formats._input import read_bytes
from hotlens.formats.jitdump import v8
from hotlens.formats.jitdump.records import Load
from hotlens.index.jit.addresses import Piece
from hotlens.index.jit.side_files import SideFiles
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, Module, ProcessAddress, Site
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_NAME = re.compile(r"jitted-(\d{1,9})-(\d{1,19})\.so")


class Injected:
    def __init__(self, facts: Facts, lookup: Lookup) -> None:
        self._facts, self._lookup = facts, lookup
        names = cache(lambda module: _NAME.fullmatch(PurePosixPath(module.path).name))
        self._frames = [
            (index, frame, int(name[1]), int(name[2]))
            for index, frame in enumerate(facts.frames)
            if isinstance(frame, FileOffset | ElfAddress) and (name := names(frame.module))
        ]
        self.pids = {pid for _, _, pid, _ in self._frames}

    def bound(
        self, side_files: dict[int, SideFiles]
    ) -> Iterator[tuple[int, ProcessAddress, Piece]]:
        """Yield the frames whose code a jitdump holds. The others stay with perf's files."""
        loads = {
            (pid, load.index): Piece(load.address, len(load.data), load, dump)
            for pid in self.pids
            for dump in side_files[pid].jitdumps
            for load in dump.loads
        }
        images, is_v8_left = cache(self._image), False
        for index, frame, pid, number in self._frames:
            piece = loads.get((pid, number))
            beside = Path(side_files[pid].jitdumps[0].path).parent if piece else None
            image = images(frame.module, beside)
            load = piece.code if piece else None
            start = _code_offset(image, load.data) if isinstance(load, Load) else -1
            if piece and start >= 0:
                at = frame.offset if isinstance(frame, FileOffset) else frame.address
                yield index, ProcessAddress(pid, piece.address + at - start, frame.is_return), piece
            elif (name := re.search(rb"\0(JS:[^\0]+)\0", image)) and (
                function := v8.function(name[1].decode(errors="replace"))
            ):
                reason, is_v8_left = "perf inject's lines for V8 are not reliable", True
                site = Site((function.at(0),), function.name, frame.module.path, unresolved=reason)
                self._facts.frames[index] = site
        if is_v8_left:
            cause = "perf inject's files give wrong lines for Node, so only their names were used"
            remedy = "put the run's jit-PID.dump beside them"
            self._facts.problems.append(Problem(cause, remedy, title="no jitdump"))

    def _image(self, module: Module, beside: Path | None) -> bytes:
        """perf writes its files beside the jitdump."""
        path = beside / PurePosixPath(module.path).name if beside else None
        if not (path and path.is_file()):
            found = self._lookup.binary(module)
            path = Path(found.path) if found else None
        with suppress(HotlensError, OSError):
            return read_bytes(path, []) if path else b""
        return b""


def _code_offset(image: bytes, code: bytes) -> int:
    """The code follows the ELF header, and since perf 6.0 a program header too."""
    has_program_header = image[56:58].strip(b"\0")
    offset = 0x80 if has_program_header else 0x40
    return offset if image.startswith(code, offset) else -1
