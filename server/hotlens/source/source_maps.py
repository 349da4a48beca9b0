"""Source maps (ECMA-426). Most profiles of JavaScript have no columns, and go line by line."""

import base64
import os
import posixpath
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

import msgspec

from hotlens.model.problems import HotlensError
from hotlens.source.text import decode_source, read_source_bytes, split_lines

SUFFIXES = (".js", ".mjs", ".cjs")
#: A statement that was wrapped over this many lines at most may be joined into one this long.
_WRAPPED_LINES, _JOINED_LENGTH = 8, 200
_LINK = re.compile(r"/[/*][#@] ?sourceMappingURL=([^\s'\"`]+?)\s*(?:\*/\s*)?$", re.MULTILINE)
_LOOP = re.compile(r"^\s*for \(.*\)")
_SCHEME = re.compile(r"file://|\w+://[^/]*/")
_DAMAGE = (LookupError, ValueError, RecursionError, msgspec.DecodeError)
#: The generated column, and the source and line that it is from; all from 0.
_Segment = tuple[int, int, int]
_DIGITS = {
    digit: value
    for value, digit in enumerate(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    )
}


class _Offset(msgspec.Struct):
    line: int


class _Section(msgspec.Struct):
    offset: _Offset
    map: "_Map"


class _Map(msgspec.Struct, rename="camel"):
    mappings: str = ""
    sources: list[str | None] = []
    source_root: str | None = None
    sources_content: list[str | None] | None = None
    #: An index map has these instead.
    sections: list[_Section] = []


def originals(
    path: str, file: str, text: str, lines: Collection[int]
) -> tuple[dict[int, tuple[str, int]], dict[str, str]]:
    """Return the original of each line that has just one, and the originals' texts if given.

    ``path`` is the generated file as recorded, and the originals are spelt to match. Raises
    ``HotlensError`` if it names a map that cannot be read.
    """
    if not (links := _LINK.findall(text)):
        return {}, {}
    places: dict[int, set[tuple[str, int]]] = {}
    contents: dict[str, str] = {}
    try:
        whole, link = _read(file, links[-1])
        folder = posixpath.join(posixpath.dirname(path.replace("\\", "/")), posixpath.dirname(link))
        for section in whole.sections or [_Section(_Offset(0), whole)]:
            part, root = section.map, section.map.source_root or ""
            names = [_spelt(folder, posixpath.join(root, s or "")) for s in part.sources]
            texts = zip(names, part.sources_content or (), strict=False)
            contents.update((name, content) for name, content in texts if content)
            for number, found in enumerate(_segments(part.mappings), section.offset.line + 1):
                if number in lines:
                    places.setdefault(number, set()).update(
                        (names[source], line + 1)
                        for _, source, line in found
                        if min(source, line) >= 0 and line < 1 << 31
                    )
    except _DAMAGE:
        raise HotlensError("its source map is missing or damaged, so it keeps its lines") from None
    rows = dict(enumerate(split_lines(text), 1))
    mapped = {n: min(its) for n, its in places.items() if _is_one_statement(rows.get(n, ""), its)}
    used = {name for name, _ in mapped.values()}
    return mapped, {name: content for name, content in contents.items() if name in used}


class Positions(NamedTuple):
    """A whole map, for a recording that has columns."""

    sources: list[str]
    #: By source, its text where the map holds it.
    contents: dict[str, str]
    rows: list[list[_Segment]]

    def at(self, line: int, column: int) -> tuple[str, int]:
        """Return an original's path and line, or none and 0. Only lines count from 1."""
        row = self.rows[line - 1] if 0 < line <= len(self.rows) else []
        for _, source, found in row[max(bisect_right(row, (column + 1,)) - 1, 0) :][:1]:
            if 0 <= source < len(self.sources) and 0 <= found < 1 << 30:
                return self.sources[source], found + 1
        return "", 0


def inline_positions(path: str, text: str) -> Positions | None:
    """Return the map that a text holds, if it holds a sound one."""
    links = _LINK.findall(text) if "sourceMappingURL=data:" in text else []
    with suppress(*_DAMAGE):
        if links and links[-1].startswith("data:") and (whole := _read("", links[-1])[0]).mappings:
            folder = posixpath.dirname(path.replace("\\", "/"))
            sources = (posixpath.join(whole.source_root or "", s or "") for s in whole.sources)
            names = [_spelt(folder, source) for source in sources]
            texts = zip(names, whole.sources_content or (), strict=False)
            contents = {name: content for name, content in texts if content}
            return Positions(names, contents, list(_segments(whole.mappings)))
    return None


def _read(file: str, link: str) -> tuple[_Map, str]:
    """Return a file's map, and the map's path from that file; empty if it is inline."""
    if link.startswith("data:"):
        kind, _, payload = link.partition(",")
        data, link = unquote_to_bytes(payload), ""
        data = base64.b64decode(data) if kind.endswith(";base64") else data
    else:
        link = unquote(link.partition("?")[0])
        if _SCHEME.match(link) or link.startswith("/"):  # It is served from elsewhere.
            link = posixpath.basename(link)
        data = read_source_bytes(os.path.join(os.path.dirname(file), link)) or b""
    document = decode_source(data)
    # Servers may put a guard such as `)]}'` before it.
    return msgspec.json.decode(document[document.index("{") :], type=_Map), link


def _is_one_statement(row: str, places: Collection[tuple[str, int]]) -> bool:
    if len(places) < 2:
        return bool(places)
    (first_file, first), (last_file, last) = min(places), max(places)
    is_single = len(row) <= _JOINED_LENGTH and not re.search(r"[;{]\s*[\w$]", _LOOP.sub("", row))
    return is_single and first_file == last_file and last - first < _WRAPPED_LINES


def _spelt(folder: str, source: str) -> str:
    """A bundler's own scheme, as in ``webpack://app/./src/a.ts``, starts at its project."""
    scheme = _SCHEME.match(source)
    source = unquote(source) if scheme and scheme[0] == "file://" else source
    return posixpath.normpath(source[scheme.end() :] if scheme else posixpath.join(folder, source))


def _segments(mappings: str) -> Iterator[list[_Segment]]:
    """Yield those of each generated line."""
    source = line = 0
    for row in mappings.split(";"):
        segments, column = [], 0
        for fields in (list(_numbers(segment)) for segment in row.split(",")):
            column += sum(fields[:1])
            if len(fields) >= 4:
                source, line = source + fields[1], line + fields[2]
                segments.append((column, source, line))
        yield segments


def _numbers(segment: str) -> Iterator[int]:
    value = shift = 0
    for digit in map(_DIGITS.__getitem__, segment[:40]):
        value, shift = value | (digit & 31) << shift, shift + 5
        if digit < 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0
