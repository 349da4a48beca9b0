"""Which recordings are shown."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from hotlens.index.discovery import UNKNOWN
from hotlens.model.answers import FileCosts, Selection, ShownRecording
from hotlens.model.recordings import Kind, Recording
from hotlens.workspace.lineage import Lineage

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
    found = _without_repeats(at_or_under(recordings, paths), paths)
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
            of_kind = [r for r in recordings if r.kind == kind]
            if kind in _ALL_SHOWN:
                found += [[recording] for recording in _without_repeats(of_kind, selection.chosen)]
            elif picked := [recording for recording in chosen if recording.kind == kind]:
                found.append(picked[:1])
            elif of_kind and kind != "companion":
                found.append(sorted(newest_first(of_kind), key=baseline.__contains__))
    return sorted(found, key=lambda c: (_IN_ORDER[c[0].kind], c[0].format == UNKNOWN))


def newest_first(recordings: Sequence[Recording]) -> list[Recording]:
    """Order by the dates of the runs. Packs, merges and exports follow their recordings."""
    return sorted(recordings, key=Lineage(recordings).rank) if recordings[1:] else [*recordings]


def without_copies(
    recordings: Sequence[ShownRecording], selection: Selection
) -> list[ShownRecording]:
    """Drop generated code that another recording holds too, unless the user named its file."""
    holders: dict[tuple[str, int | None], list[ShownRecording]] = defaultdict(list)
    copies = set()
    for shown in sorted((s for s in recordings if s.recording.kind == "code"), key=_authority):
        kernels = _kernels(shown)
        others = holders[next(iter(kernels))] if kernels else []
        if shown.recording.path not in selection.only and any(
            kernels <= _kernels(other) and _has_lines_of(other, shown) for other in others
        ):
            copies.add(shown.recording)
        else:
            for kernel in kernels:
                holders[kernel].append(shown)
    return [shown for shown in recordings if shown.recording not in copies]


def _without_repeats(recordings: list[Recording], named: Sequence[str]) -> list[Recording]:
    repeats = Lineage(recordings).repeats() if recordings[1:] else set()
    return [r for r in recordings if r not in repeats or r.path in named]


def _is_companion(recording: Recording, main_kinds: set[Kind]) -> bool:
    return recording.kind == "companion" and bool(main_kinds)


def _kernels(shown: ShownRecording) -> set[tuple[str, int | None]]:
    return {(function.name, function.instructions) for function in shown.summary.functions}


def _authority(shown: ShownRecording) -> tuple[bool, bool, int, str]:
    """A listing comes last: it lacks the sizes of sources, and may have stale outer frames."""
    is_lost = any(version.text is None for version in shown.sources.values())
    return (
        "listing" in shown.summary.holds,
        is_lost,
        -len(shown.summary.functions),
        shown.recording.path,
    )


def _has_lines_of(original: ShownRecording, copy: ShownRecording) -> bool:
    """Tell whether a recording has all of another's numbers, in the same versions of the files."""
    if not copy.sources.keys() <= original.sources.keys():
        return False
    if "listing" in copy.summary.holds:
        return True
    for file, costs in copy.summary.files.items():
        lines = original.summary.files.get(file, FileCosts()).lines
        if copy.sources[file].text != original.sources[file].text or any(
            line not in lines or lines[line].self < cost.self for line, cost in costs.lines.items()
        ):
            return False
    return True
