"""Glob patterns over paths, as ``exclude`` and ``libraries`` use them."""

import fnmatch
import re
from functools import cache


def matches_any(path: str, patterns: tuple[str, ...]) -> bool:
    """Tell whether a pattern names a ``/``-separated path or a folder above it.

    A pattern without a slash applies to each name in the path; one with a slash starts at the top.
    """
    if not patterns:
        return False
    names, paths = _compiled(patterns)
    return any(map(names.match, path.split("/"))) or bool(paths.match(path + "/"))


@cache
def _compiled(patterns: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    bare = [pattern.removeprefix("**/").removesuffix("/**").strip("/") for pattern in patterns]
    names = [pattern for pattern in bare if "/" not in pattern]
    paths = [pattern.removeprefix("./") + "/*" for pattern in bare if "/" in pattern]
    return any_of(names), any_of(paths)


def any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
