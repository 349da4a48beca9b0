"""Stack copies are unwound in one pass, or in two where mappings come late."""

import struct

import pytest

from hotlens.formats.perf import reader, unwound
from tests.profiles.reading import lines
from tests.support import DATA, assert_lines_match


@pytest.mark.parametrize("are_mappings_last", [False, True])
def test_the_order_of_records_makes_no_difference(workspace, monkeypatch, are_mappings_last):
    monkeypatch.setattr(reader, "BATCH_BYTES", 1 << 14)
    monkeypatch.setattr(unwound, "_WAITING_BYTES", 1)
    root = workspace("perf-cpp")
    data = (root / "variants/dwarf.data").read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    records, at = [], start
    while at < start + size:
        records.append(data[at : (at := at + struct.unpack_from("<H", data, at + 6)[0])])
    records.sort(key=lambda record: (record[0] == 9) != are_mappings_last)
    (root / "variants/dwarf.data").write_bytes(data[:start] + b"".join(records) + data[at:])
    rows = lines(root, "variants/dwarf.data")
    assert_lines_match(rows, DATA / "perf-cpp/expected.tsv", "variants/dwarf.data")
