"""Keeping the time of Hotlens's own agents out of a profile."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hotlens.formats.jitdump.records import Jitdump
from hotlens.model.facts import Facts
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem


def drop_pauses(facts: Facts, dumps: Iterable[Jitdump]) -> None:
    by_thread = defaultdict(list)
    for thread, start, end in (pause for dump in dumps for pause in dump.pauses):
        by_thread[thread].append((start, end))
    dropped = 0
    for index, samples in enumerate(facts.samples if by_thread else ()):
        if samples.time is None or samples.thread is None:
            continue
        kept = np.ones(len(samples.time), bool)
        for thread, pauses in by_thread.items():
            starts, ends = np.array(sorted(pauses), np.uint64).T.astype(np.int64)
            rows = np.flatnonzero(samples.thread == thread)
            last = np.searchsorted(starts, samples.time[rows], "right") - 1
            kept[rows] = (last < 0) | (samples.time[rows] > np.maximum.accumulate(ends)[last])
        dropped += len(kept) - int(kept.sum())
        facts.samples[index] = samples.where(kept)
    if dropped:
        cause = f"left out {counted(dropped, 'sample')} of Hotlens's own work in the program"
        facts.problems.append(Problem(cause, severity="note"))
