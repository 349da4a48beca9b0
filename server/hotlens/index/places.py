"""Where each of the store's recordings has been seen."""

import json
import os
from contextlib import suppress
from pathlib import Path

from hotlens.model.recordings import Recording


def read_places(folder: Path, key: str) -> list[tuple[str, int]]:
    """Return the paths at which a recording was seen, the earliest first, with its size."""
    try:
        rows = (folder / f"{key}.seen").read_text().splitlines()
        return [(str(path), int(size)) for path, size in map(json.loads, rows)]
    except (OSError, ValueError, TypeError):
        return []


def add_place(folder: Path, key: str, recording: Recording) -> None:
    with suppress(OSError):
        place = recording.files[0], os.path.getsize(recording.files[0])
        if place not in read_places(folder, key):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with (folder / f"{key}.seen").open("a") as file:
                file.write(json.dumps(place) + "\n")
