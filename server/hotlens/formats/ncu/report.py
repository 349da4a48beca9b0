"""A ``.ncu-rep``: counters by address for each launch, and the cubins that they belong to."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hotlens.binary.cuda.cubin import Cubin, Stack
from hotlens.binary.elf import ElfError
from hotlens.binary.names import demangle, short_name
from hotlens.formats._input import open_bytes, read_bytes
from hotlens.formats.cuda.accesses import accesses_of
from hotlens.formats.cuda.generated import triton_stacks
from hotlens.formats.cuda.runs import RunBuilder, Tally
from hotlens.formats.ncu.census import Configuration, configuration_of, counts_in
from hotlens.formats.ncu.messages import Block, metrics_of, number, numbers, read_blocks
from hotlens.model import kernels as gpu
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.kernels import ACCESSES, LINES, NANOSECONDS, STALL, WARPS
from hotlens.model.launches import Launch
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Run

_COUNTERS = {
    "inst_executed": WARPS,
    "thread_inst_executed": gpu.THREADS,
    "smsp__pcsamp_sample_count": gpu.SAMPLES,
    "smsp__branch_targets_threads_divergent": gpu.SPLITS,
    "memory_l1_tag_requests_global": LINES,
    "memory_l2_theoretical_sectors_global": gpu.SECTORS,
    "memory_l2_theoretical_sectors_global_ideal": gpu.IDEAL_SECTORS,
}
_STALLED = "smsp__pcsamp_warps_issue_stalled_"
_TOTALS = {"gpu__time_duration.sum": NANOSECONDS, "smsp__inst_executed.sum": WARPS}
_OPCODES, _ADDRESSES = "sass__inst_executed_per_opcode", "launch__function_pcs"
_ESTIMATE = "An estimate: only the first launch of each kernel and grid was measured."

#: By counter and by address or offset.
_Counts = dict[str, dict[int, int]]


def read_report(path: str, lookup: Lookup) -> Facts:
    reader = _Reader(lookup)
    with open_bytes(path, reader.run.problems) as file:
        for block in read_blocks(file, reader.run.problems):
            reader.add(block)
    return reader.facts()


@dataclass
class _Module:
    cubin: Cubin
    ptx_stacks: list[Stack]
    codes: dict[str, Code] = field(default_factory=dict)


class _Reader:
    def __init__(self, lookup: Lookup) -> None:
        self.run = RunBuilder(lookup)
        self._lookup = lookup
        self._about = Run()
        #: Processes that load the same cubin share its kernels.
        self._modules: dict[bytes, _Module | None] = {}
        #: By process and reference, a cubin and where its functions were loaded.
        self._cubins: dict[tuple[int, int], bytes] = {}
        self._addresses: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
        self._census: dict[Configuration, int] | None = None
        self._n_others = 0
        self._has_counters = False

    def add(self, block: Block) -> None:
        header = block.header
        self._about.date = self._about.date or header.session.date % (1 << 33)
        self._n_others += header.n_ranges + header.n_command_lists + header.n_graphs
        if (census := counts_in(header)) is not None:
            self._census = census
        for source in block.sources:
            self._add_source((header.process.id, source.reference), source)
        for result in block.results:
            repeats = 1
            if self._census is not None:
                repeats = self._census.pop(configuration_of(result, block.names), 0)
            if repeats > 0:
                self._add_launch(
                    (header.process.id, result.source.reference), result, block, repeats
                )

    def facts(self) -> Facts:
        problems = self.run.problems
        problems += self._shortcomings()
        if not self.run.launches:
            raise HotlensError(str(problems[0]) if problems else "it holds no kernel launch")
        facts = self.run.facts()
        facts.run = self._about
        if facts.gpu and self._census is not None:
            facts.gpu.is_estimate = True
            facts.run.caveats.append(_ESTIMATE)
            facts.problems.append(Problem(_ESTIMATE.lower().rstrip("."), severity="note"))
        return facts

    def _shortcomings(self) -> Iterator[Problem]:
        if self._n_others:
            cause = f"{counted(self._n_others, 'range or graph result')} cannot be read"
            yield Problem(cause, "record with `--replay-mode kernel --graph-profiling node`")
        if self.run.launches and not self._has_counters:
            yield Problem("it has no counts per instruction", "add `--section SourceCounters`")
        if self._census:
            name = short_name(demangle(next(iter(self._census))[0]))
            missed = sum(self._census.values())
            cause = f"the estimate lacks {missed:,} of the launches, such as one of {name}"
            yield Problem(f"{cause}, that had no like in the measured run", "measure every launch")

    def _add_source(self, key: tuple[int, int], source: Any) -> None:
        for file in source.files.files:
            self.run.sources.embed(file.path.decode(errors="replace"), file.content)
        if source.cubin:
            self._cubins[key] = source.cubin
        for function in source.loaded.functions:
            self._addresses[key][function.symbol.decode(errors="replace")] = function.address

    def _add_launch(self, key: tuple[int, int], result: Any, block: Block, repeats: int) -> None:
        symbol, metrics = result.symbol.decode(errors="replace"), metrics_of(result, block.names)
        module = self._module(key)
        tally = self.run.kernel(symbol, self._code(module, symbol))
        counts = _counts(metrics, repeats)
        self._has_counters |= WARPS in counts or gpu.SAMPLES in counts
        before = tally.totals[WARPS]
        addresses = dict(self._addresses[key])
        starts = numbers(metrics[_ADDRESSES].instances.values) if _ADDRESSES in metrics else []
        if starts and addresses.get(symbol) not in starts:
            addresses[symbol] = starts[0]
        addresses.setdefault(symbol, min(counts.get(WARPS) or [0]))
        self._place(tally, module, addresses, counts)
        totals = {c: number(metrics[n]) * repeats for n, c in _TOTALS.items() if n in metrics}
        tally.totals.update({c: total for c, total in totals.items() if c not in counts})
        if _OPCODES in metrics:
            instances = metrics[_OPCODES].instances
            for name, count in zip(instances.ids.strings, numbers(instances.values), strict=False):
                tally.opcodes[name.decode(errors="replace").partition(".")[0]] += count * repeats
        is_counted = WARPS in counts or WARPS in totals
        executed = (tally.totals[WARPS] - before) // repeats if is_counted else None
        grid = (result.grid.x, result.grid.y, result.grid.z)
        self.run.launches.append(Launch(tally.index, grid, executed, repeats))

    def _place(
        self, tally: Tally, module: _Module | None, addresses: dict[str, int], counts: _Counts
    ) -> None:
        """Give each address to its function: with -G or -rdc, callees are loaded apart."""
        start, code = addresses[tally.name], tally.code
        used = {address for values in counts.values() for address in values}
        if code and all(0 <= address - start < len(code.data) for address in used):
            offsets = {c: {a - start: n for a, n in its.items()} for c, its in counts.items()}
            self.run.add(tally, code, offsets)
            return
        functions = sorted((address, symbol) for symbol, address in addresses.items())
        starts = [address for address, _ in functions]
        parts: dict[str | None, _Counts] = defaultdict(lambda: defaultdict(dict))
        parts[None].update({counter: {} for counter in counts})
        for counter, values in counts.items():
            for address, value in values.items():
                start, symbol = functions[bisect_right(starts, address) - 1]
                code = self._code(module, symbol)
                if code and 0 <= address - start < len(code.data):
                    parts[symbol][counter][address - start] = value
                else:
                    parts[None][counter][address] = value
        for name, its in parts.items():
            self.run.add(tally, self._code(module, name) if name else None, its)

    def _module(self, key: tuple[int, int]) -> _Module | None:
        data = self._cubins.get(key, b"")
        if data and data not in self._modules:
            self._modules[data] = None
            try:
                cubin = Cubin(data)
                self.run.sources.add(cubin.sources)
                self._modules[data] = _Module(cubin, self._triton_stacks(cubin, data))
            except ElfError as error:
                self.run.problems.append(Problem(str(error), "record it again"))
        return self._modules.get(data)

    def _code(self, module: _Module | None, symbol: str) -> Code | None:
        if module and symbol not in module.codes and symbol in module.cubin.functions:
            try:
                code = module.cubin.code(symbol, module.ptx_stacks)
                module.codes[symbol] = self.run.sources.define(code)
            except ElfError as error:
                del module.cubin.functions[symbol]
                self.run.problems.append(Problem(str(error), "record it again"))
        return module.codes.get(symbol) if module else None

    def _triton_stacks(self, cubin: Cubin, data: bytes) -> list[Stack]:
        """The copy of the PTX in a cubin has no comments, so look for the cubin in a cache."""
        python = [path for path in cubin.sources if path.endswith(".py")]
        for recording in self._lookup.recordings("triton") if python else ():
            for path in recording.files:
                is_same = os.path.getsize(path) == len(data) and read_bytes(path, []) == data
                if is_same and (stacks := triton_stacks(recording, Path(path), cubin, [])):
                    return stacks
        if len(python) > 1:
            cause = "Triton's cache is not here, so inlined code such as `tl.sum` has no caller"
            remedy = "copy it into the workspace, or record with `hotlens record --gpu`"
            self.run.problems.append(Problem(cause, remedy))
        return []


def _counts(metrics: dict[str, Any], repeats: int) -> _Counts:
    counts: _Counts = {}
    for name, metric in metrics.items():
        counter = _COUNTERS.get(name)
        if name.startswith(_STALLED) and not name.endswith("_not_issued") and number(metric):
            counter = STALL + name.removeprefix(_STALLED)
        if counter and (addresses := metric.instances.ids.longs):
            rows = zip(addresses, numbers(metric.instances.values), strict=False)
            counts[counter] = {address: value * repeats for address, value in rows if value}
    if LINES in counts and WARPS in counts:
        counts[ACCESSES] = accesses_of(counts)
    return counts
