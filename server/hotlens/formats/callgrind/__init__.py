"""The text format of callgrind and cachegrind, which Xdebug and others write too."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._logs import is_quoting
from hotlens.formats.callgrind.runs import group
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


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.callgrind.reader import read

    return read(recording.files)


FORMATS = [Format("callgrind", "cpu", _recognise, _read, group)]
