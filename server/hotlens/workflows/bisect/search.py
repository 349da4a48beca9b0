"""Finding every minimal bad mix in few calls.

In a shuffled bad mix, the unit that ends the shortest bad prefix belongs to a minimal group. With
that unit held, the search is repeated in the prefix until the held units are bad by themselves.
Then the largest mixes that hold no known group are tried, and any bad one is searched in turn.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from hotlens.model.problems import HotlensError
from hotlens.workflows.bisect.evidence import DOUBT, Evidence, Judge, Mix

#: Looking for groups that share a unit costs a call for each way of breaking all known groups.
_MOST_REPAIRS = 32
_MOST_OVERLAPS = 12
_MOST_SKIPS_IN_A_ROW = 24
_MOST_FALSE_STARTS = 4
#: In a prefix this long, the last unit is not needed three times running by chance.
_LONG = 64


class Undecided(HotlensError):
    """The decider's verdicts allow no search."""


class Search:
    def __init__(
        self, judge: Judge, size: int, noise: float, seed: str, expect: Callable[[int], None]
    ) -> None:
        """``expect`` is told how many calls are left if no further culprit turns up."""
        self._generator = random.Random(seed)
        self.evidence = Evidence(judge, size, noise, self._generator)
        self.groups: list[Mix] = []
        self._expect = expect
        self._everything = frozenset(range(size))
        self._order = self._generator.sample(range(size), size)
        self._n_overlaps = 0
        self._n_wasted_guesses = 0

    @property
    def repaired(self) -> Mix:
        return self._everything.difference(*self.groups)

    def check_ends(self) -> None:
        """Make sure that the good profile is good and the bad one bad."""
        evidence, ends = self.evidence, (frozenset[int](), self._everything)
        self._announce(math.log2(len(self._everything)), 4)
        for mix, name, verdict in zip(ends, ("good", "bad"), evidence.sample(ends), strict=True):
            is_bad = name == "bad"
            # The expected answer needs no second opinion: the search would expose a wrong one.
            if verdict != is_bad and (verdict := evidence.test(mix)[0]) != is_bad:
                said = "skips" if verdict is None else "accepts" if is_bad else "rejects"
                raise Undecided(
                    f"the decider {said} the {name} profile; it must exit with 0 for the good one "
                    "and 1 for the bad one (if it is sometimes wrong, give --noise)"
                )
        self.assume_ends()

    def assume_ends(self) -> None:
        self.evidence.settle(frozenset(), False)
        self.evidence.settle(self._everything, True)

    def run(self) -> None:
        false_starts = 0
        while (mix := self._unexplained()) is not None:
            if group := self._group_in(mix):
                self.groups = [other for other in self.groups if not group <= other] + [group]
            elif (false_starts := false_starts + 1) > _MOST_FALSE_STARTS:
                raise Undecided(
                    "the decider's verdicts contradict each other; "
                    "if it is sometimes wrong, give --noise, or a larger one"
                )

    def confidence(self) -> float:
        """Return the chance that all the verdicts on which the answer rests are right."""
        smaller = {group - {unit} for group in self.groups for unit in group if len(group) > 1}
        mixes = {*self.groups, *smaller, *self._largest_without_groups(), self.repaired}
        return math.prod(1 - doubt for doubt in sorted(map(self.evidence.doubt, mixes)))

    def _unexplained(self) -> Mix | None:
        """Return a bad mix that holds no known group. The last one tried is the repaired one."""
        evidence, mixes = self.evidence, self._largest_without_groups()
        while mixes:
            self._announce(0, len(mixes) + (self.repaired not in mixes))
            width = evidence.judge.width
            batch, mixes = mixes[:width], mixes[width:]
            for mix, is_bad in zip(batch, evidence.decide(*batch), strict=True):
                if is_bad:
                    return mix
        self._announce(0, 1)
        # With nothing left switched this is the good profile, which has been checked.
        return self.repaired if self.repaired and evidence.test(self.repaired)[0] else None

    def _largest_without_groups(self) -> list[Mix]:
        repairs = {frozenset[int]()}
        for group in sorted(self.groups, key=len):
            grown = {r if r & group else r | {unit} for r in repairs for unit in group}
            repairs = {r for r in grown if not any(other < r for other in grown)}
            if len(repairs) > _MOST_REPAIRS or self._n_overlaps > _MOST_OVERLAPS:
                self.evidence.note("there are too many groups to look for all that overlap them")
                return []
        return [self._everything - repair for repair in sorted(repairs, key=sorted)]

    def _group_in(self, mix: Mix) -> Mix:
        """Return a minimal bad subset of a bad mix, or nothing if the verdicts were misleading."""
        evidence, held = self.evidence, frozenset[int]()
        rest = [unit for unit in self._order if unit in mix]
        n_lasts = 0
        while rest:
            last = rest[-1]
            unit, rest = self._next_member(mix, held, rest)
            # If the mix was called bad in error, each of its units in turn seems to be needed.
            n_lasts = n_lasts + 1 if unit == last else 0
            if n_lasts > 2 and len(rest) > _LONG:
                evidence.forget(held.union(rest, [unit]))
                break
            held |= {unit}
            evidence.suspects.add(unit)
            self._announce(0, 1 + (evidence.implied(mix - {unit}) is None))
            # An idle worker may as well try what will be asked next.
            also = [mix - {unit}] if evidence.judge.width > 1 else []
            if evidence.decide(held, *also)[0]:
                return self._trimmed(held)
        self._generator.shuffle(self._order)
        return frozenset()

    def _trimmed(self, group: Mix) -> Mix:
        """Drop any unit that a wrong verdict brought in."""
        # One wrong verdict would give a true culprit ever new partners, so overlaps get real calls.
        overlaps = any(group & other for other in self.groups)
        self._n_overlaps += overlaps
        check = self.evidence.test if overlaps else self.evidence.decide
        for unit in sorted(group):
            if len(group) > 1 and check(group - {unit})[0]:
                group -= {unit}
        return group

    def _next_member(self, mix: Mix, held: Mix, rest: list[int]) -> tuple[int, list[int]]:
        """Return a unit that ``held`` needs to be bad, and the units that may hold the others."""
        evidence, noise = self.evidence, self.evidence.noise
        chances, n_skips = self._prior(held, rest), 0
        while chances.max() < 1 - DOUBT:
            likely = np.flatnonzero(chances)
            self._announce(float(-(chances[likely] * np.log2(chances[likely])).sum()), 2)
            is_near = len(likely) <= (3 if held else 2)
            if is_near and (needed := self._guess(mix, [rest[at] for at in likely])) is not None:
                return needed, [unit for unit in rest[: likely[-1] + 1] if unit != needed]
            cuts = _quantiles(chances, evidence.judge.width)
            verdicts = evidence.sample([held.union(rest[:cut]) for cut in cuts])
            for cut, is_bad in zip(cuts, verdicts, strict=True):
                if is_bad is not None:
                    chances = _updated(chances, cut, 1 - noise if is_bad else noise)
            n_skips = n_skips + 1 if all(verdict is None for verdict in verdicts) else 0
            if n_skips > _MOST_SKIPS_IN_A_ROW:
                raise Undecided(f"the decider skipped {n_skips} mixes in a row; see why it does")
            if n_skips:
                self._shuffle_equals(rest, chances, cuts[0])
        at = int(chances.argmax())
        return rest[at], rest[:at]

    def _prior(self, held: Mix, rest: list[int]) -> np.ndarray:
        """Return each unit's chance to end the shortest bad prefix, given what is settled."""

        def implied(at: int) -> bool | None:
            return self.evidence.implied(held.union(rest[: at + 1]))

        places = range(len(rest) - 1)
        low = bisect_left(places, True, key=lambda at: implied(at) is not False)
        high = bisect_left(places, True, low, key=lambda at: implied(at) is True)
        chances = np.zeros(len(rest))
        chances[low : high + 1] = 1 / (high + 1 - low)
        return chances

    def _guess(self, mix: Mix, units: list[int]) -> int | None:
        """Choose among the last units by leaving each out of the mix, a call due anyway.

        That tells nothing if the mix holds further groups, so it stops after two failures.
        """
        evidence = self.evidence
        if evidence.noise or evidence.judge.width > 1 or self._n_wasted_guesses >= 2:
            return None
        for unit in units:
            if evidence.decide(mix - {unit})[0] is False:
                return unit
        self._n_wasted_guesses += 1
        return None

    def _shuffle_equals(self, rest: list[int], chances: np.ndarray, cut: int) -> None:
        """Get round a skip by reordering the units near it that no verdict has told apart."""
        edges = [0, *(np.flatnonzero(np.diff(chances)) + 1).tolist(), len(rest)]
        at = bisect_left(edges, cut)
        low, high = edges[at - 1], edges[at]
        rest[low:high] = self._generator.sample(rest[low:high], high - low)

    def _announce(self, bits: float, n_checks: int) -> None:
        noise = self.evidence.noise
        lost = -sum(p * math.log2(p) for p in (noise, 1 - noise) if p)
        width = self.evidence.judge.width
        per_call = (1 - lost) * math.log2(width + 1) / width
        self._expect(math.ceil(bits / per_call - 1e-9) + n_checks * self.evidence.lead)


def _quantiles(chances: np.ndarray, count: int) -> list[int]:
    """Return the lengths of up to ``count`` prefixes that split the chances most evenly."""
    below = np.cumsum(chances)[:-1]
    likely = np.flatnonzero(chances)
    below = below[likely[0] : likely[-1]]
    shares = (share / (count + 1) for share in range(1, count + 1))
    return sorted({int(likely[0] + np.abs(below - share).argmin()) + 1 for share in shares})


def _updated(chances: np.ndarray, cut: int, inside: float) -> np.ndarray:
    """Apply Bayes' rule, given the verdict's likelihood if the unit lies within the prefix."""
    updated = np.append(chances[:cut] * inside, chances[cut:] * (1 - inside))
    # Verdicts of one batch may contradict each other; the shorter prefix's then stands.
    return np.asarray(updated / updated.sum()) if updated.any() else chances
