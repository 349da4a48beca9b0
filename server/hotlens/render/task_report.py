"""The report's section on tasks."""

from collections.abc import Iterable

from markupsafe import Markup

from hotlens.model.answers import Snapshot
from hotlens.render.tasks.charts import tasks_figure
from hotlens.workspace.core import Workspace
from hotlens.workspace.tasks import charts_of, is_trace


def task_report(workspace: Workspace, snapshot: Snapshot) -> Iterable[Markup]:
    for shown in filter(is_trace, snapshot.shown):
        charts = charts_of(workspace, shown.recording, snapshot.selection.filter)
        yield tasks_figure(charts, snapshot.root)
