"""Hotlens's own file: a store entry, a pack or a merged recording.

Layout: ``MAGIC``, u32 version, u32 header size, the header as JSON, then one zstd stream holding
u64 size, the facts as MessagePack, and the bytes of their columns. Little-endian throughout.
"""

import os
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, BinaryIO

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from hotlens.formats._input import make_recording, open_bytes
from hotlens.model import limits
from hotlens.model.frames import Module
from hotlens.model.origins import Origin
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Kind, Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

MAGIC = b"\x89HOTLENS"
VERSION = 2
PREFIX = struct.Struct("<8sII")


class Requests(Struct, kw_only=True, omit_defaults=True):
    """What a stage asked of the workspace, to tell when another try could do better."""

    #: That of the format's reader, or of the locator, at the time.
    revision: int = 0
    #: Modules that were not found with debug information, and whether their code was found.
    modules: list[tuple[Module, bool]] = []
    #: By format, or ``binaries`` or ``sources``, a digest of the files that there were.
    listings: dict[str, str] = {}
    #: The file names that ``sources`` covers; ``*`` stands for all C and C++ sources.
    source_names: list[str] = []
    #: File names that the workspace did not have.
    absent_names: list[str] = []
    #: The modules that were found in the workspace.
    own_modules: list[Module] = []
    #: Whether an answer was that workspace's guess, so that the result holds for no other.
    is_guess: bool = False


class Header(Struct, kw_only=True, omit_defaults=True):
    """What can be known without loading the facts."""

    #: The format and kind of the recording that the facts came from.
    format: str
    kind: Kind
    date: float
    #: The source paths that it names. Version 1 gave some of each one's functions.
    source_files: dict[str, list[str]] = {}
    #: Recorded paths of binaries, and where they were found, relative to the workspace.
    anchors: dict[str, str] = {}
    #: In a pack or a merged recording: the runs that it holds.
    origin: Origin | None = None
    #: Differs whenever the facts do.
    token: str = ""
    #: In the store: what reading asked for, and what locating did.
    requests: Requests = field(default_factory=Requests)
    locating: Requests = field(default_factory=Requests)
    #: How many codes and problems there were before locating, which appends its own.
    read_sizes: tuple[int, int] | None = None
    #: From the file's prefix.
    version: int = VERSION


class NewerFormatError(HotlensError):
    """A later release wrote the file."""


def read_header(file: BinaryIO) -> Header:
    """Read up to the start of the facts."""
    try:
        magic, version, size = PREFIX.unpack(file.read(PREFIX.size))
        if magic == MAGIC and version > VERSION:
            raise NewerFormatError(f"its format version is {version}; upgrade Hotlens to read it")
        if magic != MAGIC or size > limits.WHOLE_BYTES >> 4:
            raise HotlensError("it is not a Hotlens pack")
        return replace(msgspec.json.decode(file.read(size), type=Header), version=version)
    except (struct.error, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise HotlensError(f"its header is cut or damaged ({error}); copy it again") from None


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [_describe(head) for head in heads]


def _describe(head: Head) -> Recording:
    try:
        with open_bytes(head.path, []) as file:
            header = read_header(file)
    except (HotlensError, OSError):  # Reading it will say why.
        return make_recording(head.path, "pack", "cpu", [head.path])
    return make_recording(head.path, "pack", header.kind, [head.path], header.date)


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.pack.checks import misfit
    from hotlens.formats.pack.codec import read_facts

    with open_bytes(recording.path, []) as file:
        header = read_header(file)
        facts = read_facts(file, header, limits.unpacked_bytes(os.path.getsize(recording.path)))
    if part := misfit(facts):
        raise HotlensError(f"its {part} do not fit the rest of it; pack the recording again")
    return facts


FORMATS = [
    Format(
        "pack",
        "cpu",
        recognise=lambda head: head.data.startswith(MAGIC),
        read=_read,
        group=_group,
        usual_names=("*.hotlens",),
    )
]
