"""The lines of a callgrind file, as rows of costs."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hotlens.model.metrics import counted
from hotlens.model.problems import Problem

_ID_SPACES = {
    **dict.fromkeys(("fl", "fi", "fe", "cfi", "cfl", "jfi"), "file"),
    **dict.fromkeys(("fn", "cfn", "jfn"), "function"),
    **dict.fromkeys(("ob", "cob"), "object"),
}
_KEY = re.compile(r"([a-z]+)([=:])\s*(.*)")
_NAME = re.compile(r"(\(\d+\))?\s*(.*)")
_COST_START = frozenset("0123456789+-*")
_MOST_EVENTS, _LONGEST_NUMBER = 256, 40


class Function(NamedTuple):
    object: str
    file: str
    #: With the ``'2`` that marks deeper levels of a recursion.
    name: str


class Place(NamedTuple):
    function: Function
    file: str
    line: int
    #: 0 if the profile has no instructions.
    address: int


@dataclass
class Rows:
    places: list[Place] = field(default_factory=list)
    #: Only for calls.
    callees: list[Function] = field(default_factory=list)
    #: For each row in turn, one value per event.
    costs: "array[int]" = field(default_factory=lambda: array("q"))


@dataclass
class Part:
    """What follows one ``events:`` line."""

    events: list[str]
    thread: int | None
    #: 0 if the file does not say.
    process: int
    command: str
    own: Rows = field(default_factory=Rows)
    calls: Rows = field(default_factory=Rows)
    #: The sums that the writer gives at the end.
    totals: list[int] | None = None

    def table(self, rows: Rows) -> np.ndarray:
        """Return a view of the costs, with a column per event."""
        return np.frombuffer(rows.costs, np.int64).reshape(-1, len(self.events))

    def edges(self) -> list[tuple[Place, Function]]:
        """Return the site and the callee of each row of calls."""
        return list(zip(self.calls.places, self.calls.callees, strict=True))


class Parser:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.header: dict[str, str] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._function, self._file = Function("", "", ""), ""
        self._object = self._function_file = ""
        self._callee: dict[str, str] = {}
        self._is_call = False
        self._position = {"line": 0}
        self._unread: list[int] = []

    def parse(self, lines: Iterable[str]) -> None:
        for number, line in enumerate(lines, 1):
            if not line.endswith("\n") and self._has_totals() and line[0] in _COST_START:
                continue  # The line may be cut. If it is, the totals are missed too.
            try:
                if line[0] in _COST_START:
                    self._add_costs(line.split())
                elif found := _KEY.match(line):
                    add = self._add_name if found[2] == "=" else self._add_header
                    add(found[1], found[3].strip())
                elif line.strip() and not line.startswith("#"):
                    raise ValueError
            except (ValueError, LookupError, OverflowError):
                self._unread += [number] if self.parts else []

    def problems(self) -> list[Problem]:
        problems = []
        if self._unread:
            cause = (
                f"could not read {counted(len(self._unread), 'line')}, from line {self._unread[0]}"
            )
            problems.append(Problem(cause, "copy the file again"))
        if self._has_totals() and self.parts and self.parts[-1].totals is None:
            cause = "it ends before its totals, so costs are missing"
            problems.append(Problem(cause, "wait for valgrind to finish, or copy the file again"))
        return problems

    def _has_totals(self) -> bool:
        creator = self.header.get("creator", "")
        return creator.startswith("callgrind") or (not creator and "desc" in self.header)

    def _add_header(self, key: str, value: str) -> None:
        self.header[key] = value
        if key == "events":
            if not 0 < len(events := value.split()) <= _MOST_EVENTS:
                raise ValueError
            thread, pid = (self.header.get(name, "")[:9] for name in ("thread", "pid"))
            ids = int(thread) if thread.isdecimal() else None, int(pid) if pid.isdecimal() else 0
            self.parts.append(Part(events, *ids, self.header.get("cmd", "")))
        elif key == "positions":
            self._position = dict.fromkeys(value.split(), 0)
        # cachegrind closes with `summary`; others open with one that need not be the sum.
        elif key == "totals" or (
            key == "summary" and "creator" not in self.header and self.parts[-1].own.places
        ):
            self.parts[-1].totals = [_number(word) for word in value.split()]

    def _add_name(self, key: str, value: str) -> None:
        if key == "calls":
            self._is_call = True
        if key not in _ID_SPACES:
            return
        name = self._name(_ID_SPACES[key], value)
        if key == "ob":
            self._object = name
        elif key == "fl":
            self._function_file = self._file = name
        elif key in ("fi", "fe"):
            self._file = name
        elif key == "fn":
            self._function = Function(self._object, self._function_file, name)
            self._file, self._callee = self._function_file, {}
        elif key.startswith("c"):
            self._callee[_ID_SPACES[key]] = name

    def _name(self, space: str, value: str) -> str:
        """``(7) name`` defines a number, and ``(7)`` uses it."""
        found = _NAME.match(value)
        assert found
        id, name = found.groups()
        if id and name:
            self._names[space, id] = name
        elif id:
            name = self._names.get((space, id), "")
        return "" if name == "???" else name

    def _add_costs(self, words: list[str]) -> None:
        part, position = self.parts[-1], self._position
        is_call, self._is_call = self._is_call, False
        for column, word in zip(position, words, strict=False):
            if word != "*":
                position[column] = _number(word) + (position[column] if word[0] in "+-" else 0)
        n_missing = len(position) + len(part.events) - len(words)
        if n_missing < 0:
            raise ValueError
        if n_missing >= len(part.events) and not is_call:  # Where a jump starts.
            return
        costs = array("q", map(_number, words[len(position) :]))
        costs.extend([0] * (len(part.events) - len(costs)))
        rows = part.calls if is_call else part.own
        rows.costs += costs
        line, address = position.get("line", 0), position.get("instr", 0)
        rows.places.append(Place(self._function, self._file, line, address))
        if is_call:
            callee, name = self._callee, self._callee.get("function", "")
            object, file = callee.get("object", self._object), callee.get("file", self._file)
            rows.callees.append(Function(object, file, name))
            self._callee = {"function": name}


def _number(word: str) -> int:
    if len(word) > _LONGEST_NUMBER:
        raise ValueError
    return int(word, 16) if "x" in word else 0 if word == "." else int(word)
