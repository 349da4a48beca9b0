"""Finding the instructions among a function's or a kernel's bytes."""

from bisect import bisect_right
from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from hotlens.binary.decoders import Decoder
from hotlens.binary.jump_tables import JumpTable, table_at_address, table_at_offset
from hotlens.model.code import Code

#: How many bytes before an indirect jump its table's address is looked for.
_TABLE_REACH = 256


def sweep(code: Code, decoder: Decoder, entries: Iterable[int]) -> None:
    """Decode from start to end. After an unknown instruction, resume at a known start."""
    offsets, lengths, undecoded = [], [], []
    starts = list(entries)
    heapify(starts)
    offset, size = 0, len(code.data)
    while True:
        for length, _, target in decoder.steps(offset):
            offsets.append(offset)
            lengths.append(length)
            offset += length
            if target is not None and offset < target < size:
                heappush(starts, target)
        if offset >= size:
            break
        while starts and starts[0] <= offset:
            heappop(starts)
        resume = min(
            size, offset + decoder.width if decoder.width else starts[0] if starts else size
        )
        undecoded.append((offset, resume - offset))
        offset = resume
    code.offsets, code.lengths, code.undecoded = offsets, lengths, undecoded


def follow(code: Code, decoder: Decoder, entries: Iterable[int]) -> None:
    """Decode what control flow reaches from offset 0, then from the entries that it missed."""
    paths = _Paths(code, decoder)
    paths.follow(0)
    for entry in sorted(entries):
        if 0 <= entry < len(code.data) and not paths.taken[entry]:
            paths.follow(entry - entry % (decoder.width or 1))
    code.offsets = sorted(paths.lengths)
    code.lengths = [paths.lengths[offset] for offset in code.offsets]
    code.undecoded = []
    if paths.unknown:
        starts = sorted({*code.offsets, *paths.unknown, len(code.data)})
        for offset in sorted(paths.unknown):
            if code.instruction_at(offset) is None:
                size = starts[bisect_right(starts, offset)] - offset
                code.undecoded.append((offset, min(size, decoder.width or size)))


class _Paths:
    def __init__(self, code: Code, decoder: Decoder) -> None:
        self._code = code
        self._decoder = decoder
        #: Per byte, whether it belongs to an instruction.
        self.taken = bytearray(len(code.data))
        self.lengths: dict[int, int] = {}
        self.unknown: set[int] = set()
        self._pending: list[int] = []
        self._indirect_jumps: list[int] = []
        self._tables: set[int] = set()

    def follow(self, entry: int) -> None:
        pending, taken = self._pending, self.taken
        pending.append(entry)
        while pending or self._indirect_jumps:
            if pending:
                offset = pending.pop()
                if 0 <= offset < len(taken) and not taken[offset] and offset not in self.unknown:
                    self._run(offset)
            elif table := self._table_of(self._indirect_jumps.pop()):
                self._tables.add(table.offset)
                pending += table.targets

    def _run(self, offset: int) -> None:
        taken, lengths = self.taken, self.lengths
        start = offset
        # Looking a bounded way ahead keeps many short paths in a large kernel linear.
        limit = start
        for length, flow, target in self._decoder.steps(offset):
            end = offset + length
            if end > limit:
                found = taken.find(1, offset, end + 512)
                limit = end + 512 if found < 0 else found
                if end > limit:
                    if limit > offset:  # It would overlap an instruction, but it is no data.
                        self.unknown.add(offset)
                    break
            lengths[offset] = length
            offset = end
            if flow != "next":
                if target is not None:
                    self._pending.append(target)
                if flow == "indirect":
                    self._indirect_jumps.append(end - length)
                if flow not in ("branch", "call"):
                    break
        else:
            if offset < len(taken) and not taken[offset]:
                self.unknown.add(offset)
                if self._decoder.width:
                    self._pending.append(offset + self._decoder.width)
        taken[start:offset] = b"\1" * (offset - start)

    def _table_of(self, jump: int) -> JumpTable | None:
        """Find the table whose address was taken last before an indirect jump."""
        data, address = self._code.data, self._code.address
        for offset in range(jump, max(jump - _TABLE_REACH, -1), -1):
            if offset not in self.lengths:
                continue
            if (reference := self._decoder.reference(offset)) is not None:
                if reference in self._tables:
                    return None
                table = table_at_offset(data, reference, address)
            elif constant := _moved_constant(data[offset : offset + self.lengths[offset]]):
                table = table_at_address(data, constant, address)
            else:
                continue
            if table:
                return table
        return None


def _moved_constant(instruction: bytes) -> int:
    """Return the constant of x86's ``mov reg, imm32`` or ``mov reg, imm64``; else 0."""
    opcode = {5: 0, 6: 1, 10: 1}.get(len(instruction))
    if opcode is None or instruction[opcode] & 0xF8 != 0xB8:
        return 0
    return int.from_bytes(instruction[opcode + 1 :], "little")
