"""A function's or kernel's instructions, with their origins and costs."""

from collections.abc import Iterator, Mapping

import numpy as np

from hotlens.analysis.costs import Costs
from hotlens.analysis.placed import WITHHELD, Placed
from hotlens.binary.disassembly import describe
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.listings import Gap, Instruction, Listing, Origin, Syntax
from hotlens.model.metrics import GENERATED


def list_code(
    placed: Placed, costs: Costs, code: Code, sampled: Mapping[int, np.ndarray], syntax: Syntax
) -> Listing:
    """List one code, given its entry in ``instruction_costs``."""
    columns = [i for i, metric in enumerate(costs.metrics) if metric != GENERATED]
    zeros = np.zeros(len(costs.metrics), np.int64)
    origins = [_origins(placed, stack) for stack in code.stacks] + [((), "")]
    instructions = []
    for index, described in enumerate(describe(code, syntax) if code.offsets else ()):
        frames, library_line = origins[code.origins[index] if code.origins else -1]
        offset = code.offsets[index]
        instructions.append(
            Instruction(
                offset=offset,
                length=code.lengths[index],
                text=described.text,
                frames=frames,
                library_line=library_line,
                values=tuple(sampled.get(offset, zeros)[columns].tolist()),
                target=described.target if described.flow != "call" else None,
                flow=described.flow,
                ptx=code.ptx[index] if code.ptx and code.texts else "",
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
        wholes=tuple(costs.wholes()[columns].tolist()),
        instructions=instructions,
        gaps=gaps,
        notes=[]
        if code.data or code.offsets
        else ["The recording does not hold this code's bytes."],
    )


def _origins(placed: Placed, stack: tuple[SourceLine, ...]) -> tuple[tuple[Origin, ...], str]:
    frames = []
    for line in stack:
        place = placed.place(line)
        if place == WITHHELD:
            break
        if place:
            frames.append(Origin(*place, line.function))
    if stack and not stack[0].file and not any(line.line for line in stack):
        return (), stack[0].function  # A GPU kernel's padding, or a routine of the compiler's.
    first = next((line for line in stack if line.line), None)
    is_outside = first and placed.place(first) in (None, WITHHELD)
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
