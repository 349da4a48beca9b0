"""The ``hotlens/`` requests, for what the standard protocol cannot show: heat, status, a tree."""

from collections.abc import Iterable, Iterator
from typing import Any

from hotlens.lsp import listings
from hotlens.lsp.choosing import time_range
from hotlens.lsp.navigation import whereabouts
from hotlens.lsp.session import Document, Session
from hotlens.model.answers import Status
from hotlens.model.paths import relative_to
from hotlens.render.common import heat
from hotlens.render.common.plain import editor_text, printable, shortened
from hotlens.render.lines import rankings
from hotlens.render.lines.hints import SEPARATOR
from hotlens.render.lines.lenses import is_partial
from hotlens.render.lines.status import origin_of
from hotlens.workspace.explain import explain
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.selection import at_or_under

_MOST_RECORDINGS = 200
_FIRST_ROWS = 8
_STATUS_WIDTH = 40
_STATE_ICONS = {"ok": "eye", "partial": "warning", "error": "error", "unread": "blank"}

Json = dict[str, Any]


def file(session: Session, params: Any) -> Json:
    """Return a document's 0-based lines by level of heat, and its status."""
    document = session.document(params.uri)
    shares: dict[int, float] = {}
    if listings.is_listing(document.uri):
        if any(watched.choices.is_on for watched in session.folders.values()):
            shares = {n + 1: row.share for n, row in enumerate(listings.key_of(document.uri).rows)}
    elif found := session.visible_annotations(document):
        shares = rankings.line_shares(found.index, document.text, found.display)
    levels = [[line - 1, level] for line, share in shares.items() if (level := heat.level(share))]
    return {"heat": levels, "hasNumbers": bool(shares), "status": _status(session, document)}


def counterparts(session: Session, params: Any) -> list[list[int]]:
    """Return, for each of some other documents, the lines that belong to the cursor's."""
    session.last_place = params.uri, params.line
    document = session.document(params.uri)
    if not listings.is_listing(params.uri):
        return [listings.rows_of(listings.key_of(o), document, params.line) for o in params.others]
    places = listings.sources_of(session, params.uri, params.line)
    return [
        [p.range.start.line for p in places if session.document(p.uri).file == other.file]
        for other in map(session.document, params.others)
    ]


def overview(session: Session, params: Any) -> list[Json]:
    """Return the side view of the folder that the user is working in."""
    if not session.folders or not (watched := session.active()).snapshot.statuses:
        return []
    snapshot, display = watched.snapshot, session.display(watched)
    recordings = [s for s in snapshot.statuses if s.recording.kind != "companion" or s.message]
    nodes = [_recording(watched, status) for status in recordings[:_MOST_RECORDINGS]]
    nodes += [_node(str(problem), icon="warning") for problem in snapshot.problems]
    sections = [
        _section("Recordings", nodes),
        _section("Options", _options(watched), is_open=False),
    ]
    changes = rankings.largest_changes(snapshot, display)
    sections.append(_section("Changes", _ranking(session, watched, changes)))
    for number, column in enumerate(display.columns(snapshot.shown)):
        name = relative_to(watched.root, column.shown.recording.path)
        for title, rows in (
            ("Hottest lines", rankings.hottest_lines(column, display)),
            ("Kernels", rankings.hottest_functions(column, display, kernels=True)),
            ("Functions", rankings.hottest_functions(column, display, kernels=False)),
        ):
            children = _ranking(session, watched, rows)
            sections.append(_section(title, children, name, is_open=number == 0))
    return [section for section in sections if section["children"]]


def _status(session: Session, document: Document) -> Json | None:
    if listings.is_listing(document.uri) or not session.folders:
        return None
    watched = session.folder_of(document.file) or session.active()
    if not watched.is_ready.is_set():
        return {"text": "reading…", "tooltip": "The recordings are being read.", "isWarning": False}
    if not watched.choices.is_on:
        return {"text": "off", "tooltip": "Annotations are turned off.", "isWarning": False}
    why = explain(watched.snapshot, document.file)
    shown = [each for each in watched.snapshot.shown if document.file in each.summary.files]
    gaps = [p for s in shown for p in s.summary.problems if p.severity == "partial"]
    parts = [shortened(why.title, _STATUS_WIDTH)]
    if why.reason == "shown":
        parts += ["partial"] if any(map(is_partial, shown)) else []
        parts += ["against a baseline"] if watched.snapshot.comparison else []
        parts += [value for _, value, _, is_set in _choices(watched) if is_set]
    return {
        "text": editor_text(SEPARATOR.join(parts)),
        "tooltip": "\n\n".join(printable(str(p)) for p in [*why.problems, *gaps][:5]),
        "isWarning": bool(gaps) or why.reason in ("unreadable", "source", "incomplete"),
    }


def _choices(watched: WatchedFolder) -> Iterator[tuple[str, str, str, bool]]:
    """Yield each option's name, value and command, and whether it is not the default."""
    choices = watched.choices
    yield "Metric", choices.metric or "default", "setMetric", bool(choices.metric)
    yield "Cost", choices.cost, "setCost", choices.cost != "self"
    has_thread = choices.thread is not None
    yield "Thread", f"thread {choices.thread}" if has_thread else "all", "setThread", has_thread
    has_range = (choices.start, choices.end) != (None, None)
    time = time_range(choices.start, choices.end) if has_range else "the whole run"
    yield "Time", time, "setTimeRange", has_range
    yield "Kernel", choices.kernel or "all", "setKernel", bool(choices.kernel)
    if choices.baseline:
        is_scaled = choices.iterations != (1, 1)
        mode = "per iteration" if is_scaled else choices.compare
        yield "Compare", mode, "setComparison", mode != "absolute"


def _options(watched: WatchedFolder) -> Iterator[Json]:
    for name, value, command, is_set in _choices(watched):
        yield _node(name, value, [command], "filter-filled" if is_set else "filter")


def _recording(watched: WatchedFolder, status: Status) -> Json:
    recording = status.recording
    is_baseline = at_or_under([recording], watched.snapshot.selection.baseline)
    notes = ["baseline"] if is_baseline else []
    notes += [status.state] if status.state in ("partial", "error") else []
    node = _node(
        relative_to(watched.root, recording.path),
        SEPARATOR.join([*notes, origin_of(recording)]),
        ["chooseRecording", recording.path],
        "pinned" if is_baseline else _STATE_ICONS[status.state],
        status.message,
    )
    return node | {"kind": "baseline" if is_baseline else "recording", "path": recording.path}


def _ranking(
    session: Session, watched: WatchedFolder, rows: Iterable[rankings.Ranked]
) -> list[Json]:
    """Fold all but the first rows, so that the sections below stay in view."""
    nodes = [_ranked(session, watched, row) for row in rows]
    if len(nodes) <= _FIRST_ROWS + 1:
        return nodes
    return [*nodes[:_FIRST_ROWS], _section("More", nodes[_FIRST_ROWS:], is_open=False)]


def _ranked(session: Session, watched: WatchedFolder, row: rankings.Ranked) -> Json:
    command: list[object] | None = None
    if row.file and row.line:
        command = ["showLine", row.shown.recording.path, row.file, row.line]
    elif row.name:
        command = ["showFunction", row.name, watched.root]
    place = whereabouts(session, watched, row)
    value = row.value.rjust(len("10.0%"), "\N{FIGURE SPACE}")
    return _node(f"{value}  {row.label}", place, command, tooltip=f"{row.label}\n{place}")


def _section(title: str, children: Iterable[Json], note: str = "", is_open: bool = True) -> Json:
    return _node(title, note) | {"children": list(children), "isOpen": is_open}


def _node(
    label: str,
    description: str = "",
    command: list[Any] | None = None,
    icon: str | None = None,
    tooltip: str = "",
) -> Json:
    return {
        "label": printable(label),
        "description": printable(description),
        "tooltip": printable(tooltip, keep="\n") or None,
        "icon": icon,
        "command": command and {"command": f"hotlens.{command[0]}", "arguments": command[1:]},
    }
