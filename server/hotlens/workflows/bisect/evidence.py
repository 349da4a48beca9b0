"""What the decider has said of which mixes, and what follows from it.

A mix is the set of units that are switched to the bad profile's version. Switching more is taken
never to mend a bad mix, so a subset of a good mix is good and a superset of a bad one is bad.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

Mix = frozenset[int]

#: With a noisy decider, a conclusion is drawn once its chance of being wrong is below this.
DOUBT = 0.001
#: A mix that is skipped this often is judged by others that differ from it in one unit.
_SKIPS = 3
_NEIGHBOURS = 8


class Judge(Protocol):
    @property
    def width(self) -> int:
        """How many mixes are best judged at once."""

    def judge(self, mixes: Sequence[Mix]) -> list[bool | None]:
        """Call the decider once for each mix: True is bad, and None a skip."""


class Evidence:
    def __init__(self, judge: Judge, size: int, noise: float, generator: random.Random) -> None:
        self.judge, self.noise = judge, noise
        #: Units that are known to matter, and so never serve to get round a skip.
        self.suspects: set[int] = set()
        self.notes: list[str] = []
        #: How many more calls must agree than disagree.
        self.lead = math.ceil(math.log(DOUBT) / math.log(noise / (1 - noise))) if noise else 1
        self._size, self._generator = size, generator
        #: Bad verdicts less good ones.
        self._tallies: Counter[Mix] = Counter()
        self._skips: Counter[Mix] = Counter()
        self._settled: dict[Mix, bool] = {}
        self._given_up: set[Mix] = set()

    def implied(self, mix: Mix) -> bool | None:
        """Return whether a mix is bad, if that follows without a call."""
        for other, is_bad in self._settled.items():
            if other <= mix if is_bad else mix <= other:
                return is_bad
        return None

    def sample(self, mixes: Sequence[Mix]) -> list[bool | None]:
        """Make one call for each mix."""
        verdicts = self.judge.judge(mixes)
        for mix, is_bad in zip(mixes, verdicts, strict=True):
            if is_bad is None:
                self._skips[mix] += 1
                continue
            self._tallies[mix] += 1 if is_bad else -1
            if abs(self._tallies[mix]) >= self.lead:
                self.settle(mix, self._tallies[mix] > 0)
        return verdicts

    def decide(self, *mixes: Mix) -> list[bool | None]:
        """Like ``test``, with no call for what is implied."""
        self.test(*(mix for mix in mixes if self.implied(mix) is None))
        return [self.implied(mix) for mix in mixes]

    def test(self, *mixes: Mix) -> list[bool | None]:
        """Have the decider itself settle whether each mix is bad; None if it will not tell."""
        distinct = dict.fromkeys(mixes)
        while wanted := [
            m for m in distinct if self._is_open(m) and self._skips[m] < self._patience
        ]:
            self.sample(wanted)
        for mix in filter(self._is_open, distinct):
            self._judge_by_neighbours(mix)
        return [self._settled.get(mix) for mix in mixes]

    def settle(self, mix: Mix, is_bad: bool) -> None:
        """Accept a verdict, and drop the earlier ones that it contradicts."""
        for other, was_bad in list(self._settled.items()):
            if was_bad != is_bad and (mix <= other if is_bad else other <= mix):
                del self._settled[other], self._tallies[other]
                self.note(
                    "the decider contradicted itself, or one function's change mends another's; "
                    "if it is sometimes wrong, give --noise, or a larger one"
                )
        self._settled[mix] = is_bad

    def forget(self, mix: Mix) -> None:
        """Drop the verdicts that call a mix bad, or one that holds it."""
        for other in [other for other, is_bad in self._settled.items() if is_bad and mix <= other]:
            del self._settled[other], self._tallies[other]

    def is_vouched_for(self, mix: Mix) -> bool:
        """Tell whether the decider itself called this very mix good."""
        return self._tallies[mix] <= -self.lead

    def doubt(self, mix: Mix) -> float:
        """Return the chance that the verdict on a mix is wrong."""
        lead = max(abs(self._tallies[mix]), self.lead)
        return 1 / (1 + ((1 - self.noise) / self.noise) ** lead) if self.noise else 0.0

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    @property
    def _patience(self) -> int:
        return _SKIPS * self.lead

    def _is_open(self, mix: Mix) -> bool:
        return mix not in self._settled and mix not in self._given_up

    def _judge_by_neighbours(self, mix: Mix) -> None:
        units = [unit for unit in range(self._size) if unit not in self.suspects]
        tally = 0
        for unit in self._generator.sample(units, min(len(units), _NEIGHBOURS * self.lead)):
            (is_bad,) = self.sample([mix ^ {unit}])
            tally += 0 if is_bad is None else 1 if is_bad else -1
            if abs(tally) > self.lead:
                self.settle(mix, tally > 0)
                self.note("a mix that was always skipped was judged by two that nearly equal it")
                return
        self._given_up.add(mix)
        self.note("the decider skipped a mix and all near it, so a group may not be minimal")
