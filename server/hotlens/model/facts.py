"""What every recording is reduced to: code, samples and spans.

These types are written into the store by field name. Add fields with a default; never rename
one or change its meaning without a migration.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from hotlens.model.benchmarks import Comparison
from hotlens.model.code import Code
from hotlens.model.columns import Ragged, add_up
from hotlens.model.frames import Frame, Site, SourceLine
from hotlens.model.launches import GpuRun
from hotlens.model.metrics import Metric
from hotlens.model.primitives import PrimitiveLog
from hotlens.model.problems import Problem
from hotlens.model.recordings import Run, SourceVersion
from hotlens.model.spans import Tasks, TimedCalls, TracedCalls
from hotlens.model.stack_table import Stack, files_in, lines_in


class Weights(Struct):
    metric: Metric
    #: One integer per row; None means 1 each.
    values: np.ndarray | None = None


class Samples(Struct, kw_only=True, omit_defaults=True):
    """Rows of one event, or of several that are measured together."""

    #: Per row, an index into ``Facts.stacks``.
    stack: np.ndarray
    #: The first is the one that shares are best taken of (summed periods before counts).
    weights: list[Weights]
    #: Per row, a thread id; ``Run.threads`` has the names.
    thread: np.ndarray | None = None
    #: Per row, nanoseconds (int64) on the recording's own clock.
    time: np.ndarray | None = None
    #: Whether a row lasts from its time for as long as its first weight says.
    is_interval: bool = False
    #: Per row, a stack without the innermost line. Rows that share one share their times too: the
    #: recording does not say which of those times is whose. Such rows weigh 1 each.
    pool: np.ndarray | None = None
    #: ``stack``: self goes to the innermost workspace line, and total to all of them.
    #: ``leaf``: only the first frame's first line counts, as self; lines get no total.
    #: ``call``: the inclusive cost of a call, with the stack (callee, call site). It adds to the
    #: call site's total and not to the recording's; where a metric has such rows, its ``leaf``
    #: lines have totals too.
    #: ``recursive call``: like ``call``, but counted more than once, so the line gets no total.
    #: ``listed calls``: all of a site's calls, counted once. Those of two sites may overlap, so a
    #: line or a function that has several sites gets no total.
    meaning: Literal["stack", "leaf", "call", "recursive call", "listed calls"] = "stack"

    def where(self, is_kept: np.ndarray) -> "Samples":
        def kept(column: np.ndarray | None) -> np.ndarray | None:
            return None if column is None else column[is_kept]

        weights = [Weights(each.metric, kept(each.values)) for each in self.weights]
        columns = {"thread": kept(self.thread), "time": kept(self.time), "pool": kept(self.pool)}
        return replace(self, stack=self.stack[is_kept], weights=weights, **columns)

    def ends(self) -> np.ndarray:
        """Return when each row of intervals ends."""
        assert self.time is not None
        return np.asarray(self.time + self.weights[0].values)


class Remark(Struct, frozen=True, omit_defaults=True):
    """Something that a recording says about a place, in a sentence."""

    #: An index into ``Facts.frames``.
    frame: int
    sentence: str
    #: A few words for a code lens; empty for none.
    label: str = ""
    #: ``warning`` also shows as a diagnostic.
    severity: Literal["info", "warning"] = "info"
    #: A benchmark's path and result, which then stand in for the words.
    benchmark: tuple[str, Comparison] | None = None


class Facts(Struct, kw_only=True, omit_defaults=True):
    """One recording, as a reader returns it and, once located, as the store keeps it."""

    frames: list[Frame] = []
    #: Indexes into ``frames``, innermost first. A stack may be empty.
    stacks: Ragged = field(default_factory=lambda: Ragged.from_rows([]))
    samples: list[Samples] = []
    spans: Tasks | TracedCalls | TimedCalls | None = None
    codes: list[Code] = []
    #: Whether ``codes`` are the recording's subject, and so give the ``generated`` metric.
    is_code: bool = False
    #: Whether they were read from a disassembler's text, which knows less than the code itself.
    is_listing: bool = False
    #: The indexes of the codes that a selection has left out. Sites may still name them.
    excluded_codes: frozenset[int] = frozenset()
    remarks: list[Remark] = []
    gpu: GpuRun | None = None
    log: PrimitiveLog | None = None
    run: Run = field(default_factory=Run)
    problems: list[Problem] = []
    #: By recorded path: what the recording knows of a source; once placed, its snapshot.
    sources: dict[str, SourceVersion] = {}
    #: Parallel to ``frames``; filled by the index.
    sites: list[Site] = []

    def selected_codes(self) -> list[tuple[int, Code]]:
        return [pair for pair in enumerate(self.codes) if pair[0] not in self.excluded_codes]

    def extent(self) -> tuple[int, int] | None:
        """Return the first and the last time of the samples and spans, in nanoseconds."""
        columns = [samples.time for samples in self.samples]
        columns += [s.ends() for s in self.samples if s.is_interval and s.time is not None]
        if self.spans and self.spans.unit == "ns":
            columns += [self.spans.start, self.spans.end]
        if isinstance(self.spans, Tasks) and (time := self.spans.thread_time) and time.is_whole:
            columns += [time.uses.start, time.uses.end]
        ends = [int(f(c)) for c in columns if c is not None and len(c) for f in (np.min, np.max)]
        return (min(ends), max(ends)) if ends else None

    def lines_by_file(self) -> dict[str, set[SourceLine]]:
        """Return every line that the facts name, by recorded path."""
        found: dict[str, set[SourceLine]] = defaultdict(set)
        for line in lines_in(self._stacks_of_lines()):
            found[line.file].add(line)
        found.pop("", None)
        return dict(sorted(found.items()))

    def files(self) -> list[str]:
        """Return the keys of ``lines_by_file``, many times faster."""
        return sorted(files_in(self._stacks_of_lines()))

    def _stacks_of_lines(self) -> list[Sequence[Stack]]:
        defined = [(code.definition,) for code in self.codes if code.definition]
        return [[site.lines for site in self.sites], defined, *(c.stacks for c in self.codes)]

    def with_lines(self, change: Callable[[SourceLine], SourceLine]) -> "Facts":
        """Return a copy in which every line of the sites and the codes is replaced."""
        codes = [
            replace(
                code,
                stacks=[tuple(map(change, stack)) for stack in code.stacks],
                definition=code.definition and change(code.definition),
            )
            for code in self.codes
        ]
        sites = [replace(site, lines=tuple(map(change, site.lines))) for site in self.sites]
        return replace(self, codes=codes, sites=sites)

    def frame_uses(self) -> np.ndarray:
        """Return, per frame, how often the rows of samples have it on their stacks."""
        by_stack = np.zeros(len(self.stacks), np.int64)
        for samples in self.samples:
            by_stack += np.bincount(samples.stack, minlength=len(by_stack))
        return add_up(self.stacks.items, by_stack[self.stacks.owners()], len(self.frames))


class FactsBuilder:
    """Interns frames and stacks, for readers whose rows are few enough to visit in Python."""

    def __init__(self) -> None:
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[tuple[int, ...], int] = {}

    def frame(self, frame: Frame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def stack(self, frames: Iterable[int]) -> int:
        """Intern a stack of frame indexes, innermost first."""
        return self._stacks.setdefault(tuple(frames), len(self._stacks))

    def facts(self) -> Facts:
        return Facts(frames=list(self._frames), stacks=Ragged.from_rows(self._stacks))


def samples_from_rows(
    stacks: Sequence[int], weights: Mapping[Metric, Sequence[int] | None]
) -> Samples:
    """Build sample columns from Python lists."""
    return Samples(
        stack=np.array(stacks, np.int32),
        weights=[
            Weights(metric, None if values is None else np.array(values, np.int64))
            for metric, values in weights.items()
        ],
    )
