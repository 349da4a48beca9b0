"""The search alone, against judges whose culprits are known."""

import random
import statistics

import pytest

from benchmarks.bisection import CASES
from hotlens.workflows.bisect.search import Search, Undecided


class Judge:
    def __init__(self, verdict, width):
        self.verdict, self.width, self.n_calls = verdict, width, 0

    def judge(self, mixes):
        self.n_calls += len(mixes)
        return list(map(self.verdict, mixes))


def search(verdict, size, seed, noise=0.0, width=1):
    judge = Judge(verdict, width)
    found = Search(judge, size, noise, str(seed), lambda n_left: None)
    found.check_ends()
    found.run()
    return found, judge.n_calls


def holds_any(groups):
    return lambda mix: any(group <= mix for group in groups)


@pytest.mark.parametrize("name", CASES)
def test_calls_at_a_thousand_functions(name):
    case, size, exact, calls = CASES[name], 1100 if CASES[name].side else 1000, 0, []
    for seed in range(10):
        chance = random.Random(seed)
        culprits = iter(chance.sample(range(size), sum(case.group_sizes)))
        groups = {frozenset(next(culprits) for _ in range(n)) for n in case.group_sizes}

        def verdict(mix, chance=chance, groups=groups):
            is_bad = holds_any(groups)(mix) ^ (chance.random() < case.noise)
            return None if chance.random() < case.skips else is_bad

        found, n_calls = search(verdict, size, seed, case.noise)
        exact += set(found.groups) == groups
        calls.append(n_calls)
        assert found.evidence.is_vouched_for(found.repaired)
    assert exact == 10
    assert statistics.mean(calls) <= case.most_calls


@pytest.mark.parametrize("width", [1, 3])
def test_every_minimal_group_is_found_though_they_overlap(width):
    for seed in range(150):
        chance = random.Random(seed)
        size = chance.choice([1, 2, 3, 6, 40])
        pool = range(min(size, 6))
        drawn = {frozenset(chance.choices(pool, k=3)) for _ in range(chance.randint(1, 4))}
        found, _ = search(holds_any(drawn), size, seed, width=width)
        assert set(found.groups) == {its for its in drawn if not any(o < its for o in drawn)}


@pytest.mark.parametrize(
    "is_skipped",
    [
        lambda mix: 0 < len(mix) < 200 and hash(mix) % 10 == 0,
        lambda mix: mix in ({7}, set(range(200)) - {7}),
        lambda mix: 20 in mix and 30 not in mix,
    ],
)
def test_mixes_that_are_always_skipped(is_skipped):
    for seed in range(15):
        found, _ = search(lambda mix: None if is_skipped(mix) else 7 in mix, 200, seed)
        assert found.groups == [{7}]


def test_a_decider_that_skips_all_mixes_ends_the_search():
    with pytest.raises(Undecided, match="skipped"):
        search(lambda mix: {0: False, 100: True}.get(len(mix)), 100, 1)


def test_noise_with_groups():
    groups = {frozenset([3]), frozenset([50, 90])}
    for seed in range(10):
        chance = random.Random(seed)
        found, _ = search(
            lambda m, c=chance: holds_any(groups)(m) ^ (c.random() < 0.1), 100, seed, 0.1
        )
        assert set(found.groups) == groups
        assert 0.99 < found.confidence() < 1


def test_too_many_groups_are_owned_up_to():
    found, _ = search(lambda mix: len(mix & set(range(12))) >= 3, 50, 1)
    assert all(len(group) == 3 and max(group) < 12 for group in found.groups)
    assert "too many groups" in found.evidence.notes[0]
    assert found.evidence.is_vouched_for(found.repaired)
