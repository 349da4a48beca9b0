"""How well one warp's access to global memory is coalesced."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from hotlens.model.kernels import ACCESSES, IDEAL_SECTORS, LINES, SECTORS, WARPS

#: The counters that ``footprint`` gives, in order.
FOOTPRINT = (ACCESSES, LINES, SECTORS, IDEAL_SECTORS)
#: Below this, an address is an offset in shared or local memory.
LEAST_GLOBAL_ADDRESS = 1 << 24
_GLOBAL = frozenset("LDG STG ATOMG RED REDG LDGSTS LD ST ATOM".split())
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "S64": 8, "128": 16, "256": 32}


def accesses_of(counts: Mapping[str, Mapping[int, int]]) -> dict[int, int]:
    """Count the warps that reached memory: one whose threads were all masked needs no line."""
    return {at: min(n, counts[WARPS].get(at, 0)) for at, n in counts[LINES].items()}


def may_be_global(opcode: str) -> bool:
    return opcode.partition(".")[0] in _GLOBAL


@lru_cache(maxsize=1024)
def width_of(opcode: str) -> int:
    """Return the bytes that each thread moves, by an opcode's modifiers."""
    return next((_WIDTHS[part] for part in opcode.split(".") if part in _WIDTHS), 4)


def footprint(addresses: Collection[int], width: int) -> tuple[int, int, int, int]:
    """Measure an access by its active threads' addresses. Aligned, none spans two sectors."""
    distinct = set(addresses)
    sectors = {address >> 5 for address in distinct}
    ideal = min(-(-len(distinct) * width // 32), len(sectors))
    return 1, len({sector >> 2 for sector in sectors}), len(sectors), ideal
