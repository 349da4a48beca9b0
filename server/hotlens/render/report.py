"""One offline page with a workspace's hottest lines, charts, annotated sources and listings."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence

from markupsafe import Markup

from hotlens.binary.names import short_name
from hotlens.model.answers import FunctionCost, LineCost, ShownRecording, Snapshot
from hotlens.model.metrics import format_share
from hotlens.model.questions import ChartTasks, Flames, GroupCalls, HottestCode
from hotlens.render.calls.clusters import clusters_plot
from hotlens.render.code.listing import render_listing
from hotlens.render.common.amounts import bare, self_heading
from hotlens.render.common.heat import level
from hotlens.render.common.templating import page, render
from hotlens.render.gpu import kernels as gpu
from hotlens.render.gpu.wording import amounts
from hotlens.render.lines.findings import worded
from hotlens.render.lines.flame import flame_figure
from hotlens.render.lines.status import accounts, origin_of
from hotlens.render.lines.tables import cost_cells
from hotlens.render.tasks.charts import tasks_figure
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.core import Workspace
from hotlens.workspace.edits import FileView, LineNumbers, origin_follower, view_file
from hotlens.workspace.kernels import kernels_in
from hotlens.workspace.tables import definition_today, hottest_functions, is_trace, line_rows

_MOST_ROWS = 15
_MOST_SOURCES = 200
_MOST_LISTINGS = 20
_MOST_KERNELS = 30
#: So many lines are shown before and after each that has numbers. A short file is shown whole.
_CONTEXT_LINES, _SHORT_FILE_LINES = 10, 200
#: How far before an excerpt colouring may start, so as not to start within a comment or a string.
_LEAD_LINES = 50
_MOST_CHARACTERS = 1000

_Values = dict[str, object]


def report_page(workspace: Workspace, snapshot: Snapshot) -> str:
    sections = [
        {"title": title, "body": Markup().join(parts)}
        for title, draw in _SECTIONS
        if (parts := list(draw(workspace, snapshot)))
    ]
    title = f"Hotlens: {workspace.root.name}"
    recordings = [
        (workspace.relative(s.recording.path), origin_of(s.recording), accounts(snapshot, s), s)
        for s in snapshot.statuses
        if s.state != "unread"
    ]
    files = _hottest_files(snapshot)
    body = render(
        "report.html",
        title=title,
        recordings=recordings,
        sections=sections,
        sources=[_source(workspace, snapshot, file) for file in files[:_MOST_SOURCES]],
        n_more_sources=len(files) - _MOST_SOURCES,
        listings=list(_listings(workspace, snapshot)),
    )
    return page(title, body, secrets.token_hex(16), _SCRIPTS)


def _lines(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    def rows(shown: ShownRecording) -> Iterator[_Values]:
        hottest = sorted(line_rows(shown), key=lambda row: -row.cost.self[0])
        for row in [row for row in hottest if row.line and row.cost.self[0]][:_MOST_ROWS]:
            file, recorded = workspace.relative(row.file), row.recorded_lines[0]
            text = split_lines(shown.sources[row.file].text or "")[recorded - 1 : recorded]
            place = {"file": file, "recorded": recorded, "place": f"{file}:{row.line}"}
            yield place | {
                "cells": _cells(shown, row.cost),
                "text": _clipped("".join(text).strip()),
            }

    return _tables(workspace, snapshot, rows)


def _functions(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    def rows(shown: ShownRecording) -> Iterator[_Values]:
        for function in hottest_functions(shown, 0)[:_MOST_ROWS]:
            line = definition_today(shown, function)
            file = workspace.relative(function.file) if function.file and line else None
            yield {
                "cells": _cells(shown, function),
                "file": file,
                "recorded": function.line,
                "place": f"{file}:{line}" if file else os.path.basename(function.module),
                "text": short_name(function.name),
            }

    return _tables(workspace, snapshot, rows)


def _flames(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for shown in _measured(snapshot):
        if (metric := shown.summary.metrics[0]).has_share:
            graph = workspace.answer(Flames(shown.recording, snapshot.selection.filter, metric))
            if len(graph.flames) > 1:
                yield flame_figure(graph, snapshot.root, is_relative=True)


def _tasks(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for shown in filter(is_trace, snapshot.shown):
        charts = workspace.answer(ChartTasks(shown.recording, snapshot.selection.filter))
        yield tasks_figure(charts, snapshot.root)


def _gpu_runs(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for shown in (shown for shown in snapshot.shown if "gpu run" in shown.summary.holds):
        if run := kernels_in(workspace, shown, snapshot.selection.filter).gpu:
            rows = [
                {
                    "cells": gpu.cells(k, run),
                    "file": k.file and workspace.relative(k.file),
                    "line": k.line,
                }
                for k in run.kernels[:_MOST_KERNELS]
            ]
            yield render(
                "gpu.html",
                recording=workspace.relative(shown.recording.path),
                amounts=amounts(run.work, run),
                headings=gpu.HEADINGS,
                rows=rows,
                n_more=len(run.kernels) - len(rows),
                opcodes=run.work.top_opcodes,
                sentences=list(gpu.sentences(run, _MOST_KERNELS)),
            )


def _timed_calls(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for shown in (shown for shown in snapshot.shown if "timings" in shown.summary.holds):
        if behaviours := workspace.answer(GroupCalls(shown.recording, snapshot.selection.filter)):
            function = shown.summary.functions[0]
            yield render(
                "calls.html",
                function=function.name,
                file=function.file and workspace.relative(function.file),
                line=function.line,
                recording=workspace.relative(shown.recording.path),
                measure=behaviours.measure,
                plot=clusters_plot(behaviours),
            )


#: Each section's title and parts; one without parts is left out.
_SECTIONS: list[tuple[str, Callable[[Workspace, Snapshot], Iterable[Markup]]]] = [
    ("Hottest lines", _lines),
    ("Functions", _functions),
    ("Flame graph", _flames),
    ("Tasks", _tasks),
    ("GPU kernels", _gpu_runs),
    ("Calls", _timed_calls),
]
_SCRIPTS = ("flame.js", "gantt.js")


def _measured(snapshot: Snapshot) -> list[ShownRecording]:
    return [shown for shown in snapshot.shown if shown.summary.metrics]


def _tables(
    workspace: Workspace, snapshot: Snapshot, rows_of: Callable[[ShownRecording], Iterable[_Values]]
) -> Iterator[Markup]:
    tables = [
        {
            "recording": workspace.relative(shown.recording.path),
            "metric": shown.summary.metrics[0].label,
            "headings": _headings(shown),
            "rows": rows,
        }
        for shown in _measured(snapshot)
        if (rows := list(rows_of(shown)))
    ]
    if tables:
        yield render("hottest.html", tables=tables)


def _hottest_files(snapshot: Snapshot) -> list[str]:
    shares: dict[str, float] = {}
    for shown in snapshot.shown:
        for file, costs in shown.summary.files.items():
            own = sum(cost.self[0] for cost in costs.lines.values())
            share = own and own / (shown.summary.accounting[0].whole or 1)
            shares[file] = shares.get(file, 0) + share
    return sorted(shares, key=lambda file: -shares[file])


def _source(workspace: Workspace, snapshot: Snapshot, file: str) -> _Values:
    lines = split_lines(read_source(file) or "")
    view = view_file(snapshot, file, "\n".join(lines))
    excerpts = _excerpts([*view.lines, *view.definitions, *view.findings], len(lines))
    having = [shown for shown in _measured(snapshot) if file in shown.summary.files]
    rows, last = [], 0
    for line, html in _highlighted(file, lines, excerpts):
        numbers = {each.shown.recording: each for each in view.lines.get(line, ())}
        shares = [_share(each) for each in numbers.values()]
        rows.append(
            {
                "line": line,
                "n_skipped": line - last - 1,
                "html": html,
                "cells": [c.text for s in having for c in cost_cells(numbers.get(s.recording), 0)],
                "heat": level(shares[0] if shares else 0),
                "recorded": " ".join(map(str, _recorded_lines(view, line))),
                "findings": [
                    note for _, each in view.findings.get(line, ()) for note in worded(each)
                ],
            }
        )
        last = line
    headings = [
        heading
        for shown in having
        for heading in (shown.summary.metrics[0].label, *_headings(shown)[1:])
    ]
    path = workspace.relative(file)
    return {"path": path, "headings": headings, "rows": rows, "n_skipped": len(lines) - last}


def _excerpts(marked: Iterable[int], n_lines: int) -> list[range]:
    """Return the runs of lines to show. No gap between them is shorter than the context."""
    if n_lines <= _SHORT_FILE_LINES:
        return [range(1, n_lines + 1)]
    runs: list[range] = []
    for line in sorted(line for line in marked if 0 < line <= n_lines):
        start = max(1, line - _CONTEXT_LINES)
        if runs and start - runs[-1].stop < _CONTEXT_LINES:
            start = runs.pop().start
        runs.append(range(start, min(line + _CONTEXT_LINES, n_lines) + 1))
    return runs


def _clipped(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _recorded_lines(view: FileView, line: int) -> set[int]:
    """Return the recorded lines that links to today's line carry."""
    lines = {recorded for each in view.lines.get(line, ()) for recorded in each.recorded_lines}
    return lines | {definition.line for _, definition in view.definitions.get(line, ())}


def _share(numbers: LineNumbers) -> float:
    return numbers.cost.self[0] / (numbers.shown.summary.accounting[0].whole or 1)


def _headings(shown: ShownRecording) -> tuple[str, str, str]:
    """A column that will stay empty gets none."""
    metric = shown.summary.metrics[0]
    totals = [
        cost.total[0] for file in shown.summary.files.values() for cost in file.lines.values()
    ]
    totals += [function.total[0] for function in shown.summary.functions]
    has_totals = any(total is not None for total in totals)
    return self_heading(metric), "share" * metric.has_share, "total" * has_totals


def _cells(shown: ShownRecording, cost: LineCost | FunctionCost) -> tuple[str, str, str]:
    metric, whole = shown.summary.metrics[0], shown.summary.accounting[0].whole
    share = format_share(cost.self[0], whole) if metric.has_share else ""
    return bare(cost.self[0], metric.unit), share, bare(cost.total[0], metric.unit)


def _highlighted(
    file: str, lines: Sequence[str], excerpts: list[range]
) -> Iterator[tuple[int, Markup]]:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import TextLexer, find_lexer_class_for_filename

    lexer = (find_lexer_class_for_filename(file) or TextLexer)(stripnl=False)
    formatter = HtmlFormatter(nowrap=True)
    for excerpt in excerpts:
        first = excerpt.start - 1
        earlier = range(first, max(first - _LEAD_LINES, -1), -1)
        start = next((at for at in earlier if _is_at_top_level(lines, at)), first)
        text = "".join(_clipped(line) + "\n" for line in lines[start : excerpt.stop - 1])
        rows = highlight(text, lexer, formatter).split("\n")[first - start :]
        yield from zip(excerpt, map(Markup, rows), strict=False)


def _is_at_top_level(lines: Sequence[str], at: int) -> bool:
    return at == 0 or (not lines[at - 1].strip() and bool(lines[at][:1].strip()))


def _listings(workspace: Workspace, snapshot: Snapshot) -> Iterator[_Values]:
    scope = snapshot.recordings, snapshot.selection.filter
    for listing in workspace.answer(HottestCode(*scope, "intel", _MOST_LISTINGS)):
        rows = [
            {
                "text": row.text,
                "kind": row.kind,
                "heat": level(row.share),
                "file": workspace.relative(row.origins[0].file) if row.origins else None,
                "line": row.origins[0].line if row.origins else None,
            }
            for row in render_listing(listing, snapshot.root, origin_follower(listing.sources)).rows
        ]
        yield {"name": short_name(listing.name), "rows": rows}
