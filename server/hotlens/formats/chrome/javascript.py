"""V8's CPU profiles within a trace, as DevTools and Node save them: in chunks of events."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from hotlens.formats.chrome.stream import Arguments, Event
from hotlens.formats.cpuprofile.tree import Node, Profile, tree_of
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem


class _Chunk(Struct, rename="camel"):
    start_time: float | None = None
    cpu_profile: Profile | None = None
    time_deltas: list[float] = []
    lines: list[int] = []


@dataclass
class _Gathered:
    #: The profiled thread. Chunks are written by another.
    thread: Hashable = None
    start: float = 0.0
    chunks: list[tuple[float, _Chunk]] = field(default_factory=list)


class Profiles:
    def __init__(self) -> None:
        self._found: dict[tuple[Hashable, str], _Gathered] = defaultdict(_Gathered)

    def add(self, event: Event) -> None:
        """Take a ``Profile`` or ``ProfileChunk`` event; a damaged one raises ``ValueError``."""
        raw = event.args.data if isinstance(event.args, Arguments) else b""
        try:
            chunk = msgspec.json.decode(raw, type=_Chunk, strict=False)
        except msgspec.DecodeError as error:
            raise ValueError(error) from None
        gathered, time = self._found[event.pid, str(event.id or event.id2)], float(event.ts or 0)
        if event.name == "Profile":
            gathered.thread = event.tid
            gathered.start = time if chunk.start_time is None else chunk.start_time
        gathered.chunks.append((time, chunk))

    def trees(self, problems: list[Problem]) -> list[tuple[Hashable, Hashable, list[Node]]]:
        """Return each profile's process, thread and call tree."""
        kept: list[tuple[Hashable, Hashable, list[Node]]] = []
        covered: dict[Hashable, list[tuple[float, float]]] = defaultdict(list)
        whole = [(pid, g.thread, _joined(g)) for (pid, _), g in self._found.items()]
        n_repeats = 0
        for pid, tid, profile in sorted(whole, key=lambda each: -len(each[2].samples)):
            start, end = profile.start_time, profile.start_time + sum(profile.time_deltas)
            if tid is not None and any(a < (start + end) / 2 < b for a, b in covered[pid, tid]):
                n_repeats += 1
            elif profile.samples:
                covered[pid, tid].append((start, end))
                kept.append((pid, tid, tree_of(profile, problems)))
        if n_repeats:
            cause = f"left out {counted(n_repeats, 'CPU profile')} of a time that another covers"
            problems.append(Problem(cause, severity="note"))
        return kept


def _joined(gathered: _Gathered) -> Profile:
    whole = Profile(start_time=gathered.start)
    for _, chunk in sorted(gathered.chunks, key=lambda pair: pair[0]):
        if part := chunk.cpu_profile:
            size = len(part.samples)
            whole.nodes += part.nodes
            whole.samples += part.samples
            whole.time_deltas += (chunk.time_deltas + [0.0] * size)[:size]
            whole.lines += (chunk.lines + [0] * size)[:size]
    return whole
