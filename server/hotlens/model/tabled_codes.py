"""Codes as the store and the cache keep them: with their stacks taken out into one table."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hotlens.model import limits
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.stack_table import LINE_BITS, StackTable, TabledStacks, one_table

#: What a frame takes while stacks are expanded.
_FRAME_BYTES = 32


class TabledCodes(Struct):
    table: StackTable
    #: Per code, the keys of its stacks; none for a code that has them itself.
    keys: Ragged

    def give_back(self, codes: Sequence[Code]) -> None:
        starts = self.keys.starts.tolist()
        for code, start, end in zip(codes, starts, starts[1:], strict=False):
            if start < end:
                code.stacks = TabledStacks(self.table, self.keys.items[start:end])

    def check(self, codes: Sequence[Code], most_bytes: int) -> None:
        """Raise ``ValueError`` unless every key leads to a stack, and those are of a sane size."""
        table, starts, keys = self.table, self.keys.starts, self.keys.items
        size = table.caller.size
        small = table.file, table.function, table.function_line
        if not (
            all(c.shape == (size,) and c.dtype == np.int32 and (c >= 0).all() for c in small)
            and all(c.ndim == 1 and c.dtype == np.int64 for c in (table.caller, starts, keys))
            and all((column < len(table.texts)).all() for column in small[:2])
            and ((table.caller >= -1) & (table.caller >> LINE_BITS < np.arange(size))).all()
            and ((keys >= 0) & (keys >> LINE_BITS < size)).all()
            and len(starts) == len(codes) + 1
            and (starts[0], starts[-1]) == (0, len(keys))
            and (starts[:-1] <= starts[1:]).all()
        ):
            raise ValueError("its table of lines does not fit its code")
        for _ in range(limits.NESTING + 1):
            most_bytes -= _FRAME_BYTES * len(keys)
            keys = table.caller[keys >> LINE_BITS]
            if not len(keys := keys[keys >= 0]):
                break
        if len(keys) or most_bytes < 0:
            raise ValueError("its table of lines unpacks to more than the limit")


def take_stacks(codes: Sequence[Code]) -> tuple[list[Code], TabledCodes | None]:
    """Return copies of the codes without those stacks that are columns, and these."""
    taken = {
        i: code.stacks for i, code in enumerate(codes) if isinstance(code.stacks, TabledStacks)
    }
    if not taken:
        return list(codes), None
    table, keys = one_table(list(taken.values()))
    lengths = np.zeros(len(codes), np.int64)
    lengths[list(taken)] = keys.lengths()
    bare = [replace(code, stacks=[]) if i in taken else code for i, code in enumerate(codes)]
    return bare, TabledCodes(table, Ragged.from_lengths(lengths, keys.items))
