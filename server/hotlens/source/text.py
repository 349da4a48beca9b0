"""Source files as text and as lines."""

import os
from pathlib import Path

from hotlens.model import limits
from hotlens.model.recordings import SourceVersion

#: C, C++ and CUDA.
C_SUFFIXES = tuple(
    ".c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .inc .inl .ipp .tcc .cu .cuh".split()
)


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


def versions_differ(left: SourceVersion, right: SourceVersion) -> bool:
    if left.text is not None and right.text is not None:
        return split_lines(left.text) != split_lines(right.text)
    if left.md5 and right.md5:
        return left.md5 != right.md5
    return left.is_lost != right.is_lost
