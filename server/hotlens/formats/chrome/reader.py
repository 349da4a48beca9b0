"""A Chrome trace as facts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hotlens.formats._input import open_text
from hotlens.formats._spans import around_gaps, withhold
from hotlens.formats.chrome import sampled
from hotlens.formats.chrome.collector import Collector
from hotlens.formats.chrome.coroutines import hosts_of_tracks
from hotlens.formats.chrome.places import recorded_sources, site_of, valid
from hotlens.formats.chrome.stream import Stream
from hotlens.formats.cpuprofile.reader import facts_of
from hotlens.model.facts import Facts
from hotlens.model.frames import Frame, Site
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.spans import TracedCalls


def read_trace(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    collector = Collector()
    with open_text(path, problems) as file:
        stream = Stream(file)
        for events in stream.blocks():
            collector.add(events)
            lookup.progress(f"reading, {counted(len(collector), 'span')} so far")
    is_cut = stream.is_cut or any(problem.severity == "partial" for problem in problems)
    collector.close(is_cut=is_cut)
    trees = collector.profiles.trees(problems)
    tracks = [collector.tracks.setdefault((*tree[:2], 0), len(collector.tracks)) for tree in trees]
    thread, names = _threads(collector)
    if trees:
        nodes = [(int(thread[at]), tree[2]) for at, tree in zip(tracks, trees, strict=True)]
        facts = facts_of(nodes, lookup, problems)
    else:
        facts = sampled.from_members(stream.members, problems)
    if not len(collector) and not facts.samples:
        cause = "it is cut or damaged before its first span" if is_cut or collector.gaps else ""
        raise HotlensError(f"{cause or 'it holds no spans'}; record it again")
    problems += _problems(stream, collector)
    if len(collector):
        frame, track, series, start, end = collector.columns()
        hosts = hosts_of_tracks(collector) if "viztracer_metadata" in stream.members else None
        frame += len(facts.frames)
        spans = TracedCalls(frame=frame, thread=thread[track], start=start, end=end)
        gaps = collector.gaps + [len(frame)] * is_cut
        withhold(spans, around_gaps(spans, gaps, series), problems)
        if hosts is not None:
            spans.thread = thread[hosts][track]
            names = {id: names[id] for id in thread[hosts].tolist()}
        _link_kernels(spans, collector)
        facts.spans = spans
        facts.frames += [site_of(*map(valid, key)) for key in collector.frames]
        if collector.has_only("py-spy"):
            if collector.n_unopened and len({key[1] for key in collector.tracks}) < len(names):
                cause = (
                    "py-spy has mixed up the stacks of forked processes, whose threads share ids"
                )
                raise HotlensError(f"{cause}; record with `-f speedscope` or `-f raw`")
            facts = sampled.from_spans(spans, facts.frames, problems)
    facts.run.threads = names
    problems += _lack_of_lines(facts.frames, stream.members)
    facts.sources = recorded_sources(stream.members.get("file_info"))
    facts.problems = problems
    return facts


def _threads(collector: Collector) -> tuple[np.ndarray, dict[int, str]]:
    """Give each track its thread id if that is a number of its own, and else an unused one."""
    numbers = [
        int(str(tid)) if str(tid).isdecimal() and len(str(tid)) < 16 else -1
        for _, tid, _ in collector.tracks
    ]
    unused, names = max(numbers, default=0) + 1, {}
    has_processes = len({pid for pid, _, _ in collector.tracks}) > 1
    for number, (pid, tid, lane) in zip(numbers, collector.tracks, strict=True):
        name = f"async {lane}" if lane else collector.track_names.get((pid, tid), f"thread {tid}")
        if has_processes:
            name = f"{collector.track_names.get((pid, None), f'process {pid}')}: {name}"
        if number < 0 or number in names:
            number, unused = unused, unused + 1
        names[number] = valid(name)
    return np.array(list(names), np.int32 if unused < 1 << 31 else np.int64), names


def _link_kernels(spans: TracedCalls, collector: Collector) -> None:
    if collector.kernels:
        launchers = dict(zip(collector.launches[1::2], collector.launches[::2], strict=True))
        rows = np.array(collector.kernels[::2])
        spans.is_on_gpu = np.zeros(len(spans.frame), bool)
        spans.launcher = np.full(len(spans.frame), -1, np.int32)
        spans.is_on_gpu[rows] = True
        spans.launcher[rows] = [launchers.get(id, -1) for id in collector.kernels[1::2]]


def _problems(stream: Stream, collector: Collector) -> Iterator[Problem]:
    yield from stream.problems
    if stream.is_cut:
        yield Problem("its JSON is cut or damaged", "copy it again, or let the program end")
    if stream.is_open:
        cause = "its array is not closed: if the program was killed, callers may have lost calls"
        yield Problem(cause, severity="note")
    if collector.gaps:
        yield Problem(f"{len(collector.gaps):,} of its events are damaged", "record it again")
    if collector.n_unopened:
        yield Problem(f"{counted(collector.n_unopened, 'end')} with no beginning had to be skipped")
    if collector.n_unclosed:
        count = counted(collector.n_unclosed, "span")
        yield Problem(f"{count} with no end had to be closed at the last time seen")
    if collector.skipped:
        phases = ", ".join(f"{n:,} of phase {p}" for p, n in collector.skipped.most_common(5))
        yield Problem(f"events were skipped: {phases}", severity="note")
    match stream.members.get("viztracer_metadata"):
        case {"overflow": True}:
            yield Problem(
                "VizTracer's buffer overflowed: early spans are lost, and count as their callers' "
                "self time",
                "raise --tracer_entries",
            )


def _lack_of_lines(frames: list[Frame], members: dict[str, Any]) -> Iterator[Problem]:
    if not any(isinstance(frame, Site) and frame.lines for frame in frames):
        remedy = "give the events `file` and `line` in their `args`"
        if "schemaVersion" in members:
            remedy = "pass with_stack=True to torch.profiler.profile"
        yield Problem("its spans have no source locations, and are shown by name", remedy, "note")
