"""katracereader's ``tasks.csv``."""

import csv

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats.libkomp import is_task_header
from hotlens.formats.libkomp.names import site_of
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import Spans

_NOT_COUNTERS = {"resource", "numa", "start", "end", "duration", "explicit", "aff", "strict"}
_NOT_COUNTERS |= {"tag", "name", "taskid", "origin", ""}


def read_tasks(path: str) -> Facts:
    problems: list[Problem] = []
    lines = read_lines(path, problems)
    header = next(filter(is_task_header, lines), "")
    separator = csv.Sniffer().sniff(header, ",;\t|").delimiter
    headings = [heading.strip().strip('"') for heading in header.split(separator)]
    at = {heading.lower(): column for column, heading in enumerate(headings)}
    counters = {h: c for c, h in enumerate(headings) if h.lower() not in _NOT_COUNTERS}
    names: dict[str, int] = {}
    rows, values, bad = [], [], 0
    for line in filter(str.strip, lines):
        # Name is not quoted and may hold the separator, so the other fields are taken by position.
        *before, rest = line.split(separator, at["name"])
        fields = before + rest.rsplit(separator, len(headings) - at["name"] - 1)
        try:
            if not line.endswith("\n") or len(fields) != len(headings):
                raise ValueError(line)
            row = [int(fields[at[heading]]) for heading in ("resource", "start", "end")]
            row.append(int(fields[at["explicit"]]) if "explicit" in at else 1)
            values.append([float(fields[column]) for column in counters.values()])
            rows.append([*row, names.setdefault(fields[at["name"]].strip(), len(names))])
        except ValueError:
            bad += 1
    if not rows:
        raise HotlensError("it holds no whole task; export it again with `katracereader --csv`")
    if bad:
        problems.append(Problem(f"{bad} of its rows are cut or damaged", "export it again"))
    thread, start, end, explicit, frame = np.array(rows, np.int64).T
    columns = dict(zip(counters, np.array(values).T, strict=True))
    spans = Spans(
        frame=frame, thread=thread, start=start, end=end, explicit=explicit != 0, counters=columns
    )
    return Facts(frames=[site_of(name) for name in names], spans=spans, problems=problems)
