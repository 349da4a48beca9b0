"""x86 through iced-x86, which knows AVX-512, AMX, FP16 and BF16."""

from collections.abc import Iterator
from functools import cache

from iced_x86 import (
    Decoder,
    FlowControl,
    FormatMnemonicOptions,
    Formatter,
    FormatterSyntax,
    Instruction,
    MemorySizeOptions,
    Mnemonic,
    OpKind,
)

from hotlens.binary.decoders import Flow, Step
from hotlens.model.listings import Syntax

_FLOWS: dict[int, Flow] = {
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.INDIRECT_BRANCH: "indirect",
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.XBEGIN_XABORT_XEND: "branch",
    FlowControl.CALL: "call",
    FlowControl.INDIRECT_CALL: "call",
    FlowControl.RETURN: "return",
    FlowControl.EXCEPTION: "return",
}
_INDIRECT = (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)
_NEAR = (OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64)


class IcedDecoder:
    width = 0

    def __init__(self, bits: int, data: bytes) -> None:
        self._decoder = Decoder(bits, data)
        self._sign, self._size = 1 << bits - 1, len(data)

    def steps(self, offset: int) -> Iterator[Step]:
        decoder, plain = self._decoder, FlowControl.NEXT
        decoder.position = decoder.ip = offset
        for instruction in decoder:
            if instruction.flow_control == plain:
                yield instruction.len, "next", None
            elif instruction.is_invalid:
                return
            else:
                yield self._transfer(instruction)

    def transfers(self) -> list[tuple[int, Step]] | None:
        self._decoder.position = self._decoder.ip = 0
        plain = FlowControl.NEXT
        others = [each for each in self._decoder if each.flow_control != plain]
        if any(each.is_invalid for each in others):
            return None
        steps = ((each.ip, self._transfer(each)) for each in others)
        return [found for found in steps if found[1][1] not in ("next", "return")]

    def outline(self) -> tuple[list[int], set[int]] | None:
        self._decoder.position = self._decoder.ip = 0
        instructions, named, plain = list(self._decoder), set(), FlowControl.NEXT
        for each in [each for each in instructions if each.flow_control != plain]:
            if target := each.near_branch_target:
                named.add(target)
            elif each.is_invalid:
                return None
            elif each.is_ip_rel_memory_operand and each.flow_control in _INDIRECT:
                named.add(each.ip_rel_memory_address)
        outside = {self._signed(offset) for offset in named if offset >= self._size}
        return list(map(len, instructions)), outside

    def spell(self, offset: int, syntax: Syntax) -> tuple[str, str]:
        instruction = self._at(offset)
        mnemonic = _formatter("intel").format_mnemonic(
            instruction, FormatMnemonicOptions.NO_PREFIXES
        )
        return mnemonic, _formatter(syntax).format(instruction)

    def reference(self, offset: int) -> int | None:
        instruction = self._at(offset)
        if instruction.is_ip_rel_memory_operand:
            return self._signed(instruction.ip_rel_memory_address)
        return None

    def _transfer(self, instruction: Instruction) -> Step:
        flow = _FLOWS.get(instruction.flow_control, "next")
        if instruction.op0_kind in _NEAR:
            return instruction.len, flow, self._signed(instruction.near_branch_target)
        if instruction.mnemonic == Mnemonic.INT3:
            return instruction.len, "return", None
        return instruction.len, "next" if flow == "branch" else flow, None

    def _at(self, offset: int) -> Instruction:
        self._decoder.position = self._decoder.ip = offset
        return self._decoder.decode()

    def _signed(self, offset: int) -> int:
        return (offset ^ self._sign) - self._sign


@cache
def _formatter(syntax: Syntax) -> Formatter:
    """Spell as objdump does, in lower case."""
    formatter = Formatter(FormatterSyntax.INTEL if syntax == "intel" else FormatterSyntax.GAS)
    formatter.hex_prefix, formatter.hex_suffix = "0x", ""
    formatter.uppercase_hex = formatter.small_hex_numbers_in_decimal = False
    formatter.show_branch_size = formatter.branch_leading_zeros = False
    formatter.rip_relative_addresses = True
    if syntax == "intel":
        formatter.memory_size_options = MemorySizeOptions.ALWAYS
    return formatter
