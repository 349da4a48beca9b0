"""The label, colour and link of each task name, the same in every chart."""

import os
from typing import NamedTuple

from hotlens.model.paths import relative_to
from hotlens.model.task_answers import TaskReport
from hotlens.render.common.plain import shortened

CRITICAL = "#e0182d"
#: Light enough for black text, and none of them red.
_COLOURS = "#7fb3e6 #ffb866 #86cf8e #c5a3e8 #f0d95c #6fd0cc #f2a6cf #c9ab8a #b4c95e #9aa7f0".split()
_OUTSIDE = "#c3cad3"
_LABEL_WIDTH = 44


class Entry(NamedTuple):
    label: str
    colour: str
    #: What a click opens: a file and a recorded line.
    file: str | None
    line: int | None


def legend_of(report: TaskReport, root: str, *, is_relative: bool = True) -> list[Entry]:
    """Return an entry per key. Of calls, only the workspace's have colours, if there are any."""
    has_places = report.is_calls and any(name.file for name in report.names)
    keys = [line.key for line in report.lines if report.names[line.key].file or not has_places]
    colours = {key: _COLOURS[rank % len(_COLOURS)] for rank, key in enumerate(keys)}
    entries = []
    for key, name in enumerate(report.names):
        label, file = name.name, name.file
        if file:
            function = name.name.removesuffix(f":{name.line}")
            label = f"{shortened(function, _LABEL_WIDTH // 2)} {os.path.basename(file)}:{name.line}"
            file = relative_to(root, file) if is_relative else file
        label = shortened(" ".join(label.split()), _LABEL_WIDTH)
        entries.append(Entry(label, colours.get(key, _OUTSIDE), file, name.line))
    return entries
