"""Which of a compiler's remarks explain a machine loop. Its instructions outrank their claims."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.loops import CompilerRemark, MachineLoop
from hotlens.source.matching import Match

_MOST_REMARKS = 3
_ORDER = ("not vectorized", "not inlined", "spills", "vectorized")


def explaining(
    loop: MachineLoop, remarks: Sequence[CompilerRemark], follow: Callable[[int], Match | None]
) -> list[CompilerRemark]:
    """``follow`` finds a remark's line in the text that the loop's lines refer to."""
    within = [
        replace(remark, line=match.line)
        for remark in remarks
        if (match := follow(remark.line)) and not match.is_edited
        if loop.first_line <= match.line <= loop.last_line
    ]
    # An inlined loop has remarks for each function that it went into.
    own = [each for each in within if _plain(each.function) == _plain(loop.code)]
    kept = {each.message: each for each in own or within if _agrees(each, loop)}
    return sorted(kept.values(), key=lambda each: _ORDER.index(each.topic))[:_MOST_REMARKS]


def _agrees(remark: CompilerRemark, loop: MachineLoop) -> bool:
    if remark.topic == "not inlined":
        first, _, second = remark.message.partition(" -> ")
        named = second.partition(",")[0] or first.partition(" ")[0].strip("'")
        words = {_plain(callee.removesuffix("@plt")) for callee in loop.callees}
        return any(c.name == "call" for c in loop.causes) and _plain(named) in words
    if loop.role != "main":
        return False
    if remark.topic == "spills":
        return bool(loop.spills)
    if remark.topic == "vectorized":
        width = re.search(r"(\d+) byte vectors", remark.message)
        return 8 * int(width[1]) == loop.vector_bits if width else bool(loop.vector_bits)
    return not loop.vector_bits


def _plain(function: str) -> str:
    return short_name(function).rpartition("::")[2].rpartition(" ")[2].partition(".")[0]
