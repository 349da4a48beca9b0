"""Hints, lenses, hovers and code actions in source files, from the last snapshot.

Hints and lenses are plain dictionaries: there can be thousands, and lsprotocol's types are slow.
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from lsprotocol import types

from hotlens.lsp import listings
from hotlens.lsp.generated import generated
from hotlens.lsp.session import Annotations, Document, Session
from hotlens.model.answers import ShownRecording
from hotlens.render.lines.hints import hint
from hotlens.render.lines.hover import hover as hover_text
from hotlens.render.lines.lenses import lenses
from hotlens.workspace.edits import line_map
from hotlens.workspace.live.views import LineView

#: How long a first request waits for the first snapshot, if the editor cannot be told to ask again.
_PATIENCE_SECONDS = 3.0
#: Offered in any line's menu, for editors that have no other way to run a server's command.
_ACTIONS = {
    "nextHotLine": "Next hot line",
    "previousHotLine": "Previous hot line",
    "explain": "Where are these numbers from, or why are there none?",
}
_SHOW_CODE = "hotlens.showCode"

Json = dict[str, Any]


async def inlay_hints(session: Session, params: types.InlayHintParams) -> list[Json]:
    await _wait_unless(session, "workspace.inlay_hint.refresh_support", params.text_document.uri)
    document = session.document(params.text_document.uri)
    if not (found := session.visible_annotations(document)) or not found.index.shown:
        return []
    wanted = range(
        params.range.start.line + 1, min(params.range.end.line + 1, len(document.lines)) + 1
    )
    snapshot, hints = found.index.snapshot, []
    columns = found.display.columns(snapshot.shown)
    is_lazy = session.editor.can("text_document.inlay_hint.resolve_support")
    views = found.index.lines(document.text, wanted)
    if not is_lazy:
        await found.watched.add_details(list(views.values()))
    for line, view in views.items():
        if label := hint(snapshot, view, found.display, columns):
            end = session.editor.length(document.lines[line - 1])
            position = {"line": line - 1, "character": end}
            hints.append({"position": position, "label": label, "paddingLeft": True})
            if is_lazy:
                hints[-1]["data"] = document.uri
            else:
                text = _hover(session, found, document, line - 1, view)
                hints[-1]["tooltip"] = {"kind": "markdown", "value": text}
    return hints


async def resolve_hint(session: Session, hint: types.InlayHint) -> types.InlayHint:
    if isinstance(hint.data, str):
        hint.tooltip = await _markup(session, hint.data, hint.position.line)
    return hint


async def code_lenses(session: Session, params: types.CodeLensParams) -> list[Json]:
    await _wait_unless(session, "workspace.code_lens.refresh_support", params.text_document.uri)
    document = session.document(params.text_document.uri)
    if not session.settings.lenses or not (found := session.visible_annotations(document)):
        return []
    known = await generated(session, found)
    if found.lenses is None:
        found.lenses = lenses(found.index, found.display)
    maps = {id(s): line_map(s, document.file, document.text) for s in found.index.snapshot.shown}
    placed: dict[tuple[int, str], Json] = {}
    for shown, recorded, title, action, target in found.lenses:
        follow = maps[id(shown)].forward
        if recorded and not (match := follow(recorded)):
            continue
        line = match.line - 1 if recorded and match else 0
        arguments: list[object] = [document.uri]
        if target:
            arguments.append(to.line - 1 if (to := follow(target)) else line)
        arguments += [title] if action == "runAction" else []
        placed.setdefault((line, title), lens(line, title, action, arguments))
    sampled = {line for (line, _), x in placed.items() if x["command"]["command"] == _SHOW_CODE}
    for line, title, name, about in known.lenses(document, sampled):
        placed.setdefault((line, title), lens(line, title, name, [document.uri, about]))
    return list(placed.values())


def lens(line: int, title: str, action: str, arguments: list[object]) -> Json:
    start = {"line": line, "character": 0}
    command = {"title": title, "command": f"hotlens.{action}", "arguments": arguments}
    return {"range": {"start": start, "end": start}, "command": command}


async def hover(session: Session, params: types.HoverParams) -> types.Hover | None:
    markup = await _markup(session, params.text_document.uri, params.position.line)
    return types.Hover(contents=markup) if markup else None


async def code_actions(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, line = session.last_place = params.text_document.uri, params.range.start.line
    # An answer to an automatic request would put a light bulb on every line that has code.
    if params.context.only or params.context.trigger_kind == types.CodeActionTriggerKind.Automatic:
        return []
    document = session.document(uri)
    if not (found := session.annotations(document)):
        return []
    copies = found.line(document, line).n_copies
    copies = copies or bool((await generated(session, found)).instructions(document, line))
    actions = {"showCode": "Show instructions"} if copies else {}
    actions |= {"chooseCode": "Choose a copy of the instructions…"} if copies > 1 else {}
    actions |= {} if session.editor.is_extended else _ACTIONS
    commands = [
        types.Command(title=f"Hotlens: {title}", command=f"hotlens.{name}", arguments=[uri, line])
        for name, title in actions.items()
    ]
    return [types.CodeAction(title=command.title, command=command) for command in commands]


@dataclass
class _Targets:
    session: Session
    uri: str
    line: int

    def source(self, shown: ShownRecording, file: str, line: int) -> tuple[str, int] | None:
        if place := self.session.follow(shown, file, line):
            today = place.range.start.line + 1
            return f"{place.uri}#L{today}", today
        return None

    def code(self, copy: int | None) -> str:
        arguments = [self.uri, self.line, *([copy] if copy else [])]
        name = "chooseCode" if copy is None else "showCode"
        return f"command:hotlens.{name}?{quote(json.dumps(arguments), safe='')}"


async def _markup(session: Session, uri: str, line: int) -> types.MarkupContent | None:
    document, text = session.document(uri), ""
    if listings.is_listing(uri):
        text = listings.hover(session, uri, line)
    elif found := session.visible_annotations(document):
        session.last_place = uri, line
        await found.watched.add_details([view := found.line(document, line)])
        known = await generated(session, found)
        link = None if view.numbers else _Targets(session, uri, line).code(0)
        blocks = [*known.hover(document, line, link), _hover(session, found, document, line, view)]
        text = "\n\n".join(filter(None, blocks))
    return types.MarkupContent(kind=types.MarkupKind.Markdown, value=text) if text else None


def _hover(
    session: Session, found: Annotations, document: Document, line: int, view: LineView
) -> str:
    targets = _Targets(session, document.uri, line)
    return hover_text(found.index.snapshot, view, found.display, targets)


async def _wait_unless(session: Session, capability: str, uri: str) -> None:
    if not session.editor.can(capability):
        watched = session.folder_of(session.document(uri).file)
        if watched and not watched.is_ready.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(watched.is_ready.wait(), _PATIENCE_SECONDS)
