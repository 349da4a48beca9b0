"""What one workspace has worked out about a recording's sources. No other workspace sees it.

It is stored as MessagePack in zstd, by field name: add fields with a default.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hotlens.formats._input import zstd
from hotlens.formats.pack import NewerFormatError
from hotlens.index.cache import digest
from hotlens.index.store import Store
from hotlens.model.likeness import Likeness
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion

VERSION = 1


class SourceSnapshot(Struct, kw_only=True, omit_defaults=True):
    version: SourceVersion
    #: Where it lacks a text or withholds lines, a digest of the file that was tried.
    tried: str = ""
    #: For a generated file, the recorded path and line of each line's original.
    originals: dict[int, tuple[str, int]] = {}
    #: The text of those, where the source map holds it.
    contents: dict[str, str] = {}
    #: Whether there is reason to think that this is not the recorded version; its note says why.
    is_doubtful: bool = False
    #: The recorded lines that may be elsewhere in its text, and so get no numbers.
    withheld: frozenset[int] = frozenset()
    #: Whether the recorded lines are those of code that was compiled from it in memory.
    is_transpiled: bool = False


class Checkout(Struct, kw_only=True):
    version: int = VERSION
    root: str
    #: The recording's first file: its path, and what a move leaves unchanged.
    recording: str
    identity: str
    #: Differs whenever anything else does; empty until it is first saved.
    token: str = ""
    #: Recorded paths of binaries, and where they were found, relative to the root.
    anchors: dict[str, str] = {}
    #: The token of the facts that the anchors were looked for with.
    anchored: str = ""
    #: By recorded path and mapped file. Version 1 of the store did not say which file: that is
    #: empty until one is mapped.
    snapshots: dict[str, dict[str, SourceSnapshot]] = {}
    #: The recorded paths that only the system's binaries name.
    system_paths: list[str] = []
    #: By recorded path and file, how well they agreed, and a digest of the file at the time.
    likenesses: dict[str, dict[str, tuple[Likeness, str]]] = {}

    def snapshot(self, path: str, file: str) -> SourceSnapshot | None:
        by_file = self.snapshots.get(path, {})
        return by_file.get(file) or by_file.get("")

    def snapshots_of(self, files: Mapping[str, str]) -> dict[str, SourceSnapshot]:
        """Return, by recorded path, those that there are of the files that the paths map to."""
        pairs = ((path, self.snapshot(path, file)) for path, file in files.items())
        return {path: snapshot for path, snapshot in pairs if snapshot}

    def name(self, key: str, suffix: str) -> str:
        return f"{key}/{digest(self.root)}{suffix}"


class _Versioned(Struct):
    version: int


def open_checkout(store: Store, key: str, root: Path, recording: Recording) -> Checkout:
    """Return a workspace's own, or else a new one."""
    status = os.stat(first := recording.files[0])
    new = Checkout(
        root=str(root), recording=first, identity=f"{status.st_ino} {status.st_mtime_ns}"
    )
    with (
        suppress(OSError, HotlensError),
        (store.folder / new.name(key, ".sources")).open("rb") as f,
    ):
        return replace(read_checkout(f), recording=first, identity=new.identity)
    return new


def save_checkout(store: Store, key: str, checkout: Checkout) -> None:
    def write(file: BinaryIO) -> None:
        options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
        file.write(zstd.compress(msgspec.msgpack.encode(checkout), options=options))

    checkout.token = os.urandom(8).hex()
    store.write(checkout.name(key, ".sources"), write, read_checkout)


def inherit(store: Store, key: str, checkout: Checkout) -> Checkout | None:
    """Give a new checkout what is known of its files under an earlier or an enclosing root.

    Returns the checkout that this one continues, if there is one.
    """
    continued = None
    for other in _others(store, key):
        is_moved = not (os.path.exists(other.root) or os.path.exists(other.recording))
        outer, inner = sorted((other.root, checkout.root), key=len)
        is_nested = Path(inner).is_relative_to(outer)
        if other.identity == checkout.identity and (is_moved or is_nested):
            continued = other
            checkout.anchors = other.anchors if is_moved else {}
        for path, by_file in other.snapshots.items():
            for file, snapshot in by_file.items():
                if other is continued and is_moved and file:
                    file = checkout.root + file.removeprefix(other.root)
                if Path(file).is_relative_to(checkout.root) or (other is continued and not file):
                    checkout.snapshots.setdefault(path, {})[file] = snapshot
    return continued


def _others(store: Store, key: str) -> Iterator[Checkout]:
    for path in sorted((store.folder / key).glob("*.sources")):
        with suppress(OSError, HotlensError), path.open("rb") as file:
            yield read_checkout(file)


def read_checkout(file: BinaryIO) -> Checkout:
    try:
        data = zstd.decompress(file.read())
        if msgspec.msgpack.decode(data, type=_Versioned).version > VERSION:
            raise NewerFormatError
        return msgspec.msgpack.decode(data, type=Checkout)
    except (ValueError, msgspec.DecodeError, zstd.ZstdError) as error:
        raise HotlensError(str(error)) from None
