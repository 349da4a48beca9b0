"""The store: what cannot be rebuilt once a recording's binaries and sources have changed.

Its files are named by a recording's content:

- ``KEY.hotlens``: the located facts, where they hold in any workspace.
- ``KEY/CHECKOUT.hotlens``: the same, where they rest on a guess of one workspace's.
- ``KEY/CHECKOUT.sources``: that workspace's snapshots; see ``checkouts``.
- ``KEY.seen``: the places where the recording was seen, which tell when it is gone.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, cast

from hotlens.formats.pack import Header, NewerFormatError, read_header
from hotlens.index.folders import clear_folder, store_folder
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
        #: By the name of each file that could not be written, until it can.
        self._failures: dict[str, Problem] = {}

    @property
    def problem(self) -> Problem | None:
        return next(iter(self._failures.values()), None)

    def header(self, name: str) -> Header | None:
        try:
            with (self.folder / name).open("rb") as file:
                return read_header(file)
        except (OSError, HotlensError):
            return None

    def load(self, name: str) -> "tuple[Header, Facts] | None":
        from hotlens.formats.pack.codec import read_facts

        try:
            with (self.folder / name).open("rb") as file:
                return (header := read_header(file)), read_facts(file, header)
        except (OSError, HotlensError):
            return None

    def save(self, name: str, header: Header, facts: "Facts") -> None:
        from hotlens.formats.pack.codec import write_pack

        self.write(name, lambda file: write_pack(file, header, facts), read_header)

    def write(
        self, name: str, write: Callable[[BinaryIO], object], read: Callable[[BinaryIO], object]
    ) -> None:
        """Replace a file whole, unless reading it shows that a later release wrote it."""
        import safer

        path = self.folder / name
        try:
            with suppress(OSError), path.open("rb") as file:
                read(file)
        except NewerFormatError:
            cause = "a newer Hotlens stored this recording, and its entry is left as it is"
            self._failures[name] = Problem(
                cause, "upgrade to keep its lines across a rebuild", "note"
            )
            return
        except HotlensError:
            pass
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.parent.mkdir(exist_ok=True)
            with safer.open(path, "wb", temp_file=True) as draft:
                write(cast(BinaryIO, draft))
            self._failures.pop(name, None)
        except (OSError, UnicodeEncodeError) as error:
            cause = f"the store cannot be written ({error}), so a rebuild will lose these numbers"
            self._failures[name] = Problem(cause, "free some space, or set XDG_STATE_HOME", "note")

    def places(self, key: str) -> list[tuple[str, int]]:
        """Return the paths at which a recording was seen, the earliest first, with its size."""
        try:
            rows = (self.folder / f"{key}.seen").read_text().splitlines()
            return [(str(path), int(size)) for path, size in map(json.loads, rows)]
        except (OSError, ValueError, TypeError):
            return []

    def note_place(self, key: str, recording: Recording) -> None:
        with suppress(OSError):
            place = recording.files[0], os.path.getsize(recording.files[0])
            if place not in self.places(key):
                self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                with (self.folder / f"{key}.seen").open("a") as file:
                    file.write(json.dumps(place) + "\n")

    def keys(self) -> set[str]:
        files = [
            *self.folder.glob("*.hotlens"),
            *(f.parent for f in self.folder.glob("*/*.hotlens")),
        ]
        return {file.stem for file in files}

    def prune(self, grace_seconds: float = GRACE_SECONDS) -> None:
        """Drop the entries whose recordings have been gone for a while."""
        for key in self.keys():
            seen, places = self.folder / f"{key}.seen", self.places(key)
            with suppress(OSError):
                if any(_may_exist(*place) for place in places):
                    seen.touch()
                elif places and time.time() - seen.stat().st_mtime >= grace_seconds:
                    (self.folder / f"{key}.hotlens").unlink(missing_ok=True)
                    clear_folder(self.folder / key)
                    seen.unlink()

    def prune_daily(self) -> None:
        stamp = self.folder.with_name("pruned")
        with suppress(OSError):
            if not stamp.exists() or time.time() - stamp.stat().st_mtime > 86400:
                stamp.touch()
                self.prune()


def _may_exist(path: str, size: int) -> bool:
    """Look for a file under any name in its folder: perf renames the last run as it records."""
    try:
        with os.scandir(os.path.dirname(path)) as entries:
            return any(entry.is_file() and entry.stat().st_size == size for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return False
