"""The ``hotlens/`` requests, for what the standard protocol cannot show: heat, status, a tree."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from hotlens.lsp import listings
from hotlens.lsp.editor import Option
from hotlens.lsp.generated import hot_loops, loops_of
from hotlens.lsp.navigation import whereabouts
from hotlens.lsp.session import Document, Session
from hotlens.lsp.state import Choice, choices_of, recording_names
from hotlens.model.answers import Status
from hotlens.model.loops import Loops
from hotlens.model.metrics import counted
from hotlens.model.paths import relative_to
from hotlens.render.code.verdicts import sentence
from hotlens.render.common import heat
from hotlens.render.common.plain import editor_text, printable, shortened
from hotlens.render.lines import rankings
from hotlens.render.lines.changes import WITHIN_NOISE, is_noise
from hotlens.render.lines.hints import SEPARATOR
from hotlens.render.lines.status import origin_of
from hotlens.workspace.edits import Texts
from hotlens.workspace.explain import BEING_WRITTEN, being_written, explain
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.selection import at_or_under

_MOST_RECORDINGS = 200
_FIRST_ROWS = 8
_STATUS_WIDTH = 40
_STATE_ICONS = {"ok": "eye", "partial": "warning", "error": "error", "unread": "blank"}

Json = dict[str, Any]


def file(session: Session, params: Any) -> Json:
    """Return a document's 0-based lines by level of heat, a listing's new ones, and its status.

    Without a ``uri``, the status is that of the folder.
    """
    if not params.uri:
        return {"heat": [], "added": [], "hasNumbers": False, "status": _status(session, None)}
    document = session.document(params.uri)
    shares: dict[int, float] = {}
    rows = listings.key_of(document.uri).rows
    if listings.is_listing(document.uri):
        if any(watched.choices.is_on for watched in session.folders.values()):
            shares = {n + 1: row.share for n, row in enumerate(rows)}
    elif found := session.visible_annotations(document):
        shares = rankings.line_shares(found.index, document.text, found.display)
    levels = [[line - 1, level] for line, share in shares.items() if (level := heat.level(share))]
    return {
        "heat": levels,
        "added": [number for number, row in enumerate(rows) if listings.is_new(row)],
        "hasNumbers": bool(shares),
        "status": _status(session, document),
    }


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
    if not session.folders:
        return []
    if not (watched := session.active()).snapshot.statuses:
        return [] if watched.is_ready.is_set() else [_section("Reading the recordings…", [])]
    snapshot, display, texts = watched.snapshot, session.display(watched), session.texts()
    recordings = [s for s in snapshot.statuses if s.recording.kind != "companion" or s.message]
    nodes = [_recording(watched, status) for status in recordings[:_MOST_RECORDINGS]]
    nodes += [_node(str(problem), icon="warning") for problem in snapshot.problems]
    changes = _ranking(watched, rankings.largest_changes(snapshot, display), texts)
    sections = [
        _section("Shown", map(_choice, choices_of(watched, display))),
        _section("Recordings", nodes),
        _section("Changes", [*changes, *_unchanged(session, watched)]),
    ]
    for number, column in enumerate(display.columns(snapshot.shown)):
        name = relative_to(watched.root, column.shown.recording.path)
        kernels = rankings.hottest_functions(column, display, kernels=True)
        functions = rankings.hottest_functions(column, display, kernels=False)
        loops = [
            x for x in loops_of(session, watched) if x.recording == column.shown.recording.path
        ]
        for title, children in (
            ("Hottest lines", _ranking(watched, rankings.hottest_lines(column, display), texts)),
            ("Loops", _folded(_loops(watched, loops, texts))),
            ("Kernels", _ranking(watched, kernels, texts)),
            ("Functions", _ranking(watched, functions, texts)),
        ):
            sections.append(_section(title, children, name, is_open=number == 0))
    return [section for section in sections if section["children"]]


def overview_options(session: Session) -> Iterator[Option[Json]]:
    """Yield the side view's rows, each with its command, for an editor that has no side view."""
    for section in overview(session, None):
        for row in (each for top in section["children"] for each in top.get("children", [top])):
            if row["command"]:
                label = f"{section['label']}: {row['label'].strip()}"
                yield Option(row["command"], label, row["description"])


def _status(session: Session, document: Document | None) -> Json | None:
    """``text`` says all in one line; ``items`` say it in parts, each with what a click does."""
    if not session.folders:
        return None
    if document and listings.is_listing(document.uri):
        document = None
    watched = (document and session.folder_of(document.file)) or session.active()
    if not watched.is_ready.is_set():
        return _summed_up(
            [_item("reading…", "The recordings are being read.", ["explain"], "flame")]
        )
    if not watched.choices.is_on:
        return _summed_up([_item("off", "Annotations are turned off.", ["toggle"], "flame")])
    items, defaults = [_headline(watched, document)], []
    if being_written(watched.snapshot) and items[0]["text"] != BEING_WRITTEN.title:
        items.append(
            _item(BEING_WRITTEN.title, "These numbers stay until it ends.", None, "record")
        )
    for choice in choices_of(watched, session.display(watched)):
        if choice.clears:
            tooltip = f"{choice.name}: {choice.value}. Click to clear.\n{choice.warning}".strip()
            icon = "warning" if choice.warning else None
            items.append(_item(choice.brief, tooltip, ["clear", choice.clears], icon))
        elif choice.name in ("Recording", "Metric") and watched.snapshot.shown:
            item = _item(choice.brief, f"{choice.name}: {choice.value}", [choice.command])
            defaults += [] if items[0]["text"].startswith(item["text"]) else [item]
    for uri in session.followed:
        name = os.path.basename(session.document(uri).file)
        tooltip = f"{name} is compiled at every save. Click to stop."
        items.append(_item(f"compiling {name} on save", tooltip, ["followSaves", uri, 0]))
    return _summed_up(items) | {"items": [items[0], *defaults, *items[1:]]}


def _headline(watched: WatchedFolder, document: Document | None) -> Json:
    """Name the recordings that a file's numbers come from, or why it has none."""
    why = explain(watched.snapshot, document.file if document else watched.root)
    shown = [s for s in watched.snapshot.shown if not document or document.file in s.summary.files]
    gaps = [p for s in shown for p in s.summary.problems if p.severity == "partial"]
    is_general = shown and not document
    title = recording_names(watched) if is_general else why.title
    problems = gaps if is_general else [*why.problems, *gaps]
    is_warning = bool(gaps) or why.reason in ("unreadable", "source", "incomplete")
    item = _item(
        title,
        "\n\n".join(map(str, problems[:5])),
        ["explain"] if document else ["chooseRecording"],
        "warning" if is_warning else "flame",
    )
    if gaps and (is_general or why.reason == "shown"):
        item["text"] += f"{SEPARATOR}partial"
    return item


def _summed_up(items: list[Json]) -> Json:
    text = SEPARATOR.join(item["text"] for item in items)
    is_warning = items[0]["icon"] == "warning"
    return {"text": text, "tooltip": items[0]["tooltip"], "isWarning": is_warning, "items": items}


def _item(text: str, tooltip: str, command: list[Any] | None, icon: str | None = None) -> Json:
    return {
        "text": editor_text(shortened(text, _STATUS_WIDTH)),
        "tooltip": printable(tooltip, keep="\n"),
        "icon": icon,
        "command": _command(command),
    }


def _choice(choice: Choice) -> Json:
    icon = "warning" if choice.warning else "circle-filled" if choice.clears else "blank"
    node = _node(choice.name, choice.value, [choice.command], icon, choice.warning)
    return node | ({"kind": "choice", "path": choice.clears} if choice.clears else {})


def _recording(watched: WatchedFolder, status: Status) -> Json:
    recording, selection = status.recording, watched.snapshot.selection
    name = relative_to(watched.root, recording.path)
    if BEING_WRITTEN in status.problems:
        return _node(name, BEING_WRITTEN.title, None, "record", status.message)
    is_baseline = at_or_under([recording], selection.baseline)
    is_shown = recording in watched.snapshot.recordings
    notes = ["baseline"] if is_baseline else []
    notes += ["pinned"] if is_shown and at_or_under([recording], watched.choices.chosen) else []
    if status.state in ("partial", "error"):
        notes.append(f"{status.state}: {status.problems[0].cause}")
    node = _node(
        name,
        SEPARATOR.join([*notes, origin_of(recording)]),
        # To show the baseline would end the comparison.
        None if is_baseline or is_shown else ["chooseRecording", recording.path],
        "git-compare" if is_baseline else _STATE_ICONS[status.state],
        status.message,
    )
    return node | {"kind": "baseline" if is_baseline else "recording", "path": recording.path}


def _unchanged(session: Session, watched: WatchedFolder) -> Iterator[Json]:
    snapshot = watched.snapshot
    for shown in snapshot.shown:
        if snapshot.comparison and shown.recording.path == snapshot.compared:
            metric = session.display(watched).column(shown).metric
            if count := sum(c.metric == metric and is_noise(c) for c in snapshot.comparison.lines):
                yield _node(f"{counted(count, 'line')} {WITHIN_NOISE}")


def _loops(watched: WatchedFolder, found: list[Loops], texts: Texts) -> list[Json]:
    rows = []
    for file in dict.fromkeys(loop.file for loops in found for loop in loops.loops if loop.file):
        statements = hot_loops(found, Document("", file, texts(file) or ""))
        for hot in (each for statement in statements for each in statement.by_kernel()):
            loop, place = hot.copies[0], f"{relative_to(watched.root, file)}:{hot.line + 1}"
            value, _, label = hot.title.removeprefix("Loop ").partition(SEPARATOR)
            tooltip = "\n".join([place, *(sentence(loop, cause) for cause in loop.causes)])
            command: list[object] = ["openLine", file, hot.line + 1]
            if loop.is_jit:
                place, command = loop.code, ["showFunction", loop.code, watched.root]
            node = _node(f"{_aligned(value)}  {label}", place, command, tooltip=tooltip)
            rows.append((sum(hot.loops.share(each.self) or 0 for each in hot.copies), node))
    return [node for _, node in sorted(rows, key=lambda row: -row[0])]


def _ranking(watched: WatchedFolder, rows: Iterable[rankings.Ranked], texts: Texts) -> list[Json]:
    return _folded([_ranked(watched, row, texts) for row in rows])


def _folded(nodes: list[Json]) -> list[Json]:
    """Fold all but the first rows, so that the sections below stay in view."""
    if len(nodes) <= _FIRST_ROWS + 1:
        return nodes
    return [*nodes[:_FIRST_ROWS], _section("More", nodes[_FIRST_ROWS:], is_open=False)]


def _ranked(watched: WatchedFolder, row: rankings.Ranked, texts: Texts) -> Json:
    command: list[object] | None = None
    if row.file and row.line:
        command = ["showLine", row.shown.recording.path, row.file, row.line]
    elif row.name:
        command = ["showFunction", row.name, watched.root]
    place, label = (
        whereabouts(watched, row, texts),
        f"{_aligned(row.value)}  {' '.join(row.label.split())}",
    )
    return _node(label, place, command, tooltip=f"{row.label}\n{place}")


def _aligned(value: str) -> str:
    return value.rjust(len("10.0%"), "\N{FIGURE SPACE}")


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
        "command": _command(command),
    }


def _command(words: list[Any] | None) -> Json | None:
    return {"command": f"hotlens.{words[0]}", "arguments": words[1:]} if words else None
