"""Writing the files that the user asks for, without costing them a recording."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from hotlens.formats import format_of
from hotlens.formats._input import read_head
from hotlens.model.problems import HotlensError


@contextmanager
def output_file(path: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[BinaryIO]:
    """Write a file whole or not at all.

    It replaces a recording only with one of the same format, and never one of ``inputs``.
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
    draft = target.with_name(f".hotlens-{os.urandom(8).hex()}.tmp")
    try:
        with _created(draft, path) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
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


def _created(draft: Path, spelt: str | Path) -> BinaryIO:
    try:
        return draft.open("xb")
    except OSError as error:
        raise HotlensError(f"{spelt} cannot be written: {error.strerror}") from None


def _format_of(content: Path, name: Path) -> str | None:
    """Return the format that a file would be taken for under a name."""
    with suppress(OSError, HotlensError):
        head = replace(read_head(content), path=name)
        if head.data and (format := format_of(head)):
            return format.name
    return None
