"""Questions about task traces. A worker's parent imports this too, so numpy loads late."""

from typing import TYPE_CHECKING

from hotlens.model.answers import Filter, ShownRecording, Snapshot
from hotlens.model.metrics import TASKS
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.model.task_answers import SPEEDUP, TaskCharts, TaskReport
from hotlens.workspace.core import Workspace

if TYPE_CHECKING:
    from hotlens.analysis.placed import Placed


def is_trace(shown: ShownRecording) -> bool:
    return shown.recording.kind == "tasks" and TASKS in shown.summary.metrics


def chosen_trace(workspace: Workspace, snapshot: Snapshot) -> ShownRecording:
    traces = [shown for shown in snapshot.shown if is_trace(shown)]
    if not traces:
        raise HotlensError(
            "there is no task trace here; make one with `hotlens record --tasks -- COMMAND`"
        )
    if len(traces) > 1:
        names = ", ".join(workspace.relative(shown.recording.path) for shown in traces)
        raise HotlensError(f"name one trace: {names}")
    return traces[0]


def report_of(
    workspace: Workspace, recording: Recording, filter: Filter, speedup: float = SPEEDUP
) -> TaskReport:
    def analyse(placed: "Placed") -> TaskReport:
        from hotlens.analysis.tasks.report import task_report
        from hotlens.analysis.tasks.trace import Trace

        return task_report(Trace(placed), speedup)

    return workspace.ask(recording, filter, ("tasks", speedup), TaskReport, analyse)


def charts_of(
    workspace: Workspace, recording: Recording, filter: Filter, speedup: float = SPEEDUP
) -> TaskCharts:
    """Return all that the charts need. It is as large as the trace, and so is not cached."""
    from hotlens.analysis.tasks.charts import drawn_graph, lanes
    from hotlens.analysis.tasks.trace import Trace

    report = report_of(workspace, recording, filter, speedup)
    trace = Trace(workspace.placed(recording, filter))
    return TaskCharts(recording.path, report, lanes(trace, report), drawn_graph(trace, report))
