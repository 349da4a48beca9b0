"""How two versions of a kernel differ."""

from msgspec import Struct

from hotlens.model.listings import Instruction, Listing


class CodeChange(Struct):
    """Instructions that were replaced by others. Either side may be empty."""

    before: list[Instruction]
    after: list[Instruction]


class CodeComparison(Struct):
    before: Listing
    after: Listing
    changes: list[CodeChange]
    #: How many instructions are the same in both.
    same: int
