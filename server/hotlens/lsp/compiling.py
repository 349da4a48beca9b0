"""Commands about generated code: a loop's verdict, and compiling on request."""

from weakref import WeakKeyDictionary

from lsprotocol import types

from hotlens.lsp import generated, navigation
from hotlens.lsp.listings import open_listing
from hotlens.lsp.session import Session
from hotlens.lsp.tasks import run_task, stays_text
from hotlens.model.listings import Listing
from hotlens.model.problems import HotlensError
from hotlens.model.questions import CompiledUnit
from hotlens.render.code.verdicts import sentence
from hotlens.source.matching import match_lines

#: By session, the documents whose saves are followed, and the line to show.
_followed: WeakKeyDictionary[Session, dict[str, int]] = WeakKeyDictionary()


async def show_loop(session: Session, uri: str, line: int) -> navigation.Place:
    """Tell a loop's verdict, and open its instructions."""
    document = session.document(uri)
    known = await generated.generated(session, await navigation.annotations_of(session, document))
    loops = [copies[0] for at, _, copies in known.statements(document) if at == line]
    if not loops:
        raise HotlensError("no hot loop starts on this line")
    if loops[0].causes:
        session.editor.tell("\n".join(sentence(loops[0], cause) for cause in loops[0].causes))
    return await navigation.show_code(session, uri, line)


async def compile(
    session: Session, uri: str | None = None, line: int | None = None
) -> navigation.Place:
    """Have the editor run ``hotlens compile``, which it does only in a trusted workspace."""
    document, line = navigation.place_of(session, uri, line)
    watched = (await navigation.annotations_of(session, document)).watched
    if not stays_text(document.file):
        raise HotlensError("the editor would not pass this file's name on unchanged")
    if not await run_task(session, watched, ["compile", document.file]):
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

    def rank(each: Listing) -> tuple[bool, bool, bool]:
        """What the edit changed comes first, then what holds the line."""
        is_changed = bool(each.n_removed or each.n_new)
        frames = (origin for instruction in each.instructions for origin in instruction.frames)
        n_own = sum(o.file == document.file and o.line in lines for o in frames)
        return is_changed and n_own > 0, is_changed, bool(n_own)

    listing = max(listings, key=rank)
    return await open_listing(session, watched.root, listing, (document, line))


async def follow_saves(
    session: Session, uri: str | None = None, line: int | None = None
) -> navigation.Place:
    """Start, or stop, compiling a file at every save."""
    document, line = navigation.place_of(session, uri, line)
    followed = _followed.setdefault(session, {})
    if followed.pop(document.uri, None) is not None:
        session.editor.tell("saves of this file are no longer compiled")
        return None
    if place := await compile(session, document.uri, line):
        followed[document.uri] = line
    return place


async def did_save(session: Session, params: types.DidSaveTextDocumentParams) -> None:
    uri = params.text_document.uri
    if (line := _followed.get(session, {}).get(uri)) is not None:
        try:
            await compile(session, uri, line)
        except HotlensError as error:
            session.editor.tell(str(error), types.MessageType.Warning)
