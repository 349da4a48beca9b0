"""The end of `perf record -z`'s stream."""

import random

import pytest

from hotlens.formats._input import zstd
from tests.profiles.perf_writer import PerfData
from tests.profiles.reading import read, saved


@pytest.mark.parametrize(("last", "severity"), [(65_520, "note"), (4_000, "partial")])
def test_a_block_that_perf_left_unwritten_is_no_damage(tmp_path, last, severity):
    inner, data, stream = PerfData(), PerfData(), zstd.ZstdCompressor()
    data.map(1, 7, 0x5000, "/bin/app")
    draw = random.Random(0)
    for time in range(400):
        inner.sample(2 + time, 7, 0x5010, [draw.getrandbits(47) for _ in range(100)])
    records = b"".join(inner.records)
    data.record(81, stream.compress(records[:10_003], stream.FLUSH_BLOCK))
    data.record(81, stream.compress(records[10_003:], stream.FLUSH_BLOCK)[:last])
    problems = read(saved(tmp_path, data.as_file())).problems
    assert [p.severity for p in problems if "last block" in p.cause or "inside" in p.cause] == [
        severity
    ]
