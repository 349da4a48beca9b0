"""ChopStiX's sample database."""

import re
import sqlite3
from contextlib import closing
from typing import TYPE_CHECKING

from hotlens.formats._input import open_bytes
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_SAMPLE_TABLE = rb"CREATE TABLE sample\s*\(\s*ip [^,]+,\s*pid [^,]+,\s*tid [^,]+,\s*time "
_SEARCHED_BYTES = 16 << 20


def _recognise(head: Head) -> bool:
    """A schema of more than a page may lie anywhere in the file, so the head is not enough."""
    if not head.data.startswith(b"SQLite format 3\0"):
        return False
    try:
        address = f"{head.path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            columns = [row[1] for row in database.execute("PRAGMA table_info(sample)")]
        return columns[:4] == ["ip", "pid", "tid", "time"]
    except (sqlite3.Error, UnicodeError):  # It is compressed, cut or damaged.
        with open_bytes(head.path, []) as file:
            return bool(re.search(_SAMPLE_TABLE, file.read(_SEARCHED_BYTES)))


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.chopstix.reader import read

    return read(recording.path, lookup)


FORMATS = [Format("chopstix", "cpu", _recognise, _read, usual_names=("chop.db",))]
