"""Commands about generated code: a loop's verdict, and compiling on request."""

from pathlib import Path

from lsprotocol import types

from hotlens.index.compiled import compiled_units
from hotlens.lsp import generated, navigation
from hotlens.lsp.editor import CancelledByUserError
from hotlens.lsp.listings import open_listing
from hotlens.lsp.session import Session
from hotlens.lsp.tasks import run_task, stays_text
from hotlens.model.listings import Listing
from hotlens.model.problems import HotlensError
from hotlens.model.questions import CompiledUnit
from hotlens.render.code.verdicts import sentence
from hotlens.source.matching import match_lines
from hotlens.source.text import read_source


async def show_loop(session: Session, uri: str, line: int) -> navigation.Place:
    """Tell a loop's verdict, and open its instructions."""
    document = session.document(uri)
    known = await generated.generated(session, await navigation.annotations_of(session, document))
    loops = [x.copies[0] for x in generated.hot_loops(known.loops, document) if x.line == line]
    if not loops:
        raise HotlensError("no hot loop starts on this line")
    if loops[0].causes:
        session.editor.tell("\n".join(sentence(loops[0], cause) for cause in loops[0].causes))
    return await navigation.show_code(session, uri, line)


async def compile(
    session: Session, uri: str | None = None, line: int | None = None
) -> navigation.Place:
    """Have the editor run ``hotlens compile``, which it does only in a trusted workspace."""
    document, line = navigation.source_place_of(session, uri, line)
    return await _compile(session, document.uri, line, takes_focus=True)


async def follow_saves(
    session: Session, uri: str | None = None, line: int | None = None
) -> navigation.Place:
    """Start, or stop, compiling a file at every save."""
    document, line = navigation.source_place_of(session, uri, line)
    place = None
    if session.followed.pop(document.uri, None) is not None:
        session.editor.tell("saves of this file are no longer compiled")
    elif place := await _compile(session, document.uri, line, takes_focus=False):
        session.followed[document.uri] = line
    session.editor.refresh()
    return place


async def did_save(session: Session, params: types.DidSaveTextDocumentParams) -> None:
    """One compiler runs for a file at a time; the saves that come meanwhile share the next."""
    uri = params.text_document.uri
    if uri not in session.followed:
        return
    is_running, session.saved_again[uri] = uri in session.saved_again, True
    if is_running:
        return
    try:
        while session.saved_again[uri] and uri in session.followed:
            session.saved_again[uri] = False
            if session.knows_line and session.last_place and session.last_place[0] == uri:
                session.followed[uri] = session.last_place[1]
            await _compile(session, uri, session.followed[uri], takes_focus=False)
            if _is_compiled(session, uri):  # To compile it again would unmark what has changed.
                break
    except HotlensError as error:
        session.editor.tell(str(error), types.MessageType.Warning)
    except CancelledByUserError:
        pass
    finally:
        del session.saved_again[uri]


def _is_compiled(session: Session, uri: str) -> bool:
    file = session.document(uri).file
    units = compiled_units(Path(watched.root)) if (watched := session.folder_of(file)) else []
    return any(unit.texts.get(file) == read_source(file) for unit in units[:1])


async def _compile(session: Session, uri: str, line: int, *, takes_focus: bool) -> navigation.Place:
    document = session.document(uri)
    watched = (await navigation.annotations_of(session, document)).watched
    if not stays_text(document.file):
        raise HotlensError("the editor would not pass this file's name on unchanged")
    if not await run_task(session, watched, ["compile", document.file], is_quiet=True):
        return None
    generated.forget()
    session.editor.refresh()
    question = CompiledUnit(
        (), watched.snapshot.selection.filter, watched.choices.syntax, document.file
    )
    listings = await watched.worker.answer(question)
    if not listings:
        raise HotlensError("this file generated no instructions")
    lines = match_lines(
        listings[0].sources.get(document.file, ""), document.text, document.file
    ).backward(line + 1)

    def rank(each: Listing) -> tuple[bool, bool, int]:
        """After a save, a change comes before the line. A line with no code takes the next."""
        frames = (origin for instruction in each.instructions for origin in instruction.frames)
        gaps = [o.line - min(lines, default=0) for o in frames if o.file == document.file]
        gap = min((gap if gap >= 0 else len(document.lines) - gap for gap in gaps), default=1 << 30)
        is_changed = bool(each.n_removed or each.n_new)
        return is_changed and not gap, is_changed and not takes_focus, -gap

    listing = max(listings, key=rank)
    return await open_listing(session, watched.root, listing, (document, line), takes_focus)
