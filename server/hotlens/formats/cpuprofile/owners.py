"""Whose lines a node's ticks are on.

V8 puts the ticks of an inlined function on its caller's node, with the callee's line numbers
and the caller's file. A line outside the caller's own text gives that away. Inside it, a line
is in doubt if a function of another file that seems to have been inlined has that number too.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from hotlens.formats._javascript import Extent, Script
from hotlens.formats.cpuprofile.tree import Function, Node

#: V8 inlines no deeper than this.
_INLINING_DEPTH = 6
#: About the longest function that it inlines, and the fewest ticks after which it has done so.
_INLINED_LINES, _OPTIMISED_HITS = 30, 10
_ENDINGS = ("", ".js", "/index.js")


class Owners:
    def __init__(self, nodes: list[Node], source_text: Callable[[str], str | None]) -> None:
        self._script = cache(lambda file: _script(file, source_text))
        self._called: dict[Function, set[Function]] = defaultdict(set)
        self._by_name: dict[str, set[Function]] = defaultdict(set)
        for node in nodes:
            self._called[node.function].update(child.function for child in node.children)
            self._by_name[_word(node.function.name)].add(node.function)
        self._next, self._reach = cache(self._find_next), cache(self._find_reach)
        self._around = cache(self._find_around)

    def of(self, node: Node) -> dict[int, Function | None]:
        """Return the function that each ticked line is in; None where that is not certain."""
        own = node.function
        strays = [line for line in node.ticks if line and not self._may_hold(own, line)]
        owners: dict[int, Function | None] = dict.fromkeys(node.ticks, own)
        below = _below(node) if strays else set()
        for line in strays:
            found = self._spanning(below, line)
            if not any(function.file == own.file for function in found):
                found += self._named(own, line)
            if not found and self._extent(own) is None:  # Without sources, only starts are known.
                found = [function for function in below if 0 < function.line <= line]
            found = found or self._spanning(self._reach(own) | self._around(own), line)
            owners[line] = _innermost(found)
        # A function of another file that is known to be inlined here may own other lines too.
        guests = {owner for owner in owners.values() if owner and owner.file != own.file}
        vanished = {line for extent in self._vanished(node) for line in extent.lines}
        for line in node.ticks.keys() - strays:
            if line in vanished or self._spanning(guests, line):
                owners[line] = None
        return owners

    def _vanished(self, node: Node) -> Iterator[Extent]:
        """Yield the small imported functions that hot lines call, and that were not seen to run.

        They may have been, early on, before their caller was optimised.
        """
        own, script = node.function, self._script(node.function.file)
        if not script or node.hits < _OPTIMISED_HITS or not script.imports:
            return
        early = sorted(node.times)[len(node.times) // 4] if node.times else 0
        running = [c for c in node.children if c.children or max(c.times, default=c.hits) > early]
        names = {w for n in node.ticks if self._spanning([own], n) for w in script.words_on(n)}
        names -= {_word(child.function.name) for child in running}
        for module in script.imports:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(own.file), module))
            if other := next(filter(None, (self._script(path + end) for end in _ENDINGS)), None):
                extents = (extent for name in names for extent in other.defined(name))
                yield from (extent for extent in extents if len(extent.lines) <= _INLINED_LINES)

    def _may_hold(self, function: Function, line: int) -> bool:
        if self._extent(function) is None:
            return line >= function.line
        return bool(self._spanning([function], line))

    def _spanning(self, functions: Iterable[Function], line: int) -> list[Function]:
        return [
            function
            for function in functions
            if (extent := self._extent(function))
            and line in extent.lines
            and (script := self._script(function.file))
            and script.has_code(line)
        ]

    def _named(self, caller: Function, line: int) -> list[Function]:
        """Find a callee in the same file that was inlined everywhere, and so has no node."""
        script, extent = self._script(caller.file), self._extent(caller)
        if not script or not extent or not script.has_code(line):
            return []
        return [
            Function(name, caller.file, callee.lines.start, 0)
            for callee, name in script.callees(extent).items()
            if line in callee.lines
        ]

    def _find_reach(self, caller: Function) -> set[Function]:
        """Return the sampled functions that one may call. What it inlined need not be sampled."""
        found, level = set[Function](), {caller}
        for _ in range(_INLINING_DEPTH):
            level = {callee for function in level for callee in self._next(function)} - found
            found |= level
        return found

    def _find_around(self, inner: Function) -> set[Function]:
        """Return those that hold a function, such as a bundle's wrapper, and so its neighbours."""
        return set(self._spanning((f for f in self._called if f.file == inner.file), inner.line))

    def _find_next(self, caller: Function) -> set[Function]:
        script, extent = self._script(caller.file), self._extent(caller)
        if not script or not extent:
            return self._called[caller]
        words = {word for each in (extent, *script.callees(extent)) for word in script.words(each)}
        return self._called[caller].union(*(self._by_name.get(word, ()) for word in words))

    def _extent(self, function: Function) -> Extent | None:
        script = self._script(function.file)
        return script.function_at(function.line, function.column) if script else None


def _script(file: str, source_text: Callable[[str], str | None]) -> Script | None:
    text = source_text(file) if file and not file.startswith("node:") else None
    return None if text is None else Script(text)


def _word(name: str) -> str:
    """Return the ``size`` that callers write for ``List.size``, ``get size`` or ``a.size.get``."""
    return re.split("[ .#]", re.sub(r"(\.[\w$]+)\.[gs]et$", r"\1", name))[-1]


def _below(node: Node) -> set[Function]:
    functions, level = set(), node.children
    for _ in range(_INLINING_DEPTH):
        functions |= {child.function for child in level}
        level = [child for parent in level for child in parent.children]
    return functions


def _innermost(functions: list[Function]) -> Function | None:
    # A script's top level spans every line, and is never inlined.
    inlinable = [function for function in functions if (function.line, function.column) != (1, 0)]
    if len({function.file for function in inlinable}) != 1:
        return None
    return max(inlinable, key=lambda function: (function.line, function.column))
