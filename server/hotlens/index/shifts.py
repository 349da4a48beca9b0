"""Which recorded lines an edit may have moved, in a text that fits its recording on the whole.

An inserted or deleted line moves all that follow it. So it shows as a run of landmarks that are
out of place, whereas a macro or an indirect call gives a lone one.
"""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from hotlens.index.evidence import Comparison, Landmark, written_name
from hotlens.source.text import C_SUFFIXES

#: How far from its recorded line a call is looked for.
_REACH = 30
#: A call may be recorded on any line of a statement that has this many.
_STATEMENT_LINES = 8
_SCRIPTS = (".py", ".rb", ".js", ".mjs", ".cjs", ".php")
_IDLE = re.compile(r"""\s*(?:(?:let|const|var) )?\$?\w+ = (?:[-\d._]+|"[^"#$]*"|'[^']*');?\s*""")
_NO_CODE = re.compile(
    r"\s*(?:else:?|\} else \{|else \{|/\*(?:(?!\*/).)*(?:\*/)?|#\s*(?:if|el|endif).*)\s*"
)
_CALL = re.compile(r"(?<!def )(?<!func )(?<!fn )(?<!function )\b(\w+)\s*\(")


class Activity(NamedTuple):
    """What ran in one file."""

    #: The lines that made calls, each with the function that it called.
    calls: Collection[tuple[int, str]] = ()
    #: The line that has most of the file's self cost, or 0.
    hottest: int = 0
    #: The last line of each function whose instructions are all known.
    ends: Collection[int] = ()
    #: The sizes that Python found the file to have when it last compiled it, before the recording.
    sizes: Collection[int] = ()


class Fit:
    """One version of a file, held against all that is known of the recorded one."""

    def __init__(self, text: Comparison, size: int, activity: Activity) -> None:
        self.text, self._activity = text, activity
        self.has_size = size in activity.sizes

    @cached_property
    def rank(self) -> tuple[int, int, bool]:
        """Lower is better."""
        n_placed = sum(not mark.misfit for mark in (*self._calls, *self._ends))
        return len(self.text.misfits), -n_placed, not self.has_size

    def moved(self, least: int) -> tuple[set[int], str]:
        """Return the lines that may have moved, and why. ``least`` misfits at the end suffice."""
        marks = self._marks
        lines, reasons, sure = set[int](), [], 0
        for is_misfit, group in groupby(enumerate(marks, 1), key=lambda each: bool(each[1].misfit)):
            ends, run = zip(*group, strict=True)
            if not is_misfit:
                sure = run[-1].line
                continue
            end = marks[ends[-1]].line if marks[ends[-1] :] else None
            # Between two landmarks that are in place, two edits would have had to cancel out.
            if len(run) >= (least + 3 if end else least):
                lines |= {n for n in self.text.numbers if n > sure and (not end or n < end)}
                reasons.append(run[0].misfit)
        return lines, "".join(reasons[:1])

    @property
    def last_sure(self) -> int:
        return max((mark.line for mark in self._marks if not mark.misfit), default=0)

    @cached_property
    def _marks(self) -> list[Landmark]:
        by_line = {mark.line: mark for mark in (*self._ends, *self.text.landmarks, *self._calls)}
        return sorted({*by_line.values(), *self._other_signs()})

    @cached_property
    def _ends(self) -> list[Landmark]:
        """gcc gives a function's return to its closing brace, unless it ends in a jump."""
        marks = []
        for line in self._activity.ends:
            if (row := self.text.row(line)).startswith("}"):
                marks.append(Landmark(line))
            elif self.text.file.endswith(C_SUFFIXES) and not re.search(r"[(}]", row):
                marks.append(Landmark(line, f"line {line} no longer ends a function"))
        return marks

    @cached_property
    def _calls(self) -> list[Landmark]:
        names: dict[int, set[str]] = {}
        for line, function in sorted(self._activity.calls):
            if line and (name := written_name(function)):
                names.setdefault(line, set()).add(name)
        marks = []
        for line, called in names.items():
            if called.intersection(re.findall(r"\w+", self.text.row(line))):
                marks.append(Landmark(line))
            elif not self._may_call(line, called):
                near = (n for n in range(line - _REACH, line + _REACH + 1))
                rows = (set(_CALL.findall(self.text.row(n))) - names.get(n, set()) for n in near)
                if moved := sorted(called & set().union(*rows)):
                    marks.append(Landmark(line, f"line {line} no longer calls {moved[0]}"))
        return marks

    def _may_call(self, line: int, called: set[str]) -> bool:
        """Tell whether a line runs a generator, or is part of a statement that names a callee."""
        row = self.text.row
        if re.search(r"\b(for|yield|await|with|next)\b", row(line)):
            return True
        for step in (-1, 1):
            text = row(line)
            for other in range(line + step, line + step * _STATEMENT_LINES, step):
                upper, lower = (
                    (row(other), row(other + 1)) if step < 0 else (row(other - 1), row(other))
                )
                if not (
                    re.search(r"[(\[,\\=|&+*?-]\s*$", upper) or re.match(r"\s*[.)\]|&+?:]", lower)
                ):
                    break
                text += f" {row(other)}"
            if called.intersection(re.findall(r"\w+", text)):
                return True
        return False

    @cached_property
    def is_hottest_idle(self) -> bool:
        """An interpreter spends no time on assigning a constant. Compiled code's samples skid."""
        row = self.text.row(self._activity.hottest)
        return self.text.file.endswith(_SCRIPTS) and bool(_IDLE.fullmatch(row))

    def _other_signs(self) -> Iterator[Landmark]:
        hottest, numbers = self._activity.hottest, self.text.numbers
        for number in numbers - {1}:
            if _NO_CODE.fullmatch(self.text.row(number)):
                yield Landmark(number, f"line {number} no longer holds code")
        others = (self.text.row(n) for n in (hottest - 1, hottest + 1) if n not in numbers)
        if self.is_hottest_idle and any(map(_CALL.search, others)):
            yield Landmark(hottest, f"line {hottest} would be its hottest, and does no work")
            yield Landmark(hottest, f"line {hottest} would have samples, and the call by it none")
        if self._activity.sizes and not self.has_size:
            yield Landmark(max(numbers, default=0) + 1, "its size is not the one in __pycache__")
