"""Carrying the filter and the metric over to another recording."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hotlens.model.answers import ShownRecording, Snapshot
from hotlens.model.threads import matching_thread, thread_label
from hotlens.workspace.live.choices import CLEARED, Choices
from hotlens.workspace.tables import columns_named


class Misfit(NamedTuple):
    #: What makes the choices fit again.
    changes: dict[str, Any]
    #: The choice that is given up, if one is.
    dropped: str = ""


def misfits(choices: Choices, before: Snapshot, after: Snapshot) -> Iterator[Misfit]:
    """Check choices that were made on one snapshot against the next, which was filtered by them."""
    if choices.metric and not any(columns_named(shown, choices.metric) for shown in after.shown):
        yield Misfit(CLEARED["metric"], f"the metric {choices.metric}")
    if (thread := choices.thread) is not None:
        owner = thread_owner(before, thread)
        found = thread if thread_owner(after, thread) else None
        for shown in after.shown if owner else ():
            if owner and shown.recording.kind == owner.recording.kind:
                found = matching_thread(thread, owner.summary, shown.summary)
        if found != thread:
            label = thread_label(thread, owner.summary) if owner else f"thread {thread}"
            yield Misfit({"thread": found}, f"the filter on {label}" if found is None else "")
            return  # What the other filters match is not known until this one is right.
    notes = [n for shown in after.shown for n in shown.summary.filter_notes]
    unmatched = {note.part for note in notes if note.outcome == "no match"}
    if "time" in unmatched:
        yield Misfit(CLEARED["time"], "the time range")
    if all(any(n.part == "kernel" for n in shown.summary.filter_notes) for shown in after.shown):
        yield Misfit(CLEARED["kernel"], f"the filter on {choices.kernel}")


def thread_owner(snapshot: Snapshot, thread: int) -> ShownRecording | None:
    return next((shown for shown in snapshot.shown if thread in shown.summary.threads), None)
