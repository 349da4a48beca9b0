"""Which recordings are still being written."""

import glob
import os
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from hotlens.model.recordings import Recording
from hotlens.workspace.live.watching import QUIET_SECONDS

#: No writer is looked for where a file has been still for longer.
_LONGEST_PAUSE_SECONDS = 3600


def growing(recordings: Sequence[Recording]) -> list[Recording]:
    """Return those that have just changed, or that a recorder holds open while it buffers.

    A program keeps its jitdump or perf map open all its life, so those need only be still.
    """
    held = {
        path: recording
        for recording in recordings
        if _age(recording) < _LONGEST_PAUSE_SECONDS
        and recording.kind != "companion"
        and not recording.is_fallback
        for path in map(os.path.realpath, (*recording.files, _lock_of(recording.path)))
    }
    written = {held[path] for path in _open_for_writing(held)}
    return [r for r in recordings if _age(r) < QUIET_SECONDS or r in written]


def _age(recording: Recording) -> float:
    with suppress(OSError):
        now = time.time()
        return min((abs(now - os.path.getmtime(f)) for f in recording.files), default=float("inf"))
    return 0.0


def _lock_of(path: str) -> str:
    """``hotlens record`` holds this from before its profiler starts until the file is whole."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.lock")


def _open_for_writing(paths: Collection[str]) -> set[str]:
    """Only Linux tells, and only of this user's processes."""
    found = set()
    for link in glob.iglob("/proc/[0-9]*/fd/*") if paths and sys.platform == "linux" else ():
        with suppress(OSError):
            if (path := os.readlink(link)) in paths and os.lstat(link).st_mode & 0o200:
                found.add(path)
    return found
