"""A recording's lines, functions and accounts."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from hotlens.analysis.activity import waiting_label
from hotlens.analysis.attribution import attribute, self_keys
from hotlens.analysis.calls.findings import call_findings
from hotlens.analysis.costs import Costs, SiteKeys, first_time, times_of
from hotlens.analysis.gpu.findings import gpu_findings
from hotlens.analysis.lines.functions import function_costs
from hotlens.analysis.placed import WITHHELD, Place, Placed
from hotlens.analysis.tasks.findings import task_findings
from hotlens.analysis.tasks.statistics import task_statistics
from hotlens.model.answers import (
    Accounting,
    Definition,
    FileCosts,
    Finding,
    LineCost,
    Summary,
    Unplaced,
)
from hotlens.model.columns import Ragged, changes
from hotlens.model.frames import Site
from hotlens.model.problems import Problem

OUTSIDE = "outside the workspace"
_WITHHELD_REASON = "its source is ambiguous or has changed"


def summarise(placed: Placed, costs: Costs) -> Summary:
    facts = placed.facts
    files: dict[str, FileCosts] = defaultdict(FileCosts)
    lines = SiteKeys(costs.sites, lambda site: placed.places(site.lines))
    innermost = innermost_keys(placed, costs, lines.table)
    _add_lines(files, placed, costs, lines, innermost)
    _add_definitions(files, placed, costs)
    for analyse in _FINDINGS:
        for file, finding in analyse(placed, costs):
            files[file].findings.append(finding)
    files.pop(WITHHELD.file, None)
    accounting, unplaced = _account(placed, costs, lines, innermost)
    columns = [samples.thread for samples in facts.samples]
    columns.append(facts.spans.thread if facts.spans else None)
    last = max((int(column.max()) for column in times_of(facts)), default=None)
    summary = Summary(
        metrics=costs.metrics,
        accounting=accounting,
        files=dict(files),
        functions=function_costs(placed, costs),
        unplaced=unplaced,
        run=facts.run,
        threads=sorted({t for c in columns if c is not None for t in _distinct(c)}),
        seconds=None if last is None else (last - first_time(facts)) / 1e9,
        counts_calls=facts.spans is not None and facts.spans.meaning != "tasks",
        known_files=sorted(set(placed.files.values())),
    )
    summary.problems = [*facts.problems, *_unapplied_filters(placed, summary)]
    return summary


def innermost_keys(placed: Placed, costs: Costs, table: Ragged) -> np.ndarray:
    """Return each site's first key, or -1 where its very first line is not the workspace's."""
    is_inside = [bool(placed.places(site.lines[:1])) for site in costs.sites]
    return np.where(is_inside, table.firsts(), -1)


def _remarks(placed: Placed, costs: Costs) -> Iterable[tuple[str, Finding]]:
    for remark in placed.facts.remarks:
        for place in placed.places(placed.facts.sites[remark.frame].lines)[:1]:
            yield place.file, Finding(place.line, remark.sentence, remark.label, remark.severity)


#: The analyses whose conclusions are shown on lines. Each yields (workspace file, finding).
_FINDINGS: list[Callable[[Placed, Costs], Iterable[tuple[str, Finding]]]] = [
    _remarks,
    task_findings,
    gpu_findings,
    call_findings,
]


def _add_lines(
    files: dict[str, FileCosts],
    placed: Placed,
    costs: Costs,
    lines: SiteKeys[Place],
    innermost: np.ndarray,
) -> None:
    instructions: Counter[Place] = Counter()
    for code, places in zip(placed.facts.codes, placed.code_places, strict=True):
        for origin, count in Counter(code.origins).items():
            if origin >= 0 and places[origin]:
                instructions[places[origin][0]] += count
    tasks = task_statistics(placed, innermost)
    for key, own, total in attribute(costs, lines.table, innermost, len(lines.keys)).rows():
        place = lines.keys[key]
        count = instructions.pop(place, 0)
        files[place.file].lines[place.line] = LineCost(own, total, count, tasks.get(key))
    if costs.metrics and not placed.filter.kernel:
        zeros = (0,) * len(costs.metrics)
        for place, count in instructions.items():
            files[place.file].lines[place.line] = LineCost(zeros, zeros, count)


def _add_definitions(files: dict[str, FileCosts], placed: Placed, costs: Costs) -> None:
    names: dict[Place, str] = {}

    def definitions_of(site: Site) -> Iterable[Place]:
        for line in site.lines:
            if placed.place(line):
                place = placed.definition(line) or WITHHELD
                names.setdefault(place, line.function)
                yield place

    instructions: Counter[Place] = Counter()
    for code in placed.facts.codes:
        for origin, count in Counter(code.origins).items():
            if origin >= 0 and (
                place := next(iter(definitions_of(Site(code.stacks[origin]))), None)
            ):
                instructions[place] += count
    keys = SiteKeys(costs.sites, definitions_of)
    innermost = innermost_keys(placed, costs, keys.table)
    for key, own, total in attribute(costs, keys.table, innermost, len(keys.keys)).rows():
        place = keys.keys[key]
        definition = Definition(names[place], place.line, own, total, instructions[place])
        files[place.file].definitions.append(definition)


def _account(
    placed: Placed, costs: Costs, lines: SiteKeys[Place], innermost: np.ndarray
) -> tuple[list[Accounting], list[Unplaced]]:
    """Split each metric's whole, and name what reached no line."""
    sites = [*costs.sites, Site(unresolved="no frame was recorded")]
    is_unresolved = np.array([bool(site.unresolved) for site in sites])
    withheld = lines.ids.get(WITHHELD, -2)
    # By (leaf site, the site that says why it is unresolved, or -1, or -2 if withheld).
    missed: dict[tuple[int, int], np.ndarray] = defaultdict(
        lambda: np.zeros(len(costs.metrics), np.int64)
    )
    for group in (group for group in costs.groups if not group.is_call):
        for stacks, values in group.chunks():
            keys = self_keys(group, stacks, lines.table, innermost)
            leaves = stacks.firsts() % len(sites)
            causes = np.where(is_unresolved[leaves], leaves, -1)
            if group.meaning == "stack":
                found = np.flatnonzero(is_unresolved[stacks.items])[::-1]
                causes[stacks.owners()[found]] = stacks.items[found]
            causes[keys == withheld] = -2
            for row in np.flatnonzero((keys < 0) | (keys == withheld)).tolist():
                missed[int(leaves[row]), int(causes[row])] += values[row]
    named: dict[tuple[str, str], np.ndarray] = {}
    key_of_site = np.full(len(sites), -1)
    ids: dict[tuple[str, str], int] = {}
    outside = np.zeros(len(costs.metrics), np.int64)
    for (leaf, cause), values in missed.items():
        site = sites[leaf]
        if cause == -1:
            outside += values
            reason = waiting_label(site) or OUTSIDE
        else:
            reason = sites[cause].unresolved if cause >= 0 else _WITHHELD_REASON
        key = (site.function or os.path.basename(site.module) or "[unknown]", reason)
        named[key] = named.get(key, 0) + values
        key_of_site[leaf] = ids.setdefault(key, len(ids))
    tasks = task_statistics(placed, key_of_site)
    unplaced = [Unplaced(*key, tuple(v.tolist()), tasks.get(ids[key])) for key, v in named.items()]
    lost = sum(named.values(), np.zeros_like(outside))
    columns = (costs.wholes() - lost).tolist(), outside.tolist(), (lost - outside).tolist()
    accounting = [Accounting(*row) for row in zip(*columns, strict=True)]
    return accounting, sorted(unplaced, key=lambda entry: entry.self, reverse=True)


def _unapplied_filters(placed: Placed, summary: Summary) -> Iterable[Problem]:
    if placed.facts.is_code:
        return
    if placed.filter.thread is not None and not summary.threads:
        yield Problem("it records no threads, so all of it is shown", severity="note")
    if (placed.filter.start, placed.filter.end) != (None, None) and summary.seconds is None:
        yield Problem("it records no times, so all of it is shown", severity="note")


def _distinct(column: np.ndarray) -> set[int]:
    """Return a column's values. Most rows repeat the one before, so those are dropped first."""
    return set(np.unique(column[changes(column)]).tolist())
