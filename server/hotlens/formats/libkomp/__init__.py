"""libKOMP's task traces."""

import re
from typing import TYPE_CHECKING

from hotlens.model.recordings import Format, Head, Recording, Surroundings

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_TASK_COLUMNS = {"resource", "start", "end", "name"}


def is_task_header(line: str) -> bool:
    return len(line) < 4096 and set(re.split(r'[\s,;|"]+', line.lower())) >= _TASK_COLUMNS


def _is_task_table(head: Head) -> bool:
    return any(is_task_header(line) for line in head.text.split("\n", 20)[:20])


def _read_task_table(recording: Recording, around: Surroundings) -> "Facts":
    from hotlens.formats.libkomp.table import read_tasks

    return read_tasks(recording.path)


FORMATS = [
    Format("libkomp-csv", "tasks", _is_task_table, _read_task_table, usual_names=("tasks.csv",))
]
