"""Limits on input, far above real use. docs/formats.md lists them for users."""

#: A recording, as stored or after decompression, that is read piece by piece.
STREAM_BYTES = 64 << 30
#: A file, section or block, as stored or after decompression, that must be in memory whole.
WHOLE_BYTES = 2 << 30
#: How many times its stored size compressed data may unpack to. A hot loop's call chains as text
#: reach 240, and its largest stack copies 1,700.
RATIO = 4000
#: The same for gzip and zlib, which reach 120 on those and cannot pass 1,032.
DEFLATE_RATIO = 250
#: One line or record of a text format.
RECORD_CHARACTERS = 16 << 20
#: Nested values or inlined instances.
NESTING = 500
#: The innermost frames that are kept of a call tree's stack, each of which repeats its callers.
TREE_FRAMES = 1024
#: A source file that is snapshotted and followed through edits.
SOURCE_BYTES = 32 << 20


def unpacked_bytes(stored: int, ratio: int = RATIO) -> int:
    """Return the most that compressed bytes may unpack to. A megabyte does no harm."""
    return min((1 << 20) + ratio * stored, STREAM_BYTES)
