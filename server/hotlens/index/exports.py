"""Remembering what was exported from where, since other tools' formats have no room to say so.

A note is named by digests of the export's start and of its whole, so it serves for copies too.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from hotlens.formats._input import open_bytes
from hotlens.index.cache import Cache, file_signature
from hotlens.index.contents import unpacked_digest
from hotlens.index.folders import store_folder
from hotlens.model.origins import Origin
from hotlens.model.problems import HotlensError

VERSION = 1
_START_BYTES = 4096


class _Note(Struct):
    version: int
    origin: Origin


def note_export(path: str, origin: Origin) -> None:
    """Raises ``OSError`` if the note cannot be kept."""
    _folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    note = _folder() / f"{_start(path)}-{_whole(path)}.json"
    note.write_bytes(msgspec.json.encode(_Note(VERSION, origin)))


class Exports:
    """The notes as they are now."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._starts = {note.name.partition("-")[0] for note in _folder().glob("*.json")}

    def origin(self, path: str) -> Origin | None:
        with suppress(OSError, HotlensError, msgspec.DecodeError):
            if self._starts and os.path.isfile(path) and (start := _start(path)) in self._starts:
                key = "export", path, file_signature(path)
                whole = self._cache.get(key, str, lambda: _whole(path))
                data = (_folder() / f"{start}-{whole}.json").read_bytes()
                note = msgspec.json.decode(data, type=_Note)
                return note.origin if note.version <= VERSION else None
        return None


def _folder() -> Path:
    return store_folder().with_name("exports")


def _start(path: str) -> str:
    with open_bytes(path, []) as file:
        return hashlib.sha256(file.read(_START_BYTES)).hexdigest()[:16]


def _whole(path: str) -> str:
    return unpacked_digest(path).hex()[:32]
