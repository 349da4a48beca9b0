"""Whole commands measured side by side, as wall time and peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parent.parent
DATA = REPOSITORY / "tests" / "data"
HOTLENS = [sys.executable, "-m", "hotlens"]
# An installed Hotlens has its bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(command, cwd=None, user_folder=None, stdin=None):
    """Run a command once, with an empty cache and store unless a folder for them is given.

    Memory is the larger of the biggest process's peak and the sampled sum over all processes.
    """
    with tempfile.TemporaryDirectory() as empty, open(stdin or os.devnull) as source:
        folder, report = user_folder or empty, Path(empty, "peak")
        env = {**os.environ, "XDG_CACHE_HOME": f"{folder}/c", "XDG_STATE_HOME": f"{folder}/s"}
        timed = ["/usr/bin/time", "-f", "%M", "-o", report, *map(str, command)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        sums, done = [0], threading.Event()
        start = time.perf_counter()
        process = subprocess.Popen(timed, cwd=cwd, env=env, stdin=source, **quiet)
        threading.Thread(target=_sample_memory, args=(process.pid, sums, done)).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        done.set()
        if status:
            raise SystemExit(f"exit {status}: {command}")
        return Cost(seconds, max(1024 * int(report.read_text()), *sums) / 1e6)


def compare(title, ours, peer, repeats=3):
    """Take turns at two functions that return a Cost; print their medians and ratios."""
    runs = [(ours(), peer()) for _ in range(repeats)]
    mine, theirs = (
        Cost(*map(statistics.median, zip(*((c.seconds, c.megabytes) for c in side), strict=True)))
        for side in zip(*runs, strict=True)
    )
    time_ratio, memory_ratio = mine.seconds / theirs.seconds, mine.megabytes / theirs.megabytes
    print(f"| {title} | {mine} | {theirs} | {time_ratio:.2g}× | {memory_ratio:.2g}× |", flush=True)


def _sample_memory(pid, sums, done):
    while not done.wait(0.1):
        try:
            children = psutil.Process(pid).children(recursive=True)
            if len(children) > 1:  # Proportional sizes count shared pages once.
                sums.append(sum(child.memory_full_info().pss for child in children))
        except psutil.Error:
            pass
