"""From a call's number to the files of its benchmark, which appear only once it has verified."""

import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from hotlens.formats.calls.table import write_details, write_table
from hotlens.model.calls import Calls
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.workflows.extract import mpt
from hotlens.workflows.extract.benchmark import benchmark_of
from hotlens.workflows.extract.capture import Capture, Recorder, Refusal, copy_process
from hotlens.workflows.tracing.tracer import Subject, tracing
from hotlens.workflows.tracing.x86_64.buffer import WantedCall

#: The replay that is timed runs about this long.
_REPLAY_NANOSECONDS = 20_000_000
_MOST_ITERATIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class Output:
    path: Path
    with_trace: bool = False
    #: The processor time after which a call counts as never returning.
    seconds: float


@dataclass(kw_only=True)
class Extracted:
    function: str
    #: The benchmark, then the files beside it.
    files: list[Path]
    n_pages: int
    n_changed: int
    #: The median time of a replayed call, in ns.
    time: int
    notes: list[str]


def extract_call(
    subject: Subject, wanted: WantedCall, output: Output, calls: Calls | None = None
) -> Extracted:
    """Stop the command at a call, which then runs only in a copy. ``calls`` are written too."""
    # A first call through a lazily bound stub would bring the whole loader into the capture.
    subject = replace(subject, environment={"LD_BIND_NOW": "1", **subject.environment})
    with tempfile.TemporaryDirectory(dir=output.path.parent, prefix=".hotlens-") as folder:
        path, notes = Path(folder, output.path.name).absolute(), []
        with tracing(subject, 0, wanted) as tracer:
            stopped = tracer.run()
            name = tracer.function.name
            call = f"call {wanted.number} of {name}"
            call += "" if wanted.thread is None else f" in thread {wanted.thread}"
            if not stopped:
                raise HotlensError(
                    f"{call} was not reached: the program ended with status {tracer.status} after "
                    f"{counted(tracer.buffer.n_calls, 'call')}, which count from 0"
                )
            try:
                cpu, hooks = stopped
                copy = copy_process(cpu)
                tracer.family.signal(signal.SIGKILL, spared=copy.tid)
                hooks.remove(copy)
                recorder = Recorder(copy, output.seconds)
                capture = recorder.capture()
                with _private(path, "", 0o700) as file:
                    file.write(benchmark_of(capture, copy.read))
                time = _verify(path, output.seconds)
                if output.with_trace:
                    with _private(path, ".trace.gz") as file:
                        mpt.write_trace(file, recorder.trace(capture))
            except Refusal as reason:
                raise HotlensError(f"{call} cannot be extracted: it {reason}") from None
            except ProcessLookupError:
                raise HotlensError(f"the program was killed during {call}") from None
        if unlisted := recorder.accesses.n_unlisted:
            notes.append(f"the trace lacks the data of {unlisted:,} AVX-512 gathers and scatters")
        _write_companions(path, capture, calls, with_trace=output.with_trace)
        files = [it.replace(output.path.with_name(it.name)) for it in sorted(path.parent.iterdir())]
    return Extracted(
        function=name,
        files=files,
        n_pages=len(capture.before),
        n_changed=len(capture.after),
        time=time,
        notes=notes,
    )


def _private(path: Path, suffix: str, mode: int = 0o600) -> BinaryIO:
    return open(f"{path}{suffix}", "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _write_companions(
    path: Path, capture: Capture, calls: Calls | None, *, with_trace: bool
) -> None:
    with _private(path, ".mpt") as test, _private(path, ".mps") as state:
        trace_name = f"{path.name}.trace.gz" if with_trace else None
        mpt.write_test(test, capture, f"{path.name}.mps", trace_name)
        mpt.write_state(state, capture)
    if calls:
        with _private(path, ".calls.csv") as table, _private(path, ".calls.csv.json") as details:
            write_table(table, calls)
            write_details(details, calls)


def _verify(path: Path, seconds: float) -> int:
    """Replay the call, and return its time."""
    time = _replay(path, 2, seconds)
    iterations = min(_REPLAY_NANOSECONDS // max(time, 1), _MOST_ITERATIONS)
    return _replay(path, iterations, seconds) if iterations > 2 else time


def _replay(path: Path, iterations: int, seconds: float) -> int:
    command = [str(path), "--iterations", str(iterations)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=10 * seconds + 10)
    except subprocess.TimeoutExpired:
        raise Refusal("does not return when it is replayed") from None
    if done.returncode or not (time := re.match(r"\d+", done.stdout)):
        said = done.stderr.removeprefix("FAILED: ").strip() or f"status {done.returncode}"
        raise Refusal(
            f"does something else when it is replayed ({said}), so it depends on more than its "
            "memory and registers: on rdtsc or rdrand, for instance"
        )
    return int(time[0])
