"""From a GPU run's launches and counters to facts, for every format of measurement."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hotlens.binary.cuda.sass import PADDING
from hotlens.binary.names import demangle, short_name
from hotlens.formats.cuda.generated import LINEINFO, has_lines
from hotlens.formats.cuda.known import KnownKernels
from hotlens.formats.cuda.sources import Sources
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Samples, Weights
from hotlens.model.frames import Site, SourceLine
from hotlens.model.kernels import ACCESSES, SAMPLES, THREADS, WARPS
from hotlens.model.launches import GpuRun, Launch, MeasuredKernel
from hotlens.model.metrics import EXECUTED, Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

#: By counter and by offset.
Counts = dict[str, Counter[int]]

_METRICS = {WARPS: EXECUTED, SAMPLES: Metric("pc-samples", "samples")}
#: For runs that have neither of the above.
_OTHER_METRICS = {
    THREADS: Metric("thread-instructions", "count"),
    ACCESSES: Metric("global-accesses", "count"),
}
_NO_LINES, _NO_CODE = "no line information", "no matching cubin"
_REMEDIES = {
    _NO_LINES: LINEINFO,
    _NO_CODE: "put the program or cubin that was measured, built with -lineinfo, in the workspace",
}


@dataclass
class Tally:
    """One compiled kernel, over all its launches."""

    index: int
    #: As the recording gives it, mangled or not.
    name: str
    code: Code | None = None
    totals: Counter[str] = field(default_factory=Counter)
    opcodes: Counter[str] = field(default_factory=Counter)
    #: The part of ``totals`` that is on instructions.
    on_instructions: Counter[str] = field(default_factory=Counter)


class RunBuilder:
    def __init__(self, lookup: Lookup) -> None:
        self.sources = Sources(lookup)
        self.known = KnownKernels(lookup, self.sources)
        self.launches: list[Launch] = []
        self.problems: list[Problem] = []
        self._tallies: dict[Hashable, Tally] = {}
        self._codes: dict[int, tuple[Code, Counts]] = {}

    def kernel(self, name: str, code: Code | None = None) -> Tally:
        key = (name, id(code))
        if key not in self._tallies:
            self._tallies[key] = Tally(len(self._tallies), name, code)
            if code:
                self._counts_of(code)
        return self._tallies[key]

    def add(self, tally: Tally, code: Code | None, counts: Mapping[str, Mapping[int, int]]) -> None:
        """Add a kernel's counts by offset in its code or a callee's, which may be unknown."""
        for counter, values in counts.items():
            total = sum(values.values())
            tally.totals[counter] += total
            if code:
                tally.on_instructions[counter] += total
                self._counts_of(code)[counter].update(values)

    def facts(
        self, *, level: Literal["warp", "thread"] = "warp", is_per_launch: bool = False
    ) -> Facts:
        """``is_per_launch``: the format has no instructions, so counts go on the definitions."""
        indexes = {key: index for index, key in enumerate(self._codes)}
        definitions = [self._definition(tally) for tally in self._tallies.values()]
        libraries = list(map(self._is_library, self._tallies.values(), definitions))
        # Where nothing is the user's, it is their build or their sources that are missing.
        is_foreign = [is_library and not all(libraries) for is_library in libraries]
        foreign = {id(t.code) for t in self._tallies.values() if is_foreign[t.index]}
        rows: list[tuple[Site, Mapping[str, int]]] = []
        kernels = []
        for tally, definition in zip(self._tallies.values(), definitions, strict=True):
            name, index = demangle(tally.name), indexes.get(id(tally.code), -1)
            kernels.append(
                MeasuredKernel(
                    name=name,
                    frame=len(rows),
                    code=index,
                    is_library=is_foreign[tally.index],
                    counters=dict(tally.totals),
                    opcodes=dict((+tally.opcodes).most_common()),
                )
            )
            rest = {key: n - tally.on_instructions[key] for key, n in tally.totals.items()}
            is_defined = is_per_launch and definition is not None
            rows.append(
                (Site((definition,) if definition else (), name), rest if is_defined else {})
            )
            if not is_defined:
                reason = "" if is_foreign[tally.index] else _NO_CODE
                rows.append((Site((), name, unresolved=reason), rest))
        for key, (code, counts) in self._codes.items():
            is_lacking = not has_lines(code) and key not in foreign
            rows += _rows(code, indexes[key], counts, _NO_LINES if is_lacking else "")
        facts = _facts(rows, GpuRun(kernels=kernels, launches=self.launches, level=level))
        facts.codes = [code for code, _ in self._codes.values()]
        facts.sources = self.sources.versions
        facts.problems = [*self.problems, *_unresolved(rows)]
        return facts

    def _counts_of(self, code: Code) -> Counts:
        if id(code) not in self._codes:
            self._codes[id(code)] = code, defaultdict(Counter)
        return self._codes[id(code)][1]

    def _definition(self, tally: Tally) -> SourceLine | None:
        if tally.code and tally.code.definition:
            return tally.code.definition
        return self.known.definition(tally.name)

    def _is_library(self, tally: Tally, definition: SourceLine | None) -> bool:
        stacks = [*(tally.code.stacks if tally.code else ()), (definition,) if definition else ()]
        files = {line.file for stack in stacks for line in stack}
        return not (any(map(self.sources.is_in_workspace, files)) or self.known.has(tally.name))


def _rows(
    code: Code, index: int, counts: Counts, reason: str
) -> Iterator[tuple[Site, Mapping[str, int]]]:
    by_offset: dict[int, dict[str, int]] = defaultdict(dict)
    for counter, values in counts.items():
        for offset, value in values.items():
            if value:
                by_offset[offset][counter] = value
    for offset, its in sorted(by_offset.items()):
        instruction = code.instruction_at(offset)
        lines = () if instruction is None else code.stack_of(instruction)
        if instruction and lines == PADDING:
            # A warp that has exited is sampled on the next instruction, until its stores finish.
            lines = code.stack_of(instruction - 1)
        yield Site(lines, code.name, "", index, offset, reason), its


def _facts(rows: list[tuple[Site, Mapping[str, int]]], run: GpuRun) -> Facts:
    """Each frame is a stack of its own, and a row of the samples."""
    totals = [kernel.counters for kernel in run.kernels]
    if any(not 0 <= value < 1 << 56 for counters in totals for value in counters.values()):
        raise HotlensError("it holds an impossible count, so it is damaged; record it again")
    for counter in dict.fromkeys(counter for counters in totals for counter in counters):
        run.counters[counter] = np.array([its.get(counter, 0) for _, its in rows], np.int64)
    metrics = _METRICS if _METRICS.keys() & run.counters.keys() else _OTHER_METRICS
    weights = [Weights(m, run.counters[c]) for c, m in metrics.items() if c in run.counters]
    frames = np.arange(len(rows), dtype=np.int32)
    return Facts(
        frames=[site for site, _ in rows],
        stacks=Ragged.singles(frames),
        samples=[Samples(stack=frames, weights=weights)] if weights else [],
        gpu=run,
    )


def _unresolved(rows: Iterable[tuple[Site, Mapping[str, int]]]) -> Iterator[Problem]:
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for site, counts in rows:
        if site.unresolved and any(counts.get(c) for c in (*_METRICS, *_OTHER_METRICS)):
            names[site.unresolved][short_name(site.function)] = None
    for reason, its in names.items():
        examples = ", ".join(list(its)[:3]) + (", …" if len(its) > 3 else "")
        yield Problem(f"{reason} for {counted(len(its), 'kernel')} ({examples})", _REMEDIES[reason])
