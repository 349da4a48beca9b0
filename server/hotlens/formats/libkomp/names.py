"""The source locations in libKOMP's task names."""

import re

from hotlens.model.frames import Site, SourceLine

_LABELLED = re.compile(
    r"func:\s*(?P<function>.*?)\s+file:\s*(?P<file>.*?)\s+line:\s*(?P<line>\d{1,9})", re.S
)
_CLANG = re.compile(r";(?P<file>[^;]*);(?P<function>[^;]*);(?P<line>\d{1,9});\d*;*", re.S)
#: libKOMP cuts a name to this many bytes, which can take digits off its line.
_LONGEST_NAME = 63


def site_of(name: str, *, may_be_cut: bool = True) -> Site:
    found = _LABELLED.fullmatch(name) or _CLANG.fullmatch(name)
    is_cut = may_be_cut and len(name.encode()) == _LONGEST_NAME
    if is_cut and (not found or found.end("line") == len(name)):
        return Site(function=name, unresolved="libKOMP cut its name, and with it the line number")
    if not found or found["file"] == "unknown" or not int(found["line"]):
        function = found["function"] if found else name
        return Site(function=function, unresolved="the task has no source location")
    line = SourceLine(found["file"], int(found["line"]), found["function"])
    return Site((line,), f"{line.function}:{line.line}")
