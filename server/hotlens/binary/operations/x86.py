"""x86-64 instructions, from Intel's syntax."""

import re
from functools import lru_cache

from hotlens.binary.operations.operation import FLAGS, Address, Kind, Operation, number

_REGISTERS = {
    **{f: f"r{x}x" for x in "abcd" for f in (f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h")},
    **{f: f"r{x}" for x in ("si", "di", "bp", "sp") for f in (f"r{x}", f"e{x}", x, f"{x}l")},
    **{f"r{n}{end}": f"r{n}" for n in range(8, 32) for end in ("", "d", "w", "b", "l")},
    **{f"{x}mm{n}": f"v{n}" for x in "xyz" for n in range(32)},
    **{f"{x}{n}": f"{x}{n}" for x in ("k", "tmm") for n in range(8)},
}
_SIZES = {
    "byte": 1,
    "word": 2,
    "dword": 4,
    "qword": 8,
    "tbyte": 10,
    "xmmword": 16,
    "ymmword": 32,
    "zmmword": 64,
}
_CLOBBERED = (*"rax rcx rdx rsi rdi r8 r9 r10 r11".split(), *(f"v{n}" for n in range(32)), FLAGS)
_PREFIXES = re.compile(r"^(?:(?:bnd|notrack|data16|cs|ds|\{\w+\}) )+")
#: The first match decides. Mnemonics come without the ``v`` of AVX.
_KINDS: list[tuple[Kind, str]] = [
    ("fma", r"fn?m(add|sub)|pdp|dpbf|tdp"),
    ("divide", r"i?div|fi?div"),
    ("root", r"f?sqrt"),
    ("opaque", r"f|lock|rep|(cmp)?xchg|xadd|syscall|cpuid|rdtsc|pause|.fence|stos|lods|scas"),
    ("gather", r"p?gather"),
    ("scatter", r"p?scatter"),
    ("control", r"j|loop|nop|endbr|prefetch|zero|ret|ud|int3|(cmp|test|bt)$"),
    ("shuffle", r"p?(shuf|unpck|perm|ins|ext[r]|align|blend|broadcast)|pack|ps[lr]ldq"),
    ("shuffle", r"mov([hl]+p|s[hl]dup|ddup)|pmov[sz]x"),
    ("move", r"k?mov(?!msk)|p?maskmov|lddqu|push|pop$|cdqe|cwde|cbw|tile"),
    ("convert", r"cvt|round|rndscale"),
    ("compare", r"u?comi|p?cmp|ptest"),
    ("extreme", r"p?(min|max)"),
    ("multiply", r"[ip]?mul|pmadd|pclmul|rcp|rsqrt|crc32|aes|sha\d"),
    ("add", r"p?h?(add|sub)|adc|sbb|inc|dec|neg|lea|psad|pavg|pabs"),
]
_FLOAT = re.compile(r"(?!p(?!erm))\w+?(?P<form>[sp])[sdh]$|cvtt?(?:\w+2)?(?P<converted>[sp])[sdh]")
#: These do not read their first operand.
_WRITE_ONLY = re.compile(
    r"mov(?![hl]+p)|lea|set|cvt|pop|[lt]zcnt|bs[fr]|pmov|pshuf[dlh]|sqrt|round|rcp|rsqrt|pabs"
    r"|p?extr|lddqu|bls|bzhi|bextr|pdep|pext|andn$|(sh[lr]|sar|ror)x|k"
)
_ACCUMULATING = re.compile(r"v(fn?m|pdp|dpbf|pternlog|perm[it]2)|tdp")
_READ_ONLY = re.compile(r"(cmp|test|bt|push|v?u?comis.|v?ptest|v?testp.|k(or)?test.)$|j|prefetch")
_SETS_FLAGS = re.compile(
    r"(add|sub|adc|sbb|inc|dec|neg|andn?|x?or|sh[lr]d?|sa[lr]|ro[lr]|i?mul|cmp|test|bt.?|bs[fr]"
    r"|[lt]zcnt|popcnt|bls\w+|bzhi|bextr|v?u?comis.|v?ptest|v?testp.|k(or)?test.)$"
)
_ZEROING = re.compile(r"v?(p?xor|psub|pcmp(eq|gt))|sub$|kxn?or")


@lru_cache(maxsize=1 << 16)
def operation_of(text: str) -> Operation:
    text, _, named = _PREFIXES.sub("", text).partition("  # ")
    mnemonic, _, rest = text.partition(" ")
    if mnemonic == "call":
        callee = named or ("" if " ptr " in rest or rest in _REGISTERS else rest)
        return Operation(mnemonic, "call", writes=_CLOBBERED, callee=callee)
    plain = mnemonic.removeprefix("v")
    kind: Kind = next((kind for kind, pattern in _KINDS if re.match(pattern, plain)), "logic")
    if "nop" in text or text == "xchg ax,ax":
        return Operation("nop", "control")
    if mnemonic.startswith("j"):
        return Operation(mnemonic, kind, () if mnemonic == "jmp" else (FLAGS,))
    operands = [re.sub(r"\{.*", "", operand) for operand in rest.split(",") if operand]
    memory = next((at for at, operand in enumerate(operands) if "[" in operand), None)
    address = None if memory is None else _address(operands[memory], named)
    reads, writes, uses_first = _registers(mnemonic, operands, rest)
    step = _step(mnemonic, operands, address)
    if mnemonic == "lea" and address:
        return Operation(
            mnemonic, kind, tuple(filter(_REGISTERS.get, address[:2])), writes, step=step
        )
    is_store = memory == 0 and not _READ_ONLY.match(mnemonic) and kind != "divide"
    is_store = is_store and not (mnemonic in ("mul", "imul") or re.match("f(?!i?st)", mnemonic))
    is_load = memory is not None and (uses_first or not is_store) and "prefetch" not in mnemonic
    form = _FLOAT.match(plain) if "mm" in rest else None
    bits = max((_SIZES[f"{x}mmword"] * 8 for x in re.findall("([xyz])mm", rest)), default=0)
    if (re.search(r"s[sdh](2|$)|2s[sdh]$", plain) and form) or re.fullmatch("mov[dq]", plain):
        bits = 0
    is_float = bool(form) or mnemonic.startswith("f")
    bits = 512 if "tmm" in rest else bits
    return Operation(
        mnemonic, kind, reads, writes, address, is_load, is_store, is_float, bits, step
    )


def _registers(
    mnemonic: str, operands: list[str], text: str
) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    """Return those read, those written, and whether the first operand is read."""
    first, *others = [_REGISTERS.get(operand, "") for operand in operands] or [""]
    masks = re.findall(r"\{(k\d)\}", text)
    flags = (FLAGS,) if _SETS_FLAGS.match(mnemonic) else ()
    if mnemonic in ("div", "idiv", "mul", "imul") and not others:
        wide = ("rdx",) if "div" in mnemonic else ()
        return (*filter(None, [first]), "rax", *wide), ("rax", "rdx", *flags), True
    if mnemonic in ("cdq", "cqo", "cwd", "cdqe", "cwde", "cbw"):
        return ("rax",), ("rdx" if mnemonic in ("cdq", "cqo", "cwd") else "rax",), False
    if _READ_ONLY.match(mnemonic):
        return tuple(filter(None, [first, *others, *masks])), flags, True
    if mnemonic == "mulx":
        return ("rdx", *filter(None, others[1:])), (first, others[0]), False
    if mnemonic.startswith(("v", "t")) and mnemonic != "tzcnt":
        is_merged = bool(masks and first.startswith("v")) and "{z}" not in text
        is_merged = is_merged and "gather" not in mnemonic
        uses_first = is_merged or bool(_ACCUMULATING.match(mnemonic))
    else:
        uses_first = not (_WRITE_ONLY.match(mnemonic) or (mnemonic == "imul" and len(others) == 2))
    sources = [*[first] * uses_first, *others]
    if re.match(r"v(cvt|sqrt|round|rcp|rsqrt)\w*s[sd]$", mnemonic) and len(others) > 1:
        sources = others[1:]  # The first only fills the unused lanes.
    is_same = len(operands) > 1 and operands[-1] == operands[-2]
    if is_same and (_ZEROING.match(mnemonic) or mnemonic == "sbb"):
        sources = []
    sources += [FLAGS] if re.match("cmov|set|adc|sbb", mnemonic) else []
    return tuple(filter(None, [*sources, *masks])), (*filter(None, [first]), *flags), uses_first


def _address(operand: str, named: str) -> Address:
    base, index, scale, displacement = "", "", 1, 0
    for sign, term in re.findall(r"([+-]?)([\w*]+)", operand.partition("[")[2]):
        name, _, factor = term.partition("*")
        if name == "rip":  # Its displacement counts from the instruction, so it equals no other.
            base = f"rip {named or operand}"
        elif name not in _REGISTERS:
            displacement += number(sign + name) or 0
        elif factor or base or "mm" in name:
            index, scale = _REGISTERS[name], int(factor or 1)
        else:
            base = _REGISTERS[name]
    return Address(base, index, scale, displacement, _SIZES.get(operand.partition(" ")[0], 8))


def _step(mnemonic: str, operands: list[str], to: Address | None) -> tuple[str, str, int] | None:
    if not (operands and (register := _REGISTERS.get(operands[0]))):
        return None
    if mnemonic in ("inc", "dec"):
        return register, register, 1 if mnemonic == "inc" else -1
    if mnemonic in ("add", "sub") and (value := number(operands[-1])) is not None:
        return register, register, value if mnemonic == "add" else -value
    if mnemonic in ("mov", "movsxd") and operands[-1] in _REGISTERS:
        return register, _REGISTERS[operands[-1]], 0
    if mnemonic == "lea" and to and to.base in _REGISTERS and not to.index_register:
        return register, to.base, to.displacement
    return None
