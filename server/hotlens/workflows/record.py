"""Running a program under ``perf record``."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Literal

from hotlens.formats import all_formats
from hotlens.formats._input import read_head
from hotlens.formats.perf.header import read_header
from hotlens.model.problems import HotlensError

#: Not a round number, so that sampling does not fall in step with the program's timers.
DEFAULT_FREQUENCY = 999
_PARANOID = "/proc/sys/kernel/perf_event_paranoid"
_SOFTWARE_EVENT = re.compile(r"(cpu|task)-clock|.*faults|context-switches|cs|.*migrations")
_INSTALL = (
    "install it (Debian: `apt install linux-perf`; Ubuntu: `apt install linux-tools-$(uname -r)`; "
    "Fedora: `dnf install perf`)"
)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """What to ask of perf."""

    #: By default cycles, or cpu-clock where there are no hardware counters.
    event: str | None = None
    frequency: int | None = None
    period: int | None = None
    call_graph: Literal["fp", "dwarf", "lbr", "none"] = "fp"
    #: A running process to sample instead of the command, which then only sets the duration.
    pid: int | None = None


@dataclass(kw_only=True)
class Recorded:
    """What a run left behind."""

    #: The profile or trace.
    path: Path
    #: The folder of the files that go with it, if there are any.
    folder: Path | None = None
    #: The command's exit status; 0 if the user ended the run.
    status: int = 0
    #: Where the recording that had this path now is.
    earlier: Path | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Recorder:
    """A ``perf record`` command that is known to work here."""

    perf: str
    arguments: list[str]
    notes: list[str]

    def run(
        self,
        output: Path,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        stdout: IO[str] | Callable[[Iterator[bytes]], None] | None = None,
    ) -> int:
        """Record, and return the command's status. A function for ``stdout`` reads it all."""
        arguments = [self.perf, *self.arguments, "-o", str(output), "--", *command]
        with (
            subprocess.Popen(
                arguments, env=environment, stdout=subprocess.PIPE if callable(stdout) else stdout
            ) as process,
            _passing_signals(process) as signals,
        ):
            if callable(stdout):
                stdout(_output_of(process))
            status = process.wait()
        if not output.is_file() or not output.stat().st_size:
            raise HotlensError(
                f"perf wrote no profile (exit status {status}); see its message above"
            )
        return 0 if signals else status

    def pids(self, profile: Path) -> set[int]:
        """Return the processes that a profile saw."""
        tasks = _captured([self.perf, "report", "--tasks", "-i", str(profile)]).stdout
        return {int(pid) for pid in re.findall(r"(?m)^ *(\d+) +\d+ ", tasks)} - {0}


def record_profile(
    command: Sequence[str], sampling: Sampling, output: Path | None, stdout: IO[str] | None = None
) -> Recorded:
    """Profile a command into ``output``, or into a new file in it if that is a folder."""
    recorder = find_recorder(command, sampling)
    if output is None or output.is_dir():
        output = unused_path((output or Path()) / f"perf-{stamp()}", ".data")
    earlier = make_way(output)
    status = recorder.run(output, command, stdout=stdout)
    return Recorded(path=output.absolute(), status=status, earlier=earlier, notes=recorder.notes)


def find_recorder(command: Sequence[str], sampling: Sampling) -> Recorder:
    """Try perf on a program that does nothing, so that its refusal costs the user no run."""
    if sys.platform != "linux":
        raise HotlensError("recording needs Linux's perf; record there, and view the file here")
    if not (perf := shutil.which("perf")):
        raise HotlensError(f"perf is not on PATH; {_INSTALL}")
    if command and not shutil.which(command[0]):
        raise HotlensError(f"{command[0]} is not a program that can be run; check its path")
    flags = _flags(sampling)
    # Watching for BPF programs adds a second to each run. The flag came with perf 5.1.
    if "bpf-event" in _captured([perf, "record", "--list-opts"]).stdout:
        flags.append("--no-bpf-event")
    event = _precise(sampling.event or "cycles")
    try:
        is_clock = _probe(perf, [*flags, "-e", event])
    except HotlensError:
        if sampling.event:
            raise
        _probe(perf, [*flags, "-e", "cpu-clock"])
        is_clock = True
    if is_clock and event.startswith(("cycles", "cpu-cycles")):
        note = "no hardware counters here, so cpu-clock was sampled"
        return Recorder(perf, [*flags, "-e", "cpu-clock"], [note])
    return Recorder(perf, [*flags, "-e", event], [])


def stamp(seconds: float | None = None) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))


def unused_path(start: Path, suffix: str = "") -> Path:
    paths = (Path(f"{start}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def make_way(output: Path) -> Path | None:
    """Rename the recording at this path after its date, and return where it went."""
    output.parent.mkdir(parents=True, exist_ok=True)
    if not output.exists():
        return None
    head = read_head(output) if output.is_file() else None
    if head and not head.data:
        output.unlink()
        return None
    if not head or not any(format.recognise(head) for format in all_formats().values()):
        raise HotlensError(f"{output} exists and is not a recording; name another output")
    dated = output.with_name(f"{output.stem}-{stamp(output.stat().st_mtime)}")
    return output.rename(unused_path(dated, output.suffix)).absolute()


def _flags(sampling: Sampling) -> list[str]:
    # -N: the store keeps what was sampled, so perf need not copy binaries into ~/.debug.
    # -k mono: the clock of jitdumps, and a date for the recording.
    arguments = ["record", "-N", "-k", "mono"]
    if sampling.period:
        arguments += ["-c", str(sampling.period)]
    else:
        arguments += ["-F", str(sampling.frequency or DEFAULT_FREQUENCY)]
    if sampling.call_graph != "none":
        arguments += ["--call-graph", sampling.call_graph]
    return [*arguments, "-p", str(sampling.pid)] if sampling.pid else arguments


def _precise(event: str) -> str:
    """Ask for as little skid as a hardware event allows; anything unusual stays as it is."""
    match = re.fullmatch(r"([\w.-]+)(?::([ukh]+))?", event)
    if match and not _SOFTWARE_EVENT.fullmatch(match[1]):
        return f"{match[1]}:{match[2] or ''}P"
    return f"{event}P" if re.fullmatch(r"\w+/[^/]+/[ukh]*", event) else event


def _probe(perf: str, arguments: list[str]) -> bool:
    """Raise perf's refusal, or return whether it samples a clock, which it may do unasked."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "perf.data")
        done = _captured([perf, *arguments, "-B", "-o", str(output), "--", sys.executable, "-V"])
        if done.returncode:
            raise HotlensError(_explain(done.stderr or done.stdout))
        with suppress(OSError, HotlensError), output.open("rb") as file:
            return any(event.is_clock for event in read_header(file, []).events)
    return False


def _explain(message: str) -> str:
    lines = [line.strip() for line in message.partition("Usage:")[0].splitlines()]
    said = " ".join([line for line in lines if line not in ("", "Error:")][:3])
    if "not found for kernel" in message:
        return f"perf is not installed for this kernel; {_INSTALL}"
    if re.search("paranoid|[Pp]ermission|not permitted", message):
        level = "unknown"
        with suppress(OSError):
            level = Path(_PARANOID).read_text().strip()
        return (
            f"the kernel does not let perf sample (perf_event_paranoid is {level}); run "
            "`sudo sysctl kernel.perf_event_paranoid=1`, or 2 for user code alone. A container "
            "also needs `--cap-add PERFMON`, and another user's process needs root"
        )
    if "No such process" in message:
        return "there is no process with that pid"
    if re.search("not supported|syntax error|doesn't support", message):
        return (
            f"perf says: {said} (`perf list` shows this machine's events; cpu-clock always works)"
        )
    return f"perf cannot record: {said}"


def _captured(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def _output_of(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Stop when perf has ended: a daemon that the program started may keep the pipe open."""
    assert process.stdout
    while True:
        has_ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0.1)[0]:
            if not (piece := os.read(process.stdout.fileno(), 1 << 16)):
                return
            yield piece
        elif has_ended:
            return


@contextmanager
def _passing_signals(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """Ctrl-C ends the run, not Hotlens: perf must finish its file, and the file be read."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        process.send_signal(number)

    previous = {n: signal.signal(n, pass_on) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
