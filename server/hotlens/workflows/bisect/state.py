"""The state file: every finished call, so that a search resumes without repeating one.

It keeps the two keys of ``afdo_prof_analysis.py``. A search is a function of its seed and its
verdicts, so resuming runs it again and answers from the file for as long as that has answers.
"""

import datetime
import os
from collections import defaultdict, deque
from pathlib import Path

import msgspec
from msgspec import Struct

from hotlens.model.problems import HotlensError

VERSION = 1
GOOD, BAD, SKIP, PROBLEM = 0, 1, 125, 127
_AFRESH = "give --no_resume to start afresh, or another --state_file"


class Inputs(Struct, frozen=True):
    """The SHA-256 of each file."""

    good_prof: str
    bad_prof: str
    external_decider: str


class _Call(Struct):
    #: A digest of which units were switched.
    mix: str
    #: The value of ``--jobs``, on which the choice of mixes depends.
    jobs: int


class _Saved(Struct, kw_only=True):
    version: int = 0
    seed: float
    inputs: Inputs | None = None
    #: The exit statuses of ``calls``.
    accumulated_results: list[int]
    calls: list[_Call] = []


class State:
    def __init__(self, path: Path, saved: _Saved) -> None:
        self.path, self.seed = path, saved.seed
        self.n_resumed = len(saved.calls)
        self._saved = saved
        self._unused: dict[str, deque[int]] = defaultdict(deque)
        for call, status in zip(saved.calls, saved.accumulated_results, strict=True):
            self._unused[call.mix].append(status)
        self._n_replayed = 0

    @classmethod
    def fresh(cls, path: Path, inputs: Inputs, seed: float) -> "State":
        state = cls(path, _Saved(version=VERSION, seed=seed, inputs=inputs, accumulated_results=[]))
        state._save()
        return state

    @classmethod
    def resumed(cls, path: Path, inputs: Inputs, *, accepts_other_decider: bool) -> "State":
        saved = _load(path)
        assert saved.inputs
        if accepts_other_decider:
            saved.inputs = msgspec.structs.replace(
                saved.inputs, external_decider=inputs.external_decider
            )
        fields = inputs.__struct_fields__
        other = [f"--{f}" for f in fields if getattr(inputs, f) != getattr(saved.inputs, f)]
        if other:
            remedy = _AFRESH
            if other == ["--external_decider"]:
                remedy += "; if its earlier verdicts still hold, give --decider_changed"
            raise HotlensError(
                f"{path} is the state of a search with another {' and '.join(other)}; {remedy}"
            )
        return cls(path, saved)

    @property
    def n_calls(self) -> int:
        return len(self._saved.calls)

    def jobs_then(self) -> int | None:
        """Return ``--jobs`` as it was at this point of the search, if it has been here before."""
        is_replaying = self._n_replayed < self.n_resumed == self.n_calls
        return self._saved.calls[self._n_replayed].jobs if is_replaying else None

    def replay(self, mix: str) -> int | None:
        """Return the status of an earlier run's call. Each is returned once."""
        if not self._unused.get(mix):
            return None
        self._n_replayed += 1
        return self._unused[mix].popleft()

    def record(self, mix: str, jobs: int, status: int) -> None:
        self._saved.calls.append(_Call(mix, jobs))
        self._saved.accumulated_results.append(status)
        self._save()

    def drop_last_skips(self) -> None:
        """Let the next run ask again what made this one give up."""
        while self._saved.accumulated_results[-1:] == [SKIP]:
            del self._saved.accumulated_results[-1], self._saved.calls[-1]
        self._save()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def complete(self) -> None:
        self.path.replace(f"{self.path}.completed.{datetime.date.today()}")

    def _save(self) -> None:
        new = Path(f"{self.path}.new")
        with new.open("wb") as file:
            file.write(msgspec.json.encode(self._saved) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        new.replace(self.path)


def _load(path: Path) -> _Saved:
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=_Saved)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HotlensError(f"{path} is not a bisection's state ({error}); {_AFRESH}") from None
    if saved.version > VERSION:
        raise HotlensError(f"{path} was written by a newer Hotlens; upgrade, or {_AFRESH}")
    if not saved.inputs:
        raise HotlensError(
            f"{path} does not say which inputs and mixes its verdicts are for, "
            f"as when afdo_prof_analysis.py wrote it; {_AFRESH}"
        )
    statuses = saved.accumulated_results
    if len(statuses) != len(saved.calls) or not {GOOD, BAD, SKIP}.issuperset(statuses):
        raise HotlensError(f"{path} is damaged; {_AFRESH}")
    return saved
