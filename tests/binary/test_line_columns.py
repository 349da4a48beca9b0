"""Line programs that run in C and in numpy, against the rows that were written into them."""

import random
import struct

import numpy as np
import pytest

from hotlens.binary.dwarf import line_columns
from hotlens.binary.dwarf.encoding import Encoding
from hotlens.binary.dwarf.line_table import LineTable

LIVE = range(0x1000, 1 << 48)


def leb(value, is_signed=False):
    low, rest = value & 0x7F, value >> 7
    is_last = rest == (-(low >> 6) if is_signed else 0)
    return bytes([low]) if is_last else bytes([low | 0x80]) + leb(rest, is_signed)


def sequence(draw, address, order, step, expected):
    """Return a sequence whose operands often look like opcodes, and note each row's range."""
    text, rows, file, line = b"\0\x09\2" + struct.pack(order + "Q", address), [], 1, 1
    for _ in range(draw.randrange(1, 200)):
        number = draw.choice([0, 1, 2, 3, 4, 5, 9, 12, 127, 128, 0x205, 70_000])
        match draw.randrange(10):
            case 0:
                text, address = text + b"\2" + leb(number), address + step * number
            case 1:
                number *= draw.choice([1, -1])
                text, line = text + b"\3" + leb(number, True), line + number
            case 2:
                text, file = text + b"\4" + leb(number), number
            case 3:
                text += draw.choice([b"\5", b"\x0c"]) + leb(number) + b"\6"
            case 4:
                text += b"\x09" + struct.pack(order + "H", number % 65536)
                address += number % 65536
            case 5:
                text += bytes([0, 1 + len(leb(number)), 4]) + leb(number) + b"\x08"
                address += step * 17
            case 6:
                text += b"\1"
                rows.append((address, file, line))
            case _:
                far, high = draw.randrange(17), draw.randrange(14)
                text += bytes([13 + 14 * far + high])
                address, line = address + step * far, line + high - 5
                rows.append((address, file, line))
    ends = [row[0] for row in rows[1:]] + [address + step]
    for (start, *place), end in zip(rows, ends, strict=False):
        if start < end and start > 1 << 32:
            expected[start] = expected[end - 1] = tuple(place)
    expected[address + step] = None
    return text + b"\2\1\0\1\1"


@pytest.mark.usefixtures("either_scanner")
@pytest.mark.parametrize("is_unusual", [False, True])
@pytest.mark.parametrize(("order", "step"), [("<", 1), (">", 4)])
def test_rows_are_those_that_were_written(monkeypatch, order, step, is_unusual):
    draw, expected = random.Random(step), {}
    starts = [0, *(number << 33 for number in range(1, 40))]  # Removed code is left at 0.
    draw.shuffle(starts)
    program = b"".join(sequence(draw, start, order, step, expected) for start in starts)
    if is_unusual:
        program = b"\0\3\x90\5\5" + program
    else:
        monkeypatch.delattr(line_columns, "_opcode_by_opcode")
    header = bytes(
        [step, 1, 0xFB, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 97, 0, 0, 0, 0, 0]
    )
    body = struct.pack(order + "HI", 3, len(header)) + header + program
    table = LineTable(struct.pack(order + "I", len(body)) + body, 0, Encoding(order, "Q", "I", 3))
    columns, addresses = line_columns.line_columns(table), sorted(expected)
    rows = columns.rows_at(np.array(addresses, np.uint64), LIVE).tolist()
    found = [(columns.file[row], columns.line[row]) if row >= 0 else None for row in rows]
    assert len(found) > 1000
    assert found == [expected[address] for address in addresses]
