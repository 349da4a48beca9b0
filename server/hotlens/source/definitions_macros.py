"""Hiding the preprocessor's syntax from the parser, with every line kept in its place."""

import re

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
_DIRECTIVE = re.compile(r"\s*#\s*(if|el|endif)?")


def as_written(rows: list[str]) -> bytes:
    return _blanked(rows, _EXPORT_MACROS)


def simplified(rows: list[str]) -> list[bytes]:
    """Return versions for a file in which macros or conditionals cut through declarations."""
    versions = (_one_branch(rows, keeps_last=keeps_last) for keeps_last in (False, True))
    return list(dict.fromkeys(_blanked(its, _EXPORT_MACROS, _ANNOTATIONS) for its in versions))


def _blanked(rows: list[str], *patterns: re.Pattern[bytes]) -> bytes:
    data = "\n".join(rows).encode(errors="replace")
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
