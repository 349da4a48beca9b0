"""Making room for a jump at the start of a function, by moving its first instructions."""

import struct
from collections.abc import Sequence

from iced_x86 import BlockEncoder, Code, Decoder, FlowControl, Instruction, Mnemonic

from hotlens.model.problems import HotlensError

JUMP_BYTES = 5
_BRANCHES = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_PADDING = (Mnemonic.NOP, Mnemonic.INT3)


def jump(source: int, target: int) -> bytes:
    return struct.pack("<Bi", 0xE9, target - source - JUMP_BYTES)


def decoded(data: bytes, address: int) -> list[Instruction]:
    return list(Decoder(64, data, ip=address))


def covering(instructions: Sequence[Instruction], size: int) -> list[Instruction]:
    """Return the instructions that start within the first bytes."""
    return [each for each in instructions if each.ip < instructions[0].ip + size]


def displaced(data: bytes, address: int, size: int) -> list[Instruction] | None:
    """Return what must move for a jump to fit, or None if no jump is safe.

    ``data`` is the function's ``size`` bytes and a few more, which may be padding.
    """
    body = decoded(data[:size], address)
    head = covering(decoded(data, address), JUMP_BYTES)
    if not body or any(each.is_invalid for each in body):
        return None
    if any(each.mnemonic not in _PADDING or not each.ip % 16 for each in head[len(body) :]):
        return None
    branches = [each for each in body if each.flow_control in _BRANCHES]
    is_closed = all(address <= each.near_branch_target < address + size for each in branches) and (
        not any(each.flow_control in (*_CALLS, FlowControl.INDIRECT_BRANCH) for each in body)
    )
    targets = [each.near_branch_target - address for each in branches]
    if is_closed and any(target < JUMP_BYTES for target in targets):
        return body  # A loop starts under the jump. Nothing can lead back here, so all of it moves.
    if any(0 < target < JUMP_BYTES for target in targets):
        return None
    if any(each.flow_control in _CALLS and not each.is_call_near for each in head):
        return None
    return head


def moved(instructions: Sequence[Instruction], address: int) -> bytes:
    """Encode instructions for another address, followed by a jump to what came after them."""
    *others, last = instructions
    encoder = BlockEncoder(64)
    encoder.add_many(others if last.is_call_near else list(instructions))
    try:
        code = encoder.encode(address)
    except ValueError as error:
        raise HotlensError(f"the function's first instructions cannot be moved ({error})") from None
    if last.code == Code.CALL_REL32_64:
        # The callee must see the original return address, which unwinders have tables for.
        code += b"\xff\x35" + struct.pack("<i", JUMP_BYTES)  # push [rip+5]
        code += jump(address + len(code), last.near_branch_target)
        return code + struct.pack("<Q", last.next_ip)
    return code + jump(address + len(code), last.next_ip)
