"""The file that `hotlens record --jit` leaves, so that no remedy asks for what was done."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

FILE_NAME = "recorded-processes.txt"
_HEADING = "hotlens record --jit, version 1, set the runtimes' switches for these processes:"


def write(folder: Path, pids: Iterable[int]) -> None:
    lines = [_HEADING, *map(str, sorted(pids)), ""]
    (folder / FILE_NAME).write_text("\n".join(lines), encoding="utf-8")


def pids_near(profile: str) -> set[int]:
    """Return the processes of the runs that were gathered in a profile's folder, or next to it."""
    folder, pids = Path(profile).parent, set[int]()
    for path in (folder / FILE_NAME, *folder.glob(f"*.jit*/{FILE_NAME}")):
        with suppress(OSError):
            pids.update(int(word) for word in path.read_bytes().split() if word.isdigit())
    return pids
