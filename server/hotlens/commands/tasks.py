"""``hotlens tasks``."""

import math
import os
from pathlib import Path

from hotlens.commands.output import unlinked
from hotlens.commands.request import DEFAULT_TOP, Count, Output, Request
from hotlens.model.problems import UsageError
from hotlens.model.questions import ChartTasks, ReportTasks
from hotlens.model.task_answers import SPEEDUP
from hotlens.render.common import graphviz
from hotlens.render.common.plain import printable
from hotlens.render.tasks.tables import tasks_document, tasks_text
from hotlens.workspace.tables import chosen_trace


def tasks(
    request: Request,
    recording: str | None = None,
    speedup: float = SPEEDUP,
    svg: str | None = None,
    top: Count | None = None,
) -> Output:
    """Show a trace's tasks, its critical path, and the line that limits the speed-up."""
    if not 1 < speedup < math.inf:
        raise UsageError("--speedup takes a finite number above 1")
    if recording:
        request.select(recording)
    shown, root = chosen_trace(request.snapshot()), str(request.workspace.root)
    subject = shown.recording, request.selection.filter, speedup
    report = request.workspace.answer(ReportTasks(*subject))
    written = _write_charts(request, ChartTasks(*subject), svg) if svg else []
    if request.as_json:
        return tasks_document(root, shown, report, top) | {"charts": written}
    text = tasks_text(root, shown, report, top or DEFAULT_TOP)
    return [*text, *(printable(f"Wrote {path}.") for path in written)]


def _write_charts(request: Request, question: ChartTasks, folder: str) -> list[str]:
    from hotlens.render.tasks.charts import svg_files

    charts = request.workspace.answer(question)
    if charts.graph and not graphviz.can_draw():
        request.warn(f"graph.svg is left out: {graphviz.MISSING}")
    os.makedirs(folder, exist_ok=True)
    files = {
        str(Path(folder, n)): t for n, t in svg_files(charts, str(request.workspace.root)).items()
    }
    for path, text in files.items():
        with request.output(unlinked(path)) as file:
            file.write(text.encode())
    return list(files)
