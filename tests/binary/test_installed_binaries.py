"""An installed binary whose sources are elsewhere: its instructions get lines when opened."""

import shutil

import pytest

from hotlens.binary.elf import Elf
from hotlens.binary.program import Program
from tests.binary.building import build, opened, symbolize
from tests.profiles.perf_writer import PerfData
from tests.support import answer, run, self_costs

BASE = 0x100000


@pytest.fixture
def recorded(tmp_path):
    """Return a workspace with one sample in `main`, the binary, and main's lines by offset."""
    binary = build(tmp_path / "built", "g++", name="lua")  # An interpreter is no user's own.
    program, elf = opened(binary), Elf(str(binary))
    main = program.code(*program.symbols_named("main"))
    frames = symbolize(binary, [main.address + offset for offset in main.offsets])
    text, data = elf.section(".text"), PerfData()
    fields = data.pack(
        "ii3QB3x20sII", 7, 7, BASE, elf.size, 0, 20, bytes.fromhex(elf.build_id), 5, 2
    )
    name = bytes(binary) + bytes(8 - len(bytes(binary)) % 8)
    data.event(10, fields + name, 1, misc=2 | 1 << 14)
    data.sample(2, 7, BASE + main.address - text.address + text.offset)
    (root := tmp_path / "workspace").mkdir()
    (root / "perf.data").write_bytes(data.as_file())
    return root, binary, frames


def first_answer(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Program, "codes_and_lines")
        assert [row["name"] for row in answer(root, "lines")["unplaced"]][:1] == ["main"]


def assert_has_lines(root, frames):
    listing = run(root, "code", "main").stdout
    places = {
        f"{stack[0]['FileName']}:{stack[0]['Line']}\n" for stack in frames if stack[0]["Line"]
    }
    assert len(places) > 3
    assert [place for place in places if place not in listing] == []


def test_a_listing_looks_the_lines_up(recorded, monkeypatch):
    root, _, frames = recorded
    first_answer(root, monkeypatch)
    assert_has_lines(root, frames)


@pytest.mark.parametrize("command", [["pack", "perf.data"], ["merge", "perf.data"]])
def test_a_pack_holds_them(recorded, monkeypatch, command):
    root, binary, frames = recorded
    first_answer(root, monkeypatch)
    run(root, *command, "-o", "p.hotlens")
    binary.unlink()
    (root / "perf.data").unlink()
    assert_has_lines(root, frames)


def test_sources_that_arrive_later_get_their_instructions(recorded, monkeypatch):
    root, binary, frames = recorded
    first_answer(root, monkeypatch)
    shutil.copytree(binary.parent / "src", root / "src")
    own = [next(f for f in stack if "/src/" in f["FileName"]) for stack in frames]
    places = [("src/" + f["FileName"].rpartition("/")[2], f["Line"]) for f in own]
    rows = answer(root, "lines")["lines"]
    assert self_costs(rows) == {places[0]: 1}
    assert rows[0]["instructions"] == places.count(places[0])


def test_without_the_binary_a_listing_says_why_it_has_none(recorded, monkeypatch):
    root, binary, _ = recorded
    first_answer(root, monkeypatch)
    binary.unlink()
    done = run(root, "code", "main")
    assert "recorded build is no longer there" in done.stdout + done.stderr
