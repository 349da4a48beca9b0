"""A profile's records, held against a source that was edited and the version that it had before."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hotlens.formats.afdo.profile import signed
from hotlens.formats.afdo.staleness import calls_misfit, lines_misfit
from hotlens.source.comments import code_of
from hotlens.source.definitions import Definition, parse_source
from hotlens.source.matching import LineMap
from hotlens.source.text import C_SUFFIXES, split_lines

_RETURN = re.compile(r"\breturn\b")


class Recorded(NamedTuple):
    """What a profile has of one function."""

    offsets: Collection[int]
    #: Each direct call's offset, and the name that it must spell.
    calls: Sequence[tuple[int, str]]


class _Fit(NamedTuple):
    """The greater, the better."""

    is_possible: bool
    n_calls_spelt: int
    is_as_long: bool


class Version:
    """One text of a file."""

    def __init__(self, file: str, text: str) -> None:
        self.text, self._rows = text, split_lines(text)
        self._code = code_of("\n".join(self._rows), file).split("\n")

    def unconfirmed(self, definition: Definition, recorded: Recorded) -> set[int]:
        """Return the offsets that follow the last one whose line shows that it has not moved."""
        if self._is_as_long(definition, recorded):
            return set()
        last = max(self._spelt(definition, recorded), default=0)
        return {offset for offset in recorded.offsets if signed(offset) > last}

    def fit(self, definition: Definition, recorded: Recorded) -> _Fit:
        misfits = lines_misfit(definition, recorded.offsets, self._rows) or calls_misfit(
            self._body(definition), recorded.calls
        )
        n_spelt = len(self._spelt(definition, recorded))
        return _Fit(not misfits, n_spelt, self._is_as_long(definition, recorded))

    def _body(self, definition: Definition) -> list[str]:
        return self._code[definition.line - 1 : definition.last_line or None]

    def _spelt(self, definition: Definition, recorded: Recorded) -> list[int]:
        """Return the offsets of the calls that are written on their lines."""
        body = self._body(definition)
        return [at for at, word in recorded.calls if at < len(body) and word in _words(body[at])]

    def _is_as_long(self, definition: Definition, recorded: Recorded) -> bool:
        """A function is left from its only ``return`` if that ends it, else from its brace."""
        if not definition.last_line:
            return False
        body = self._body(definition)
        returns = [at for at, row in enumerate(body) if _RETURN.search(row)]
        ends_so = len(returns) == 1 and re.fullmatch(
            r"\s*return\b[^;]*;\s*\}.*", "\n".join(body[returns[0] :]).rstrip()
        )
        last = max(map(signed, recorded.offsets), default=0)
        return last == (returns[0] if ends_so else len(body) - 1)


class Versions:
    """A file as it is, and as it was when it was profiled unless it had uncommitted edits."""

    def __init__(self, file: str, today: str, earlier: str) -> None:
        self.today, self.earlier = Version(file, today), Version(file, earlier)
        self._map = LineMap(earlier, today, file)
        self._named = defaultdict(list)
        for its in (
            parse_source(file, earlier).definitions if file.lower().endswith(C_SUFFIXES) else ()
        ):
            self._named[its.scopes, its.name].append(its)

    def earlier_of(self, now: Definition) -> Definition | None:
        """A definition without a name is one that only a binary knows."""
        lines = self._map.backward(now.line)
        found = self._named.get((now.scopes, now.name), [])
        if not found and not now.last_line and lines:
            return Definition(now.file, now.scopes, now.name, lines[0], 0)
        found = found if len(found) == 1 else [its for its in found if its.line in lines]
        return next(iter(found), None)

    def any_is_of_today(
        self, pairs: Mapping[str, tuple[Definition, Definition]], recorded: Mapping[str, Recorded]
    ) -> bool:
        return any(
            self.disputed(*pair, recorded[name].offsets)
            and self.profiled(*pair, recorded[name], is_certain=False) is self.today
            for name, pair in pairs.items()
        )

    def profiled(
        self, then: Definition, now: Definition, recorded: Recorded, *, is_certain: bool
    ) -> Version | None:
        """Return the version that a function's records fit best, if either does."""
        old, new = self.earlier.fit(then, recorded), self.today.fit(now, recorded)
        # A last record may come to lie at the end by chance, so that alone overrules no date.
        if new[:2] > old[:2]:
            return self.today
        return self.earlier if old > new or is_certain else None

    def disputed(self, then: Definition, now: Definition, offsets: Collection[int]) -> set[int]:
        """Return the offsets that name one line in one version, and another in the other."""
        found = set()
        for offset in offsets:
            old, new = then.line + offset, now.line + offset
            if 0 < offset < 0x8000 and (
                old <= then.last_line or new <= now.last_line or not now.last_line
            ):
                if match := self._map.forward(old):
                    is_disputed = match.line != new
                else:  # A line that was rewritten in its place is the same line in both.
                    is_disputed = then.last_line - old != now.last_line - new
                    is_disputed |= bool(self._map.backward(new))
                if is_disputed:
                    found.add(offset)
        return found


def _words(row: str) -> list[str]:
    return re.findall(r"\w+", row)
