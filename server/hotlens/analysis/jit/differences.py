"""Aligning the instructions of two kernels, whatever addresses they were loaded at."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from hotlens.model.code_changes import CodeChange, CodeComparison
from hotlens.model.listings import Instruction, Listing

_NUMBER = r"0x[0-9a-fA-F]+"
#: Operands that count from the instruction or leave the kernel, and so move with it.
_RELATIVE = re.compile(rf"(?<=rip)[-+]{_NUMBER}|-?{_NUMBER}(?=\(%rip)|\.[-+]{_NUMBER}")
_TRANSFER = re.compile(rf"^((?:call|j|b|adr)\S* .*?)#?{_NUMBER}$")
#: Where Linux puts a 64-bit process's executable, heap and mappings.
_ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000)
#: Aligning may take time in the square of the length.
_MOST_EXACT = 3000


def compare_code(before: Listing, after: Listing) -> CodeComparison:
    old, new = before.instructions, after.instructions
    pairs = dict(_aligned([_key(each) for each in old], [_key(each) for each in new]))
    moved = {old[a].offset: new[b].offset for a, b in pairs.items()}
    reached = set(moved.values())
    # A jump has changed if it leads to another of the instructions that both versions have.
    same = [
        (a, b)
        for a, b in pairs.items()
        if old[a].target not in moved
        or new[b].target not in reached
        or moved[old[a].target or 0] == new[b].target
    ]
    changes = [
        CodeChange(old[a + 1 : next_a], new[b + 1 : next_b])
        for (a, b), (next_a, next_b) in zip(
            [(-1, -1), *same], [*same, (len(old), len(new))], strict=True
        )
        if (next_a, next_b) != (a + 1, b + 1)
    ]
    return CodeComparison(before, after, changes, len(same))


def _key(instruction: Instruction) -> str:
    text = _RELATIVE.sub("", instruction.text)
    if instruction.target is not None:
        return text.rpartition(" ")[0].removesuffix(" short")
    text = re.sub(_NUMBER, lambda n: "ADDRESS" if int(n[0], 16) in _ADDRESSES else n[0], text)
    return _TRANSFER.sub(r"\1ADDRESS", text) if "," not in text or text[:3] == "adr" else text


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the indexes of equal instructions, ascending."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, *middles, autojunk=max(map(len, middles)) > _MOST_EXACT)
    blocks = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks()]
    for a, b, size in [(0, 0, head), *blocks, (len(old) - tail, len(new) - tail, tail)]:
        yield from zip(range(a, a + size), range(b, b + size), strict=True)
