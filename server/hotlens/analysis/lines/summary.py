"""A recording's lines, functions and accounts."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.activity import waiting_in
from hotlens.analysis.attribution import attribute, self_keys
from hotlens.analysis.calls.findings import call_findings
from hotlens.analysis.costs import Costs, Group
from hotlens.analysis.gpu.findings import gpu_findings
from hotlens.analysis.lines.waiting import no_work
from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.findings import task_findings
from hotlens.analysis.tasks.statistics import task_statistics
from hotlens.model.answers import (
    Accounting,
    Definition,
    FileCosts,
    FunctionCost,
    Holding,
    LineCost,
    NoWork,
    Summary,
    Unplaced,
)
from hotlens.model.columns import Ragged, changes, distinct, distinct_pairs
from hotlens.model.facts import Facts
from hotlens.model.findings import Benchmarked, Finding, RecordedRemark, WaitingOfLine
from hotlens.model.placement import WITHHELD
from hotlens.model.questions import Summarise
from hotlens.model.spans import Tasks, TimedCalls, TracedCalls

#: In place of the site that says why a stack reached no line.
_OUTSIDE, _WITHHELD = -1, -2
_LINE_ZERO = "the compiler gave its instructions no line"
_MOSTLY_WORK = 0.95


def summarise(selected: SelectedFacts, question: Summarise) -> Summary:
    recorded = selected.recorded
    files: dict[str, FileCosts] = defaultdict(FileCosts)
    lost_by_line, lost = no_work(selected)
    _add_lines(files, selected, lost_by_line)
    _add_definitions(files, selected)
    for analyse in (_remarks, task_findings, gpu_findings, call_findings):
        for file, finding in analyse(selected):
            files[file].findings.append(finding)
    files.pop(WITHHELD.file, None)
    accounting, unplaced = _account(selected)
    columns = [part.thread for part in (*recorded.samples, recorded.spans) if part]
    # Most rows repeat the one before, so those are dropped first.
    threads = {t for c in columns if c is not None for t in distinct(c[changes(c)]).tolist()}
    return Summary(
        metrics=selected.costs.metrics,
        accounting=accounting,
        files=dict(files),
        functions=_functions(selected),
        unplaced=unplaced,
        problems=recorded.problems,
        run=recorded.run,
        threads=sorted(threads),
        seconds=(times[1] - times[0]) / 1e9 if (times := recorded.extent()) else None,
        known_files=sorted(set(selected.placement.files.mapped.values())),
        holds=_holdings(recorded),
        no_work=lost,
        filter_notes=list(selected.notes),
    )


def _holdings(facts: Facts) -> frozenset[Holding]:
    held: dict[Holding, object] = {
        "tasks": isinstance(facts.spans, Tasks),
        "calls": isinstance(facts.spans, TracedCalls),
        "timings": isinstance(facts.spans, TimedCalls),
        "gpu run": facts.gpu,
        "kernels": any(code.kind != "function" for code in facts.codes),
        "log": facts.log,
        "listing": facts.is_listing,
    }
    return frozenset(name for name, is_held in held.items() if is_held)


def _remarks(selected: SelectedFacts) -> Iterator[tuple[str, Finding]]:
    remarks, placement = selected.facts.remarks, selected.placement
    keys = (
        placement.lines.firsts()[[remark.frame for remark in remarks]].tolist() if remarks else []
    )
    for remark, key in zip(remarks, keys, strict=True):
        if key > 0:
            file, line = placement.places[key]
            if remark.benchmark:
                yield file, Benchmarked(line, *remark.benchmark)
            else:
                yield file, RecordedRemark(line, remark.sentence, remark.label, remark.severity)


def _instructions(selected: SelectedFacts, table: Ragged) -> list[int]:
    """Return, per key, the instructions for which it is the innermost."""
    size = len(selected.placement.places) + 1  # The last takes the key -1.
    counts = np.bincount(table.firsts() % size, selected.instructions, size)
    return counts[:-1].astype(np.int64).tolist()  # type: ignore[no-any-return]


def _add_lines(
    files: dict[str, FileCosts], selected: SelectedFacts, lost: dict[int, NoWork]
) -> None:
    placement, costs = selected.placement, selected.costs
    innermost, size = placement.innermost(placement.lines), len(placement.places)
    instructions, tasks = (
        _instructions(selected, placement.lines),
        task_statistics(selected, innermost),
    )
    copies = selected.lasting.get(memo := (_copies, selected.facts.excluded_codes))
    copies = cast(list[int], copies or selected.lasting.setdefault(memo, _copies(selected)))
    attribution = attribute(costs, placement.lines, innermost, size)
    has_code = (np.array(copies) > 0) & bool(costs.metrics)
    for key, own, total in attribution.rows(has_code):
        file, line = placement.places[key]
        cost = LineCost(own, total, instructions[key], tasks.get(key), copies[key])
        if key in lost:
            cost = replace(cost, no_work=lost[key])
            files[file].findings += _waiting_of(line, cost)
        files[file].lines[line] = cost


def _waiting_of(line: int, cost: LineCost) -> list[Finding]:
    """Speak of the first metric that the line has, if much of it is no work."""
    assert cost.no_work
    at = next(at for at in range(len(cost.self)) if cost.work(at) != cost.self[at])
    if cost.work(at) > _MOSTLY_WORK * cost.self[at]:
        return []
    return [WaitingOfLine(line, cost.work(at), cost.no_work.waiting[at], cost.no_work.runtime[at])]


def _copies(selected: SelectedFacts) -> list[int]:
    """Return, per key, how many codes hold instructions of it."""
    placement, origins = selected.placement, np.flatnonzero(selected.instructions)
    lines = placement.lines.take(origins)
    holders = distinct_pairs(lines.items, placement.code[origins][lines.owners()])[0]
    return np.bincount(holders, minlength=len(placement.places)).tolist()  # type: ignore[no-any-return]


def _add_definitions(files: dict[str, FileCosts], selected: SelectedFacts) -> None:
    placement = selected.placement
    table = Ragged(placement.lines.starts, placement.definitions)
    instructions, innermost = _instructions(selected, table), placement.innermost(table)
    for key, own, total in attribute(selected.costs, table, innermost, len(instructions)).rows():
        file, line = placement.places[key]
        definition = Definition(placement.names[key], line, own, total, instructions[key])
        files[file].definitions.append(definition)


def _functions(selected: SelectedFacts) -> list[FunctionCost]:
    """Return the functions, hottest first."""
    costs, functions = selected.costs, selected.placement.functions
    keys = Ragged.singles(selected.placement.function), selected.placement.function
    attribution = attribute(costs, *keys, len(functions))
    for group in costs.groups:
        if group.meaning == "leaf" and (group.stacks.lengths() > 1).any():
            # Lines have no totals here, but the stacks still say which functions were running.
            as_stacks = Costs(
                costs.n_sites, costs.metrics, [Group(group.stacks, group.values, "stack")]
            )
            columns = np.flatnonzero(group.values.any(axis=0))
            attribution.total[:, columns] = attribute(as_stacks, *keys, len(functions)).total[
                :, columns
            ]
            attribution.has_total[:, columns] = True
    found = [
        replace(functions[key], self=own, total=total) for key, own, total in attribution.rows()
    ]
    return sorted(found, key=lambda f: (f.self, [t or 0 for t in f.total]), reverse=True)


def _account(selected: SelectedFacts) -> tuple[list[Accounting], list[Unplaced]]:
    """Split each metric's whole, and name what reached no line."""
    wholes, key_of_site = selected.wholes, np.full(selected.costs.n_sites, -1)
    keys: dict[Unplaced, int] = {}
    known = cast(dict[int, Unplaced], selected.lasting.setdefault(Unplaced, {}))
    parts = []
    for pairs, values in _missed(selected):
        entries = [
            known.get(p) or known.setdefault(p, _unplaced(selected, p)) for p in pairs.tolist()
        ]
        key_of_site[pairs >> 32] = found = [keys.setdefault(entry, len(keys)) for entry in entries]
        parts.append((np.array(found, np.int64), values))
    sums = np.zeros((len(keys), len(wholes)), np.int64)
    for part in parts:
        np.add.at(sums, *part)
    tasks = task_statistics(selected, key_of_site)
    unplaced = [
        replace(entry, self=tuple(values), tasks=tasks.get(key))
        for (entry, key), values in zip(keys.items(), sums.tolist(), strict=True)
    ]
    lost = sums.sum(axis=0)
    outside = sums[np.array([entry.reason == "outside" for entry in keys], bool)].sum(axis=0)
    columns = (wholes - lost).tolist(), outside.tolist(), (lost - outside).tolist()
    return list(map(Accounting, *columns)), sorted(unplaced, key=lambda e: e.self, reverse=True)


def _unplaced(selected: SelectedFacts, pair: int) -> Unplaced:
    site, cause = selected.site(pair >> 32), (pair & 0xFFFFFFFF) + _WITHHELD
    name = site.function or os.path.basename(site.module) or "[unknown]"
    if cause == _OUTSIDE:
        lineless = {each.file for each in site.lines if not each.line} if site.code >= 0 else ()
        is_own = not selected.placement.files.mapped.keys().isdisjoint(lineless)
        return Unplaced(name, "outside", _LINE_ZERO * is_own, (), waiting=waiting_in(site))
    if cause == _WITHHELD:
        return Unplaced(name, "withheld", "", ())
    return Unplaced(name, "unresolved", selected.site(cause).unresolved, ())


def _missed(selected: SelectedFacts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Of stacks that reach no line, yield leaf and cause as one number each, and their costs."""
    placement, costs = selected.placement, selected.costs
    innermost = placement.innermost(placement.lines)
    takes_key_0 = placement.lines.firsts() == 0
    for group in (group for group in costs.groups if not group.is_call):
        for stacks, values in group.chunks():
            keys = self_keys(group, stacks, placement.lines, innermost)
            leaves = stacks.firsts().astype(np.int64) % costs.n_sites
            causes = np.where(placement.is_unresolved[leaves], leaves, _OUTSIDE)
            if group.meaning == "stack":
                found = np.flatnonzero(placement.is_unresolved[stacks.items])[::-1]
                causes[stacks.owners()[found]] = stacks.items[found]
            # A frame that takes the key 0 is withheld, or else a gap, which has its own reason.
            takers, found = leaves.copy(), np.flatnonzero(takes_key_0[stacks.items])[::-1]
            takers[stacks.owners()[found]] = stacks.items[found]
            is_gap = placement.is_unresolved[takers]
            causes[keys == 0] = np.where(is_gap, takers, _WITHHELD)[keys == 0]
            pairs = (leaves << 32 | causes - _WITHHELD)[keys <= 0]
            pairs, which = np.unique(pairs, return_inverse=True)
            sums = np.zeros((len(pairs), len(costs.metrics)), np.int64)
            np.add.at(sums, which, values[keys <= 0])
            yield pairs, sums
