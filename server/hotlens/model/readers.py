"""The contract between a format's reader and the index."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hotlens.model.frames import Module
from hotlens.model.recordings import FoundBinary, Kind, Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts


class Build(NamedTuple):
    """A binary that a source file was compiled into, which may or may not be the recorded one."""

    binary: str
    #: Of the source; empty if the binary has none.
    md5: str


class Edit(NamedTuple):
    """A reason to think that a source file has changed since the recording."""

    #: Its text before, if git has that, and how that was picked.
    earlier: str | None = None
    evidence: str = ""
    #: False if the recording may just as well be of edits that were not committed.
    is_certain: bool = False
    #: Whether its binary is newer than the recording, and so says nothing of what was recorded.
    is_rebuilt: bool = False


class Lookup(Protocol):
    """What a reader may ask of the workspace.

    The index notes each request, and reads the recording again when one can be better answered.
    """

    def binary(self, module: Module) -> FoundBinary | None:
        """Find a module. The index reports a missing, rebuilt or stripped one to the user."""

    def binaries(self) -> Sequence[str]:
        """List the workspace's executables and libraries."""

    def recordings(self, format: str) -> Sequence[Recording]:
        """List the recordings of a format, in the workspace and beside this one; nearest first."""

    def facts(self, recording: Recording) -> "Facts":
        """Return another recording's located facts, from the store if it has them."""

    def source_text(self, recorded_path: str) -> str | None:
        """Return the text of the workspace file that a recorded path names, if there is one."""

    def source_files(self) -> Sequence[str]:
        """List the absolute paths of the workspace's files, less the libraries'."""

    def edits(self, paths: Mapping[str, Build | None]) -> Mapping[str, Edit]:
        """Return those of these recorded or absolute paths whose files may have changed since."""

    def has_namesakes(self, recorded_paths: Iterable[str]) -> bool:
        """Say whether any file of the workspace has the name of one of these."""

    def progress(self, message: str, fraction: float | None = None) -> None:
        """Say how far a long read has come."""


@dataclass(frozen=True)
class Head:
    """The start of a file, after any decompression: all that recognition may look at."""

    path: Path
    data: bytes
    #: ``data`` decoded, with ``\\n`` line ends; empty if it is not text.
    text: str


@dataclass(frozen=True)
class Format:
    """A reader. Its module must import quickly: numpy and parsers load inside ``read``."""

    name: str
    kind: Kind
    recognise: Callable[[Head], bool]
    #: Returns what it understood, with problems; raises ``HotlensError`` if that is nothing.
    read: Callable[[Recording, Lookup], "Facts"]
    #: Turns the recognised files into recordings. By default each file is one.
    group: Callable[[Sequence[Head]], list[Recording]] | None = None
    #: Glob patterns of its usual file names. Such files are looked at first, and are reported
    #: when they are empty or hold something else. Keep them specific.
    usual_names: tuple[str, ...] = ()
    #: Formats with a weak signature are tried after the others.
    is_weak: bool = False
    #: Raise it when the reader is corrected: stored recordings of this format are then read again.
    revision: int = 1
