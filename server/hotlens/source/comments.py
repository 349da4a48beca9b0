"""Source text less its comments, and less what formatters of its language change."""

import os
import re

from hotlens.source.text import C_SUFFIXES

_DOUBLE, _SINGLE = r'"(?:\\.|[^"\\\n])*+"', r"'(?:\\.|[^'\\\n])*+'"
#: Unlike ``_SINGLE``, this takes neither Rust's lifetimes nor digit separators for quotes.
_CHARACTER = r"'(?:\\[^'\n]*+|\\'|[^'\\\n])'"
_SLASHES = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".mts", ".cts")
_PYTHON = (".py", ".pyi", ".pyx")
_LIKE_C = (*C_SUFFIXES, *".rs .java .kt .scala .cs .swift .zig .m .mm .cl .hip .ispc".split())
#: By suffixes: what is kept whatever it holds, and what is a comment.
_SYNTAXES = {
    _LIKE_C: (rf'"(?<=R")\(.*?(?:\)"|\Z)|{_DOUBLE}|{_CHARACTER}', _SLASHES),
    (".go", *_SCRIPTS): (rf"{_DOUBLE}|{_SINGLE}|`[^`]*+`|\\.", _SLASHES),
    (*_PYTHON, ".jl", ".rb", ".r"): (
        rf"""\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)|{_DOUBLE}|{_SINGLE}""",
        r"#[^\n]*+",
    ),
    (".f", ".for", ".f90", ".f95", ".f03", ".f08"): (rf"{_DOUBLE}|{_SINGLE}|!\$", r"![^\n]*+"),
    (".s",): (_DOUBLE, rf"{_SLASHES}|#[ \t][^\n]*+"),
    (".asm",): (rf"{_DOUBLE}|{_SINGLE}", r";[^\n]*+"),
}
#: How all that is kept starts. With a group to tell it by, the search is several times slower.
_KEPT = ('"', "'", "`", "\\", "!$")


def code_of(text: str, file: str) -> str:
    """Each line keeps its number. The text's lines must end in line feeds."""
    suffix = os.path.splitext(file)[1].lower()
    for suffixes, (kept, comment) in _SYNTAXES.items():
        if suffix in suffixes:
            text = re.sub(f"(?s){kept}|{comment}", _less_comment, text)
    if suffix in _PYTHON:
        text = text.replace("'", '"')
    elif suffix in _SCRIPTS:
        text = re.sub(r"(?m)(?<=[^\s;]); *+$", "", text).replace("'", '"')
    return text.replace("\\\n", "\n")


def _less_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith(_KEPT) else "\n" * found[0].count("\n")
