"""One offline page with a workspace's hottest lines, charts, annotated sources and listings.

Every line that it names or links to is one of today's, whichever version a recording was made of.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from markupsafe import Markup

from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from hotlens.binary.names import short_name
from hotlens.model.answers import FunctionCost, LineCost, ShownRecording, Snapshot
from hotlens.model.metrics import format_share
from hotlens.model.paths import relative_to
from hotlens.model.questions import (
    Answer,
    ChartTasks,
    DescribeKernels,
    Flames,
    GroupCalls,
    HottestCode,
    Question,
)
from hotlens.render.calls.clusters import clusters_plot
from hotlens.render.code.listing import render_listing
from hotlens.render.common.amounts import bare, self_heading
from hotlens.render.common.heat import level
from hotlens.render.common.templating import page, render
from hotlens.render.gpu import kernels as gpu
from hotlens.render.gpu.wording import amounts
from hotlens.render.lines.filters import filter_labels
from hotlens.render.lines.findings import worded
from hotlens.render.lines.flame import FlameViews, flame_figure
from hotlens.render.lines.rankings import label_of
from hotlens.render.lines.status import accounts, origin_of
from hotlens.render.lines.tables import cost_cells
from hotlens.render.tasks.charts import tasks_figure
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.core import Workspace
from hotlens.workspace.edits import (
    LineNumbers,
    Texts,
    charts_today,
    line_follower,
    origin_follower,
    saved_lines,
    view_file,
)
from hotlens.workspace.tables import columns_named, hottest_functions, hottest_lines, is_trace

_MOST_ROWS = 15
_MOST_SOURCES = 200
#: Beyond the fewest, functions are listed only while the page stays below so many rows of code.
_FEWEST_LISTINGS, _MOST_LISTINGS, _MOST_CODE_ROWS = 20, 60, 20_000
_MOST_KERNELS = 30
#: So many lines are shown before and after each that has numbers. A short file is shown whole.
_CONTEXT_LINES, _SHORT_FILE_LINES = 10, 200
#: How far before an excerpt colouring may start, so as not to start within a comment or a string.
_LEAD_LINES = 50
_MOST_CHARACTERS = 1000

_Values = dict[str, object]
_Place = tuple[str, int]
#: By each of today's lines, the id of its hottest instruction.
_Code = dict[_Place, str]


class _Ask(Protocol):
    def __call__(self, question: Question[Answer], /) -> Answer: ...


class Subject(NamedTuple):
    """What a report is about."""

    snapshot: Snapshot
    ask: _Ask
    texts: Texts

    def relative(self, path: str) -> str:
        return relative_to(self.snapshot.root, path)

    def link(self, shown: ShownRecording, file: str | None, line: int | None) -> _Values:
        """Return where a recorded line is today; nowhere, if it has been deleted."""
        if file and line and (today := line_follower(shown, self.texts)(file, line)):
            return {"file": self.relative(file), "line": today}
        return {"file": None, "line": None}


def report_page(workspace: Workspace, snapshot: Snapshot) -> str:
    return page_about(
        Subject(snapshot, workspace.answer, cache(read_source)), secrets.token_hex(16)
    )


def page_about(subject: Subject, nonce: str) -> str:
    snapshot = subject.snapshot
    sections = [
        {"title": title, "body": Markup().join(parts)}
        for title, draw in _SECTIONS
        if (parts := list(draw(subject)))
    ]
    title = f"Hotlens: {os.path.basename(snapshot.root)}"
    recordings = [
        (subject.relative(s.recording.path), origin_of(s.recording), accounts(snapshot, s), s)
        for s in snapshot.statuses
        if s.state != "unread"
    ]
    files, (listings, code) = _hottest_files(snapshot), _listings(subject)
    body = render(
        "report.html",
        title=title,
        recordings=recordings,
        filters=filter_labels(snapshot.selection.filter, snapshot.shown),
        sections=sections,
        sources=[
            _source(subject, file, code) | {"id": f"source{number}"}
            for number, file in enumerate(files[:_MOST_SOURCES], 1)
        ],
        n_more_sources=len(files) - _MOST_SOURCES,
        listings=listings,
        targets=set(code.values()),
    )
    return page(title, body, nonce, _SCRIPTS)


def _lines(subject: Subject) -> Iterator[Markup]:
    def rows(shown: ShownRecording) -> Iterator[_Values]:
        at = _column(shown)
        lines = (
            row for f in shown.summary.files for row in saved_lines(shown, f, subject.texts(f))
        )
        hottest = hottest_lines(lines, at)
        for row in [row for row in hottest if row.line and row.cost.self[at]][:_MOST_ROWS]:
            file, line = subject.relative(row.file), row.line or 0
            text = split_lines(subject.texts(row.file) or "")[line - 1 : line]
            yield {
                "file": file,
                "line": line,
                "place": f"{file}:{line}" + " (old)" * row.is_old,
                "cells": _cells(shown, row.cost),
                "text": _clipped("".join(text).strip()),
            }

    return _tables(subject, rows)


def _functions(subject: Subject) -> Iterator[Markup]:
    def rows(shown: ShownRecording) -> Iterator[_Values]:
        for function in hottest_functions(shown, _column(shown))[:_MOST_ROWS]:
            link = subject.link(shown, function.file, function.line)
            place = "{file}:{line}".format(**link) if link["file"] else None
            yield link | {
                "cells": _cells(shown, function),
                "place": place or os.path.basename(function.module),
                "text": short_name(label_of(function)),
            }

    return _tables(subject, rows)


def _flames(subject: Subject) -> Iterator[Markup]:
    root, filter = subject.snapshot.root, subject.snapshot.selection.filter
    for shown in _measured(subject.snapshot):
        if (metric := shown.summary.metrics[_column(shown)]).has_share:
            graph = subject.ask(Flames(shown.recording, filter, metric))
            if len(graph.flames) > 1:
                views = FlameViews(shown, filter, graph, graph.activity)
                yield flame_figure(
                    views, root, line_follower(shown, subject.texts), is_relative=True
                )


def _tasks(subject: Subject) -> Iterator[Markup]:
    for shown in filter(is_trace, subject.snapshot.shown):
        charts = subject.ask(ChartTasks(shown.recording, subject.snapshot.selection.filter))
        charts = charts_today(charts, line_follower(shown, subject.texts))
        yield tasks_figure(charts, subject.snapshot.root)


def _gpu_runs(subject: Subject) -> Iterator[Markup]:
    snapshot = subject.snapshot
    for shown in (shown for shown in snapshot.shown if "gpu run" in shown.summary.holds):
        programs = tuple(find_nvdisasm(Path(snapshot.root)))
        if run := subject.ask(
            DescribeKernels(shown.recording, snapshot.selection.filter, programs)
        ).gpu:
            rows = [
                {"cells": gpu.cells(k, run)} | subject.link(shown, k.file, k.line)
                for k in run.kernels[:_MOST_KERNELS]
            ]
            yield render(
                "gpu.html",
                recording=subject.relative(shown.recording.path),
                amounts=amounts(run.work, run),
                headings=gpu.HEADINGS,
                rows=rows,
                n_more=len(run.kernels) - len(rows),
                opcodes=run.work.top_opcodes,
                sentences=list(gpu.sentences(run, _MOST_KERNELS)),
            )


def _timed_calls(subject: Subject) -> Iterator[Markup]:
    snapshot = subject.snapshot
    for shown in (shown for shown in snapshot.shown if "timings" in shown.summary.holds):
        if behaviours := subject.ask(GroupCalls(shown.recording, snapshot.selection.filter)):
            function = shown.summary.functions[0]
            yield render(
                "calls.html",
                function=function.name,
                **subject.link(shown, function.file, function.line),
                recording=subject.relative(shown.recording.path),
                measure=behaviours.measure,
                plot=clusters_plot(behaviours),
            )


#: Each section's title and parts; one without parts is left out.
_SECTIONS: list[tuple[str, Callable[[Subject], Iterable[Markup]]]] = [
    ("Tasks", _tasks),
    ("Hottest lines", _lines),
    ("Functions", _functions),
    ("Flame graph", _flames),
    ("GPU kernels", _gpu_runs),
    ("Calls", _timed_calls),
]
_SCRIPTS = ("flame.js", "gantt.js", "task_graph.js")


def _measured(snapshot: Snapshot) -> list[ShownRecording]:
    return [shown for shown in snapshot.shown if shown.summary.metrics]


def _column(shown: ShownRecording) -> int:
    return columns_named(shown, None)[0]


def _main_cell(shown: ShownRecording) -> int:
    """Return which of self, share and total stays on a narrow screen."""
    return int(shown.summary.metrics[_column(shown)].has_share)


def _tables(
    subject: Subject, rows_of: Callable[[ShownRecording], Iterable[_Values]]
) -> Iterator[Markup]:
    tables = [
        {
            "recording": subject.relative(shown.recording.path),
            "metric": shown.summary.metrics[_column(shown)].label,
            "headings": _headings(shown),
            "main": _main_cell(shown),
            "rows": rows,
        }
        for shown in _measured(subject.snapshot)
        if (rows := list(rows_of(shown)))
    ]
    if tables:
        yield render("hottest.html", tables=tables)


def _hottest_files(snapshot: Snapshot) -> list[str]:
    shares: dict[str, float] = {}
    for shown in snapshot.shown:
        at = _column(shown) if shown.summary.metrics else 0
        for file, costs in shown.summary.files.items():
            own = sum(abs(cost.self[at]) for cost in costs.lines.values())
            share = own and own / abs(shown.summary.accounting[at].whole or 1)
            shares[file] = shares.get(file, 0) + share
    return sorted(shares, key=lambda file: -shares[file])


def _source(subject: Subject, file: str, code: _Code) -> _Values:
    snapshot, lines = subject.snapshot, split_lines(subject.texts(file) or "")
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
                "cells": [
                    c.text for s in having for c in cost_cells(numbers.get(s.recording), _column(s))
                ],
                "heat": level(shares[0] if shares else 0),
                "code": code.get((file, line)),
                "findings": [
                    note for _, each in view.findings.get(line, ()) for note in worded(each)
                ],
            }
        )
        last = line
    headings = [
        heading
        for shown in having
        for heading in (shown.summary.metrics[_column(shown)].label, *_headings(shown)[1:])
    ]
    minor = [cell != _main_cell(shown) for shown in having for cell in range(3)]
    return {
        "path": subject.relative(file),
        "minor": minor,
        "headings": headings,
        "rows": rows,
        "n_skipped": len(lines) - last,
    }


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


def _share(numbers: LineNumbers) -> float:
    at = _column(numbers.shown)
    return numbers.cost.self[at] / (numbers.shown.summary.accounting[at].whole or 1)


def _headings(shown: ShownRecording) -> tuple[str, str, str]:
    """A column that will stay empty gets none."""
    metric = shown.summary.metrics[at := _column(shown)]
    totals = [
        cost.total[at] for file in shown.summary.files.values() for cost in file.lines.values()
    ]
    totals += [function.total[at] for function in shown.summary.functions]
    has_totals = any(total is not None for total in totals)
    return self_heading(metric), "share" * metric.has_share, "total" * has_totals


def _cells(shown: ShownRecording, cost: LineCost | FunctionCost) -> tuple[str, str, str]:
    at = _column(shown)
    metric, whole = shown.summary.metrics[at], shown.summary.accounting[at].whole
    share = format_share(cost.self[at], whole) if metric.has_share else ""
    return bare(cost.self[at], metric.unit), share, bare(cost.total[at], metric.unit)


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


def _listings(subject: Subject) -> tuple[list[_Values], _Code]:
    """Also find each line's hottest instruction: one of its own, or else one inlined there."""
    snapshot, listings, n_rows = subject.snapshot, list[_Values](), 0
    best: dict[_Place, tuple[tuple[bool, float], str]] = {}
    question = HottestCode(snapshot.recordings, snapshot.selection.filter, "intel", _MOST_LISTINGS)
    for number, listing in enumerate(subject.ask(question), 1):
        if number > _FEWEST_LISTINGS and n_rows + len(listing.instructions) > _MOST_CODE_ROWS:
            continue
        today, rows = cache(origin_follower(listing.sources, subject.texts)), list[_Values]()
        for row in render_listing(listing, snapshot.root, today).rows:
            id = f"code{number}-{len(rows)}"
            places = [(o.file, match.line) if (match := today(o)) else None for o in row.origins]
            for depth, place in enumerate(places if row.instruction else ()):
                merit = depth == 0, row.share
                if place and (place not in best or merit > best[place][0]):
                    best[place] = merit, id
            file, line = places[0] if places and places[0] else (None, None)
            link = {"id": id, "file": file and subject.relative(file), "line": line}
            rows.append(link | {"text": row.text, "kind": row.kind, "heat": level(row.share)})
        listings.append({"name": short_name(listing.name), "rows": rows})
        n_rows += len(rows)
    return listings, {place: id for place, (_, id) in best.items()}
