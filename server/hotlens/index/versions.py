"""Finding the version of a source file that a recording was made from.

A checksum decides where there is one. Next, a file that has lain untouched since it was compiled
is the recorded one. Otherwise a version is judged by its content: functions must be where the
recording says. A late date alone hides no number, since every copy has one, but it is reported,
and with it any sign of an edit withholds the lines that the edit may have moved.
"""

import glob
import math
import os
import struct
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hotlens.index import history
from hotlens.index.checkouts import SourceSnapshot
from hotlens.index.dates import SLACK, WRITTEN_LATER, modified
from hotlens.index.evidence import TYPESCRIPT, Comparison, has_checksum
from hotlens.index.shifts import Activity, Fit
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.matching import match_lines
from hotlens.source.text import decode_source, read_source_bytes, split_lines

_UNCOMMITTED = "nothing tells which of its uncommitted edits had been made by then"

Ran = Callable[[], Activity]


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
    #: The commit that holds the recording, if it came out of git.
    commit: str = ""
    #: False if ``recorded`` is only when git wrote the recording.
    is_own: bool = True

    @classmethod
    def of(
        cls, recorded: float, recording: str, binaries: Iterable[str], sources: Collection[str]
    ) -> "Dates":
        written = max(recorded, modified(recording))
        oldest = min(map(modified, sources), default=0.0)
        is_alone = len(sources) == 1 and _changed(recording) <= written + SLACK
        built = min(map(modified, binaries), default=0.0)
        settled = recorded if oldest <= recorded else written
        commit, committed = history.brought_by(recording) or ("", recorded)
        are_telling, is_own = oldest <= written or is_alone, recorded <= committed + 1
        return cls(recorded, min(built, recorded), settled, are_telling, commit, is_own)


def find_version(
    path: str,
    file: str,
    known: SourceVersion,
    lines: Collection[SourceLine],
    ran: Ran,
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
    return _by_content(file, current, lines, ran, dates)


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
    file: str, current: bytes, lines: Collection[SourceLine], ran: Ran, dates: Dates
) -> SourceSnapshot:
    text = decode_source(current)
    is_newer = modified(file) > dates.recorded + SLACK
    is_later = modified(file) > dates.settled + SLACK
    today = Comparison(file, text, lines)
    if file.endswith(TYPESCRIPT) and today.is_other_version and not is_later:
        return SourceSnapshot(version=SourceVersion(is_lost=True), is_transpiled=True)
    past = _checked_out(file, dates) if is_newer or dates.commit else []
    if not (is_later or today.misfits or set(past) - {current}):
        return SourceSnapshot(version=SourceVersion(text=text))
    activity = ran()._replace(sizes=_compiled_sizes(file, dates.recorded) if is_later else ())

    @cache
    def fit(data: bytes) -> Fit:
        its = today if data == current else Comparison(file, decode_source(data), lines)
        return Fit(its, len(data), activity)

    # Of versions that fit equally well, the first listed is taken.
    stashed = (
        history.stashed_after(file, dates.recorded) if is_later and dates.are_telling else None
    )
    stashed = None if stashed in past else stashed
    candidates = [*filter(None, [stashed]), *past, current]
    if all(fit(data).text.misfits or fit(data).moved(1)[0] for data in candidates):
        revisions = sorted(history.revisions(file), key=lambda r: abs(r.date - dates.recorded))
        candidates += filter(None, [*(r.data for r in revisions), history.version_in(file, "")])
    data = min(candidates, key=lambda data: fit(data).rank)
    is_tie = fit(data).text.rows != today.rows and fit(data).rank == fit(current).rank
    # An edit that is still not committed may as well be older than the recording.
    is_open = is_tie and (data == stashed or not _is_committed(file, today))
    if is_open and fit(data).is_hottest_idle != fit(current).is_hottest_idle:
        data, is_open = current if fit(data).is_hottest_idle else data, False
    best, is_today = fit(data), fit(data).text.rows == today.rows
    if best.text.is_other_version:
        note = next(iter(today.misfits), "its functions are not on their recorded lines")
        return SourceSnapshot(version=SourceVersion(is_lost=True, note=note))
    is_confirmed = best.has_size or (is_today and any(fit(d).text.rows == today.rows for d in past))
    is_suspect = not is_today or (is_later and dates.are_telling and not is_confirmed)
    withheld, why = best.moved(1 if is_suspect else 2 if is_later else 3)
    if is_today and is_suspect and past and not (is_tie or withheld or _is_committed(file, today)):
        withheld, why = _below_unseen_edits(best, past[0], text), _UNCOMMITTED
    if is_today:
        note = WRITTEN_LATER * (is_later and not is_confirmed)
        version = SourceVersion(text=text, note=why if withheld else note)
        is_doubtful = is_suspect and not past
        return SourceSnapshot(
            version=version, is_doubtful=is_doubtful, withheld=frozenset(withheld)
        )
    version = _from_git(data, "by its date" if is_tie else "by where its functions and calls are")
    moves = match_lines(version.text or "", text, file)
    moved = {n for n in today.numbers if is_tie and (not (to := moves.forward(n)) or to.line != n)}
    if is_open and not withheld:
        withheld, why = moved, _UNCOMMITTED
    version.note += ", so its numbers are wrong if it had uncommitted edits" * bool(moved)
    version.note = why if withheld else version.note
    return SourceSnapshot(version=version, is_doubtful=bool(moved), withheld=frozenset(withheld))


def _below_unseen_edits(today: Fit, committed: bytes, text: str) -> set[int]:
    """The recorded version may lie between the last commit and today's."""
    edits = match_lines(decode_source(committed), text, today.text.file)
    unsure = range(today.last_sure + 1, len(today.text.rows))
    first = next((line for line in unsure if not edits.backward(line)), math.inf)
    return {line for line in today.text.numbers if line >= first}


def _checked_out(file: str, dates: Dates) -> list[bytes]:
    """Return the committed versions that the working tree is likely to have had."""
    found = [history.checked_out_at(file, dates.recorded)] if dates.is_own else []
    found += [history.version_in(file, dates.commit)] if dates.commit else []
    return [data for data in reversed(found) if data is not None]


def _is_committed(file: str, today: Comparison) -> bool:
    return split_lines(decode_source(history.version_in(file, "HEAD") or b"")) == today.rows


def _compiled_sizes(file: str, recorded: float) -> set[int]:
    """Python notes a module's size when it imports it, and again whenever that has changed."""
    path, sizes = Path(file), set()
    pattern = f"__pycache__/{glob.escape(path.stem)}.*.pyc"
    for compiled in path.parent.glob(pattern) if path.suffix == ".py" else ():
        with suppress(OSError, struct.error), compiled.open("rb") as opened:
            flags, size = struct.unpack("<4xI4xI", opened.read(16))
            if not flags and modified(str(compiled)) <= recorded:
                sizes.add(size)
    return sizes


def _from_git(data: bytes, how: str) -> SourceVersion:
    note = f"it has changed since; the recorded version was found in git {how}"
    return SourceVersion(text=decode_source(data), note=note)


def _changed(path: str) -> float:
    """Unlike the time of modification, this one cannot be carried over by a copy."""
    try:
        return os.path.getctime(path)
    except OSError:
        return 0.0
