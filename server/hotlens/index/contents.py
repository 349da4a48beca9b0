"""Digests of what recordings hold, which a move or compression does not change."""

import hashlib
import os
import re
from contextlib import suppress
from typing import Any, cast

from hotlens.formats._input import open_bytes
from hotlens.index.cache import Cache, file_signature
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Recording

_PACKED_SUFFIX = re.compile(r"\.(gz|xz|zst|zstd|bz2)$")


def run_key(recording: Recording) -> str:
    """Name a recording by its files as they would be if they were unpacked."""
    paths = recording.files
    if any(map(is_compressed, paths)):
        paths = tuple(sorted(paths, key=_unpacked_name))
    return _key(recording, [(p, _unpacked_name(p), unpacked_digest(p)) for p in paths])


def stored_key(recording: Recording) -> str:
    """Name a recording by its bytes on disk."""
    return _key(recording, [(path, path, stored_digest(path)) for path in recording.files])


def cached_run_key(recording: Recording, cache: Cache) -> str:
    files = [(path, file_signature(path)) for path in recording.files]
    return cache.get(("run", recording.format, files), str, lambda: run_key(recording))


def unpacked_digest(path: str) -> bytes:
    """A file that does not unpack to its end is taken as it is stored."""
    problems: list[Problem] = []
    with open_bytes(path, problems) as file, suppress(HotlensError):
        digest = hashlib.file_digest(cast(Any, file), "sha256").digest()
        if not problems:
            return digest
    return stored_digest(path)


def is_compressed(path: str) -> bool:
    with open_bytes(path, []) as file:
        return not file.seekable()


def _key(recording: Recording, files: list[tuple[str, str, bytes]]) -> str:
    whole = hashlib.sha256(recording.format.encode())
    for path, name, digest in files:
        if path != recording.path:  # The names of a recording's parts carry meaning.
            whole.update(os.fsencode(os.path.basename(name)))
        whole.update(digest)
    return whole.hexdigest()[:32]


def stored_digest(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _unpacked_name(path: str) -> str:
    name = _PACKED_SUFFIX.sub("", path)
    return name if name != path and is_compressed(path) else path
