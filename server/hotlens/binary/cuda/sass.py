"""SASS: the little that can be told from its bytes, and the meaning of nvdisasm's text."""

import re
from collections.abc import Callable, Mapping, Sequence

from hotlens.binary.decoders import Flow
from hotlens.model.frames import SourceLine

#: The origin of the filler after a function's last instruction. It is no file's line.
PADDING = (SourceLine("", 0, "padding"),)
#: One instruction as nvdisasm prints it: its offset and its text.
ROW = re.compile(r"\s*/\*([0-9a-f]{4,12})\*/\s+(?:\{\s*)?([^;/]*)")
#: From this architecture on, an instruction has 16 bytes, whose low 12 bits are its opcode.
FIRST_WIDE = 70
_OPCODE = re.compile(r"\s*(?:@\S+\s+)?([\w.]*)")
_TARGET = re.compile(r"0x[0-9a-f]{1,16}$")
_RELATIVE = ("BRA", "BSSY", "CALL.REL", "RET.REL", "LEPC", "WARPSYNC.COLLECTIVE")
#: Opcodes that every wide architecture encodes alike.
_KNOWN = {0x918: "NOP", 0x919: "S2R", 0x947: "BRA", 0x94D: "EXIT"}
#: By the size of an instruction, NOP and a branch to itself.
_FILLERS = {
    16: (rb"\x18\x79", rb"\x47\x79(\0\0\xf0|\xfc\0\xfc)\xff{5}"),
    8: (rb".{6}\xb0\x50", rb"\x0f\0[\x07\x87]\xff\xff\x0f\x40\xe2"),
}
#: The share of instructions that may be spelt otherwise than others with their opcode's bits.
_ALIASES = 0.02


def instruction_size(sm: int) -> int:
    return 16 if sm >= FIRST_WIDE else 8


def offsets_in(data: bytes, sm: int) -> list[int]:
    """Return where the instructions start. Older GPUs have scheduling words between them."""
    if sm >= FIRST_WIDE:
        return list(range(0, len(data) - 15, 16))
    bundle = 32 if sm >= 50 else 64
    return [offset for offset in range(0, len(data) - 7, 8) if offset % bundle]


def padding_in(data: bytes, offsets: Sequence[int], size: int) -> int:
    """Count the last instructions that only fill the section: a branch to itself, then NOPs."""
    nop, loop = (re.compile(pattern, re.DOTALL) for pattern in _FILLERS[size])
    return _padding(
        len(offsets),
        lambda index: bool(nop.match(data, offsets[index])),
        lambda index: bool(loop.match(data, offsets[index])),
    )


def padding_of(texts: Sequence[str], offsets: Sequence[int]) -> int:
    """Like ``padding_in``, for instructions that are known by their text."""
    return _padding(
        len(offsets),
        lambda index: texts[index] == "NOP",
        lambda index: texts[index] == f"BRA {offsets[index]:#x}",
    )


def routine(symbol: str) -> tuple[SourceLine, ...]:
    """Return the origin of one of the compiler's own routines; nothing for any other symbol."""
    name = symbol.rpartition("$")[2]
    is_internal = symbol.startswith("$__internal_") or name.startswith("__cuda_")
    return (SourceLine("", 0, name),) if is_internal else ()


def opcode_of(text: str) -> str:
    """Return an instruction's opcode, without its guard and its modifiers."""
    return _spelling(text).partition(".")[0]


def meaning_of(text: str) -> tuple[str, Flow, int | None]:
    """Return an instruction's opcode, its flow, and the offset that it leads to."""
    spelling = _spelling(text)
    opcode = spelling.partition(".")[0]
    is_conditional = text.startswith("@") or "," in text
    found = _TARGET.search(text) if spelling.startswith(_RELATIVE) else None
    target = int(found[0], 16) if found else None
    if opcode == "BRA":
        return opcode, "branch" if is_conditional else "jump", target
    if opcode == "CALL":
        return opcode, "call", target
    return opcode, "return" if opcode in ("EXIT", "RET") and not is_conditional else "next", None


def tidied(text: str, base: int = 0) -> str:
    """Return an instruction with single spaces, and with its target counted from ``base``."""
    text = " ".join(text.split())
    found = _TARGET.search(text) if base and _spelling(text).startswith(_RELATIVE) else None
    if found and int(found[0], 16) >= base:
        return f"{text[: found.start()]}{int(found[0], 16) - base:#x}"
    return text


def could_encode(data: bytes, opcodes: Mapping[int, str]) -> bool:
    """Tell, with no disassembler, whether wide code has these opcodes at these offsets.

    Equal bits must mean equal names, which no longer holds once the code has shifted.
    """
    names, misfits = dict(_KNOWN), 0
    for offset, opcode in opcodes.items():
        bits = int.from_bytes(data[offset : offset + 2], "little") & 0xFFF
        if names.setdefault(bits, opcode) != opcode:
            if bits in _KNOWN:
                return False
            misfits += 1
        elif opcode == "EXIT" and bits not in _KNOWN:
            return False
    return misfits <= _ALIASES * len(opcodes)


def _spelling(text: str) -> str:
    found = _OPCODE.match(text)
    return found[1] if found else ""


def _padding(count: int, is_nop: Callable[[int], bool], is_loop: Callable[[int], bool]) -> int:
    end = count
    while end and is_nop(end - 1):
        end -= 1
    return count - end + bool(end and is_loop(end - 1))
