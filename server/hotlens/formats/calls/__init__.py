"""A function's calls: chop-perf-invok's CSV, cti_cluster's JSON, and ``hotlens bench``'s."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.formats._json import json_part
from hotlens.formats._table import find_header
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: The headings of the columns that are read, in lower case.
REQUIRED = ("cycles", "time elapsed (us)", "retired instructions")
_CLUSTER_KEY = r'"(invocation_sets|noise_invocations|instr_coverage)"\s*:'


def details_path(table: str) -> str:
    """Name the file that holds what a CSV has no column for."""
    return f"{table}.json"


def is_clusters(head: Head) -> bool:
    return json_part(head.text).startswith("{") and bool(re.search(_CLUSTER_KEY, head.text))


def is_table(head: Head) -> bool:
    return "elapsed (us)" in head.text.lower() and bool(
        find_header(head.text.splitlines(), REQUIRED)
    )


def _with_details(heads: Sequence[Head]) -> list[Recording]:
    return [
        make_recording(path, "calls", "result", filter(os.path.isfile, (path, details_path(path))))
        for path in (str(head.path) for head in heads)
    ]


def _read_table(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.calls.reader import table_facts

    return table_facts(recording.path, lookup)


def _read_clusters(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.calls.reader import cluster_facts

    return cluster_facts(recording.path)


def _is_comparison(head: Head) -> bool:
    is_object = json_part(head.text).startswith("{")
    return is_object and bool(re.search(r'"format"\s*:\s*"hotlens-bench"', head.text))


def _read_comparison(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.calls.reader import comparison_facts

    return comparison_facts(recording.path)


FORMATS = [
    Format("bench", "result", _is_comparison, _read_comparison),
    Format("calls", "result", is_table, _read_table, _with_details),
    Format("call-clusters", "result", is_clusters, _read_clusters),
]
