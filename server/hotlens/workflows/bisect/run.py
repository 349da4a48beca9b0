"""A whole bisection, from two profiles and a decider to the result."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hotlens.formats.afdo.records import Line, Record, counts_by_line
from hotlens.formats.afdo.result import (
    VERSION,
    Counts,
    Culprit,
    Groups,
    LineCounts,
    Part,
    Result,
    Totals,
)
from hotlens.index.contents import stored_digest
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.workflows.bisect.calls import Calls
from hotlens.workflows.bisect.evidence import Mix
from hotlens.workflows.bisect.mixing import SYMBOL_LIST, Pair
from hotlens.workflows.bisect.runners import ClusterRunner, LocalRunner, Runner
from hotlens.workflows.bisect.search import Search, Undecided
from hotlens.workflows.bisect.state import Inputs, State
from hotlens.workspace.dask import dask_client


@dataclass(frozen=True, kw_only=True)
class Options:
    """Named after the command's options."""

    good_prof: Path
    bad_prof: Path
    external_decider: str
    state_file: Path
    no_resume: bool
    decider_changed: bool
    remove_state_on_completion: bool
    no_save_problem_decider: bool
    seed: float | None
    noise: float
    lines: bool
    jobs: int | None
    scheduler: str | None


@contextmanager
def bisection(options: Options, tell: Callable[[str], None]) -> Iterator["Bisection"]:
    """Check the inputs and open the state, which is put away only if the block ends well."""
    decider = _find_decider(options.external_decider)
    pair = Pair(options.good_prof, options.bad_prof)
    if not pair.units:
        raise HotlensError("the two profiles hold the same records, so there is nothing to bisect")
    with _runner(options, decider, pair.suffix) as runner:
        state = _open_state(options, decider)
        if state.n_resumed:
            tell(f"resuming from {state.path}, after {counted(state.n_resumed, 'call')}")
        yield Bisection(options, pair, state, runner, tell)
    state.remove() if options.remove_state_on_completion else state.complete()


@dataclass
class Bisection:
    options: Options
    pair: Pair
    state: State
    runner: Runner
    tell: Callable[[str], None]

    def find(self) -> Result:
        pair, units = self.pair, self.pair.units
        search = self._search(
            "", "function", len(units), lambda mix: pair.candidate({units[u] for u in mix}, {})
        )
        try:
            search.check_ends()
        except Undecided:  # Once the cause is mended, these verdicts must not be replayed.
            self.state.remove()
            raise
        self._run(search)
        groups = sorted(sorted(units[unit] for unit in group) for group in search.groups)
        result = self._result(groups)
        result.repaired_is_good = search.evidence.is_vouched_for(search.repaired)
        result.notes, confidence = search.evidence.notes, search.confidence()
        for group in groups if self.options.lines else ():
            confidence *= self._find_parts(group, result)
        result.confidence = round(confidence, 6) if self.options.noise else None
        result.decider_calls = self.state.n_calls
        return result

    def repaired_profile(self, result: Result) -> bytes:
        """Return the bad profile with the good one's records for all culprits."""
        return self.pair.candidate(set(self.pair.units) - {c.name for c in result.culprits}, {})

    def _find_parts(self, group: list[str], result: Result) -> float:
        """Add the parts that matter in a group to the result, and return the confidence."""
        pair, names = self.pair, [name for name in group if name != SYMBOL_LIST]
        parts: list[Part] = [part for name in names for part in pair.parts(name)]

        def candidate(mix: Mix) -> bytes:
            switched = {parts[unit] for unit in mix}
            return pair.candidate(group, {n: pair.mixed_record(n, switched) for n in names})

        if not parts:
            return 1.0
        self.tell(f"looking inside {' + '.join(names)}")
        search = self._search(repr(group), "part", len(parts), candidate)
        search.assume_ends()
        self._run(search)
        result.parts += [[parts[u] for u in found] for found in sorted(map(sorted, search.groups))]
        result.notes += [note for note in search.evidence.notes if note not in result.notes]
        return search.confidence()

    def _search(
        self, subject: str, noun: str, size: int, candidate: Callable[[Mix], bytes]
    ) -> Search:
        kept = None if self.options.no_save_problem_decider else self.pair.suffix
        calls = Calls(self.state, self.runner, subject, noun, size, candidate, kept, self.tell)
        return Search(calls, size, self.options.noise, f"{self.state.seed} {subject}", calls.expect)

    def _run(self, search: Search) -> None:
        try:
            search.run()
        except Undecided:
            self.state.drop_last_skips()
            raise

    def _result(self, groups: list[list[str]]) -> Result:
        good, bad = self.pair.good, self.pair.bad
        good_only = good.ranges.keys() - bad.ranges.keys()
        bad_only = bad.ranges.keys() - good.ranges.keys()
        names = sorted({name for group in groups for name in group})
        return Result(
            seed=self.state.seed,
            bisect_results=Groups(
                [group[0] for group in groups if len(group) == 1],
                [group for group in groups if len(group) > 1],
            ),
            # All minimal groups are known, so these two questions need no calls.
            good_only_functions=all(good_only.intersection(group) for group in groups),
            bad_only_functions=any(bad_only.issuperset(group) for group in groups),
            version=VERSION,
            is_probe_based=self.pair.traits.is_probe_based,
            culprits=[_culprit(name, good.tree(name), bad.tree(name)) for name in names],
        )


def _culprit(name: str, good: Record | None, bad: Record | None) -> Culprit:
    sides = counts_by_line(name, good), counts_by_line(name, bad)

    def counts(side: int, place: tuple[str, int]) -> Counts:
        line = sides[side].get(place, Line())
        return Counts(line.count, line.targets)

    places = sorted({*sides[0], *sides[1]})
    return Culprit(
        name,
        Totals(good.total, good.head) if good else None,
        Totals(bad.total, bad.head) if bad else None,
        [LineCounts(*place, counts(0, place), counts(1, place)) for place in places],
    )


def _find_decider(spelt: str) -> str:
    if found := shutil.which(os.path.abspath(spelt)) or shutil.which(spelt):
        return os.path.abspath(found)
    if os.path.isfile(spelt):
        raise HotlensError(f"the decider {spelt} is not executable; run chmod +x on it")
    raise HotlensError(f"the decider {spelt} does not exist; name one program, with no arguments")


@contextmanager
def _runner(options: Options, decider: str, suffix: str) -> Iterator[Runner]:
    if options.scheduler:
        with dask_client(options.scheduler) as client:
            yield ClusterRunner(client, decider, suffix, options.jobs)
    else:
        yield LocalRunner(decider, suffix, options.jobs or 1)


def _open_state(options: Options, decider: str) -> State:
    files = options.good_prof, options.bad_prof, Path(decider)
    inputs = Inputs(*(stored_digest(file).hex() for file in files))
    path = options.state_file
    if options.no_resume or not path.exists():
        return State.fresh(path, inputs, time.time() if options.seed is None else options.seed)
    return State.resumed(path, inputs, accepts_other_decider=options.decider_changed)
