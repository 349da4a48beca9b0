"""Recordings on disk, and the contract between a format's reader and the index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from hotlens.model.frames import Module

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: The newest recording of each kind is shown. All of kind ``code`` and ``result`` are shown;
#: a ``companion`` only serves other recordings, unless the user names it.
Kind = Literal["cpu", "afdo", "jit", "tasks", "gpu", "code", "result", "companion"]


class Recording(Struct, frozen=True, kw_only=True):
    """The files of one run. Paths are absolute."""

    #: The file or folder that names it.
    path: str
    format: str
    kind: Kind
    files: tuple[str, ...]
    #: Seconds since 1970: its own date where it has one, else its newest file's.
    date: float
    #: Shown by default only when its kind has nothing else (a jitdump beside dumps).
    is_fallback: bool = False


class Run(Struct, kw_only=True, omit_defaults=True):
    """How a recording was made, as far as it says."""

    command: str = ""
    cpu: str = ""
    #: Seconds since 1970; 0 if unknown.
    date: float = 0.0
    threads: dict[int, str] = {}
    #: Whether sample times are ``CLOCK_MONOTONIC``, and so comparable with a jitdump's.
    is_monotonic: bool = False
    #: The recorded paths of the jitdumps that each pid mapped.
    jitdumps: dict[int, list[str]] = {}
    #: Sentences that every hover repeats, such as a warning of skid.
    caveats: list[str] = []


class SourceVersion(Struct, kw_only=True, omit_defaults=True):
    """The version of a source file that a recording was made from."""

    text: str | None = None
    #: Evidence from the recording or its debug information; empty or 0 if there is none.
    md5: str = ""
    size: int = 0
    #: Set when the file is known to have changed since, and that version was not found.
    is_lost: bool = False
    #: How the version was found, or why it was not, where that is worth saying.
    note: str = ""


class FoundBinary(Struct, frozen=True):
    """A module's files on this machine."""

    #: The file with the code and the program headers.
    path: str
    #: The file with the DWARF: ``path`` itself, a separate debug file, or None.
    debug_path: str | None
    #: Whether a build id confirmed that it is the recorded one.
    is_verified: bool


class Surroundings(Protocol):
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
    read: Callable[[Recording, Surroundings], "Facts"]
    #: Turns the recognised files into recordings. By default each file is one.
    group: Callable[[Sequence[Head]], list[Recording]] | None = None
    #: Glob patterns of its usual file names. Such files are looked at first, and are reported
    #: when they are empty or hold something else. Keep them specific.
    usual_names: tuple[str, ...] = ()
    #: Formats with a weak signature are tried after the others.
    is_weak: bool = False
