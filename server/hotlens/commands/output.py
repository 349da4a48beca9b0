"""Writing the files that the user asks for, without costing them a recording."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hotlens.formats import format_of
from hotlens.formats._input import read_head
from hotlens.model.problems import HotlensError

#: Its ending is one that is never searched, so a draft is not taken for a recording.
_DRAFT = ".hotlens-{}.swp"
#: A draft that has not been written to for this long was left by a killed command.
_DRAFT_SECONDS = 86400


@contextmanager
def output_file(
    path: str | Path, inputs: Iterable[str | Path] = (), private_as: Iterable[str] = ()
) -> Iterator[BinaryIO]:
    """Write a file whole or not at all.

    It replaces a recording only with one of the same format, and never one of ``inputs``.
    Nobody may read it who may not read all of ``private_as``.
    """
    check_folder(path)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if target in {Path(os.path.realpath(each)) for each in inputs}:
        raise HotlensError(
            f"{path} is a recording, and its output cannot replace the recording itself; "
            "name another file"
        )
    _remove_old_drafts(target.parent)
    draft = target.with_name(_DRAFT.format(os.urandom(8).hex()))
    private = [os.stat(each) for each in private_as]
    try:
        with _created(draft, path, _allowed_mode(private, _new_group(target.parent))) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & _allowed_mode(private, draft.stat().st_gid))
            yield file
        if (old := _format_of(target, target)) and old != _format_of(draft, target):
            raise HotlensError(
                f"{path} is a recording of another format ({old}); name another file"
            )
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def check_folder(path: str | Path) -> None:
    if not Path(path).parent.is_dir():
        raise HotlensError(f"{path}: its folder does not exist")


def unlinked(path: str | Path) -> str:
    """Vet a name that Hotlens chose: someone else's workspace could link it to any file."""
    if os.path.islink(path):
        raise HotlensError(f"{path} is a symbolic link; remove it, or name another output")
    return str(path)


def _created(draft: Path, spelt: str | Path, mode: int) -> BinaryIO:
    try:
        return open(draft, "xb", opener=partial(os.open, mode=mode & 0o666))
    except OSError as error:
        raise HotlensError(f"{spelt} cannot be written: {error.strerror}") from None


def _allowed_mode(originals: Iterable[os.stat_result], group: int) -> int:
    mode = 0o777
    for status in originals:
        others = status.st_mode & 0o007
        mode &= 0o700 | (status.st_mode & 0o070 if status.st_gid == group else others << 3) | others
    return mode


def _new_group(folder: Path) -> int:
    """Return the group that a new file in a folder gets."""
    status = folder.stat()
    return (
        os.getegid()
        if sys.platform == "linux" and not status.st_mode & stat.S_ISGID
        else status.st_gid
    )


def _remove_old_drafts(folder: Path) -> None:
    with suppress(OSError):
        for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 16)):
            if time.time() - draft.lstat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()


def _format_of(content: Path, name: Path) -> str | None:
    """Return the format that a file would be taken for under a name."""
    with suppress(OSError, HotlensError):
        head = replace(read_head(content), path=name)
        if head.data and (format := format_of(head)):
            return format.name
    return None
