"""Telling recordings from what Hotlens made of them, so that no run is shown or counted twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from hotlens.formats._input import open_bytes
from hotlens.formats.pack import read_header
from hotlens.index.cache import Cache
from hotlens.index.contents import cached_run_key
from hotlens.index.exports import Exports
from hotlens.model.answers import Filter, FilterNote
from hotlens.model.origins import Origin, RunPart
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording

#: Archives and some file systems round a file's time down by up to this much.
_ROUNDING_SECONDS = 2.0


class Lineage:
    """What is known of some recordings. Their content is read only where it matters."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings, self._cache = recordings, Cache()
        self._exports = Exports(self._cache)
        #: The packs, merges and exports. A pack that does not name its runs has no parts.
        self.derived = {r: origin for r in recordings if (origin := self._stated_origin(r))}

    def origin(self, recording: Recording) -> Origin:
        own = Origin(parts=(), date=recording.date, is_fallback=recording.is_fallback)
        origin = self.derived.get(recording, own)
        if origin.parts:
            return origin
        # Such a pack has its newest run's date, which tells that run if it is finer than a second.
        if recording in self.derived and recording.date % 1:
            same = [r for r in self._recordings if r.date == recording.date]
            same = [r for r in same if r not in self.derived or not self.derived[r].parts]
            if len(set(map(self.key, same))) > 1:
                run = self.key(min(same, key=self.derived.__contains__))
                return replace(origin, parts=(RunPart(run, is_exact=False),))
        return replace(origin, parts=(RunPart(self.key(recording)),))

    def key(self, recording: Recording) -> str:
        try:
            return cached_run_key(recording, self._cache)
        except (OSError, HotlensError):  # Reading it will say why.
            return recording.path

    def rank(self, recording: Recording) -> tuple[bool, float, bool]:
        """Put the newest run first, and a recording before all that was made from it."""
        if not (origin := self.derived.get(recording)):
            return recording.is_fallback, -recording.date, False
        is_fallback = recording.is_fallback or origin.is_fallback
        return is_fallback, _ROUNDING_SECONDS - origin.date, not _is_whole(origin)

    def repeats(self) -> set[Recording]:
        """Return the derived files that hold nothing but what the others do."""
        kinds = {recording.kind for recording in self.derived}
        rivals = [recording for recording in self._recordings if recording.kind in kinds]
        held, found = _Held(), set()
        for recording in sorted(rivals, key=lambda r: self._merit(r, 1)):
            parts = self.origin(recording).parts
            if recording in self.derived and held.holders(parts):
                found.add(recording)
            else:
                held.add(recording, parts)
        return found

    def each_run_once(self) -> tuple[list[Recording], dict[Recording, list[Recording]]]:
        """Return the recordings to add up, and for each of the others those that hold its runs.

        Raises ``OverlapError`` if a run would be either doubled or lost.
        """
        repeats, held, left_out = self.repeats(), _Held(), []
        for recording in sorted(self._recordings, key=lambda r: (r in repeats, self._merit(r, -1))):
            parts = self.origin(recording).parts
            if held.overlapping(parts):
                left_out.append(recording)
            else:
                held.add(recording, parts)
        taken = [recording for recording in self._recordings if recording not in left_out]
        holders = {}
        for recording in left_out:
            parts = self.origin(recording).parts
            other = held.overlapping(parts)[0]
            is_copy = self.key(other) == self.key(recording)
            holders[recording] = [other] if is_copy else held.holders(parts)
            if not holders[recording]:
                raise OverlapError(other, recording)
        return taken, holders

    def _merit(self, recording: Recording, order: int) -> tuple[bool, int, bool, float]:
        """Put whole runs first; of those, with an ``order`` of 1, the files that hold fewest."""
        origin = self.origin(recording)
        part = origin.parts[0]
        length = part.filter.end - (part.filter.start or 0) if part.filter.end else float("inf")
        return not _is_whole(origin), order * len(origin.parts), recording in self.derived, -length

    def _stated_origin(self, recording: Recording) -> Origin | None:
        if recording.format == "pack":
            with suppress(OSError, HotlensError), open_bytes(recording.path, []) as file:
                return read_header(file).origin or Origin(parts=(), date=recording.date)
            return None
        origin = self._exports.origin(recording.path)
        # An export can be the very bytes of its recording, which is then the earlier file.
        if origin and recording.date <= origin.date and origin.parts[0].run == self.key(recording):
            return None
        return origin


class OverlapError(HotlensError):
    def __init__(self, *recordings: Recording) -> None:
        super().__init__("two recordings hold part of the same run")
        self.recordings = recordings


def filtered(origin: Origin, filter: Filter, notes: Iterable[FilterNote]) -> Origin:
    """Return the origin of what a filter leaves, given what it could not do."""
    ignored = {note.part for note in notes if note.outcome == "unrecorded"}
    filter = replace(filter, thread=None) if "thread" in ignored else filter
    filter = replace(filter, start=None, end=None) if "time" in ignored else filter
    return replace(origin, parts=tuple(part.narrowed(filter) for part in origin.parts))


def losses(problems: Iterable[Problem]) -> list[Problem]:
    """Return those that take from a run's total, and not only from the lines that it is put on."""
    return [p for p in problems if p.severity == "partial" and not (p.file or p.title)]


def _is_whole(origin: Origin) -> bool:
    return all(part.is_whole for part in origin.parts)


class _Held:
    """The parts of runs that have been taken, and from which recordings."""

    def __init__(self) -> None:
        self._by_run: dict[str, list[tuple[RunPart, Recording]]] = defaultdict(list)

    def add(self, recording: Recording, parts: Iterable[RunPart]) -> None:
        for part in parts:
            self._by_run[part.run].append((part, recording))

    def overlapping(self, parts: Iterable[RunPart]) -> list[Recording]:
        return [r for part in parts for its, r in self._by_run[part.run] if its.may_overlap(part)]

    def holders(self, parts: Iterable[RunPart]) -> list[Recording]:
        """Return nothing unless every part is held."""
        found = [[r for its, r in self._by_run[part.run] if its.holds(part)] for part in parts]
        return list(dict.fromkeys(its[0] for its in found)) if all(found) else []
