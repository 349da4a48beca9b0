"""Which recordings are shown."""

import os
from collections.abc import Iterable, Sequence
from typing import get_args

from hotlens.index.discovery import UNKNOWN
from hotlens.model.answers import Selection
from hotlens.model.recordings import Kind, Recording

_KINDS: tuple[Kind, ...] = get_args(Kind)
_ALL_SHOWN = ("code", "result")
_IN_ORDER = {kind: rank for rank, kind in enumerate(_KINDS)}


def at_or_under(recordings: Iterable[Recording], paths: Sequence[str]) -> list[Recording]:
    """Return the recordings that have a file at or under one of the paths."""
    named, folders = set(paths), tuple(path.rstrip(os.sep) + os.sep for path in paths)
    return [
        recording
        for recording in recordings
        if any(f in named or f.startswith(folders) for f in (recording.path, *recording.files))
    ]


def named_by(recordings: Sequence[Recording], paths: Sequence[str]) -> list[Recording]:
    """Like ``at_or_under``, less the files that a folder's other recordings make redundant."""
    found = at_or_under(recordings, paths)
    main: set[Kind] = {r.kind for r in found if not r.is_fallback and r.kind != "companion"}
    return [
        recording
        for recording in found
        if recording.path in paths
        or not (recording.kind in main if recording.is_fallback else _is_companion(recording, main))
    ]


def choices(recordings: Sequence[Recording], selection: Selection) -> list[list[Recording]]:
    """Return, for each recording to show, the candidates: the first that can be read is shown."""
    if selection.only:
        found = [[recording] for recording in named_by(recordings, selection.only)]
    else:
        baseline = set(at_or_under(recordings, selection.baseline))
        chosen = named_by(recordings, selection.chosen)
        found = []
        for kind in _KINDS:
            its = [r for r in recordings if r.kind == kind]
            if kind in _ALL_SHOWN:
                found += [[recording] for recording in its]
            elif picked := [recording for recording in chosen if recording.kind == kind]:
                found.append(picked[:1])
            elif its and kind != "companion":
                found.append(sorted(its, key=lambda r: (r in baseline, r.is_fallback)))
    return sorted(found, key=lambda its: (_IN_ORDER[its[0].kind], its[0].format == UNKNOWN))


def _is_companion(recording: Recording, main_kinds: set[Kind]) -> bool:
    return recording.kind == "companion" and bool(main_kinds)
