"""A cubin's attributes: registers, stack, shared memory and spills."""

import struct
from collections.abc import Iterator

from hotlens.binary.elf import Elf
from hotlens.model.resources import Resources

#: The attributes that cuobjdump calls REGCOUNT, FRAME_SIZE, MIN_STACK_SIZE and ANNOTATIONS.
_REGISTERS, _FRAME, _STACK, _ANNOTATIONS = 0x2F, 0x11, 0x12, 0x55
_SIZED, _SPILL, _UNKNOWN = 4, 1, 0xFFFFFFFF


def function_attributes(elf: Elf) -> dict[tuple[int, int], int]:
    """Return values by attribute and by the index of the function's symbol."""
    return {
        (attribute, symbol): value
        for attribute, data in _attributes(elf.data(".nv.info"))
        if attribute in (_REGISTERS, _FRAME, _STACK) and len(data) == 8
        for symbol, value in [struct.unpack("<II", data)]
        if value != _UNKNOWN
    }


def resources_of(
    elf: Elf, name: str, section: int, attributes: dict[tuple[int, int], int]
) -> Resources | None:
    # A section of code names its symbol and, in older cubins, its registers above that.
    older, symbol = divmod(elf.sections[section].info, 1 << 24)
    if not (registers := attributes.get((_REGISTERS, symbol), older)):
        return None
    shared = (each.size for each in elf.sections if each.name == f".nv.shared.{name}")
    notes = (d for a, d in _attributes(elf.data(f".nv.info.{name}")) if a == _ANNOTATIONS)
    return Resources(
        registers,
        attributes.get((_STACK, symbol), attributes.get((_FRAME, symbol), 0)),
        next(shared, 0),
        spills=tuple(offset for data in notes for offset in _spills(data)),
    )


def _spills(data: bytes) -> Iterator[int]:
    for kind, offset in struct.iter_unpack("<II", data[: len(data) // 8 * 8]):
        if kind != _SPILL:  # Others have other sizes.
            return
        yield offset


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, at)
        size = size if form == _SIZED else 0
        yield attribute, data[at + 4 : at + 4 + size]
        at += 4 + size
