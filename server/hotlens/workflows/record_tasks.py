"""Running an OpenMP program under our OMPT tool."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import IO

from hotlens.formats.ompt import SUFFIX
from hotlens.model.problems import HotlensError
from hotlens.workflows.agents.building import compiled
from hotlens.workflows.destination import Recorded, destination, making_way, unused_path
from hotlens.workflows.running import Running, find_program, running

_SOURCE = Path(__file__).with_name("ompt") / "tool.c"
_RUNTIMES = (
    "/usr/lib/*-linux-gnu/libomp.so.5",
    "/usr/lib/llvm-*/lib/libomp.so.5",
    "/usr/lib64/libomp.so",
    "/usr/lib/libomp.so",
    "/usr/local/lib/libomp.so",
)
_HARDWARE, _SOFTWARE, _RAW = 0, 1, 4
#: perf's names, with their types and numbers in linux/perf_event.h.
_COUNTERS = {
    "cycles": (_HARDWARE, 0),
    "instructions": (_HARDWARE, 1),
    "cache-references": (_HARDWARE, 2),
    "cache-misses": (_HARDWARE, 3),
    "branches": (_HARDWARE, 4),
    "branch-misses": (_HARDWARE, 5),
    "stalled-cycles-frontend": (_HARDWARE, 7),
    "stalled-cycles-backend": (_HARDWARE, 8),
    "ref-cycles": (_HARDWARE, 9),
    "cpu-clock": (_SOFTWARE, 0),
    "task-clock": (_SOFTWARE, 1),
    "page-faults": (_SOFTWARE, 2),
    "context-switches": (_SOFTWARE, 3),
    "cpu-migrations": (_SOFTWARE, 4),
    "minor-faults": (_SOFTWARE, 5),
    "major-faults": (_SOFTWARE, 6),
}
#: These would always count 0 in user code alone.
_IN_KERNEL = ("context-switches", "cpu-migrations")
_MOST_COUNTERS = 10


def record_tasks(
    command: Sequence[str],
    output: Path | None,
    stdout: IO[str] | None,
    counters: list[str],
    threads: int | None = None,
) -> Recorded:
    """Trace a command into ``output``, or into a new file in it if that is a folder."""
    if sys.platform != "linux":
        raise HotlensError("tracing tasks needs Linux; record there, and view the file here")
    program = find_program(command[0])
    environment = os.environ | {"HOTLENS_COUNTERS": _counters(counters), "OMP_TOOL": "enabled"}
    if threads:
        environment["OMP_NUM_THREADS"] = str(threads)
    libraries = [compiled_tool(), find_runtime()]
    output = destination(output, "tasks", SUFFIX)
    with making_way(output) as earlier:
        # Each process writes its own file here, which stays readable should Hotlens be killed.
        folder = Path(tempfile.mkdtemp(prefix=f"{output.stem}-", dir=output.parent))
        try:
            run = _run(command, environment | {"HOTLENS_TASKS": str(folder)}, libraries, stdout)
            notes = _gather(folder, output, run.status)
        finally:
            with suppress(OSError):
                folder.rmdir()
    notes += _notes_on_gcc(program)
    return Recorded(
        path=output,
        status=run.status,
        earlier=earlier,
        notes=notes,
        is_interrupted=run.is_interrupted,
    )


def compiled_tool() -> Path:
    """Return the tool's library, which is compiled once for each version of its source."""
    return compiled(_SOURCE)


def find_runtime() -> Path:
    """Find LLVM's libomp, which also serves programs that gcc has built."""
    if named := os.environ.get("HOTLENS_LIBOMP"):
        if not os.path.isfile(named):
            raise HotlensError(f"HOTLENS_LIBOMP names {named}, which is not a file; name libomp.so")
        return Path(named).absolute()
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), os.path.join(sys.prefix, "lib")]
    found = [os.path.join(f, name) for f in folders if f for name in ("libomp.so.5", "libomp.so")]
    found += [path for pattern in _RUNTIMES for path in sorted(glob(pattern), reverse=True)]
    if not (runtime := next(filter(os.path.isfile, found), None)):
        raise HotlensError(
            "tracing tasks needs LLVM's OpenMP runtime, libomp; install it (Debian: "
            "`apt install libomp-dev`; Fedora: `dnf install libomp`), or name it in HOTLENS_LIBOMP"
        )
    return Path(runtime).absolute()


def _counters(names: list[str]) -> str:
    items = []
    for name in dict.fromkeys(filter(None, (name.strip().lower() for name in names))):
        if name not in _COUNTERS and not re.fullmatch("r[0-9a-f]{1,16}", name):
            known = ", ".join(_COUNTERS)
            raise HotlensError(f"no counter is called {name}; there are: {known}, and raw rNNN")
        type, config = _COUNTERS.get(name) or (_RAW, int(name[1:], 16))
        items.append(f"{name}:{type}:{config}:{int(name not in _IN_KERNEL)}")
    if len(items) > _MOST_COUNTERS:
        raise HotlensError(f"at most {_MOST_COUNTERS} counters can be recorded at once")
    return ",".join(items)


def _run(
    command: Sequence[str], environment: dict[str, str], libraries: list[Path], out: IO[str] | None
) -> Running:
    with tempfile.TemporaryDirectory() as folder:
        # LD_PRELOAD has no way to quote a space or a colon in a path.
        links = [Path(folder, library.name) for library in libraries]
        for link, library in zip(links, libraries, strict=True):
            link.symlink_to(library)
        preloaded = [*filter(None, [environment.get("LD_PRELOAD")]), *map(str, links)]
        environment["LD_PRELOAD"] = ":".join(preloaded)
        with running(command, environment, out) as run:
            run.process.wait()
            return run


def _gather(folder: Path, output: Path, status: int) -> list[str]:
    """Give the largest trace the name that was asked for, and put the others beside it."""
    traces = sorted(folder.iterdir(), key=lambda trace: -trace.stat().st_size)
    if not traces:
        raise HotlensError(
            f"the command ran no OpenMP code on libomp (exit status {status}); "
            "build it with -fopenmp, and do not link the runtime statically"
        )
    traces[0].rename(output)
    others = [
        trace.rename(
            unused_path(output.with_name(f"{output.stem}-{trace.stem.split('-')[0]}"), SUFFIX)
        )
        for trace in traces[1:]
    ]
    return [f"another process used OpenMP too; its trace is {other}" for other in others]


def _notes_on_gcc(program: str) -> Iterator[str]:
    """The names of a program's libraries and imports lie near its start."""
    with suppress(OSError), open(program, "rb") as file:
        start = file.read(1 << 22)
        if b"libgomp.so" in start:
            yield "gcc's libgomp cannot be traced, so the program ran on LLVM's libomp"
            if b"omp_fulfill_event" in start:
                yield "gcc's detached tasks can crash on libomp; build the program with clang"
