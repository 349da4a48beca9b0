"""Emptying the bodies that define nothing: they are most of a file, and of the parser's work."""

import re

_MOST_NESTED = 8
_COMMENT = rb"//[^\n\\]*+(?:\\.[^\n\\]*+)*+|/\*.*?(?:\*/|\Z)"
_STRING = rb'"(?<!R")[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|\'(?:[^\'\\\n]|\\[^\n]\w*+)\''
_RAW_STRING = rb'"(?<=R")(?P<end>[^\s(]{0,16})\(.*?(?:\)(?P=end)"|\Z)'
_DIRECTIVE = rb"#[^\n\\/]*+(?:(?:\\.|/(?!\*))[^\n\\/]*+)*+"
_PLAIN = rb"""[^{}"'/#]*+"""
_LAMBDA = re.compile(rb"\]\s*(?:[({<]|mutable|->\s*\w+\s*\{)")
_LOCAL_CLASS = re.compile(rb"(?:class|struct|union)\b[^;{]*\{")
#: A namespace or a class may have parentheses before its brace too.
_NO_FUNCTION = re.compile(
    rb"\bnamespace\b|\b(?:class|struct|union)\b.*(?:(?<!:):(?!:)|(?:alignas|__|[A-Z_]{3})\s*\()",
    re.DOTALL,
)
_HEADING_BYTES = 1000


def _block(depth: int) -> bytes:
    """Match balanced braces with no directive in them."""
    inner = b"|" + _block(depth - 1) if depth else b""
    return rb"\{%b(?:(?:%b|%b|/%b)%b)*+\}" % (_PLAIN, _COMMENT, _STRING, inner, _PLAIN)


_PIECE = re.compile(
    rb"%b|%b|%b|%b|\)\s*+(?:(?:const|noexcept|override|final)\s*+)*+(?P<body>%b)"
    % (_COMMENT, _STRING, _RAW_STRING, _DIRECTIVE, _block(_MOST_NESTED)),
    re.DOTALL,
)


def may_define(block: bytes) -> bool:
    """Tell whether a block may hold a lambda, a local class or an alias."""
    if b"using" in block or b"typedef" in block or _LAMBDA.search(block):
        return True
    has_class = b"class" in block or b"struct" in block or b"union" in block
    return has_class and bool(_LOCAL_CLASS.search(block))


def hollowed(data: bytes) -> bytes:
    """Every line stays in its place."""
    kept, done, at = list[bytes](), 0, 0
    while found := _PIECE.search(data, at):
        (start, end), at = found.span("body"), found.end()
        if start < 0:
            continue
        before = data[max(start - _HEADING_BYTES, done) : start]
        heading, body = before[max(map(before.rfind, b";{}")) + 1 :], found["body"]
        if may_define(body) or _NO_FUNCTION.search(heading):
            at = start
        else:
            kept += data[done : start + 1], b"\n" * body.count(b"\n")
            done = end - 1
    return b"".join([*kept, data[done:]])
