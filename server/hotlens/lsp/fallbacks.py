"""What stands in for lenses, a side view, a cursor and redrawing, in editors that lack them."""

from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from hotlens.lsp import annotations, compiling, listings, menus, navigation, tasks
from hotlens.lsp.generated import generated
from hotlens.lsp.session import Session
from hotlens.lsp.state import choices_of
from hotlens.model.problems import HotlensError
from hotlens.render.common.plain import editor_text
from hotlens.render.lines import rankings

_FOR_THE_FOLDER = {
    "showHotLines": "Hottest lines…",
    "showOverview": "Recordings, choices and rankings…",
    "showPanel": "Flame graph or chart",
}

Json = dict[str, Any]


async def inlay_hints(session: Session, params: types.InlayHintParams) -> list[Json]:
    hints = await annotations.inlay_hints(session, params)
    if not session.editor.can("workspace.inlay_hint.refresh_support"):
        lines = range(params.range.start.line + 1, params.range.end.line + 2)
        labels = {hint["position"]["line"] + 1: hint["label"] for hint in hints}
        session.note_drawn(params.text_document.uri, lines, labels)
    return hints


async def code_lenses(session: Session, params: types.CodeLensParams) -> list[Json]:
    lenses = await annotations.code_lenses(session, params)
    return lenses + tasks.timing_lenses(session, params.text_document.uri)


async def code_actions(
    session: Session, params: types.CodeActionParams
) -> list[types.CodeAction] | list[types.Command]:
    uri, line = params.text_document.uri, params.range.start.line
    is_menu = uri.endswith(menus.SUFFIX)
    actions = [] if is_menu else await annotations.code_actions(session, params)
    if params.context.only or params.context.trigger_kind == types.CodeActionTriggerKind.Automatic:
        return actions
    commands = [*_options(session, uri, line), *(a.command for a in actions if a.command)]
    if not (session.editor.is_extended or is_menu or listings.is_listing(uri)):
        commands += await _lenses(session, params.text_document, line)
        commands += _for_the_folder(session, uri)
    can = session.editor.can
    if can("text_document.code_action") and not can(
        "text_document.code_action.code_action_literal_support"
    ):
        return commands
    return [types.CodeAction(title=command.title, command=command) for command in commands]


async def pick(session: Session, number: int) -> None:
    """Answer the options that are on offer; 0 gives them up."""
    if not (menu := session.editor.menu):
        raise HotlensError("no options are on offer")
    if number:
        menu.pick(number)
    else:
        menu.answer.set_result(None)


async def show_code(
    session: Session, uri: str | None = None, line: int | None = None, copy: int | str = 0
) -> navigation.Place:
    document, line = navigation.place_of(session, *await _or_hottest(session, uri, line))
    try:
        return await navigation.show_code(session, document.uri, line, copy)
    except HotlensError:
        found = session.annotations(document)
        if not (found and (await generated(session, found)).compilable.functions):
            raise
    await tasks.confirm(session, "No build has debug lines for this file", "Compile it with them")
    return await compiling.compile(session, document.uri, line)


async def choose_code(
    session: Session, uri: str | None = None, line: int | None = None
) -> navigation.Place:
    return await navigation.choose_code(session, *await _or_hottest(session, uri, line))


async def _or_hottest(
    session: Session, uri: str | None, line: int | None
) -> tuple[str | None, int | None]:
    """Some editors run a command without saying where the cursor is."""
    if line is not None or session.knows_line or not session.last_place:
        return uri, line
    document = session.document(uri or session.last_place[0])
    if watched := session.folder_of(document.file):
        await watched.is_ready.wait()
    found = session.annotations(document)
    if not (shares := found and rankings.line_shares(found.index, document.text, found.display)):
        return uri, line
    hottest = max(shares, key=shares.__getitem__)
    session.editor.tell(f"this is line {hottest}, the hottest; a code action shows any other")
    return document.uri, hottest - 1


def _options(session: Session, uri: str, line: int) -> Iterator[types.Command]:
    """In the menu's own document, the cursor's option comes first."""
    if menu := session.editor.menu:
        here = line - menus.FIRST_LINE + 1 if uri.endswith(menus.SUFFIX) else 0
        for number, label in sorted(enumerate(menu.labels, 1), key=lambda pair: pair[0] != here):
            yield types.Command(
                title=editor_text(label), command="hotlens.pick", arguments=[number]
            )
        yield _command("None of these", "pick", 0)


async def _lenses(
    session: Session, document: types.TextDocumentIdentifier, line: int
) -> list[types.Command]:
    """Offer the nearest lenses at or above a line."""
    if session.editor.can("text_document.code_lens"):
        return []
    lenses = await code_lenses(session, types.CodeLensParams(text_document=document))
    lines = [lens["range"]["start"]["line"] for lens in lenses]
    nearest = max((each for each in lines if each <= line), default=None)
    return [
        types.Command(**lens["command"] | {"title": f"Hotlens: {lens['command']['title']}"})
        for lens, at in zip(lenses, lines, strict=True)
        if at == nearest and lens["command"]["command"] != "hotlens.showCode"
    ]


def _for_the_folder(session: Session, uri: str) -> Iterator[types.Command]:
    if (watched := session.folder_of(session.document(uri).file)) and watched.snapshot.statuses:
        yield from (_command(title, name) for name, title in _FOR_THE_FOLDER.items())
        for choice in choices_of(watched, session.display(watched)):
            if choice.clears:
                yield _command(
                    f"Clear {choice.name.lower()}: {choice.value}", "clear", choice.clears
                )


def _command(title: str, name: str, *arguments: object) -> types.Command:
    title = editor_text(f"Hotlens: {title}")
    return types.Command(title=title, command=f"hotlens.{name}", arguments=arguments)
