"""What the charts of a trace draw."""

import numpy as np

from hotlens.analysis.nesting import grouped, innermost_stretches
from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.report import task_report
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.columns import add_up
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ChartTasks, ExportGraph
from hotlens.model.spans import Use
from hotlens.model.task_answers import (
    DEEPEST,
    SPEEDUP,
    Arrow,
    Lane,
    Node,
    TaskCharts,
    TaskGraph,
    TaskName,
    TaskReport,
)

#: Beyond these a layout takes seconds, and nobody can read it.
_MOST_NODES, _MOST_ARROWS = 80, 250
_SERIAL = TaskName("serial code")


def chart_tasks(selected: SelectedFacts, question: ChartTasks) -> TaskCharts:
    trace = Trace(selected)
    report = task_report(trace, question.speedup)
    report.names = [*report.names, _SERIAL]
    return TaskCharts(
        question.recording.path, report, _lanes(trace, report), _drawn_graph(trace, report)
    )


def export_graph(selected: SelectedFacts, question: ExportGraph) -> TaskGraph:
    trace = Trace(selected)
    if trace.spans.edges is None:
        raise HotlensError("the trace has no dependences; use .evt files, or `record --tasks`")
    return _whole_graph(trace, task_report(trace, SPEEDUP))


def _lanes(trace: Trace, report: TaskReport) -> list[Lane]:
    """Give a thread of tasks one lane over its background, and one of calls a lane per level."""
    spans = trace.spans
    if report.is_calls:
        nesting = trace.nesting
        row, level, (start, end) = nesting.row, nesting.depth, nesting.times()
        is_drawn = level < DEEPEST
    else:
        row, start, end = innermost_stretches(trace.with_waits)
        is_running = np.append(spans.work_rows(), False)[np.minimum(row, trace.size)]
        outer = trace.nesting.row[trace.nesting.depth == 0]
        outer = outer[~spans.explicit_rows()[outer]]
        level = np.append(np.full(len(outer), -1), np.zeros(int(is_running.sum()), int))
        row = np.append(outer, row[is_running])
        start = np.append(spans.start[outer], start[is_running])
        end = np.append(spans.end[outer], end[is_running])
        is_drawn = np.ones(len(row), bool)
    first_piece = row if spans.task is None else spans.task[row]
    marks = 2 * trace.key[row] + (_critical_rows(trace, report)[first_piece] & (level >= 0))
    threads = spans.thread[row]
    if (time := spans.thread_time) and time.is_whole:
        uses, at = time.uses, np.flatnonzero(time.uses.what == Use.SERIAL_WORK)
        order = np.argsort(np.append(start, uses.start[at]), kind="stable")
        added = (
            (threads, uses.thread[at]),
            (start, uses.start[at]),
            (end, uses.end[at]),
            (level, np.zeros(len(at), int)),
            (marks, np.full(len(at), 2 * report.names.index(_SERIAL) + 1)),
            (is_drawn, np.ones(len(at), bool)),
        )
        threads, start, end, level, marks, is_drawn = (np.append(*pair)[order] for pair in added)
    found = []
    for thread, bars in grouped(np.flatnonzero(is_drawn), threads[is_drawn]):
        label = trace.thread_names.get(thread) or f"thread {thread}"
        levels = dict(grouped(bars, level[bars]))
        for depth in sorted({0, *levels}):
            drawn = levels.get(depth, bars[:0])
            lane = Lane(
                label="" if depth else label,
                is_background=depth < 0,
                starts=(start[drawn] - report.start).astype("<f8").tobytes(),
                lengths=(end[drawn] - start[drawn]).astype("<f4").tobytes(),
                marks=marks[drawn].astype("<u4").tobytes(),
            )
            found.append(lane)
    return found


def _drawn_graph(trace: Trace, report: TaskReport) -> TaskGraph | None:
    """Return the graph of the tasks if it is small, and else that of their lines."""
    if trace.spans.edges is None:
        return None
    is_node = trace.is_task & trace.spans.work_rows()
    if is_node.sum() <= _MOST_NODES and trace.spans.edges.shape[1] <= _MOST_ARROWS:
        return _whole_graph(trace, report) if is_node.any() else None
    work = add_up(trace.key[is_node], trace.work[is_node], len(trace.names))
    keys = np.unique(trace.key[is_node])
    kept = np.sort(keys[np.argsort(-work[keys], kind="stable")[:_MOST_NODES]])
    node = np.where(is_node & np.isin(trace.key, kept), np.searchsorted(kept, trace.key), -1)
    graph = _graph(trace, report, node)
    graph.arrows.sort(key=lambda arrow: (not arrow.is_critical, -arrow.count))
    omitted = len(keys) - len(kept) + len(graph.arrows[_MOST_ARROWS:])
    return TaskGraph(graph.nodes, graph.arrows[:_MOST_ARROWS], True, omitted)


def _whole_graph(trace: Trace, report: TaskReport) -> TaskGraph:
    is_node = trace.is_task & trace.spans.work_rows()
    return _graph(trace, report, np.where(is_node, np.cumsum(is_node) - 1, -1))


def _graph(trace: Trace, report: TaskReport, node: np.ndarray) -> TaskGraph:
    """Draw each row as the given node, or not at all for -1."""
    rows, size = np.flatnonzero(node >= 0), int(node.max(initial=-1)) + 1
    keys = np.zeros(size, int)
    keys[node[rows]] = trace.key[rows]
    columns = (
        keys,
        add_up(node[rows], None, size),
        add_up(node[rows], trace.work[rows], size),
        add_up(node[rows], _critical_rows(trace, report)[rows], size) > 0,
    )
    following = np.full(trace.size, -1)
    for region in report.regions:
        path = [step.row for step in region.critical_path]
        following[path[:-1]] = path[1:]
    assert trace.spans.edges is not None
    arrows = _arrows(trace.spans.edges, node, following, is_creation=False)
    if (parent := trace.spans.parent) is not None:
        children = rows[parent[rows] >= 0]
        arrows += _arrows(np.stack([parent[children], children]), node, following, is_creation=True)
    return TaskGraph(list(map(Node, *(column.tolist() for column in columns))), arrows, False)


def _arrows(
    edges: np.ndarray, node: np.ndarray, following: np.ndarray, *, is_creation: bool
) -> list[Arrow]:
    sources, targets = edges[:, (node[edges] >= 0).all(axis=0)]
    pairs, which = np.unique(node[sources] << 32 | node[targets], return_inverse=True)
    is_critical = add_up(which, following[sources] == targets, len(pairs)) > 0
    columns = pairs.tolist(), add_up(which, None, len(pairs)).tolist(), is_critical.tolist()
    return [
        Arrow(pair >> 32, pair & 0xFFFFFFFF, count, is_creation, critical)
        for pair, count, critical in zip(*columns, strict=True)
    ]


def _critical_rows(trace: Trace, report: TaskReport) -> np.ndarray:
    is_critical = np.zeros(trace.size, bool)
    is_critical[[step.row for region in report.regions for step in region.critical_path]] = True
    return is_critical
