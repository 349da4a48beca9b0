"""A loop's verdict in words. ``benchmarks/loops.py`` times the remedies."""

import re

from hotlens.model.loops import Cause, Loops, MachineLoop
from hotlens.model.metrics import counted, format_number, format_share
from hotlens.source.text import C_SUFFIXES

_ROLES = {
    "main": "main body",
    "remainder": "remainder",
    "fallback": "scalar fallback",
    "outer": "outer",
}
_INLINE = (
    "if it is small, let it be inlined (make it `static` in this file or a header, or build with "
    "-flto)"
)
_HEAVY = (
    "the work is in the callee and not in the call, so see its lines, or call it less often, as by "
    "keeping its results"
)
_CALLS = "It calls `{subject}`{in_call}"
_IN_ORDER = "store the data in the order in which it is used"
_UNGATHERED = f"{_IN_ORDER}, or compute what a table holds"
_INTERLEAVE = "if there are independent sequences, advance several of them in one loop"
_LIMITED_RANGE = "if the numbers are finite and not huge, build with -O3 -fcx-limited-range"
_OUTSIDE_BODY = (
    "{share} of its time is spent outside its {count}-bit body, in set-up and left-overs"
)
_LONGER = "give it longer runs, or pad them to a multiple of the body's step"
_SIMD = "`#pragma omp simd` with -fopenmp-simd"
#: By cause and kind: the evidence, and the remedy.
_WORDS: dict[tuple[str, str], tuple[str, str]] = {
    ("unoptimized", ""): (
        "It was compiled without optimisation, so its variables live on the stack",
        "build with -O2 -g (in CMake, RelWithDebInfo) and measure again",
    ),
    ("remainder", ""): (_OUTSIDE_BODY, _LONGER),
    ("remainder", "or fallback"): (
        _OUTSIDE_BODY,
        f"{_LONGER}; if they are long, the compiler's checks fail, as they do for steps other "
        "than 1 and arrays that overlap",
    ),
    ("cache-misses", ""): (
        "It has {share} of the recorded {subject} ({number})",
        "walk memory in order, or work on blocks that fit the cache",
    ),
    ("mispredictions", ""): (
        "It has {share} of the recorded {subject} ({number})",
        "compute both outcomes and select one, or sort the data",
    ),
    ("call", "direct"): (_CALLS, _INLINE),
    ("call", "unknown"): ("It calls a function{in_call}", _INLINE),
    ("call", "indirect"): (
        "It calls through a pointer{in_call}",
        "if the target is always the same, choose it outside the loop so that it can be inlined",
    ),
    ("call", "math"): (
        _CALLS,
        "compute it outside the loop or with plain arithmetic, or allow glibc's vector versions "
        "with -O3 -ffast-math (and, for clang, -fveclib=libmvec)",
    ),
    ("call", "instruction"): (
        _CALLS,
        "instructions can do that in place, so build with -march=native and, if the call stays, "
        "with -ffast-math",
    ),
    ("call", "complex"): (_CALLS, _LIMITED_RANGE),
    ("call", "allocation"): (_CALLS, "allocate once, outside the loop, and reuse that memory"),
    ("call", "tree"): (_CALLS, "that walks a tree's nodes, so keep the elements in a sorted array"),
    ("call", "bulk"): (_CALLS, "where you can, call it once for many elements"),
    ("call", "library"): (
        _CALLS,
        "call it less often, as outside the loop, or replace it with inline code that does only "
        "what you need",
    ),
    ("call", "large"): (_CALLS, _HEAVY),
    ("call", "large unknown"): ("It calls a function{in_call}", _HEAVY),
    ("call", "large indirect"): ("It calls through a pointer{in_call}", _HEAVY),
    ("division", "float"): (
        "It waits for {divisions} by a value that does not change",
        "multiply by the reciprocal, if the last bit may differ",
    ),
    ("division", "varying float"): (
        "It waits for {divisions}",
        "put several over one denominator, or divide in vectors of the narrowest type that will do",
    ),
    ("division", "integer"): (
        "It waits for {divisions} by a value that does not change",
        "make the divisor a compile-time constant, or a power of two and shift or mask",
    ),
    ("division", "varying integer"): (
        "It waits for {divisions}",
        "if the values fit a double exactly, divide them as vectors of doubles",
    ),
    ("division", "buckets"): (
        "It waits for {divisions} by a hash table's number of buckets",
        "use a table whose size is a power of two, which masks in place of dividing",
    ),
    ("division", "chained"): ("It waits for {divisions} before it can start the next", _INTERLEAVE),
    ("division", "root"): (
        "It waits for the divider to take a root (`{subject}`{at_it})",
        "where a root is only compared, compare the squares",
    ),
    ("dependency-chain", "reduction"): (
        "Each step of a reduction waits for the one before ({chain})",
        f"keep four partial results, or allow that with a `reduction` clause on {_SIMD}; "
        "either changes the rounding",
    ),
    ("dependency-chain", "vector"): (
        "Each step of a reduction waits for the one before ({chain})",
        "keep four vectors of partial results, which changes the rounding",
    ),
    ("dependency-chain", "extreme"): (
        "Each comparison waits for the one before ({chain})",
        "keep four partial results, and compare them after the loop",
    ),
    ("dependency-chain", "memory"): (
        "Each iteration reloads the result that the last one stored ({chain})",
        "accumulate in a local variable and store it after the loop",
    ),
    ("dependency-chain", "chase"): (
        "Each load waits for the one before to give its address ({chain}, more on a cache miss)",
        "keep the elements side by side in an array, or follow several chains in one loop",
    ),
    ("dependency-chain", "recurrence"): (
        "Each iteration needs the result of the one before ({chain})",
        _INTERLEAVE,
    ),
    ("gather", "gather"): ("It fetches vectors lane by lane, with {gathers}", _UNGATHERED),
    ("gather", "scatter"): ("It stores vectors lane by lane, with {gathers}", _IN_ORDER),
    ("gather", "by lane"): (
        "It fills vectors lane by lane, with {count} indexed loads an iteration",
        _UNGATHERED,
    ),
    ("gather", "stores by lane"): (
        "It stores vectors lane by lane, with {count} indexed stores an iteration",
        _IN_ORDER,
    ),
    ("spills", ""): (
        "It has more live values than registers, so {count} of its {instructions} instructions "
        "go to the stack",
        "split it into loops that each keep fewer values, or unroll it less",
    ),
    ("scalar", "plain"): (
        "{scalar}",
        "build with -O3 -march=native and `restrict` pointers or, if iterations are independent, "
        f"use {_SIMD}",
    ),
    ("scalar", "reload"): (
        "{scalar}, and loads an array's address anew each time, as a store might have changed it",
        "copy that pointer and the loop's bound into local variables, and build with -O3",
    ),
    ("scalar", "check"): (
        "{scalar}, as a check in each iteration can end the loop",
        "check the bounds once, before the loop, and build with -O3",
    ),
    ("scalar", "indexed"): ("{scalar}, and finds those by an index or a pointer", _UNGATHERED),
    ("scalar", "complex"): (
        "{scalar}, as each complex product is checked for infinities",
        _LIMITED_RANGE,
    ),
    ("scalar", "extreme"): (
        "{scalar}, as NaNs make the order of comparisons matter",
        "if there are none, build with -O3 -ffast-math",
    ),
    ("scalar", "reduction"): (
        "{scalar}, as a floating-point reduction must keep its order",
        f"allow another order with a `reduction` clause on {_SIMD}",
    ),
    ("scalar", "branch"): (
        "{scalar}, and branches on each",
        "compute both outcomes and select one, with -O3 -fno-trapping-math",
    ),
    ("scalar", "search"): (
        "{scalar}, as each can end the loop",
        "if its runs are long, test a block of elements without leaving, and leave between blocks",
    ),
    ("scalar", "exit"): (
        "{scalar}, as each can end the loop",
        "find or keep the count first, and then loop to that count",
    ),
    ("scalar", "stride"): (
        "{scalar}, and those are far apart in memory",
        "make them adjacent: swap the loops, or give the field an array of its own",
    ),
    ("scalar", "errno"): ("{scalar}, as `sqrt` may set errno", "build with -O3 -fno-math-errno"),
    ("scalar", "fallback"): (
        "This scalar copy ran in place of the vector one",
        "the compiler's checks choose it for short runs, steps other than 1 and arrays that "
        "overlap, so give it long runs of adjacent elements and a separate output",
    ),
}
#: For other languages, and for emitted code, in place of the remedies that name C's flags.
_GENERAL = {
    "unoptimized": "build it with optimisation and measure again",
    "scalar": "if its iterations are independent, process several elements with one instruction",
    "dependency-chain": "keep four partial results, which changes the rounding",
    "call": "if it is small, let it be inlined",
}


def verdict(loop: MachineLoop, cause: Cause) -> tuple[str, str]:
    """Return the evidence and the remedy. Backticks set code apart."""
    evidence, remedy = _WORDS[cause.name, cause.kind]
    if (loop.is_jit or not loop.file.endswith(C_SUFFIXES)) and " -" in remedy:
        is_inlinable = cause.kind in ("direct", "unknown")
        remedy = _HEAVY if cause.name == "call" and not is_inlinable else _GENERAL[cause.name]
    share = "" if cause.share is None else format_share(cause.share, 1)
    is_much = (cause.share or 0) >= 0.3
    at_it = f", {share} of its time" if is_much else ""
    subject = cause.subject.replace("`", "'")
    evidence = evidence.format(
        subject=subject,
        count=cause.count,
        number=format_number(cause.count),
        share=share,
        instructions=loop.instructions,
        at_it=at_it,
        in_call=f", which takes {share} of its time" if is_much else " in every iteration",
        divisions=f"{counted(cause.count, 'division')} (`{subject}`{at_it})",
        chain=f"`{subject}`, about {cause.cycles} cycles an iteration",
        gathers=f"{cause.count} `{subject}` an iteration",
        scalar=f"It works on one element at a time (`{subject}`)",
    )
    if cause.name == "scalar":
        reasons = [each.message for each in loop.remarks if each.topic == "not vectorized"]
        evidence += "".join(f'; the compiler says "{r}"'.replace("`", "'") for r in reasons[:1])
        if cause.kind == "plain" and re.search("not (beneficial|profitable)", "".join(reasons[:1])):
            remedy = "vectors gain nothing with this layout, so give each field an array of its own"
    return evidence, remedy


def sentence(loop: MachineLoop, cause: Cause) -> str:
    return "{}: {}.".format(*verdict(loop, cause))


def facts_of(loop: MachineLoop) -> list[str]:
    counts = {"instruction": loop.instructions, "load": loop.loads, "store": loop.stores}
    counts |= {"spill": loop.spills} if loop.spills else {}
    each = ", ".join(counted(count, noun) for noun, count in counts.items())
    return [_ROLES[loop.role], width_of(loop), f"{each} an iteration"]


def width_of(loop: MachineLoop) -> str:
    return f"{loop.vector_bits}-bit vectors" if loop.vector_bits else "scalar"


def share_of(loops: Loops, loop: MachineLoop) -> str:
    """Spell its own share, and that with the loops within it where this is more."""
    own, total = loops.share(loop.self), loops.share(loop.total)
    if own is None or total is None:
        return ""
    spelt = format_share(own, 1), format_share(total, 1)
    return spelt[0] if spelt[0] == spelt[1] else "{} ({} in all)".format(*spelt)


def estimate_of(loop: MachineLoop) -> str:
    if not (estimate := loop.estimate):
        return ""
    return (
        f"Estimate by llvm-mca for {estimate.cpu}, with all loads in cache: {estimate.cycles:g} "
        f"cycles an iteration, limited by {estimate.bottleneck}."
    )
