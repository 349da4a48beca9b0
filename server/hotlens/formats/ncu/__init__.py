"""Nsight Compute: its reports, and the CSV of their source page."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hotlens.binary.dwarf.encoding import uleb
from hotlens.formats._input import make_recording
from hotlens.formats._table import Header, find_header
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

MAGIC = b"NVR\0"
SUFFIX = ".ncu-rep"
#: The report's version; a block with no sources or results; its session, and that one's date.
_DATE = re.compile(
    rb"NVR\0\x02\0\0\0\x08.{5}\x08\0\x10\0\x1a[\x80-\xff]*.(?:\x08[\x80-\xff]*.)?\x10", re.DOTALL
)
_LATEST_DATE = 1 << 33


def table_header(text: str) -> Header | None:
    """Find the header of a source page's first table."""
    if "kernel name" in (lower := text.lower()) or "function name" in lower:
        return find_header(text.splitlines(), ("address", "source"))
    return None


def _is_table(head: Head) -> bool:
    """A page of source alone has no numbers, but is read so that the user learns why."""
    is_source_alone = head.text.startswith('"File Name",') and '"Line No","Source"' in head.text
    return is_source_alone or bool(table_header(head.text))


def _group_reports(heads: Sequence[Head]) -> list[Recording]:
    return [make_recording(head.path, "ncu", "gpu", [head.path], _date(head)) for head in heads]


def _date(head: Head) -> float:
    with suppress(IndexError, ValueError):
        if (found := _DATE.match(head.data)) and (date := uleb(head.data, found.end())[0]):
            return date if date < _LATEST_DATE else 0
    return 0


def _group_tables(heads: Sequence[Head]) -> list[Recording]:
    """An export is newer than its report, which says more and so stays on show."""
    return [
        make_recording(
            head.path,
            "ncu-csv",
            "gpu",
            [head.path],
            is_fallback=(head.path.parent / (head.path.name.partition(".")[0] + SUFFIX)).is_file(),
        )
        for head in heads
    ]


def _read_report(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.ncu.report import read_report

    return read_report(recording.path, lookup)


def _read_table(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.ncu.table import read_table

    return read_table(recording.path, lookup)


FORMATS = [
    Format(
        "ncu",
        "gpu",
        lambda head: head.data.startswith(MAGIC),
        _read_report,
        _group_reports,
        usual_names=(f"*{SUFFIX}",),
    ),
    Format("ncu-csv", "gpu", _is_table, _read_table, _group_tables),
]
