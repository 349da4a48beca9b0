"""Samples meet the code that held their address at their time."""

import os
import random

import pytest

from hotlens.formats import perfmap
from tests.jit.writers import NOPS, JitdumpWriter, join, leaf_names, messages

BASE = 0x7F0000001000


@pytest.fixture(autouse=True)
def runtime_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("runtime")
    monkeypatch.setattr(perfmap, "RUNTIME_FOLDER", str(folder))
    return folder


@pytest.mark.parametrize("seed", range(5))
def test_loads_and_moves_agree_with_a_simulated_memory(tmp_path, seed):
    rng = random.Random(seed)
    samples, expected = [], []
    for pid in (7, 8):
        writer, memory, live = JitdumpWriter(pid), {}, {}
        for time in range(10, 3000, 10):
            address = BASE + rng.randrange(300)
            if live and rng.random() < 0.3:
                index, (name, old, size) = rng.choice(sorted(live.items()))
                writer.move(index, old, address, time, size)
                for byte in range(old, old + size):
                    del memory[byte]
            else:
                name, size = f"f{pid}_{time}", rng.randrange(1, 60)
                index = writer.load(name, address, time, b"\x90" * size)
            live = {
                i: v for i, v in live.items() if v[1] + v[2] <= address or address + size <= v[1]
            }
            live[index] = name, address, size
            memory |= {address + offset: (name, offset) for offset in range(size)}
            for _ in range(5):
                leaf, caller = (BASE + rng.randrange(360) for _ in range(2))
                samples.append((pid, time + rng.randrange(10), leaf, caller))
                expected.append([memory.get(leaf, ("", 0)), memory.get(caller - 1, ("", 0))])
        writer.save(tmp_path)
    stacks, _ = join(tmp_path, samples)
    assert [[(site.function, site.offset) for site in stack] for stack in stacks] == expected


@pytest.mark.parametrize(("flags", "is_monotonic"), [(0, False), (1, True)])
def test_without_comparable_times_only_single_owners_resolve(tmp_path, flags, is_monotonic):
    writer = JitdumpWriter(flags=flags)
    for name, address in ("first", BASE), ("second", BASE), ("alone", BASE + 64):
        writer.load(name, address, 100)
    writer.save(tmp_path)
    stacks, facts = join(tmp_path, [(7, 5, BASE), (7, 5, BASE + 64)], is_monotonic=is_monotonic)
    assert [stack[0].function for stack in stacks] == ["", "alone"]
    assert "1 sample in generated code at addresses that were reused" in messages(facts)


def test_several_jitdumps_of_one_pid_and_the_map_for_the_rest(tmp_path):
    for number in range(2):
        writer = JitdumpWriter()
        writer.load(f"library{number}", BASE + 64 * number, 1)
        writer.save(tmp_path / f"dnnl.{number}")
    (tmp_path / "perf-7.map").write_text(
        f"{BASE:x} 10 shadowed\n0x{BASE + 128:x} 0x10 only mapped\n"
    )
    samples = [(7, 5, BASE + 64 * n) for n in range(3)]
    recorded = {7: [f"/gone/dnnl.{n}/jit-7.dump" for n in range(2)]}
    for run in ({}, {"jitdumps": recorded}):
        assert leaf_names(tmp_path, samples, **run) == ["library0", "library1", "only mapped"]


def test_a_garbled_map_keeps_its_whole_lines(tmp_path):
    lines = [
        f"{BASE:x} 10 good\n",
        f"{BASE + 16:x} 10 spli{BASE + 32:x} 10 ced\n",
        "nel_t.4\n",
        f"\0\0\0\0{BASE + 48:x} 10 after a hole\n",
        f"{BASE + 64:x} 10 twice\n" * 2,
        f"{BASE + 80:x} 10 old\n{BASE + 80:x} 8 new\n",
        f"{BASE + 96:x} 1",
    ]
    (tmp_path / "perf-7.map").write_text("".join(lines))
    stacks, facts = join(tmp_path, [(7, 5, BASE + 16 * n) for n in range(7)])
    assert [s[0].function for s in stacks] == ["good", "", "", "after a hole", "twice", "", ""]
    assert "4 garbled or cut lines" in messages(facts)


def test_a_container_is_matched_by_its_recorded_jitdump(tmp_path):
    writer = JitdumpWriter(pid=1)
    writer.load("inside", BASE, 1)
    writer.save(tmp_path)
    (tmp_path / "perf-1.map").write_text(f"{BASE + 64:x} 10 mapped\n")
    samples = [(900, 5, BASE), (900, 5, BASE + 64)]
    assert leaf_names(tmp_path, samples, jitdumps={900: ["/app/jit-1.dump"]}) == [
        "inside",
        "mapped",
    ]


def test_a_container_is_matched_by_coverage_only_when_that_is_unambiguous(tmp_path):
    (tmp_path / "perf-1.map").write_text(f"{BASE:x} 10 mine\n")
    (tmp_path / "perf-2.map").write_text("1000 10 elsewhere\n")
    stacks, facts = join(tmp_path, [(900, 5, BASE)])
    assert stacks[0][0].function == "mine"
    assert "pid 1 were matched to process 900" in messages(facts)
    assert leaf_names(tmp_path, [(900, 5, BASE), (901, 5, BASE)]) == ["", ""]
    (tmp_path / "perf-2.map").write_text(f"{BASE:x} 10 rival\n")
    stacks, facts = join(tmp_path, [(900, 5, BASE)])
    assert stacks[0][0].unresolved
    assert "ambiguously" in messages(facts)


def test_a_jitdump_of_another_run_with_the_same_pid_is_not_used(tmp_path):
    writer = JitdumpWriter()
    writer.load("earlier", BASE, 1)
    writer.record(3, 2, b"")
    writer.save(tmp_path)
    stacks, facts = join(tmp_path, [(7, 500, BASE)])
    assert not stacks[0][0].function
    assert "from another run" in messages(facts)


def test_the_runtimes_own_map_is_used_only_if_it_is_as_old_as_the_profile(tmp_path, runtime_folder):
    pid = 5_000_000  # Above any live process's.
    path = runtime_folder / f"perf-{pid}.map"
    path.write_text(f"{BASE:x} 10 left behind\n")
    os.utime(path, (1e9, 1e9))
    assert leaf_names(tmp_path, [(pid, 5, BASE)], date=1e9 + 3) == ["left behind"]
    assert leaf_names(tmp_path, [(pid, 5, BASE)], date=1e9 + 9000) == [""]


def test_without_side_files_the_remedy_is_given(tmp_path):
    stacks, facts = join(tmp_path, [(7, 5, BASE)] * 3)
    assert stacks[0][0].unresolved
    assert "3 samples in code in anonymous memory" in messages(facts)
    assert "hotlens record --jit" in messages(facts)


def test_a_sampled_address_is_never_data(tmp_path):
    writer = JitdumpWriter()
    writer.load("two entries", BASE, 1, b"\xc3" + NOPS)
    writer.save(tmp_path)
    _, facts = join(tmp_path, [(7, 5, BASE + 10)])
    assert facts.codes[0].offsets == [0, *range(10, 17)]


def test_a_map_leaves_the_sample_on_the_kernel_if_two_dumps_fit(tmp_path):
    (tmp_path / "perf-7.map").write_text(f"{BASE:x} 10 jit_twin\n{BASE + 64:x} 10 jit_single\n")
    for name in ("jit_twin.0", "jit_twin.1", "jit_single.2"):
        (tmp_path / f"dnnl_dump_cpu_{name}.bin").write_bytes(NOPS)
    samples = [(7, 5, BASE), (7, 5, BASE + 64)]
    assert leaf_names(tmp_path, samples) == ["jit_twin", "jit_single.2"]


def test_a_dump_is_refused_when_samples_fall_inside_its_instructions(tmp_path):
    (tmp_path / "perf-7.map").write_text(f"{BASE:x} 6 jit_kernel.0\n")
    (tmp_path / "dnnl_dump_cpu_jit_kernel.0.bin").write_bytes(b"\xb8\1\0\0\0\xc3")
    assert join(tmp_path, [(7, 5, BASE + 5)])[1].codes[0].offsets == [0, 5]
    assert join(tmp_path, [(7, 5, BASE + 2)])[1].codes[0].data == b""
