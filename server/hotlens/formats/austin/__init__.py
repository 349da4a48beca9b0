"""The samples of Austin, a Python profiler: its text, and its binary MOJO."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._logs import is_quoting
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

MOJO = re.compile(rb"MOJ[\x01-\x08]\x01")


def _recognise(head: Head) -> bool:
    text = head.text
    if MOJO.match(head.data):
        return True
    if ";T" not in text or not (first := re.search(r"(?m)^P\d+;T[\da-fx:]+[; ]", text)):
        return False
    above = text[: first.start()]
    if "# austin: " in above:
        return not is_quoting(above) and above.count("\n") < 50
    return not above.strip() and bool(re.search(r"\.py:[^;]+:\d+[; ]", text))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.austin.reader import read

    return read(recording.path)


FORMATS = [Format("austin", "cpu", _recognise, _read, usual_names=("*.austin",), revision=2)]
