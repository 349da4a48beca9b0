"""An SQLite file, read from a copy in memory: that takes no lock and can change nothing."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from hotlens.formats._input import read_bytes
from hotlens.model.problems import HotlensError, Problem

REMEDY = "wait for chop to finish, or copy the file again"
#: Reading a real table takes a few of SQLite's steps for each byte; a computed one may never end.
_STEPS_PER_BYTE, _STEPS_PER_CHECK = 50, 100_000


class Database:
    def __init__(self, path: str, problems: list[Problem]) -> None:
        self._problems = problems
        self._connection = sqlite3.connect(":memory:")
        self._connection.text_factory = lambda data: data.decode(errors="replace")
        try:
            data = self._whole_pages(bytearray(read_bytes(path, problems)))
            self._connection.deserialize(data)
            checks = iter(range(len(data) * _STEPS_PER_BYTE // _STEPS_PER_CHECK + 1))
            self._connection.set_progress_handler(
                lambda: next(checks, None) is None, _STEPS_PER_CHECK
            )
            tables = self._connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            self._columns = {
                name: [row[1] for row in self._connection.execute(f"PRAGMA table_info({quoted})")]
                for (name,) in tables.fetchall()
                for quoted in [_quoted(str(name))]
            }
        except (sqlite3.Error, UnicodeError) as error:
            raise HotlensError(f"the database is cut or damaged ({error}); {REMEDY}") from None

    def close(self) -> None:
        self._connection.close()

    def columns(self, table: str) -> list[str]:
        return self._columns.get(table, [])

    def rows(self, table: str, integers: Sequence[str], texts: Sequence[str] = ()) -> Iterator[Any]:
        """Yield some columns, as far as they can be read; nothing if one does not exist.

        An integer that is NULL reads as -1.
        """
        if not {*integers, *texts} <= {"rowid", *self.columns(table)}:
            return
        cells = [f"coalesce(CAST({_quoted(name)} AS INTEGER), -1)" for name in integers]
        cells += [f"coalesce(CAST({_quoted(name)} AS TEXT), '')" for name in texts]
        try:
            yield from self._connection.execute(f"SELECT {', '.join(cells)} FROM {table}")
        except (sqlite3.Error, UnicodeError) as error:
            self._problems.append(Problem(f"its table {table} is cut or damaged ({error})", REMEDY))

    def _whole_pages(self, data: bytearray) -> bytearray:
        """SQLite refuses a file that is shorter than its header says, or that needs a journal."""
        size = int.from_bytes(data[16:18])
        size = size if size >= 512 else 1 << 16
        if len(data) < int.from_bytes(data[28:32]) * size:
            self._problems.append(Problem("it is cut short", REMEDY))
            del data[max(len(data) // size, 1) * size :]
            data[28:32] = (len(data) // size).to_bytes(4)
            self._connection.execute("PRAGMA writable_schema = ON")  # Tolerates lost tables.
        data[18:20] = b"\1\1"
        return data


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
