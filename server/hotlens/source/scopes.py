"""The functions, classes and loops that two versions of a file share, found by indentation."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

#: At its head's own depth, these go on with a scope, or close it.
_CONTINUES = re.compile(r"[{})\]]|else\b|end(?:do|if)?\b", re.IGNORECASE)
#: Directives and labels stand at any depth.
_UNINDENTED = re.compile(r"#|\w+:$")
_CONTROL = re.compile(r"\W*(?:else)?(?:for|if|elif|while|switch|catch|func|function|return)?\W*")
_TYPE = re.compile(r"[\w\s:<>,*&]*[\w>*&]")
_NAME_FIRST = re.compile(r"[\w:~]+ ?\(")
_SHORTEST_HEAD = 6
_DEEPEST = 50


@dataclass(eq=False, slots=True)
class _Scope:
    head: str
    depth: int
    start: int
    stop: int = 0
    inner: "list[_Scope]" = field(default_factory=list)


def shared_scopes(
    old: Sequence[str],
    new: Sequence[str],
    same_start: int,
    same_end: int,
    is_same: Callable[[range, range], bool],
) -> Iterator[tuple[range, range]]:
    """Yield each one's lines in both texts; if it has changed, after those of its inner ones.

    The texts have no comments. So many lines at their start and end are known to be alike.
    """
    start = min(same_start, len(old) - 1)
    while start > 0 and not (start < same_start and _is_outermost_head(old[start])):
        start -= 1
    olds, news = (_scopes(lines, start, len(lines) - same_end) for lines in (old, new))
    return _paired(olds, news, is_same)


def _paired(
    olds: list[_Scope], news: list[_Scope], is_same: Callable[[range, range], bool]
) -> Iterator[tuple[range, range]]:
    while olds and news:
        for identity in (_whole_head, _name):
            before, after = _unique(olds, identity), _unique(news, identity)
            pairs = {scope: after[key] for key, scope in before.items() if key in after}
            for old, new in pairs.items():
                lines = range(old.start, old.stop), range(new.start, new.stop)
                if not is_same(*lines):
                    yield from _paired(old.inner, new.inner, is_same)
                yield lines
            taken = {*pairs, *pairs.values()}
            olds, news = ([each for each in side if each not in taken] for side in (olds, news))
        # A class may have been renamed, or a namespace put around some functions.
        heads = [Counter(_whole_head(each.head) for each in _all(side)) for side in (olds, news)]
        deeper = {head for head, count in heads[0].items() if head and count == 1 == heads[1][head]}
        waiting = {each for each in olds + news if _whole_head(each.head) in deeper}
        waiting = waiting if len(waiting) < len(olds + news) else set()
        olds, news = (
            [part for each in side for part in ([each] if each in waiting else each.inner)]
            for side in (olds, news)
        )


def _all(scopes: list[_Scope]) -> Iterator[_Scope]:
    for scope in scopes:
        yield scope
        yield from _all(scope.inner)


def _is_outermost_head(line: str) -> bool:
    return bool(line[:1].strip()) and not (_CONTINUES.match(line) or _UNINDENTED.match(line))


def _scopes(lines: Sequence[str], start: int, stop: int) -> list[_Scope]:
    """Return the outermost ones whose head is among these lines."""
    heads, last = [_Scope("", -1, start)], start

    def close(depth: int) -> None:
        while heads[-1].depth >= depth:
            scope = heads.pop()
            scope.stop = last + 1
            if last > scope.start:
                scope.start -= scope.start > start and _is_type(lines[scope.start - 1], scope)
                heads[-1].inner.append(scope)

    for at in range(start, len(lines)):
        if not (shape := _shape(lines[at])):
            continue
        text, depth, continues = shape
        if heads[-1].depth >= depth + continues:
            close(depth + continues)
        if at >= stop and len(heads) == 1:
            break
        if not continues and len(heads) < _DEEPEST:
            heads.append(_Scope(text, depth, at))
        last = at
    close(0)
    return heads[0].inner


def _is_type(line: str, scope: _Scope) -> bool:
    """Tell whether the line before a function's name holds its type, as in GNU's style."""
    shape = _shape(line)
    is_wrapped = shape and shape[1] == scope.depth and _TYPE.fullmatch(shape[0])
    return bool(is_wrapped and _NAME_FIRST.match(scope.head) and _name(scope.head))


@lru_cache(maxsize=1 << 16)
def _shape(line: str) -> tuple[str, int, bool] | None:
    """Return a line's text and depth, and whether it goes on with a scope; None if it has none."""
    if not (text := line.strip()) or _UNINDENTED.match(text):
        return None
    return text, len(line[: line.index(text[0])].expandtabs()), bool(_CONTINUES.match(text))


def _unique(scopes: list[_Scope], identity: Callable[[str], str]) -> dict[str, _Scope]:
    keys = [identity(scope.head) for scope in scopes]
    counts = Counter(keys)
    return {key: scope for key, scope in zip(keys, scopes, strict=True) if key and counts[key] == 1}


def _whole_head(line: str) -> str:
    head = "".join(line.split()).rstrip("{")
    return head if len(head) >= _SHORTEST_HEAD else ""


def _name(line: str) -> str:
    """A function stays the same when its parameters or its type change."""
    name, bracket, _ = line.partition("(")
    return (
        name.split()[-1].lstrip("*&")
        if bracket and not _CONTROL.fullmatch("".join(name.split()))
        else ""
    )
