"""A bisection's result as remarks on its culprits."""

from collections import defaultdict
from collections.abc import Iterator

from hotlens.formats._json import read_json
from hotlens.formats.afdo.placing import Placement
from hotlens.formats.afdo.profile import function_of
from hotlens.formats.afdo.result import VERSION, Culprit, Part, Result
from hotlens.formats.afdo.tallies import spell_counts
from hotlens.model.facts import Facts, Remark
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

#: A place, a sentence and a label.
_Note = tuple[Site, str, str]


def read(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    result = read_json(path, Result, problems)
    if result.version > VERSION:
        raise HotlensError("it was written by a newer Hotlens; upgrade to read it")
    groups = [[name] for name in result.bisect_results.individuals] + result.bisect_results.ranges
    culprits = [] if result.is_probe_based else result.culprits
    tops = [function_of(name) for group in groups for name in group]
    offsets = defaultdict(set, {name: set[int]() for name in tops})
    for line in (line for culprit in culprits for line in culprit.lines):
        offsets[line.function].add(line.offset)
    is_md5 = bool(tops) and all(map(str.isdecimal, tops))
    placement = Placement(offsets, tops, lookup, is_md5=is_md5)

    facts = Facts(problems=problems + placement.problems, sources=placement.sources)
    facts.problems += [Problem(note, severity="note") for note in _caveats(result)]
    warnings = [*_verdicts(result, groups, placement), *_parts(result, placement)]
    counts = [note for culprit in culprits for note in _counts(culprit, placement)]
    for index, (site, sentence, label) in enumerate(warnings + counts):
        if site.lines and site.lines[0].line:
            frame, is_warning = len(facts.frames), index < len(warnings)
            facts.remarks.append(
                Remark(frame, sentence, label, "warning" if is_warning else "info")
            )
            facts.frames.append(site)
    return facts


def _caveats(result: Result) -> Iterator[str]:
    yield from result.notes
    for side, is_set in (("good", result.good_only_functions), ("bad", result.bad_only_functions)):
        if is_set and not result.version:
            yield f"functions that only the {side} profile has matter, but it does not name them"


def _verdicts(result: Result, groups: list[list[str]], placement: Placement) -> Iterator[_Note]:
    details = {culprit.name: culprit for culprit in result.culprits}
    for group in groups:
        for name in group:
            function, culprit = placement.functions[function_of(name)], details.get(name)
            others = ", ".join(placement.readable(its) for its in group if its != name)
            change = f"the bad profile's record of {placement.readable(name)}"
            if culprit and not culprit.bad:
                change = f"dropping the record of {placement.readable(name)}"
            company = f"together with {others}" if others else "alone"
            sentence = f"AFDO culprit: {change}, {company}, turns the good profile bad."
            label = "AFDO culprit" + (f" with {others}" if others else "")
            if culprit:
                good, bad = (
                    f"{its.total:,}" if its else "absent" for its in (culprit.good, culprit.bad)
                )
                sentence += f" Total count: good {good}, bad {bad}."
                label += f" · good {good} · bad {bad}"
            yield function.at(function.line), sentence, label


def _parts(result: Result, placement: Placement) -> Iterator[_Note]:
    for parts in result.parts:
        company = "alone" if len(parts) == 1 else f"together with {len(parts) - 1} more"
        for part in parts:
            name = placement.readable(part.culprit)
            for site, what in _places(part, placement, is_probe_based=result.is_probe_based):
                sentence = (
                    f"In the record of {name}, {what}, {company}, turns the good profile bad."
                )
                yield (
                    site,
                    sentence,
                    "this line matters" if part.inlined or part.kind == "line" else "",
                )


def _places(
    part: Part, placement: Placement, *, is_probe_based: bool
) -> Iterator[tuple[Site, str]]:
    """Yield a part's own line, and the culprit's call that leads to it."""
    names = [function_of(part.culprit), *(call.callee for call in part.inlined)]
    outer, inner = placement.functions.get(names[0]), placement.functions.get(names[-1])
    if outer and (is_probe_based or (part.offset is None and not part.inlined)):
        what = "the total count" if part.offset is None else f"the count of probe {part.offset}"
        within = f" in the inlined {placement.readable(names[-1])}" if part.inlined else ""
        yield outer.at(outer.line), what + within
        return
    if outer and part.inlined:
        yield outer.site(part.inlined[0].offset), f"the inlined {placement.readable(names[-1])}"
    if inner and part.offset is not None:
        yield inner.site(part.offset), "this line's count"


def _counts(culprit: Culprit, placement: Placement) -> Iterator[_Note]:
    for line in culprit.lines:
        label = f"good {line.good.count:,} · bad {line.bad.count:,}"
        sentence = f"Counts in the records of {placement.readable(culprit.name)}: {label}."
        for side, targets in (("good", line.good.targets), ("bad", line.bad.targets)):
            if targets:
                sentence += (
                    f" Calls in the {side} one: {spell_counts(targets, placement.readable)}."
                )
        is_shown = line.good != line.bad and line.function == function_of(culprit.name)
        yield (
            placement.functions[line.function].site(line.offset),
            sentence,
            label if is_shown else "",
        )
