"""The basic blocks of a listing, and the ways into and out of its code."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from hotlens.model.answers import Values
from hotlens.model.listings import Instruction, Listing

#: ``indirect`` is a jump through a register: a tail call or a switch, which cannot be told apart.
Exit = Literal["return", "tail call", "indirect"]

_TRAPS = ("ud", "int3", "hlt", "brk", "ebreak")


@dataclass(frozen=True)
class Block:
    """Instructions that run one after the other. A call does not end a block."""

    instructions: list[Instruction]
    #: The offsets of the blocks that may run next.
    successors: list[int]
    #: Parallel to the listing's metrics.
    values: Values
    #: How its last instruction may leave the function.
    exit: Exit | None

    @property
    def offset(self) -> int:
        return self.instructions[0].offset

    @property
    def end(self) -> int:
        return _end(self.instructions[-1])


def basic_blocks(listing: Listing) -> list[Block]:
    """Return the blocks in order; none for an excerpt, or for code whose jumps are not known."""
    instructions = listing.instructions
    if listing.is_excerpt or all(instruction.flow == "next" for instruction in instructions):
        return []
    targets = {instruction.target for instruction in instructions}
    starts = [
        index
        for index, (before, instruction) in enumerate(pairwise(instructions), 1)
        if before.flow not in ("next", "call")
        or instruction.offset in targets
        or instruction.offset != _end(before)
    ]
    runs = [instructions[start:end] for start, end in pairwise([0, *starts, len(instructions)])]
    offsets = {run[0].offset for run in runs}
    blocks = []
    for run in runs:
        last = run[-1]
        following = dict.fromkeys([_end(last) if last.falls_through else None, last.target])
        values = tuple(map(sum, zip(*(instruction.values for instruction in run), strict=True)))
        successors = [offset for offset in following if offset is not None and offset in offsets]
        blocks.append(Block(run, successors, values, _exit(last)))
    # Padding between blocks never runs.
    reached = {0} | {offset for block in blocks for offset in block.successors}
    return [b for b in blocks if b.offset in reached or any(b.values) or not _is_padding(b)]


def _end(instruction: Instruction) -> int:
    return instruction.offset + instruction.length


def _exit(last: Instruction) -> Exit | None:
    if last.flow == "return":
        return None if last.text.startswith(_TRAPS) else "return"
    if last.flow == "indirect":
        return "tail call" if "#" in last.text else "indirect"  # It names the slot's function.
    is_leaving = last.flow in ("jump", "branch") and last.target is None
    return "tail call" if is_leaving and ".cold" not in last.text else None


def _is_padding(block: Block) -> bool:
    texts = (instruction.text.replace(" ", "") for instruction in block.instructions)
    return all("nop" in text or text in ("xchgax,ax", "xchg%ax,%ax", "int3") for text in texts)
