"""Machine code as instructions: where they are, what they say, and where they lead."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from hotlens.binary.control_flow import follow, sweep
from hotlens.binary.cuda import sass
from hotlens.binary.decoders import Decoder, Flow, decoder_for
from hotlens.binary.names import short_name
from hotlens.model.code import Code
from hotlens.model.listings import Syntax

_AARCH64_RET = b"\xc0\x03\x5f\xd6"
_RISCV_RETS = (b"\x67\x80\x00\x00", b"\x82\x80")


class Described(NamedTuple):
    text: str
    #: Without prefixes, and the same in either syntax.
    mnemonic: str
    #: ``indirect`` is a jump; a call through a register is a ``call``, and a trap a ``return``.
    flow: Flow = "next"
    #: The offset that a jump, branch or call leads to, if that lies in the code.
    target: int | None = None


def decode(code: Code, entries: Iterable[int] = ()) -> None:
    """Fill in ``offsets``, ``lengths`` and ``undecoded``.

    ``entries`` are offsets known to be code, such as traced or sampled ones.
    """
    if make_decoder := decoder_for(code.architecture):
        (sweep if code.kind == "function" else follow)(code, make_decoder(code.data), entries)
    elif code.data and not code.texts:
        code.undecoded = [(0, len(code.data))]


def decode_function(code: Code) -> set[int]:
    """Do the work of ``decode`` and of ``outside_targets``, in one pass where that can be done."""
    decoder = _decoder(code)
    if not (outline := decoder and decoder.outline()):
        decode(code)
        return outside_targets(code)
    code.lengths, outside = outline
    code.offsets = list(accumulate(code.lengths, initial=0))[:-1]
    return {code.address + offset for offset in outside}


def describe(
    code: Code, syntax: Syntax = "intel", indexes: Iterable[int] | None = None
) -> list[Described]:
    """Describe the instructions with these indexes, or all."""
    indexes = range(len(code.offsets)) if indexes is None else indexes
    if code.texts:
        return [Described(code.texts[i], *sass.meaning_of(code.texts[i])) for i in indexes]
    if code.kind == "gpu":
        return [Described(_stand_in(code, i), "") for i in indexes]
    decoder = _decoder(code)
    return [_describe(code, decoder, code.offsets[i], syntax) for i in indexes]


def outside_targets(code: Code) -> set[int]:
    """Return the addresses that calls and jumps leave for, or read their target from."""
    decoder, found = _decoder(code), set()
    for offset, flow, target in _transfers(code, decoder):
        if decoder and target is None and flow != "return":
            target = decoder.reference(offset)
        is_relocated = code.address + offset in code.targets
        if target is not None and not 0 <= target < len(code.data) and not is_relocated:
            found.add(code.address + target)
    return found


def guess_architecture(data: bytes) -> str:
    """Tell the architecture of a kernel that comes with no word on it."""
    at = data.find(_AARCH64_RET)
    if at >= 0 and at % 4 == 0:
        return "aarch64"
    may_be_riscv = any(ret in data for ret in _RISCV_RETS)
    if may_be_riscv and not _returns(data, "x86-64") and _returns(data, "riscv64"):
        return "riscv64"
    return "x86-64"


def masked(code: Code) -> bytes:
    """Return the instructions' bytes, less the addresses that differ from run to run."""
    data = bytearray(code.data)
    if code.architecture == "aarch64":
        _mask_aarch64_addresses(code, data)
    elif code.architecture == "x86-64":
        _mask_x86_addresses(code, data)
    pieces = sorted([*zip(code.offsets, code.lengths, strict=True), *code.undecoded])
    return b"".join(data[offset : offset + length] for offset, length in pieces)


def _decoder(code: Code) -> Decoder | None:
    make_decoder = decoder_for(code.architecture)
    return make_decoder(code.data) if make_decoder else None


def _stand_in(code: Code, index: int) -> str:
    """Only nvdisasm can spell SASS, and it is too slow to ask for one instruction."""
    if code.ptx and code.ptx[index]:
        return f"(from PTX) {code.ptx[index]}"
    start = code.offsets[index]
    return ".inst " + code.data[start : start + code.lengths[index]].hex()


def _describe(code: Code, decoder: Decoder | None, offset: int, syntax: Syntax) -> Described:
    step = next(decoder.steps(offset), None) if decoder and offset < len(code.data) else None
    if not decoder or not step:  # Another machine's decoder may have known it.
        return Described("(bad)", "(bad)")
    _, flow, target = step
    mnemonic, text = decoder.spell(offset, syntax)
    # In an object, what a relocated instruction leads to is named at its own address.
    name = code.targets.get(code.address + offset)
    if target is None:
        if flow in ("call", "indirect") and (slot := decoder.reference(offset)) is not None:
            name = name or code.targets.get(code.address + slot)
        return Described(f"{text}  # {short_name(name)}" if name else text, mnemonic, flow)
    start = text.rpartition(" ")[0]
    if not name and 0 <= target < len(code.data):
        return Described(f"{start} {target:#x}", mnemonic, flow, target)
    if name := name or code.targets.get(code.address + target):
        return Described(f"{start} {short_name(name)}", mnemonic, flow)
    place = f"{code.address + target:#x}" if code.address else f".{target - offset:+#x}"
    return Described(f"{start} {place}", mnemonic, flow)


def _transfers(code: Code, decoder: Decoder | None) -> Iterator[tuple[int, Flow, int | None]]:
    """Yield the offset, flow and target of each instruction that does not just run on."""
    expected = -1
    for offset in code.offsets if decoder else ():
        if decoder and offset != expected:
            steps = decoder.steps(offset)
        length, flow, target = next(steps, (0, "next", None))
        expected = offset + length
        if flow != "next":
            yield offset, flow, target
            expected = -1  # The caller may have moved the decoder.


def _returns(data: bytes, architecture: str) -> bool:
    code = Code(name="", kind="jit", architecture=architecture, data=data)
    decode(code)
    flows = (flow for _, flow, _ in _transfers(code, _decoder(code)))
    return not code.undecoded and "return" in flows


def _is_address(value: int) -> bool:
    """Heaps and mappings lie high in the 48 bits of user space; a run of ones is a bit mask."""
    return 1 << 40 <= value < 1 << 48 and "01" in bin(value)


def _mask_x86_addresses(code: Code, data: bytearray) -> None:
    for offset, length in zip(code.offsets, code.lengths, strict=True):
        end = offset + length
        if length in (9, 10) and (data[end - 9] & 0xF8 == 0xB8 or data[end - 9] & 0xFC == 0xA0):
            is_move = length == 9 or data[offset] & 0xF0 == 0x40
            if is_move and _is_address(int.from_bytes(data[end - 8 : end], "little")):
                data[end - 8 : end] = bytes(8)
        elif length == 5 and data[offset] in (0xE8, 0xE9):
            target = end + int.from_bytes(data[offset + 1 : end], "little", signed=True)
            if not 0 <= target < len(data):
                data[offset + 1 : end] = bytes(4)


def _mask_aarch64_addresses(code: Code, data: bytearray) -> None:
    """An address is built from a ``movz`` and the ``movk``s that follow it."""
    runs: list[dict[int, int]] = [{}]
    for offset in code.offsets:
        word = int.from_bytes(data[offset : offset + 4], "little")
        if word >> 23 == 0x1A5:
            runs.append({offset: word})
        elif word >> 23 == 0x1E5 and offset - 4 in runs[-1]:
            runs[-1][offset] = word
    for run in runs:
        if _is_address(sum((word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3) for word in run.values())):
            for offset, word in run.items():
                data[offset : offset + 4] = (word & ~(0xFFFF << 5)).to_bytes(4, "little")
