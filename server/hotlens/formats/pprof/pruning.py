"""A profile's ``drop_frames`` and ``keep_frames``, applied as pprof applies them."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from hotlens.model.problems import Problem

#: pprof's engine takes linear time on any pattern. Python's does not on these.
_SLOW = re.compile(r"(?<!\\)\)[*+{]|(?:[*+}][^|*+}]*){4}")
_LONGEST_PATTERN, _LONGEST_NAME = 1 << 14, 256
_PARAMETERS = re.compile(r"\(anonymous namespace\)|operator\(\)|(\()")


def dropper(drop: str, keep: str, problems: list[Problem]) -> Callable[[str], bool] | None:
    """Return a test of a function's name; None if nothing is dropped."""
    if not drop:
        return None
    try:
        if any(len(text) > _LONGEST_PATTERN or _SLOW.search(text) for text in (drop, keep)):
            raise re.error("too involved")
        dropped, kept = re.compile(drop), re.compile(keep or "(?!)")
    except (re.error, RecursionError, OverflowError) as error:
        cause = f"its drop_frames was not applied ({error})"
        problems.append(Problem(cause, "open the text of `pprof -raw`, which applies it"))
        return None

    @cache
    def is_dropped(name: str) -> bool:
        name = name.removeprefix(".")
        end = next((found.start() for found in _PARAMETERS.finditer(name) if found[1]), None)
        name = name[:end][:_LONGEST_NAME]
        return bool(name and dropped.fullmatch(name) and not kept.fullmatch(name))

    return is_dropped


def pruned(locations: Iterable[int], whole: set[int], inner: set[int]) -> list[int]:
    """Cut a stack, innermost first, at its outermost dropped frame below one that is kept.

    ``whole`` are the locations that are dropped, and ``inner`` those that lose inlined frames.
    """
    stack, has_kept = list(locations), False
    for at in reversed(range(len(stack))):
        if stack[at] not in whole and stack[at] not in inner:
            has_kept = True
        elif has_kept:
            return stack[at + (stack[at] in whole) :]
    return stack
