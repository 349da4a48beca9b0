"""The store: each recording's resolved frames and sources as they were when it was first read.

An entry is a pack named by the recording's content. Beside it, a list of the places where that
recording was seen tells when it is gone.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from hotlens.formats.pack import Header, NewerFormatError, read_header
from hotlens.index.folders import store_folder
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: A recording that was only moved is found again by its content, so its entry is kept this long.
GRACE_SECONDS = 30 * 86400


def content_key(recording: Recording) -> str:
    whole = hashlib.sha256(recording.format.encode())
    for path in recording.files:
        if path != recording.path:  # The names of a recording's parts carry meaning.
            whole.update(os.fsencode(os.path.basename(path)))
        with open(path, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


class Store:
    def __init__(self) -> None:
        self.folder = store_folder()
        #: Set while entries cannot be written.
        self.problem: Problem | None = None

    def header(self, key: str) -> Header | None:
        try:
            with self._path(key).open("rb") as file:
                return read_header(file)
        except (OSError, HotlensError):
            return None

    def load(self, key: str) -> "tuple[Header, Facts] | None":
        from hotlens.formats.pack.codec import read_facts

        try:
            with self._path(key).open("rb") as file:
                return read_header(file), read_facts(file)
        except (OSError, HotlensError):
            return None

    def save(self, key: str, header: Header, facts: "Facts") -> None:
        import safer

        from hotlens.formats.pack.codec import write_pack

        if self._is_newer(key):
            cause = "a newer Hotlens stored this recording, and its entry is left as it is"
            self.problem = Problem(cause, "upgrade to keep its lines across a rebuild", "note")
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with safer.open(self._path(key), "wb", temp_file=True) as file:
                write_pack(cast(BinaryIO, file), header, facts)
            self.problem = None
        except (OSError, UnicodeEncodeError) as error:
            cause = f"the store cannot be written ({error}), so a rebuild will lose these numbers"
            self.problem = Problem(cause, "free some space, or set XDG_STATE_HOME", "note")

    def note_place(self, key: str, recording: Recording) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            first = recording.files[0]
            row = json.dumps([first, os.path.getsize(first)]) + "\n"
            with self._path(key).with_suffix(".seen").open("a+") as file:
                file.seek(0)
                if row not in file.readlines():
                    file.write(row)

    def entries(self) -> list[Path]:
        return sorted(self.folder.glob("*.hotlens"))

    def prune(self, grace_seconds: float = GRACE_SECONDS) -> int:
        """Drop the entries whose recordings have been gone for a while, and count them."""
        dropped = 0
        for entry in self.entries():
            seen = entry.with_suffix(".seen")
            with suppress(OSError, ValueError):
                if any(_may_exist(*json.loads(row)) for row in seen.read_text().splitlines()):
                    seen.touch()
                elif time.time() - seen.stat().st_mtime >= grace_seconds:
                    entry.unlink()
                    seen.unlink()
                    dropped += 1
        return dropped

    def _is_newer(self, key: str) -> bool:
        with suppress(OSError, HotlensError), self._path(key).open("rb") as file:
            try:
                read_header(file)
            except NewerFormatError:
                return True
        return False

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.hotlens"


def _may_exist(path: str, size: int) -> bool:
    """Look for a file under any name in its folder: perf renames the last run as it records."""
    try:
        with os.scandir(os.path.dirname(path)) as entries:
            return any(entry.is_file() and entry.stat().st_size == size for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return False
