"""Recording a program together with the code that is generated in it."""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TextIO, cast

from hotlens.formats._runtimes import Setting, cpython, julia, prepared, switches
from hotlens.formats.onednn.names import DUMP, TRACES, kernel_name
from hotlens.formats.perfmap import RUNTIME_FOLDER
from hotlens.model.problems import HotlensError
from hotlens.workflows.agents.building import jvm_agent
from hotlens.workflows.agents.collecting import collect
from hotlens.workflows.agents.tracing import EmitterTracer
from hotlens.workflows.destination import Recorded, making_way, reserved_path, stamp, unused_path
from hotlens.workflows.record import Sampling, find_recorder

EXEC_WARNING = (
    "oneDNN's `exec` lines slow the run, and make OpenVINO's current wheel fail or return "
    "wrong numbers"
)
_AGENTS = Path(__file__).with_name("agents")
_LOG_STARTS = (b"onednn_verbose,", b"dnnl_verbose,", b"[ oneDNN ] ", b"[ DEBUG ] ")
_LOG_START = re.compile(b"|".join(map(re.escape, _LOG_STARTS)))


def record_jit(
    command: Sequence[str],
    sampling: Sampling,
    output: Path | None,
    stdout: IO[str] | None = None,
    *,
    log_executions: bool = False,
    emitters: Collection[int] = (),
) -> Recorded:
    """Profile a command, and gather its dumps, log, jitdumps and maps in one new folder.

    ``emitters`` are the numbers of the only kernels to trace, however long that takes.
    """
    # Generated code has no call-frame information, and the stacks of its hosts are deep.
    if not (sampling.call_graph or (command and cpython.is_run_by(shutil.which(command[0]) or ""))):
        sampling = replace(sampling, call_graph="fp")
    recorder = find_recorder(command, sampling)
    profile, folder = _destination(output)
    shown, log = cast(TextIO, stdout or sys.stdout).buffer, folder / "run.log"
    # File times are coarser than the clock.
    start = time.time() - 1
    with tempfile.TemporaryDirectory(prefix="hotlens-") as name:
        scratch, tracer = Path(name), EmitterTracer(Path(name), emitters)
        with (
            making_way(profile) as earlier,
            _gathering_dumps(folder),
            tracer.answering() as tracing,
        ):
            status = recorder.run(
                profile,
                julia.with_hook(command, _AGENTS / "hook.jl"),
                _environment(command, folder, scratch, log_executions) | tracing,
                lambda pieces: _divert_log(pieces, log, shown),
            )
        notes = [*recorder.notes, *collect(scratch, folder, log)]
        tracer.collect(folder)
    if sampling.pid:
        _copy_from_running(sampling.pid, folder)
        notes.append("a running process writes JIT files only if it was started with the switches")
    else:
        _gather_side_files(pids := recorder.pids(profile), start, folder)
    if not any(path.is_file() and path != profile for path in folder.rglob("*")):
        notes += ["the program announced no generated code", *tracer.notes]
    if not sampling.pid:
        prepared.write(folder, pids)
    return Recorded(path=profile, folder=folder, status=status, earlier=earlier, notes=notes)


def _destination(output: Path | None) -> tuple[Path, Path]:
    """Return the profile's path and an empty or new folder for the rest."""
    if output and not output.is_dir() and (output.suffix == ".data" or output.exists()):
        return output.absolute(), unused_path(output.absolute().with_suffix(".jit"))
    if output is None or (output.exists() and any(output.iterdir())):
        output = reserved_path((output or Path()) / f"jit-{stamp()}", is_folder=True)
    return output.absolute() / "perf.data", output.absolute()


def _environment(
    command: Sequence[str], folder: Path, scratch: Path, log_executions: bool
) -> dict[str, str]:
    (hooks := scratch / "python").mkdir()
    shutil.copyfile(_AGENTS / "hooks.py", hooks / "sitecustomize.py")
    agent = None
    with suppress(HotlensError, OSError):  # A JVM then writes a map, and `status` says why.
        agent = jvm_agent(command)
    setting = Setting(
        environment=os.environ,
        folder=folder,
        scratch=scratch,
        python_hooks=hooks,
        jvm_agent=agent,
        log_executions=log_executions,
    )
    return {**os.environ, **switches(setting), "HOTLENS_SCRATCH": str(scratch)}


@contextmanager
def _gathering_dumps(folder: Path) -> Iterator[None]:
    """oneDNN dumps into the working folder, over any earlier run's files: shelter those."""
    folder.mkdir(parents=True, exist_ok=True)
    here = Path.cwd()
    shelter = unused_path(here / "earlier-dumps")
    if earlier := _dumps_in(here):
        shelter.mkdir()
    try:
        _move(earlier, shelter)
        try:
            yield
        finally:
            if not folder.samefile(here):
                _move(_dumps_in(here), folder)
    finally:
        if earlier:
            _move(_dumps_in(shelter), here)
            shelter.rmdir()


def _dumps_in(folder: Path) -> list[Path]:
    return [p for p in folder.iterdir() if kernel_name(p.name, DUMP) or kernel_name(p.name, TRACES)]


def _move(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        shutil.move(path, folder / path.name)


def _gather_side_files(pids: set[int], start: float, folder: Path) -> None:
    """Take only what the profiled processes wrote during the run."""
    for path in Path.cwd().iterdir():
        # V8's switch also turns on its own log.
        match = re.fullmatch(r"jit-(\d+)\.dump|isolate-\w+-(\d+)-v8\.log", path.name)
        if match and int(match[1] or match[2]) in pids and path.stat().st_mtime >= start:
            _move([path], folder)
    for pid in pids:
        path = Path(RUNTIME_FOLDER, f"perf-{pid}.map")
        if path.is_file() and path.stat().st_mtime >= start:
            shutil.copyfile(path, folder / path.name)


def _copy_from_running(pid: int, folder: Path) -> None:
    """A process that was not started here keeps its files, and they may be in a container."""
    paths = {Path(RUNTIME_FOLDER, f"perf-{pid}.map")}
    with suppress(OSError):
        mapped = re.findall(r"(?m) /(.*jit-\d+\.dump)$", Path(f"/proc/{pid}/maps").read_text())
        paths |= {Path(f"/proc/{pid}/root", path) for path in mapped}
    for path in paths:
        # Two jitdumps of one process differ only in their folders' names.
        copy = (
            folder / path.parent.name / path.name if path.suffix == ".dump" else folder / path.name
        )
        with suppress(OSError):
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


def _divert_log(pieces: Iterable[bytes], path: Path, shown: IO[bytes]) -> None:
    """Write oneDNN's lines to a file, and pass the program's own output on without delay."""
    held = b""
    with path.open("wb") as log:
        for piece in pieces:
            *lines, held = (held + piece).split(b"\n")
            own = []
            for line in lines:
                if start := _LOG_START.search(line):
                    log.write(line[start.start() :] + b"\n")
                own.append(line[: start.start()] if start else line + b"\n")
            if not _LOG_START.search(held) and not any(s.startswith(held) for s in _LOG_STARTS):
                own.append(held)
                held = b""
            with suppress(BrokenPipeError):  # The run must go on when a pager has quit.
                shown.write(b"".join(own))
                shown.flush()
        (log if _LOG_START.search(held) else shown).write(held)
    if not path.stat().st_size:
        path.unlink()
