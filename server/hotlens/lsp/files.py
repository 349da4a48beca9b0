"""The read-only files that the server writes for an editor to open."""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import safer

from hotlens.index.folders import cache_folder
from hotlens.model.problems import HotlensError

LISTING_SUFFIX = ".hotasm"
_KEPT = 100


def write_files(files: dict[str, bytes]) -> Path:
    """Return the folder that holds them. It is named for their content, so it never changes."""
    name = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    with suppress(OSError):
        return _write(cache_folder() / "shown" / name, files)
    try:
        return _write(Path(_spare().name) / name, files)
    except OSError as error:
        cause = f"{next(iter(files))} cannot be written ({error.strerror})"
        raise HotlensError(f"{cause}; free some space, or set XDG_CACHE_HOME") from None


def is_written(path: Path) -> bool:
    """Tell whether a file is one of these, and not a look-alike that came with a workspace."""
    folders = [str(cache_folder()), *([_spare().name] if _spare.cache_info().currsize else [])]
    return any(path.resolve().is_relative_to(os.path.realpath(folder)) for folder in folders)


def _write(folder: Path, files: dict[str, bytes]) -> Path:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    os.utime(folder)
    for name, data in files.items():
        if not (folder / name).exists():
            with safer.open(folder / name, "wb", temp_file=True) as file:
                file.write(data)
            (folder / name).chmod(0o400)
    for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    return folder


@cache
def _spare() -> tempfile.TemporaryDirectory[str]:
    """For when the cache is full or read-only."""
    return tempfile.TemporaryDirectory(prefix="hotlens-")
