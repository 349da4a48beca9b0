"""The text format of callgrind and cachegrind, which Xdebug and others write too."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.formats._logs import is_quoting
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts


def _recognise(head: Head) -> bool:
    if "events:" not in head.text or not (events := re.search(r"(?m)^events: *\S", head.text)):
        return False
    before, after = head.text[: events.start()], head.text[events.end() :]
    # Above the header there may be a title or a program's output, but not a page that quotes it.
    strangers = re.findall(r"(?m)^(?!\w+:|#|[ \t]*$).*", before)
    if is_quoting(before):
        return False
    if re.search(r"(?m)^# callgrind format", before):
        return len(strangers) <= 50
    has_costs = re.search(r"(?m)^fn=.*\n(?:(?!fn=)[a-z]+=.*\n|\n)*\d\w* +[\d+*-]", after)
    return len(strangers) <= 2 and bool(has_costs)


def _group(heads: Sequence[Head]) -> list[Recording]:
    """The files that valgrind writes for one process's threads and dumps are one recording."""
    runs: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for head in heads:
        header = dict(re.findall(r"(?m)^(pid|cmd|part|thread): *(.*)", head.text)[::-1])
        name = head.path.name
        if "pid" in header:
            name = name.removesuffix("-" + header.get("thread", "").zfill(2))
            name = name.removesuffix("." + header.get("part", ""))
        run = head.path.with_name(name or head.path.name)
        runs[run, header.get("pid", ""), header.get("cmd", "")].append(head.path)
    return [make_recording(min(paths), "callgrind", "cpu", paths) for paths in runs.values()]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.callgrind.reader import read

    return read(recording.files)


FORMATS = [Format("callgrind", "cpu", _recognise, _read, _group)]
