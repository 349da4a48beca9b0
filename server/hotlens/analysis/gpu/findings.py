"""What a GPU run says about its kernels and lines: stalls, idle threads, scattered accesses."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from hotlens.analysis.costs import Costs
from hotlens.analysis.gpu.runs import GpuKernel, GpuSummary, Work, combined, summarise_run
from hotlens.analysis.placed import Place, Placed
from hotlens.model.answers import Finding
from hotlens.model.launches import IDEAL_SECTORS, SECTORS, SPLITS, WARPS, GpuRun
from hotlens.render.gpu import wording as words

#: Kept beside the counters: the executions of the branches that split.
_BRANCHES = "branches"


def gpu_findings(placed: Placed, costs: Costs) -> Iterator[tuple[str, Finding]]:
    run, summary = placed.facts.gpu, summarise_run(placed, placed.facts.codes)
    if not (run and summary):
        return
    # A template's instances and Triton's variants share a definition, and so one lens.
    definitions: dict[Place, list[GpuKernel]] = defaultdict(list)
    for kernel in summary.kernels:
        if kernel.file and kernel.line:
            definitions[Place(kernel.file, kernel.line)].append(kernel)
    for place, kernels in definitions.items():
        is_per_launch = all(kernel.code < 0 for kernel in kernels)
        for finding in _about_kernel(place.line, combined(run, kernels), summary, is_per_launch):
            yield place.file, finding
    for place, counters in _by_line(placed, run, summary).items():
        if place not in definitions:
            yield from ((place.file, finding) for finding in _about_line(place.line, counters))


def _about_kernel(
    line: int, work: Work, summary: GpuSummary, is_per_launch: bool
) -> Iterator[Finding]:
    amounts = words.amounts(work, summary)
    label = amounts + [words.opcodes(work)] * bool(work.opcodes)
    if work.lines_per_access is not None:
        label.append(f"{work.lines_per_access:.1f} cache lines per access")
    yield Finding(line, f"This kernel: {', '.join(amounts)}.", " · ".join(label))
    if work.opcodes:
        yield Finding(line, f"Most executed: {words.opcodes(work)}.")
    if sentence := words.memory(work.counters):
        # Where the recording has lines, the warning is on the line at fault.
        is_warning = is_per_launch and words.is_badly_coalesced(work.counters)
        yield Finding(line, sentence, severity="warning" if is_warning else "info")
    sentences = [words.threads(work.counters), words.stalls(work.counters)]
    if work.sampling and work.sampling.launches > work.sampling.measured and work != summary.work:
        sentences.append("For this kernel, " + words.sampling(work.sampling))
    yield from (Finding(line, s) for s in (*sentences, *words.run_sentences(summary)) if s)


def _about_line(line: int, counters: Counter[str]) -> Iterator[Finding]:
    if sentence := words.memory(counters):
        is_bad = words.is_badly_coalesced(counters)
        yield Finding(line, sentence, severity="warning" if is_bad else "info")
    if sentence := words.branch(counters, counters[_BRANCHES]):
        is_bad = words.is_divergent(counters[SPLITS], counters[_BRANCHES])
        yield Finding(line, sentence, severity="warning" if is_bad else "info")
    if sentences := " ".join(filter(None, (words.threads(counters), words.stalls(counters)))):
        yield Finding(line, sentences)


def _by_line(placed: Placed, run: GpuRun, summary: GpuSummary) -> dict[Place, Counter[str]]:
    """Add up each instruction's counters on the line that has its self cost."""
    wanted = {kernel.code for kernel in summary.kernels} if placed.filter.kernel else None
    columns = {name: column.tolist() for name, column in run.counters.items()}
    lines: dict[Place, Counter[str]] = defaultdict(Counter)
    for row, site in enumerate(placed.facts.sites):
        is_wanted = site.code >= 0 and (wanted is None or site.code in wanted)
        for place in placed.places(site.lines)[:1] if is_wanted else ():
            counts = {name: column[row] for name, column in columns.items() if column[row]}
            if SPLITS in counts:
                counts[_BRANCHES] = counts.get(WARPS, 0)
            if IDEAL_SECTORS in columns and IDEAL_SECTORS not in counts:
                counts.pop(SECTORS, None)  # Some instructions come with no ideal to compare with.
            lines[place].update(counts)
    return lines
