"""Running benchmarks for their times, alone or against each other."""

import math
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from hotlens.model.benchmarks import Speedup, Timing
from hotlens.model.problems import HotlensError

#: One run of a benchmark lasts about this long.
_RUN_SECONDS = 0.02
_MOST_ITERATIONS = 20_000
#: Slow calls get fewer rounds, down to the fewest that give an interval at all.
_ROUNDS, _FEWEST_ROUNDS, _ALL_SECONDS = 20, 6, 10
_CONFIDENCE = 0.95
#: The driver's words for a time that the clock cannot resolve.
_TOO_SHORT = "too short"


class ReplayError(HotlensError):
    """A benchmark did not verify; the message is its own complaint."""


class _Run(NamedTuple):
    nanoseconds: float
    is_too_short: bool
    seconds: float


def quick_timing(path: Path, seconds: float) -> Timing:
    first = _replay(path, 2, seconds)
    iterations = _iterations(path, first, seconds)
    return _timing([_replay(path, iterations, seconds) if iterations > 2 else first])


def interleaved(paths: list[Path], seconds: float) -> tuple[list[Timing], Speedup | None]:
    """Take turns at one benchmark or two, in alternating order, so that drift hits both alike."""
    firsts = [_replay(path, 2, seconds) for path in paths]
    counts = [_iterations(path, first, seconds) for path, first in zip(paths, firsts, strict=True)]
    affordable = int(_ALL_SECONDS / sum(first.seconds for first in firsts))
    runs: list[list[_Run]] = [[] for _ in paths]
    for round in range(max(_FEWEST_ROUNDS, min(_ROUNDS, affordable))):
        for side in range(len(paths))[:: -1 if round % 2 else 1]:
            runs[side].append(_replay(paths[side], counts[side], seconds))
    timings = list(map(_timing, runs))
    if len(paths) == 1 or any(timing.is_too_short for timing in timings):
        return timings, None
    ratios = [a.nanoseconds / max(b.nanoseconds, 0.1) for a, b in zip(*runs, strict=True)]
    return timings, Speedup(*median_interval(ratios))


def median_interval(values: list[float]) -> tuple[float, float, float]:
    """Return the median and its confidence interval, by ranks: that assumes no distribution."""
    ordered, count = sorted(values), len(values)
    rank, outside = 0, 1
    while 2 * (outside := outside + math.comb(count, rank + 1)) <= (1 - _CONFIDENCE) * 2**count:
        rank += 1
    return statistics.median(ordered), ordered[rank], ordered[-1 - rank]


def _timing(runs: list[_Run]) -> Timing:
    median, low, high = median_interval([run.nanoseconds for run in runs])
    return Timing(
        median, low, high, len(runs), 2 * sum(run.is_too_short for run in runs) > len(runs)
    )


def _iterations(path: Path, first: _Run, seconds: float) -> int:
    """Restoring the memory may take far longer than the call, so a trial is timed from outside."""
    count = min(int(_RUN_SECONDS * 1e9 / max(first.nanoseconds, 1)), _MOST_ITERATIONS)
    if count <= 200:
        return max(count, 1)
    each = (_replay(path, 200, seconds).seconds - first.seconds) / 200
    return max(min(count, int(5 * _RUN_SECONDS / max(each, 1e-9))), 200)


def _replay(path: Path, iterations: int, seconds: float) -> _Run:
    command, start = [str(path.absolute()), "--iterations", str(iterations)], time.perf_counter()
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=10 * seconds + 10)
    except subprocess.TimeoutExpired:
        raise ReplayError("it does not return") from None
    except OSError as error:
        raise HotlensError(f"{path} cannot be run: {error.strerror}") from None
    if done.returncode or not (number := re.match(r"\d+(\.\d+)?", done.stdout)):
        raise ReplayError(
            done.stderr.removeprefix("FAILED: ").strip() or f"status {done.returncode}"
        )
    return _Run(float(number[0]), _TOO_SHORT in done.stdout, time.perf_counter() - start)
