"""The selected recordings with their summaries and statuses, and comparisons of them."""

import os
from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec.structs import replace

from hotlens.analysis.lines.comparison import compare
from hotlens.index.binaries import is_system
from hotlens.index.discovery import UNKNOWN, why_unknown
from hotlens.index.indexer import Entry
from hotlens.model.answers import Comparison, Filter, ShownRecording, Snapshot, Status
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.questions import Compare, Overview, Summarise
from hotlens.model.recordings import Kind, Recording
from hotlens.model.threads import matching_thread, thread_label
from hotlens.source.text import read_source
from hotlens.workspace.core import RecordingError, Workspace
from hotlens.workspace.explain import NOT_COMPARED, filter_problems, source_problems
from hotlens.workspace.selection import choices, named_by, without_copies

#: When the newest recording of a kind cannot be read, this many older ones are tried.
_FALLBACKS = 3


def overview(workspace: Workspace, question: Overview) -> Snapshot:
    selection, recordings = question.selection, workspace.recordings()
    snapshot = Snapshot(root=str(workspace.root), selection=selection)
    for candidates in choices(recordings, selection):
        readable = _readable(workspace, candidates[: 1 + _FALLBACKS], selection.filter)
        snapshot.shown += [shown] if (shown := next(readable, None)) else []
    baseline = named_by(recordings, selection.baseline)
    # Its own threads have other ids; which one to count is settled when it is compared.
    snapshot.baseline = list(_readable(workspace, baseline, replace(selection.filter, thread=None)))
    read = {shown.recording: shown for shown in (*snapshot.baseline, *snapshot.shown)}
    snapshot.statuses = [_status(workspace, r, read.get(r)) for r in recordings]
    snapshot.shown = without_copies(snapshot.shown, selection)
    snapshot.problems = workspace.problems()
    _compare_with_baseline(workspace, snapshot)
    return snapshot


def compared(workspace: Workspace, before: str, after: str) -> list[list[Recording]]:
    """Of folders that hold several kinds of recording, the first that both have is compared."""
    sides = [workspace.recordings_at(path) for path in (before, after)]
    shared = {r.kind for r in sides[0]} & {r.kind for r in sides[1]}
    kind = next((kind for kind in get_args(Kind) if kind in shared), None)
    return [[r for r in side if kind in (None, r.kind)] for side in sides]


def compare_runs(workspace: Workspace, question: Compare) -> Comparison:
    sides, filter = compared(workspace, question.before, question.after), question.selection.filter
    before, after = ([show(workspace, r, filter) for r in side] for side in sides)
    before, after = _with_same_thread(workspace, before, after, filter)
    comparison = compare(before, after, question.selection, read_source)
    comparison.problems = [
        replace(problem, cause=f"{workspace.relative(run.recording.path)}: {problem.cause}")
        for run in before + after
        for problem in run.summary.problems
        if problem.severity == "partial" or problem in run.filter_problems
    ]
    return comparison


def show(workspace: Workspace, recording: Recording, filter: Filter) -> ShownRecording:
    summary, entry = workspace.answer(Summarise(recording, filter)), workspace.entry(recording)
    sources, unapplied = entry.sources, list(filter_problems(summary, filter))
    problems = [*summary.problems, *unapplied, *source_problems(entry), *entry.mapping.problems]
    problems += _fetch_problems(workspace, entry)
    summary = replace(summary, problems=problems)
    return ShownRecording(
        recording=recording, summary=summary, sources=sources, filter_problems=unapplied
    )


def _with_same_thread(
    workspace: Workspace, before: list[ShownRecording], after: list[ShownRecording], filter: Filter
) -> tuple[list[ShownRecording], list[ShownRecording]]:
    """Count, in every run, the thread that one of them knows by the filter's id."""
    if (thread := filter.thread) is None:
        return before, after
    owner = next((run for run in after + before if thread in run.summary.threads), None)

    def matched(run: ShownRecording) -> ShownRecording:
        own = matching_thread(thread, owner.summary, run.summary) if owner else thread
        if owner and own is None:
            ours, theirs = (workspace.relative(each.recording.path) for each in (owner, run))
            raise HotlensError(
                f"{thread_label(thread, owner.summary)} of {ours} matches no thread of {theirs} by "
                "name and order; compare all threads, or give each thread a name"
            )
        return show(workspace, run.recording, replace(filter, thread=own))

    return [*map(matched, before)], [*map(matched, after)]


def _fetch_problems(workspace: Workspace, entry: Entry) -> list[Problem]:
    lacking = [
        module for module, _ in entry.header.requests.modules + entry.header.locating.modules
    ]
    failures = sorted(workspace.indexer.environment.fetch_failures, key=str) if lacking else []
    is_minor = all(is_system(module.path) for module in lacking)
    return [replace(problem, severity="note") if is_minor else problem for problem in failures]


def _readable(
    workspace: Workspace, recordings: Sequence[Recording], filter: Filter
) -> Iterator[ShownRecording]:
    for recording in recordings:
        try:
            if recording not in workspace.failures:
                yield show(workspace, recording, filter)
        except RecordingError as error:
            workspace.failures[recording] = error.cause


def _status(workspace: Workspace, recording: Recording, shown: ShownRecording | None) -> Status:
    if recording in workspace.failures:
        return Status(recording, "error", (Problem(workspace.failures[recording]),))
    if recording.format == UNKNOWN:
        return Status(recording, "error", (Problem(why_unknown(recording.path)),))
    if shown is None:
        return Status(recording, "unread")
    problems = sorted(shown.summary.problems, key=lambda problem: problem.severity == "note")
    is_partial = bool(problems) and problems[0].severity == "partial"
    distinct = {str(problem): problem for problem in _with_system_notes_as_one(problems)}
    return Status(recording, "partial" if is_partial else "ok", tuple(distinct.values()))


def _with_system_notes_as_one(problems: list[Problem]) -> list[Problem]:
    """System libraries are seldom the recorded ones, and that changes no line's numbers."""
    system = [p for p in problems if p.severity == "note" and is_system(p.file)]
    if len(system) < 2:
        return problems
    names = ", ".join(sorted({os.path.basename(problem.file) for problem in system}))
    cause = f"system libraries that are missing, stripped or perhaps other builds: {names}"
    note = Problem(cause, "`hotlens status --json` has the details", "note")
    return [*(problem for problem in problems if problem not in system), note]


def _compare_with_baseline(workspace: Workspace, snapshot: Snapshot) -> None:
    if not snapshot.baseline:
        if snapshot.selection.baseline:
            snapshot.problems.append(
                Problem("the baseline is gone or unreadable", "pick another", title=NOT_COMPARED)
            )
        return
    kind = snapshot.baseline[0].recording.kind
    before = [shown for shown in snapshot.baseline if shown.recording.kind == kind]
    after = [shown for shown in snapshot.shown if shown.recording.kind == kind][:1]
    if after and after[0].recording not in [shown.recording for shown in before]:
        try:
            before, after = _with_same_thread(workspace, before, after, snapshot.selection.filter)
        except HotlensError as error:
            snapshot.problems.append(Problem(str(error), title=NOT_COMPARED))
            return
        try:
            snapshot.comparison = compare(before, after, snapshot.selection, read_source)
            snapshot.baseline = before
            snapshot.compared = after[0].recording.path
        except HotlensError as error:
            snapshot.problems.append(
                Problem(str(error), "pick another baseline", title=NOT_COMPARED)
            )
