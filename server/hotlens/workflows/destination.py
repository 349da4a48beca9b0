"""Where a new recording goes, and what becomes of the one that was there."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
    #: Where the recording that had this path now is.
    earlier: Path | None = None
    notes: list[str] = field(default_factory=list)


def destination(output: Path | None, stem: str, suffix: str) -> Path:
    """Return the file that the user named, or a new one in the folder that they named."""
    if output is None or output.is_dir():
        output = unused_path((output or Path()) / f"{stem}-{stamp()}", suffix)
    return output.absolute()


def stamp(seconds: float | None = None) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))


def unused_path(start: Path, suffix: str = "") -> Path:
    paths = (Path(f"{start}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))


@contextmanager
def making_way(output: Path) -> Iterator[Path | None]:
    """Move an earlier recording aside, and back again if no new one takes its place."""
    earlier = _make_way(output)
    try:
        yield earlier
    finally:
        if earlier and not (output.is_file() and output.stat().st_size):
            earlier.replace(output)


def _make_way(output: Path) -> Path | None:
    """Rename the recording at this path after its date, and return where it went."""
    output.parent.mkdir(parents=True, exist_ok=True)
    if not output.exists():
        return None
    head = read_head(output) if output.is_file() else None
    if head and not head.data:
        output.unlink()
        return None
    if not head or not format_of(head):
        raise HotlensError(f"{output} exists and is not a recording; name another output")
    dated = output.with_name(f"{output.stem}-{stamp(output.stat().st_mtime)}")
    return output.rename(unused_path(dated, output.suffix)).absolute()
