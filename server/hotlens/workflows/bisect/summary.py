"""A bisection's result in a few lines for the terminal."""

from collections.abc import Iterator

from hotlens.binary.names import demangle
from hotlens.formats.afdo.llvm import spell_place
from hotlens.formats.afdo.profile import signed
from hotlens.formats.afdo.result import Culprit, Part, Result
from hotlens.model.metrics import counted


def summary(result: Result) -> Iterator[str]:
    names = {culprit.name: _name(culprit) for culprit in result.culprits}
    for name in result.bisect_results.individuals:
        yield f"Culprit: {names[name]}"
    for group in result.bisect_results.ranges:
        yield f"Bad only together: {' + '.join(names[name] for name in group)}"
    for parts in result.parts:
        yield f"What matters: {' + '.join(_part(part, result) for part in parts)}"
    if result.repaired_is_good:
        yield "With the culprits repaired, the bad profile is good."
    else:
        yield "The decider did not confirm that the repaired profile is good."
    confidence = "" if result.confidence is None else f"; confidence {result.confidence:.2%}"
    yield f"{counted(result.decider_calls, 'call')} of the decider{confidence}."


def _name(culprit: Culprit) -> str:
    if bool(culprit.good) == bool(culprit.bad):
        return demangle(culprit.name)
    return f"{demangle(culprit.name)} (only in the {'good' if culprit.good else 'bad'} profile)"


def _part(part: Part, result: Result) -> str:
    where = demangle(part.culprit) + "".join(
        f" > {demangle(call.callee)} inlined at {spell_place(call.offset, call.discriminator)}"
        for call in part.inlined
    )
    if part.offset is None:
        return f"{where} (totals)"
    what = f"probe {part.offset}" if result.is_probe_based else f"line {signed(part.offset):+}"
    return f"{where} ({what})"
