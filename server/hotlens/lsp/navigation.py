"""Commands that go somewhere or explain something. Lines are 0-based."""

from collections.abc import Sequence

from lsprotocol import types
from msgspec.structs import replace

from hotlens.lsp import listings
from hotlens.lsp.editor import Option, lines_range
from hotlens.lsp.generated import generated
from hotlens.lsp.session import Annotations, Document, Session
from hotlens.model.answers import Copy, ShownRecording
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError
from hotlens.model.questions import CodeAtLine, CodeByIndex, CodeNamed, WhyNoCode
from hotlens.render.common import heat
from hotlens.render.lines import rankings
from hotlens.render.lines.hints import SEPARATOR
from hotlens.render.lines.hover import describe_copy, name_of
from hotlens.workspace.edits import Texts, line_today
from hotlens.workspace.explain import explain as explanation_of
from hotlens.workspace.live.folder import WatchedFolder

_MOST_CAUSES = 3

Place = types.Location | None


async def show_code(
    session: Session, uri: str | None = None, line: int | None = None, copy: int | str = 0
) -> Place:
    """``copy`` counts from the hottest, or is a name."""
    document, line = place_of(session, uri, line)
    found = await annotations_of(session, document)
    watched, snapshot = found.watched, found.index.snapshot
    manner = snapshot.selection.filter, watched.choices.syntax
    if copies := await _copies(found, document, line):
        shown, chosen = copies[_position(copy, [each.name for _, each in copies])]
        (listing,) = await watched.worker.answer(
            CodeByIndex((shown.recording,), *manner, chosen.index)
        )
    else:
        question = CodeAtLine(snapshot.recordings, *manner, document.file, line + 1, document.text)
        unsampled = await watched.worker.answer(question)
        if not unsampled and (await generated(session, found)).instructions(document, line):
            # The recorded binary has since been built again, from the same text.
            unsampled = await watched.worker.answer(replace(question, recordings=()))
        if not unsampled:
            causes = (
                [] if found.index.shown else await watched.worker.answer(WhyNoCode(document.file))
            )
            if causes and snapshot.statuses:
                causes.insert(0, _causes(watched, document))
            why = f": {'. '.join(causes)}" if causes else ""
            raise HotlensError(f"no instructions are known for line {line + 1}{why}")
        listing = unsampled[_position(copy, [each.name for each in unsampled])]
    return await listings.open_listing(session, watched.root, listing, (document, line))


async def choose_code(session: Session, uri: str | None = None, line: int | None = None) -> Place:
    document, line = place_of(session, uri, line)
    found = await annotations_of(session, document)
    options = [
        Option(n, name_of(copy.name), SEPARATOR.join(describe_copy(found.display.column(s), copy)))
        for n, (s, copy) in enumerate(await _copies(found, document, line))
    ]
    copy = await session.editor.pick("Show which copy?", options) if len(options) > 1 else 0
    return await show_code(session, document.uri, line, copy)


async def show_function(session: Session, name: str, folder: str | None = None) -> Place:
    """Open a function's or kernel's listing at its hottest instruction."""
    watched = (folder and session.folder_of(folder)) or session.active()
    snapshot = watched.snapshot
    question = CodeNamed(
        snapshot.recordings, snapshot.selection.filter, watched.choices.syntax, name
    )
    if not (found := await watched.worker.answer(question)):
        raise HotlensError(f"no instructions are known for {name}")
    return await listings.open_listing(session, watched.root, found[0], None)


async def show_line(session: Session, recording: str, file: str, line: int) -> Place:
    """Go to a line as a recording numbers it, from 1."""
    watched = session.folder_of(file)
    for shown in watched.snapshot.shown if watched else ():
        if shown.recording.path == recording and file in shown.sources:
            if not (place := session.follow(shown, file, line)):
                raise HotlensError("that line has been deleted since the recording")
            return _go(session, place.uri, place.range.start.line)
    raise HotlensError("that line's recording is no longer shown")


async def next_hot_line(session: Session, uri: str | None = None, line: int | None = None) -> Place:
    document, line = place_of(session, uri, line)
    hot = await _hot_lines(session, document)
    return _go(session, document.uri, next((n for n in hot if n > line), hot[0]))


async def previous_hot_line(
    session: Session, uri: str | None = None, line: int | None = None
) -> Place:
    document, line = place_of(session, uri, line)
    hot = await _hot_lines(session, document)
    return _go(session, document.uri, next((n for n in reversed(hot) if n < line), hot[-1]))


async def show_hot_lines(session: Session, uri: str | None = None) -> Place:
    """Offer the hottest lines of a file, or of the workspace."""
    file = session.document(uri).file if uri else None
    watched = (file and session.folder_of(file)) or session.active()
    display = session.display(watched)
    columns = display.columns(watched.snapshot.shown)
    rows = [row for column in columns for row in rankings.hottest_lines(column, display, file)]
    return await _offer(
        session, watched, "Hottest lines", rows, "no line has a cost of its own here"
    )


async def show_changes(session: Session, uri: str | None = None) -> Place:
    watched = (uri and session.folder_of(session.document(uri).file)) or session.active()
    rows = rankings.largest_changes(watched.snapshot, session.display(watched))
    otherwise = (
        "no line changed beyond noise" if watched.snapshot.comparison else "set a baseline first"
    )
    return await _offer(session, watched, "Largest changes", rows, otherwise)


async def show_findings(session: Session, uri: str | None = None, line: int | None = None) -> None:
    document, line = place_of(session, uri, line)
    notes = (await annotations_of(session, document)).notes(document, line)
    session.editor.tell("\n".join(note.sentence for note in notes) or "this line has no finding")


async def explain(session: Session, uri: str | None = None, line: int | None = None) -> object:
    """Say where a file's numbers come from, or why it has none."""
    document, _ = place_of(session, uri, line)
    watched = session.folder_of(document.file) or session.active()
    if not watched.is_ready.is_set():
        reason, message = "indexing", "the recordings are still being read"
    elif not watched.choices.is_on:
        reason, message = "off", "annotations are turned off; hotlens.toggle turns them on"
    else:
        reason = explanation_of(watched.snapshot, document.file).reason
        message = _causes(watched, document)
    session.editor.tell(message)
    return {"reason": reason, "message": message}


def whereabouts(watched: WatchedFolder, row: rankings.Ranked, texts: Texts) -> str:
    """Spell where a row's line is today."""
    if not row.file:
        return row.note
    line = ""
    if row.line:
        match = line_today(row.shown, row.file, row.line, texts(row.file) or "")
        line = f":{match.line}{' (old)' * match.is_edited}" if match else " (deleted)"
    return SEPARATOR.join(filter(None, [relative_to(watched.root, row.file) + line, row.note]))


def place_of(session: Session, uri: str | None, line: int | None) -> tuple[Document, int]:
    last_uri, last_line = session.last_place or (None, 0)
    if not (uri := uri or last_uri):
        raise HotlensError("open a source file first")
    return session.document(uri), (last_line if uri == last_uri else 0) if line is None else line


def source_place_of(session: Session, uri: str | None, line: int | None) -> tuple[Document, int]:
    """Like ``place_of``, but a listing's row stands for its line in the listed function."""
    document, line = place_of(session, uri, line)
    rows = listings.key_of(document.uri).rows
    for row in sorted(range(len(rows)), key=lambda row: abs(row - line)):
        for place in listings.sources_of(session, document.uri, row)[-1:]:
            return session.document(place.uri), place.range.start.line
    return document, line


async def annotations_of(session: Session, document: Document) -> Annotations:
    if watched := session.folder_of(document.file):
        await watched.is_ready.wait()
    if not (found := session.annotations(document)):
        raise HotlensError("this file lies outside the workspace; open a folder that holds it")
    return found


def _position(copy: int | str, names: Sequence[str]) -> int:
    if copy in names:
        return names.index(str(copy))
    if isinstance(copy, int) and 0 <= copy < len(names):
        return copy
    raise HotlensError(f"this line has no copy {copy!r}; it has {', '.join(map(name_of, names))}")


async def _copies(
    found: Annotations, document: Document, line: int
) -> list[tuple[ShownRecording, Copy]]:
    await found.watched.fetch_details([view := found.line(document, line)])
    return view.copies


def _causes(watched: WatchedFolder, document: Document) -> str:
    problems = explanation_of(watched.snapshot, document.file).problems
    return ".\n".join(map(str, problems[:_MOST_CAUSES]))


async def _hot_lines(session: Session, document: Document) -> list[int]:
    if listings.is_listing(document.uri):
        shares = {n: row.share for n, row in enumerate(listings.key_of(document.uri).rows)}
    else:
        found = await annotations_of(session, document)
        by_line = rankings.line_shares(found.index, document.text, found.display)
        shares = {line - 1: share for line, share in by_line.items()}
    hot = [n for n, share in shares.items() if heat.level(share)]
    if not (hot := hot or [n for n, share in shares.items() if share]):
        raise HotlensError("no line has a cost of its own here")
    return sorted(hot)


async def _offer(
    session: Session,
    watched: WatchedFolder,
    title: str,
    rows: Sequence[rankings.Ranked],
    otherwise: str,
) -> Place:
    if not rows:
        raise HotlensError(otherwise)
    texts = session.texts()
    options = [Option(r, f"{r.value}  {r.label}", whereabouts(watched, r, texts)) for r in rows]
    row = await session.editor.pick(title, options)
    if not (row.file and row.line):
        raise HotlensError("that line was removed between the recordings")
    return await show_line(session, row.shown.recording.path, row.file, row.line)


def _go(session: Session, uri: str, line: int) -> Place:
    session.last_place = uri, line
    return session.editor.show(uri, lines_range(line))
