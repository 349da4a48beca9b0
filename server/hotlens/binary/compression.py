"""Compressed blocks whose unpacked size is given in front of them."""

import io
import sys
from typing import Literal

from hotlens.model import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

try:  # It inflates twice as fast, and comes with xopen on x86-64 and AArch64.
    from isal import isal_zlib as zlib
except ImportError:
    import zlib  # type: ignore[no-redef]

__all__ = ["unpack", "zstd"]


def unpack(stored: bytes | memoryview, size: int, method: Literal["zlib", "zstd"]) -> bytes:
    """Return at most ``size`` bytes. A ``ValueError`` says what is wrong with the block."""
    ratio = limits.DEFLATE_RATIO if method == "zlib" else limits.RATIO
    if size > limits.WHOLE_BYTES:
        raise ValueError(f"unpacks to more than the limit of {limits.WHOLE_BYTES >> 30} GiB")
    if size > limits.unpacked_bytes(len(stored), ratio):
        raise ValueError(f"unpacks to more than the limit of {ratio:,} times its size")
    try:
        if method == "zlib":
            return zlib.decompressobj().decompress(stored, size + 1)[:size]  # 0 means no limit.
        # lld writes several frames, which only the file interface reads through.
        return zstd.ZstdFile(io.BytesIO(stored)).read(size)
    except (zlib.error, zstd.ZstdError, EOFError) as error:  # type: ignore[misc]
        raise ValueError("is damaged") from error
