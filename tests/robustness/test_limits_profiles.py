"""Profiles, packs and binaries beyond the limits are refused, without being unpacked first."""

import gzip
import io
import json
import struct
import zlib

import numpy as np
import pytest

from hotlens.binary.compression import unpack, zstd
from hotlens.formats.pack import MAGIC, PREFIX, Header
from hotlens.formats.pack.codec import write_pack
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts, Remark, samples_from_rows
from hotlens.model.frames import Site, SourceLine
from hotlens.model.kernels import ACCESSES
from hotlens.model.launches import GpuRun, Launch, MeasuredKernel
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Run
from hotlens.model.spans import Tasks
from tests.profiles.perf_writer import PerfData
from tests.profiles.reading import causes, read, saved, totals
from tests.support import ask, run

CALLGRIND = "# callgrind format\nevents: Ir\nfl=a.c\nfn=f\n"
SCRIPT = "a 1 1.000000: {} cpu-clock:\n\t  401000 f+0x1 (/a)\n"

COLUMNS = ("frame", "thread", "start", "end")
ZERO, KERNEL = np.r_[0], MeasuredKernel(name="k", frame=0)


def refusal(folder, content, format):
    with pytest.raises(HotlensError) as error:
        read(saved(folder, content), format=format)
    return str(error.value)


def packed(kind="cpu", **changes):
    parts = {"frames": [Site()], "sites": [Site()], "stacks": Ragged.from_rows([[0]])}
    parts["samples"] = [samples_from_rows([0], {Metric("cpu", "samples"): [7]})]
    file = io.BytesIO()
    write_pack(file, Header(format="perf", kind=kind, date=1), Facts(**parts | changes))
    return file.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_a_gigabyte_in_a_small_file_is_refused(tmp_path, compress):
    bomb = compress((b" " * 999 + b"\n") * 4000) * 250
    formats = "perf perf-script callgrind folded perf-map cpuprofile speedscope pprof jitdump"
    for format in formats.split():
        assert "times its size" in refusal(tmp_path, bomb, format)


def test_a_bomb_inside_a_perf_data_is_refused(tmp_path):
    inner, outer = PerfData(), PerfData()
    inner.sample(1, 1, 0x1000)
    outer.record(81, zstd.compress(inner.records[0] * 100_000) * 50)
    assert "times its size" in refusal(tmp_path, outer.as_file(), "perf")


@pytest.mark.parametrize(("method", "compress"), [("zlib", zlib.compress), ("zstd", zstd.compress)])
def test_a_block_may_not_claim_more_than_its_size_allows(method, compress):
    stored = compress(bytes(1 << 20))
    assert unpack(stored, 1 << 20, method) == bytes(1 << 20)
    assert unpack(stored, 0, method) == b""
    with pytest.raises(ValueError, match="times its size"):
        unpack(stored, 1 << 30, method)


def test_a_pack_with_an_impossible_date_can_be_exported(tmp_path):
    saved(tmp_path, packed(run=Run(date=1e300)))
    run(tmp_path, "export", "-o", "out.pprof")
    assert list(totals(read(tmp_path / "out.pprof")).values()) == [7]


def test_code_with_lines_and_no_costs_can_be_reported(tmp_path):
    (tmp_path / "a.c").write_text("int f;\n")
    code = Code(name="f", kind="gpu", offsets=[0], lengths=[16])
    code.set_origins([(SourceLine("a.c", 1),)])
    saved(tmp_path, packed(samples=[], codes=[code]))
    assert "Wrote report.html" in run(tmp_path, "report").stdout


def test_accesses_without_cache_lines_give_no_ratio(tmp_path):
    kernel = MeasuredKernel(name="k", frame=0, counters={ACCESSES: 3})
    saved(tmp_path, packed("gpu", gpu=GpuRun(kernels=[kernel], launches=[Launch(0, (), 9)])))
    (listed,) = ask(tmp_path, "kernels")["kernels"]
    assert (listed["global_accesses"], listed["lines_per_access"]) == (3, None)


def test_a_pack_may_not_claim_more_than_its_size_allows(tmp_path):
    start = PREFIX.size + PREFIX.unpack_from(packed())[2]
    header, stream = packed()[:start], zstd.decompress(packed()[start:])
    # In MessagePack, the one weight's type and shape, and the same with 2**31 rows.
    body = stream[8:].replace(b"\xa3<i8\x91\x01", b"\xa3<i8\x91\xce\x80\0\0\0")
    size = int.from_bytes(stream[:8], "little") + 4
    for claim in (struct.pack("<Q", 1 << 30), struct.pack("<Q", size) + body):
        assert "more than the limit" in refusal(tmp_path, header + zstd.compress(claim), "pack")
    assert refusal(tmp_path, PREFIX.pack(MAGIC, 1, 2**32 - 1), "pack")


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("stacks", {"stacks": Ragged.from_rows([[1]])}),
        ("stacks", {"stacks": Ragged.from_rows([[-1]])}),
        ("stacks", {"stacks": Ragged(np.array([0, 5]), np.array([0]))}),
        ("samples", {"samples": [samples_from_rows([1], {Metric("cpu", "samples"): None})]}),
        ("samples", {"samples": [samples_from_rows([0], {Metric("cpu", "samples"): [1, 2]})]}),
        ("frames", {"sites": [Site(code=0)]}),
        ("codes", {"codes": [Code(name="f", kind="jit", offsets=[0], lengths=[1], origins=[3])]}),
        ("codes", {"codes": [Code(name="f", kind="jit", offsets=[-1], lengths=[1])]}),
        ("spans", {"spans": Tasks(frame=ZERO, thread=ZERO, start=ZERO - 2**62, end=ZERO + 2**62)}),
        ("spans", {"spans": Tasks(**dict.fromkeys(COLUMNS, ZERO), busy=ZERO + 2**62)}),
        ("kernels", {"gpu": GpuRun(kernels=[KERNEL], launches=[Launch(0, (), 9, 2**62)])}),
        ("kernels", {"gpu": GpuRun(kernels=[], launches=[], counters={"stall:wait": ZERO - 1})}),
        ("remarks", {"remarks": [Remark(1, "")]}),
        ("spans", {"spans": Tasks(**dict.fromkeys(COLUMNS, ZERO + 1))}),
    ],
)
def test_a_pack_with_an_index_out_of_range_is_refused(tmp_path, part, changes):
    assert totals(read(saved(tmp_path, packed()))) == {("cpu", "samples"): 7}
    assert f"its {part} do not fit" in refusal(tmp_path, packed(**changes), "pack")


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("folded", f"a;b {9 * 10**17}\n" * 11),
        ("callgrind", CALLGRIND + f"1 {9 * 10**17}\n" * 11),
        ("perf-script", SCRIPT.format(9 * 10**17) * 11),
    ],
    ids=lambda value: value[:11],
)
def test_sums_that_would_overflow_are_refused(tmp_path, format, content):
    assert "too large" in refusal(tmp_path, content, format)


@pytest.mark.parametrize("format", ["cpuprofile", "speedscope"])
def test_endless_nesting_is_refused(tmp_path, format):
    nested = '{"a":' + "[" * 2_000_000 + "]" * 2_000_000 + "}"
    assert "nested more deeply" in refusal(tmp_path, nested, format)


@pytest.mark.parametrize("format", ["perf-script", "callgrind", "folded", "perf-map"])
def test_an_endless_line_is_refused(tmp_path, format):
    assert "line is longer" in refusal(tmp_path, b"a" * (17 << 20), format)


def test_a_tree_that_is_too_deep_keeps_its_samples_and_says_so(tmp_path):
    nodes = [{"id": n, "callFrame": {}, "hitCount": 0, "children": [n + 1]} for n in range(1100)]
    nodes[-1]["hitCount"] = 5
    events = [{"type": "O", "at": 0, "frame": 0}] * 1100 + [{"type": "C", "at": 5, "frame": 0}]
    evented = {"shared": {"frames": [{}]}, "profiles": [{"type": "evented", "events": events}]}
    for format, document in (("cpuprofile", {"nodes": nodes}), ("speedscope", evented)):
        facts = read(saved(tmp_path, json.dumps(document)), format=format)
        assert (list(totals(facts).values()), facts.stacks.lengths().max()) == ([5], 1024)
        assert "innermost 1,024 frames" in causes(facts)
