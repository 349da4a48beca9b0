"""Signs that a function has been edited since it was profiled. A profile has no checksum."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hotlens.source.definitions import LAMBDA, Definition

#: Records this close after a function's end may be those of its last lines, before an edit.
_NEAR_LINES = 3
_NO_CODE = re.compile(r"//.*|/\*(?:(?!\*/).)*(?:\*/)?|#\s*(?:if|el|endif|define|undef).*")
#: The compiler calls these where the source does not.
_IMPLICIT = frozenset("begin end get memcpy memmove memset memcmp bcmp strlen puts".split())


def lines_misfit(definition: Definition, offsets: Iterable[int], rows: Sequence[str]) -> bool:
    """Tell whether there are counts where no code is, or a tail of them beyond the end."""
    lines = {definition.line + offset for offset in offsets if 0 < offset < 0x8000}
    inside = {line for line in lines if line <= (definition.last_line or len(rows))}
    if definition.last_line and _was_longer(definition, inside, lines - inside):
        return True
    texts = [rows[line - 1].strip() for line in inside]
    return "" in texts or any(_NO_CODE.fullmatch(text) for text in texts if text[0] in "/#")


def calls_misfit(body: Sequence[str], calls: Iterable[tuple[int, str]]) -> bool:
    """Tell whether recorded calls, each an offset and a name, are written on other lines.

    A call through a pointer or a macro is not spelt on its line either, so it takes a line that
    can hold no call, or two names that have moved alike.
    """
    shifts, text = Counter[int](), "\n".join(body[1:])
    for offset, word in calls:
        if offset >= len(body) or word in body[offset] or word not in text or word in _IMPLICIT:
            continue
        call = re.compile(rf"\b{word}\s*[(<]")
        spelt = [at for at, row in enumerate(body) if at and call.search(row)]
        if spelt and not re.search(r"[()]|\b[A-Z_]{3,}\b", body[offset]):
            return True
        shifts.update(at - offset for at in spelt if len(spelt) == 1)
    return max(shifts.values(), default=0) > 1


def _was_longer(definition: Definition, inside: set[int], beyond: set[int]) -> bool:
    """Tell the records of lines that have moved up from strays, which belong to other code.

    A lambda may have those of the function around it, and any function those of an included file.
    """
    if not beyond:
        return False
    distance, is_lambda = min(beyond) - definition.last_line, definition.scopes[-1:] == (LAMBDA,)
    if len(beyond) == 1:
        is_last = bool(inside) and definition.last_line - max(inside) < 2
        return distance == 1 and is_last and not is_lambda
    return len(beyond) >= len(inside) or (distance <= _NEAR_LINES and not is_lambda)
