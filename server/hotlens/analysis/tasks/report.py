"""Work, span and the critical path of each region, and what faster tasks would change."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from hotlens.analysis.selected import SelectedFacts
from hotlens.analysis.tasks.graph import Graph
from hotlens.analysis.tasks.lines import Team, task_lines
from hotlens.analysis.tasks.losses import lock_bounds, split_of
from hotlens.analysis.tasks.trace import Trace
from hotlens.model.columns import add_up
from hotlens.model.questions import ReportTasks
from hotlens.model.task_answers import Load, Region, Split, Step, TaskLine, TaskReport, imbalance


def report_tasks(selected: SelectedFacts, question: ReportTasks) -> TaskReport:
    return task_report(Trace(selected), question.speedup)


def task_report(trace: Trace, speedup: float) -> TaskReport:
    spans, team = trace.spans, Team(trace)
    lines, regions = task_lines(trace, team), _regions(trace)
    start, duration = _extent(trace, np.ones(trace.size, bool))
    threads = team.whole_loads(duration)
    report = TaskReport(
        tasks=sum(region.tasks for region in regions),
        work=sum(region.work for region in regions),
        unit=spans.unit,
        is_calls=trace.is_calls,
        speedup=speedup,
        start=start,
        duration=duration,
        names=trace.names,
        lines=lines,
        regions=regions,
        threads=threads,
        nodes=team.by_node(threads),
    )
    if spans.edges is not None:
        _add_graph(report, trace, spans.edges)
    report.imbalance = imbalance(threads, len(threads))
    for line in lines:
        line.imbalance = imbalance(line.threads, len(threads))
    if split := split_of(trace):
        _add_split(report, split)
    if not (regions[-1].tasks or regions[-1].work):
        regions.pop()
    if report.is_calls:
        lines.sort(key=lambda line: (not trace.names[line.key].file, -line.self_time))
    else:
        lines.sort(key=lambda line: (line.faster_span or 0, -line.work, -line.self_time))
    return report


def _add_split(report: TaskReport, split: Split) -> None:
    report.split, serial = split, split.serial_work * split.is_whole
    if split.is_whole:
        report.start, report.duration = split.start, split.duration
    report.work += serial
    report.span = (report.span or 0) + serial
    known = {load.id: load for load in report.threads}
    report.threads = [
        replace(load, work=load.work + split.serial_by_thread[id] * split.is_whole, idle=idle)
        for id, idle in split.idle.items()
        for load in [known.get(id, Load(id, 1, 0, 0))]
    ]
    waited = {loss.key: loss.time for loss in split.losses if loss.kind == "imbalance"}

    def ratio(work: int, lost: int) -> float | None:
        """At a barrier, work and waiting add up to that of the busiest thread, for each."""
        return 1 + lost / work if work > 0 and split.threads > 1 else None

    report.imbalance = ratio(split.work - split.serial_work, sum(waited.values()))
    for line in report.lines:
        line.imbalance = ratio(line.work, waited.get(line.key, 0))
        line.faster_span = (line.faster_span or 0) + serial


def _regions(trace: Trace) -> list[Region]:
    size, known = trace.n_regions, trace.spans.regions
    tasks = np.bincount(trace.region[trace.is_counted], minlength=size)
    extents: list[tuple[int | None, int, int]] = []
    if known:
        columns = known.id, known.start, known.end - known.start
        extents += zip(*(column.tolist() for column in columns), strict=True)
    extents.append((None, *_extent(trace, trace.is_on_cpu & (trace.region == size - 1))))
    work = add_up(trace.region, trace.work, size)
    keys: list[int | None] = [None] * size
    if known and known.frame is not None:
        keys[:-1] = trace.key_of_site[known.frame].tolist()
    return [
        Region(id=id, start=start, duration=duration, tasks=count, work=time, key=key)
        for (id, start, duration), count, time, key in zip(
            extents, tasks.tolist(), work.tolist(), keys, strict=True
        )
    ]


def _extent(trace: Trace, is_taken: np.ndarray) -> tuple[int, int]:
    if not is_taken.any():
        return 0, 0
    start = int(trace.spans.start[is_taken].min())
    return start, int(trace.spans.end[is_taken].max()) - start


def _add_graph(report: TaskReport, trace: Trace, edges: np.ndarray) -> None:
    graph, regions = Graph(trace), report.regions
    n_edges = np.bincount(trace.region[edges[1]], minlength=len(regions)).tolist()
    is_counted = np.append(trace.is_counted, False)[graph.row]
    is_counted &= np.diff(graph.row, prepend=-1) != 0
    longest = graph.longest(graph.lengths(is_counted.astype(np.int64))).tolist()
    held, locks = lock_bounds(trace)
    held = np.minimum(held, [region.work for region in regions])
    for index, (region, nodes) in enumerate(zip(regions, graph.critical_paths(), strict=True)):
        region.edges, region.longest_path = n_edges[index], longest[index]
        region.critical_path = _steps(trace, graph.row[nodes], graph.time[nodes])
        region.span = sum(step.time for step in region.critical_path)
        if region.key is not None:  # A time range does not clip the delay of a detached task.
            region.span = min(region.span, region.duration)
        if held[index] > region.span:
            region.span, region.lock, region.critical_path = int(held[index]), int(locks[index]), []
    report.edges, report.longest_path = sum(n_edges), max(longest)
    report.span = sum(region.span or 0 for region in regions)
    shares: list[Counter[int]] = [Counter() for _ in regions]
    for region, by_key in zip(regions, shares, strict=True):
        for step in region.critical_path:
            by_key[step.key] += step.time
    key = np.append(trace.key, -1)[graph.row]
    for line in report.lines:
        _add_what_if(
            report, line, [by_key[line.key] for by_key in shares], graph, key == line.key, held
        )


def _add_what_if(
    report: TaskReport,
    line: TaskLine,
    shares: list[int],
    graph: Graph,
    is_of_line: np.ndarray,
    held: np.ndarray,
) -> None:
    """Search the graph again, since another path may become the critical one."""
    line.critical, line.faster_span = sum(shares), report.span
    if line.critical:
        faster = np.where(is_of_line, graph.time / report.speedup, graph.time)
        spans = np.maximum(graph.longest(graph.lengths(faster)), held)
        spans = np.minimum(spans, [region.span or 0 for region in report.regions])
        line.faster_span = round(spans.sum())
        for region, share, span in zip(report.regions, shares, spans.tolist(), strict=True):
            if share:
                region.shares[line.key] = share, round(span)


def _steps(trace: Trace, rows: np.ndarray, time: np.ndarray) -> list[Step]:
    """Join neighbouring strands of one task."""
    if not len(rows):
        return []
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    rows, time = rows[firsts], np.add.reduceat(time, firsts)
    columns = rows, trace.key[rows], trace.spans.thread[rows], trace.spans.start[rows], time
    return list(map(Step, *(column.tolist() for column in columns)))
