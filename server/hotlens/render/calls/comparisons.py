"""What came of running a captured call again, in words and as JSON."""

import os
from collections.abc import Iterator

from hotlens.model.benchmarks import Comparison, Speedup, Timing
from hotlens.model.findings import Benchmarked
from hotlens.model.metrics import counted, format_value
from hotlens.render.common.documents import Document
from hotlens.render.common.notes import Note

CACHES = "with warm caches and trained branch predictors"
#: Where code and data happen to lie changes a time by this much, which no interval shows.
_LEAST_CHANGE = 1.02


def about_benchmark(finding: Benchmarked) -> Note:
    found, name = finding.comparison, os.path.basename(finding.benchmark)
    return Note(
        " ".join(_sentences(found)),
        label=f"{name or 'benchmark'}: {_label(found)}",
        severity="warning" if found.difference else "info",
        action=("bench", finding.benchmark, "--again", "--") if finding.benchmark else (),
    )


def comparison_text(found: Comparison) -> Iterator[str]:
    yield from _sentences(found)
    if found.difference and found.difference.is_float:
        yield "If that is only rounding, allow for it with --tolerance or --abs-tolerance."


def comparison_document(found: Comparison) -> Document:
    def timing(each: Timing | None) -> Document | None:
        if not each:
            return None
        interval = [each.low, each.high]
        return {
            "ns": each.ns,
            "interval": interval,
            "runs": each.runs,
            "too_short": each.is_too_short,
        }

    difference, speedup = found.difference, found.speedup
    return {
        "function": found.origin and found.origin.function,
        "call": found.call,
        "binary": found.binary or None,
        "verified": found.old is not None,
        "refusal": found.refusal or None,
        "difference": difference
        and {"where": difference.where, "old": difference.old, "new": difference.new},
        "tolerated": found.n_tolerated,
        "caches": "warm",
        "old": timing(found.old),
        "new": timing(found.new),
        "speedup": speedup and {"ratio": speedup.ratio, "interval": [speedup.low, speedup.high]},
        "notes": found.notes,
    }


def spelt_time(timing: Timing) -> str:
    value = format_value(timing.ns, "ns")
    return f"about {value}, too short for the clock to measure" if timing.is_too_short else value


def _sentences(found: Comparison) -> Iterator[str]:
    call = f"Call {found.call} of {found.origin.function}" if found.origin else "The captured call"
    binary = os.path.basename(found.binary)
    if found.refusal:
        yield f"{call} cannot be run with {binary}: {found.refusal}."
    elif found.difference:
        where, old, new = found.difference.where, found.difference.old, found.difference.new
        yield f"{call} differs with {binary}: {where} was {old} and is now {new}."
    elif found.old and found.new:
        near = f", {counted(found.n_tolerated, 'number')} within the tolerance" * bool(
            found.n_tolerated
        )
        yield f"{call} with {binary} is verified: the same result and written memory{near}."
        yield f"Old: {_with_interval(found.old)}."
        yield f"New: {_with_interval(found.new)}."
        if speedup := found.speedup:
            yield (
                f"{_verdict(speedup).capitalize()} (old over new: {speedup.low:.2f} to "
                f"{speedup.high:.2f}, with 95% confidence)."
            )
        yield f"Medians of {found.old.runs} interleaved runs each, {CACHES}."
    elif found.old:
        yield f"{call} takes {_with_interval(found.old)}, {CACHES}."


def _with_interval(timing: Timing) -> str:
    if timing.is_too_short or timing.runs == 1:
        return spelt_time(timing)
    low, high = format_value(timing.low, "ns"), format_value(timing.high, "ns")
    return f"{spelt_time(timing)} ({low} to {high})"


def _verdict(speedup: Speedup) -> str:
    if speedup.low > 1 and speedup.ratio >= _LEAST_CHANGE:
        return f"{speedup.ratio:.2f}× faster"
    if speedup.high < 1 and 0 < speedup.ratio <= 1 / _LEAST_CHANGE:
        return f"{1 / speedup.ratio:.2f}× slower"
    return "no clear change"


def _label(found: Comparison) -> str:
    if found.refusal or not found.old:
        return "result differs" if found.difference else "refused"
    if found.speedup:
        return f"{_verdict(found.speedup)} · verified"
    time = found.new or found.old
    label = "too short to time" if time.is_too_short else format_value(time.ns, "ns")
    return f"{label} · verified" if found.new else label
