"""Samples in a trace: the object form's, and those that py-spy draws as spans."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from hotlens.formats._fractions import whole_weights
from hotlens.formats._profiles import check_sum, deep_stacks
from hotlens.formats.chrome.collector import nanoseconds
from hotlens.formats.chrome.places import site_of, valid
from hotlens.model import limits
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import Frame
from hotlens.model.metrics import Metric
from hotlens.model.problems import Problem
from hotlens.model.spans import TracedCalls


def from_members(members: dict[str, Any], problems: list[Problem]) -> Facts:
    """Read the sampled profile that the object form may hold."""
    samples, nodes = members.get("samples"), members.get("stackFrames")
    if not (samples and isinstance(samples, list) and isinstance(nodes, dict)):
        return Facts()
    samples = [sample if isinstance(sample, dict) else {} for sample in samples]
    builder, known, stacks, deepest = FactsBuilder(), {}, [], 0

    @cache
    def frame_of(id: str) -> int:
        return builder.frame(site_of(valid(str(nodes[id].get("name")))))

    def frames_from(id: str) -> Iterator[int]:
        for _ in range(limits.TREE_FRAMES + 1):
            if not isinstance(nodes.get(id), dict):
                return
            yield frame_of(id)
            id = str(nodes[id].get("parent"))

    for sample in samples:
        leaf = str(sample.get("sf"))
        if leaf not in known:
            frames = list(frames_from(leaf))
            known[leaf] = builder.stack(frames[: limits.TREE_FRAMES])
            deepest = max(deepest, len(frames))
        stacks.append(known[leaf])
    problems += deep_stacks(deepest)
    rows = Samples(
        stack=np.array(stacks, np.int32), weights=[Weights(Metric("samples", "samples"))]
    )
    try:
        weights = np.array([float(sample.get("weight", 1)) for sample in samples])
    except (TypeError, ValueError, ArithmeticError):
        problems.append(Problem("its samples' weights are no numbers", "record it again"))
    else:
        if (weights != 1).any():
            rows.weights.insert(
                0, whole_weights(Metric("weight", "count"), weights, rows.stack, problems)
            )
    with suppress(LookupError, TypeError, ValueError, ArithmeticError):
        rows.time = np.array([nanoseconds(Decimal(sample["ts"])) for sample in samples])
    with suppress(LookupError, TypeError, ValueError, ArithmeticError):
        rows.thread = np.array([int(sample["tid"]) for sample in samples], np.int64)
    facts = builder.facts()
    facts.samples = [rows]
    return facts


def from_spans(spans: TracedCalls, frames: list[Frame], problems: list[Problem]) -> Facts:
    """py-spy begins a span when a line shows up on a stack. That is time on a line, not a call."""
    builder, rows, deepest = FactsBuilder(), [], 0
    numbers = [builder.frame(frame) for frame in frames]
    order = np.lexsort((-spans.end, spans.start, spans.thread))
    columns = (
        column[order].tolist() for column in (spans.thread, spans.start, spans.end, spans.frame)
    )
    stack: list[tuple[int, int]] = []  # Frame and end, outermost first.
    thread, now = -1, 0

    def advance(until: float) -> None:
        nonlocal now
        while stack and now < until:
            end = int(min(stack[-1][1], until))
            if end > now:
                innermost = (frame for frame, _ in reversed(stack[-limits.TREE_FRAMES :]))
                rows.append((builder.stack(innermost), thread, now, end - now))
                now = end
            while stack and stack[-1][1] <= now:
                stack.pop()

    for its_thread, start, end, frame in zip(*columns, strict=True):
        advance(start if its_thread == thread else np.inf)
        thread, now = its_thread, start
        stack += [(numbers[frame], end)] * (end > start)
        deepest = max(deepest, len(stack))
    advance(np.inf)
    problems += deep_stacks(deepest)
    check_sum(sum(row[3] for row in rows))
    stacks, threads, times, lengths = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    facts, weights = builder.facts(), [Weights(Metric("time", "ns"), lengths)]
    facts.samples = [
        Samples(
            stack=stacks.astype(np.int32),
            weights=weights,
            thread=threads,
            time=times,
            is_interval=True,
        )
    ]
    return facts
