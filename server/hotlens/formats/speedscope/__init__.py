"""speedscope's own JSON format, as py-spy, rbspy and pyinstrument write it."""

import re
from typing import TYPE_CHECKING

from hotlens.formats._json import json_part
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

# The schema's address may come last, after megabytes of samples.
_MARKS = (
    r'"\$schema"\s*:\s*"https:(\\?/){2}www\.speedscope\.app\\?/file-format-schema\.json"'
    r'|"shared"\s*:\s*\{\s*"frames"\s*:\s*\[\s*\{[^{}]*"name"'
    r'|"profiles"\s*:\s*\[\s*\{[^{}]*"(startValue|endValue)"\s*:\s*\d'
)


def _recognise(head: Head) -> bool:
    # pyinstrument prints its profile after the program's output.
    text = json_part(head.text)
    return text.startswith("{") and bool(re.search(_MARKS, text))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.speedscope.reader import read

    return read(recording.path)


FORMATS = [
    Format("speedscope", "cpu", _recognise, _read, usual_names=("*.speedscope.json",), revision=2)
]
