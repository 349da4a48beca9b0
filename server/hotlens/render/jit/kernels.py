"""Kernels, primitives and layers as JSON and as terminal text."""

from collections.abc import Iterator, Sequence
from itertools import islice

from hotlens.model.kernels import Kernel, Owner, Ranking
from hotlens.model.metrics import format_number, format_share, format_value
from hotlens.model.paths import relative_to
from hotlens.render.common.documents import Document
from hotlens.render.common.plain import shortened
from hotlens.render.common.terminal import Cell, heat, more, paragraph, place, styled, table, title
from hotlens.render.gpu.kernels import kernel_document, run_document, run_text
from hotlens.render.gpu.resources import resources_document, resources_text

_LABELS = ("layer", "primitive", "implementation", "shape", "owner")
_GUESS = "(guess)"
_MOST_OPCODES = 3
_MOST_REFUSALS = 5


def kernels_document(root: str, ranking: Ranking, top: int | None) -> Document:
    return {
        "event": ranking.event or None,
        "samples": ranking.samples,
        "kernels": [_kernel(root, kernel) for kernel in ranking.kernels[:top]],
        "primitives": [
            {"primitive": kind, "implementation": implementation, "shape": shape} | _owner(owner)
            for owner in ranking.primitives[:top]
            for kind, implementation, shape in [owner.name]
        ],
        "layers": [
            {"name": owner.name[0], "shared_with": owner.name[1:]} | _owner(owner)
            for owner in ranking.layers[:top]
        ],
        "dispatch": [
            {
                "primitive": refusal.primitive,
                "implementation": refusal.implementation or None,
                "reason": refusal.reason,
                "file": refusal.file,
                "line": refusal.line,
                "count": count,
            }
            for refusal, count in ranking.refusals[:top]
        ],
        "notes": ranking.notes,
    } | run_document(root, ranking.gpu)


def kernels_text(root: str, ranking: Ranking, top: int) -> Iterator[str]:
    whole = ranking.samples or 0
    if ranking.gpu:
        yield from run_text(root, ranking.gpu, top)
    if unmeasured := [kernel for kernel in ranking.kernels if not kernel.measured]:
        inside = sum(kernel.samples or 0 for kernel in ranking.kernels)
        share = f"{format_share(inside, whole)} of {format_value(whole, 'samples')}"
        yield from title("Kernels", f"{share} ({ranking.event})" if whole else "")
        yield from _section(
            ("samples", "share", "instr", "kernel", "mostly", "layer", "primitive"),
            [_kernel_cells(kernel, whole) for kernel in unmeasured[:top]],
            3,
            len(unmeasured),
        )
    yield from resources_text(ranking.kernels, top)
    for heading, owners in (("Primitives", ranking.primitives), ("Layers", ranking.layers)):
        if owners:
            yield styled(heading, "bold")
            yield from _section(
                ("samples", "share", "exec", "calls", "kernels", heading[:-1].lower()),
                [_owner_cells(owner, whole) for owner in owners[:top]],
                5,
                len(owners),
            )
    if ranking.refusals:
        yield styled("Implementations that oneDNN passed over", "bold")
        rows = [
            (str(count), r.primitive, place(f"{r.file}:{r.line}"), Cell(r.reason, "", "wrap"))
            for r, count in ranking.refusals[: min(top, _MOST_REFUSALS)]
        ]
        yield from table(("times", "primitive", "decided at", "reason"), rows, 1)
        yield from more(len(ranking.refusals) - len(rows), "reason", "--json lists all")
        yield ""
    if any(owner.is_guess for owner in ranking.primitives):
        yield from paragraph(
            f"{_GUESS}: by the log's order alone, so such a kernel's samples count for no owner.",
            "dim",
        )
    if not (ranking.kernels or ranking.primitives or ranking.refusals):
        yield "No kernels were found. Record some with `hotlens record --jit` or `--gpu`."


def _kernel(root: str, kernel: Kernel) -> Document:
    has_bytes = kernel.instructions is not None and (kernel.kind != "gpu" or kernel.size)
    gpu = (
        kernel_document(kernel.measured) | resources_document(kernel)
        if kernel.kind == "gpu"
        else {}
    )
    return {
        "name": kernel.name,
        "kind": kernel.kind,
        "recording": relative_to(root, kernel.recording),
        "samples": kernel.samples,
        "instructions": kernel.instructions,
        "traced": kernel.traced,
        "bytes": kernel.size if has_bytes else None,
        "code_bytes": kernel.code_size if has_bytes else None,
        "architecture": kernel.architecture or None,
        "opcodes": kernel.opcodes,
        "sampled_opcodes": None if kernel.samples is None else kernel.sampled_opcodes,
        **gpu,
    } | {label: kernel.labels.get(label) for label in _LABELS}


def _owner(owner: Owner) -> Document:
    return {
        "samples": owner.samples,
        "exec_count": owner.executions,
        "exec_ns": owner.nanoseconds,
        "kernels": owner.kernels,
        "is_guess": owner.is_guess,
    }


def _section(
    headings: Sequence[str], rows: Sequence[Sequence[str | Cell]], numbers: int, count: int
) -> Iterator[str]:
    yield from table(headings, rows, numbers, spare=("mostly", "instr"))
    yield from more(count - len(rows), headings[numbers])
    yield ""


def _kernel_cells(kernel: Kernel, whole: int) -> list[str | Cell]:
    labels = kernel.labels
    primitive = [labels.get(label, "") for label in ("primitive", "implementation", "shape")]
    primitive.insert(1, _GUESS if labels.get("owner") == "guess" else "")
    return [
        *_sample_cells(kernel.samples, whole),
        "" if kernel.instructions is None else format_number(kernel.instructions),
        Cell(f"{shortened(kernel.name, 70)} {labels.get('variant', '')}".strip(), "", "cut middle"),
        Cell(" ".join(islice(kernel.sampled_opcodes or kernel.opcodes, _MOST_OPCODES)), "dim"),
        labels.get("layer", ""),
        Cell("no primitive", "dim")
        if labels.get("owner") == "none"
        else " ".join(filter(None, primitive)),
    ]


def _owner_cells(owner: Owner, whole: int) -> list[str | Cell]:
    return [
        *_sample_cells(owner.samples, whole),
        "" if owner.nanoseconds is None else format_value(owner.nanoseconds, "ns"),
        "" if owner.executions is None else format_number(owner.executions),
        str(len(owner.kernels)),
        " ".join([_GUESS, *owner.name] if owner.is_guess else owner.name),
    ]


def _sample_cells(samples: int | None, whole: int) -> list[Cell]:
    if samples is None:
        return [Cell(""), Cell("")]
    style = heat(samples, whole)
    return [Cell(format_number(samples), style), Cell(format_share(samples, whole), style)]
