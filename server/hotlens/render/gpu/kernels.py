"""A GPU run's kernels as JSON, as terminal text and as rows for the report."""

from collections.abc import Iterator

from hotlens.model import kernels as gpu
from hotlens.model.kernels import GpuKernel, GpuSummary, Work
from hotlens.model.metrics import format_number, format_share, format_value
from hotlens.model.paths import relative_to
from hotlens.render.common.documents import Document
from hotlens.render.common.plain import shortened
from hotlens.render.common.terminal import Cell, heat, more, paragraph, table, title
from hotlens.render.gpu import wording as words

#: All but the last two hold numbers.
HEADINGS = (
    *("time", "instructions", "share", "launches", "threads", "lines/access"),
    *("kernel", "most executed"),
)
_COUNTERS = {
    "warp_instructions": gpu.WARPS,
    "thread_instructions": gpu.THREADS,
    "pc_samples": gpu.SAMPLES,
    "global_accesses": gpu.ACCESSES,
    "cache_lines": gpu.LINES,
    "sectors": gpu.SECTORS,
    "ideal_sectors": gpu.IDEAL_SECTORS,
    "time_ns": gpu.NANOSECONDS,
}


def run_document(root: str, summary: GpuSummary | None) -> Document:
    """Return the fields at the top of ``hotlens kernels``."""
    if summary is None:
        return {"gpu": None, "sampling": None}
    work, sampling, library = summary.work, summary.work.sampling, summary.library_instructions
    run = {
        "recording": relative_to(root, summary.recording),
        "level": summary.level,
        "is_estimate": summary.is_estimate,
        "instructions": work.instructions,
        "library_instructions": library,
        "library_share": None if library is None else library / (work.instructions or 1),
        "top_opcodes": dict(work.top_opcodes),
    }
    return {
        "gpu": run | _work(work),
        "sampling": sampling
        and {
            "true": sampling.true,
            "estimate": sampling.estimate,
            "error": sampling.error,
            "launches": sampling.launches,
            "measured": sampling.measured,
        },
    }


def kernel_document(kernel: GpuKernel | None) -> Document:
    """Return the fields that a run adds to a kernel."""
    if kernel is None:
        return {"executed": {}, "lines_per_access": None}
    return {"is_library": kernel.is_library} | _work(kernel.work)


def run_text(root: str, summary: GpuSummary, top: int) -> Iterator[str]:
    amounts = ", ".join(words.amounts(summary.work, summary))
    name = relative_to(root, summary.recording)
    yield from title("GPU kernels", f"{amounts} ({name})")
    rows = []
    for kernel in summary.kernels[:top]:
        *numbers, name, opcodes = cells(kernel, summary)
        style = heat(kernel.work.instructions or 0, summary.work.instructions or 0)
        numbers_styled = [Cell(text, style if i < 3 else "") for i, text in enumerate(numbers)]
        rows.append([*numbers_styled, Cell(name), Cell(opcodes, "dim")])
    yield from table(HEADINGS, rows, len(HEADINGS) - 2, spare=("most executed", "threads"))
    yield from more(len(summary.kernels) - top, "kernel")
    if summary.work.opcodes:
        yield from paragraph(f"Most executed: {words.opcodes(summary.work)}.")
    for sentence in sentences(summary, top):
        yield from paragraph(sentence)
    yield ""


def cells(kernel: GpuKernel, summary: GpuSummary) -> list[str]:
    """Return a kernel's row, under ``HEADINGS``."""
    work, whole = kernel.work, summary.work.instructions
    name = shortened(_without_parameters(kernel.name), 60)
    return [
        "" if work.nanoseconds is None else format_value(work.nanoseconds, "ns"),
        "" if work.instructions is None else format_number(work.instructions),
        "" if work.instructions is None else format_share(work.instructions, whole or 0),
        format_number(work.launches),
        "" if work.active_threads is None else f"{work.active_threads:.1f}",
        "" if work.lines_per_access is None else f"{work.lines_per_access:.2f}",
        f"{name} (library)" if kernel.is_library else name,
        words.opcodes(work),
    ]


def sentences(summary: GpuSummary, top: int) -> Iterator[str]:
    yield from words.run_sentences(summary)
    for kernel in summary.kernels[:top]:
        if kernel.work.is_badly_coalesced:
            yield f"{_without_parameters(kernel.name)}: {words.memory(kernel.work.counters, True)}"


def _without_parameters(name: str) -> str:
    """Template arguments stay: they tell instances apart."""
    head, parenthesis, _ = name.removeprefix("void ").rpartition("(")
    return head if parenthesis and head.count("(") == head.count(")") else name


def _work(work: Work) -> Document:
    stalls = {
        counter.removeprefix(gpu.STALL): count
        for counter, count in work.counters.items()
        if counter.startswith(gpu.STALL) and count
    }
    return {
        "launches": work.launches,
        "executed": work.opcodes,
        "lines_per_access": work.lines_per_access,
        "active_threads": work.active_threads,
        "stalls": stalls,
    } | {field: work.counters.get(counter) for field, counter in _COUNTERS.items()}
