"""Which of a compiler's remarks explain a machine loop. Its instructions outrank their claims."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.loops import CompilerRemark, HotCall, MachineLoop
from hotlens.source.loops import loop_statements
from hotlens.source.matching import Match

#: Finds a remark's line in the text that was built.
Follow = Callable[[int], Match | None]

_MOST_REMARKS = 3
#: Nobody expects a longer loop with no evident cause to be vectorised.
_LONGEST_CANDIDATE = 60
#: clang says this first of many loops that have a plainer obstacle.
_VAGUE = "could not be identified as reduction"
#: The kinds of call without which a loop might be vectorised.
_VECTORISABLE = ("direct", "unknown", "indirect", "math", "instruction")
_ORDER = ("not vectorized", "not inlined", "spills", "vectorized")


def explaining(
    loop: MachineLoop,
    text: str,
    remarks: Sequence[CompilerRemark],
    follow: Follow,
) -> list[CompilerRemark]:
    """``text`` is the one that the loop's lines refer to."""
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
    found.sort(key=lambda each: (_ORDER.index(each.topic), _VAGUE in each.message))
    return found[:_MOST_REMARKS]


def explaining_call(
    call: HotCall, remarks: Sequence[CompilerRemark], follow: Follow
) -> list[CompilerRemark]:
    """Return the last word on why a call is still there: inliners try more than once."""
    found = [
        replace(remark, line=call.line)
        for remark in remarks
        if remark.topic == "not inlined" and _callee_in(remark) == _plain(call.callee)
        if (match := follow(remark.line)) and not match.is_edited and match.line == call.line
    ]
    return ([each for each in found if _plain(each.function) == _plain(call.code)] or found)[-1:]


def _agrees(remark: CompilerRemark, loop: MachineLoop) -> bool:
    if remark.topic == "not inlined":
        words = {_plain(callee.removesuffix("@plt")) for callee in loop.callees}
        is_named = any(cause.name == "call" and cause.kind == "direct" for cause in loop.causes)
        return is_named and _callee_in(remark) in words
    if loop.role != "main":
        return False
    if remark.topic == "spills":
        return bool(loop.spills)
    if remark.topic == "vectorized":
        width = re.search(r"(\d+) byte vectors", remark.message)
        return 8 * int(width[1]) == loop.vector_bits if width else bool(loop.vector_bits)
    if "loop nest" in remark.message:
        return False
    if calls := [cause for cause in loop.causes if cause.name == "call"]:
        return calls[0].kind in _VECTORISABLE and bool(re.search("call|clobbers", remark.message))
    is_candidate = loop.instructions <= _LONGEST_CANDIDATE and not loop.callees
    return not loop.vector_bits and (bool(loop.causes) or is_candidate)


def _callee_in(remark: CompilerRemark) -> str:
    if found := re.search(r" -> (.*), ", remark.message):
        return _plain(found[1])
    return _plain(re.split(r" (?:not inlined|will not|is not|has) ", remark.message)[0].strip("'"))


def _plain(function: str) -> str:
    function = function.partition(" [with ")[0]
    return short_name(function).rpartition("::")[2].rpartition(" ")[2].partition(".")[0]
