"""The loop statements of C and C++ source."""

import re
from functools import lru_cache
from typing import NamedTuple

from hotlens.source.definitions import cpp_parser
from hotlens.source.text import C_SUFFIXES, split_lines

_STATEMENTS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
#: A pragma, or a macro that stands alone as one does.
_PRAGMA = re.compile(r"\s*(#\s*pragma\b|_Pragma\b|[A-Z_][A-Z0-9_]*(\(.*\))?\s*$)")


class LoopStatement(NamedTuple):
    line: int
    last_line: int
    #: That of the pragmas before it, to which clang gives an OpenMP loop's branches.
    first_line: int


@lru_cache(maxsize=64)
def loop_statements(file: str, text: str) -> list[LoopStatement]:
    """Return them in order, outer ones first; none for other languages."""
    if not file.endswith(C_SUFFIXES):
        return []
    from tree_sitter import Query, QueryCursor

    parser = cpp_parser()
    assert parser.language
    rows = split_lines(text)
    root = parser.parse("\n".join(rows).encode(errors="replace")).root_node
    query = Query(parser.language, f"[{' '.join(f'({name})' for name in _STATEMENTS)}] @loop")
    nodes = sorted(QueryCursor(query).captures(root).get("loop", ()), key=lambda n: n.start_byte)
    spans = ((node.start_point[0] + 1, node.end_point[0] + 1) for node in nodes)
    return [LoopStatement(line, last, _first_line(rows, line)) for line, last in spans]


def _first_line(rows: list[str], line: int) -> int:
    start = line - 1
    while start > 1 and rows[start - 2].endswith("\\"):
        start -= 1
    return _first_line(rows, start) if start and _PRAGMA.match(rows[start - 1]) else line
