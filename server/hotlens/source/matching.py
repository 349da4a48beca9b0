"""Matching the lines of two versions of a file.

Lines are compared without white space and comments. Code that is only laid out anew pairs by its
characters. Elsewhere equal lines pair first; then, within what
changed, lines that were only wrapped differently; then moved lines; then lines that resemble each
other. All this is done within each function or loop that both versions have before it is done
across the file, so that a line is not taken for its twin in another function.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from hotlens.source.keys import keyed
from hotlens.source.scopes import shared_scopes

#: How far ahead a wrapped or edited line's partner is looked for.
_WINDOW = 40
_LEAST_SIMILARITY = 0.6
#: Shorter lines, such as ``}`` and ``else``, are too common to be evidence on their own.
_TELLING_LENGTH = 6
#: rapidfuzz takes a line of one character for its code point, so marks lie beyond those.
_FIRST_MARK = 1 << 21
#: Takes out what a formatter adds and drops.
_LAYOUT = str.maketrans("", "", "{},")


class Match(NamedTuple):
    #: 1-based, in the new text.
    line: int
    is_edited: bool


class _Block(NamedTuple):
    old: range
    new: range


class LineMap:
    """Where each line of an old text is in a new one. The file's name tells what a comment is."""

    def __init__(self, old: str, new: str, file: str = "") -> None:
        self._is_same = old == new
        #: Per old line, its 0-based new line, or -1.
        self._forward: list[int] = []
        self._edited: set[int] = set()
        if not self._is_same:
            self._old_code, self._old_bare, self._old = keyed(old, file)
            self._new_code, self._new_bare, self._new = keyed(new, file)
            self._match()

    def forward(self, line: int) -> Match | None:
        """Return the place of an old line; None if it was deleted."""
        if self._is_same:
            return Match(line, False)
        if not 0 < line <= len(self._forward) or self._forward[line - 1] < 0:
            return None
        return Match(self._forward[line - 1] + 1, line - 1 in self._edited)

    def backward(self, line: int) -> list[int]:
        """Return the old lines that a new line holds: several if they were joined."""
        if self._is_same:
            return [line]
        found, at = [], 0
        for _ in range(self._forward.count(line - 1) if line > 0 else 0):
            at = self._forward.index(line - 1, at) + 1
            found.append(at)
        return found

    def has_edits(self, first: int, last: int) -> bool:
        """Tell whether the code of some old lines has changed, or has had code put into it."""
        if self._is_same:
            return False
        kept = [match for line in range(first, last + 1) if (match := self.forward(line))]
        if not kept:
            return True
        old = "".join(self._old_bare[first - 1 : last])
        new = "".join(self._new_bare[min(kept).line - 1 : max(kept).line])
        return old.translate(_LAYOUT) not in new.translate(_LAYOUT)

    def _match(self) -> None:
        from rapidfuzz.distance import Postfix, Prefix

        self._forward = [-1] * len(self._old)
        self._is_taken = bytearray(len(self._new))
        #: The keys, but for those of lines that a scope has paired: each such pair has a number.
        self._old_marks: list[str | int] = [*self._old]
        self._new_marks: list[str | int] = [*self._new]
        #: What a scope has left over may have moved out of it, but was not edited into another.
        self._is_settled = bytearray(len(self._old)), bytearray(len(self._new))
        start = Prefix.similarity(self._old, self._new)
        end = Postfix.similarity(self._old[start:], self._new[start:])
        whole = _Block(range(len(self._old)), range(len(self._new)))
        if self._pair_reformatted(whole):
            self._match_within(whole)
            return
        for old, new in shared_scopes(self._old_code, self._new_code, start, end, self._is_alike):
            olds, news = slice(old.start, old.stop), slice(new.start, new.stop)
            if self._old[olds] == self._new[news] and not any(self._is_taken[news]):
                self._forward[olds], self._is_taken[news] = new, b"\1" * len(new)
            else:
                self._pair_reformatted(_Block(old, new))
                self._match_within(_Block(old, new))
            for i in old:
                if (j := self._forward[i]) >= 0:
                    self._old_marks[i] = self._new_marks[j] = _FIRST_MARK + i
            for flags, lines in zip(self._is_settled, (old, new), strict=True):
                flags[lines.start : lines.stop] = b"\1" * len(lines)
        self._match_within(whole)

    def _is_alike(self, old: range, new: range) -> bool:
        olds, news = self._old_bare[old.start : old.stop], self._new_bare[new.start : new.stop]
        return "".join(olds) == "".join(news)

    def _pair_reformatted(self, block: _Block) -> bool:
        """Where only the layout has changed, a line goes to the one that has its first word."""
        if not self._is_alike(*block):
            return False
        ends = list(accumulate(map(len, self._new_bare[block.new.start : block.new.stop])))
        for j in block.new:
            if self._new_bare[j]:
                self._is_taken[j], self._new_marks[j] = True, _FIRST_MARK + len(self._old) + j
        offset = 0
        for i in block.old:
            if code := self._old_bare[i]:
                braces = len(code) - len(code.lstrip("{}") or code)
                j = self._forward[i] = block.new.start + bisect_right(ends, offset + braces)
                self._old_marks[i] = self._new_marks[j] = _FIRST_MARK + i
                offset += len(code)
        return True

    def _match_within(self, scope: _Block) -> None:
        blocks = [block for block in self._pair_equal(scope) if block.old or block.new]
        for block in blocks:
            self._pair_rewrapped(block, ",")
            self._pair_rewrapped(block, ",()")
        self._pair_moved(scope, blocks)
        for block in blocks:
            self._pair_edited(block)

    def _pair(self, old: int, new: int) -> None:
        self._forward[old] = new
        self._is_taken[new] = True

    def _free(self, block: _Block) -> tuple[list[int], list[int]]:
        return (
            [i for i in block.old if self._forward[i] < 0 and self._old_code[i].strip()],
            [j for j in block.new if not self._is_taken[j] and self._new_code[j].strip()],
        )

    def _pair_equal(self, scope: _Block) -> Iterator[_Block]:
        """Pair the runs of equal lines, and yield what lies between them."""
        from rapidfuzz.distance import Indel

        old, new = scope.old.start, scope.new.start
        olds, news = self._old_marks[old : scope.old.stop], self._new_marks[new : scope.new.stop]
        for a, b, size in Indel.opcodes(olds, news).as_matching_blocks():
            if size > 3 or any(map(_is_telling, olds[a : a + size])):
                start, new_start = scope.old.start + a, scope.new.start + b
                yield _Block(range(old, start), range(new, new_start))
                old, new = start + size, new_start + size
                self._forward[start:old] = range(new_start, new)
                self._is_taken[new_start:new] = b"\1" * size
        yield _Block(range(old, scope.old.stop), range(new, scope.new.stop))

    def _pair_rewrapped(self, block: _Block, ignored: str) -> None:
        """Formatters add and drop trailing commas as they wrap, and brackets that end a line."""
        olds, news = self._free(block)
        without = str.maketrans("", "", ignored)
        old_keys = [self._old[i].translate(without) for i in olds]
        new_keys = [self._new[j].translate(without) for j in news]
        i = j = 0
        while i < len(olds):
            # A short line may pair only with the very next one.
            reach = _WINDOW if len(old_keys[i]) >= _TELLING_LENGTH else 1
            for start in range(j, min(j + reach, len(news))):
                sizes = _equal_runs(old_keys, i, new_keys, start)
                if sizes and "(" in ignored:
                    broken = [self._old[k] for k in olds[i : i + sizes[0] - 1]]
                    broken += [self._new[k] for k in news[start : start + sizes[1] - 1]]
                    sizes = sizes if any(key.endswith("(") for key in broken) else None
                if sizes:
                    ends = list(accumulate(map(len, new_keys[start : start + sizes[1]])))
                    offset = 0
                    for k in range(i, i + sizes[0]):
                        within = min(bisect_right(ends, offset), sizes[1] - 1)
                        self._pair(olds[k], news[start + within])
                        offset += len(old_keys[k])
                    i, j = i + sizes[0] - 1, start + sizes[1]
                    for taken in news[start:j]:
                        self._is_taken[taken] = True
                        self._new_marks[taken] = _FIRST_MARK + len(self._old) + taken
                    break
            i += 1

    def _pair_moved(self, scope: _Block, blocks: list[_Block]) -> None:
        """Pair lines that occur once in each text, and their equal neighbours."""
        free = [self._free(block) for block in blocks]
        arrivals = {self._new[j]: j for _, news in free for j in news}
        moved = [i for olds, _ in free for i in olds if self._old[i] in arrivals]
        if not moved:
            return
        counts = Counter(self._old[scope.old.start : scope.old.stop])
        counts.update(self._new[scope.new.start : scope.new.stop])
        for start in moved:
            key = self._old[start]
            if len(key) < _TELLING_LENGTH or counts[key] != 2 or self._forward[start] >= 0:
                continue
            self._pair(start, arrivals[key])
            for step in (-1, 1):
                i, j = start + step, arrivals[key] + step
                while self._is_free_and_equal(i, j):
                    self._pair(i, j)
                    i, j = i + step, j + step

    def _is_free_and_equal(self, old: int, new: int) -> bool:
        return (
            0 <= old < len(self._old)
            and 0 <= new < len(self._new)
            and self._forward[old] < 0
            and not self._is_taken[new]
            and self._old[old] == self._new[new]
        )

    def _pair_edited(self, block: _Block) -> None:
        from rapidfuzz.distance import Indel

        olds, news = self._free(block)
        olds = [i for i in olds if not self._is_settled[0][i]]
        news = [j for j in news if not self._is_settled[1][j]]
        if not news:  # They may have been commented out.
            news = [j for j in block.new if self._new[j] and not self._new_code[j].strip()]
        if len(olds) == len(news) == 1:  # Replaced where it stood, however much it changed.
            pairs = [(olds[0], news[0])]
        else:
            scored = [
                (-score, abs(a - b), i, news[b])
                for a, i in enumerate(olds)
                for b in range(max(0, a - _WINDOW), min(len(news), a + _WINDOW))
                if (score := Indel.normalized_similarity(self._old[i], self._new[news[b]]))
                >= _LEAST_SIMILARITY
            ]
            pairs = [(i, j) for _, _, i, j in sorted(scored)]
        for i, j in pairs:
            if self._forward[i] < 0 and not self._is_taken[j]:
                self._pair(i, j)
                if (
                    self._old[i].strip("{}") != self._new[j].strip("{}")
                    or not self._new_code[j].strip()
                ):
                    self._edited.add(i)


@lru_cache(maxsize=32)
def match_lines(old: str, new: str, file: str = "") -> LineMap:
    return LineMap(old, new, file)


def _is_telling(mark: str | int) -> bool:
    return isinstance(mark, int) or len(mark) >= _TELLING_LENGTH


def _equal_runs(old: list[str], i: int, new: list[str], j: int) -> tuple[int, int] | None:
    """Return the sizes of the shortest runs from ``i`` and ``j`` that spell the same text."""
    left, right, m, n = old[i], new[j], 1, 1
    while left != right:
        if right.startswith(left) and i + m < len(old) and m < _WINDOW:
            left, m = left + old[i + m], m + 1
        elif left.startswith(right) and j + n < len(new) and n < _WINDOW:
            right, n = right + new[j + n], n + 1
        else:
            return None
    return m, n
