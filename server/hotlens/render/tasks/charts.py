"""The Gantt chart, histograms and graph: in the editor's panel, in the report and as SVG files."""

import base64
import re
from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from hotlens.model.paths import relative_to
from hotlens.model.task_answers import DEEPEST, Lane, TaskCharts, TaskGraph, TaskLine
from hotlens.render.common.graphviz import MISSING, can_draw, svg_of
from hotlens.render.common.templating import page, render
from hotlens.render.tasks import losses
from hotlens.render.tasks.graph import dot_lines
from hotlens.render.tasks.legend import CRITICAL, Entry, legend_of
from hotlens.render.tasks.tables import headline
from hotlens.render.tasks.wording import limit, too_small

_MOST_LINES = 24
#: The width of a drawn Gantt chart's time axis. A lane has at most a bar per pixel.
_PIXELS = 1200


def tasks_page(charts: TaskCharts, root: str, nonce: str) -> str:
    """Return a page whose bars and nodes post their absolute file and recorded line."""
    return page(
        "Tasks", tasks_figure(charts, root, is_relative=False), nonce, ("gantt.js", "task_graph.js")
    )


def tasks_figure(charts: TaskCharts, root: str, *, is_relative: bool = True) -> Markup:
    report = charts.report
    legend = legend_of(report, root, is_relative=is_relative)
    notes = [
        (line, too_small(report, line), "warning") for line in report.lines if line.is_too_small
    ]
    if sentence := limit(report):
        notes.insert(0, (report.lines[0], sentence, ""))
    labels = [
        f"{relative_to(root, name.file)}:{name.line}" if name.file else name.name
        for name in report.names
    ]
    gantt = {
        "unit": report.unit,
        "duration": report.duration,
        "legend": legend,
        "critical": CRITICAL,
        "lanes": [
            [lane.label, lane.is_background, *map(_base64, (lane.starts, lane.lengths, lane.marks))]
            for lane in charts.lanes
        ],
    }
    return render(
        "tasks.html",
        recording=relative_to(root, charts.recording),
        headline=headline(report),
        report=report,
        legend=legend,
        notes=notes,
        labels=labels,
        losses=losses,
        most=_MOST_LINES,
        deepest=DEEPEST,
        gantt=gantt,
        histograms=[
            _histograms([line], legend, report.unit) for line in report.lines[:_MOST_LINES]
        ],
        graph=charts.graph,
        missing=MISSING,
        graph_svg=charts.graph and can_draw() and _graph(charts.graph, legend, report.unit),
    )


def svg_files(charts: TaskCharts, root: str) -> dict[str, str]:
    report, legend = charts.report, legend_of(charts.report, root)
    lines = report.lines[:_MOST_LINES]
    lanes = [(lane, list(_bars(lane, report.duration))) for lane in charts.lanes]
    gantt = render(
        "task_gantt.svg",
        report=report,
        headline=headline(report),
        lanes=lanes,
        legend=legend,
        keys=[line.key for line in lines],
        pixels=_PIXELS,
        critical=CRITICAL,
    )
    files = {"gantt.svg": gantt, "histograms.svg": _histograms(lines, legend, report.unit)}
    if charts.graph and can_draw():
        files["graph.svg"] = _graph(charts.graph, legend, report.unit)
    return {name: str(text) for name, text in files.items()}


def _histograms(lines: list[TaskLine], legend: list[Entry], unit: str) -> Markup:
    return render("task_histograms.svg", lines=lines, legend=legend, unit=unit)


def _graph(graph: TaskGraph, legend: list[Entry], unit: str) -> Markup:
    def linked(found: re.Match[str]) -> str:
        entry = legend[graph.nodes[int(found[1])].key]
        link = Markup('<g tabindex="0" data-file="{}" data-line="{}"').format(
            entry.file, entry.line
        )
        return str(link) if entry.file else "<g"

    return Markup(
        re.sub(r'<g id="task(\d+)"', linked, svg_of("".join(dot_lines(graph, legend, unit))))
    )


def _bars(lane: Lane, duration: int) -> Iterator[tuple[float, float, int]]:
    """Yield left, width and mark. Of the bars within one pixel, a critical or the longest stays."""
    scale = _PIXELS / max(duration, 1)
    left = np.frombuffer(lane.starts, "<f8") * scale
    width, marks = np.frombuffer(lane.lengths, "<f4") * scale, np.frombuffer(lane.marks, "<u4")
    pixels, firsts, which = np.unique(left.astype(int), return_index=True, return_inverse=True)
    if not len(pixels):
        return
    lasts = np.append(firsts[1:], len(left)) - 1
    best = np.lexsort((width, np.where(width < 1, marks & 1, 1), which))[lasts]
    widths = np.maximum(left[lasts] + width[lasts] - left[firsts], 0.3)
    yield from zip(left[firsts].tolist(), widths.tolist(), marks[best].tolist(), strict=True)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
