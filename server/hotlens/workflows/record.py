"""Running a program under ``perf record``."""

import math
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hotlens.formats.perf.events import Event
from hotlens.formats.perf.header import read_header
from hotlens.model.problems import HotlensError
from hotlens.workflows.destination import Recorded, destination, making_way
from hotlens.workflows.running import find_program, running
from hotlens.workflows.thinning import Thinner

#: Not a round number, so that sampling does not fall in step with the program's timers.
_DEFAULT_FREQUENCY = 999
#: How much of the stack a sample copies. perf's own 8 KiB often end inside printf's callers.
_STACK_BYTES = 16384
#: A recording at the default rate is thinned to stay below this size.
_MOST_BYTES = 64 << 20
#: The kernel's buffer for one CPU, and for all. perf's own holds only 30 ms of stack copies.
_BUFFER_BYTES, _ALL_BUFFERS_BYTES = 4 << 20, 256 << 20
#: Called by its path, perf would put its own folder first on PATH, and run the system's python.
_PERF = "perf"
_PARANOID = "/proc/sys/kernel/perf_event_paranoid"
_SOFTWARE_EVENT = re.compile(r"(cpu|task)-clock|.*faults|context-switches|cs|.*migrations")
_SWITCHES = ("-e", "context-switches/period=1,name=context-switches/", "--switch-events")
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
    #: ``dwarf`` (the default), ``dwarf,BYTES``, ``fp``, ``lbr`` or ``none``.
    call_graph: str | None = None
    #: A running process to sample instead of the command, which then only sets the duration.
    pid: int | None = None
    #: Whether to take a stack whenever a thread leaves the CPU, too.
    off_cpu: bool = False


@dataclass(frozen=True)
class Recorder:
    """A ``perf record`` command that is known to work here."""

    arguments: list[str]
    notes: list[str]
    #: The size from which the recording is thinned; None keeps every sample.
    limit: int | None = None

    def run(
        self,
        output: Path,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        stdout: IO[str] | Callable[[Iterator[bytes]], None] | None = None,
    ) -> int:
        """Record, and return the command's status. A function for ``stdout`` reads it all."""
        arguments = [_PERF, *self.arguments, "-o", str(output), "--", *command]
        thinner = Thinner(output, self.limit or math.inf) if "-z" in self.arguments else None
        # The file holds stack memory. perf keeps the mode of one that is there.
        output.touch(0o600)
        output.chmod(0o600)
        with (
            thinner.following() if thinner else nullcontext(),
            running(arguments, environment, subprocess.PIPE if callable(stdout) else stdout) as run,
        ):
            if callable(stdout):
                stdout(_output_of(run.process))
        if thinner and thinner.failure:
            raise HotlensError(
                f"{output} could not be kept small ({thinner.failure}); "
                "if it lacks samples, they are in the .part file beside it"
            )
        if thinner and thinner.factor > 1:
            self.notes.append(
                f"the run was long, so 1 in {thinner.factor} samples was kept, weighted up; "
                "-F keeps them all"
            )
        if not output.is_file() or not output.stat().st_size:
            raise HotlensError(
                f"perf wrote no profile (exit status {run.status}); see its message above"
            )
        return run.status

    def pids(self, profile: Path) -> set[int]:
        """Return the processes that a profile saw."""
        tasks = _captured([_PERF, "report", "--tasks", "-i", str(profile)]).stdout
        return {int(pid) for pid in re.findall(r"(?m)^ *(\d+) +\d+ ", tasks)} - {0}


def record_profile(
    command: Sequence[str], sampling: Sampling, output: Path | None, stdout: IO[str] | None = None
) -> Recorded:
    """Profile a command into ``output``, or into a new file in it if that is a folder."""
    recorder = find_recorder(command, sampling)
    output = destination(output, "perf", ".data")
    with making_way(output) as earlier:
        status = recorder.run(output, command, stdout=stdout)
    return Recorded(path=output, status=status, earlier=earlier, notes=recorder.notes)


def find_recorder(command: Sequence[str], sampling: Sampling) -> Recorder:
    """Try perf on a program that does nothing, so that its refusal costs the user no run."""
    if sys.platform != "linux":
        raise HotlensError("recording needs Linux's perf; record there, and view the file here")
    if not shutil.which(_PERF):
        raise HotlensError(f"perf is not on PATH; {_INSTALL}")
    if command:
        find_program(command[0])
    known = _captured([_PERF, "record", "--list-opts"]).stdout
    events = [_precise(sampling.event)] if sampling.event else [_precise("cycles"), "cpu-clock"]
    refusal = None
    for flags in _choices_of_flags(sampling, known):
        for event in events:
            try:
                is_clock = any(each.is_clock for each in _probe([*flags, "-e", event]))
            except HotlensError as error:
                refusal = error
                continue
            is_substitute = is_clock and events[0].startswith(("cycles", "cpu-cycles"))
            notes = ["no hardware counters here, so cpu-clock was sampled"] * is_substitute
            if not sampling.call_graph and "fp" in flags:
                notes.append("DWARF stacks cannot be used here, so callers need frame pointers")
            # Thinning writes compressed records, which only a compressing perf reads back.
            is_thinned = "-z" in flags and not (sampling.frequency or sampling.period)
            arguments = [*flags, "-e", "cpu-clock" if is_substitute else event]
            if sampling.off_cpu:
                _probe_switches(flags)
                # A switch that was thinned away would take its whole wait with it.
                return Recorder([*arguments, *_SWITCHES], notes)
            return Recorder(arguments, notes, _MOST_BYTES if is_thinned else None)
    assert refusal
    raise refusal


def _choices_of_flags(sampling: Sampling, known: str) -> Iterator[list[str]]:
    """Yield the best flags, and then those that an older perf or kernel may accept."""
    graphs = [sampling.call_graph] if sampling.call_graph else ["dwarf", "fp"]
    if not sampling.call_graph and os.uname().machine not in ("x86_64", "aarch64"):
        graphs = ["fp"]
    for graph in graphs:
        flags = _flags(sampling, f"dwarf,{_STACK_BYTES}" if graph == "dwarf" else graph)
        # Watching for BPF programs adds a second to each run.
        flags += ["--no-bpf-event"] * ("bpf-event" in known)
        # Hotlens shows no kernel functions, and some kernels refuse their chains to users.
        flags += ["--user-callchains"] * (graph != "none" and "user-callchains" in known)
        if graph.startswith("dwarf") and "compression-level" in known:
            # With -z, perf writes no table of build ids; since 5.12 the kernel can give them.
            if "buildid-mmap" in known:
                yield [*flags, "-z", "--buildid-mmap", *_buffer_flags()]
                yield [*flags, "-z", "--buildid-mmap"]
            yield [*flags, "-z"]
        yield flags


def _buffer_flags() -> list[str]:
    """Ask for no more than this process may lock, whatever other recorders have taken."""
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if allowed == resource.RLIM_INFINITY or os.geteuid() == 0:
        allowed = _ALL_BUFFERS_BYTES
    share = min(allowed, _ALL_BUFFERS_BYTES) // (os.cpu_count() or 1) - resource.getpagesize()
    megabytes = min(share, _BUFFER_BYTES) >> 20
    return ["-m", f"{1 << megabytes.bit_length() - 1}M"] if megabytes else []


def _flags(sampling: Sampling, call_graph: str) -> list[str]:
    # -N: the store keeps what was sampled, so perf need not copy binaries into ~/.debug.
    # -k mono: the clock of jitdumps, and a date for the recording.
    arguments = ["record", "-N", "-k", "mono"]
    if sampling.period:
        arguments += ["-c", str(sampling.period)]
    else:
        arguments += ["-F", str(sampling.frequency or _DEFAULT_FREQUENCY)]
    if call_graph != "none":
        arguments += ["--call-graph", call_graph]
    return [*arguments, "-p", str(sampling.pid)] if sampling.pid else arguments


def _precise(event: str) -> str:
    """Ask for as little skid as a hardware event allows; anything unusual stays as it is."""
    match = re.fullmatch(r"([\w.-]+)(?::([ukh]+))?", event)
    if match and not _SOFTWARE_EVENT.fullmatch(match[1]):
        return f"{match[1]}:{match[2] or ''}P"
    return f"{event}P" if re.fullmatch(r"\w+/[^/]+/[ukh]*", event) else event


def _probe(arguments: list[str]) -> list[Event]:
    """Raise perf's refusal, or return what it samples, which may not be what was asked."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "perf.data")
        done = _captured([_PERF, *arguments, "-B", "-o", str(output), "--", sys.executable, "-V"])
        if done.returncode:
            raise HotlensError(_explain(done.stderr or done.stdout))
        with suppress(OSError, HotlensError), output.open("rb") as file:
            return read_header(file, []).events
    return []


def _probe_switches(flags: list[str]) -> None:
    """Where the kernel is out of bounds, perf silently samples user code, which never switches."""
    if not any(event.is_switch for event in _probe([*flags, *_SWITCHES])):
        raise HotlensError(
            "--off-cpu samples the kernel's context switches, which this user may not; run "
            "`sudo sysctl kernel.perf_event_paranoid=1`, or record as root"
        )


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
