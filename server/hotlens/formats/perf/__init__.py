"""perf.data, as ``perf record`` writes it: a file, a saved pipe or a folder."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts


def _recognise(head: Head) -> bool:
    # The high bytes of the header's size keep out a text that starts with the magic word.
    return head.data.startswith((b"PERFILE2", b"2ELIFREP", b"PERFFILE")) and not any(
        head.data[10:14]
    )


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [_recording(head) for head in heads]


def _recording(head: Head) -> Recording:
    from hotlens.formats.perf.header import is_folder, own_date

    path, files = head.path, [head.path]
    if path.name == "data" and is_folder(head.data):
        path = path.parent
        files += [file for file in path.glob("data.*") if re.fullmatch(r"\.\d+", file.suffix)]
    return make_recording(path, "perf", "cpu", files, own_date(head))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.perf.reader import read

    return read(recording, lookup)


FORMATS = [
    Format(
        "perf",
        "cpu",
        _recognise,
        _read,
        _group,
        usual_names=("perf.data", "perf.data.old"),
        revision=2,
    )
]
