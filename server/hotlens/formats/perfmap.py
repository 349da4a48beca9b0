"""``perf-<pid>.map``: the names of a process's generated code, by address."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hotlens.formats._input import read_lines, text_of
from hotlens.model.code import Code
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: Where runtimes write their maps, whatever TMPDIR says.
RUNTIME_FOLDER = "/tmp"
_NAME = r"(?i)perf-(\d+)\.map"
_LINE = (
    r"[ \t]*(?:0[xX])?([0-9a-fA-F]{1,16})[ \t]+"
    r"(?:0[xX])?0{0,8}([0-9a-fA-F]{1,8})(?:[ \t]+(.*))?\n"
)
#: What a second writer leaves inside a line: a hole, or the start of a line of its own.
_SPLICE = r"\0|[0-9a-f]{12} [0-9a-f]+ "


class Region(NamedTuple):
    address: int
    size: int
    name: str


def pid_of(path: str | Path) -> int | None:
    """Return the pid in a map's name, which is its only link to a process."""
    match = re.match(_NAME, Path(path).name)
    return int(match[1]) if match else None


def read_regions(path: str | Path, problems: list[Problem]) -> list[Region]:
    """Return the distinct regions in the order written, skipping garbled and cut lines."""
    regions: dict[Region, None] = {}
    pattern, splice = re.compile(_LINE), re.compile(_SPLICE)
    skipped = 0
    for line in read_lines(path, problems):
        # A writer whose file was truncated under it goes on after a hole of zeros.
        whole = line.rpartition("\0")[2]
        # A last line that is cut within its name still has the right range.
        match = pattern.fullmatch(whole if whole.endswith("\n") else _ended(whole))
        if match and not splice.search(name := (match[3] or "").strip()):
            regions[Region(int(match[1], 16), int(match[2], 16), name)] = None
            skipped += whole != line
        elif line.strip():
            skipped += 1
    if skipped:
        cause = f"{Path(path).name} has {counted(skipped, 'garbled or cut line')}"
        remedy = "copy it again after the program has ended"
        problems.append(Problem(cause, remedy, "note"))
    return list(regions)


def _ended(line: str) -> str:
    return line + "\n" if len(line.split(maxsplit=2)) == 3 else line


def _recognise(head: Head) -> bool:
    if pid_of(head.path) is None:
        return False
    # Holes of zeros make a garbled map look binary, so the head may have no text.
    return re.search(f"(?m)^{_LINE}", (head.text or text_of(head.data)) + "\n") is not None


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.model.facts import Facts

    problems: list[Problem] = []
    regions = read_regions(recording.path, problems)
    if not regions:
        raise HotlensError("no line has the form `ADDRESS SIZE NAME`; copy the map again")
    cause = "a perf map holds only names and addresses"
    problems.append(Problem(cause, "open the perf.data that was recorded with it", "note"))
    codes = [Code(name=r.name, kind="jit", address=r.address) for r in regions]
    return Facts(codes=codes, problems=problems)


FORMATS = [Format("perf-map", "companion", _recognise, _read, usual_names=("perf-[0-9]*.map",))]
