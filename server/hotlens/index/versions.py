"""Finding the version of a source file that a recording was made from.

A checksum decides where there is one. Otherwise a version is judged by its content: functions
must be where the recording says that they are defined. File times only choose between versions
that fit equally well, so they never hide numbers.
"""

import hashlib
import os
import re
from collections.abc import Collection

from hotlens.binary.names import short_name
from hotlens.index import history
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.text import C_SUFFIXES, decode_source, read_source_bytes, split_lines

#: Cubins give a kernel's first line of code, which may follow its name by a few lines.
_CUDA_REACH = 4
_COMPILED = (*C_SUFFIXES, ".rs", ".go")
_CLOCK_SLACK = 2.0


def find_version(
    file: str, known: SourceVersion, lines: Collection[SourceLine], date: float
) -> SourceVersion:
    """Return the snapshot of a file, given the recording's lines in it and its date."""
    current = read_source_bytes(file)
    if known.text is not None or current is None:
        return known
    if known.md5 or known.size:
        return _by_checksum(file, current, known)
    return _by_content(file, current, lines, date)


def _by_checksum(file: str, current: bytes, known: SourceVersion) -> SourceVersion:
    def fits(data: bytes) -> bool:
        unix = data.replace(b"\r\n", b"\n")
        return any(
            hashlib.md5(form, usedforsecurity=False).hexdigest() == known.md5
            if known.md5
            else len(form) == known.size
            for form in (data, unix, unix.replace(b"\n", b"\r\n"))
        )

    if fits(current):
        return SourceVersion(text=decode_source(current), md5=known.md5)
    for revision in history.revisions(file):
        if fits(revision.data):
            return _from_git(revision.data, "by its checksum")
    evidence = "checksum" if known.md5 else "size"
    note = f"its {evidence} differs from the recorded one"
    return SourceVersion(md5=known.md5, size=known.size, is_lost=True, note=note)


def _by_content(
    file: str, current: bytes, lines: Collection[SourceLine], date: float
) -> SourceVersion:
    text = decode_source(current)
    misfits = _misfits(file, text, lines)
    is_newer = os.path.getmtime(file) > date + _CLOCK_SLACK
    if not misfits.count and not is_newer:
        return SourceVersion(text=text)
    then = history.checked_out_at(file, date)
    # Of versions that fit equally well, the first listed is taken.
    candidates = [then, current] if then is not None and is_newer else [current]
    if misfits.count:
        by_nearness = sorted(history.revisions(file), key=lambda r: abs(r.date - date))
        candidates += [revision.data for revision in by_nearness]
    judged = {data: _misfits(file, decode_source(data), lines) for data in candidates}
    best = min(judged, key=lambda data: judged[data].count)
    if judged[best].is_decisive:
        return SourceVersion(is_lost=True, note=misfits.example)
    if split_lines(decode_source(best)) == split_lines(text):
        return SourceVersion(text=text)
    fits_better = judged[best].count < misfits.count
    return _from_git(best, "by where its functions are" if fits_better else "by date alone")


def _from_git(data: bytes, how: str) -> SourceVersion:
    note = f"it has changed since; the recorded version was found in git {how}"
    return SourceVersion(text=decode_source(data), note=note)


class _Misfits:
    """The ways in which a text contradicts a recording."""

    def __init__(self) -> None:
        self.count = 0
        #: Whether they are more than macros and generated code could explain.
        self.is_decisive = False
        self.example = ""

    def add(self, example: str) -> None:
        self.count += 1
        self.example = self.example or example


def _misfits(file: str, text: str, lines: Collection[SourceLine]) -> _Misfits:
    rows, misfits = split_lines(text), _Misfits()
    is_compiled = file.lower().endswith(_COMPILED)
    words = set(re.findall(r"\w+", text))
    definitions = {(line.function_line, line.function) for line in lines if line.function_line}
    checked, reach = 0, _CUDA_REACH if file.endswith((".cu", ".cuh")) else 0
    for line, function in sorted(definitions) if is_compiled else ():
        name = re.split(r"::|\.", short_name(function))[-1].lstrip("~")
        # A name that the file never spells was made by a macro or by the compiler.
        if name.isidentifier() and name in words and not re.search("operator|lambda", function):
            checked += 1
            if not any(name in row for row in rows[max(line - 1 - reach, 0) : line]):
                misfits.add(f"{name} is no longer defined on line {line}")
    misplaced = misfits.count
    numbers = sorted({line.line for line in lines if line.line > 1})
    for number in numbers:
        row = rows[number - 1].strip() if number <= len(rows) else ""
        if not row or (is_compiled and row.startswith("//")):
            misfits.add(f"line {number} no longer holds code")
    empty = misfits.count - misplaced
    misfits.is_decisive = misplaced > checked / 4 or (empty > 1 and empty > len(numbers) / 12)
    return misfits
