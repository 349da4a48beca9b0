"""Running a CUDA or Triton program under Nsight Compute."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hotlens.formats._input import open_bytes
from hotlens.formats.ncu import SUFFIX
from hotlens.formats.ncu.census import count_launches, write_with_counts
from hotlens.formats.ncu.messages import metrics_of, number, read_blocks
from hotlens.model.metrics import format_value
from hotlens.model.problems import HotlensError
from hotlens.workflows.destination import Recorded, destination, making_way, unused_path
from hotlens.workflows.running import find_program, running

_TIME, _PASSES = "gpu__time_duration.sum", "profiler__replayer_passes"
#: Without the first, ncu locks the GPU's clocks, for everyone who shares it.
_ALWAYS = ("--clock-control", "none", "--target-processes", "all")
_COUNT = ("--section", "LaunchStats")
_MEASURE = (
    *_COUNT,
    *("--section", "SourceCounters", "--import-source", "yes"),
    *("--metrics", f"{_TIME},smsp__inst_executed.sum,sass__inst_executed_per_opcode"),
)
#: By what ncu says, the cause and the remedy.
_FAILURES = {
    "ERR_NVGPUCTRPERM": (
        "the driver keeps the GPU's counters for administrators (ERR_NVGPUCTRPERM); run as root, "
        "or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/ and "
        "reboot. A container also needs `--cap-add SYS_ADMIN`"
    ),
    "failed to connect to the CUDA driver": (
        "ncu found no NVIDIA driver; record on a machine with a GPU, and view the report here"
    ),
    "driver resource was unavailable": (
        "another tool, such as DCGM, holds the GPU's counters; pause it while you record"
    ),
}


def record_gpu(
    command: Sequence[str],
    output: Path | None,
    stdout: IO[str] | None = None,
    *,
    kernel: str | None = None,
    launches: int | None = None,
    is_sampled: bool = False,
) -> Recorded:
    """Measure a command's kernels into ``output``, or into a new file in it if that is a folder."""
    ncu = _find_ncu()
    find_program(command[0])
    output = destination(output, "gpu", SUFFIX)
    # Only Triton's cache knows its inlined calls, and only a new one is sure to match the sources.
    cache = None if "TRITON_CACHE_DIR" in os.environ else unused_path(output.with_suffix(".triton"))
    limits = ["--kernel-name", f"regex:{kernel}"] if kernel else []
    limits += ["--launch-count", str(launches)] if launches else []
    with making_way(output) as earlier, tempfile.TemporaryDirectory(prefix="hotlens-") as folder:
        profiler = _Profiler(ncu, command, stdout, Path(folder), cache)
        if is_sampled:
            counts = count_launches(profiler.run("census", [*_COUNT, *limits]))
            write_with_counts(profiler.run("first", _first_launches(kernel)), counts, output)
        else:
            shutil.move(profiler.run("report", [*_MEASURE, *limits]), output)
    notes = [*profiler.warnings, _overhead(output, profiler.seconds)]
    if is_sampled:
        notes.append(
            f"an estimate: the command ran twice, first to count {counts.total():,} launches"
        )
    return Recorded(
        path=output,
        folder=cache if cache and cache.is_dir() else None,
        status=profiler.status,
        earlier=earlier,
        notes=notes,
    )


@dataclass
class _Profiler:
    ncu: str
    command: Sequence[str]
    stdout: IO[str] | None
    folder: Path
    triton_cache: Path | None
    #: Over all its runs.
    seconds: float = 0.0
    status: int = 0
    is_interrupted: bool = False
    warnings: tuple[str, ...] = ()

    def run(self, name: str, arguments: Sequence[str]) -> Path:
        """Return the report. ncu's own messages go to a log, apart from the program's."""
        if self.is_interrupted:
            raise HotlensError("it was interrupted while launches were counted; nothing is kept")
        report, log = (self.folder / f"{name}{suffix}" for suffix in (SUFFIX, ".log"))
        files = ["--export", str(report), "--log-file", str(log)]
        cache = {"TRITON_CACHE_DIR": str(self.triton_cache)} if self.triton_cache else {}
        start = time.monotonic()
        command = [self.ncu, *_ALWAYS, *arguments, *files, *self.command]
        with running(command, os.environ | cache, self.stdout, subprocess.PIPE) as run:
            errors = _relay(run.process)
        self.seconds += time.monotonic() - start
        self.is_interrupted = run.is_interrupted
        self.status = self.status or run.status
        said = log.read_text(errors="replace") if log.is_file() else ""
        if not report.is_file() or not report.stat().st_size:
            raise HotlensError(_explain(said + errors, run.process.returncode))
        self.warnings = tuple(f"ncu says: {message}" for message in _complaints(said))
        return report


def _relay(process: subprocess.Popen[bytes]) -> str:
    """Pass stderr on, and return its end: some of ncu's errors go there and not to its log."""
    assert process.stderr
    descriptor, pieces = os.dup(process.stderr.fileno()), deque[bytes](maxlen=64)

    def copy() -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while piece := pipe.read(1 << 16):
                pieces.append(piece)
                sys.stderr.buffer.write(piece)
                sys.stderr.buffer.flush()

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    process.wait()
    thread.join(1)  # A daemon that the program started may keep the pipe open.
    return b"".join(tuple(pieces)).decode(errors="replace")


def _find_ncu() -> str:
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [*os.get_exec_path(), *(os.path.join(top, "bin") for top in toolkits if top)]
    if found := shutil.which("ncu", path=os.pathsep.join(folders)):
        return found
    raise HotlensError(
        "ncu is not on PATH; install Nsight Compute, which comes with the CUDA toolkit. "
        "Only recording needs it"
    )


def _first_launches(kernel: str | None) -> list[str]:
    """In this mode ncu numbers a kernel's launches apart for each grid, block and shared memory."""
    # A colon would end the name's field.
    name = "regex:" + kernel.replace(":", r"\x3a") if kernel else ""
    return [*_MEASURE, "--filter-mode", "per-launch-config", "--kernel-id", f"::{name}:1"]


def _complaints(log: str) -> list[str]:
    lines = (line for line in log.splitlines() if line.startswith(("==ERROR==", "==WARNING==")))
    return list(dict.fromkeys(line.partition(" ")[2] for line in lines))[:3]


def _explain(log: str, status: int) -> str:
    if known := next((why for sign, why in _FAILURES.items() if sign in log), None):
        return known
    if "No kernels were profiled" in log and not status:
        return "no kernel was measured: the command launched none, or none matches --kernel"
    return f"ncu wrote no report (exit status {status}): " + (
        " ".join(_complaints(log)) or "see its message above"
    )


def _overhead(report: Path, seconds: float) -> str:
    """The command is not run again unmeasured, so compare with the kernels' own time."""
    n_launches = nanoseconds = passes = 0
    with open_bytes(report, []) as file:
        for block in read_blocks(file, []):
            for result in block.results:
                metrics = metrics_of(result, block.names)
                n_launches += 1
                nanoseconds += number(metrics.get(_TIME))
                passes = max(passes, number(metrics.get(_PASSES)), 1)
    return (
        f"overhead: the command took {format_value(seconds * 1e9, 'ns')} under ncu, which ran each "
        f"of {n_launches:,} measured launches up to {passes} times; on their own they take "
        f"{format_value(nanoseconds, 'ns')}"
    )
