"""The raw data that ``rbspy record`` saves beside any report: a line of JSON per sample."""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from hotlens.formats._input import read_lines
from hotlens.formats._profiles import check_sum, named_site, note_lines
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Format, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts


class _Frame(Struct, frozen=True):
    name: str
    absolute_path: str | None = None
    lineno: int | None = None


class _Time(Struct):
    secs_since_epoch: int
    nanos_since_epoch: int


class _Sample(Struct):
    #: Innermost first.
    trace: list[_Frame]
    pid: int | None = None
    thread_id: int | None = None
    time: _Time | None = None


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    import numpy as np

    from hotlens.model.facts import FactsBuilder, samples_from_rows

    problems: list[Problem] = []
    builder, stacks, threads, times, n_unread = FactsBuilder(), [], [], [], 0
    frames: dict[_Frame, int] = {}
    owners: dict[tuple[int | None, int | None], int] = {}
    for line in read_lines(recording.path, problems):
        try:
            sample = msgspec.json.decode(line, type=_Sample)
        except (msgspec.DecodeError, RecursionError):
            n_unread += '"trace"' in line
            continue
        for frame in (frame for frame in sample.trace if frame not in frames):
            file = "<ruby>" if frame.absolute_path in (None, "unknown") else frame.absolute_path
            frames[frame] = builder.frame(named_site(frame.name, file or "", frame.lineno or 0))
        stacks.append(builder.stack(frames[frame] for frame in sample.trace))
        threads.append(owners.setdefault((sample.pid, sample.thread_id), len(owners)))
        if sample.time:
            times.append(sample.time.secs_since_epoch * 10**9 + sample.time.nanos_since_epoch)
    if not stacks:
        raise HotlensError("it holds no samples; profile for longer, or at a higher rate")
    if n_unread:
        cause = f"damage left {counted(n_unread, 'sample')} unreadable"
        problems.append(Problem(cause, "copy the file again"))
    facts, samples = (
        builder.facts(),
        samples_from_rows(stacks, {Metric("samples", "samples"): None}),
    )
    samples.thread = np.array(threads, np.int32)
    if len(times) == len(stacks):
        check_sum(max(map(abs, times)))
        samples.time = np.array(times, np.int64)
    facts.run.threads = {n: f"process {pid}: thread {id}" for (pid, id), n in owners.items()}
    facts.samples, facts.problems = [samples], problems
    note_lines(facts)
    return facts


FORMATS = [Format("rbspy", "cpu", lambda head: head.text[:16].split()[:1] == ["rbspy02"], _read)]
