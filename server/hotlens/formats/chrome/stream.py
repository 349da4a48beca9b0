"""A trace's events, read a block at a time however large, unfinished or sloppy its JSON is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, TextIO

import msgspec
from msgspec import Struct, field

from hotlens.formats._json import json_start, passed_over
from hotlens.model import limits
from hotlens.model.problems import Problem

_BLOCK_CHARACTERS = 1 << 18
_INVALID = (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError)
_BETWEEN = re.compile(r"[\s,]*")
_BOUNDARY = re.compile(r"\}\s*(?:,\s*(?=\{)|(?=\]\s*(?:,\s*\"|\}?\s*$)))")
_NAME = re.compile(r'\A((?>.*?"name"\s*:\s*(?=")))"(.*?)"(?=\s*,\s*"[\w ]+"\s*:|\s*\})', re.S)
_ESCAPE = re.compile(r'\\(["\\/]|u[0-9a-fA-F]{4})?')
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_LENIENT = json.JSONDecoder(parse_float=Decimal, strict=False)


class Arguments(Struct, gc=False):
    name: Any = None
    file: Any = None
    filename: Any = None
    url: Any = None
    line: Any = None
    correlation: Any = None
    call_stack: Any = field(default=None, name="Call stack")
    #: Only clang's sums have this.
    average: Any = field(default=None, name="avg ms")
    #: Large in a browser's events, and only decoded for V8's profiles.
    data: msgspec.Raw = msgspec.Raw(b"")


class Event(Struct, gc=False):
    ph: str = ""
    name: str | int | None = ""
    cat: str | None = ""
    #: A table library may have turned these into floats.
    pid: int | float | str | None = 0
    tid: int | float | str | None = 0
    #: Microseconds. A float would lose the nanoseconds of a time since 1970.
    ts: Decimal | None = None
    dur: Decimal | None = None
    id: Any = None
    id2: Any = None
    args: Arguments | list[Any] | str | None = None


#: Stands for an event that could not be read.
DAMAGED = Event()
_EVENTS = msgspec.json.Decoder(list[Event])


class Stream:
    def __init__(self, file: TextIO) -> None:
        #: The other members of the outer object; complete once the events are read.
        self.members: dict[str, Any] = {}
        self.is_cut = False
        #: Set if a bare array lacks its bracket, which is legal.
        self.is_open = False
        #: About the text around the JSON.
        self.problems: list[Problem] = []
        self._file, self._text, self._at = file, "", 0

    def blocks(self) -> Iterator[list[Event]]:
        try:
            self._fill()
            self._at = json_start(self._text)
            self.problems += passed_over(self._text[: self._at], "above")
            if self._take("["):
                yield from self._events()
                self.is_open = not self._take("]")
            else:
                yield from self._object()
            self._next()
            self.problems += passed_over(self._text[self._at :], "below")
        except _INVALID:
            self.is_cut = True

    def _object(self) -> Iterator[list[Event]]:
        self._take("{")
        while not self._take("}"):
            key = self._value()
            if self._take(":") and key == "traceEvents" and self._take("["):
                yield from self._events()
                self._take("]")
            else:
                self.members[str(key)] = self._value()

    def _events(self) -> Iterator[list[Event]]:
        while self._next() not in ("]", ""):
            if len(self._text) - self._at < _BLOCK_CHARACTERS:
                self._fill()
            yield self._whole_block() or self._one_by_one()

    def _whole_block(self) -> list[Event]:
        """Guess where the block's last event ends. Only a right guess gives valid JSON."""
        ends = [found.start() + 1 for found in _BOUNDARY.finditer(self._text, self._tail())]
        for end in reversed(ends[-3:]):
            with suppress(*_INVALID):
                events = _EVENTS.decode(f"[{self._text[self._at : end]}]")
                self._at = end
                return events
        return []

    def _tail(self) -> int:
        return max(self._at, len(self._text) - (1 << 13))

    def _one_by_one(self) -> list[Event]:
        events: list[Event] = []
        text = self._text
        while self._next() not in ("]", "") and (self._text is text or not events):
            try:
                value = self._value()
            except _INVALID:
                if not (boundary := _BOUNDARY.search(self._text, self._at)):
                    self.is_cut, self._at = True, len(self._text)
                    break
                value = _mended(self._text[self._at : boundary.start() + 1])
                self._at = boundary.end()
            try:
                events.append(_event(value))
            except _INVALID:
                events.append(DAMAGED)
        return events

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = _LENIENT.raw_decode(self._text, self._at)
                if end < len(self._text) or not self._fill():
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                is_short = error.pos > len(self._text) - 8 or error.msg.startswith("Unterminated")
                if not (is_short and self._fill()):
                    raise

    def _take(self, character: str) -> bool:
        is_there = self._next() == character
        self._at += is_there
        return is_there

    def _next(self) -> str:
        """Skip spaces and commas, and return the next character, or nothing at the end."""
        while True:
            self._at = _BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _fill(self) -> bool:
        """Read at least as much again as is pending, so that a long value takes linear time."""
        pending = len(self._text) - self._at
        if pending > limits.WHOLE_BYTES >> 3:
            raise ValueError("a value is too long")
        if more := self._file.read(max(pending, _BLOCK_CHARACTERS)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _event(value: Any) -> Event:
    match value:
        case {"args": {"data": data} as args}:
            args["data"] = msgspec.Raw(_ENCODER.encode(data) if value.get("ph") == "P" else b"")
    return msgspec.convert(value, Event)


def _mended(text: str) -> Any:
    """Parse an event as some versions of PyTorch write it: with raw quotes and backslashes."""
    with_name = _NAME.sub(lambda found: found[1] + json.dumps(found[2]), text, 1)
    for attempt in (with_name, _ESCAPE.sub(lambda found: found[0] if found[1] else r"\\", text)):
        with suppress(*_INVALID):
            return _LENIENT.decode(attempt)
    return None
