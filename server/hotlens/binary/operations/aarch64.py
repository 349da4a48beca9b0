"""AArch64 instructions, with NEON and SVE."""

import re
from functools import lru_cache

from hotlens.binary.operations.operation import FLAGS, Address, Kind, Operation, number

_REGISTER = re.compile(r"(?<![\w.#])(?:([xwbhsdqvzp])(\d+)|sp)\b")
_SIZES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "v": 16, "z": 16, "p": 2}
_CLOBBERED = (
    *(f"x{n}" for n in (*range(19), 30)),
    *(f"v{n}" for n in (*range(8), *range(16, 32))),
    FLAGS,
)
_KINDS: list[tuple[Kind, str]] = [
    ("opaque", r"cas|swp|ld(add|clr|eor|set|a?x)|stl?x|svc|[di][sm]b|m[rs][sr]|yield"),
    ("control", r"(b|br|nop|ret|prfm|c?cm[pn]|tst|bti|brk)$|b\.|[ct]bn?z|while|ptrue"),
    ("move", r"ld|st|f?mov|adr|[su]mov|[su]xt[bhw]$"),
    ("shuffle", r"dup|ins|ext$|zip|uzp|trn|tb[lx]|xtn|[su]xtl|[su]unpk"),
    ("fma", r"fn?m(add|sub|l[as]|ad|sb)|[sub]f?dot"),
    ("divide", r"[suf]div"),
    ("root", r"fsqrt"),
    ("convert", r"[fsu]cvt|frint"),
    ("compare", r"fc?cm|cm|fac"),
    ("extreme", r"[fsu](min|max)"),
    ("multiply", r"[fsup]?n?(mul|madd|msub|ml[as]|mneg)|crc32|aes|sha\d"),
    ("add", r"[fsu]?q?(add|sub|abd)|adc|sbc|neg|inc|dec"),
]
_READ_ONLY = re.compile(r"st|(f?c?cmpe?|c?cmn|tst|br|prfm|ptest)$|[ct]bn?z")
_ACCUMULATING = re.compile(r"[fsu]?n?ml[as]|movk|bf[ix]|ins|b(it|if|sl)$|\w+dot|[su]sra|inc|dec")
_SETS_FLAGS = re.compile(r"(f?c?cmpe?|c?cmn|tst|adds|subs|ands|bics|negs|adcs|sbcs|ptest)$|while")
_USES_FLAGS = re.compile(r"f?cs(el|et|inc|inv|neg)|cin[cv]|cneg|f?ccm|adc|sbc|b\.")


@lru_cache(maxsize=1 << 16)
def operation_of(text: str) -> Operation:
    text, _, named = text.partition("  # ")
    mnemonic, _, rest = text.partition(" ")
    if mnemonic == "bl" or mnemonic.startswith("blr"):
        callee = rest if mnemonic == "bl" else named
        return Operation(mnemonic, "call", writes=_CLOBBERED, callee=callee)
    kind: Kind = next((kind for kind, pattern in _KINDS if re.match(pattern, mnemonic)), "logic")
    flags = (FLAGS,) if _USES_FLAGS.match(mnemonic) else ()
    if mnemonic == "b" or mnemonic.startswith("b."):
        return Operation(mnemonic, kind, flags)
    if memory := re.search(r", \[(.*)\](!?)(?:, (\S+))?$", rest):
        return _access(mnemonic, kind, rest[: memory.start()], *memory.groups(""))
    registers, first = _registers(rest), rest.partition(",")[0]
    writes = () if _READ_ONLY.match(mnemonic) else _registers(first)
    is_merged = _ACCUMULATING.match(mnemonic) or "[" in first or "/m" in rest
    reads = registers if is_merged else registers[len(writes) :]
    writes += (FLAGS,) if _SETS_FLAGS.match(mnemonic) else ()
    step, operands = None, rest.split(", ")
    if len(registers) == 2 and not registers[0].startswith("v"):
        value = number(operands[-1]) if len(operands) == 3 else None
        if mnemonic in ("add", "adds", "sub", "subs") and value is not None:
            step = registers[0], registers[1], value if "add" in mnemonic else -value
        elif mnemonic in ("mov", "sxtw") and not registers[1].startswith("v"):
            step = registers[0], registers[1], 0
    is_float = mnemonic.startswith(("f", "scvt", "ucvt"))
    # `fadda` adds a vector's lanes one after the other.
    bits = 0 if mnemonic == "fadda" else _bits(rest)
    return Operation(
        mnemonic, kind, reads + flags, writes, None, False, False, is_float, bits, step
    )


def _access(mnemonic: str, kind: Kind, data: str, inside: str, mark: str, after: str) -> Operation:
    base, index = (*_registers(inside), "", "")[:2]
    registers, last = _registers(data), inside.split(", ")[-1]
    moved = tuple(r for r in registers if not r.startswith("p")) or registers
    letter = found[1] if (found := _REGISTER.search(data)) and found[1] else data[:1]
    narrow = re.fullmatch(r"(?:ld|st)u?rs?([bhw])", mnemonic)
    lane = re.search(r"\.([bhsd]) ?\}\[", data)
    size = _SIZES.get((narrow or lane or ["", letter])[1], 8) * max(len(moved), 1)
    shift = re.search(r"(?:lsl|xt[wx]) #(\d)", inside)
    address = Address(base, index, 1 << int(shift[1]) if shift else 1, number(last) or 0, size)
    is_store, is_load = mnemonic.startswith("st"), mnemonic.startswith("ld")
    if "v" in (base[:1], index[:1]):
        kind = "scatter" if is_store else "gather"
    reads, writes = (registers, ()) if is_store else (moved if lane else (), moved)
    step = None
    if mark or after:
        writes += (base,)
        distance = address.displacement if mark else number(after)
        step = None if distance is None else (base, base, distance)
    bits = 128 if letter == "q" else _bits(data)
    kind = "shuffle" if lane and is_load else kind
    return Operation(mnemonic, kind, reads, writes, address, is_load, is_store, False, bits, step)


def _registers(text: str) -> tuple[str, ...]:
    classes = {"": "sp", "x": "x", "w": "x", "p": "p"}
    return tuple(classes.get(letter, "v") + n for letter, n in _REGISTER.findall(text))


def _bits(text: str) -> int:
    """SVE's vectors count as the least that they may be."""
    if re.search(r"\bz\d|\.(16b|8h|4s|2d)\b", text):
        return 128
    return 64 if re.search(r"\.(8b|4h|2s)\b", text) else 0
