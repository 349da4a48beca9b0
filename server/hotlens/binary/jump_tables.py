"""Tables of absolute 8-byte addresses, through which generated code jumps."""

from typing import NamedTuple

#: Code generators take their buffers from whole pages.
_PAGE = 4096


class JumpTable(NamedTuple):
    offset: int
    #: Per entry, the offset in the code that it leads to.
    targets: list[int]


def table_at_offset(data: bytes, offset: int, load_address: int) -> JumpTable | None:
    """Read the table at an offset, if one is there. A load address of 0 is inferred."""
    if not 0 <= offset <= len(data) - 8:
        return None
    base = load_address or _infer_load_address(data, offset)
    if not base:
        return None
    targets: list[int] = []
    end = len(data)
    while (at := offset + 8 * len(targets)) + 8 <= end:
        target = _word(data, at) - base
        if not 0 <= target < len(data) or offset <= target < at + 8:
            break
        targets.append(target)
        if target > offset:  # The table ends where the code that it leads to starts.
            end = min(end, target)
    return JumpTable(offset, targets) if targets else None


def table_at_address(data: bytes, address: int, load_address: int) -> JumpTable | None:
    """Read the table at an absolute address, if one is there."""
    if load_address:
        return table_at_offset(data, address - load_address, load_address)
    offsets = range(address % _PAGE, min(len(data), address), _PAGE)
    tables = [t for offset in offsets if (t := table_at_offset(data, offset, address - offset))]
    return tables[0] if len(tables) == 1 else None


def _infer_load_address(data: bytes, offset: int) -> int:
    first = _word(data, offset)
    if not 1 << 16 <= first < 1 << 56:
        return 0
    entries = []
    for at in range(offset, len(data) - 7, 8):
        if abs(_word(data, at) - first) >= len(data):
            break
        entries.append(_word(data, at))
    lowest, highest = min(entries), max(entries)
    base = (lowest - offset) // _PAGE * _PAGE  # Usually the cases follow their table.
    if highest - base < len(data):
        return base
    # Otherwise the table follows its cases, and only a single fit is certain.
    base = lowest // _PAGE * _PAGE
    return base if highest - base < offset <= highest - base + _PAGE else 0


def _word(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 8], "little")
