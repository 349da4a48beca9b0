"""``hotlens record``."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from hotlens.cli._console import print_json, print_lines, progress_line, warn
from hotlens.cli._request import root_option, running_json_option
from hotlens.model.answers import Selection
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Overview
from hotlens.render.lines.status import status_text
from hotlens.workspace.core import Setup, Workspace

if TYPE_CHECKING:
    from hotlens.workflows.destination import Recorded
    from hotlens.workflows.record import Sampling

_POSITIVE = click.IntRange(min=1)
_MODE_OPTIONS = {
    "jit": ("log_exec", "emitters"),
    "tasks": ("counters",),
    "gpu": ("kernel", "launches", "sample_launches"),
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="The file, or a folder.")
@click.option("--event", "-e", help="What to sample [default: cycles, else cpu-clock].")
@click.option("--frequency", "-F", type=_POSITIVE, help="Samples per second [default: 999].")
@click.option("--period", "-c", type=_POSITIVE, help="Events per sample, instead of a frequency.")
@click.option(
    "--pid", "-p", type=_POSITIVE, help="Sample this process, until Ctrl-C or COMMAND ends."
)
@click.option(
    "--call-graph",
    metavar="dwarf[,BYTES]|fp|lbr|none",
    help="How to find callers [default: dwarf; with --jit, fp].",
)
@click.option(
    "--off-cpu", is_flag=True, help="Also measure the time blocked on locks, I/O and sleeps."
)
@click.option("--jit", is_flag=True, help="Also gather generated code, with its names and lines.")
@click.option("--log-exec", is_flag=True, help="With --jit, have oneDNN time each primitive.")
@click.option("--emitters", metavar="N,...", help="With --jit, trace just these kernels' emitters.")
@click.option("--tasks", is_flag=True, help="Trace OpenMP tasks, instead of sampling.")
@click.option("--counters", metavar="NAME,...", help="With --tasks, count these events per task.")
@click.option("--gpu", is_flag=True, help="Measure GPU kernels with Nsight Compute.")
@click.option("--kernel", "-k", metavar="REGEX", help="With --gpu, measure only these kernels.")
@click.option("--launches", type=_POSITIVE, help="With --gpu, measure at most this many launches.")
@click.option(
    "--sample-launches",
    is_flag=True,
    help="With --gpu, measure one launch per kernel and grid, and estimate the rest.",
)
@root_option
@running_json_option
def record(
    command: tuple[str, ...],
    output: Path | None,
    jit: bool,
    log_exec: bool,
    emitters: str | None,
    tasks: bool,
    counters: str | None,
    gpu: bool,
    kernel: str | None,
    launches: int | None,
    sample_launches: bool,
    root: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Profile a command with the right flags. Earlier recordings are kept."""
    from hotlens.workflows.record import Sampling, record_profile
    from hotlens.workflows.record_jit import EXEC_WARNING, record_jit

    sampling = Sampling(**options)
    _check_usage(click.get_current_context().params, sampling)
    if log_exec:
        warn(EXEC_WARNING)
    stdout = sys.stderr if as_json else None
    if tasks:
        from hotlens.workflows.record_tasks import record_tasks

        recorded = record_tasks(command, output, stdout, counters.split(",") if counters else [])
    elif gpu:
        from hotlens.workflows.record_gpu import record_gpu

        recorded = record_gpu(
            command, output, stdout, kernel=kernel, launches=launches, is_sampled=sample_launches
        )
    elif jit:
        numbers = [int(number) for number in emitters.split(",")] if emitters else []
        recorded = record_jit(
            command, sampling, output, stdout, log_executions=log_exec, emitters=numbers
        )
    else:
        recorded = record_profile(command, sampling, output, stdout)
    _report(
        recorded,
        root,
        as_json,
        "tasks" if tasks else "lines" + " --metric off-cpu" * sampling.off_cpu,
    )


def _check_usage(given: dict[str, Any], sampling: "Sampling") -> None:
    modes = [f"--{mode}" for mode in _MODE_OPTIONS if given[mode]]
    if not given["command"] and not sampling.pid:
        raise click.UsageError("name a command after --, or a process with --pid")
    if not re.fullmatch(r"dwarf(,\d+)?|fp|lbr|none", sampling.call_graph or "none"):
        raise click.UsageError("--call-graph takes dwarf, dwarf,BYTES, fp, lbr or none")
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", given["emitters"] or "0"):
        raise click.UsageError("--emitters takes the numbers that `hotlens status` gives, as 3,7")
    if len(modes) > 1:
        raise click.UsageError(f"{' and '.join(modes)} exclude each other")
    if sampling.frequency and sampling.period:
        raise click.UsageError("--frequency and --period exclude each other")
    if (given["tasks"] or given["gpu"]) and sampling != type(sampling)():
        raise click.UsageError(f"{modes[0]} takes none of perf's sampling options")
    for mode, options in _MODE_OPTIONS.items():
        for option in options:
            if given[option] and not given[mode]:
                raise click.UsageError(f"--{option.replace('_', '-')} needs --{mode}")


def _report(recorded: "Recorded", root: Path, as_json: bool, next_step: str) -> None:
    """Read the recording now, so that the store has its lines before anything is rebuilt."""
    paths = tuple(str(path.resolve()) for path in (recorded.path, recorded.folder) if path)
    with progress_line() as progress:
        workspace = Workspace(Setup(str(root), paths), progress)
        snapshot = workspace.answer(Overview(Selection(only=paths)))
    snapshot.statuses = [
        replace(status, problems=tuple(p for p in status.problems if p.severity == "partial"))
        for status in snapshot.statuses
        if status.state != "unread" and status.recording.path.startswith(paths)
    ]
    name = workspace.relative(paths[0])
    earlier = recorded.earlier and workspace.relative(str(recorded.earlier.resolve()))
    for note in [*recorded.notes, *([f"the earlier {name} is now {earlier}"] if earlier else [])]:
        warn(note)
    if as_json:
        for problem in (*snapshot.problems, *(p for s in snapshot.statuses for p in s.problems)):
            warn(str(problem))
        shown = [s.summary for s in snapshot.shown if s.recording.path == paths[0]]
        wholes = [pair for s in shown for pair in zip(s.metrics, s.accounting, strict=True)]
        samples = next((account.whole for m, account in wholes if m.counts_samples), 0)
        print_json(
            {
                "recording": name,
                "samples": samples,
                "exit_status": recorded.status,
                "earlier": earlier,
            }
        )
    else:
        print_lines(
            [*status_text(snapshot), f"Next: `hotlens {next_step}`, or `hotlens status` for more."]
        )
    if recorded.status:
        raise HotlensError(f"the command ended with status {recorded.status}; {name} was kept")
