"""Why numbers are missing, and what to do about it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from hotlens.index.dates import WRITTEN_LATER
from hotlens.index.discovery import SKIPPED_FOLDERS
from hotlens.index.indexer import Entry
from hotlens.index.paths import AMBIGUOUS_PATH
from hotlens.index.patterns import matches_any
from hotlens.index.settings import read_settings
from hotlens.model import limits
from hotlens.model.answers import Filter, ShownRecording, Snapshot, Summary
from hotlens.model.paths import relative_to
from hotlens.model.problems import FUNCTIONS_ONLY, Problem
from hotlens.model.recordings import Recording
from hotlens.source.text import C_SUFFIXES

Reason = Literal[
    "shown",
    "no-recording",
    "recording",
    "unreadable",
    "outside",
    "source",
    "no-samples",
    "incomplete",
    "not-recorded",
]

SOURCE_CHANGED = "source changed"
#: The title of a snapshot's problem that keeps the baseline from being compared.
NOT_COMPARED = "not compared"
NO_MATCH = "the filter matches nothing"
BEING_WRITTEN = Problem(
    "it is still being written, and will be read when it is complete", title="recording…"
)
_HOW_TO_GET_LINES = {
    **dict.fromkeys((*C_SUFFIXES, ".f", ".f90", ".s"), ", built with -g"),
    **dict.fromkeys((".ts", ".tsx", ".mts", ".cts"), ", compiled with source maps"),
    ".cu": ", built with -g and -lineinfo",
    ".rs": ", built with `debug = true` in its Cargo profile",
    ".py": ", with a profiler that sees Python's lines, such as py-spy",
}


@dataclass(frozen=True)
class Explanation:
    reason: Reason
    #: A few words, for a status bar.
    title: str
    #: Causes with their remedies, most likely first.
    problems: list[Problem]


def explain(snapshot: Snapshot, file: str) -> Explanation:
    name = relative_to(snapshot.root, file)
    problems = [
        replace(p, cause=f"{relative_to(snapshot.root, s.recording.path)}: {p.cause}")
        for s in snapshot.shown
        for p in s.summary.problems
    ]
    about_file = [problem for problem in problems if problem.file == file]
    errors = [
        Problem(f"{relative_to(snapshot.root, status.recording.path)}: {status.message}")
        for status in snapshot.statuses
        if status.state == "error"
    ]
    if having := [shown for shown in snapshot.shown if _has_numbers(shown, file)]:
        paths = ", ".join(relative_to(snapshot.root, shown.recording.path) for shown in having)
        return Explanation(
            "shown", paths, [Problem(f"{name} has numbers from {paths}"), *about_file]
        )
    if not snapshot.shown and (growing := being_written(snapshot)):
        cause = f"{relative_to(snapshot.root, growing[0].path)}: {BEING_WRITTEN}"
        return Explanation("recording", BEING_WRITTEN.title, [Problem(cause)])
    if not snapshot.shown and errors:
        return Explanation("unreadable", "unreadable recording", errors)
    if not snapshot.shown:
        remedy = "make one with `hotlens record -- COMMAND`, or open one that lies elsewhere"
        problem = Problem("no recording was found in this workspace", remedy)
        return Explanation("no-recording", "no recording", [problem, *snapshot.problems])
    if about_file:
        return Explanation("source", about_file[0].title or "unmapped path", about_file)
    if outside := _why_outside(snapshot.root, name):
        return Explanation("outside", "outside the workspace", [outside])
    if unmatched := [p for s in snapshot.shown for p in s.filter_problems if p.title]:
        return Explanation("no-samples", unmatched[0].title, unmatched)
    if any(file in shown.summary.known_files for shown in snapshot.shown):
        if coarse := [problem for problem in problems if problem.title == FUNCTIONS_ONLY]:
            return Explanation("incomplete", FUNCTIONS_ONLY, coarse)
        remedy = "record a longer run, or one that uses this code, and clear any filter"
        return Explanation(
            "no-samples", "no samples", [Problem(f"no sample fell in {name}", remedy)]
        )
    how = _HOW_TO_GET_LINES.get(os.path.splitext(name)[1].lower(), "")
    unsampled = Problem(
        f"no sample fell in {name}: the recordings shown do not name it",
        f"record a run that uses this code{how}, or choose another recording",
    )
    # Problems with other source files say nothing about this one.
    sources = {p.file for p in problems if p.title in (SOURCE_CHANGED, AMBIGUOUS_PATH)}
    gaps = [p for p in problems if p.severity == "partial" and p.file not in sources] + errors
    if gaps:
        return Explanation("incomplete", gaps[0].title or "partly read", [*gaps, unsampled])
    return Explanation("not-recorded", "no samples", [unsampled])


def being_written(snapshot: Snapshot) -> list[Recording]:
    return [status.recording for status in snapshot.statuses if BEING_WRITTEN in status.problems]


def filter_problems(summary: Summary, filter: Filter) -> Iterator[Problem]:
    threads = ", ".join([*map(str, summary.threads[:8]), *["…"] * (len(summary.threads) > 8)])
    unmatched = {
        "thread": (f"it has no thread {filter.thread}", f"its threads are {threads}"),
        "time": ("nothing lies in this time range", f"it lasts {summary.seconds or 0:.6g} s"),
        "kernel": (f"it has no cost in a kernel called {filter.kernel}", "see `hotlens kernels`"),
        "all": ("nothing matches all of the filters together", "leave one out"),
    }
    for note in summary.filter_notes:
        if note.outcome == "no match":
            yield Problem(*unmatched[note.part], "note", title=NO_MATCH)
        elif note.outcome == "unrecorded":
            is_thread = note.part == "thread"
            lack = f"it records no {'threads' if is_thread else 'times'}"
            has_some = bool(summary.threads) if is_thread else summary.seconds is not None
            kept = " for some samples, so all of those are" if has_some else ", so all of it is"
            yield Problem(f"{lack}{kept} shown", "", "note")
        else:
            cause = (
                "it has times for functions, not for lines, so in a time range a line keeps only"
            )
            yield Problem(f"{cause} the samples that must be its own", "", "note")
    if summary.run.clock_caveat and (filter.start, filter.end) != (None, None):
        yield Problem(summary.run.clock_caveat, "", "note")


def source_problems(entry: Entry) -> Iterator[Problem]:
    by_file = {entry.mapping.files[path]: each for path, each in entry.snapshots.items()}
    late: list[Problem] = []
    for file, snapshot in by_file.items():
        name, version = os.path.basename(file), snapshot.version
        if snapshot.is_transpiled:
            cause = f"the lines recorded for {name} do not fit it, so its numbers are withheld"
            remedy = (
                "tsx and ts-node leave no source map on disk: record with `node --prof`, whose "
                "log holds it, or profile the JavaScript from `tsc --sourceMap`"
            )
            yield Problem(cause, remedy, file=file, title=SOURCE_CHANGED)
        elif version.text is None and not version.is_lost:
            cause = f"{name} is unreadable or beyond the limit of {limits.SOURCE_BYTES >> 20} MiB"
            cause += ", so its numbers are withheld"
            yield Problem(cause, file=file, title=SOURCE_CHANGED)
        elif version.text is None:
            why = f" ({version.note})" if version.note else ""
            cause = f"{name} has changed since the recording{why}, so its numbers are withheld"
            remedy = "the recorded version was not found in git: restore it, or record again"
            yield Problem(cause, remedy, file=file, title=SOURCE_CHANGED)
        elif snapshot.withheld:
            first, last = min(snapshot.withheld), max(snapshot.withheld)
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            cause = f"{name} has changed since the recording ({version.note})"
            cause += f", so numbers are withheld on {lines}"
            yield Problem(cause, "record again", file=file, title=SOURCE_CHANGED)
        elif snapshot.is_doubtful:
            remedy = "record again to be sure"
            yield Problem(f"{name}: {version.note}", remedy, file=file, title=SOURCE_CHANGED)
        elif version.note == WRITTEN_LATER:
            late.append(Problem(f"{name}: {version.note}", "", "note", file))
        elif version.note:
            yield Problem(f"{name}: {version.note}", "", "note", file)
    if len(late) > 1:
        cause = f"{len(late):,} of its sources are newer than it, as in a fresh copy"
        late = [Problem(f"{cause}, and are taken to be unchanged", "", "note")]
    yield from late


def _has_numbers(shown: ShownRecording, file: str) -> bool:
    costs = shown.summary.files.get(file)
    lines = costs.lines.values() if costs else ()
    return bool(costs and costs.findings) or any(any(c.self) or any(c.total) for c in lines)


def _why_outside(root: str, name: str) -> Problem | None:
    if os.path.isabs(name):
        return Problem(f"{name} lies outside the workspace", "open a folder that holds it")
    settings = read_settings(Path(root))[0]
    if matches_any(name, settings.exclude):
        return Problem(f"{name} is passed over", "change `exclude` in hotlens.toml")
    cause = f"{name} counts as a library, so its cost is shown on the lines that call it"
    if SKIPPED_FOLDERS.intersection(name.split("/")):
        return Problem(cause, "for its own lines, open its package's folder as the workspace")
    if matches_any(name, settings.libraries):
        return Problem(cause, "change `libraries` in hotlens.toml")
    return None
