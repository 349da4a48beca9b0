"""The DWARF expressions that call-frame rules use: PLT stubs, signal frames, realigned stacks."""

import operator
from collections.abc import Callable, Mapping

from hotlens.binary.dwarf.encoding import sleb, uleb

_MASK = (1 << 64) - 1
_DEREF, _CONST1U, _CONSTU, _CONSTS, _DUP, _DROP, _OVER, _SWAP = 6, 8, 16, 17, 18, 19, 20, 22
_PLUS_UCONST, _LIT0, _BREG0, _BREGX, _NOP = 0x23, 0x30, 0x70, 0x92, 0x96
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x25: operator.rshift,
    0x27: operator.xor,
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


def evaluate(
    expression: bytes,
    registers: Mapping[int, int],
    read_word: Callable[[int], int | None],
    *pushed: int,
) -> int | None:
    """Return the value; None if it needs a register, memory or an operation that is unknown."""
    stack, position = list(pushed), 0
    try:
        while position < len(expression):
            opcode = expression[position]
            position += 1
            if _LIT0 <= opcode < _LIT0 + 32:
                stack.append(opcode - _LIT0)
            elif _BREG0 <= opcode < _BREG0 + 32 or opcode == _BREGX:
                is_numbered = opcode != _BREGX
                register, position = (
                    (opcode - _BREG0, position) if is_numbered else uleb(expression, position)
                )
                offset, position = sleb(expression, position)
                stack.append(registers[register] + offset & _MASK)
            elif opcode in _BINARY:
                stack[-2:] = [_BINARY[opcode](stack[-2], stack[-1]) & _MASK]
            elif opcode == _DEREF and (word := read_word(stack.pop())) is not None:
                stack.append(word)
            elif _CONST1U <= opcode <= _CONSTS:
                value, position = _constant(opcode, expression, position)
                stack.append(value & _MASK)
            elif opcode == _PLUS_UCONST:
                value, position = uleb(expression, position)
                stack[-1] += value
            elif opcode in (_DUP, _OVER):
                stack.append(stack[-1 if opcode == _DUP else -2])
            elif opcode == _DROP:
                stack.pop()
            elif opcode == _SWAP:
                stack[-2:] = stack[-1], stack[-2]
            elif opcode != _NOP:
                return None
        return stack[-1]
    except (LookupError, ValueError):
        return None


def _constant(opcode: int, expression: bytes, position: int) -> tuple[int, int]:
    if opcode >= _CONSTU:
        return (uleb if opcode == _CONSTU else sleb)(expression, position)
    end = position + (1 << (opcode - _CONST1U) // 2)
    return int.from_bytes(expression[position:end], "little", signed=bool(opcode & 1)), end
