"""libKOMP's task traces: the runtime's ``.evt`` files, and the CSV files made from them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.formats._table import find_header
from hotlens.formats.libkomp.layout import RECORD_BYTES, is_event_file, layout_of
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

TASK_COLUMNS = ("resource", "start", "end", "name")
#: The tables that katracereader writes beside ``tasks.csv``, less the loops'.
SIDE_TABLES = ("parallels", "threads")
#: Nanoseconds since 1970 from 2001 to 2096.
DATES = range(10**18, 4 * 10**18)


def _is_task_table(head: Head) -> bool:
    if head.path.name.lower().startswith(("threads.", "loops.")):
        return False
    if "resource" not in head.text.lower():
        return False
    # Under its own name, a table that has lost a column is read far enough to say which.
    size, lines = len(TASK_COLUMNS) - (head.path.name == "tasks.csv"), head.text.splitlines()
    return any(find_header(lines, columns) for columns in combinations(TASK_COLUMNS, size))


def _group_tables(heads: Sequence[Head]) -> list[Recording]:
    recordings = []
    for head in heads:
        path = head.path
        sides = [path.with_name(path.name.replace("tasks", side)) for side in SIDE_TABLES]
        files = {path, *filter(Path.is_file, sides)}
        # The first task's start is earlier than the date of the events, which are thus preferred.
        time = re.search(r"(?<![\d.])[123]\d{18}\b", head.text)
        date = int(time[0]) / 1e9 if time else 0.0
        has_events = any(path.parent.glob("*.evt"))
        recordings.append(
            make_recording(path, "libkomp-csv", "tasks", files, date, is_fallback=has_events)
        )
    return recordings


def _group_events(heads: Sequence[Head]) -> list[Recording]:
    folders: dict[Path, dict[str, list[Head]]] = defaultdict(lambda: defaultdict(list))
    for head in heads:
        folders[head.path.parent][re.sub(r"\.\d+\.evt(\.\w+)?$", "", head.path.name)].append(head)
    return [
        make_recording(
            folder if len(runs) == 1 else min(head.path for head in run),
            "libkomp",
            "tasks",
            [head.path for head in run],
            max(map(_last_date, run)),
        )
        for folder, runs in folders.items()
        for run in runs.values()
    ]


def _last_date(head: Head) -> float:
    """Return the time of a plain file's last record, if that is a date."""
    with suppress(HotlensError, OSError), head.path.open("rb") as file:
        layout = layout_of(head.data)
        count = (file.seek(0, 2) - layout.records) // RECORD_BYTES
        file.seek(layout.records + (count - 1) * RECORD_BYTES + 8)
        time = int.from_bytes(file.read(8), "little")
        if layout.unit == "ns" and time in DATES and head.path.suffix == ".evt":
            return time / 1e9
    return 0.0


def _read_table(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.libkomp.table import read_tables

    return read_tables(recording)


def _read_events(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.libkomp.events import read_events

    return read_events(recording.files)


FORMATS = [
    Format(
        "libkomp",
        "tasks",
        lambda head: is_event_file(head.data),
        _read_events,
        _group_events,
        usual_names=("events.*.evt",),
    ),
    Format("libkomp-csv", "tasks", _is_task_table, _read_table, _group_tables),
]
