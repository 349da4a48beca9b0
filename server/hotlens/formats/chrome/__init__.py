"""Chrome's Trace Event JSON, as VizTracer, PyTorch and many others write it."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.formats._json import json_part
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

# PyTorch's GPUs and DevTools' metadata come first, and can push the events out of the head.
_OBJECT = r'"traceEvents"\s*:\s*\[|"schemaVersion"[^\[]*"deviceProperties"|"source":\s*"DevTools"'
_PY_SPY = r'"cat"\s*:\s*"py-spy"'
_PHASE = r'"ph"\s*:\s*"\w"'


def _recognise(head: Head) -> bool:
    text = json_part(head.text)
    if text.startswith("{"):
        return bool(re.search(_OBJECT, text))
    return bool(re.match(r"\[\s*\{", text) and re.search(_PHASE, text) and '"ts"' in text)


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [
        make_recording(
            h.path, "chrome-trace", "cpu" if re.search(_PY_SPY, h.text) else "tasks", [h.path]
        )
        for h in heads
    ]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.chrome.reader import read_trace

    return read_trace(recording.path, lookup)


FORMATS = [
    Format(
        "chrome-trace",
        "tasks",
        _recognise,
        _read,
        _group,
        usual_names=("*.pt.trace.json*",),
        revision=2,
    )
]
