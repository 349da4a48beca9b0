"""Limits on input, far above real use. docs/formats.md lists them for users."""

#: A recording, as stored or after decompression, that is read piece by piece.
STREAM_BYTES = 64 << 30
#: A file, section or block, as stored or after decompression, that must be in memory whole.
WHOLE_BYTES = 2 << 30
#: One line or record of a text format.
RECORD_CHARACTERS = 16 << 20
#: Nested values or inlined instances.
NESTING = 500
#: A source file that is snapshotted and followed through edits.
SOURCE_BYTES = 32 << 20
