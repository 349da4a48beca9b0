"""Noticing that a binary was rebuilt between being found and being read."""

import os

from hotlens.binary.elf import read_identity
from hotlens.model.frames import Module
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary


def check_build(module: Module, found: FoundBinary, build_id: str) -> None:
    """Refuse a file that had the recorded build id when it was found, and has this one now."""
    recorded, present = (id.lower().ljust(40, "0")[:40] for id in (module.build_id, build_id))
    if found.is_verified and recorded != present:
        raise rebuilt_while_read(found.path)


def check_file(module: Module, found: FoundBinary, path: str) -> None:
    identity = read_identity(path) if found.is_verified else None
    check_build(module, found, identity.build_id if identity else "")


def rebuilt_while_read(path: str) -> HotlensError:
    return HotlensError(
        f"{os.path.basename(path)} was rebuilt while it was read; "
        "record again, or copy the recorded build into the workspace"
    )
