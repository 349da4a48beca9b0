"""What the user has picked in an editor. It is kept per folder, across restarts."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import safer
from msgspec import Struct

from hotlens.index.cache import digest
from hotlens.index.folders import store_folder
from hotlens.model.answers import Filter, Selection
from hotlens.model.listings import Syntax
from hotlens.model.problems import HotlensError

Cost = Literal["self", "total"]
Clearable = Literal[
    "recording",
    "baseline",
    "comparison",
    "metric",
    "cost",
    "thread",
    "time",
    "kernel",
    "filter",
    "all",
]

#: The fields that go back to their defaults when something is cleared.
CLEARED: dict[Clearable, dict[str, Any]] = {
    "recording": {"chosen": ()},
    "baseline": {"baseline": ()},
    "comparison": {"compare": "absolute", "iterations": (1.0, 1.0)},
    "metric": {"metric": None},
    "cost": {"cost": "self"},
    "thread": {"thread": None},
    "time": {"start": None, "end": None},
    "kernel": {"kernel": None},
}
CLEARED["filter"] = CLEARED["thread"] | CLEARED["time"] | CLEARED["kernel"]
CLEARED["all"] = {name: value for fields in CLEARED.values() for name, value in fields.items()}


class Choices(Struct, frozen=True, kw_only=True):
    """Stored as JSON by field name: add fields with a default, and never rename one."""

    version: Literal[1] = 1
    is_on: bool = True
    #: Recordings and folders outside the workspace.
    opened: tuple[str, ...] = ()
    chosen: tuple[str, ...] = ()
    #: Each path with its recording's date, by which a renamed one is followed; 0 for a folder.
    baseline: tuple[tuple[str, float], ...] = ()
    compare: Literal["absolute", "share"] = "absolute"
    iterations: tuple[float, float] = (1.0, 1.0)
    metric: str | None = None
    cost: Cost = "self"
    thread: int | None = None
    start: float | None = None
    end: float | None = None
    kernel: str | None = None
    syntax: Syntax = "intel"
    #: The command that was last recorded.
    command: str = ""

    @property
    def selection(self) -> Selection:
        return Selection(
            chosen=self.chosen,
            baseline=tuple(path for path, _ in self.baseline),
            compare=self.compare,
            iterations=self.iterations,
            filter=Filter(thread=self.thread, start=self.start, end=self.end, kernel=self.kernel),
        )


class _Versioned(Struct):
    version: int = 1


def load_choices(root: str) -> Choices:
    try:
        return msgspec.json.decode(_path(root).read_bytes(), type=Choices)
    except (OSError, ValueError, msgspec.DecodeError):
        return Choices()


def save_choices(root: str, choices: Choices) -> None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        if msgspec.json.decode(_path(root).read_bytes(), type=_Versioned).version > choices.version:
            raise HotlensError("a newer Hotlens keeps them")
    _path(root).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with safer.open(_path(root), "wb", temp_file=True) as file:
        file.write(msgspec.json.encode(choices))


def _path(root: str) -> Path:
    return store_folder().parent / "choices" / f"{digest(root)}.json"
