"""Dropping from the store what belongs to recordings that are gone, and nothing else."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from hotlens.formats._input import zstd
from hotlens.index.cache import Cache
from hotlens.index.contents import cached_run_key, is_compressed, stored_key
from hotlens.index.discovery import Inventory, Scanner, list_files
from hotlens.index.folders import clear_folder
from hotlens.index.places import add_place, read_places
from hotlens.index.settings import read_settings
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording

_KEY = re.compile(r"[0-9a-f]{32}")
#: A draft that has not been written to for this long has lost its writer.
_DRAFT_SECONDS = 3600


class _Rooted(msgspec.Struct):
    """All that is needed of a checkout."""

    root: str


def prune(store: Path, grace_seconds: float, root: Path | None) -> bool:
    """Drop what has not been seen for a while and cannot be found. Return whether there was any.

    ``root`` is the present workspace, which is searched besides those that knew a recording.
    """
    drafts = [*store.glob("tmp*"), *store.glob("*/tmp*")]
    drafts += store.rglob("*.draft")
    gone = [draft for draft in drafts if _age(draft) >= _DRAFT_SECONDS]
    files: dict[str, list[Path]] = defaultdict(list)
    for path in store.glob("*"):
        if named := _KEY.match(path.name):
            files[named[0]].append(path)
    missing, known = set(), set[str]()
    for key, paths in files.items():
        seen = store / f"{key}.seen"
        with suppress(OSError):
            if there := [p for p, size in read_places(store, key) if _is_untouched(p, size, seen)]:
                known.update(there)
                seen.touch()
            elif min(map(_age, [seen] if seen in paths else paths)) >= grace_seconds:
                missing.add(key)
    for key, recording in _search(store, missing, known, root):
        missing.discard(key)
        add_place(store, key, recording)
        with suppress(OSError):
            (store / f"{key}.seen").touch()
    gone += [path for key in missing for path in files[key]]
    for path in gone:
        with suppress(OSError):
            clear_folder(path) if path.is_dir() else path.unlink()
    return bool(gone)


def _age(path: Path) -> float:
    try:
        return max(time.time() - path.stat().st_mtime, 0)
    except OSError:
        return 0


def _is_untouched(path: str, size: int, seen: Path) -> bool:
    """Raises ``OSError`` if there is no telling."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return status.st_size == size and status.st_ctime_ns < seen.stat().st_mtime_ns


def _search(
    store: Path, keys: Collection[str], known: set[str], root: Path | None
) -> Iterator[tuple[str, Recording]]:
    """Find recordings by content, under any name and in any compression. ``known`` are others."""
    wanted, cache = set(keys), Cache()
    for recording in _recordings_near(store, sorted(keys), root, cache):
        if recording.files[0] in known:
            continue
        with suppress(OSError, HotlensError):
            names = {cached_run_key(recording, cache)}
            names |= {stored_key(recording)} if any(map(is_compressed, recording.files)) else set()
            yield from ((key, recording) for key in names & wanted)
            wanted -= names
        if not wanted:
            return


def _recordings_near(
    store: Path, keys: list[str], root: Path | None, cache: Cache
) -> Iterator[Recording]:
    """Yield those in the folders where some recordings were, then those in their workspaces."""

    def identified(inventory: Inventory, folder: Path) -> list[Recording]:
        Scanner(cache, folder).identify(inventory)
        return inventory.recordings

    for folder in {Path(path).parent for key in keys for path, _ in read_places(store, key)}:
        files = [str(path) for path in folder.glob("*") if os.path.isfile(path)]
        yield from identified(Inventory(likely=files), folder)
    roots = [_roots(store, key) for key in keys]
    if not all(roots):  # Its workspace was moved, or is not known.
        roots.append(_roots(store, "*"))
    for top in {root}.union(*roots) if keys else ():
        if top:
            yield from identified(list_files(top, [], read_settings(top)[0]), top)


def _roots(store: Path, pattern: str) -> set[Path]:
    """Return the workspaces, if they still exist, that have read the recordings of some keys."""
    roots = set()
    for path in {path.name: path for path in store.glob(f"{pattern}/*.sources")}.values():
        with suppress(OSError, ValueError, msgspec.DecodeError, zstd.ZstdError):
            data = zstd.decompress(path.read_bytes())
            roots.add(Path(msgspec.msgpack.decode(data, type=_Rooted).root))
    return set(filter(os.path.isdir, roots))
