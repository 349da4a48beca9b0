"""perf.data of every shape, written here record by record."""

import gzip
import random
import re
from collections import Counter

import pytest

from hotlens.formats._input import zstd
from hotlens.model.frames import ProcessAddress
from hotlens.model.problems import HotlensError
from tests.profiles.perf_writer import (
    BRANCHES,
    DEFERRED,
    KERNEL,
    PLAIN,
    RAW,
    READ,
    REGISTERS,
    STACK,
    USER,
    PerfData,
)
from tests.profiles.reading import causes, read, saved, stacks, totals
from tests.support import DATA, public, table

IN_KERNEL = 0xFFFFFFFF81000000


@pytest.fixture
def facts_of(tmp_path):
    return lambda data: read(saved(tmp_path, data if isinstance(data, bytes) else data.as_file()))


def with_program(**options):
    data = PerfData(**options)
    data.map(1, 7, 0x5000, "/bin/app", offset=0x2000)
    return data


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("form", [PerfData.as_file, PerfData.as_pipe])
def test_byte_orders_and_forms(facts_of, order, form):
    data = with_program(order=order, configs=(0, 1))
    data.sample(5, 7, 0x5010, [USER, 0x5010, 0x5120], period=1 << 40, tid=8)
    data.sample(6, 7, 0x5020, id=2, period=3)
    facts = facts_of(form(data))
    assert stacks(facts, "count", "cycles") == {"app+2010 app+2120^": 1 << 40}
    assert stacks(facts, "count", "instructions") == {"app+2020": 3}
    assert (facts.samples[0].thread.tolist(), facts.samples[0].time.tolist()) == ([8], [5])
    assert not facts.problems
    assert "Not a precise event (cycles, instructions)" in facts.run.caveats[0]


def test_contexts_in_a_chain(facts_of):
    data = with_program()
    chain = [KERNEL, IN_KERNEL, IN_KERNEL + 9, USER, 0x5010, 0x5120, 0]
    data.sample(2, 7, IN_KERNEL, chain, mode=1)
    data.sample(3, 7, IN_KERNEL, [USER, 0x5030], mode=1)
    data.sample(4, 7, 0x5040, [USER, 0x5044, 0x6000, 0x6001])  # A precise event.
    data.sample(5, 7, 0x5050, mode=5)
    assert stacks(facts_of(data)) == {
        "[kernel] app+2010 app+2120^": 1,
        "[kernel] app+2030": 1,
        "app+2040 app+3000^ 7@6001^": 1,
        "[guest]": 1,
    }


@pytest.mark.parametrize("garbage", [(1 << 64) - 1, KERNEL, USER, DEFERRED])
def test_a_negative_number_in_a_broken_chain_starts_no_context(facts_of, garbage):
    """Or the word after it would count as sampled code in no file, and be blamed on a JIT."""
    data = with_program()
    data.sample(2, 7, 0x5010, [USER, 0x5010, garbage, 0x11])
    data.sample(3, 7, IN_KERNEL, [KERNEL, IN_KERNEL, USER, 0x5020, garbage, 0x11], mode=1)
    facts = facts_of(data)
    assert all(frame.is_return for frame in facts.frames if isinstance(frame, ProcessAddress))
    assert {re.sub(r" 7@\w+\^", "", stack) for stack in stacks(facts)} == {
        "app+2010",
        "[kernel] app+2020",
    }


def test_fork_exec_and_reused_addresses(facts_of):
    data = with_program()
    for time, pid in (15, 7), (25, 7), (25, 9), (35, 9), (45, 9), (55, 7), (65, 7), (75, 9):
        data.sample(time, pid, 0x5010)
    data.sample(65, 7, 0x5900)
    data.fork(10, 9, 7)
    data.map(20, 7, 0x5000, "/lib/plugin.so (deleted)")
    data.exec(30, 9, "other")
    data.map(40, 9, 0x4000, "/bin/other", size=0x2000)
    data.fork(50, 7, 7, tid=11)
    data.map(60, 7, 0x5000, "//anon", size=0x800)
    data.fork(70, 9, 3)  # The pid is used again.
    facts = facts_of(data)
    assert stacks(facts) == {
        "app+2010": 2,
        "plugin.so (deleted)+10": 2,
        "9@5010": 2,
        "other+1010": 1,
        "7@5010": 1,
        "plugin.so (deleted)+900": 1,
    }


def test_random_mappings_agree_with_a_replay_by_page(facts_of):
    chance, data, expected = random.Random(1), PerfData(), Counter()
    pages = {pid: {} for pid in range(1, 5)}
    for time in range(1, 30_000):
        pid, page, roll = chance.randint(1, 4), chance.randint(1, 40), chance.random()
        if roll < 0.002:
            parent = pid % 4 + 1
            data.fork(time, pid, parent)
            pages[pid] = dict(pages[parent])
        elif roll < 0.02:
            name, size = chance.choice(["/a", "/b", "//anon"]), chance.randint(1, 9)
            data.map(time, pid, page << 12, name, size << 12)
            pages[pid] |= {page + n: (name[1:], n) for n in range(size)}
        else:
            chain = [(page << 12) + chance.randint(1, 3) for _ in range(chance.randint(1, 5))]
            data.sample(time, pid, chain[0], [USER, *chain], period=9)
            name, n = pages[pid].get(page, ("/anon", 0))
            frames = [
                f"{pid}@{a:x}" if name == "/anon" else f"{name}+{(n << 12) + a % 4096:x}"
                for a in chain
            ]
            expected[" ".join([frames[0], *(frame + "^" for frame in frames[1:])])] += 1
    chance.shuffle(data.records)
    assert stacks(facts_of(data)) == expected


def test_memory_that_is_no_file(facts_of):
    data = with_program()
    for page, path in enumerate(["/memfd:jit (deleted)", "[vdso]", "/tmp/jit-7.dump"], 6):
        data.map(1, 7, page << 12, path)
    data.map(1, 7, 0x9000, "/data/table", misc=1 << 13)
    data.sample(2, 7, 0x6010, [USER, 0x6010, 0x7010, 0x9010])
    facts = facts_of(data)
    assert stacks(facts) == {"7@6010 [vdso] 7@9010^": 1}
    assert facts.run.jitdumps == {7: ["/tmp/jit-7.dump"]}


def test_the_kernel_is_entered_from_nowhere_during_exec(facts_of):
    data = PerfData()
    data.map(1, 8, 0x5000, "//anon")
    data.fork(2, 9, 8)
    data.exec(2, 7, "app")
    for pid in 7, 9:
        data.sample(3, pid, IN_KERNEL, [KERNEL, IN_KERNEL, USER, 0x5010], mode=1)
    assert stacks(facts_of(data)) == {"[kernel] [kernel]": 1, "[kernel] 9@5010": 1}


def test_group_members_weigh_their_growth(facts_of):
    data = with_program(configs=(0, 1), layout=PLAIN | READ, read_format=0b11111)
    for time, cycles, instructions in (2, 100, 7), (3, 250, 7), (4, 300, 40):
        data.sample(time, 7, 0x5000 + time, read=[2, 0, 0, cycles, 1, 0, instructions, 2, 0])
    facts = facts_of(data)
    assert stacks(facts, "count", "cycles") == {"app+2002": 100, "app+2003": 150, "app+2004": 50}
    assert stacks(facts, "count", "instructions") == {"app+2002": 7, "app+2004": 33}


@pytest.mark.parametrize("has_index", [False, True])
def test_lbr_call_stacks_replace_the_user_chain(facts_of, has_index):
    data = with_program(layout=PLAIN | RAW | BRANCHES, branches=1 << 11 | has_index << 17)
    more = data.pack("I8s4x", 12, b"raw") + data.words(3, *[5] * has_index)
    more += data.words(0x5100, 0x5000, 0, 0x5200, 0x50F0, 0, 0, 0, 0)
    data.sample(2, 7, 0x5010, [USER, 0x5010, 0xBAD], more=more)
    data.sample(3, 7, IN_KERNEL, [KERNEL, IN_KERNEL, USER, 0x5020], mode=1, more=more)
    data.sample(4, 7, 0x5030, more=more)
    assert stacks(facts_of(data)) == {
        "app+2010 app+2100 app+2200": 1,
        "[kernel] app+2020 app+2100 app+2200": 1,
        "app+2030 app+2100 app+2200": 1,
    }


def test_deferred_user_chains(facts_of):
    data = with_program()
    for time, cookie in (2, 77), (3, 77), (4, 78):
        data.sample(time, 7, IN_KERNEL, [KERNEL, IN_KERNEL, DEFERRED, cookie], mode=1)
    data.event(22, data.words(77, 2, 0x5010, 0x5120), 5)
    assert stacks(facts_of(data)) == {"[kernel] app+2010 app+2120^": 2, "[kernel]": 1}


def test_stack_copies_without_the_binary_are_counted_as_cut(facts_of):
    data = with_program(layout=PLAIN | REGISTERS | STACK, registers=0xFF0FFF)
    registers = data.words(2, *[0] * 7, 0x9000, 0x5010, *[0] * 11)
    more = registers + data.words(16, 1, 2, 16)
    data.sample(2, 7, IN_KERNEL, [KERNEL, IN_KERNEL], mode=1, more=more)
    data.sample(3, 0, IN_KERNEL, [KERNEL, IN_KERNEL], mode=1, more=data.words(0, 0))
    facts = facts_of(data)
    assert stacks(facts) == {"[kernel] app+2010": 1, "[kernel]": 1}
    assert "1 of 1 stack could not be unwound" in causes(facts)


def test_losses_and_damage_are_reported(facts_of):
    data = with_program(configs=(0, 1))
    data.sample(2, 7, 0x5010)
    data.sample(3, 7, 0x5010, id=99)
    data.event(2, data.words(1, 40), 4)
    data.event(13, data.words(40), 5)
    facts = facts_of(data)
    assert totals(facts)["cycles", "samples"] == 1
    assert "lost 40 records" in causes(facts)
    assert "1 record unreadable" in causes(facts)


def test_chains_without_callers_are_pointed_out(facts_of):
    data = with_program()
    for time in range(2, 42):
        data.sample(time, 7, 0x5010, [USER, 0x5010, 0x5100 if time % 2 else 0xBAD])
    assert "50.0% of the call chains reach no caller" in causes(facts_of(data))


def test_compressed_records_may_be_cut_anywhere(facts_of):
    inner, data, stream = PerfData(), with_program(), zstd.ZstdCompressor()
    for time in range(30_000):
        inner.sample(2 + time, 7, 0x5010, [USER, 0x5010, 0x5100])
    records = b"".join(inner.records)
    for at in range(0, len(records), 100_003):
        data.record(81, stream.compress(records[at : at + 100_003], stream.FLUSH_BLOCK))
        data.sample(2, 7, 0x5020)
    facts = facts_of(data)
    assert stacks(facts) == {"app+2010 app+2100^": 30_000, "app+2020": len(records) // 100_003 + 1}
    assert not facts.problems


@pytest.mark.parametrize(("last_size", "severity"), [(65_527, "note"), (65_000, "partial")])
def test_a_block_that_perf_left_unwritten_is_no_damage(facts_of, last_size, severity):
    inner, data, draw = PerfData(), with_program(), random.Random(1)
    for time in range(10):
        inner.sample(2 + time, 7, 0x5010, [USER, 0x5010], more=draw.randbytes(16_000))
    stream = zstd.ZstdCompressor()
    packed = stream.compress(b"".join(inner.records), stream.FLUSH_BLOCK)
    data.record(81, packed[:last_size])
    facts = facts_of(data)
    assert stacks(facts) == {"app+2010": 4}
    assert [problem.severity for problem in facts.problems] == [severity]


def test_a_gzipped_file_keeps_its_build_ids(facts_of):
    whole = (DATA / "perf-cpp/perf.data").read_bytes()
    assert facts_of(gzip.compress(whole, 1)).frames == facts_of(whole).frames


def test_a_killed_recording_is_partial(facts_of):
    whole = (DATA / "perf-cpp/perf.data").read_bytes()
    facts = facts_of(whole[:48] + bytes(8) + whole[56:300_000])
    assert 2000 < totals(facts)["cpu-clock:u", "samples"] < 5718
    assert "killed or is still writing" in causes(facts)
    with pytest.raises(HotlensError, match="no samples: perf was killed"):
        facts_of(whole[:48] + bytes(8) + whole[56:400])


@pytest.mark.parametrize(
    "row", table(DATA / "perf-cpp/expected/totals.tsv"), ids=lambda r: r["recording"]
)
def test_totals_equal_perf_scripts(row):
    path = DATA / "perf-cpp" / row["recording"]
    found = totals(read(path / "data" if path.is_dir() else path))
    unit = "ns" if "clock" in row["event"] else "count"
    assert found[row["event"], "samples"] == int(row["samples"])
    assert found[row["event"], unit] == int(row["period_sum"])


def test_other_versions_and_machines():
    folder, expected = public("perf"), {}
    for row in table(folder / "totals.tsv"):
        expected.setdefault(row["file"], []).append(row)
    for name, rows in expected.items():
        facts = read(next(folder.glob(name + "*")))
        found = totals(facts)
        assert len(found) == 2 * len(rows), name
        assert "damage" not in causes(facts), name
        for row in rows:
            event = next(iter(found))[0] if row["event"] == "*" else row["event"]
            event = event.removeprefix("cpu_core/").removesuffix("/")
            assert found[event, "samples"] == int(row["samples"]), name
            assert row["period_sum"] in ("", str(found[event, "count"])), name
