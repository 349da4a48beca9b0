"""CPython 3.12 and later call each function through a trampoline that a perf map names."""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from hotlens.formats._runtimes.contract import Named, Setting, SourceText
from hotlens.model.frames import SourceLine

PREFIX = "py::"
_NAME = re.compile(rf"{PREFIX}([^:]+):(.+)")
_PROGRAM = re.compile(r"python[\d.]*[dt]?")


def switches(setting: Setting) -> dict[str, str]:
    hooks = setting.before_own("PYTHONPATH", str(setting.python_hooks), os.pathsep)
    return {"PYTHONPERFSUPPORT": setting.environment.get("PYTHONPERFSUPPORT", "1"), **hooks}


def is_run_by(program: str) -> bool:
    """Tell Python, or a script for it. Few builds keep frame pointers, so it needs DWARF stacks."""
    with suppress(OSError), open(program, "rb") as file:
        if (start := file.readline(256)).startswith(b"#!") and b"python" in start:
            return True
    return bool(_PROGRAM.fullmatch(os.path.basename(program)))


def named(name: str, source_text: SourceText) -> Named | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    function, file = match.groups()
    shown = f"{function} ({file})" if function.endswith(">") else function
    if file.startswith("<"):
        return Named(shown, is_runtime=True, is_trampoline=True)
    text = source_text(file)
    lines = _definitions(text or "").get(function, [])
    # The name cannot tell two lambdas apart, or a property's getter from its setter.
    line = lines[0] if len(lines) == 1 else 0
    return Named(
        shown,
        place=SourceLine(file, line, function, line),
        is_runtime=text is None,
        is_trampoline=True,
        missing="CPython names only functions, whose cost is on their `def` lines",
        remedy="py-spy sees every line, a script's top level included",
    )


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[str, list[int]]:
    """Return the lines that define each ``__qualname__``."""
    found = defaultdict(list)
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        for name, line in _scopes(ast.parse(text), ""):
            found[name].append(line)
        return found
    # Newer syntax than this Python knows: a function at the margin is still plain to see.
    for line, source in enumerate(text.split("\n"), 1):
        if head := re.match(r"(?:async +)?def +(\w+)", source):
            found[head[1]].append(line)
    return found


def _scopes(node: ast.AST, prefix: str) -> Iterator[tuple[str, int]]:
    for child in ast.iter_child_nodes(node):
        inner = prefix
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + child.name, child.lineno
            inner += child.name + ("." if isinstance(child, ast.ClassDef) else ".<locals>.")
        elif isinstance(child, ast.Lambda):
            yield f"{prefix}<lambda>", child.lineno
            inner += "<lambda>.<locals>."
        elif isinstance(child, ast.GeneratorExp):
            yield f"{prefix}<genexpr>", child.lineno
            inner += "<genexpr>."
        yield from _scopes(child, inner)
