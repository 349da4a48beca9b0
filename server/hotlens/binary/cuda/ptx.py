"""The inlined calls that Triton leaves out of its cubins, and notes in comments of its PTX."""

import posixpath
import re

from hotlens.model.frames import SourceLine
from hotlens.source.text import split_lines

_FILE = re.compile(r'^[ \t]*\.file\s+(\d{1,9})\s+"([^"\n]*)"', re.MULTILINE)
_LOC = re.compile(r"\s*\.loc\s+(\d{1,9})\s+(\d{1,9})\b")
#: As in ``// standard.py:293:36 @[ softmax.py:19:19 ]``.
_CALLER = re.compile(r"@\[ ([^@]{1,300}?):(\d{1,9})\b")


def inline_stacks(ptx: str) -> list[tuple[SourceLine, ...]]:
    """Return the stack of each 1-based line of PTX; empty where that was not inlined."""
    paths = {int(number): path for number, path in _FILE.findall(ptx)}
    stacks: list[tuple[SourceLine, ...]] = [()]
    current: tuple[SourceLine, ...] = ()
    for line in split_lines(ptx):
        if loc := _LOC.match(line):
            callers = [
                SourceLine(_path_of(name, paths), int(n)) for name, n in _CALLER.findall(line)
            ]
            inner = SourceLine(paths.get(int(loc[1]), ""), int(loc[2]))
            current = (inner, *callers) if callers else ()
        stacks.append(current)
    return stacks


def _path_of(name: str, paths: dict[int, str]) -> str:
    """Comments hold base names. One that two files share names neither."""
    fitting = {path for path in paths.values() if posixpath.basename(path) == name}
    return "" if len(fitting) > 1 else next(iter(fitting), name)
