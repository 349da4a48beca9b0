"""From a call's number to the files of its benchmark, which appear only once it has verified."""

import os
import signal
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from hotlens.formats.calls.comparisons import SUFFIX, stored_json
from hotlens.formats.calls.table import write_details, write_table
from hotlens.model.benchmarks import Comparison, Rerun, Timing
from hotlens.model.calls import Calls
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.workflows.destination import reserved_path, stamp
from hotlens.workflows.extract import mpt
from hotlens.workflows.extract.benchmark import benchmark_of
from hotlens.workflows.extract.capture import Capture, Recorder, Refusal, Waits, copy_process
from hotlens.workflows.extract.context import SPARE_SUFFIX, context_of, spare_memory
from hotlens.workflows.extract.replaying import ReplayError, quick_timing
from hotlens.workflows.tracing.functions import Loaded, loaded_binaries, symbols_named
from hotlens.workflows.tracing.tracer import Subject, tracing
from hotlens.workflows.tracing.x86_64.buffer import WantedCall

#: What follows a benchmark's name in the files that go with it.
_COMPANIONS = (".mpt", ".mps", ".trace.gz", ".calls.csv", ".calls.csv.json", SPARE_SUFFIX)


class NeedsOneThread(HotlensError):
    """The call waits for the other threads of an OpenMP team."""


@dataclass(frozen=True, kw_only=True)
class Output:
    path: Path
    with_trace: bool = False
    #: Whether an earlier benchmark is deleted, and not moved aside.
    replaces: bool = False
    #: The processor time after which a call counts as never returning.
    seconds: float


@dataclass(kw_only=True)
class Extracted:
    function: str
    #: The benchmark, then the files beside it.
    files: list[Path]
    n_pages: int
    n_changed: int
    time: Timing
    #: The folder that now has the files which had these names.
    earlier: Path | None
    notes: list[str]


def extract_call(
    subject: Subject,
    wanted: WantedCall,
    output: Output,
    calls: Calls | None = None,
    number: int | None = None,
) -> Extracted:
    """Stop the command at a call, which then runs only in a copy.

    ``calls`` are written too, and ``number`` is the call's among them.
    """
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
            cpu, hooks = stopped
            binaries = loaded_binaries(cpu.regions())
            try:
                copy = copy_process(cpu)
                tracer.family.signal(signal.SIGKILL, spared=copy.tid)
                hooks.remove(copy)
                recorder = Recorder(copy, output.seconds)
                capture = recorder.capture()
                origin = tracer.function.origin(subject.command)
                context = context_of(
                    capture, copy, origin, wanted.number if number is None else number
                )
                with _private(path, "", 0o700) as file:
                    file.write(benchmark_of(capture, copy.read, context))
                with _private(path, SPARE_SUFFIX) as file:
                    file.write(spare_memory(capture, copy, context))
                time = _verify(path, output.seconds)
                if output.with_trace:
                    with _private(path, ".trace.gz") as file:
                        mpt.write_trace(file, recorder.trace(capture))
            except Refusal as reason:
                is_in_team = isinstance(reason, Waits) and _has_openmp(binaries)
                error = NeedsOneThread if is_in_team else HotlensError
                raise error(f"{call} cannot be extracted: it {reason}") from None
            except ProcessLookupError:
                raise HotlensError(f"the program was killed during {call}") from None
        if unlisted := recorder.accesses.n_unlisted:
            notes.append(f"the trace lacks the data of {unlisted:,} AVX-512 gathers and scatters")
        _write_companions(path, capture, calls, with_trace=output.with_trace)
        with _private(path, SUFFIX) as file:
            found = Comparison(origin=context.origin, call=context.call, old=time)
            file.write(stored_json(found, Rerun(), path))
        for suffix in ("", *_COMPANIONS) if output.replaces else ():
            Path(f"{output.path}{suffix}").unlink(missing_ok=True)
        earlier = _set_aside(output.path)
        files = [it.replace(output.path.with_name(it.name)) for it in sorted(path.parent.iterdir())]
    return Extracted(
        function=name,
        files=files,
        n_pages=len(capture.before),
        n_changed=len(capture.after),
        time=time,
        earlier=earlier,
        notes=notes,
    )


def _has_openmp(binaries: list[Loaded]) -> bool:
    return any(symbols_named(each.path, "omp_get_num_threads") for each in binaries)


def _set_aside(path: Path) -> Path | None:
    """Move an earlier benchmark's files into a folder, where their names still hold together."""
    files = [Path(f"{path}{suffix}") for suffix in ("", *_COMPANIONS)]
    if not (files := [file for file in files if file.is_file() and file.stat().st_size]):
        return None
    folder = reserved_path(Path(f"{path}-{stamp(files[0].stat().st_mtime)}"), is_folder=True)
    for file in files:
        file.replace(folder / file.name)
    return folder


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


def _verify(path: Path, seconds: float) -> Timing:
    try:
        return quick_timing(path, seconds)
    except ReplayError as said:
        raise Refusal(
            f"does something else when it is replayed ({said}), so it depends on more than its "
            "memory and registers: on rdtsc or rdrand, for instance"
        ) from None
