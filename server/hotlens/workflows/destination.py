"""Where a new recording goes, and what becomes of the one that was there."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from hotlens.formats import format_of
from hotlens.formats._input import read_head
from hotlens.model.problems import HotlensError


@dataclass(kw_only=True)
class Recorded:
    """What a run left behind."""

    #: The profile or trace.
    path: Path
    #: The folder of the files that go with it, if there are any.
    folder: Path | None = None
    #: The command's exit status; 0 if the user ended the run.
    status: int = 0
    is_interrupted: bool = False
    #: Where the recording that had this path now is.
    earlier: Path | None = None
    notes: list[str] = field(default_factory=list)


def destination(output: Path | None, stem: str, suffix: str) -> Path:
    """Return the file that the user named, or a new one in the folder that they named."""
    if output is None or output.is_dir():
        output = reserved_path((output or Path()) / f"{stem}-{stamp()}", suffix)
    return output.absolute()


def stamp(seconds: float | None = None) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))


def unused_path(start: Path, suffix: str = "") -> Path:
    return next(path for path in _numbered(start, suffix) if not os.path.lexists(path))


def reserved_path(start: Path, suffix: str = "", *, is_folder: bool = False) -> Path:
    """Create an empty file or folder, so that no run that starts with this one takes its name."""
    start.parent.mkdir(parents=True, exist_ok=True)
    paths = _numbered(start, suffix)
    while True:
        path = next(paths)
        with suppress(FileExistsError):
            if is_folder:
                path.mkdir()
            else:
                path.touch(0o600, exist_ok=False)
            return path


def _numbered(start: Path, suffix: str) -> Iterator[Path]:
    return (Path(f"{start}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))


@contextmanager
def making_way(output: Path) -> Iterator[Path | None]:
    """Move an earlier recording aside, and back again if no new one takes its place."""
    with _alone_at(output):
        earlier = _make_way(output)
        try:
            yield earlier
        finally:
            if not (output.is_file() and output.stat().st_size):
                output.unlink(missing_ok=True)
                if earlier:
                    earlier.replace(output)


@contextmanager
def _alone_at(output: Path) -> Iterator[None]:
    """Refuse to take the place of a recording that is still being made."""
    import fcntl

    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HotlensError(
                f"another run is recording into {output}; name another output, or a folder"
            ) from None
        except OSError:  # Some network file systems have no locks.
            pass
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _make_way(output: Path) -> Path | None:
    """Rename the recording at this path after its date, and return where it went."""
    if not output.exists():
        return None
    head = read_head(output) if output.is_file() else None
    if head and not head.data:
        return None
    if not head or not format_of(head):
        raise HotlensError(f"{output} exists and is not a recording; name another output")
    dated = output.with_name(f"{output.stem}-{stamp(output.stat().st_mtime)}")
    return output.replace(reserved_path(dated, output.suffix)).absolute()
