"""The store: what cannot be rebuilt once a recording's binaries and sources have changed.

Its files are named by a recording's content, compressed or not:

- ``KEY.hotlens``: the located facts, where they hold in any workspace.
- ``KEY/CHECKOUT.hotlens``: the same, where they rest on a guess of one workspace's.
- ``KEY/CHECKOUT.sources``: that workspace's snapshots; see ``checkouts``.
- ``KEY.seen``: the places where the recording was seen, which tell when it is gone.
- ``*.draft``: any of those while it is written.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from hotlens.formats.pack import Header, NewerFormatError, read_header
from hotlens.index.cache import Cache
from hotlens.index.contents import is_compressed, run_key, stored_key
from hotlens.index.folders import store_folder
from hotlens.index.places import add_place, read_places
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: A recording that was moved out of sight may come back, so its entry is kept this long.
GRACE_SECONDS = 30 * 86400


def content_key(recording: Recording) -> str:
    # Version 1 of the store named a compressed recording by its compressed bytes.
    earlier = any(map(is_compressed, recording.files)) and stored_key(recording)
    if earlier and (store_folder() / f"{earlier}.hotlens").exists():
        return earlier
    return run_key(recording)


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
            draft = Path(f"{path}.{os.urandom(4).hex()}.draft")
            try:
                with open(draft, "xb", opener=partial(os.open, mode=0o600)) as out:
                    write(out)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._failures.pop(name, None)
        except (OSError, UnicodeEncodeError) as error:
            cause = f"the store cannot be written ({error}), so a rebuild will lose these numbers"
            self._failures[name] = Problem(cause, "free some space, or set XDG_STATE_HOME", "note")

    def places(self, key: str) -> list[tuple[str, int]]:
        return read_places(self.folder, key)

    def note_place(self, key: str, recording: Recording) -> None:
        add_place(self.folder, key, recording)

    def keys(self) -> set[str]:
        files = [
            *self.folder.glob("*.hotlens"),
            *(f.parent for f in self.folder.glob("*/*.hotlens")),
        ]
        return {file.stem for file in files}

    def prune_daily(self, root: Path | None = None) -> None:
        """``root`` is the present workspace, to which a recording may have been moved."""
        stamp = self.folder.with_name("pruned")
        with suppress(OSError):
            if not stamp.exists() or time.time() - stamp.stat().st_mtime > 86400:
                from hotlens.index.pruning import prune

                stamp.touch()
                if prune(self.folder, GRACE_SECONDS, root):
                    Cache().clear()
