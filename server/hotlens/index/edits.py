"""Which sources were edited after a recording that names no lines of its own, and from what.

Such a recording's reader counts lines in the sources, so it needs to know before any snapshot
is taken. The evidence is that of ``versions``: checksums, git and dates.
"""

import math
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from hotlens.index import history
from hotlens.index.dates import SLACK, modified
from hotlens.index.evidence import has_checksum
from hotlens.index.versions import Dates
from hotlens.model.readers import Build, Edit
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.source.text import (
    C_SUFFIXES,
    decode_source,
    read_source,
    read_source_bytes,
    split_lines,
)


def find_edits(recording: Recording, builds: Mapping[str, Build | None]) -> dict[str, Edit]:
    """Return those of these files that have changed since the recording, or may have."""
    dates = Dates.of(recording.date, recording.path, (), builds.keys())
    date = dates.recorded
    # A profile is often committed, and then has the date of its checkout.
    with_it = history.versions_in(builds, dates.commit) if dates.commit else {}
    newer = (file for file in builds if file not in with_it and modified(file) > date + SLACK)
    committed = with_it | history.versions_at(newer, date)
    found, oldest_in = {}, cache(_oldest_source)
    for file, build in builds.items():
        built, md5 = (modified(build.binary), build.md5) if build else (0.0, "")
        is_of_today = _has_md5(read_source_bytes(file), md5) if md5 else built >= modified(file)
        is_rebuilt = is_of_today and (built > date + SLACK or (bool(md5) and file in with_it))
        if md5 and built <= date + SLACK and not is_rebuilt:
            # If the file is older than the profile, the binary may be an older build still.
            is_certain = file in with_it or modified(file) > date + SLACK
            edit = None if is_of_today else _by_checksum(file, md5, is_certain=is_certain)
        elif file in committed:
            then = decode_source(committed[file])
            how = "in the commit of the profile" if file in with_it else "by its date"
            is_same = split_lines(then) == split_lines(read_source(file) or "")
            edit = None if is_same else Edit(then, how, file in with_it, is_rebuilt)
        else:
            is_later = modified(file) > dates.settled + SLACK and (
                dates.are_telling or oldest_in(os.path.dirname(file)) <= date
            )
            edit = Edit(is_rebuilt=is_rebuilt) if is_later else None
        if edit:
            found[file] = edit
    return found


def _oldest_source(folder: str) -> float:
    """A copy renews the dates of all the files in a folder."""
    sources = (path for path in Path(folder).glob("*") if path.suffix in C_SUFFIXES)
    return min((modified(str(path)) for path in sources), default=math.inf)


def _by_checksum(file: str, md5: str, *, is_certain: bool) -> Edit:
    for revision in history.revisions(file):
        if _has_md5(revision.data, md5):
            return Edit(decode_source(revision.data), "by its checksum", is_certain)
    return Edit()


def _has_md5(data: bytes | None, md5: str) -> bool:
    return has_checksum(data or b"", SourceVersion(md5=md5))
