"""Pages of HTML by name. A new chart is one more entry in ``_PANELS``; no client changes."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from hotlens.lsp.editor import Option
from hotlens.lsp.files import write_files
from hotlens.lsp.session import Session
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ChartTasks, Flames
from hotlens.render.lines.flame import flame_page
from hotlens.render.lines.hints import Column
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.tables import is_trace

#: One for the server's life, so that an editor can tell that a page has not changed.
_NONCE = secrets.token_hex(16)


class _Panel(NamedTuple):
    title: str
    suits: Callable[[Column], bool]
    #: Given a nonce, returns a page that posts ``{type: "open", file, line}`` with recorded lines.
    draw: Callable[[WatchedFolder, Column, str], Awaitable[str]]


async def show_panel(session: Session, name: str | None = None) -> dict[str, str]:
    """Return a page for an extended editor to show; for the others, open it in a browser."""
    watched = session.active()
    await watched.is_ready.wait()
    columns = session.display(watched).columns(watched.snapshot.shown)
    columns.sort(key=lambda column: column.metric.role == "size")
    drawable = {n: c for n, panel in _PANELS.items() for c in reversed(columns) if panel.suits(c)}
    if name is None and len(drawable) > 1:
        options = [Option(each, _PANELS[each].title) for each in drawable]
        name = await session.editor.pick("Show which chart?", options)
    name = name or next(iter(drawable or _PANELS))
    if name not in _PANELS:
        raise HotlensError(f"no panel is called {name}; there are: {', '.join(_PANELS)}")
    if name not in drawable:
        raise HotlensError(f"no recording is shown that gives a {_PANELS[name].title.lower()}")
    html = await _PANELS[name].draw(watched, drawable[name], _NONCE)
    if not session.editor.is_extended:
        page = f"{name}.html"
        session.editor.show((write_files({page: html.encode()}) / page).as_uri())
    recording = drawable[name].shown.recording.path
    return {"name": name, "title": _PANELS[name].title, "recording": recording, "html": html}


async def _flame(watched: WatchedFolder, column: Column, nonce: str) -> str:
    question = Flames(column.shown.recording, watched.snapshot.selection.filter, column.metric)
    graph = await watched.worker.answer(question)
    return await asyncio.to_thread(flame_page, graph, watched.root, nonce)


async def _tasks(watched: WatchedFolder, column: Column, nonce: str) -> str:
    from hotlens.render.tasks.charts import tasks_page

    charts = await watched.worker.answer(
        ChartTasks(column.shown.recording, watched.snapshot.selection.filter)
    )
    return await asyncio.to_thread(tasks_page, charts, watched.root, nonce)


_PANELS = {
    "flame": _Panel(
        "Flame graph", lambda column: column.whole > 0 and column.metric.role != "weight", _flame
    ),
    "tasks": _Panel("Task timeline", lambda column: is_trace(column.shown), _tasks),
}
