"""The text that ``perf script`` prints."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._logs import is_quoting
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_FRAME = r"[0-9a-f]{1,16} (?:\S.* )?\((?:/.*|\[.*\]|inlined)\)"
#: A frame with its binary, alone or after a sample's fields; or any frame in perf's own columns.
_SAMPLE = (
    rf"(?m)^(?:[ \t]+|.*[\w/]: +|.*\d {{2,}}|.*  (?=[ 0-9a-f]{{16}} ) {{0,15}}){_FRAME} *$"
    r"|^\t(?=[ 0-9a-f]{16}(?: |$)) *[0-9a-f]+(?<=[ 0-9a-f]{16})(?: \S.*)?$"
    r"|^.* \d+\.\d{6}(?:\d{3})?: +(?:\d+ +)?\S+: +[0-9a-f]{4,16} \S+\+0x[0-9a-f]+$"
)
_BRANCH_END = r"0x([0-9a-f]+)(?:\((?:[^()]|\([^()]*\))*+\))?/"
#: The source and the target of a record of ``-F brstack``, perhaps with their binaries' names.
BRANCH = re.compile(_BRANCH_END * 2)
#: A quick test that passes over nearly all other text.
_HINT = r" \([/[]|\+0x|\t  +[0-9a-f]{3}|\tffff|/0x"
#: What ``--header`` and ``--show-mmap-events`` add, which can fill the head of a file.
_PREAMBLE = r"# ========\n# captured on|.* PERF_RECORD_(?:MMAP2?|COMM|FORK)\b.*\n.* PERF_RECORD_"


def with_spaces(line: str) -> str:
    """Replace the tabs that simpleperf puts between fields. A first one marks a chain's frame."""
    return line[:1] + re.sub("\t+", " ", line[1:])


def without_branches(line: str) -> str:
    """Branch records end a sample's line, or follow its chain on a line of their own."""
    found = BRANCH.search(line) if "/0x" in line else None
    return line[: found.start()].rstrip() if found else line


def _recognise(head: Head) -> bool:
    text = head.text
    if re.match(_PREAMBLE, text[:2000]) and "# Overhead" not in text and "# Children" not in text:
        return "PERF_RECORD_" in text or not re.search(r"(?m)^[^#\n]", text) or _has_samples(text)
    return bool(re.search(_HINT, text)) and _has_samples(text)


def _has_samples(text: str) -> bool:
    """Tell a profile from a document or a log that quotes a few of its lines."""
    lines = [
        line for line in text.split("\n")[:200] if line.strip() and line[:2] not in ("#", "# ")
    ]
    lines = [with_spaces(line[:2000]).rstrip() for line in lines if "PERF_RECORD_" not in line]
    n_frames = sum(
        bool(re.match(_SAMPLE, line) or without_branches(line) != line)
        for line in lines
        if re.search("[0-9]", line)
    )
    return not is_quoting(text) and n_frames >= max(len(lines) / 4, 1)


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.perf_script.reader import read

    return read(recording.path, lookup)


FORMATS = [Format("perf-script", "cpu", _recognise, _read, is_weak=True, revision=2)]
