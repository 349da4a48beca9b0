"""pprof's ``profile.proto``, as Go, gperftools' pprof and many others write it."""

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import product
from typing import IO, TYPE_CHECKING

from hotlens.binary.dwarf.encoding import uleb
from hotlens.formats._input import HEAD_BYTES, make_recording
from hotlens.formats._logs import is_quoting
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_SAMPLE_TYPE, _STRING, _TIME, _PERIOD_TYPE = 1, 6, 9, 11
#: For each of a profile's messages, the last field number and the fields that may have a length.
_MESSAGES = {1: (2, ()), 2: (3, (1, 2, 3)), 3: (10, ()), 4: (5, (4,)), 5: (5, ()), 11: (2, ())}
_NUMBERS = (7, 8, 9, 10, 12, 13, 14, 15)
#: The first line of a heap profile as text, or of Go's goroutines, threads or waits.
LEGACY_TEXT = (
    r"(?m)^(?:heap profile: *\d+: *\d+ *\[ *\d+: *\d+ *\] @ (?P<heap>\w+)(?:/(?P<rate>\d{1,18}))?"
    r"|(?P<counted>goroutine|threadcreate) profile: total \d+"
    r"|--- (?:contention|mutex):\s+cycles/second=(?P<hertz>[1-9]\d{0,17})"
    r"(?:\s+sampling period=\d+)?)"
)
_RAW = r"(?m)^PeriodType: .*\nPeriod: .*\n(?:(?:Time|Duration): .*\n)*Samples:\s"


def legacy_word(data: bytes) -> str:
    """Return numpy's name for the words of gperftools' CPU profile, if this starts one."""
    for order, size in product("<>", "IQ"):
        if len(data) >= 40 and data[0] == 0:
            zero, length, version, period, padding = struct.unpack_from(f"{order}5{size}", data)
            if (zero, length, version, padding) == (0, 3, 0, 0) and 0 < period <= 10**6:
                return f"{order}u{struct.calcsize(order + size)}"
    return ""


def write(facts: "Facts", out: IO[bytes]) -> None:
    """Write located facts as a gzipped profile, with one sample type for each metric."""
    from hotlens.formats.pprof import writer

    writer.write(facts, out)


def _recognise(head: Head) -> bool:
    """There is no magic number: every field in the head must fit the schema."""
    numbers, has_empty_string = [], False
    try:
        for number, value in _fields(head.data):
            if not _fits(number, value):
                return False
            if number == _STRING and _STRING not in numbers:
                has_empty_string = value == b""
            numbers.append(number)
    except ValueError:
        return False
    except IndexError:
        pass
    if _STRING in numbers and not has_empty_string:
        return False
    if _SAMPLE_TYPE in numbers and (has_empty_string or _PERIOD_TYPE in numbers):
        return True
    return len(numbers) > 20 and (_SAMPLE_TYPE in numbers or len(head.data) == HEAD_BYTES)


def _fits(number: int, value: int | bytes) -> bool:
    if isinstance(value, int):
        return number in _NUMBERS
    if number not in _MESSAGES:
        return number in (_STRING, 13)
    last, with_length = _MESSAGES[number]
    try:
        return all(
            n <= last and (isinstance(v, int) or n in with_length) for n, v in _fields(value)
        )
    except IndexError:
        return False


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [make_recording(h.path, "pprof", "cpu", [h.path], _date(h.data)) for h in heads]


def _date(data: bytes) -> float:
    try:
        return next((v / 1e9 for n, v in _fields(data) if n == _TIME and isinstance(v, int)), 0.0)
    except IndexError:
        return 0.0


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield the fields of a message's start, which the protobuf library cannot do."""
    at = 0
    while at < len(data):
        tag, at = uleb(data, at)
        if tag < 8 or tag & 7 not in (0, 2):
            raise ValueError
        value, at = uleb(data, at)
        if tag & 7 == 0:
            yield tag >> 3, value
            continue
        at += value
        if at > len(data):
            raise IndexError
        yield tag >> 3, data[at - value : at]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.pprof.reader import read

    return read(recording.path, lookup, is_text=recording.format == "pprof-raw")


def _is_raw(head: Head) -> bool:
    found = "PeriodType: " in head.text and re.search(_RAW, head.text[:4000])
    return bool(found and not is_quoting(head.text[: found.start()]))


def _is_legacy(head: Head) -> bool:
    if " profile: " not in (start := head.text[:1000]) and "cycles/second=" not in start:
        return bool(legacy_word(head.data))
    found = re.search(LEGACY_TEXT, start)
    return bool(found and start.count("\n", 0, found.start()) < 5 and not is_quoting(start))


def _read_legacy(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.pprof.legacy import read

    return read(recording.path)


FORMATS = [
    Format("pprof", "cpu", _recognise, _read, _group, ("*.pprof",), is_weak=True, revision=2),
    Format("pprof-raw", "cpu", _is_raw, _read),
    Format("pprof-legacy", "cpu", _is_legacy, _read_legacy),
]
