"""``hotlens scale``."""

import re
import sys
import tempfile
from pathlib import Path

import click

from hotlens.analysis.tasks.scaling import scaling_of
from hotlens.cli._console import print_json, print_lines, progress_line, warn
from hotlens.cli._request import root_option, running_json_option
from hotlens.commands.output import check_folder, output_file
from hotlens.model.answers import Filter, Selection
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Overview, ReportTasks
from hotlens.model.task_answers import TaskReport
from hotlens.render.tasks.scaling import scaling_document, scaling_svg, scaling_text
from hotlens.workflows.scale import trace_each, usual_counts
from hotlens.workspace.core import Setup, Workspace


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--threads", metavar="N,...", help="The numbers of threads [default: 1, 2, 4... all cores]."
)
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the traces in this folder.",
)
@click.option("--svg", type=click.Path(dir_okay=False), help="Write the chart to this file.")
@root_option
@running_json_option
def scale(
    command: tuple[str, ...],
    threads: str | None,
    output: Path | None,
    svg: str | None,
    root: Path,
    as_json: bool,
) -> None:
    """Run an OpenMP program on several numbers of threads, and show its speed-up and losses."""
    counts = usual_counts() if threads is None else _counts(threads)
    if svg:
        check_folder(svg)
    reports: dict[int, TaskReport] = {}
    notes: dict[str, None] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for count, recorded in trace_each(command, counts, output or Path(scratch), sys.stderr):
            report = _report(root, recorded.path)
            assert report.split
            notes |= dict.fromkeys(recorded.notes)
            if (used := report.split.threads) != count:
                notes[f"with OMP_NUM_THREADS={count} it ran on {counted(used, 'thread')}"] = None
            reports.setdefault(used, report)
    for note in notes:
        warn(note)
    if len(reports) < 2:
        raise HotlensError("it always ran on as many threads; let it heed OMP_NUM_THREADS")
    ordered, place = [reports[count] for count in sorted(reports)], str(root.resolve())
    scaling = scaling_of(ordered)
    if svg:
        with output_file(svg) as file:
            file.write(scaling_svg(scaling).encode())
    if as_json:
        print_json(scaling_document(place, scaling, ordered) | {"chart": svg})
    else:
        print_lines(scaling_text(place, scaling, ordered[-1]))


def _counts(spelt: str) -> list[int]:
    items = [item.strip() for item in spelt.split(",")]
    if not all(re.fullmatch("[1-9][0-9]{0,3}", item) for item in items) or len(set(items)) < 2:
        raise click.UsageError("--threads takes two or more numbers, such as 1,2,4,8")
    return sorted(set(map(int, items)))


def _report(root: Path, trace: Path) -> TaskReport:
    paths = (str(trace.resolve()),)
    with progress_line() as progress:
        workspace = Workspace(Setup(str(root), paths), progress)
        snapshot = workspace.answer(Overview(Selection(only=paths)))
        for shown in snapshot.shown:
            if (report := workspace.answer(ReportTasks(shown.recording, Filter()))).split:
                for problem in shown.summary.problems:
                    if problem.severity == "partial":
                        warn(f"{trace.name}: {problem}")
                return report
    causes = "; ".join(status.message for status in snapshot.statuses if status.state != "unread")
    raise HotlensError(f"{trace.name} cannot be used: {causes}")
