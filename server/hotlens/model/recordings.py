"""Recordings on disk, and what they say of their runs and sources."""

from typing import Literal

from msgspec import Struct

from hotlens.model.frames import Module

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

    #: What was run, without the profiler and its options.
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
    #: What a user who picks a time range must know about its clock.
    clock_caveat: str = ""
    #: How callers were found, where that may have skipped some. ``link register``: by frame
    #: pointers, but a leaf's from that register. ``unwinding``: by frame pointers only in code
    #: without call-frame information.
    callers: Literal["", "frame pointers", "link register", "unwinding"] = ""
    #: All that was mapped, sampled or not, for chains that skip a binary's only frame.
    modules: list[Module] = []
    #: How many of the frames were recorded, once those that chains skip have been appended.
    n_recorded_frames: int = 0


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
