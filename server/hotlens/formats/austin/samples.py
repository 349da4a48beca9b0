"""Austin's two spellings of a sample."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from hotlens.model.metrics import counted
from hotlens.model.problems import Problem

#: Function, file and line.
Call = tuple[str, str, int]

_SAMPLE = re.compile(r"P(\d+);T([\da-fx:]+)(?:;(.*))? (-?\d{1,18})(?:,([01]),(-?\d{1,18}))?")
_FRAME = re.compile(r"((?:\w:)?[^:]*):(.*):(\d{1,9})")
(
    _METADATA, _STACK, _FRAME_DEFINITION, _INVALID, _FRAME_REFERENCE, _KERNEL, _GC, _IDLE, _TIME,
    _MEMORY, _STRING, _STRING_REFERENCE, _REPEAT, _TASK_STACK, _TASK_WAITER, _TASK_RUNNING,
) = range(1, 17)  # fmt: skip


@dataclass
class Sample:
    process: int
    thread: str
    #: Outermost first.
    calls: list[Call] = field(default_factory=list)
    microseconds: int = 0
    is_idle: bool = False
    #: The change of the process's memory, in bytes.
    memory: int = 0


def from_text(
    lines: Iterable[str], header: dict[str, str], problems: list[Problem]
) -> Iterator[Sample]:
    call, n_unread = cache(_call), 0
    for line in lines:
        if line.startswith("#"):
            name, _, value = line[1:].partition(":")
            header[name.strip()] = value.strip()
        elif found := _SAMPLE.fullmatch(line.strip()):
            calls = [call(text) for text in (found[3] or "").split(";") if text]
            sample = Sample(int(found[1][:18]), found[2], calls)
            if found[5]:
                header["mode"] = "full"
                sample.is_idle, sample.memory = found[5] == "1", int(found[6])
            elif header.get("mode") == "full":  # mojo2austin 2 keeps only the time.
                header["mode"] = "wall"
            if header.get("mode") == "memory":
                sample.memory = int(found[4])
            else:
                sample.microseconds = int(found[4])
            yield sample
        else:
            n_unread += bool(line.strip())
    if n_unread:
        cause = f"left out {counted(n_unread, 'line')} with no sample"
        problems.append(Problem(cause, "check that the file is whole"))


def from_mojo(data: bytes, header: dict[str, str], problems: list[Problem]) -> Iterator[Sample]:
    try:
        yield from _Mojo(data).samples(header)
    except (LookupError, ValueError):
        problems.append(Problem("it is cut or damaged", "wait for Austin, or copy the file again"))


def _call(text: str) -> Call:
    found = _FRAME.fullmatch(text[:4096])
    return (found[2], found[1], int(found[3])) if found else (text.strip(":"), "<austin>", 0)


class _Mojo:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, len("MOJ")
        self._version = self._number()
        #: By process and key.
        self._strings: dict[tuple[int, int], str] = {}
        self._calls: dict[tuple[int, int], Call] = {}
        self._latest: dict[tuple[int, str], Sample] = {}
        #: How many of the next frames are a suspended task's, and so no part of the sample.
        self._n_suspended = 0

    def samples(self, header: dict[str, str]) -> Iterator[Sample]:
        sample = None
        while self._at < len(self._data):
            event, self._at = self._data[self._at], self._at + 1
            if event == _METADATA:
                name = self._text()
                header[name] = self._text()
            elif event == _STACK:
                if sample:
                    self._latest[sample.process, sample.thread] = sample
                    yield sample
                process = self._number()
                interpreter = self._number() if self._version >= 3 else 0
                sample = Sample(process, f"{interpreter}:{int(self._text(), 16)}")
            elif sample:
                self._add(event, sample)
            else:
                raise ValueError(event)
        if sample:
            yield sample

    def _add(self, event: int, sample: Sample) -> None:
        process = sample.process
        if event == _FRAME_REFERENCE:
            call = self._calls[process, self._number()]
            sample.calls += [] if self._n_suspended else [call]
            self._n_suspended = max(self._n_suspended - 1, 0)
        elif event == _FRAME_DEFINITION:
            key, file, name, line, *_ = [self._number() for _ in range(4 + 3 * (self._version > 1))]
            texts = [self._strings.get((process, at), "") for at in (name, file)]
            self._calls[process, key] = texts[0], texts[1], line
        elif event == _STRING:
            key = self._number()
            self._strings[process, key] = self._text()
        elif event == _TIME:
            sample.microseconds = self._number()
        elif event == _MEMORY:
            sample.memory = self._number()
        elif event == _IDLE:
            sample.is_idle = True
        elif event in (_INVALID, _GC):
            sample.calls.append(_call("GC" if event == _GC else "INVALID"))
        elif event == _KERNEL:
            sample.calls.append((self._text(), "<kernel>", 0))
        elif event == _REPEAT:  # The thread's last Python frames lie under the new native ones.
            before = list(self._latest[process, sample.thread].calls)
            while before and not re.fullmatch(r".*\.py|<(?!austin>|kernel>).*>", before[-1][1]):
                before.pop()
            sample.calls[:0] = before
        elif event == _TASK_STACK:
            *_, self._n_suspended = (self._number() for _ in range(3))
        else:
            for _ in range({_STRING_REFERENCE: 1, _TASK_RUNNING: 1, _TASK_WAITER: 2}[event]):
                self._number()

    def _number(self) -> int:
        """Read a varint whose first byte has six bits of it, and its sign."""
        first = byte = self._data[self._at]
        value, shift, self._at = first & 0x3F, 6, self._at + 1
        while byte & 0x80:
            if shift > 64:
                raise ValueError(value)
            byte, self._at = self._data[self._at], self._at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return -value if first & 0x40 else value

    def _text(self) -> str:
        start, self._at = self._at, self._data.index(0, self._at) + 1
        return self._data[start : self._at - 1].decode(errors="replace")
