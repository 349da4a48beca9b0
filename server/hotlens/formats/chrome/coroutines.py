"""The asyncio tasks that ``viztracer --log_async`` writes as threads.

They ran on their loop's thread, inside its spans, which would otherwise count their time again.
"""

import re

import numpy as np

from hotlens.formats.chrome.collector import Collector
from hotlens.model.spans import LATEST

_TASK = re.compile(r"Task-\d+")
_THREAD = re.compile(r"MainThread|Thread-\d+|ThreadPoolExecutor-|asyncio_\d+|Dummy")
#: The calls in which a loop runs a step of a task.
_STEP = re.compile(r"(?:_contextvars\.)?Context\.run$|Handle\._run \(")


def hosts_of_tracks(collector: Collector) -> np.ndarray:
    """Return, per track, the track of the thread that ran it: its own, unless it is a task."""
    frame, track, _, start, end = collector.columns()
    tracks = list(collector.tracks)
    names = [collector.track_names.get((pid, tid), "") for pid, tid, _ in tracks]
    is_numbered = np.array([bool(_TASK.fullmatch(name)) for name in names])
    # A task's id is the end of its address, and a program may have named it.
    may_be_task = is_numbered | [
        isinstance(tid, int) and tid != pid and tid % 16 == 0 and not _THREAD.match(name)
        for (pid, tid, _), name in zip(tracks, names, strict=True)
    ]
    hosts = np.arange(len(tracks))
    if not may_be_task.any():
        return hosts
    is_step = np.array([bool(_STEP.match(key[0])) for key in collector.frames])
    first, last = np.full(len(tracks), LATEST), np.full(len(tracks), -LATEST)
    np.minimum.at(first, track, start)
    np.maximum.at(last, track, end)
    nearest = np.full(len(tracks), LATEST)
    for host in np.flatnonzero(~may_be_task).tolist():
        rows = np.flatnonzero(track == host)
        if tracks[host][2] or not len(rows):
            continue
        rows = rows[np.argsort(start[rows], kind="stable")]
        # The host's latest spans to begin before each track's first moment, and its last.
        at, at_last = (np.searchsorted(start[rows], t, "right") - 1 for t in (first, last - 1))
        in_steps = np.ones(len(tracks), bool)
        for its, time in ((rows[at], first), (rows[at_last], last)):
            in_steps &= is_step[frame[its]] & (end[its] >= time)
        is_within = np.maximum.accumulate(end[rows])[at] > first
        # Another thread may be waiting meanwhile, in a span that began long before.
        distance = first - start[rows[at]] + (LATEST // 2) * ~in_steps
        fits = may_be_task & (at >= 0) & is_within & (in_steps | is_numbered) & (distance < nearest)
        fits &= [pid == tracks[host][0] for pid, _, _ in tracks]
        hosts[fits], nearest[fits] = host, distance[fits]
    return hosts
