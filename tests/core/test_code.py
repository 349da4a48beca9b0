"""Code from binaries and object files, and the loops in its flow graph."""

import os
import random
import re
import subprocess

import pytest

import hotlens
from hotlens.analysis.code.flow import flow_graph
from hotlens.binary.disassembly import Described
from hotlens.model.code import Code
from tests.support import program, run

SOURCE = """\
void report(long);
void grid(long *a, long n) {
  for (long i = 0; i < n; i++)
    for (long j = 0; j < n; j++)
      report(a[i] * a[j]);
}
"""


def graph(*steps):
    """Each instruction takes one byte, and is a flow or a (flow, target)."""
    code = Code(
        name="f", kind="function", offsets=list(range(len(steps))), lengths=[1] * len(steps)
    )
    pairs = (step if isinstance(step, tuple) else (step, None) for step in steps)
    return flow_graph(code, [Described("op", "op", *pair) for pair in pairs])


def bodies(found):
    """Return each loop's instructions, by its header's first."""
    blocks = found.blocks
    return {
        blocks[loop.header].start: {
            i for n in loop.blocks for i in range(blocks[n].start, blocks[n].stop)
        }
        for loop in found.loops
    }


def test_a_jump_back_to_a_shared_exit_is_no_loop():
    assert not graph(("branch", 2), "return", "next", ("jump", 1)).loops


def test_a_rotated_loop_with_a_part_out_of_line():
    found = graph(("jump", 3), ("branch", 5), "next", ("branch", 1), "return", ("jump", 2))
    assert bodies(found) == {3: {1, 2, 3, 5}}


def test_an_interpreters_switch_is_a_loop():
    assert bodies(graph("next", "indirect", ("jump", 1), "return", ("jump", 1))) == {1: {1, 2, 4}}


@pytest.mark.parametrize("seed", range(40))
def test_loops_agree_with_the_definition_of_dominance(seed):
    generator, size = random.Random(seed), 12
    targets = [generator.randrange(size) for _ in range(size - 1)]
    edges = {at: {at + 1, target} for at, target in enumerate(targets)} | {size - 1: set()}

    def reached(start, without):
        seen, pending = set(), [start]
        while pending:
            if (at := pending.pop()) not in seen and at != without:
                seen.add(at)
                pending += edges[at]
        return seen

    expected = {}
    for header in range(size):
        latches = {at for at in edges if header in edges[at]} - reached(0, header)
        if latches:
            expected[header] = {header} | {at for at in edges if reached(at, header) & latches}
    found = graph(*(("branch", target) for target in targets), "return")
    assert bodies(found) == expected
    for loop in found.loops:
        outer = [n for n, other in enumerate(found.loops) if set(loop.blocks) < set(other.blocks)]
        assert loop.parent == min(outer, key=lambda n: len(found.loops[n].blocks), default=None)


@pytest.mark.parametrize("output", [["-c", "-o", "grid.o"], ["-shared", "-fPIC", "-o", "grid.so"]])
def test_code_needs_no_recording(tmp_path, output):
    (tmp_path / "grid.c").write_text(SOURCE)
    subprocess.run([program("gcc"), "-O1", "-g", "grid.c", *output], cwd=tmp_path, check=True)
    command = [program("objdump"), "-l", "--disassemble=grid", "--no-show-raw-insn", output[-1]]
    dump, line, counts = subprocess.check_output(command, cwd=tmp_path, text=True), 0, {}
    for row in dump.splitlines():
        line = int(found[1]) if (found := re.search(r"grid\.c:(\d+)", row)) else line
        counts[line] = counts.get(line, 0) + bool(re.match(r" +[0-9a-f]+:\t", row))
    workspace = hotlens.open(tmp_path)
    instructions = workspace.code("grid.c:5")["instructions"]
    assert len(instructions) == counts[5]
    assert any("report" in instruction["text"] for instruction in instructions)
    assert len(workspace.code("grid")["instructions"]) == sum(counts.values())
    assert run(tmp_path, "code", "grid").stdout.count("; loop of") == 2

    (tmp_path / "grid.c").write_text("\n" + SOURCE)
    os.utime(tmp_path / output[-1], (1e9, 1e9))
    assert not any(row["frames"] for row in workspace.code("grid")["instructions"])
