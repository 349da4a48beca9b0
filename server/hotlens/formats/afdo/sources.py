"""Parsing those of many source files that spell certain words, on every core."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from hotlens.children import cores, map_shares
from hotlens.source.definitions import Definition, ParsedSource, parse_source
from hotlens.source.definitions_macros import function_macros
from hotlens.source.text import read_source

#: Less than this is parsed sooner than another process starts.
_SHARE_BYTES = 4 << 20
_START_CHARACTERS = 4096
_SPACED = {code: " " for code in range(128) if not re.match(r"\w", chr(code))}

_Spelling = Callable[[str], str] | None
_Progress = Callable[[str, float], None]


class FoundSource(NamedTuple):
    file: str
    text: str
    parsed: ParsedSource
    #: By their other spelling, the wanted words that it has; empty if there is no other.
    words: dict[str, str]


def find_sources(
    files: Sequence[str], wanted: set[str], spell: _Spelling, progress: _Progress
) -> list[FoundSource]:
    """``spell`` turns a word of the source into the form that ``wanted`` has, such as a hash."""
    count = min(cores(), 1 + sum(map(_size, files)) // _SHARE_BYTES)
    here, elsewhere = (partial(_find, wanted, spell, its) for its in (progress, None))
    shares = map_shares(here, elsewhere, [files[at::count] for at in range(count)])
    found = {source.file: source for share in shares for source in share}
    return [found[file] for file in files if file in found]


def defined_by_macros(
    sources: Mapping[str, ParsedSource], wanted: set[str], files: Sequence[str]
) -> dict[str, list[Definition]]:
    """Find the functions that are named by an argument of a macro, which any file may define."""
    uses = [(file, use) for file, source in sources.items() for use in source.macro_uses]
    uses = [(file, use) for file, use in uses if not wanted.isdisjoint(use.arguments)]
    texts = (read_source(file) or "" for file in files if uses)
    macros = {macro for text in texts for macro in function_macros(text)}
    found = defaultdict(list)
    for file, use in uses:
        for position, word in enumerate(use.arguments):
            if (use.macro, position, not use.has_body) in macros:
                found[word].append(Definition(file, (), word, use.line, 0))
    return found


def _find(
    wanted: set[str], spell: _Spelling, progress: _Progress | None, files: Sequence[str]
) -> list[FoundSource]:
    found = []
    for index, file in enumerate(files):
        if progress:
            progress("finding definitions", index / len(files))
        text = read_source(file) or ""
        words = {spell(word): word for word in set(_words(text))} if spell else {}
        words = {spelt: words[spelt] for spelt in wanted & words.keys()}
        if words or (not spell and _has_any(text, wanted)):
            found.append(FoundSource(file, text, parse_source(file, text), words))
    return found


def _has_any(text: str, wanted: set[str]) -> bool:
    start = text[:_START_CHARACTERS].rpartition("\n")[0]
    return not (wanted.isdisjoint(_words(start)) and wanted.isdisjoint(_words(text)))


def _words(text: str) -> list[str]:
    return text.translate(_SPACED).split() if text.isascii() else re.findall(r"\w+", text)


def _size(file: str) -> int:
    with suppress(OSError):
        return os.path.getsize(file)
    return 0
