"""Listings as real, read-only files, and the way from their rows back to the source.

Each has a key beside it, so it keeps working after a restart and when its recording is gone.
"""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import msgspec
from lsprotocol import types
from pygls.uris import to_fs_path

from hotlens.lsp.editor import lines_range
from hotlens.lsp.files import LISTING_SUFFIX, is_written, write_files
from hotlens.lsp.session import Document, Session
from hotlens.model.listings import Listing, Origin
from hotlens.model.paths import relative_to
from hotlens.render.code.listing import Row, render_listing
from hotlens.render.common import markdown
from hotlens.render.lines.hover import name_of
from hotlens.source.matching import match_lines
from hotlens.workspace.edits import origin_follower

_LABEL = re.compile(r"\.L\d+\b")


class Key(msgspec.Struct):
    root: str
    rows: list[Row]
    #: By file, the version that the rows' origins refer to.
    sources: dict[str, str]


def is_listing(uri: str) -> bool:
    return uri.endswith(LISTING_SUFFIX)


def key_of(uri: str) -> Key:
    """Return a listing's key; it is empty for any other file."""
    if is_listing(uri) and is_written(path := Path(to_fs_path(uri) or "")):
        with suppress(OSError, msgspec.DecodeError):
            return _read_key(path.with_suffix(".key"))
    return Key("", [], {})


async def open_listing(
    session: Session,
    root: str,
    listing: Listing,
    place: tuple[Document, int] | None,
    takes_focus: bool = True,
) -> types.Location | None:
    """Show a listing with a 0-based line's instructions selected, or else its hottest."""
    texts = {file: session.document_of(file).text for file in listing.sources}
    follow = origin_follower(listing.sources, texts.get)
    rendered = await asyncio.to_thread(render_listing, listing, root, follow)
    key = Key(root, rendered.rows, listing.sources)
    name = re.sub(r"[^\w.-]+", "_", name_of(listing.name), flags=re.ASCII).strip("._") or "code"
    files = {
        name + LISTING_SUFFIX: rendered.text.encode(),
        f"{name}.key": msgspec.msgpack.encode(key),
    }
    path = write_files(files) / (name + LISTING_SUFFIX)
    rows = rows_of(key, *place) if place else []
    run = _hottest_run(key.rows, rows) if rows else [_hottest_row(key.rows)]
    selection = lines_range(run[0], run[-1], session.editor.length(key.rows[run[-1]].text))
    return session.editor.show(path.as_uri(), selection, takes_focus)


def is_new(row: Row) -> bool:
    return bool(row.instruction and row.instruction.is_new)


def rows_of(key: Key, document: Document, line: int) -> list[int]:
    """Return the rows of the instructions that a 0-based source line generated."""
    if document.file not in key.sources:
        return []
    recorded = match_lines(key.sources[document.file], document.text, document.file).backward(
        line + 1
    )
    return [
        number
        for number, row in enumerate(key.rows)
        if row.instruction
        and any(o.line in recorded and o.file == document.file for o in row.origins)
    ]


def sources_of(session: Session, uri: str, line: int) -> list[types.Location]:
    """Return the lines that generated a row, innermost first."""
    key = key_of(uri)
    origins = key.rows[line].origins if line < len(key.rows) else ()
    return [place for origin in origins if (place := _locate(session, key, origin))]


def definition(session: Session, params: types.DefinitionParams) -> list[types.Location] | None:
    uri, line, at = params.text_document.uri, params.position.line, params.position.character
    key = key_of(uri)
    if line >= len(key.rows):
        return None
    row, length = key.rows[line], session.editor.length
    for start, end, origin in row.links:
        if length(row.text[:start]) <= at <= length(row.text[:end]):
            return [place] if (place := _locate(session, key, origin)) else None
    for found in _LABEL.finditer(row.text) if row.instruction else ():
        if length(row.text[: found.start()]) <= at <= length(row.text[: found.end()]):
            labels = (n for n, each in enumerate(key.rows) if each.text.startswith(f"{found[0]}:"))
            return [types.Location(uri=uri, range=lines_range(number)) for number in labels]
    return sources_of(session, uri, line)[:1] or None


def document_links(session: Session, params: types.DocumentLinkParams) -> list[types.DocumentLink]:
    key, links = key_of(params.text_document.uri), []
    locate = cache(lambda origin: _locate(session, key, origin))
    for number, row in enumerate(key.rows):
        for start, end, origin in row.links:
            if place := locate(origin):
                range = lines_range(number, number, session.editor.length(row.text[:end]))
                range.start.character = session.editor.length(row.text[:start])
                target = f"{place.uri}#L{place.range.start.line + 1}"
                links.append(types.DocumentLink(range=range, target=target))
    return links


def hover(session: Session, uri: str, line: int) -> str:
    """List all the lines behind an instruction, of which its heading names only the first."""
    key, items = key_of(uri), []
    for origin in key.rows[line].origins if line < len(key.rows) else ():
        if place := _locate(session, key, origin):
            today = place.range.start.line + 1
            spelt = markdown.text(f"{relative_to(key.root, origin.file)}:{today}")
            link = markdown.link(spelt, f"{place.uri}#L{today}")
            items.append(f"{link} {markdown.code(name_of(origin.function))}")
    return markdown.titled("Generated by", items) if items else ""


def _locate(session: Session, key: Key, origin: Origin) -> types.Location | None:
    document = session.document_of(origin.file)
    match = match_lines(key.sources.get(origin.file, ""), document.text, origin.file).forward(
        origin.line
    )
    return match and types.Location(uri=document.uri, range=lines_range(match.line - 1))


def _hottest_run(rows: Sequence[Row], wanted: list[int]) -> list[int]:
    """A compiler scatters a line's instructions; return the stretch that matters most."""
    instructions = [number for number, row in enumerate(rows) if row.instruction]
    runs = [list(run) for is_in, run in groupby(instructions, set(wanted).__contains__) if is_in]

    def rank(run: list[int]) -> tuple[float, bool, int]:
        return sum(rows[n].share for n in run), any(is_new(rows[n]) for n in run), len(run)

    return max(runs, key=rank)


def _hottest_row(rows: Sequence[Row]) -> int:
    return max(range(len(rows)), key=lambda n: (rows[n].share, is_new(rows[n])))


@lru_cache(maxsize=8)
def _read_key(path: Path) -> Key:
    return msgspec.msgpack.decode(path.read_bytes(), type=Key)
