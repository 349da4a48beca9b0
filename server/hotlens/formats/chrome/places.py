"""Source locations, which every writer of traces spells in its own way."""

import re
from typing import Any

from hotlens.formats._profiles import named_site, path_of
from hotlens.model.frames import Site, SourceLine
from hotlens.model.recordings import SourceVersion

_VIZTRACER = re.compile(r"(?P<function>.*?) \((?P<file>.+):(?P<line>\d{1,9})\)", re.S)
_PYTORCH = re.compile(r"(?P<file>.+?)\((?P<line>\d{1,9})\): (?P<function>.*)", re.S)
_HERMES = re.compile(r"(?P<function>[^(]*)\((?P<file>.+):(?P<line>\d{1,9}):\d+\)", re.S)
#: A longer name is a kernel's or a template's, and searching it would take quadratic time.
_LONGEST_NAME = 2048
#: No path holds these. They are what JSON makes of an unescaped Windows path: ``tools\net.py``.
_BACKSLASHES = str.maketrans({"\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


def site_of(name: str, file: str = "", line: str = "", call_stack: str = "") -> Site:
    if file and line.isdecimal() and len(line) < 10:
        return named_site(name, path_of(file.translate(_BACKSLASHES)), int(line))
    if call_stack:
        frames = (_line(_PYTORCH, frame.strip()) for frame in call_stack.split(";"))
        return Site(tuple(filter(None, frames)), name)
    found = _line(_VIZTRACER, name) or _line(_PYTORCH, name) or _line(_HERMES, name)
    if not found or found.file.startswith("<"):
        return Site(function=name)
    if found.function != "<module>" and not call_stack:
        found = SourceLine(found.file, found.line, found.function, found.line)
    return Site((found,), found.function)


def recorded_sources(file_info: Any) -> dict[str, SourceVersion]:
    """Return the texts that VizTracer keeps of the files that it saw."""
    sources = {}
    match file_info:
        case {"files": dict(files)}:
            for path, entry in files.items():
                match entry:
                    case [str(text), *_]:
                        sources[path] = SourceVersion(text=text.encode(errors="replace").decode())
    return sources


def valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which cannot be stored."""
    return text.encode(errors="replace").decode()


def _line(pattern: re.Pattern[str], name: str) -> SourceLine | None:
    found = pattern.fullmatch(name) if len(name) < _LONGEST_NAME else None
    if not found:
        return None
    return SourceLine(found["file"].translate(_BACKSLASHES), int(found["line"]), found["function"])
