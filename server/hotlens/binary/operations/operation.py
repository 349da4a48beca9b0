"""One instruction, in terms that all architectures share."""

from typing import Literal, NamedTuple

#: Vector and floating-point registers are ``v0`` and so on; others go by their widest name.
FLAGS = "flags"
#: ``move`` also loads and stores. ``control`` jumps, compares integers or does nothing. What
#: ``opaque`` instructions read and write is not known.
Kind = Literal[
    "move", "shuffle", "logic", "add", "multiply", "fma", "extreme", "convert", "compare", "divide",
    "root", "gather", "scatter", "call", "control", "opaque",
]  # fmt: skip


class Address(NamedTuple):
    base: str
    index_register: str
    scale: int
    displacement: int
    size: int


class Operation(NamedTuple):
    mnemonic: str
    kind: Kind
    #: The registers whose values it uses, other than in its address.
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    address: Address | None = None
    is_load: bool = False
    is_store: bool = False
    is_float: bool = False
    #: The width of its vectors; 0 if it works on one value.
    bits: int = 0
    #: (register, source, constant), if it sets a register to another plus a constant.
    step: tuple[str, str, int] | None = None
    callee: str = ""

    @property
    def address_registers(self) -> tuple[str, ...]:
        return tuple(filter(None, self.address[:2])) if self.address else ()


def number(text: str) -> int | None:
    """Read an immediate, which x86 spells unsigned."""
    try:
        value = int(text.lstrip("#"), 0)
    except ValueError:
        return None
    return next((value - (1 << n) for n in (32, 64) if 0 < (1 << n) - value <= 1 << 24), value)
