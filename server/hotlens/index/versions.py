"""Finding the version of a source file that a recording was made from.

A checksum decides where there is one. Next, a file that has lain untouched since it was compiled
is the recorded one. Otherwise a version is judged by its content: functions must be where the
recording says. A late date alone hides no number, since every copy has one, but it is reported.
"""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from hotlens.index import history
from hotlens.index.checkouts import SourceSnapshot
from hotlens.index.dates import SLACK, WRITTEN_LATER, modified
from hotlens.index.evidence import TYPESCRIPT, Comparison, has_checksum
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.text import decode_source, read_source_bytes

#: Gives the lines of a file that made calls, each with the function that it called.
Calls = Callable[[], Collection[tuple[int, str]]]


@dataclass(frozen=True)
class Dates:
    """In seconds since 1970."""

    recorded: float
    #: When the earliest of its binaries in the workspace was written; 0 if there is none.
    built: float
    #: A source that is newer than this was not copied together with the recording.
    settled: float
    #: Whether the sources' dates are their own, and not just those of a later copy.
    are_telling: bool

    @classmethod
    def of(
        cls, recorded: float, recording: str, binaries: Iterable[str], sources: Collection[str]
    ) -> "Dates":
        written = max(recorded, modified(recording))
        oldest = min(map(modified, sources), default=0.0)
        is_alone = len(sources) == 1 and _changed(recording) <= written + SLACK
        built = min(map(modified, binaries), default=0.0)
        settled = recorded if oldest <= recorded else written
        return cls(recorded, min(built, recorded), settled, oldest <= written or is_alone)


def find_version(
    path: str,
    file: str,
    known: SourceVersion,
    lines: Collection[SourceLine],
    calls: Calls,
    dates: Dates,
) -> SourceSnapshot:
    """Return the snapshot of a file, given its recorded path and the recording's lines in it."""
    current = read_source_bytes(file)
    if known.text is not None or current is None:
        return SourceSnapshot(version=known)
    if known.md5 or known.size:
        return SourceSnapshot(version=_by_checksum(file, current, known))
    if path == file and max(modified(file), _changed(file)) < dates.built:
        return SourceSnapshot(version=SourceVersion(text=decode_source(current)))
    return _by_content(file, current, lines, calls, dates)


def _by_checksum(file: str, current: bytes, known: SourceVersion) -> SourceVersion:
    if has_checksum(current, known):
        return SourceVersion(text=decode_source(current), md5=known.md5)
    for revision in history.revisions(file):
        if has_checksum(revision.data, known):
            return _from_git(revision.data, "by its checksum")
    evidence = "checksum" if known.md5 else "size"
    note = f"its {evidence} differs from the recorded one"
    return SourceVersion(md5=known.md5, size=known.size, is_lost=True, note=note)


def _by_content(
    file: str, current: bytes, lines: Collection[SourceLine], calls: Calls, dates: Dates
) -> SourceSnapshot:
    text = decode_source(current)
    today = Comparison(file, text, lines)
    is_newer = modified(file) > dates.recorded + SLACK
    is_later = modified(file) > dates.settled + SLACK
    if file.endswith(TYPESCRIPT) and today.is_other_version and not is_later:
        return SourceSnapshot(version=SourceVersion(is_lost=True), is_transpiled=True)
    then = history.checked_out_at(file, dates.recorded) if is_newer else None
    # Of versions that fit equally well, the first listed is taken.
    candidates = [current] if then is None else [then, current]
    if today.misfits:
        revisions = sorted(history.revisions(file), key=lambda r: abs(r.date - dates.recorded))
        candidates += [revision.data for revision in revisions]
    judged = {
        data: today if data == current else Comparison(file, decode_source(data), lines)
        for data in candidates
    }
    best = min(judged, key=lambda data: len(judged[data].misfits))
    if judged[best].is_other_version:
        note = next(iter(today.misfits), "its functions are not on their recorded lines")
        return SourceSnapshot(version=SourceVersion(is_lost=True, note=note))
    if judged[best].rows == today.rows:
        if not is_later or (then is not None and judged[then].rows == today.rows):
            return SourceSnapshot(version=SourceVersion(text=text))
        version = SourceVersion(text=text, note=WRITTEN_LATER)
        return SourceSnapshot(version=version, is_doubtful=dates.are_telling)
    if len(judged[best].misfits) < len(today.misfits):
        return SourceSnapshot(version=_from_git(best, "by where its functions are"))
    # What was recorded may never have been committed.
    made = calls()
    n_then, n_today = (each.n_calls_spelt(made) for each in (judged[best], today))
    if n_then > n_today:
        return SourceSnapshot(version=_from_git(best, "by its date and its calls"))
    if n_today > n_then:
        return SourceSnapshot(version=SourceVersion(text=text, note=WRITTEN_LATER))
    last = max((line.line for line in lines), default=0)
    is_doubtful = judged[best].rows[:last] != today.rows[:last]
    how = "by date alone" + ", so its numbers are wrong if it had uncommitted edits" * is_doubtful
    return SourceSnapshot(version=_from_git(best, how), is_doubtful=is_doubtful)


def _from_git(data: bytes, how: str) -> SourceVersion:
    note = f"it has changed since; the recorded version was found in git {how}"
    return SourceVersion(text=decode_source(data), note=note)


def _changed(path: str) -> float:
    """Unlike the time of modification, this one cannot be carried over by a copy."""
    try:
        return os.path.getctime(path)
    except OSError:
        return 0.0
