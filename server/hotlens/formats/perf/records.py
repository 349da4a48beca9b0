"""Splitting a stream into records, a batch at a time, with no Python step per sample."""

import shutil
import struct
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hotlens.formats._input import check_unpacked, open_bytes, zstd
from hotlens.model.problems import Problem

#: Small enough for a batch's columns to stay in the processor's cache.
BATCH_BYTES = 1 << 20
#: From this size on, stepping over a sample is quicker than searching its words for headers.
_LARGE_SAMPLE = 2048

_SAMPLE, _TRACING_DATA, _FINISHED_ROUND, AUXTRACE = 9, 66, 68, 71
#: The first kind of record of ``perf record -z``, and the one with a length.
COMPRESSED = (81, 83)
#: perf fills a record only with a block that goes on in the next, and may never write that one.
FULL_RECORD = 0xFFF0
_LAST_KIND = 255
#: The decompressor fills this much without growing its buffer.
_PIECE_BYTES = 1 << 15


@dataclass
class Batch:
    data: memoryview
    order: str
    #: The 8-byte word of ``data`` at which each sample starts.
    samples: np.ndarray
    #: The other records: their kind, the word at which they start, and their bytes.
    others: list[tuple[int, int, bytes]]

    def view(self, size: int) -> np.ndarray:
        """Return the data as unsigned integers of ``size`` bytes."""
        return _view(self.data, self.order, size)


def batches(
    pieces: Iterable[bytes], order: str, problems: list[Problem], size: int = BATCH_BYTES
) -> Iterator[Batch]:
    """Yield the records of one file, those inside ``perf record -z``'s zstd stream too."""
    outer, inner = _Splitter(order), _Splitter(order)
    stream, is_full = _Unpacker(size), False
    try:
        for piece in pieces:
            for batch in outer.split([piece]):
                yield batch
                for kind, _, record in batch.others:
                    if kind in COMPRESSED:
                        is_full = len(record) >= FULL_RECORD
                        for unpacked in stream.add(_payload(kind, record, order)):
                            yield from inner.split(unpacked)
        fault = "the file ends inside a record" if outer.is_inside_record else ""
    except _Damage as damage:
        fault = str(damage)
    try:
        yield from inner.split(stream.take())
    except _Damage as damage:
        fault = str(damage)
    if not fault and is_full and inner.is_inside_large_sample:
        cause = "perf -z did not write the end of its last block, which holds a few samples"
        problems.append(Problem(cause, severity="note"))
    elif fault or inner.is_inside_record:
        cause = f"{fault or 'the data ends inside a record'}, so later samples are missing"
        problems.append(Problem(cause, "copy the file again, or record again"))


class _Damage(Exception):
    """The records cannot be followed any further."""


class _Splitter:
    def __init__(self, order: str) -> None:
        self._order = order
        self._header = struct.Struct(order + "I2xH")
        self._rest = b""
        #: What is left of a payload that follows its record.
        self._skip = 0

    @property
    def is_inside_record(self) -> bool:
        return bool(self._rest or self._skip)

    @property
    def is_inside_large_sample(self) -> bool:
        kind, size = self._header.unpack_from(self._rest.ljust(8, b"\0"))
        return bool(kind == _SAMPLE and size >= _LARGE_SAMPLE)

    def split(self, pieces: list[bytes]) -> Iterator[Batch]:
        data = memoryview(b"".join([self._rest, *pieces]))
        pieces.clear()
        self._rest = b""
        while True:
            skipped = min(self._skip, len(data))
            data, self._skip = data[skipped:], self._skip - skipped
            batch, end = self._aligned_records(data)
            if not end:
                break
            yield batch
            data = data[end:]
        if len(data) >= 8 and not self._is_plausible(*self._header.unpack_from(data)):
            raise _Damage("a record is damaged")
        self._rest = bytes(data)

    def _aligned_records(self, data: memoryview) -> tuple[Batch, int]:
        """Take whole records until one leaves the next off the 8-byte grid."""
        at, runs, others = 0, None, []
        samples: list[np.ndarray | list[int]] = [np.empty(0, np.int64)]
        while at + 8 <= len(data) and at % 8 == 0 and not self._skip:
            kind, size = self._header.unpack_from(data, at)
            if at + size > len(data) or not self._is_plausible(kind, size):
                break
            if kind == _SAMPLE and size >= _LARGE_SAMPLE and not runs:
                samples.append([at // 8])
                at += size
                continue
            if kind == _SAMPLE:
                runs = runs or _Runs(data, self._order)
                run, at = runs.starting_at(at)
                samples.append(run)
                continue
            if kind != _FINISHED_ROUND:
                others.append((kind, at // 8, bytes(data[at : at + size])))
            if kind in (_TRACING_DATA, AUXTRACE) and size >= 12 + 4 * (kind == AUXTRACE):
                length = self._order + ("Q" if kind == AUXTRACE else "I")
                (self._skip,) = struct.unpack_from(length, data, at + 8)
            at += size
        return Batch(data[:at], self._order, np.concatenate(samples), others), at

    @staticmethod
    def _is_plausible(kind: int, size: int) -> bool:
        return size >= 8 and 0 < kind <= _LAST_KIND and (kind != _SAMPLE or size % 8 == 0)


class _Runs:
    """Every word that looks like a sample's header, and where one does not lead to the next."""

    def __init__(self, data: memoryview, order: str) -> None:
        kinds = _view(data, order, 4)[: len(data) // 8 * 2 : 2]
        starts = np.flatnonzero(kinds == _SAMPLE)
        sizes = _view(data, order, 2)[4 * starts + 3]
        ends = starts + (sizes >> 3)
        is_whole = (sizes >= 8) & (sizes & 7 == 0) & (ends <= len(kinds))
        self._starts, self._ends = starts[is_whole], ends[is_whole]
        self._lasts = np.flatnonzero(self._ends[:-1] != self._starts[1:]).tolist()
        self._lasts.append(len(self._starts) - 1)

    def starting_at(self, offset: int) -> tuple[np.ndarray, int]:
        """Return the unbroken run of samples from a true one on, and the offset after it."""
        first = int(self._starts.searchsorted(offset // 8))
        last = self._lasts[bisect_left(self._lasts, first)]
        return self._starts[first : last + 1], 8 * int(self._ends[last])


class _Unpacker:
    """The payloads of a file form one zstd stream, which perf never finishes."""

    def __init__(self, batch_bytes: int) -> None:
        self._stream, self._batch_bytes = zstd.ZstdDecompressor(), batch_bytes
        self._unpacked: list[bytes] = []
        self._size = self._stored = self._held = 0

    def add(self, payload: bytes) -> Iterator[list[bytes]]:
        self._stored += len(payload)
        while payload or not (self._stream.needs_input or self._stream.eof):
            if self._stream.eof:
                self._stream = zstd.ZstdDecompressor()
            try:
                self._unpacked.append(self._stream.decompress(payload, _PIECE_BYTES))
            except zstd.ZstdError as error:
                raise _Damage("the compressed data is damaged") from error
            payload = self._stream.unused_data
            self._held += len(self._unpacked[-1])
            if self._held >= self._batch_bytes:
                yield self.take()

    def take(self) -> list[bytes]:
        self._size += self._held
        unpacked, self._unpacked, self._held = self._unpacked, [], 0
        check_unpacked(self._size, self._stored)
        return unpacked


def _payload(kind: int, record: bytes, order: str) -> bytes:
    if kind == COMPRESSED[0] or len(record) < 16:
        return record[8:]
    return record[16 : 16 + struct.unpack_from(order + "Q", record, 8)[0]]


def _view(data: memoryview, order: str, size: int) -> np.ndarray:
    return np.frombuffer(data, f"{order}u{size}", len(data) // size)


@contextmanager
def open_seekable(path: str, problems: list[Problem]) -> Iterator[BinaryIO]:
    """A file's tables follow its records, so a compressed one is unpacked first."""
    with open_bytes(path, problems) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy
