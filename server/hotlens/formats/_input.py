"""The one place where a recording's file is opened, decompressed and decoded."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from hotlens.binary.compression import zstd
from hotlens.formats._logs import decorations, undecorated
from hotlens.model import limits
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Head
from hotlens.model.recordings import Kind, Recording

__all__ = [
    "blocks_of",
    "check_unpacked",
    "make_recording",
    "open_bytes",
    "open_text",
    "read_bytes",
    "read_head",
    "read_lines",
    "read_text",
    "text_of",
    "zstd",
]

HEAD_BYTES = 16384
_GZIP = b"\x1f\x8b"
_COMPRESSED = (_GZIP, b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd", b"BZh")
_DECORATED = Problem("a log's timestamps or colours were passed over", severity="note")


@contextmanager
def open_bytes(path: str | Path, problems: list[Problem]) -> Iterator[BinaryIO]:
    """Open a file, through gzip, xz, bzip2 or zstd if need be. Only a plain one can seek.

    A cut or damaged compressed stream ends early, and adds to ``problems``.
    """
    # Opened by descriptor because xopen lets a file's name overrule its content.
    with open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as file:
        if os.fstat(file.fileno()).st_size > limits.STREAM_BYTES:
            raise HotlensError(_too_large(limits.STREAM_BYTES))
        if not file.peek(8).startswith(_COMPRESSED):
            yield file
            return
        from xopen import xopen

        stored = _Stored(file)
        with xopen(cast(BinaryIO, stored), "rb", threads=0) as stream:
            yield io.BufferedReader(_Unpacked(cast(io.BufferedIOBase, stream), stored, problems))


@contextmanager
def open_text(path: str | Path, problems: list[Problem]) -> Iterator[TextIO]:
    """Open UTF-8 or UTF-16 text, with or without a BOM; line ends become ``\\n``.

    A log's timestamps and colours are left out.
    """
    patterns = decorations(text_of(_first_bytes(path)))
    with open_bytes(path, problems) as file:
        text = _decoded(cast("io.BufferedReader", file))
        if patterns:
            problems.append(_DECORATED)
            text = io.TextIOWrapper(io.BufferedReader(_Undecorated(text, patterns)), "utf-8")
        yield text


def read_bytes(path: str | Path, problems: list[Problem]) -> bytes:
    """Return a whole file, decompressed."""
    with open_bytes(path, problems) as file:
        if os.path.getsize(path) > limits.WHOLE_BYTES:
            raise HotlensError(_too_large(limits.WHOLE_BYTES))
        whole = io.BytesIO()
        while piece := file.read(1 << 20):
            if whole.write(piece) and whole.tell() > limits.WHOLE_BYTES:
                raise HotlensError(_too_large(limits.WHOLE_BYTES))
        return whole.getvalue()


def read_text(path: str | Path, problems: list[Problem]) -> str:
    """Return a whole file as ``open_text`` gives it."""
    text = text_of(read_bytes(path, problems))
    patterns = decorations(text[:HEAD_BYTES])
    problems += [_DECORATED] if patterns else []
    return undecorated(text, patterns)


def read_lines(path: str | Path, problems: list[Problem]) -> Iterator[str]:
    """Yield a text file's lines. Each ends in ``\\n``, but for a last one that may be cut."""
    with open_text(path, problems) as file:
        yield from iter(partial(_read_line, file), "")


def blocks_of(file: TextIO, size: int) -> Iterator[str]:
    """Yield about this many characters at a time, ending with a line or with the file."""
    while text := file.read(size):
        yield text + _read_line(file)


def read_head(path: Path) -> Head:
    """Return the first bytes of a file, for recognition."""
    data = _first_bytes(path)
    text = text_of(data)
    return Head(path, data, "" if "\0" in text[:256] else undecorated(text, decorations(text)))


def text_of(data: bytes) -> str:
    """Decode bytes, with ``\\n`` for every line end."""
    return _decoded(io.BufferedReader(io.BytesIO(data))).read()


def check_unpacked(size: int, stored: int, ratio: int = limits.RATIO) -> None:
    """Refuse compressed data that has unpacked to more than the limits allow."""
    if size > limits.STREAM_BYTES:
        raise HotlensError(_too_large(limits.STREAM_BYTES))
    if size > limits.unpacked_bytes(stored, ratio):
        cause = f"it unpacks to more than the limit of {ratio:,} times its size"
        raise HotlensError(f"{cause}; if it is a real recording, save it without compression")


def make_recording(
    path: str | Path,
    format: str,
    kind: Kind,
    files: Iterable[str | Path],
    date: float = 0.0,
    *,
    is_fallback: bool = False,
) -> Recording:
    """Describe a recording; without a date of its own it has its newest file's."""
    names = tuple(sorted(map(str, files)))
    date = date or max(map(_modified, names))
    return Recording(
        path=str(path), format=format, kind=kind, files=names, date=date, is_fallback=is_fallback
    )


def _modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def _first_bytes(path: str | Path) -> bytes:
    with open_bytes(path, []) as file:
        return file.read(HEAD_BYTES)


def _read_line(file: TextIO) -> str:
    line = file.readline(limits.RECORD_CHARACTERS)
    if len(line) == limits.RECORD_CHARACTERS:
        raise HotlensError(f"a line is longer than the limit of {len(line):,} characters")
    return line


def _decoded(file: "io.BufferedReader") -> TextIO:
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "replace")


def _too_large(limit: int) -> str:
    return f"it holds more than the limit of {limit >> 30} GiB; record a shorter run"


class _Stored(io.RawIOBase):
    """Compressed bytes, in pieces small enough to tell how many of them have been used."""

    def __init__(self, file: "io.BufferedReader") -> None:
        self._file = file
        self.ratio = limits.DEFLATE_RATIO if file.peek(2).startswith(_GZIP) else limits.RATIO
        #: Not counting the latest piece.
        self.used = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        return self._file.peek(size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self.used = self._file.tell()
        return self._file.readinto(memoryview(buffer)[: 256 + self.used // 16])


class _Unpacked(io.RawIOBase):
    """A decompressing stream that keeps to the limits and ends where the damage starts."""

    def __init__(self, stream: io.BufferedIOBase, stored: _Stored, problems: list[Problem]) -> None:
        self._stream: io.BufferedIOBase | None = stream
        self._stored, self._problems = stored, problems
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._stream.read1(len(buffer)) if self._stream else b""
        except Exception as error:  # Each of the decompressors that xopen may pick has its own.
            cause = f"the compressed data is cut or damaged after {self._size:,} bytes ({error})"
            self._problems.append(Problem(cause, "copy the file again"))
            self._stream, data = None, b""
        self._size += len(data)
        check_unpacked(self._size, self._stored.used, self._stored.ratio)
        buffer[: len(data)] = data
        return len(data)


class _Undecorated(io.RawIOBase):
    """A text less some patterns, in UTF-8."""

    def __init__(self, text: TextIO, patterns: list[re.Pattern[str]]) -> None:
        blocks = (undecorated(block, patterns).encode() for block in blocks_of(text, 1 << 16))
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        piece, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)
