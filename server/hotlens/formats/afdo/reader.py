"""A sample profile as facts: counts on lines, with remarks on calls and inlined instances."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import cast

import numpy as np

from hotlens.formats.afdo.placing import Function, Placement
from hotlens.formats.afdo.profile import Profile, function_of, line_counts, reduce_by, summable
from hotlens.formats.afdo.tallies import Tally, exact
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Remark, Samples, Weights
from hotlens.model.frames import Frame, Site, SourceLine
from hotlens.model.metrics import AFDO, counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

_PROBES = "the profile is probe-based, and a probe's number names no line"
_CONTEXTS = "In a context-sensitive profile, a line's count includes its inlined callees' entries."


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
    calls = _Calls(profile, function, ids)
    placement = Placement(offsets, tops, lookup, is_md5=profile.traits.is_md5, calls=calls.direct)
    functions = [placement.functions.get(name) or Function(name) for name in names]
    tallies = calls.of(_placed(functions))
    placement.check_calls(calls.direct_in(tallies))

    facts = Facts(problems=[*profile.problems, *placement.problems], sources=placement.sources)
    keys = _add_samples(
        facts, functions, keys, counts, is_probe_based=profile.traits.is_probe_based
    )
    for site, sentence, label in _on_functions(profile, function, functions):
        facts.remarks.append(Remark(len(facts.frames), sentence, label))
        facts.frames.append(site)
    callees = list(calls.ids)
    for title, tally in zip(("Calls", "Inlined here, with total counts"), tallies, strict=True):
        _remark_on_calls(
            facts, keys, functions, title, tally.spelt(lambda id: placement.readable(callees[id]))
        )
    facts.problems.append(_contents(profile))
    if profile.traits.is_context_sensitive:
        facts.run.caveats.append(_CONTEXTS)
    return facts


class _Calls:
    """What lines call, and what was inlined there, by the key ``function << 16 | offset``."""

    def __init__(self, profile: Profile, function: np.ndarray, ids: dict[str, int]) -> None:
        self._profile, self._function, self._functions = profile, function, ids
        self._names = list(ids)
        #: Of the callees: the profile's names, and then those that are only called.
        self.ids: dict[str, int] = defaultdict(count(len(profile.names)).__next__)
        self.ids |= {name: id for id, name in enumerate(profile.names)}

    def of(self, is_wanted: np.ndarray) -> tuple[Tally, Tally]:
        """Return the calls and the inlined instances in some functions."""
        profile, function, ids = self._profile, self._function, self.ids
        lines, instances = profile.lines, profile.instances
        is_wanted = is_wanted[function] & (not profile.traits.is_probe_based)
        rows = np.flatnonzero(lines.has_targets)
        rows = rows[is_wanted[lines.instance[rows]]]
        sizes, callees, counts = [], [], []
        for targets in map(profile.targets, rows.tolist()):
            sizes.append(len(targets))
            for callee, n in targets:
                callees.append(ids[callee])
                counts.append(n)
        keys = (function[lines.instance[rows]] << 16 | lines.offset[rows]).repeat(
            np.array(sizes, np.int64)
        )
        calls = Tally(keys, np.array(callees, np.int64), exact(counts))
        rows = np.flatnonzero((instances.parent >= 0) & is_wanted[instances.parent])
        keys = function[instances.parent[rows]] << 16 | instances.offset[rows]
        return calls, Tally(keys, instances.name[rows], exact(instances.total[rows]))

    def direct(self, names: Collection[str]) -> dict[str, list[tuple[int, str]]]:
        is_wanted = np.zeros(len(self._names), bool)
        is_wanted[[self._functions[name] for name in names]] = True
        return self.direct_in(self.of(is_wanted))

    def direct_in(self, tallies: tuple[Tally, Tally]) -> dict[str, list[tuple[int, str]]]:
        keys, ids = Tally(*map(np.concatenate, zip(*tallies, strict=True))).sole_functions()
        found, callees = defaultdict(list), list(self.ids)
        for key, id in zip(keys.tolist(), ids.tolist(), strict=True):
            found[self._names[key >> 16]].append((key & 0xFFFF, callees[id]))
        return found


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
    if is_probe_based:
        facts.frames = [functions[key >> 16].lineless(_PROBES) for key in keys.tolist()]
    else:
        facts.frames = _sites(functions, keys)
    rows = np.arange(len(keys), dtype=np.int32)
    facts.stacks = Ragged.singles(rows)
    facts.samples = [Samples(stack=rows, weights=[Weights(AFDO, counts)], meaning="leaf")]
    return keys


def _sites(functions: list[Function], keys: np.ndarray) -> list[Frame]:
    """Return what ``Function.site`` does for each key, with no Python call for the usual ones."""
    ids, offsets = keys >> 16, keys & 0xFFFF
    columns = np.array([(f.file, f.name, f.line) for f in functions], object).reshape(-1, 3).T
    files, names, starts = (column[ids].tolist() for column in columns)
    lines = (columns[2].astype(np.int64)[ids] + offsets).tolist()
    sites: list[Frame] = list(map(Site, zip(map(SourceLine, files, lines, names, starts)), names))
    reach = np.array([its.plain_offsets() for its in functions], np.int64)
    rows = np.flatnonzero(offsets >= reach[ids])
    for row, key in zip(rows.tolist(), keys[rows].tolist(), strict=True):
        sites[row] = functions[key >> 16].site(key & 0xFFFF)
    return sites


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
    facts: Facts, keys: np.ndarray, functions: list[Function], title: str, texts: dict[int, str]
) -> None:
    """Most calling lines have a count, and so a frame; ``keys`` are those frames'."""
    wanted = np.array(list(texts), np.int64)
    frames = np.searchsorted(keys, wanted)
    frames[np.append(keys, -1)[frames] != wanted] = -1
    sites = cast(list[Site], facts.frames)
    for (key, text), frame in zip(texts.items(), frames.tolist(), strict=True):
        site = functions[key >> 16].site(key & 0xFFFF) if frame < 0 else sites[frame]
        if not site.unresolved:
            if frame < 0:
                frame = len(sites)
                sites.append(site)
            facts.remarks.append(Remark(frame, f"{title}: {text}."))


def _instances(
    profile: Profile, function: np.ndarray, functions: list[Function], is_placed: np.ndarray
) -> Iterator[tuple[int, str, int]]:
    """Yield each function with a sentence on its instances, and their total."""
    instances, totals = profile.instances, exact(profile.instances.total)
    own: dict[int, list[tuple[int, int]]] = defaultdict(list)
    rows = np.flatnonzero(is_placed & (instances.parent < 0))
    columns = function, instances.total, instances.head
    for id, total, head in zip(*(column[rows].tolist() for column in columns), strict=True):
        own[id].append((total, head))
    # A constructor's several symbols are one caller.
    firsts: dict[str, int] = {}
    named = np.array([firsts.setdefault(f.name, id) for id, f in enumerate(functions)], np.int64)
    is_inlined = is_placed & (instances.parent >= 0) & (totals != 0)
    inlined = Tally(function, named[function[instances.parent]], totals).where(is_inlined)
    callers = inlined.spelt([its.name for its in functions].__getitem__)
    sums = np.zeros(len(functions), totals.dtype)
    np.add.at(sums, function, totals)
    noun = "context" if profile.traits.is_context_sensitive else "record"
    for id in sorted({*own, *callers}):
        sentence = f"{functions[id].name}:"
        if its := own.get(id):
            total, head = map(sum, zip(*its, strict=True))
            sentence += f" total {total:,} and head count {head:,} in {counted(len(its), noun)}."
        if id in callers:
            sentence += f" Inlined, with total counts, into {callers[id]}."
        yield id, sentence, int(sums[id])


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
