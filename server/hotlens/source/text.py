"""Source files as text and as lines."""

import os
from pathlib import Path

from hotlens.model import limits


def decode_source(data: bytes) -> str:
    if data.isascii() and b"\0" not in data:  # Spares most commands the import.
        return data.decode()
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=10).best()
    return str(best or "")


def read_source_bytes(path: str | Path) -> bytes | None:
    """Return a source file's bytes, or None if it is gone, unreadable or beyond the limit."""
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= limits.SOURCE_BYTES:
            return Path(path).read_bytes()
    except OSError:
        pass
    return None


def read_source(path: str | Path) -> str | None:
    data = read_source_bytes(path)
    return None if data is None else decode_source(data)


def split_lines(text: str) -> list[str]:
    """Split as compilers and editors do: unlike ``splitlines``, not at form feeds."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.split("\n")
