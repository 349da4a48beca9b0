"""Turning what the hooks in Python and Julia saved into jitdumps and log lines."""

import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hotlens.binary.names import demangle
from hotlens.binary.program import Program
from hotlens.formats._runtimes import julia, numba
from hotlens.formats.jitdump.own import Origins, Stack, Writer
from hotlens.formats.jitdump.records import read_jitdump
from hotlens.formats.onednn.names import LAYER_TIME
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import FoundBinary

_Row = TypeVar("_Row")


def collect(scratch: Path, folder: Path, log: Path) -> list[str]:
    """Write into a recording's folder and its log, and return what went wrong in the hooks."""
    for path in scratch.glob("numba-*.jsonl"):
        _numba(path, scratch / "object.o").save(folder, "numba", time.monotonic_ns())
    for path in scratch.glob("julia-*.txt"):
        _julia(path, folder)
    for path in scratch.glob("openvino-*.jsonl"):
        with log.open("ab") as file:
            for row in _rows(path, tuple[str, int, int]):
                file.write(LAYER_TIME.encode() + msgspec.json.encode(row) + b"\n")
    failures = {row for path in scratch.glob("failure-*.jsonl") for row in _rows(path, str)}
    return [f"a hook failed, so the recording lacks its part ({f})" for f in sorted(failures)]


def _rows(path: Path, type: type[_Row]) -> Iterator[_Row]:
    with path.open("rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError):  # The program was killed as it wrote.
                yield msgspec.json.decode(line, type=type)


def _numba(path: Path, image_path: Path) -> Writer:
    writer = Writer(int(path.stem.partition("-")[2]), platform.machine())
    for start, image, codes in _rows(path, tuple[int, str, list[tuple[str, int, str]]]):
        image_path.unlink(missing_ok=True)
        image_path.write_bytes(bytes.fromhex(image))
        program = Program(FoundBinary(str(image_path), str(image_path), True))
        for name, address, data in codes:
            origins = Origins()
            for code in program.codes(program.symbols_named(name)[:1]):
                stacks = [tuple(map(_numba_line, stack)) for stack in code.stacks] + [()]
                pairs = zip(code.offsets, code.origins, strict=False)
                origins.set_stacks({offset: stacks[origin] for offset, origin in pairs})
                origins.definition = code.definition and _numba_line(code.definition)
            origins.missing = "Numba gives no line for this instruction" * bool(origins.lines)
            writer.load(
                numba.readable(demangle(name)), start, address, bytes.fromhex(data), origins
            )
    return writer


def _numba_line(line: SourceLine) -> SourceLine:
    return replace(line, function=numba.readable(line.function))


def _julia(path: Path, folder: Path) -> None:
    """Replace Julia's jitdump by one with the same loads, their real bytes and their stacks."""
    codes: dict[int, tuple[bytes, dict[int, Stack]]] = {}
    original, pause, address, offset = "", 0, 0, 0
    for line in path.read_text(encoding="utf-8", errors="replace").split("\n"):
        match line.split("\t", 3):
            case ["dump", original]:
                pass
            case ["code", at, data]:
                codes[address := int(at)] = bytes.fromhex(data), {}
            case ["row", at]:
                codes[address][1][offset := int(at) - address] = ()
            case ["frame", number, function, file]:
                codes[address][1][offset] += (julia.line(file, int(number), function),)
            case ["pause", start]:
                pause = int(start)
    if not pause or not Path(original).is_relative_to(folder.resolve()):
        return
    dump, end = read_jitdump(original), time.monotonic_ns()
    writer = Writer(dump.pid, platform.machine())
    for load in dump.loads:
        if load.time < pause and load.address in codes:
            code, stacks = codes[load.address]
            origins = Origins(missing="Julia gives no line for this instruction")
            origins.set_stacks(stacks)
            origins.definition = next(iter(stacks.get(0, ())[-1:]), None)
            writer.load(load.name, load.time, load.address, code, origins)
    writer.pauses([(dump.pid, pause, end)])
    writer.save(folder, "julia", end)
    Path(original).unlink()
    for parent in Path(original).parents[:3]:
        with suppress(OSError):
            parent.rmdir()
