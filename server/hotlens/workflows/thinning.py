"""Keeping a long recording small, while perf writes it, without ending the run.

perf's own ``--max-size`` kills the program. Here, each time the samples outgrow the limit, every
second one is dropped and the others weigh double, so that all parts of the run keep their shares.

A file with blocks that span records is written anew too, whole: perf cannot read some of its own.
"""

import math
import mmap
import os
import struct
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hotlens.formats._input import zstd
from hotlens.formats.perf.events import PERIOD, Event
from hotlens.formats.perf.header import Header, read_header
from hotlens.formats.perf.records import BATCH_BYTES, COMPRESSED, FULL_RECORD, batches
from hotlens.formats.perf.samples import split_by_event
from hotlens.model.problems import HotlensError

#: The last bytes of a growing file may be its closing tables, until the header says otherwise.
_TABLE_BYTES = 16 << 20
#: This much fits in a record, whose size has 16 bits, even if it does not compress.
_BLOCK_BYTES = 60_000


class Thinner:
    def __init__(self, path: Path, limit: float) -> None:
        #: One of so many samples is kept.
        self.factor = 1
        self.failure = ""
        self._path, self._limit = path, limit
        self._has_ended = threading.Event()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Watch the file while perf runs, and replace it afterwards if it grew too large."""
        thread = threading.Thread(target=self._follow)
        thread.start()
        try:
            yield
        finally:
            self._has_ended.set()
            thread.join()

    def _follow(self) -> None:
        while not self._has_ended.wait(0.2) and not self._is_large():
            pass
        if not self._path.is_file():
            return
        try:
            with self._path.open("r+b", buffering=0) as file:
                if self._is_large() or _has_spanning_blocks(file):
                    self._replace(file)
        except (OSError, HotlensError) as error:
            self.failure = str(error)

    def _is_large(self) -> bool:
        return self._path.is_file() and self._path.stat().st_size > self._limit

    def _replace(self, file: BinaryIO) -> None:
        header = read_header(file, [])
        is_large = self._is_large()
        if is_large and not all(event.word_of(PERIOD) for event in header.events):
            return
        self.factor, limit = (2, self._limit) if is_large else (1, math.inf)
        kept = _Kept(self._path, header, _start(file, header))
        for records in _thinned(self._pieces(file, header.start), header, lambda: self.factor):
            kept.add(records)
            if kept.size() > limit:
                kept, self.factor = kept.halved(), 2 * self.factor
                # Mappings are all kept, so halving may not help.
                limit = max(limit, kept.size() * 3 // 2)
        kept.finish(file)
        kept.path.replace(self._path)

    def _pieces(self, file: BinaryIO, start: int) -> Iterator[bytes]:
        """Yield the records as perf writes them."""
        at = start
        while True:
            has_ended = self._has_ended.is_set()
            end = os.fstat(file.fileno()).st_size - (0 if has_ended else _TABLE_BYTES)
            if size := _data_size(file):
                end = start + size
            while at < end and (piece := os.pread(file.fileno(), min(end - at, BATCH_BYTES), at)):
                yield piece
                if not has_ended:
                    _free(file, at, len(piece), start)
                at += len(piece)
            if has_ended:
                return
            self._has_ended.wait(0.2)


class _Kept:
    """A compressed perf.data that can be read even if it is never finished."""

    def __init__(self, beside: Path, header: Header, start: bytes) -> None:
        handle, name = tempfile.mkstemp(".part", f"{beside.name}.", beside.parent)
        self.path, self._file = Path(name), os.fdopen(handle, "r+b")
        self._beside, self._header, self._start = beside, header, start
        self._stream = zstd.ZstdCompressor(1)
        self._file.write(start)

    def size(self) -> int:
        return self._file.tell()

    def add(self, records: bytes) -> None:
        for at in range(0, len(records), _BLOCK_BYTES):
            block = self._stream.compress(records[at : at + _BLOCK_BYTES], self._stream.FLUSH_BLOCK)
            self._file.write(struct.pack("=IHH", COMPRESSED[0], 0, 8 + len(block)) + block)

    def halved(self) -> "_Kept":
        smaller = _Kept(self._beside, self._header, self._start)
        with self._file as file:
            file.seek(len(self._start))
            pieces = iter(lambda: file.read(BATCH_BYTES), b"")
            for records in _thinned(pieces, self._header, lambda: 2):
                smaller.add(records)
        self.path.unlink()
        return smaller

    def finish(self, original: BinaryIO) -> None:
        """Copy the closing tables, which name their places in the file."""
        with self._file as file:
            if not (old_size := _data_size(original)):
                return
            start, size = os.pread(original.fileno(), 104, 0), self.size() - len(self._start)
            original.seek(len(self._start) + old_size)
            tables = bytearray(original.read())
            for entry in range(int.from_bytes(start[72:104]).bit_count()):
                (place,) = struct.unpack_from("=Q", tables, 16 * entry)
                struct.pack_into("=Q", tables, 16 * entry, place + size - old_size)
            file.write(tables)
            file.seek(0)
            file.write(start[:48] + struct.pack("=Q", size) + start[56:])


def _thinned(pieces: Iterator[bytes], header: Header, factor: Callable[[], int]) -> Iterator[bytes]:
    """Yield all records but the samples, and one of so many of each event's, weighted up."""
    seen: Counter[Event] = Counter()
    for batch in batches(pieces, header.order, []):
        step, quarters = factor(), batch.view(2)
        records = [(at, record) for kind, at, record in batch.others if kind not in COMPRESSED]
        for event, starts in split_by_event(batch, header):
            period_at = 8 * (event.word_of(PERIOD) or 0)
            for at in starts[-seen[event] % step :: step].tolist():
                sample = bytearray(batch.data[8 * at : 8 * at + int(quarters[4 * at + 3])])
                (period,) = struct.unpack_from("=Q", sample, period_at)
                struct.pack_into("=Q", sample, period_at, period * step)
                records.append((at, bytes(sample)))
            seen[event] += len(starts)
        yield b"".join(record for _, record in sorted(records))


def _has_spanning_blocks(file: BinaryIO) -> bool:
    """Say no for a file that perf did not finish."""
    with suppress(struct.error):
        at, size = struct.unpack("=QQ", os.pread(file.fileno(), 16, 40))
        end = at + size
        while at < end:
            kind, _, size = struct.unpack("=IHH", os.pread(file.fileno(), 8, at))
            if kind in COMPRESSED and size >= FULL_RECORD:
                return True
            at += size or end
    return False


def _start(file: BinaryIO, header: Header) -> bytes:
    """Return what precedes the records, as it is before their size is known."""
    start = os.pread(file.fileno(), header.start, 0)
    return start[:48] + bytes(8) + start[56:]


def _data_size(file: BinaryIO) -> int:
    return int(struct.unpack("=Q", os.pread(file.fileno(), 8, 48))[0])


def _free(file: BinaryIO, at: int, size: int, first: int) -> None:
    """Give the disk back the pages up to the end of a piece, where the file system can."""
    page = mmap.PAGESIZE
    low, high = max(at // page, first // page + 1) * page, (at + size) // page * page
    if low < high:
        with suppress(OSError), mmap.mmap(file.fileno(), high - low, offset=low) as pages:
            pages.madvise(mmap.MADV_REMOVE)
