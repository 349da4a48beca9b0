"""A sample profile as facts: counts on lines, with remarks on calls and inlined instances."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import cast

import numpy as np

from hotlens.formats.afdo.placing import Function, Placement
from hotlens.formats.afdo.profile import Profile, function_of, line_counts, reduce_by, summable
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Remark, Samples, Weights
from hotlens.model.frames import Site
from hotlens.model.metrics import AFDO, counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

_PROBES = "the profile is probe-based, and a probe's number names no line"
_CONTEXTS = "In a context-sensitive profile, a line's count includes its inlined callees' entries."
_LISTED = 8

#: By function and offset, the counts of other functions.
_ByLine = defaultdict[tuple[int, int], dict[str, int]]


def facts_of(profile: Profile, lookup: Lookup) -> Facts:
    ids: dict[str, int] = {}
    of_name = np.array([ids.setdefault(function_of(n), len(ids)) for n in profile.names], np.int64)
    function = of_name[profile.instances.name]
    names, is_top = list(ids), profile.instances.parent < 0
    if profile.traits.is_probe_based:
        keys, counts = reduce_by(
            np.add, function[is_top] << 16, summable(profile.instances.total[is_top])
        )
    else:
        keys, counts = line_counts(profile, function)
    offsets = _Offsets(ids, keys[:0] if profile.traits.is_probe_based else keys, function)
    tops = [names[id] for id in np.unique(function[is_top]).tolist()]
    placement = Placement(offsets, tops, lookup, is_md5=profile.traits.is_md5)
    functions = [placement.functions.get(name) or Function(name) for name in names]

    is_placed = _placed(functions)[function] & (not profile.traits.is_probe_based)
    calls = {
        "Calls": _calls(profile, function, is_placed),
        "Inlined here, with total counts": _inlined(profile, function, is_placed),
    }
    callees: dict[str, dict[int, dict[str, int]]] = defaultdict(dict)
    for by_line in calls.values():
        for (id, offset), its in by_line.items():
            known = callees[names[id]].get(offset)
            callees[names[id]][offset] = known | its if known else its
    placement.check_calls(callees)

    facts = Facts(problems=[*profile.problems, *placement.problems], sources=placement.sources)
    keys = _add_samples(
        facts, functions, keys, counts, is_probe_based=profile.traits.is_probe_based
    )
    for site, sentence, label in _on_functions(profile, function, functions):
        facts.remarks.append(Remark(len(facts.frames), sentence, label))
        facts.frames.append(site)
    for title, by_line in calls.items():
        _remark_on_calls(facts, keys, functions, title, by_line, placement.readable)
    facts.problems.append(_contents(profile))
    if profile.traits.is_context_sensitive:
        facts.run.caveats.append(_CONTEXTS)
    return facts


def spell_counts(counts: Mapping[str, int], readable: Callable[[str], str]) -> str:
    """List the largest of some functions' counts."""
    if len(counts) == 1:
        ((name, count),) = counts.items()
        return f"{readable(name)}: {count:,}"
    ranked = sorted(counts.items(), key=itemgetter(1), reverse=True)[:_LISTED]
    listed = [f"{readable(name)}: {count:,}" for name, count in ranked]
    more = [f"and {len(counts) - _LISTED:,} more"] if len(counts) > _LISTED else []
    return "; ".join(listed + more)


class _Offsets(Mapping[str, list[int]]):
    """Each function's line offsets. Most are never asked for, since it is not in the workspace."""

    def __init__(self, ids: dict[str, int], keys: np.ndarray, used: np.ndarray) -> None:
        is_used = np.bincount(used, minlength=len(ids)).tolist()
        self._ids = {name: id for name, id in ids.items() if is_used[id]}
        self._offsets = Ragged(np.searchsorted(keys >> 16, np.arange(len(ids) + 1)), keys & 0xFFFF)

    def __getitem__(self, name: str) -> list[int]:
        return self._offsets.row(self._ids[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


def _add_samples(
    facts: Facts,
    functions: list[Function],
    keys: np.ndarray,
    counts: np.ndarray,
    *,
    is_probe_based: bool,
) -> np.ndarray:
    """Return the key of each frame."""
    keys, counts = keys[counts > 0], counts[counts > 0]
    # A function without a place needs only one frame.
    keys, counts = reduce_by(
        np.add, np.where(_placed(functions)[keys >> 16], keys, keys >> 16 << 16), counts
    )
    facts.frames = [
        functions[key >> 16].lineless(_PROBES)
        if is_probe_based
        else functions[key >> 16].site(key & 0xFFFF)
        for key in keys.tolist()
    ]
    rows = np.arange(len(keys), dtype=np.int32)
    facts.stacks = Ragged.singles(rows)
    facts.samples = [Samples(stack=rows, weights=[Weights(AFDO, counts)], meaning="leaf")]
    return keys


def _on_functions(
    profile: Profile, function: np.ndarray, functions: list[Function]
) -> Iterator[tuple[Site, str, str]]:
    """Yield a place, a sentence and a label."""
    is_placed = _placed(functions)[function]
    for id, sentence, total in _instances(profile, function, functions, is_placed):
        site = functions[id].at(functions[id].line)
        if profile.traits.is_probe_based:
            yield site, f"{sentence} It has no line counts: {_PROBES}.", f"count {total:,} in total"
        else:
            yield site, sentence, ""


def _remark_on_calls(
    facts: Facts,
    keys: np.ndarray,
    functions: list[Function],
    title: str,
    by_line: _ByLine,
    readable: Callable[[str], str],
) -> None:
    """Most calling lines have a count, and so a frame; ``keys`` are those frames'."""
    wanted = np.array([id << 16 | offset for id, offset in by_line], np.int64)
    frames = np.searchsorted(keys, wanted)
    frames[np.append(keys, -1)[frames] != wanted] = -1
    for ((id, offset), counts), frame in zip(by_line.items(), frames.tolist(), strict=True):
        site = functions[id].site(offset) if frame < 0 else cast(Site, facts.frames[frame])
        counts = {name: n for name, n in counts.items() if n} if 0 in counts.values() else counts
        if counts and not site.unresolved:
            if frame < 0:
                frame = len(facts.frames)
                facts.frames.append(site)
            facts.remarks.append(Remark(frame, f"{title}: {spell_counts(counts, readable)}."))


def _instances(
    profile: Profile, function: np.ndarray, functions: list[Function], is_placed: np.ndarray
) -> Iterator[tuple[int, str, int]]:
    """Yield each function with a sentence on its instances, and their total."""
    instances, rows = profile.instances, np.flatnonzero(is_placed)
    own: dict[int, list[tuple[int, int]]] = defaultdict(list)
    callers: dict[int, Counter[str]] = defaultdict(Counter)
    columns = (
        function,
        instances.parent,
        function[instances.parent],
        instances.total,
        instances.head,
    )
    for id, parent, caller, total, head in zip(*(c[rows].tolist() for c in columns), strict=True):
        if parent < 0:
            own[id].append((total, head))
        elif total:
            callers[id][functions[caller].name] += total
    noun = "context" if profile.traits.is_context_sensitive else "record"
    for id in sorted({*own, *callers}):
        total, head = (sum(its[column] for its in own[id]) for column in (0, 1))
        sentences = [f"{functions[id].name}:"]
        if own[id]:
            sentences.append(
                f"total {total:,} and head count {head:,} in {counted(len(own[id]), noun)}."
            )
        if callers[id]:
            sentences.append(f"Inlined, with total counts, into {spell_counts(callers[id], str)}.")
        yield id, " ".join(sentences), total + callers[id].total()


def _calls(profile: Profile, function: np.ndarray, is_placed: np.ndarray) -> _ByLine:
    lines, found = profile.lines, _ByLine(dict)
    rows = np.flatnonzero(lines.has_targets)
    rows = rows[is_placed[lines.instance[rows]]]
    columns = rows, function[lines.instance[rows]], lines.offset[rows]
    for row, id, offset in zip(*(column.tolist() for column in columns), strict=True):
        for target, count in profile.targets(row):
            counts = found[id, offset]
            counts[target] = counts.get(target, 0) + count
    return found


def _inlined(profile: Profile, function: np.ndarray, is_placed: np.ndarray) -> _ByLine:
    instances, found = profile.instances, _ByLine(dict)
    rows = np.flatnonzero((instances.parent >= 0) & is_placed[instances.parent])
    columns = function[instances.parent], instances.offset, instances.name, instances.total
    for id, offset, name, total in zip(*(c[rows].tolist() for c in columns), strict=True):
        counts, callee = found[id, offset], profile.names[name]
        counts[callee] = counts.get(callee, 0) + total
    return found


def _placed(functions: list[Function]) -> np.ndarray:
    return np.array([bool(its.file) and not its.unresolved for its in functions], bool)


def _contents(profile: Profile) -> Problem:
    """State the figures that ``llvm-profdata`` gives, since the lines' total is another."""
    samples = summable(profile.lines.samples)
    n_functions = len(np.unique(profile.instances.name[profile.instances.parent < 0]))
    noun = "context" if profile.traits.is_context_sensitive else "top-level function"
    how = (
        f"only the functions' totals are shown, as {_PROBES}"
        if profile.traits.is_probe_based
        else "of one line's records in one instance, the largest counts"
    )
    cause = (
        f"it has {counted(n_functions, noun)} and {counted(len(samples), 'line record')}, "
        f"whose counts add up to {int(samples.sum()):,}"
    )
    return Problem(cause, how, "note")
