"""Calls of the decider: answered from the state where it can, and written to it as they end."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.workflows.bisect.evidence import Mix
from hotlens.workflows.bisect.runners import Runner
from hotlens.workflows.bisect.state import BAD, GOOD, PROBLEM, SKIP, State

_VERDICTS = {GOOD: "good", BAD: "bad", SKIP: "skip"}


@dataclass
class Calls:
    """The ``Judge`` of one search."""

    state: State
    runner: Runner
    #: Tells this search's mixes from those of the others in the state.
    subject: str
    #: What a unit is called, and how many there are.
    noun: str
    size: int
    candidate: Callable[[Mix], bytes]
    #: The ending of the file that keeps a candidate which stopped the search; None to keep none.
    kept_suffix: str | None
    tell: Callable[[str], None]
    n_left: int = 0

    @property
    def width(self) -> int:
        return self.state.jobs_then() or self.runner.jobs

    def expect(self, n_calls: int) -> None:
        self.n_left = n_calls

    def judge(self, mixes: Sequence[Mix]) -> list[bool | None]:
        width, keys = self.width, [self._key(mix) for mix in mixes]
        statuses = [self.state.replay(key) for key in keys]
        missing = [at for at, status in enumerate(statuses) if status is None]
        self.n_left -= len(mixes) - len(missing)

        def finished(index: int, status: int) -> None:
            statuses[at := missing[index]] = status
            if status in _VERDICTS:
                self.state.record(keys[at], width, status)
                self._report(mixes[at], status)

        if missing:
            self.runner.run([self.candidate(mixes[at]) for at in missing], finished)
        # Only now: the calls beside a failed one may have taken hours, and have been kept.
        for mix, status in zip(mixes, statuses, strict=True):
            if status is not None and status not in _VERDICTS:
                raise HotlensError(self._stopped(mix, status))
        return [None if status == SKIP else status == BAD for status in statuses]

    def _key(self, mix: Mix) -> str:
        return hashlib.sha256(f"{self.subject} {sorted(mix)}".encode()).hexdigest()[:16]

    def _report(self, mix: Mix, status: int) -> None:
        self.n_left = max(0, self.n_left - (status != SKIP))
        self.tell(
            f"call {self.state.n_calls}: {_VERDICTS[status]} with {len(mix):,} of "
            f"{counted(self.size, self.noun)} switched; about {counted(self.n_left, 'call')} left"
        )

    def _stopped(self, mix: Mix, status: int) -> str:
        if status == PROBLEM:
            cause = "reported a problem (exit status 127)"
        elif status < 0:
            cause = f"was killed by signal {-status}"
        else:
            cause = f"exited with status {status}, which is none of 0, 1, 125 and 127"
        if self.kept_suffix is not None:
            handle, path = tempfile.mkstemp(self.kept_suffix, "hotlens-problem-")
            with os.fdopen(handle, "wb") as file:
                file.write(self.candidate(mix))
            cause += f" on the profile kept as {path}"
        return f"the decider {cause}\nRun the same command again to resume."
