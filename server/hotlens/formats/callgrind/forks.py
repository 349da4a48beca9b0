"""The costs that a forked process inherits.

valgrind's counters are copied with the process, so a child's file repeats all that its parent did
before the fork. The file has no order of events. In the functions that lead to the fork, the lines
up to that call came before it; the calls on those lines pass that on to their callees.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from hotlens.formats.callgrind.parser import Function, Part, Place

_FORK = re.compile(r"(?:__libc_|__|_)?[fF]ork(?:@.*)?")
#: Shares are passed on through this many levels of calls.
_ROUNDS = 200


def is_forked(part: Part) -> bool:
    """Tell by glibc's lines for the child's side of a fork or, without those, by any fork."""
    files = {place.file for place in part.own.places}
    if any(file.endswith("posix/fork.c") for file in files):
        return any(file.endswith("nptl/fork.h") for file in files)
    return any(_FORK.fullmatch(f.name) for f in {place.function for place in part.own.places})


def drop_inherited(child: Part, parents: Sequence[Part]) -> None:
    """Take the inherited costs out of a child's rows. ``parents`` have the same events."""
    own, calls = child.table(child.own), child.table(child.calls)
    functions = [place.function for place in child.own.places + child.calls.places]
    number = {f: n for n, f in enumerate(dict.fromkeys(functions + child.calls.callees))}
    owner, caller = np.split(np.array([number[f] for f in functions], int), [len(own)])
    callee = np.array([number[f] for f in child.calls.callees], int)
    most_own = _capped(child.own.places, own, [(p.own.places, p.table(p.own)) for p in parents])
    most_calls = _capped(child.edges(), calls, [(p.edges(), p.table(p.calls)) for p in parents])
    before = _lines_before(child)
    leads = np.array([function in before for function in number])[:, None]

    def sums(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(keys, column, len(number)) for column in values.T], axis=1)

    def early(places: list[Place]) -> np.ndarray:
        lines = (before.get(place.function, {}).get(place.file, ()) for place in places)
        return np.array([p.line in its for p, its in zip(places, lines, strict=True)])[:, None]

    received, is_early_call = sums(callee, calls), early(child.calls.places)
    # With no caller to tell, a function came first if the parent has all of its costs.
    share = np.where(received > 0, 1.0, sums(owner, own - most_own) < 0.5)
    for _ in range(_ROUNDS):
        of_calls = np.where(leads[caller], is_early_call, share[caller]) * calls
        of_calls = np.minimum(of_calls, most_calls)
        last, share = (
            share,
            np.where(received > 0, sums(callee, of_calls) / received.clip(1), share),
        )
        if np.array_equal(last, share):
            break
    of_own = np.where(leads[owner], early(child.own.places), share[owner]) * own
    of_own = np.minimum(of_own, most_own)
    # A call that leads to the fork went on after it, and loses what was taken out below it.
    below = sums(owner, of_own)
    for _ in range(min(len(before), _ROUNDS)):
        share = ((below + sums(caller, of_calls)) / received.clip(1)).clip(max=1)
        of_calls = np.where(leads[callee], share[callee] * calls, of_calls)
    own -= np.rint(of_own).astype(np.int64)
    calls -= np.rint(of_calls).astype(np.int64)


def _lines_before(part: Part) -> dict[Function, dict[str, range]]:
    """Return the functions that lead to a fork, each with its lines up to that call, by file."""
    sites: dict[Function, list[Place]] = defaultdict(list)
    for site, callee in part.edges():
        sites[callee].append(site)
    entries = {(p.function, p.file): p.line for p in reversed(part.own.places)}
    pending = [function for function in sites if _FORK.fullmatch(function.name)]
    before: dict[Function, dict[str, range]] = {function: {} for function in pending}
    for function in pending:
        for site in sites.get(function, ()):
            pending += [site.function] * (site.function not in before)
            lines = before.setdefault(site.function, {})
            stop = min(site.line + 1, lines[site.file].stop if site.file in lines else 1 << 62)
            lines[site.file] = range(
                min(entries.get((site.function, site.file), 0), site.line), stop
            )
    return before


def _capped(
    keys: Sequence[Hashable], costs: np.ndarray, theirs: list[tuple[Sequence[Hashable], np.ndarray]]
) -> np.ndarray:
    """Return, per row, as much of its cost as the parent has at the same place."""
    number = {key: n for n, key in enumerate(dict.fromkeys(keys))}
    rows = np.array([number[key] for key in keys], int)
    mine, limit = np.zeros((2, len(number) + 1, costs.shape[1]))
    np.add.at(mine, rows, costs)
    for its_keys, its_costs in theirs:
        np.add.at(limit, np.array([number.get(key, -1) for key in its_keys], int), its_costs)
    return np.asarray(costs * (limit / mine.clip(1)).clip(0, 1)[rows])
