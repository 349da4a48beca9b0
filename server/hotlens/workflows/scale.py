"""Tracing a program on several numbers of threads."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from hotlens.formats.ompt import SUFFIX
from hotlens.model.problems import HotlensError
from hotlens.workflows.destination import Recorded
from hotlens.workflows.record_tasks import record_tasks


def usual_counts() -> list[int]:
    """Return the powers of two up to the number of cores, and that number."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = max(len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, 2)
    return sorted({cores, *(1 << power for power in range(cores.bit_length()))})


def trace_each(
    command: Sequence[str], counts: Sequence[int], folder: Path, stdout: IO[str]
) -> Iterator[tuple[int, Recorded]]:
    """Stop at a run that fails or is interrupted: its time would mean nothing."""
    for count in counts:
        output = folder / f"threads-{count}{SUFFIX}"
        recorded = record_tasks(command, output, stdout, [], threads=count)
        if recorded.status or recorded.is_interrupted:
            how = f"ended with status {recorded.status}" if recorded.status else "was interrupted"
            raise HotlensError(f"the run with OMP_NUM_THREADS={count} {how}")
        yield count, recorded
