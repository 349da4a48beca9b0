"""Line tables of jitdumps, as the specification and as V8 and LLVM write them."""

import contextlib
import random

import pytest

from hotlens.model.problems import HotlensError
from tests.jit.writers import Folder, JitdumpWriter, messages
from tests.support import DATA

BASE = 0x7F0000001000
MAIN = """\
function outer(a) {
  return helper(a) + near(a);
}
function near(b) {
  return b * 2;
}
"""
OTHER = """\
// Another script.
function helper(value) {
  const product = value * value;
  value += product;
  return value;
}
"""


def lines_of(code):
    stacks = [code.stack_of(index) for index in range(len(code.offsets))]
    return [(stack[0].file, stack[0].line) if stack else None for stack in stacks]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("shift", [0, 0x40])
def test_an_entry_holds_until_the_next(tmp_path, order, shift):
    writer = JitdumpWriter(order=order)
    entries = [(0, 3, b"a.c"), (2, 4, b"\xff"), (2, 5, b"\xff"), (3, 0, b"\xff"), (4, 9, b"b.c")]
    writer.load("f", BASE, 1, lines=[(at + shift, line, 0, file) for at, line, file in entries])
    writer.record(99, 2, b"a record of a later version")
    writer.load("bare", BASE, 3)
    writer.save(tmp_path)
    first, bare = Folder(tmp_path).read("jitdump").codes
    assert lines_of(first) == [("a.c", 3)] * 2 + [("a.c", 5), None] + [("b.c", 9)] * 12
    assert lines_of(bare) == [None] * 16


def test_an_undecidable_convention_is_stated(tmp_path):
    writer = JitdumpWriter()
    writer.load("f", BASE, 1, b"\x90" * 200, [(0x48, 3, 0, b"a.c")])
    writer.save(tmp_path)
    facts = Folder(tmp_path).read("jitdump")
    assert lines_of(facts.codes[0]).index(("a.c", 3)) == 0x48
    assert "taken as exact" in messages(facts)


@pytest.mark.parametrize("prefix", ["/my app/", "file:///my%20app/"])
def test_v8_positions_go_to_the_script_that_can_have_them(tmp_path, prefix):
    (tmp_path / "main.js").write_text(MAIN)
    (tmp_path / "other.js").write_text(OTHER)
    writer = JitdumpWriter(is_v8=True)

    def load(name, script, start, positions):
        garbage = b"\0" * len(prefix + script)
        lines = [(0x40 + at, *position, garbage) for at, position in enumerate(positions)]
        writer.load(f"JS:{name} {prefix}{script}:{start}", BASE, 1, b"\x90" * len(lines), lines)

    load("^helper", "other.js", "2:16", [(2, 16), (3, 25), (5, 3)])
    load("^near", "main.js", "4:14", [(4, 14), (5, 3), (5, 12)])
    # Its own call; the helper's; near's; one that both scripts have; one that neither has.
    load("*outer", "main.js", "1:15", [(1, 15), (2, 10), (3, 25), (5, 12), (5, 3), (40, 1)])
    writer.save(tmp_path)
    helper, _, outer = Folder(tmp_path).read("jitdump").codes
    main, other = "/my app/main.js", "/my app/other.js"
    assert lines_of(outer) == [(main, 1), (main, 2), (other, 3), (main, 5), None, None]
    assert [outer.stack_of(index)[0].function for index in (1, 2, 3)] == ["outer", "helper", "near"]
    assert lines_of(helper) == [None] * 3


def test_node_18_abbreviates_garbage_names_and_gives_no_column(tmp_path):
    (tmp_path / "main.js").write_text(MAIN)
    writer, garbage = JitdumpWriter(is_v8=True), b"\1\0\2\0n.js"
    lines = [(0x40, 1, 15, garbage), (0x41, 2, 10, b"\xff"), (0x42, 2, 3, garbage)]
    writer.load("LazyCompile:*outer /main.js:1", BASE, 1, b"\x90" * 3, lines)
    writer.save(tmp_path)
    (code,) = Folder(tmp_path).read("jitdump").codes
    assert lines_of(code) == [("/main.js", line) for line in (1, 2, 2)]


@pytest.mark.parametrize("name", ["jitdump-moves/jit-30510.dump", "node-jit/jit-22541.dump"])
def test_damage_gives_less_or_a_message(tmp_path, name):
    data, rng = (DATA / name).read_bytes()[:12000], random.Random(1)

    def traced(content):
        (tmp_path / "jit-1.dump").write_bytes(content)
        with contextlib.suppress(HotlensError):
            return sum(len(code.offsets) for code in Folder(tmp_path).read("jitdump").codes)
        return 0

    whole = traced(data)
    for _ in range(40):
        assert traced(data[: rng.randrange(4, len(data))]) <= whole
        damaged = bytearray(data)
        for _ in range(8):
            damaged[rng.randrange(4, len(data))] = rng.choice([0, 0x7F, 0xFF])
        assert traced(damaged) <= len(data)
