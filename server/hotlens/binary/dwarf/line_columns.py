"""A whole line program run at once, in C or with numpy, and the row that holds each address."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hotlens.binary.dwarf import compiled
from hotlens.binary.dwarf.line_table import END_SEQUENCE, SET_ADDRESS, SET_DISCRIMINATOR, LineTable

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
#: How many operands the standard gives each of its opcodes.
_OPERANDS = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
#: Per opcode, whether it can change a row. Columns and flags do not.
_MATTERS = bytes(opcode not in (5, 6, 7) for opcode in range(256))
_LONGEST_NUMBER = 9
#: Real programs fall into step within a few instructions.
_MOST_ROUNDS = 100
#: A shorter program is run faster opcode by opcode.
_FEW_BYTES = 600
#: A row's sequence and its distance from that one's start share a number.
_DISTANCE_BITS = 40
_FARTHEST = (1 << _DISTANCE_BITS) - 1


class LineColumns(NamedTuple):
    """Addresses are unsigned, and wrap around as those of removed code do."""

    #: Per sequence: the first address that it sets, whether it sets any, its end and its rows.
    first: np.ndarray
    is_placed: np.ndarray
    end: np.ndarray
    n_rows: np.ndarray
    #: Per row.
    address: np.ndarray
    file: np.ndarray
    line: np.ndarray

    def rows_at(self, addresses: np.ndarray, live: range) -> np.ndarray:
        """Return each address's row, or -1. Of sequences that start together, the first wins."""
        rows = np.full(len(addresses), -1)
        is_live = self._is_live(live)
        if not (is_live.any() and len(self.address)):
            return rows
        order = np.flatnonzero(is_live)[np.argsort(self.first[is_live], kind="stable")]
        firsts = self.first[order]
        after = np.searchsorted(firsts, addresses, "right")
        left = np.flatnonzero((after > 0) & (addresses < live.stop))
        turn = np.searchsorted(firsts, firsts)[after[left] - 1]
        owners = np.repeat(np.arange(len(self.first)), self.n_rows)
        keys = self._keys(owners, self.address)
        ascending = np.arange(len(keys))
        if (keys[1:] < keys[:-1]).any():
            ascending = np.argsort(keys, kind="stable")
            keys = keys[ascending]
        while len(left):
            sequences, wanted = order[turn], addresses[left]
            at = np.searchsorted(keys, self._keys(sequences, wanted), "right") - 1
            found = ascending[at]
            is_held = (at >= 0) & (owners[found] == sequences) & (wanted < self.end[sequences])
            rows[left[is_held]] = found[is_held]
            goes_on = ~is_held & (turn + 1 < after[left])
            left, turn = left[goes_on], turn[goes_on] + 1
        return rows

    def starts_of(self, files: set[int], line: int, live: range) -> list[int]:
        """Return the addresses of a line's rows that cover any code."""
        is_live = self._is_live(live)
        ends, has_rows = np.roll(self.address, -1), self.n_rows > 0
        ends[np.cumsum(self.n_rows)[has_rows] - 1] = self.end[has_rows]
        is_wanted = np.repeat(is_live, self.n_rows) & (self.line == line) & (self.address < ends)
        return list(
            self.address[is_wanted & np.isin(self.file, list(files), kind="table")].tolist()
        )

    def _is_live(self, live: range) -> np.ndarray:
        """Tell, per sequence, whether the linker kept its code."""
        return np.asarray(self.is_placed & (self.first >= live.start) & (self.first < live.stop))

    def _keys(self, sequences: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        distances = np.minimum(addresses - self.first[sequences], _FARTHEST).view(np.int64)
        return np.asarray(sequences << _DISTANCE_BITS | distances)


def line_columns(table: LineTable) -> LineColumns:
    is_usual = len(table.operands) >= _FIXED_ADVANCE_PC and _OPERANDS.startswith(table.operands)
    if is_usual and (found := compiled.run_lines(table, _moves(table.special))):
        (first, is_placed, end, n_rows), (address, file, line) = found
        signed = (column.view(np.int64) for column in (file, line))
        return LineColumns(first, is_placed > 0, end, n_rows.view(np.int64), address, *signed)
    program = table.program
    if is_usual and len(program) >= _FEW_BYTES:
        # The padding ends any number, and lets every opcode look at its operands.
        data = np.frombuffer(program + bytes(2 * _LONGEST_NUMBER), np.uint8)
        if (starts := _instructions(data, len(program), len(table.operands))) is not None:
            return _run(table, data, starts)
    return _opcode_by_opcode(table)


def _instructions(data: np.ndarray, size: int, n_standard: int) -> np.ndarray | None:
    """Return, per byte, whether an instruction starts there; None if one is unusual or cut.

    Every byte that looks like an opcode with operands is taken for one. It really is one if no
    earlier such byte reaches over it, or if it is the next after the operands of a real one.
    """
    has_operands = b"\1" + _OPERANDS[:n_standard].ljust(255, b"\0")
    at = np.flatnonzero(np.frombuffer(data[:size].tobytes().translate(has_operands), bool))
    opcodes, operands = data.take(at), data[1:].take(at)
    ends, is_odd = at + 2, np.zeros(len(at), bool)
    long = np.flatnonzero(operands >= 0x80)
    for _ in range(_LONGEST_NUMBER):
        ends[long] += 1
        long = long[data[ends[long] - 1] >= 0x80]
        if not len(long):
            break
    is_odd[long] = True
    fixed = np.flatnonzero(opcodes == _FIXED_ADVANCE_PC)
    ends[fixed] = at[fixed] + 3
    extended = np.flatnonzero(opcodes == _EXTENDED)
    length, kind = operands[extended], data[2:][at[extended]]
    is_known = (kind == END_SEQUENCE) | (kind == SET_ADDRESS) | (kind == SET_DISCRIMINATOR)
    is_known &= (length >= 1) & (length <= 9)
    ends[extended] = at[extended] + np.where(is_known, length + 2, 1)
    is_odd[extended] = ~is_known
    is_real = np.ones(len(at) + 1, bool)
    is_real[1:-1] = at[1:] >= np.maximum.accumulate(ends)[:-1]
    latest = np.flatnonzero(is_real[:-1] & ~is_real[1:])
    for _ in range(_MOST_ROUNDS):
        latest = np.searchsorted(at, ends[latest])
        latest = latest[~is_real[latest]]
        is_real[latest] = True
        if not len(latest):
            break
    is_real = is_real[:-1]
    real = np.flatnonzero(is_real)
    at, ends = at.take(real), ends.take(real)
    if len(latest) or (is_odd & is_real).any() or (ends[-1:] > size).any():
        return None
    is_start = np.ones(size, bool)
    while len(at := at + 1):
        is_start[at] = False
        goes_on = np.flatnonzero(at + 1 < ends)
        at, ends = at[goes_on], ends[goes_on]
    return is_start


def _run(table: LineTable, data: np.ndarray, is_start: np.ndarray) -> LineColumns:
    """Addresses and lines are running sums, which start anew at certain instructions."""
    at = np.flatnonzero(is_start & np.frombuffer(table.program.translate(_MATTERS), bool))
    opcodes, moves = data.take(at), _moves(table.special)
    address_steps, line_steps = moves[0].take(opcodes), moves[1].take(opcodes)
    is_standard = opcodes <= len(table.operands)
    rows = np.flatnonzero(~is_standard | (opcodes == _COPY))
    standard = np.flatnonzero(is_standard)
    opcodes = opcodes[standard]
    chosen = standard[opcodes == _ADVANCE_PC]
    address_steps[chosen] = _numbers(data, at[chosen] + 1) * table.step
    address_steps[standard[opcodes == _CONST_ADD_PC]] = moves[0][255]
    chosen = standard[opcodes == _FIXED_ADVANCE_PC]
    address_steps[chosen] = _words(data, at[chosen] + 1, 2, table.order).view(np.int64)
    chosen = standard[opcodes == _ADVANCE_LINE]
    line_steps[chosen] = _numbers(data, at[chosen] + 1, is_signed=True)
    addresses, lines = np.cumsum(address_steps).view(np.uint64), np.cumsum(line_steps)
    extended = standard[opcodes == _EXTENDED]
    kinds = data[at[extended] + 2]
    ends, sets = extended[kinds == END_SEQUENCE], extended[kinds == SET_ADDRESS]
    values = _words(data, at[sets] + 3, data[at[sets] + 1] - 1, table.order)
    files = standard[opcodes == _SET_FILE]
    lasts = np.append(ends, len(at) - 1)  # A sequence that lacks its end closes with the program.
    bases = _Register(ends, -addresses[ends], sets, values - addresses[sets], 0)
    file = _Register(ends, np.ones(len(ends), np.int64), files, _numbers(data, at[files] + 1), 1)
    n_rows = np.diff(np.searchsorted(rows, lasts, "right"), prepend=0)
    first_sets = np.searchsorted(sets, np.append(0, ends))
    return LineColumns(
        first=np.append(values, np.uint64(0))[first_sets],
        is_placed=np.append(sets, len(at))[first_sets] <= lasts,
        end=addresses[lasts] + bases.before(lasts),
        n_rows=n_rows,
        address=addresses[rows] + bases.before(rows),
        file=file.before(rows),
        line=lines[rows] - np.repeat(np.append(0, lines[ends]), n_rows) + 1,
    )


@lru_cache(maxsize=16)
def _moves(special: tuple[tuple[int, int], ...]) -> np.ndarray:
    return np.array(special, np.int64).T.copy()


class _Register:
    """A value that the ends of sequences and one opcode set."""

    def __init__(
        self, ends: np.ndarray, resets: np.ndarray, sets: np.ndarray, values: np.ndarray, first: int
    ) -> None:
        changes = np.concatenate([ends, sets])
        order = np.argsort(changes, kind="stable")
        self._changes = changes[order]
        self._values = np.concatenate([np.array([first], values.dtype), resets, values])
        self._values[1:] = self._values[1:][order]

    def before(self, instructions: np.ndarray) -> np.ndarray:
        """Return the value that each of these ascending instructions finds."""
        edges = np.searchsorted(instructions, self._changes, "right")
        return np.repeat(self._values, np.diff(edges, prepend=0, append=len(instructions)))


def _numbers(data: np.ndarray, at: np.ndarray, *, is_signed: bool = False) -> np.ndarray:
    """Read LEB128 numbers."""
    byte = data.take(at).astype(np.int64)
    values = ((byte & 0x7F) ^ 0x40) - 0x40 if is_signed else byte
    if len(long := np.flatnonzero(byte >= 0x80)):
        values[long] = _numbers(data, at[long] + 1, is_signed=is_signed) << 7 | byte[long] & 0x7F
    return np.asarray(values)


def _words(data: np.ndarray, at: np.ndarray, size: np.ndarray | int, order: str) -> np.ndarray:
    """Read unsigned numbers of up to eight bytes."""
    words = data[at[:, None] + np.arange(8)].view(order + "u8")[:, 0].astype(np.uint64)
    spare = np.asarray(64 - 8 * size, np.uint64)
    return np.asarray((words if order == ">" else words << spare) >> spare)


def _opcode_by_opcode(table: LineTable) -> LineColumns:
    sequences = [(first, table.run(position)) for first, position in table.starts()]

    def column(values: list[int]) -> np.ndarray:
        return np.array([value & 0xFFFF_FFFF_FFFF_FFFF for value in values], np.uint64)

    return LineColumns(
        first=column([first for first, _ in sequences]),
        is_placed=np.ones(len(sequences), bool),
        end=column([rows.end for _, rows in sequences]),
        n_rows=np.array([len(rows.lines) for _, rows in sequences], np.int64),
        address=column([address for _, rows in sequences for address in rows.addresses]),
        file=column([file for _, rows in sequences for file in rows.files]).view(np.int64),
        line=column([line for _, rows in sequences for line in rows.lines]).view(np.int64),
    )
