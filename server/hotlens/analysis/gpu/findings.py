"""Findings on GPU kernels and their lines: spills, stalls, idle threads, scattered accesses."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from hotlens.analysis.gpu.runs import combined, is_badly_coalesced, summarise_run
from hotlens.analysis.selected import SelectedFacts
from hotlens.model.findings import Finding, GpuCounters, GpuSpills, KernelResources, KernelWork
from hotlens.model.kernels import IDEAL_SECTORS, SECTORS, SPLITS, WARPS, GpuKernel
from hotlens.model.launches import GpuRun
from hotlens.model.placement import Place
from hotlens.model.resources import Resources

#: Kept beside the counters: the executions of the branches that split.
_BRANCHES = "branches"
#: A branch is divergent when it splits the warp in this share of its executions.
_OFTEN = 0.1


def gpu_findings(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    yield from _of_run(selected)
    yield from _of_resources(selected)


def _of_resources(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    files = selected.placement.files
    defined: dict[Place, list[tuple[str, Resources]]] = defaultdict(list)
    spilling: dict[Place, list[tuple[str, int, int]]] = defaultdict(list)
    for _, code in selected.facts.selected_codes():
        if not (resources := code.resources):
            continue
        name = " ".join(filter(None, [code.name, code.labels.get("variant")]))
        for place in files.places([code.definition] if code.definition else []):
            defined[place].append((name, resources))
        marked, spills, counts = set(resources.spills), Counter[Place](), Counter[Place]()
        for at, offset in enumerate(code.offsets if marked else ()):
            for place in files.places(code.stack_of(at))[:1]:
                counts[place] += 1
                spills[place] += offset in marked
        for place, count in (+spills).items():
            spilling[place].append((name, count, counts[place]))
    yield from ((file, KernelResources(line, each)) for (file, line), each in defined.items())
    yield from ((file, GpuSpills(line, each)) for (file, line), each in spilling.items())


def _of_run(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    run, summary = selected.facts.gpu, summarise_run(selected, selected.facts.codes)
    if not (run and summary):
        return
    # A template's instances and Triton's variants share a definition, and so one lens.
    definitions: dict[Place, list[GpuKernel]] = defaultdict(list)
    for kernel in summary.kernels:
        if kernel.file and kernel.line:
            definitions[Place(kernel.file, kernel.line)].append(kernel)
    whole = replace(summary, kernels=[])
    for (file, line), kernels in definitions.items():
        is_per_launch = all(kernel.code < 0 for kernel in kernels)
        yield file, KernelWork(line, combined(run, kernels), whole, is_per_launch)
    for (file, line), counters in _by_line(selected, run).items():
        if counters and (file, line) not in definitions:
            branches = counters.pop(_BRANCHES, 0)
            verdicts = is_badly_coalesced(counters), counters[SPLITS] >= _OFTEN * branches > 0
            yield file, GpuCounters(line, dict(counters), branches, *verdicts)


def _by_line(selected: SelectedFacts, run: GpuRun) -> dict[Place, Counter[str]]:
    """Add up each instruction's counters on the line that has its self cost."""
    columns = {name: column.tolist() for name, column in run.counters.items()}
    lines: dict[Place, Counter[str]] = defaultdict(Counter)
    for row, site in enumerate(selected.facts.sites):
        for place in selected.placement.files.places(site.lines)[:1] if site.code >= 0 else ():
            counts = {name: column[row] for name, column in columns.items() if column[row]}
            if SPLITS in counts:
                counts[_BRANCHES] = counts.get(WARPS, 0)
            if IDEAL_SECTORS in columns and IDEAL_SECTORS not in counts:
                counts.pop(SECTORS, None)  # Some instructions come with no ideal to compare with.
            lines[place].update(counts)
    return lines
