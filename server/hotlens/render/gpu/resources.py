"""GPU kernels' registers, shared memory and spills, in words and as JSON."""

from collections.abc import Iterator, Sequence

from hotlens.model.findings import GpuSpills, KernelResources
from hotlens.model.kernels import Kernel
from hotlens.model.metrics import counted, format_number, format_value
from hotlens.model.resources import Resources
from hotlens.render.common.documents import Document
from hotlens.render.common.notes import Note
from hotlens.render.common.plain import shortened
from hotlens.render.common.terminal import Cell, more, paragraph, table, title

_REMEDY = (
    "give each thread less to hold (smaller tiles, more warps or less unrolling), "
    "or raise a limit that you set on registers"
)
_MOST_NOTES = 4


def about_resources(finding: KernelResources) -> Iterator[Note]:
    """Only spills get a lens: a cache holds many variants of a kernel."""
    worst_first = sorted(finding.kernels, key=lambda kernel: -len(kernel[1].spills))
    for at, (name, resources) in enumerate(worst_first[:_MOST_NOTES]):
        sentence = f"{shortened(name, 70)}: {_amounts(resources)}."
        if resources.spills:
            label = f"spills · {format_value(resources.stack, 'bytes')} of stack" if not at else ""
            yield Note(f"{sentence} {_spilling(resources)}", label, "warning")
        else:
            yield Note(sentence)


def about_spills(finding: GpuSpills) -> Iterator[Note]:
    for name, spills, count in sorted(finding.kernels, key=lambda k: -k[1])[:_MOST_NOTES]:
        yield Note(
            f"Spills and refills of registers are {spills:,} of this line's "
            f"{counted(count, 'instruction')} in {shortened(name, 70)}."
        )


def resources_document(kernel: Kernel) -> Document:
    its = kernel.resources
    return {
        "variant": kernel.labels.get("variant"),
        "registers": its and its.registers,
        "stack_bytes": its and its.stack,
        "shared_bytes": its and its.shared,
        "dynamic_shared_bytes": its and its.dynamic_shared,
        "spills": its and len(its.spills),
    }


def resources_text(kernels: Sequence[Kernel], top: int) -> Iterator[str]:
    known = [(kernel, kernel.resources) for kernel in kernels if kernel.resources]
    if not known:
        return
    known.sort(key=lambda pair: not pair[1].spills)
    rows = [
        (
            str(its.registers),
            format_number(its.shared)
            + (f" + {its.dynamic_shared:,}" if its.dynamic_shared else ""),
            format_number(its.stack),
            format_number(len(its.spills)),
            Cell(shortened(kernel.name, 70), "", "cut middle"),
            kernel.labels.get("variant", ""),
        )
        for kernel, its in known[:top]
    ]
    yield from title("GPU resources", "bytes of shared memory a block, and of stack a thread")
    yield from table(("registers", "shared", "stack", "spills", "kernel", "variant"), rows, 4)
    yield from more(len(known) - top, "kernel")
    for kernel, its in [pair for pair in known if pair[1].spills][:_MOST_NOTES]:
        name = " ".join([shortened(kernel.name, 70), kernel.labels.get("variant", "")]).strip()
        yield from paragraph(f"{name}: {_spilling(its)}")
    yield ""


def _amounts(resources: Resources) -> str:
    parts = [counted(resources.registers, "register")]
    if shared := resources.shared + (resources.dynamic_shared or 0):
        parts.append(f"{format_value(shared, 'bytes')} of shared memory")
    if resources.stack:
        parts.append(f"{resources.stack:,} bytes of stack a thread")
    return ", ".join(parts)


def _spilling(resources: Resources) -> str:
    count = counted(len(resources.spills), "instruction")
    return f"It spills registers to local memory, in {count}: {_REMEDY}."
