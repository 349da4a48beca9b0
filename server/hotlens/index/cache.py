"""The cache: answers that can be rebuilt. It is bounded, and its failures cost only time."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from hotlens.index.folders import cache_folder
from hotlens.model.problems import Problem

LIMIT_BYTES = 512 << 20
_SCHEMA = """CREATE TABLE IF NOT EXISTS answers
    (key TEXT PRIMARY KEY, used REAL, size INTEGER, checksum INTEGER, value BLOB)"""
_EVICT = """DELETE FROM answers WHERE key IN (SELECT key FROM
    (SELECT key, sum(size) OVER (ORDER BY used DESC) AS kept FROM answers) WHERE kept > ?)"""
_IS_FULL = """SELECT 1 FROM pragma_page_count, pragma_freelist_count, pragma_page_size
    WHERE (page_count - freelist_count) * page_size > ?"""
#: A hit is written down at most this often, so that reading seldom takes the write lock.
_USE_INTERVAL = 3600

_T = TypeVar("_T")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def file_signature(path: str) -> tuple[int, ...]:
    """Return something that changes whenever a file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class Cache:
    def __init__(self) -> None:
        self.path = cache_folder() / "answers.sqlite"
        #: Set while answers cannot be kept.
        self.problem: Problem | None = None

    def get(self, key: object, type: type[_T], compute: Callable[[], _T]) -> _T:
        """Return the answer under a key, whose ``repr`` must cover all that it depends on."""
        answer = self.find(key, type)
        if answer is None:
            self.put(key, answer := compute())
        return answer

    def find(self, key: object, type: type[_T]) -> _T | None:
        name, now = digest(_program_signature(), key), time.time()
        query = "SELECT used, checksum, value FROM answers WHERE key = ?"
        for used, checksum, value in self._execute((query, name)):
            with suppress(msgspec.DecodeError, TypeError):
                if zlib.crc32(value) == checksum:
                    if now - used > _USE_INTERVAL:
                        self._execute(("UPDATE answers SET used = ? WHERE key = ?", now, name))
                    return msgspec.msgpack.decode(value, type=type, dec_hook=_as_column)
        return None

    def put(self, key: object, answer: object) -> None:
        with suppress(UnicodeEncodeError):  # A file name that is not UTF-8.
            value = msgspec.msgpack.encode(answer, enc_hook=lambda c: (c.dtype.str, c.tobytes()))
            row = (
                digest(_program_signature(), key),
                time.time(),
                len(value) + 100,
                zlib.crc32(value),
            )
            if self._execute(
                ("REPLACE INTO answers VALUES (?,?,?,?,?)", *row, value), (_IS_FULL, LIMIT_BYTES)
            ):
                self._execute((_EVICT, LIMIT_BYTES * 0.9))

    def clear(self) -> None:
        """Delete the file: rows that are merely deleted stay readable in it."""
        for path in self.path.parent.glob(f"{self.path.name}*"):
            path.unlink(missing_ok=True)

    def _execute(self, *statements: tuple[Any, ...]) -> list[Any]:
        rows = []
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(self.path, timeout=5)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("PRAGMA page_size = 32768")  # Answers reach megabytes.
                database.execute(_SCHEMA)
                for text, *values in statements:
                    rows = database.execute(text, values).fetchall()
            self.problem = None
        except (OSError, sqlite3.OperationalError) as error:
            cause = f"the cache {self.path} cannot be written ({error}), so answers take longer"
            self.problem = Problem(cause, "free some space, or set XDG_CACHE_HOME", "note")
        except sqlite3.DatabaseError:  # Corrupt: start again.
            with suppress(OSError):
                self.path.unlink()
        return rows


class FileMemo(Generic[_T]):
    """What was found out about each of many files, for as long as it does not change."""

    def __init__(self, cache: Cache, key: object, type: Any) -> None:
        self._cache, self._key = cache, key
        self._known: dict[str, tuple[tuple[int, ...], _T]]
        self._known = cache.find(key, dict[str, tuple[tuple[int, ...], type]]) or {}
        self._is_changed = False

    def get(self, path: str, find_out: Callable[[str], _T]) -> _T:
        if not (signature := file_signature(path)):
            return find_out(path)
        if path not in self._known or self._known[path][0] != signature:
            self._known[path], self._is_changed = (signature, find_out(path)), True
        return self._known[path][1]

    def save(self) -> None:
        if self._is_changed:
            self._known = {path: row for path, row in self._known.items() if os.path.exists(path)}
            self._cache.put(self._key, self._known)
            self._is_changed = False


def _as_column(_: type, value: tuple[str, bytes]) -> object:
    import numpy as np

    return np.frombuffer(value[1], value[0])


@cache
def _program_signature() -> float:
    """Change with every installation, so that no answer outlives the code that made it."""
    newest, folders = 0.0, [str(Path(__file__).parent.parent)]
    while folders:
        for entry in os.scandir(folders.pop()):
            if entry.name.endswith((".py", ".so")):
                newest = max(newest, entry.stat().st_mtime)
            elif entry.name != "__pycache__" and entry.is_dir():
                folders.append(entry.path)
    return newest
