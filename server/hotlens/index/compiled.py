"""What ``hotlens compile`` has left in the cache."""

from contextlib import suppress
from pathlib import Path

import msgspec

from hotlens.index.cache import digest
from hotlens.index.folders import cache_folder

MANIFEST = "compiled.json"


class Compiled(msgspec.Struct):
    """One translation unit's latest object. Its remarks lie beside it."""

    unit: str
    object: str
    #: The object before it, or nothing.
    previous: str
    #: When the compiler was started, and the text then of the unit and of the file asked for.
    date: float
    texts: dict[str, str]


def compiled_folder(root: Path, unit: str = "") -> Path:
    folder = cache_folder() / "compiled" / digest(str(root))
    return folder / digest(unit) if unit else folder


def compiled_units(root: Path) -> list[Compiled]:
    """Return them newest first."""
    found = []
    for path in compiled_folder(root).glob(f"*/{MANIFEST}"):
        with suppress(OSError, msgspec.DecodeError):
            found.append(msgspec.json.decode(path.read_bytes(), type=Compiled))
    return sorted(found, key=lambda each: -each.date)
