"""Downloading binaries and debug files by build id from the servers in ``DEBUGINFOD_URLS``."""

import os
import tempfile
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from hotlens.binary.elf import Elf, ElfError
from hotlens.index.folders import cache_folder
from hotlens.model import limits

LIMIT_BYTES = 8 << 30
_TIMEOUT_SECONDS = 30
#: Servers that did not answer, so that one costs a single timeout and not one per library.
_unreachable: set[str] = set()


def fetch(build_id: str, kind: str) -> str | None:
    """Return the cached ``executable`` or ``debuginfo`` file, downloading it if need be."""
    path = _fetch(build_id, kind)
    try:
        link = Elf(path).debugaltlink if path else None
    except ElfError:
        return None
    if link:  # The DWARF reader looks for it in the same build-id folder.
        _fetch(link[1], "debuginfo")
    return path


def _fetch(build_id: str, kind: str) -> str | None:
    name = build_id[2:] + (".debug" if kind == "debuginfo" else "")
    path = cache_folder() / "debuginfod" / ".build-id" / build_id[:2] / name
    for server in os.environ.get("DEBUGINFOD_URLS", "").split():
        if (
            path.exists()
            or server in _unreachable
            or not server.startswith(("http://", "https://"))
        ):
            continue
        try:
            _download(f"{server.rstrip('/')}/buildid/{build_id}/{kind}", path, build_id)
        except (HTTPError, ElfError):
            continue
        except (OSError, HTTPException, ValueError):
            _unreachable.add(server)
    return str(path) if path.exists() else None


def _download(url: str, path: Path, build_id: str) -> None:
    """Keep the file only if it is whole and has the build id that was asked for."""
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, "download")
            with partial.open("wb") as file:
                while file.tell() <= limits.STREAM_BYTES and (piece := response.read(1 << 20)):
                    file.write(piece)
            if not response.length and Elf(str(partial)).build_id == build_id:
                partial.replace(path)
                _drop_oldest(path)


def _drop_oldest(newest: Path) -> None:
    """Keep the latest downloads that fit the limit, and always this one."""
    with suppress(OSError):  # Another process may be doing the same.
        files = filter(Path.is_file, newest.parent.parent.glob("*/*"))
        size = 0
        for file in sorted(files, key=os.path.getmtime, reverse=True):
            if (size := size + file.stat().st_size) > LIMIT_BYTES and file != newest:
                file.unlink()
