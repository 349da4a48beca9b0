"""Which of a compiler's remarks explain a machine loop. Its instructions outrank their claims."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.loops import CompilerRemark, MachineLoop
from hotlens.source.loops import loop_statements
from hotlens.source.matching import Match

_MOST_REMARKS = 3
#: Nobody expects a longer loop with no evident cause to be vectorised.
_LONGEST_CANDIDATE = 60
_ORDER = ("not vectorized", "not inlined", "spills", "vectorized")


def explaining(
    loop: MachineLoop,
    text: str,
    remarks: Sequence[CompilerRemark],
    follow: Callable[[int], Match | None],
) -> list[CompilerRemark]:
    """``follow`` finds a remark's line in ``text``, which the loop's lines refer to."""
    statements = loop_statements(loop.file, text)
    nested = [each for each in statements if loop.line < each.line <= loop.last_line]
    within = [
        replace(remark, line=match.line)
        for remark in remarks
        if (match := follow(remark.line)) and not match.is_edited
        if loop.first_line <= match.line <= loop.last_line
        if remark.topic in ("not inlined", "spills")
        or not any(each.first_line <= match.line <= each.last_line for each in nested)
    ]
    # An inlined loop has remarks for each function that it went into.
    own = [each for each in within if _plain(each.function) == _plain(loop.code)]
    kept = {each.message: each for each in own or within if _agrees(each, loop)}
    # What gcc says after its cost model is about its last and narrowest try.
    found = [each for each in kept.values() if "at this cost model" in each.message][:1]
    found += [each for each in kept.values() if not found or each.topic != "not vectorized"]
    return sorted(found, key=lambda each: _ORDER.index(each.topic))[:_MOST_REMARKS]


def _agrees(remark: CompilerRemark, loop: MachineLoop) -> bool:
    if remark.topic == "not inlined":
        first, _, second = remark.message.partition(" -> ")
        named = second.partition(",")[0] or first.partition(" ")[0].strip("'")
        words = {_plain(callee.removesuffix("@plt")) for callee in loop.callees}
        return (
            any(c.name == "call" and c.kind != "library" for c in loop.causes)
            and _plain(named) in words
        )
    if loop.role != "main":
        return False
    if remark.topic == "spills":
        return bool(loop.spills)
    if remark.topic == "vectorized":
        width = re.search(r"(\d+) byte vectors", remark.message)
        return 8 * int(width[1]) == loop.vector_bits if width else bool(loop.vector_bits)
    if "loop nest" in remark.message:
        return False
    if any(cause.name == "call" for cause in loop.causes):
        return bool(re.search("call|clobbers", remark.message))
    return not loop.vector_bits and (bool(loop.causes) or loop.instructions <= _LONGEST_CANDIDATE)


def _plain(function: str) -> str:
    return short_name(function).rpartition("::")[2].rpartition(" ")[2].partition(".")[0]
