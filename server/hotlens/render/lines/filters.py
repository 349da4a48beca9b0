"""A filter in words."""

from collections.abc import Sequence
from typing import Literal

from hotlens.model.answers import Filter, ShownRecording
from hotlens.model.threads import thread_label

Part = Literal["thread", "time", "kernel"]


def filter_labels(filter: Filter, recordings: Sequence[ShownRecording]) -> dict[Part, str]:
    """Name the parts that are set."""
    labels: dict[Part, str] = {}
    if (thread := filter.thread) is not None:
        named = (thread_label(thread, s.summary) for s in recordings if thread in s.summary.threads)
        labels["thread"] = next(named, f"thread {thread}")
    if (filter.start, filter.end) != (None, None):
        labels["time"] = time_range(filter.start, filter.end)
    if filter.kernel:
        labels["kernel"] = f"kernel {filter.kernel}"
    return labels


def time_range(start: float | None, end: float | None) -> str:
    return f"{start or 0:g} s to " + ("the end" if end is None else f"{end:g} s")
