"""Where Hotlens keeps its own files."""

import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Everything under it can be rebuilt."""
    return platformdirs.user_cache_path("hotlens", appauthor=False)


def store_folder() -> Path:
    return platformdirs.user_state_path("hotlens", appauthor=False) / "store"


def folder_size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # Another process may be clearing it.
            size += path.stat().st_size if path.is_file() else 0
    return size


def clear_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
