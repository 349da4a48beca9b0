"""Hiding the preprocessor's syntax from the parser, with every line kept in its place."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MACRO = rb"\b_*[A-Z][A-Z0-9_]{2,}\b(?:\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?"
#: Export macros, which the grammar takes for a class's name without seeing an error.
_EXPORT_MACROS = re.compile(
    rb"(?:(?<=\bclass )|(?<=\bstruct ))%b(?= +(?!final\b)\w+\s*(?:final\b|[:{]))" % _MACRO
)
#: Macros that stand where only an annotation can: alone, before a type, or before a body.
_ANNOTATIONS = re.compile(
    rb"^[ \t]*%b(?=[ \t]*(?://.*)?$)|%b(?=[ \t]+(?!const\s*[*&])\w+\b(?![ \t]*[(;,=)\[{]))"
    rb"|(?<=[)\w] )%b(?=\s*(?:[{;]|:[^:]))" % (_MACRO, _MACRO, _MACRO),
    re.MULTILINE,
)
_USE = re.compile(rb"\n(?:static )?(_*[A-Z][A-Z0-9_]{2,})\(([^()]*+)\)(\s*+\{)?")
_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)\(([^()]*)\)((?:.*\\\r?\n)*.*)")
_DIRECTIVE = re.compile(r"\s*#\s*(if|el|endif)?")


class MacroUse(NamedTuple):
    macro: str
    arguments: tuple[str, ...]
    line: int
    #: Whether a brace follows.
    has_body: bool


def as_written(data: bytes) -> bytes:
    return _blanked(data, _EXPORT_MACROS) if b"class " in data or b"struct " in data else data


def macro_uses(data: bytes) -> list[MacroUse]:
    """Return those that start a line, as one that defines a function does."""
    found, line, at = [], 0, 0
    data = b"\n" + data
    for use in _USE.finditer(data):
        line, at = line + data.count(b"\n", at, use.start() + 1), use.start() + 1
        arguments = tuple(map(str.strip, use[2].decode().split(",")))
        found.append(MacroUse(use[1].decode(), arguments, line, bool(use[3])))
    return found


def function_macros(text: str) -> Iterator[tuple[str, int, bool]]:
    """Yield the macros that name a function after a parameter: which, and if they hold its body."""
    for macro in _DEFINE.finditer(text):
        expansion = re.sub(r"\\\r?\n", " ", macro[3])
        for position, name in enumerate(re.findall(r"\w+", macro[2])):
            heading = rf"[\w*&]\s*(?<!#)\b{name}\s*\([^{{}};]*\)[\w\s]*(\{{|$)"
            if (found := re.search(heading, expansion)) and "return" not in expansion[
                : found.end()
            ].rpartition("}")[2]:
                yield macro[1], position, bool(found[1])


def simplified(rows: list[str]) -> list[bytes]:
    """Return versions for a file in which macros or conditionals cut through declarations."""
    versions = (_one_branch(rows, keeps_last=keeps_last) for keeps_last in (False, True))
    texts = dict.fromkeys("\n".join(its).encode(errors="replace") for its in versions)
    return list(dict.fromkeys(_blanked(its, _EXPORT_MACROS, _ANNOTATIONS) for its in texts))


def _blanked(data: bytes, *patterns: re.Pattern[bytes]) -> bytes:
    for pattern in patterns:
        data = pattern.sub(lambda macro: b" " + b"\n" * macro[0].count(b"\n"), data)
    return data


def _one_branch(rows: list[str], *, keeps_last: bool) -> list[str]:
    """Blank the directives, and all but the first or the last branch of each conditional."""
    kept: list[str] = []
    #: Per open conditional: where its present branch starts, and whether that is its first.
    branches: list[tuple[int, bool]] = []
    is_continued = False
    for row in rows:
        directive = None if is_continued else _DIRECTIVE.match(row)
        kept.append("" if directive or is_continued else row)
        is_continued = bool(directive or is_continued) and row.endswith("\\")
        if directive and directive[1] in ("el", "endif") and branches:
            start, is_first = branches.pop()
            if directive[1] == "el" if keeps_last else not is_first:
                kept[start:] = [""] * (len(kept) - start)
        if directive and directive[1] in ("if", "el"):
            branches.append((len(kept), directive[1] == "if"))
    return kept
