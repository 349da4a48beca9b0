"""The files of each format in which a task trace can be exported."""

from collections.abc import Iterable

from hotlens.formats.chrome import writer as chrome
from hotlens.formats.libkomp import writer as libkomp
from hotlens.formats.paje import writer as paje
from hotlens.model.answers import Filter
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ExportGraph, ExportTimeline, ReportTasks
from hotlens.model.recordings import Recording
from hotlens.render.tasks.graph import dot_lines
from hotlens.render.tasks.legend import legend_of
from hotlens.workspace.core import Workspace


def exported_files(
    workspace: Workspace, recording: Recording, filter: Filter, format: str
) -> dict[str, Iterable[str]]:
    """Return each file's lines. A format of one file leaves its name to the user."""
    if format == "dot":
        report = workspace.answer(ReportTasks(recording, filter))
        legend = legend_of(report, str(workspace.root))
        return {
            "": dot_lines(workspace.answer(ExportGraph(recording, filter)), legend, report.unit)
        }
    timeline = workspace.answer(ExportTimeline(recording, filter))
    if format == "csv":
        return {
            "tasks.csv": libkomp.task_lines(timeline),
            "threads.csv": libkomp.thread_lines(timeline),
            "parallels.csv": libkomp.region_lines(timeline),
        }
    if format == "counters" and not timeline.spans.counters:
        raise HotlensError("the trace has no counters; record some with `--tasks --counters NAME`")
    write = {"counters": libkomp.counter_lines, "paje": paje.trace_lines}
    return {"": write.get(format, chrome.trace_lines)(timeline)}
