"""V8's names for code, and which script a position in optimised code belongs to.

V8 gives code that was inlined from another script that script's line and column under the
outer script's name. Two kinds of evidence tell such positions apart: baseline code inlines
nothing, so its positions are its own script's; and the source says where a token can start.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hotlens.formats._javascript import Script
from hotlens.formats._profiles import path_of
from hotlens.model.frames import SourceLine

#: An ``o`` marks code that was entered from a running loop, since V8 14.
_NAME = re.compile(
    r"(?:JS|LazyCompile|Function|Script|Eval):(?:o(?=[*+]))?([~^*+]?)'*(.*?):(\d{1,9})(?::(\d{1,9}))?"
)
_SCRIPT_START = re.compile(r" (?=/|file:|node:|[A-Za-z]:\\)")
_RUNTIME = ("Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "RegExp", "LoadIC:", "StoreIC:")


class Entry(NamedTuple):
    """A row of a debug record."""

    offset: int
    line: int
    column: int
    #: Empty where the name in the record cannot be trusted.
    file: str


class Function(NamedTuple):
    name: str
    #: A path, a ``file://`` URL or ``node:...``.
    script: str
    line: int
    column: int
    #: Other tiers' line tables hold bytecode offsets in place of addresses.
    is_optimised: bool

    def at(self, line: int) -> SourceLine:
        return SourceLine(path_of(self.script), line, self.name or "(anonymous)", self.line)


def function(name: str) -> Function | None:
    """Parse a name such as ``JS:*sieve /src/main.js:6:15``."""
    match = _NAME.fullmatch(name)
    if not match or " " not in match[2]:
        return None
    parts = _SCRIPT_START.split(match[2], maxsplit=1)
    own_name, script = parts if len(parts) == 2 else match[2].rsplit(" ", 1)
    return Function(own_name, script, int(match[3]), int(match[4] or 1), match[1] in ("*", "+"))


def is_runtime(name: str) -> bool:
    """Return whether a name is that of V8's own code, which has no line of the user's."""
    parsed = function(name)
    return parsed.script.startswith("node:") if parsed else name.startswith(_RUNTIME)


class Scripts:
    """What a jitdump and the workspace know about the scripts' positions."""

    def __init__(
        self,
        loads: Iterable[tuple[Function, list[Entry]]],
        source_text: Callable[[str], str | None],
    ) -> None:
        self._source_text = source_text
        self._texts: dict[str, _Text | None] = {}
        self._functions: dict[str, set[Function]] = defaultdict(set)
        #: By (line, column) and script, the function whose baseline code has that position.
        self._baseline: dict[tuple[int, int], dict[str, Function]] = defaultdict(dict)
        self._with_baseline: set[Function] = set()
        #: By (line, column), the scripts whose optimised code has it.
        self._optimised: dict[tuple[int, int], set[str]] = defaultdict(set)
        for loaded, entries in loads:
            function = loaded._replace(is_optimised=False)
            self._functions[function.script].add(function)
            if entries and not loaded.is_optimised:
                self._with_baseline.add(function)
            for _, line, column, _ in entries:
                if loaded.is_optimised:
                    self._optimised[line, column].add(function.script)
                else:
                    self._baseline[line, column][function.script] = function

    def lines(self, loaded: Function, entries: list[Entry]) -> list[SourceLine | None]:
        """Return the line of each entry of optimised code, or None where it is not certain."""
        outer = loaded._replace(is_optimised=False)
        # The first entry is the function's start, which names lack the column of before V8 11.
        starts = {(e.line, e.column) for e in entries[:1] if e.line == outer.line}
        starts.add((outer.line, outer.column))
        candidates = [
            {outer} if (entry.line, entry.column) in starts else self._candidates(outer, entry)
            for entry in entries
        ]
        # Two scripts may share a position by chance. A function that was inlined has others here.
        present = {outer, *filter(None, map(_only, candidates))}
        candidates = [found & present for found in candidates]
        owners = [None, *map(_only, candidates), None]
        lines = []
        for index, entry in enumerate(entries):
            before, owner, after = owners[index : index + 3]
            if owner is None and before == after and before in candidates[index]:
                owner = before
            lines.append(owner.at(entry.line) if owner else None)
        return lines

    def _candidates(self, outer: Function, entry: Entry) -> set[Function]:
        position = entry.line, entry.column
        if entry.file not in ("", outer.script) and entry.file in self._functions:
            return {self._owner(entry.file, entry) or Function("", entry.file, 0, 0, False)}
        scripts = {*self._baseline.get(position, ()), *self._optimised.get(position, ())}
        return {owner for script in scripts if (owner := self._owner(script, entry))}

    def _owner(self, script: str, entry: Entry) -> Function | None:
        """Return the function of a script that can have this position, if a loaded one can."""
        if found := self._baseline.get((entry.line, entry.column), {}).get(script):
            return found
        text = self._text(script)
        found = text.function_at(entry.line, entry.column) if text else None
        # Baseline code has all of its function's positions.
        return None if found in self._with_baseline else found

    def _text(self, script: str) -> "_Text | None":
        if script not in self._texts:
            text = None if script.startswith("node:") else self._source_text(path_of(script))
            functions = self._functions[script]
            self._texts[script] = None if text is None else _Text(text, functions)
        return self._texts[script]


class _Text:
    """A script's source, with the extents of its loaded functions."""

    def __init__(self, text: str, functions: Iterable[Function]) -> None:
        self._script = Script(text)
        self._functions = {
            start: function
            for function in functions
            if (start := self._script.index(function.line, function.column - 1)) is not None
        }
        self._order = sorted(self._functions)
        self._ends = [self._script.extent_from(start).end + 1 for start in self._order]

    def function_at(self, line: int, column: int) -> Function | None:
        """Return the innermost loaded function around a position where a token starts or ends."""
        index = self._script.index(line, column - 1)
        if index is None or not self._script.is_token_edge(index):
            return None
        for at in reversed(range(bisect_right(self._order, index))):
            if index <= self._ends[at]:
                return self._functions[self._order[at]]
        return None


def _only(functions: set[Function]) -> Function | None:
    return next(iter(functions)) if len(functions) == 1 else None
