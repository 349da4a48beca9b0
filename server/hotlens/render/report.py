"""One offline page with a workspace's hottest lines, charts, annotated sources and listings."""

import functools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator

from markupsafe import Markup

from hotlens.binary.names import short_name
from hotlens.model.answers import Shown, Snapshot
from hotlens.model.metrics import GENERATED, format_share, format_value
from hotlens.render.call_report import call_report
from hotlens.render.documents import status_document
from hotlens.render.gpu_report import gpu_report
from hotlens.render.listing import render_listing
from hotlens.render.panels import flame_figure
from hotlens.render.task_report import task_report
from hotlens.render.templating import page, render
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.code import flame_graph, hottest_listings
from hotlens.workspace.core import Workspace
from hotlens.workspace.edits import FileView, LineNumbers, origin_follower, view_file
from hotlens.workspace.tables import definition_today, hottest_functions, line_rows

_MOST_ROWS = 15
_MOST_SOURCES = 200
_MOST_LISTINGS = 20
#: The least share for each degree of heat.
_HEAT = (0.005, 0.03, 0.10)

_Values = dict[str, object]


def report_page(workspace: Workspace, snapshot: Snapshot) -> str:
    sections = [
        {"title": title, "body": Markup().join(parts)}
        for title, draw in _SECTIONS
        if (parts := list(draw(workspace, snapshot)))
    ]
    title = f"Hotlens: {workspace.root.name}"
    recordings = status_document(snapshot)["recordings"]
    body = render(
        "report.html",
        title=title,
        recordings=[recording for recording in recordings if recording["state"] != "unread"],
        sections=sections,
        sources=[_source(workspace, snapshot, file) for file in _hottest_files(snapshot)],
        listings=list(_listings(workspace, snapshot)),
    )
    return page(title, body, secrets.token_hex(16), _SCRIPTS)


def _lines(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    def rows(shown: Shown) -> Iterator[_Values]:
        hottest = sorted(line_rows(shown), key=lambda row: -row.cost.self[0])
        for row in [row for row in hottest if row.line and row.cost.self[0]][:_MOST_ROWS]:
            file, recorded = workspace.relative(row.file), row.recorded_lines[0]
            text = split_lines(shown.sources[row.file].text or "")[recorded - 1 : recorded]
            place = {"file": file, "recorded": recorded, "place": f"{file}:{row.line}"}
            yield place | {
                "own": row.cost.self[0],
                "total": row.cost.total[0],
                "text": "".join(text).strip(),
            }

    return _tables(workspace, snapshot, rows)


def _functions(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    def rows(shown: Shown) -> Iterator[_Values]:
        for function in hottest_functions(shown, 0)[:_MOST_ROWS]:
            line = definition_today(shown, function)
            file = workspace.relative(function.file) if function.file and line else None
            yield {
                "own": function.self[0],
                "total": function.total[0],
                "file": file,
                "recorded": function.line,
                "place": f"{file}:{line}" if file else os.path.basename(function.module),
                "text": short_name(function.name),
            }

    return _tables(workspace, snapshot, rows)


def _flames(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for shown in _measured(snapshot):
        if (metric := shown.summary.metrics[0]) != GENERATED:
            graph = flame_graph(workspace, shown, snapshot.selection.filter, metric)
            yield flame_figure(graph, snapshot.root, is_relative=True)


#: Each section's title and parts; one without parts is left out.
_SECTIONS: list[tuple[str, Callable[[Workspace, Snapshot], Iterable[Markup]]]] = [
    ("Hottest lines", _lines),
    ("Functions", _functions),
    ("Flame graph", _flames),
    ("Tasks", task_report),
    ("GPU kernels", gpu_report),
    ("Calls", call_report),
]
_SCRIPTS = ("flame.js", "gantt.js")


def _measured(snapshot: Snapshot) -> list[Shown]:
    return [shown for shown in snapshot.shown if shown.summary.metrics]


def _tables(
    workspace: Workspace, snapshot: Snapshot, rows_of: Callable[[Shown], Iterable[_Values]]
) -> Iterator[Markup]:
    tables = [
        {
            "recording": workspace.relative(shown.recording.path),
            "metric": shown.summary.metrics[0],
            "whole": shown.summary.accounting[0].whole,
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
    return sorted(shares, key=lambda file: -shares[file])[:_MOST_SOURCES]


def _source(workspace: Workspace, snapshot: Snapshot, file: str) -> _Values:
    text = "\n".join(split_lines(read_source(file) or ""))
    view = view_file(snapshot, file, text)
    having = [shown for shown in _measured(snapshot) if file in shown.summary.files]
    rows = []
    for line, html in enumerate(_highlighted(file, text), 1):
        numbers = {each.shown.recording: each for each in view.lines.get(line, ())}
        shares = [_share(each) for each in numbers.values()]
        rows.append(
            {
                "line": line,
                "html": html,
                "cells": [
                    cell for shown in having for cell in _cells(numbers.get(shown.recording))
                ],
                "heat": _heat(shares[0] if shares else 0),
                "recorded": " ".join(map(str, _recorded_lines(view, line))),
                "findings": [finding for _, finding in view.findings.get(line, ())],
            }
        )
    names = [shown.summary.metrics[0].name for shown in having]
    headings = [heading for name in names for heading in (name, "share", "total")]
    return {"path": workspace.relative(file), "headings": headings, "rows": rows}


def _recorded_lines(view: FileView, line: int) -> set[int]:
    """Return the recorded lines that links to today's line carry."""
    lines = {recorded for each in view.lines.get(line, ()) for recorded in each.recorded_lines}
    return lines | {definition.line for _, definition in view.definitions.get(line, ())}


def _share(numbers: LineNumbers) -> float:
    return numbers.cost.self[0] / (numbers.shown.summary.accounting[0].whole or 1)


def _heat(share: float) -> int:
    return sum(share >= least for least in _HEAT)


def _cells(numbers: LineNumbers | None) -> tuple[str, str, str]:
    if numbers is None:
        return "", "", ""
    unit, mark = numbers.shown.summary.metrics[0].unit, "~" if numbers.is_old else ""
    own, total = numbers.cost.self[0], numbers.cost.total[0]
    return (
        mark + format_value(own, unit) if own else "",
        format_share(_share(numbers), 1) if own else "",
        mark + format_value(total, unit) if total else "",
    )


def _highlighted(file: str, text: str) -> list[Markup]:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import TextLexer, find_lexer_class_for_filename

    lexer = (find_lexer_class_for_filename(file) or TextLexer)(stripnl=False)
    html = highlight(text, lexer, HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def _listings(workspace: Workspace, snapshot: Snapshot) -> Iterator[_Values]:
    follow = origin_follower(snapshot)
    for listing in hottest_listings(workspace, snapshot, _MOST_LISTINGS):
        rows = [
            {
                "text": row.text,
                "kind": row.kind,
                "heat": _heat(row.share),
                "file": workspace.relative(row.origins[0].file) if row.origins else None,
                "line": row.origins[0].line if row.origins else None,
            }
            for row in render_listing(
                listing, snapshot.root, functools.partial(follow, listing)
            ).rows
        ]
        yield {"name": short_name(listing.name), "rows": rows}
