"""Why a file shows no numbers, and what to do about it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hotlens.index.patterns import matches_any
from hotlens.index.settings import read_settings
from hotlens.model.answers import ShownRecording, Snapshot
from hotlens.model.paths import relative_to
from hotlens.model.problems import Problem

Reason = Literal[
    "shown",
    "no-recording",
    "unreadable",
    "outside",
    "source",
    "no-samples",
    "incomplete",
    "not-recorded",
]

_UNMAPPED = "unmapped path"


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
        Problem(
            f"{relative_to(snapshot.root, s.recording.path)}: {p.cause}",
            p.remedy,
            p.severity,
            p.file,
        )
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
    if not snapshot.shown and errors:
        return Explanation("unreadable", "unreadable recording", errors)
    if not snapshot.shown:
        remedy = "make one with `hotlens record -- COMMAND`, or open one that lies elsewhere"
        problem = Problem("no recording was found in this workspace", remedy)
        return Explanation("no-recording", "no recording", [problem, *snapshot.problems])
    if about_file:
        return Explanation("source", _source_title(about_file[0]), about_file)
    if outside := _why_outside(snapshot.root, name):
        return Explanation("outside", "outside the workspace", [outside])
    if any(file in shown.summary.known_files for shown in snapshot.shown):
        remedy = "record a longer run, or one that uses this code, and clear any filter"
        return Explanation(
            "no-samples", "no samples", [Problem(f"no sample fell in {name}", remedy)]
        )
    unsampled = Problem(
        f"no sample fell in {name}: the recordings shown do not name it",
        "record a run that uses this code, built with -g, or choose another recording",
    )
    # Problems with other source files say nothing about this one.
    sources = {p.file for p in problems if _source_title(p) != _UNMAPPED}
    gaps = [p for p in problems if p.severity == "partial" and p.file not in sources] + errors
    if gaps:
        return Explanation("incomplete", _gap_title(gaps[0]), [*gaps, unsampled])
    return Explanation("not-recorded", "no samples", [unsampled])


def _has_numbers(shown: ShownRecording, file: str) -> bool:
    costs = shown.summary.files.get(file)
    lines = costs.lines.values() if costs else ()
    return bool(costs and costs.findings) or any(any(c.self) or any(c.total) for c in lines)


def _why_outside(root: str, name: str) -> Problem | None:
    if os.path.isabs(name):
        return Problem(f"{name} lies outside the workspace", "open a folder that holds it")
    if matches_any(name, read_settings(Path(root))[0].libraries):
        cause = f"{name} counts as a library, so its cost is shown on the lines that call it"
        return Problem(cause, "change `libraries` in hotlens.toml")
    return None


def _source_title(problem: Problem) -> str:
    titles = {"is ambiguous": "ambiguous path", "has changed": "source changed"}
    return next((t for words, t in titles.items() if words in problem.cause), _UNMAPPED)


def _gap_title(problem: Problem) -> str:
    titles = {
        "build id": "binary rebuilt",
        "debug info": "no debug info",
        "none of its source": _UNMAPPED,
        "not found": "binary missing",
    }
    return next((t for words, t in titles.items() if words in problem.cause), "partly read")
