"""The dates of files, as evidence."""

import os

#: Seconds by which the dates of files that were written together may differ.
SLACK = 2.0
WRITTEN_LATER = "it was written after the recording, so its numbers may be on the wrong lines"


def modified(path: str) -> float:
    """Return 0 for a file that is gone."""
    try:
        return os.path.getmtime(path)
    except (OSError, ValueError):
        return 0.0
