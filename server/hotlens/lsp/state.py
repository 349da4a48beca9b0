"""What is on show, in words. The status bar, the side view and the menus all read it here."""

from collections.abc import Iterator
from typing import NamedTuple

from hotlens.model.paths import relative_to
from hotlens.render.lines.changes import warnings_of
from hotlens.render.lines.filters import filter_labels
from hotlens.render.lines.hints import Display
from hotlens.workspace.explain import NOT_COMPARED
from hotlens.workspace.live.choices import Clearable
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.selection import at_or_under

_MOST_NAMES = 3
_FILTER_COMMANDS = {"thread": "setThread", "time": "setTimeRange", "kernel": "setKernel"}


class Choice(NamedTuple):
    name: str
    value: str
    #: What changes it, less ``hotlens.``.
    command: str
    #: What ``hotlens.clear`` calls it; None while it is the default.
    clears: Clearable | None
    #: How it reads where it stands alone, as in a status bar.
    brief: str
    #: Why it does not do what it says.
    warning: str = ""


def choices_of(watched: WatchedFolder, display: Display) -> Iterator[Choice]:
    choices, shown = watched.choices, watched.snapshot.shown
    yield _recording(watched)
    yield _baseline(watched)
    if choices.baseline:
        mode = "per iteration" if choices.iterations != (1, 1) else choices.compare
        clears: Clearable | None = None if mode == "absolute" else "comparison"
        yield Choice("Compare", mode, "setComparison", clears, mode)
    metric = next(
        (str(column.metric) for column in display.columns(shown)), choices.metric or "none"
    )
    yield Choice("Metric", metric, "setMetric", "metric" if choices.metric else None, metric)
    yield Choice(
        "Cost", choices.cost, "setCost", None if choices.cost == "self" else "cost", choices.cost
    )
    labels = filter_labels(watched.snapshot.selection.filter, shown)
    problems = [str(problem) for each in shown for problem in each.filter_problems]
    for part, label in labels.items():
        yield Choice("Filter", label, _FILTER_COMMANDS[part], part, label, "\n".join(problems))
    if not labels:
        yield Choice("Filter", "none", "setFilter", None, "")


def recording_names(watched: WatchedFolder) -> str:
    return _names(watched, [recording.path for recording in watched.snapshot.recordings])


def _recording(watched: WatchedFolder) -> Choice:
    pinned = at_or_under(watched.snapshot.recordings, watched.choices.chosen)
    names = recording_names(watched)
    if pinned:
        brief = f"pinned to {_names(watched, [recording.path for recording in pinned])}"
        return Choice("Recording", f"pinned: {names}", "chooseRecording", "recording", brief)
    # An unreadable newer one has a row of its own, so this is the newest that can be shown.
    return Choice(
        "Recording", f"newest: {names}" if names else "none", "chooseRecording", None, names
    )


def _baseline(watched: WatchedFolder) -> Choice:
    snapshot = watched.snapshot
    if not (names := _names(watched, [path for path, _ in watched.choices.baseline])):
        return Choice("Baseline", "none", "setBaseline", None, "")
    if snapshot.comparison:
        warning = "\n".join(warnings_of(snapshot.comparison))
        return Choice("Baseline", names, "setBaseline", "baseline", f"baseline {names}", warning)
    warning = "\n".join(str(p) for p in snapshot.problems if p.title == NOT_COMPARED)
    value = f"{NOT_COMPARED if warning else 'record again to compare'}: {names}"
    brief = f"baseline {names} ({NOT_COMPARED if warning else 'on show'})"
    return Choice("Baseline", value, "setBaseline", "baseline", brief, warning)


def _names(watched: WatchedFolder, paths: list[str]) -> str:
    names = ", ".join(relative_to(watched.root, path) for path in paths[:_MOST_NAMES])
    return names + (f" and {len(paths) - _MOST_NAMES} more" if paths[_MOST_NAMES:] else "")
