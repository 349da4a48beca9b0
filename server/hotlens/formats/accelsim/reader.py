"""A folder's traces, joined to the workspace's cubins by name, offset and opcode."""

import re
from collections.abc import Iterator
from pathlib import Path

from hotlens.formats._input import read_head, read_lines
from hotlens.formats.accelsim import STATISTICS, is_trace, listed_in
from hotlens.formats.accelsim.trace import Trace, read_trace
from hotlens.formats.cuda.runs import RunBuilder
from hotlens.model.facts import Facts
from hotlens.model.kernels import WARPS
from hotlens.model.launches import Launch
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording

_AGAIN = "copy or trace it again"
#: A trace's name, and last the number of rows that the tracer wrote to it.
_ROWS = re.compile(r"\s*(kernel-[\w-]+)\..*,\s*(\d{1,18})\s*$")


def read_traces(recording: Recording, lookup: Lookup) -> Facts:
    run = RunBuilder(lookup)
    paths, expected = _paths(recording), dict(_expected_rows(recording))
    if missing := [path for path in paths if not path.is_file()]:
        cause = f"{counted(len(missing), 'trace')} missing, such as {missing[0].name}"
        run.problems.append(Problem(cause, "copy the whole folder"))
    for number, path in enumerate(paths):
        lookup.progress(f"reading {path.name}", number / len(paths))
        try:
            trace = read_trace(read_lines(path, run.problems)) if path.is_file() else None
        except HotlensError as error:
            run.problems.append(Problem(f"{path.name}: {error}"))
            continue
        if trace:
            run.problems += _damage(path, trace, expected.get(path.name.partition(".")[0], 0))
            _add(run, trace)
    if not run.launches:
        raise HotlensError(str(run.problems[0]) if run.problems else "it lists no kernel's trace")
    facts = run.facts()
    facts.run.caveats.append("In a trace, a thread whose predicate is false counts as inactive.")
    return facts


def _paths(recording: Recording) -> list[Path]:
    """Return the traces in the order of their launches."""
    if not is_trace(read_head(Path(recording.path))):
        return list(dict.fromkeys(listed_in(Path(recording.path))))
    return sorted(map(Path, recording.files), key=lambda path: (len(path.name), path.name))


def _expected_rows(recording: Recording) -> Iterator[tuple[str, int]]:
    for path in recording.files:
        for line in read_lines(path, []) if Path(path).name == STATISTICS else ():
            if len(line) < 1 << 16 and (row := _ROWS.match(line)):
                yield row[1], int(row[2])


def _damage(path: Path, trace: Trace, expected_rows: int) -> Iterator[Problem]:
    if trace.n_damaged:
        yield Problem(f"{path.name} has {counted(trace.n_damaged, 'cut or damaged row')}", _AGAIN)
    elif trace.is_cut:
        yield Problem(f"{path.name} is cut short", _AGAIN)
    elif trace.n_rows < expected_rows and "LDGSTS" not in trace.opcodes.values():
        yield Problem(f"{path.name} has {trace.n_rows:,} of its {expected_rows:,} rows", _AGAIN)


def _add(run: RunBuilder, trace: Trace) -> None:
    code = run.known.code(trace.name, trace.opcodes)
    tally = run.kernel(trace.name, code)
    run.add(tally, code, trace.counts)
    executed = trace.counts[WARPS]
    for offset, count in executed.items():
        tally.opcodes[trace.opcodes[offset]] += count
    run.launches.append(Launch(tally.index, trace.grid, executed.total()))
