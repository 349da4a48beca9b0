"""Reading a speedscope file. Its profiles, one per thread, are added up unit by unit."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import numpy as np
from msgspec import Struct, field

from hotlens.formats._fractions import whole_weights
from hotlens.formats._json import read_json
from hotlens.formats._profiles import (
    NANOSECONDS,
    check_sum,
    deep_stacks,
    named_site,
    note_lines,
    path_of,
)
from hotlens.model import limits
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST

#: austin2speedscope writes a profile of each thread for each of these, in the same units.
_MEASURE = re.compile(r"(CPU time|Wall time|Memory (?:de)?allocation) profile for ")
_END_TO_END = (
    "its times are those of its samples put end to end, as speedscope draws them; time in which a "
    "thread was not sampled (py-spy without --idle) is missing from them"
)


class _Frame(Struct):
    name: str | None = None
    file: str | None = None
    line: int | None = None


class _Event(Struct):
    type: Literal["O", "C"]
    at: float
    frame: int


class _Profile(Struct):
    type: Literal["sampled", "evented"]
    name: str | None = None
    unit: str = "none"
    start: float = field(default=0.0, name="startValue")
    samples: list[list[int]] = []
    weights: list[float] = []
    events: list[_Event] = []


class _Shared(Struct):
    frames: list[_Frame]


class _File(Struct):
    shared: _Shared
    profiles: list[_Profile]


class _Rows(Struct):
    stacks: list[int] = []
    leaves: list[int] = []
    weights: list[float] = []
    threads: list[int] = []
    times: list[float] = []


def read(path: str) -> Facts:
    problems: list[Problem] = []
    file, builder = read_json(path, _File, problems), FactsBuilder()
    sites = [
        named_site(f.name or "", path_of(f.file or ""), f.line or 0) for f in file.shared.frames
    ]
    frames = dict(enumerate(map(builder.frame, sites)))
    tables: dict[tuple[Metric, bool], _Rows] = {}
    n_bad = 0
    for thread, profile in enumerate(file.profiles):
        is_sampled = profile.type == "sampled"
        rows = tables.setdefault((_metric(profile), is_sampled), _Rows())
        scale = NANOSECONDS.get(profile.unit, 1)
        n_bad += abs(len(profile.samples) - len(profile.weights))
        starts = accumulate(profile.weights, initial=profile.start)
        sampled = zip(profile.samples, starts, profile.weights, strict=False)
        for stack, start, weight in sampled if is_sampled else _intervals(profile.events, problems):
            if not weight >= 0 or not all(map(frames.__contains__, stack)):
                n_bad += 1
                continue
            rows.stacks.append(builder.stack(map(frames.__getitem__, reversed(stack))))
            rows.leaves.append(frames[stack[-1]] if stack else -1)
            rows.weights.append(weight * scale)
            rows.threads.append(thread)
            rows.times.append(start * scale)
    facts = builder.facts()
    facts.samples = [_samples(*key, rows, problems) for key, rows in tables.items() if rows.stacks]
    if not facts.samples:
        raise HotlensError("it holds no samples; profile for longer, or at a higher rate")
    if n_bad:
        cause = f"left out {counted(n_bad, 'sample')} with no valid weight or frame"
        problems.append(Problem(cause, "record it again"))
    facts.run.threads = {
        n: profile.name or f"profile {n}" for n, profile in enumerate(file.profiles)
    }
    if any(is_sampled for _, is_sampled in tables):
        facts.run.clock_caveat = _END_TO_END
    facts.problems = list(dict.fromkeys(problems))
    note_lines(facts)
    return facts


def _metric(profile: _Profile) -> Metric:
    found = _MEASURE.match(profile.name or "")
    name = found[1].lower() if found else ""
    if profile.unit in NANOSECONDS:
        return Metric(name or "time", "ns")
    if profile.unit == "bytes":
        return Metric(name or "memory", "bytes")
    return Metric("weight", "count")


def _intervals(
    events: list[_Event], problems: list[Problem]
) -> Iterator[tuple[list[int], float, float]]:
    """Yield the open frames, root first, with the start and length of each stretch."""
    stack: list[int] = []
    now, deepest = 0.0, 0
    for event in events:
        if stack and event.at != now:
            yield stack[-limits.TREE_FRAMES :], now, event.at - now
            deepest = max(deepest, len(stack))
        now = event.at
        if event.type == "O":
            stack.append(event.frame)
        elif event.frame in stack:
            del stack[-1 - stack[::-1].index(event.frame)]
        if len(stack) > 20 * limits.NESTING:
            raise HotlensError("its frames open and never close; record it again")
    problems += deep_stacks(deepest)


def _samples(metric: Metric, is_sampled: bool, rows: _Rows, problems: list[Problem]) -> Samples:
    check_sum(sum(rows.weights))
    exact = np.array(rows.weights)
    exact = np.rint(exact) if metric.unit == "ns" else exact
    weights = [whole_weights(metric, exact, np.array(rows.leaves), problems)]
    if is_sampled:
        weights.append(Weights(Metric(metric.name, "samples")))
    stacks, threads = np.array(rows.stacks, np.int32), np.array(rows.threads, np.int32)
    samples = Samples(stack=stacks, weights=weights, thread=threads)
    if metric.unit == "ns" and np.abs(rows.times).max() < LATEST / 2:
        samples.time, samples.is_interval = np.rint(rows.times).astype(np.int64), True
    return samples
