"""``hotlens.toml``. It comes with a workspace, so nothing in it can name a program or a host."""

from pathlib import Path

import msgspec
from msgspec import Struct

from hotlens.formats._input import read_bytes
from hotlens.model.problems import HotlensError, Problem
from hotlens.source.text import decode_source, split_lines

FILE_NAME = "hotlens.toml"
VERSION = 1


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    #: Recorded prefix to workspace folder.
    path_map: dict[str, str] = {}
    #: More folders to search for recordings and binaries.
    search: tuple[str, ...] = ()
    #: Glob patterns of files and folders to pass over.
    exclude: tuple[str, ...] = ()
    #: Glob patterns of sources that count as outside the workspace even when they lie in it.
    libraries: tuple[str, ...] = (
        "xbyak*.h",
        "jit_generator.hpp",
        "site-packages",
        "node_modules",
        "_deps",
    )


def read_settings(root: Path) -> tuple[Settings, list[Problem]]:
    """Return a workspace's settings, or the defaults and what is wrong with them."""
    path = root / FILE_NAME
    if not path.is_file():
        return Settings(), []
    try:
        text = "\n".join(split_lines(decode_source(read_bytes(path, []))))
        settings = msgspec.toml.decode(text, type=Settings)
        if settings.version > VERSION:
            raise HotlensError(f"its version, {settings.version}, needs a newer Hotlens")
    except (OSError, HotlensError, RecursionError, msgspec.DecodeError) as error:
        cause = f"{FILE_NAME} is ignored: {error}"
        return Settings(), [Problem(cause, "correct it", file=str(path))]
    return settings, []
