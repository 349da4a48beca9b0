"""Pages of HTML by name. A new chart is one more entry in ``_PANELS``; no client changes."""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from lsprotocol import types

from hotlens.lsp.editor import Option, lines_range
from hotlens.lsp.files import write_files
from hotlens.lsp.session import Session
from hotlens.model.answers import Filter, Snapshot
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Answer, ChartTasks, Flames, Question
from hotlens.render.lines.filters import filter_labels
from hotlens.render.lines.flame import FlameViews, flame_page, notice_page
from hotlens.render.lines.hints import Column
from hotlens.workspace.edits import Texts, charts_today, line_follower
from hotlens.workspace.live.flames import flame_changes
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.tables import is_trace

#: One for the server's life, so that an editor can tell that a page has not changed.
_NONCE = secrets.token_hex(16)
_REPORT = "report"

Page = dict[str, str]


class _Panel(NamedTuple):
    title: str
    suits: Callable[[Column], bool]
    #: Returns a page that posts ``{type: "open", file, line}`` with today's lines.
    draw: Callable[[WatchedFolder, Snapshot, Column, Texts], Awaitable[str]]


async def show_panel(session: Session, name: str | None = None) -> Page:
    """Return a page for an extended editor to show; for the others, open it in a browser."""
    watched = session.active()
    await watched.is_ready.wait()
    charts = [each for each in _PANELS if each != _REPORT and _column(session, watched, each)]
    if name is None and len(charts) > 1:
        options = [Option(each, _PANELS[each].title) for each in charts]
        name = await session.editor.pick("Show which chart?", options)
    page = await _draw(session, watched, name or next(iter(charts or _PANELS)))
    if not session.editor.is_extended:
        file = f"{page['name']}.html"
        session.editor.show((write_files({file: page["html"].encode()}) / file).as_uri())
    return page


async def show_report(session: Session) -> Page:
    return await show_panel(session, _REPORT)


async def redraw(session: Session, params: Any) -> Page:
    """Return an open panel's page. One that has nothing to show says why."""
    try:
        return await _draw(session, session.active(), params.name)
    except HotlensError as error:
        title = _PANELS[params.name].title if params.name in _PANELS else "Hotlens"
        html = notice_page(title, [str(error)], {}, _NONCE)
        return {"name": params.name, "title": title, "recording": "", "html": html}


async def open_line(session: Session, file: str, line: int) -> types.Location | None:
    """Go to one of today's lines, from 1, in a source of a recording on show."""
    file = os.path.join(session.active().root, file)
    watched = session.folder_of(file)
    if not (watched and any(file in shown.sources for shown in watched.snapshot.shown)):
        raise HotlensError("that line's recording is no longer shown")
    session.last_place = place = session.document_of(file).uri, max(line - 1, 0)
    return session.editor.show(place[0], lines_range(place[1]))


def _column(session: Session, watched: WatchedFolder, name: str) -> Column | None:
    columns = session.display(watched).columns(watched.snapshot.shown)
    columns.sort(key=lambda column: column.metric.role == "size")
    return next(filter(_PANELS[name].suits, columns), None)


async def _draw(session: Session, watched: WatchedFolder, name: str) -> Page:
    if name not in _PANELS:
        raise HotlensError(f"no panel is called {name}; there are: {', '.join(_PANELS)}")
    panel, snapshot = _PANELS[name], watched.snapshot
    if not (column := _column(session, watched, name)):
        raise HotlensError(f"no recording is shown that gives a {panel.title.lower()}")
    if name == "tasks" and not column.whole and column.shown.filter_problems:
        labels = filter_labels(snapshot.selection.filter, [column.shown])
        html = notice_page(panel.title, [*map(str, column.shown.filter_problems)], labels, _NONCE)
    else:
        html = await panel.draw(watched, snapshot, column, session.texts())
    recording = column.shown.recording.path
    return {"name": name, "title": panel.title, "recording": recording, "html": html}


async def _flame(watched: WatchedFolder, snapshot: Snapshot, column: Column, texts: Texts) -> str:
    shown, filter = column.shown, snapshot.selection.filter
    whole_run = Flames(shown.recording, Filter(kernel=filter.kernel), column.metric)
    activity = (await watched.worker.answer(whole_run)).activity
    graph = await watched.worker.answer(Flames(shown.recording, filter, column.metric))
    views = FlameViews(shown, filter, graph, activity)
    if changes := await flame_changes(watched.worker, snapshot, shown, graph):
        baseline, is_share = (
            snapshot.baseline[0].recording.path,
            snapshot.selection.compare == "share",
        )
        views = FlameViews(shown, filter, graph, activity, changes, baseline, is_share)
    follow = line_follower(shown, texts)
    return await asyncio.to_thread(flame_page, views, watched.root, follow, _NONCE)


async def _tasks(watched: WatchedFolder, snapshot: Snapshot, column: Column, texts: Texts) -> str:
    from hotlens.render.tasks.charts import tasks_page

    question = ChartTasks(column.shown.recording, snapshot.selection.filter)
    charts = charts_today(await watched.worker.answer(question), line_follower(column.shown, texts))
    return await asyncio.to_thread(tasks_page, charts, watched.root, _NONCE)


async def _report(watched: WatchedFolder, snapshot: Snapshot, column: Column, texts: Texts) -> str:
    from hotlens.render.report import Subject, page_about

    loop = asyncio.get_running_loop()

    def ask(question: Question[Answer]) -> Answer:
        return asyncio.run_coroutine_threadsafe(watched.worker.answer(question), loop).result()

    return await asyncio.to_thread(page_about, Subject(snapshot, ask, texts), _NONCE)


def _has_stacks(column: Column) -> bool:
    """A filter that leaves nothing is explained on the page."""
    return (
        column.whole > 0 or bool(column.shown.filter_problems)
    ) and column.metric.role != "weight"


_PANELS = {
    "flame": _Panel("Flame graph", _has_stacks, _flame),
    "tasks": _Panel("Task timeline", lambda column: is_trace(column.shown), _tasks),
    _REPORT: _Panel("Report", lambda column: True, _report),
}
