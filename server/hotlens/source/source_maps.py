"""Source maps (ECMA-426), line by line: a profile of JavaScript has no columns."""

import base64
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

import msgspec

from hotlens.source.text import read_source_bytes

SUFFIXES = (".js", ".mjs", ".cjs")
_LINK = re.compile(r"^//[#@] ?sourceMappingURL=(\S+)\s*$", re.MULTILINE)
_SCHEME = re.compile(r"file://|\w+://[^/]*/")
_DIGITS = {
    digit: value
    for value, digit in enumerate(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    )
}


class _Map(msgspec.Struct, rename="camel"):
    mappings: str
    sources: list[str | None]
    source_root: str | None = None
    sources_content: list[str | None] | None = None


def originals(
    path: str, file: str, text: str, lines: Collection[int]
) -> tuple[dict[int, tuple[str, int]], dict[str, str]]:
    """Return the original of each line that has just one, and the originals' texts if given.

    ``path`` is the generated file as recorded, and the originals are spelt to match.
    """
    try:
        link = unquote(_LINK.findall(text)[-1])
        if link.startswith("data:"):
            data, link = base64.b64decode(link.partition(";base64,")[2]), ""
        else:
            data = read_source_bytes(os.path.join(os.path.dirname(file), link)) or b""
        found = msgspec.json.decode(data, type=_Map)
        folder = posixpath.join(posixpath.dirname(path.replace("\\", "/")), posixpath.dirname(link))
        names = [
            _spelt(folder, posixpath.join(found.source_root or "", s or "")) for s in found.sources
        ]
        mapped = {
            number: (names[source], line + 1)
            for number, places in enumerate(_places(found.mappings), 1)
            if number in lines and len(places) == 1
            for source, line in places
            if min(source, line) >= 0 and line < 1 << 31
        }
    except (LookupError, ValueError, RecursionError, msgspec.DecodeError):
        return {}, {}
    used, contents = {name for name, _ in mapped.values()}, found.sources_content or ()
    return mapped, {n: c for n, c in zip(names, contents, strict=False) if c and n in used}


def _spelt(folder: str, source: str) -> str:
    """A bundler's own scheme, as in ``webpack://app/./src/a.ts``, starts at its project."""
    scheme = _SCHEME.match(source)
    return posixpath.normpath(source[scheme.end() :] if scheme else posixpath.join(folder, source))


def _places(mappings: str) -> Iterator[set[tuple[int, int]]]:
    """Yield, for each generated line, the sources and 0-based lines that it was made from."""
    source = line = 0
    for row in mappings.split(";"):
        places = set()
        for segment in row.split(","):
            if len(fields := list(_numbers(segment))) >= 4:
                source, line = source + fields[1], line + fields[2]
                places.add((source, line))
        yield places


def _numbers(segment: str) -> Iterator[int]:
    value = shift = 0
    for digit in map(_DIGITS.__getitem__, segment[:40]):
        value, shift = value | (digit & 31) << shift, shift + 5
        if digit < 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0
