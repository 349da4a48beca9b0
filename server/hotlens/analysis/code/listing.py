"""A function's or kernel's instructions, with their origins and costs."""

from collections.abc import Iterator

import numpy as np

from hotlens.analysis.code.flow import flow_graph
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.disassembly import describe
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.listings import Gap, Instruction, Listing, Origin, Syntax
from hotlens.model.placement import WITHHELD, Files


def list_code(selected: SelectedFacts, code: Code, index: int, syntax: Syntax) -> Listing:
    """List a code, and lay over it the costs of the selection's code with that index, if any."""
    costs, files, sampled = (
        selected.costs,
        selected.placement.files,
        selected.instruction_costs.get(index, {}),
    )
    columns = [i for i, metric in enumerate(costs.metrics) if metric.role != "size"]
    zeros, none = np.zeros(len(costs.metrics), np.int64), (0,) * len(columns)
    origins = [_origins(files, stack) for stack in code.stacks] + [((), "")]
    named = {line.file for stack in code.stacks for line in stack} - files.withheld
    steps = describe(code, syntax) if code.offsets else []
    instructions = []
    for at, described in enumerate(steps):
        frames, library_line = origins[code.origins[at] if code.origins else -1]
        offset = code.offsets[at]
        instructions.append(
            Instruction(
                offset=offset,
                length=code.lengths[at],
                text=described.text,
                frames=frames,
                library_line=library_line,
                values=tuple(sampled[offset][columns].tolist()) if offset in sampled else none,
                target=described.target if described.flow != "call" else None,
                ptx=code.ptx[at] if code.ptx and code.texts else "",
            )
        )
    gaps = []
    for start, end, is_undecoded in _gaps(code):
        values = sum((v for offset, v in sampled.items() if start <= offset < end), zeros)
        gaps.append(Gap(start, code.data[start:end], is_undecoded, tuple(values[columns].tolist())))
    return Listing(
        name=code.name,
        recording="",
        kind=code.kind,
        architecture=code.architecture,
        module=code.module,
        address=code.address,
        labels=code.labels,
        metrics=[costs.metrics[i] for i in columns],
        wholes=tuple(selected.wholes[columns].tolist()),
        instructions=instructions,
        gaps=gaps,
        flow=flow_graph(code, steps),
        sources={
            files.mapped[p]: selected.facts.sources[p].text or ""
            for p in named & files.mapped.keys()
        },
    )


def _origins(files: Files, stack: tuple[SourceLine, ...]) -> tuple[tuple[Origin, ...], str]:
    frames = []
    for line in stack:
        place = files.place(line)
        if place == WITHHELD:
            break
        if place:
            frames.append(Origin(*place, line.function))
    if stack and not stack[0].file and not any(line.line for line in stack):
        return (), stack[0].function  # A GPU kernel's padding, or a routine of the compiler's.
    first = next((line for line in stack if line.line), None)
    is_outside = first and files.place(first) in (None, WITHHELD)
    return tuple(frames), f"{first.file}:{first.line}" if first and is_outside else ""


def _gaps(code: Code) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, is undecoded) for the bytes that no instruction covers."""
    covered = [(o, o + size, False) for o, size in zip(code.offsets, code.lengths, strict=True)]
    covered += [(offset, offset + size, True) for offset, size in code.undecoded]
    at = 0
    for start, end, is_undecoded in [*sorted(covered), (len(code.data), len(code.data), False)]:
        if at < min(start, len(code.data)):
            yield at, start, False
        if is_undecoded:
            yield start, end, True
        at = max(at, end)
