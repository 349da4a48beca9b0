"""How well a source text agrees with what a recording says of its functions and lines."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from hotlens.binary.names import short_name
from hotlens.model.frames import SourceLine
from hotlens.model.likeness import Agreement, Likeness
from hotlens.model.recordings import SourceVersion
from hotlens.source.text import C_SUFFIXES, decode_source, read_source_bytes, split_lines

TYPESCRIPT = (".ts", ".tsx", ".mts", ".cts")
_JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs", *TYPESCRIPT)
_COMPILED = (*C_SUFFIXES, ".rs", ".go")
#: Cubins give a kernel's first line of code, which may follow its name by a few lines.
_CUDA_REACH = 4
#: Python's functions start at their first decorator.
_DECORATOR_REACH = 12
_SCOPE_LINES = 4
#: Searching for so many names takes as long as finding every head.
_MOST_SEARCHES = 100
_SCOPE = re.compile(r"[^(){};]*::\s*")
_MADE_UP = re.compile(
    r"operator|lambda|\{|_omp_|omp_outlined|\.(func|gowrap|deferwrap)\d|\.init$|>$"
)
_KEYWORD_HEAD = re.compile(r"\b(?:def|class|fn|func|function\*?)\s+(?:\([^()]*\)\s*)?(\w+)")
_BRACED_HEAD = re.compile(
    r"\b(\w++)\s*+(?:<[^<>(){};]*+>\s*+|[=:]\s*+(?:async\s*+)?(?:function\s*+)?)?"
    r"(?=\((?:[^(){};]|\([^(){};]*+\))*+\)"
    r"(?:[\w\s:&*<>,\[\]|-]{0,200}+(?:\{|=>)|\s*+(?:const\s*+)?(?:noexcept\(|:\s*+\w++\()))"
)
_MACRO_USE = re.compile(
    r"\b[A-Z][A-Z0-9_]+\s*\(|^\s*[A-Z][A-Z0-9_]+\s*$|\w!|#\[|^\s*\w+\(|\w\([^()]*\)\s*\("
)


class Standing(Enum):
    """What a text has of a recorded function."""

    IN_PLACE = auto()
    #: It is defined, but not where the recording says.
    MOVED = auto()
    ABSENT = auto()
    #: A macro, an alias or the compiler may have named it.
    UNKNOWN = auto()


class Landmark(NamedTuple):
    """A recorded line whose place in a text can be checked."""

    line: int
    #: How the text contradicts it; empty if it is in place.
    misfit: str = ""


def likeness(file: str, known: SourceVersion, lines: Collection[SourceLine]) -> Likeness:
    """Judge whether a file is the one that a recording has these lines in."""
    data = read_source_bytes(file)
    if data is None:
        return Likeness()
    if known.md5 and has_checksum(data, known):
        return Likeness(Agreement.CONFIRMED, 2.0)
    return Comparison(file, decode_source(data), lines).likeness()


def has_checksum(data: bytes, known: SourceVersion) -> bool:
    """Go by the size where that is all that was recorded. Line ends may have been converted."""
    unix = data.replace(b"\r\n", b"\n")
    return any(
        hashlib.md5(form, usedforsecurity=False).hexdigest() == known.md5
        if known.md5
        else len(form) == known.size
        for form in (data, unix, unix.replace(b"\n", b"\r\n"))
    )


class Comparison:
    """One text, held against the lines that a recording has in its file."""

    def __init__(self, file: str, text: str, lines: Collection[SourceLine]) -> None:
        self.rows = split_lines(text)
        self.file, self._text, self._lines = file.lower(), "\n".join(self.rows), lines
        self._searched: dict[str, list[int]] = {}

    def likeness(self) -> Likeness:
        found = list(self._standings.values())
        placed, moved, absent = map(
            found.count, (Standing.IN_PLACE, Standing.MOVED, Standing.ABSENT)
        )
        if not (n_judged := placed + moved + absent):
            return Likeness()
        if placed > n_judged / 2:
            agreement = Agreement.CONFIRMED
        else:
            agreement = Agreement.CONTRADICTED if absent > n_judged / 2 else Agreement.POSSIBLE
        return Likeness(agreement, (2 * placed + moved) / (2 * len(found)))

    @cached_property
    def numbers(self) -> set[int]:
        """The recorded lines, and those on which their functions start."""
        return {n for line in self._lines for n in (line.line, line.function_line)} - {0}

    @cached_property
    def landmarks(self) -> list[Landmark]:
        standings = self._standings.items()
        placed = [Landmark(s) for (s, _, _), how in standings if s and how is Standing.IN_PLACE]
        empty = [Landmark(n, f"line {n} no longer holds code") for n in self._empty_lines]
        return [*placed, *self._moved, *empty]

    @cached_property
    def misfits(self) -> list[str]:
        """The ways in which the text contradicts the recording."""
        return [mark.misfit for mark in self.landmarks if mark.misfit]

    @property
    def is_other_version(self) -> bool:
        """Whether the misfits are more than macros and generated code could explain."""
        n_moved, n_empty = len(self._moved), len(self._empty_lines)
        n_placed = list(self._standings.values()).count(Standing.IN_PLACE)
        n_lines = len({line.line for line in self._lines if line.line > 1})
        if self.file.endswith(TYPESCRIPT) and (n_moved or self._is_collapsed(n_placed)):
            return True
        return n_moved > (n_moved + n_placed) / 4 or n_empty > max(1, n_lines / 12)

    def _is_collapsed(self, n_placed: int) -> bool:
        """tsx compiles a whole file into its first two lines."""
        last = max((max(line.line, line.function_line) for line in self._lines), default=0)
        is_v8 = any(line.function_line for line in self._lines)
        return is_v8 and last <= 2 and not n_placed and any(map(str.strip, self.rows[2:]))

    @cached_property
    def _moved(self) -> list[Landmark]:
        return [
            Landmark(start, f"{name} is no longer defined on line {start}")
            if start
            else Landmark(line, f"line {line} is no longer in {name}")
            for (start, line, name), standing in sorted(self._standings.items())
            if standing is Standing.MOVED
        ]

    @cached_property
    def _empty_lines(self) -> list[int]:
        is_braced = self.file.endswith((*_COMPILED, *_JAVASCRIPT))
        comment = "//" if is_braced else "#" if self.file.endswith(".py") else ()
        numbers = sorted({line.line for line in self._lines if line.line > 1})
        return [n for n in numbers if not (row := self.row(n).strip()) or row.startswith(comment)]

    @cached_property
    def _standings(self) -> dict[tuple[int, int, str], Standing]:
        """By a function's first line or, where that is not recorded, by each of its lines."""
        keys = {
            (line.function_line, 0 if line.function_line else line.line, name)
            for line in self._lines
            if (name := written_name(line.function))
        }
        return {key: self._standing(*key) for key in keys}

    def _standing(self, start: int, line: int, name: str) -> Standing:
        if self.file.endswith(".py"):
            return self._in_python(start, line, name)
        if not start:
            heads = self._heads(name)
            # Such a line may be of code that was inlined into the function.
            if heads and heads[0] <= line <= len(self.rows):
                return Standing.IN_PLACE
            is_sure = self.file.endswith(".go") and name not in self._words
            return Standing.ABSENT if is_sure else Standing.UNKNOWN
        is_script = self.file.endswith(_JAVASCRIPT)
        reach = _CUDA_REACH if self.file.endswith((".cu", ".cuh")) else int(is_script)
        # gcc gives the line where `Class::` starts, although the name may follow on a later one.
        scope = _SCOPE.match("\n".join(self.rows[start - 1 : start + _SCOPE_LINES]))
        end = start + (scope[0].count("\n") if scope else 0)
        near = "\n".join(self.rows[max(start - 1 - reach, 0) : end])
        # An alias or a link name may lack the prefix or the suffix that is written.
        if any(not _is_within_word(near, at, name) for at in _places(near, name)):
            return Standing.IN_PLACE
        heads = self._heads(name)
        has_macros = self.file.endswith((*C_SUFFIXES, ".rs"))
        if not (is_script or self.file.endswith(_COMPILED)):
            return Standing.UNKNOWN
        if has_macros and not heads and _MACRO_USE.search(self.row(start)):
            return Standing.UNKNOWN
        if heads and not (has_macros and self._is_macro_line(start)):
            # V8 names a constructor after its class.
            is_constructor = is_script and "constructor" in near
            return Standing.IN_PLACE if is_constructor else Standing.MOVED
        # `#define inflate z_inflate` gives a name that is spelt nowhere in the file.
        is_renamed = has_macros and any(w in name for w in re.findall(r"(\w{4,})\s*\(", near))
        return Standing.UNKNOWN if is_renamed or name in self._words else Standing.ABSENT

    def _is_macro_line(self, number: int) -> bool:
        return bool(re.match(r"[A-Z][A-Z0-9_]{2,}\(|\s*\w+!|\s*#\[derive", self.row(number)))

    def _in_python(self, start: int, line: int, name: str) -> Standing:
        if not (heads := self._heads(name)):
            return Standing.UNKNOWN if name in self._words else Standing.ABSENT
        number = start or line
        if not number:
            return Standing.UNKNOWN
        ahead = _DECORATOR_REACH if self.row(number).lstrip().startswith("@") else 0
        fits = any(number <= head <= number + ahead for head in heads) or (
            not start and any(self._is_in_block(head, line) for head in heads)
        )
        return Standing.IN_PLACE if fits else Standing.MOVED

    def _is_in_block(self, head: int, line: int) -> bool:
        """Only another definition ends a block for certain: a string may be indented anyhow."""
        if not head <= line <= len(self.rows):
            return False
        depth = len(self.row(head)) - len(self.row(head).lstrip())
        sibling = re.compile(rf"\s{{0,{depth}}}(?:async def|def|class) \w+ ?[(:\[]")
        return not any(map(sibling.match, self.rows[head:line]))

    def row(self, number: int) -> str:
        return self.rows[number - 1] if 0 < number <= len(self.rows) else ""

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text))

    def _heads(self, name: str) -> list[int]:
        """Return the lines that look like definitions of a name."""
        text, known = self._text, self._searched
        if name not in known and len(known) < _MOST_SEARCHES and self.file.endswith(C_SUFFIXES):
            found = filter(None, (_BRACED_HEAD.match(text, at) for at in _places(text, name)))
            known[name] = [bisect_right(self._starts, h.start()) for h in found if h[1] == name]
        return known[name] if name in known else self._every_head.get(name, [])

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(row) + 1 for row in self.rows), initial=0))

    @cached_property
    def _every_head(self) -> dict[str, list[int]]:
        heads = defaultdict(list)
        for found in sorted(self._find_heads(), key=lambda found: found.start(1)):
            heads[found[1]].append(bisect_right(self._starts, found.start(1)))
        return heads

    def _find_heads(self) -> Iterator[re.Match[str]]:
        if not self.file.endswith(C_SUFFIXES):
            yield from _KEYWORD_HEAD.finditer(self._text)
        if not self.file.endswith((".py", ".rs", ".go")):
            yield from _BRACED_HEAD.finditer(self._text)


def _places(text: str, name: str) -> Iterator[int]:
    at = -1
    while (at := text.find(name, at + 1)) >= 0:
        yield at


def _is_within_word(text: str, at: int, name: str) -> bool:
    return text[at - 1 : at].isalnum() or text[at + len(name) : at + len(name) + 1].isalnum()


@lru_cache(maxsize=65536)
def written_name(function: str) -> str:
    """Return the word that a function's definition must spell, if there is one."""
    name = short_name(function.replace("[...]", ""))
    word = re.split(r"::|\.", name)[-1].lstrip("~")
    return word if word.isidentifier() and not _MADE_UP.search(name) else ""
