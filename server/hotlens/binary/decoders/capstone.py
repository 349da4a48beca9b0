"""Every architecture but x86 through capstone, and x86 where iced-x86 is not installed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import capstone as cs

from hotlens.binary.decoders import Flow, Step
from hotlens.model.listings import Syntax


class Machine(NamedTuple):
    architecture: int
    mode: int
    width: int
    #: Matches an instruction's text, in a group that is named after its flow.
    flows: str
    #: Whether capstone prints targets as distances and not as addresses.
    is_relative: bool = False


_X86 = (
    r"(?:bnd |notrack |repz? )?(?:(?P<return>ret|ud2|int3)|(?P<call>call)"
    r"|(?P<jump>jmp)|(?P<branch>j|loop|xbegin))"
)
_AARCH64 = (
    r"(?P<return>e?ret|brk|udf)|(?P<call>bl |blr)|(?P<jump>b |br |bra)"
    r"|(?P<branch>bc?\.|[ct]bn?z)"
)
_ARM = (
    r"(?P<return>bx lr|pop\S* .*pc|udf)|(?P<call>blx? )|(?P<jump>b(?:x|\.w)? )"
    r"|(?P<branch>cbn?z|b(?:eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)\b)"
)
_RISCV = (
    r"(?:c\.)?(?:(?P<return>ret|jr ra$|ebreak|unimp)|(?P<call>jal)|(?P<jump>jr? )"
    r"|(?P<branch>b(?:eq|ne|lt|ge|gt|le)))"
)
_POWER = r"(?P<return>blr |trap)|(?P<call>bl |bctrl)|(?P<jump>b |bctr )|(?P<branch>b\S* .*0x)"
_Z = r"(?P<return>br %r14)|(?P<call>bra?sl? |basr)|(?P<jump>jg? |br )|(?P<branch>j|brct|c\w*[ri]j)"
_BIG = cs.CS_MODE_BIG_ENDIAN
MACHINES = {
    "x86-64": Machine(cs.CS_ARCH_X86, cs.CS_MODE_64, 0, _X86),
    "x86": Machine(cs.CS_ARCH_X86, cs.CS_MODE_32, 0, _X86),
    "aarch64": Machine(cs.CS_ARCH_ARM64, cs.CS_MODE_ARM, 4, _AARCH64),
    "arm": Machine(cs.CS_ARCH_ARM, cs.CS_MODE_ARM, 4, _ARM),
    "thumb": Machine(cs.CS_ARCH_ARM, cs.CS_MODE_THUMB, 0, _ARM),
    "riscv64": Machine(cs.CS_ARCH_RISCV, cs.CS_MODE_RISCV64 | cs.CS_MODE_RISCVC, 0, _RISCV, True),
    "riscv32": Machine(cs.CS_ARCH_RISCV, cs.CS_MODE_RISCV32 | cs.CS_MODE_RISCVC, 0, _RISCV, True),
    "ppc": Machine(cs.CS_ARCH_PPC, cs.CS_MODE_32 | _BIG, 4, _POWER),
    "ppc64": Machine(cs.CS_ARCH_PPC, cs.CS_MODE_64 | _BIG, 4, _POWER),
    "ppc64le": Machine(cs.CS_ARCH_PPC, cs.CS_MODE_64, 4, _POWER),
    "s390x": Machine(cs.CS_ARCH_SYSZ, _BIG, 0, _Z),
}
_TARGET = re.compile(r" #?(-?(?:0x[0-9a-f]+|\d))$")
_RIP_RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
#: Keeps targets before the code from wrapping around.
_BASE = 1 << 31
_LONGEST_INSTRUCTION = 16
_BATCH = 32


class CapstoneDecoder:
    def __init__(self, machine: Machine, data: bytes) -> None:
        self.width = machine.width
        self._machine = machine
        self._flows = re.compile(machine.flows)
        self._data = data

    def steps(self, offset: int) -> Iterator[Step]:
        # capstone decodes all that it is given at once, and most paths are short.
        while batch := self._decode(offset, _BATCH):
            for _, length, mnemonic, operands in batch:
                yield self._step(offset, length, f"{mnemonic} {operands}")
                offset += length

    def transfers(self) -> list[tuple[int, Step]] | None:
        found, offset = [], 0
        for step in self.steps(0):
            if step[1] not in ("next", "return"):
                found.append((offset, step))
            offset += step[0]
        return None if offset < len(self._data) else found

    def outline(self) -> None:
        return None

    def spell(self, offset: int, syntax: Syntax) -> tuple[str, str]:
        for _, _, mnemonic, operands in self._decode(offset, 1):
            name = mnemonic.split()[-1]
            if self._machine.architecture == cs.CS_ARCH_X86:
                ((_, _, mnemonic, operands),) = self._decode(offset, 1, syntax)
                operands = re.sub(r"(?<=[,+-]) | (?=[+-])", "", operands)
            return name, f"{mnemonic} {operands}".strip()
        return "(bad)", "(bad)"

    def reference(self, offset: int) -> int | None:
        for _, length, mnemonic, operands in self._decode(offset, 1):
            if found := _RIP_RELATIVE.search(operands):
                return offset + int(length) + int("".join(found.groups("0")), 0)
            if mnemonic == "adr" and (found := _TARGET.search(operands)):
                return int(found[1], 0) - _BASE
        return None

    def _decode(
        self, offset: int, count: int, syntax: Syntax = "intel"
    ) -> list[tuple[int, int, str, str]]:
        piece = self._data[offset : offset + count * _LONGEST_INSTRUCTION]
        engine = _engine(self._machine, syntax)
        return list(engine.disasm_lite(piece, _BASE + offset, count)) if piece else []

    def _step(self, offset: int, length: int, text: str) -> Step:
        found = self._flows.match(text)
        flow: Flow = found.lastgroup if found else "next"  # type: ignore[assignment]
        if flow in ("next", "return"):
            return length, flow, None
        if "jalr" not in text and "jr " not in text and (target := _TARGET.search(text)):
            return (
                length,
                flow,
                int(target[1], 0) + (offset if self._machine.is_relative else -_BASE),
            )
        return length, "indirect" if flow == "jump" else flow, None


@cache
def _engine(machine: Machine, syntax: Syntax) -> Any:
    engine = cs.Cs(machine.architecture, machine.mode)
    if syntax == "att":
        engine.syntax = cs.CS_OPT_SYNTAX_ATT
    return engine
