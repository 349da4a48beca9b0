"""The compile commands of a CMake build folder that exports none.

They are read from its Makefiles or Ninja files. To configure it again would run the project's
scripts, which may download things or write among the sources.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hotlens.index.discovery import Inventory
from hotlens.source.text import read_source, split_lines

CACHE, EXPORTED = "CMakeCache.txt", "compile_commands.json"

_RECIPE = re.compile(r"\t(?:cd (.+?) && )?(.* \$\(\w+_FLAGS\) .*-o .* -c .+)")
#: What CMake puts before the compiler to run a linter as well.
_LINTER = re.compile(r".* -E __run_co_compile .*? -- ")
_NINJA_BUILD = re.compile(
    r"build ((?:\$.|[^$ :])+)(?:\$.|[^$:])*: (\w+_COMPILER\S*) ((?:\$.|[^$ ])+)"
)


class Command(NamedTuple):
    directory: str
    file: str
    command: str
    output: str


def databases(root: Path, inventory: Inventory) -> list[str]:
    """Return the exported databases, and the caches of the build folders that have none."""
    found = inventory.files_named([EXPORTED, CACHE])
    exported = [root / path for path in found.get(EXPORTED, ())]
    caches = [root / path for path in found.get(CACHE, ())]
    return [*map(str, exported), *(str(p) for p in caches if p.with_name(EXPORTED) not in exported)]


def cmake_commands(cache: str) -> list[Command]:
    """Return none for a generator that is neither Make nor Ninja."""
    folder = os.path.dirname(cache)
    return [*_of_make(folder), *_of_ninja(folder)]


def _of_make(folder: str) -> Iterator[Command]:
    for target in filter(None, _lines(folder, "CMakeFiles/TargetDirectories.txt")):
        flags = (line.replace("\\#", "#").partition(" = ") for line in _lines(target, "flags.make"))
        values = {name: value for name, _, value in flags}
        for recipe in filter(None, map(_RECIPE.fullmatch, _lines(target, "build.make"))):
            command = _substituted(r"\$\((\w+)\)", recipe[2], values)
            command = _with_dollars(command)
            with suppress(ValueError):
                directory = shlex.split(_with_dollars(recipe[1]))[0] if recipe[1] else folder
                *_, output, _, file = shlex.split(command)
                yield Command(directory, file, _without_linter(command), output)


def _of_ninja(folder: str) -> Iterator[Command]:
    blocks: list[tuple[str, dict[str, str]]] = []
    for line in _ninja_lines(folder, "build.ninja", set()):
        if not line.startswith(" "):
            blocks.append((line, {}))
        elif blocks:
            name, _, value = line.lstrip().partition(" = ")
            blocks[-1][1][name] = value
    rules = {head.removeprefix("rule "): values.get("command") for head, values in blocks}
    for head, values in blocks:
        if (build := _NINJA_BUILD.match(head)) and (rule := rules.get(build[2])):
            output, file = _unescaped(build[1]), _unescaped(build[3])
            known = {name: _unescaped(value) for name, value in values.items()}
            known |= {"in": shlex.quote(file), "out": shlex.quote(output)}
            command = _substituted(r"\$\{?(\w+)\}?", rule, known)
            yield Command(folder, file, _without_linter(_with_dollars(command)), output)


def _ninja_lines(folder: str, name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for line in _lines(folder, name):
        if not line.startswith("include "):
            yield line
        elif (inner := _unescaped(line.removeprefix("include "))) not in seen:
            yield from _ninja_lines(folder, inner, seen)


def _lines(folder: str, name: str) -> list[str]:
    return [line.rstrip() for line in split_lines(read_source(os.path.join(folder, name)) or "")]


def _substituted(variable: str, text: str, values: dict[str, str]) -> str:
    """``$$`` is left for the caller, and starts no variable."""
    return re.sub(rf"\$\$|{variable}", lambda m: values.get(m[1], "") if m[1] else m[0], text)


def _unescaped(text: str) -> str:
    return re.sub(r"\$([ :$])", r"\1", text)


def _with_dollars(command: str) -> str:
    """Undo the build tool's escape and the shell's, which ``shlex`` keeps within quotes."""
    return command.replace("$$", "$").replace("\\$", "$")


def _without_linter(command: str) -> str:
    return command[found.end() :] if (found := _LINTER.match(command)) else command
