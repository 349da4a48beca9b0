"""Emitter lines from unmodified programs, whose instructions hold the numbers of their lines."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

import hotlens
from hotlens.cli import _hotlens
from hotlens.formats.jitdump.own import Origins, Writer
from hotlens.model.problems import HotlensError
from hotlens.workflows.agents import building, tracing
from hotlens.workflows.record import Sampling
from hotlens.workflows.record_jit import record_jit
from tests.jit.writers import NOPS
from tests.support import document_of, program, self_costs

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def built(tmp_path, tmp_path_factory, monkeypatch):
    """Return a function that builds a program into the working folder, each only once."""
    program("perf")
    shared = tmp_path_factory.getbasetemp() / "emitters"
    shared.mkdir(exist_ok=True)
    monkeypatch.setattr(building, "cache_folder", lambda: shared)
    monkeypatch.chdir(tmp_path)

    def build(library, compiler="g++", level="-O0"):
        if os.uname().machine != "x86_64" or not os.path.isdir(f"/usr/include/{library}"):
            pytest.skip(f"{library} for x86-64 is not installed")
        binary = shared / f"{library}-{compiler}{level}"
        if not binary.exists():
            shutil.copy(PROGRAMS / f"{library}.cpp", shared)
            command = [program(f"{compiler}-19", compiler), "-g", level, f"{library}.cpp", "-o"]
            flags = ["-pthread", *["-lasmjit"] * (library == "asmjit")]
            subprocess.run([*command, binary, *flags], cwd=shared, check=True)
        shutil.copy(binary, "program")
        return Path(shutil.copy(PROGRAMS / f"{library}.cpp", ".")).read_text().split("\n")

    return build


def record(*arguments, name="p", emitters=()):
    """Record, and check that the program prints and returns what it does untraced."""
    command = ["./program", *arguments]
    with open("printed", "w") as out:
        done = record_jit(command, Sampling(), Path(f"{name}.data"), out, emitters=emitters)
    alone = subprocess.run(command, capture_output=True, text=True)
    assert (done.status, Path("printed").read_text()) == (alone.returncode, alone.stdout)
    return hotlens.open(only=[f"{name}.data", f"{name}.jit"])


def count_right(recording, kernel, source):
    """Return how many instructions have their emitter's line, and how many have none."""
    rows = recording.code(kernel)["instructions"]
    for row in (row for row in rows if row["frames"]):
        line, mnemonic = row["frames"][0]["line"], row["text"].split()[0]
        assert {"je": "jz", "jne": "jnz"}.get(mnemonic, mnemonic) + "(" in source[line - 1], row
        if "__LINE__" in source[line - 1]:
            assert int(row["text"].rpartition(",")[2], 0) == line, row
    placed = sum(bool(row["frames"]) for row in rows)
    return placed, len(rows) - placed


def remedies(recording):
    problems = [p for r in recording.status()["recordings"] for p in r.get("problems") or ()]
    return "\n".join(f"{problem['cause']}; {problem['remedy']}" for problem in problems)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_every_instruction_is_on_the_line_that_emitted_it(built, compiler, level):
    source = built("xbyak", compiler, level)
    recording = record()
    assert count_right(recording, "Loop.0", source) == (11, 0)
    assert count_right(recording, "Loop.1", source) == (1511, 0)
    assert count_right(recording, "Reused.3", source) == (6, 0)
    arms = count_right(recording, "Arms.2", source)
    assert arms == (6, 0) or (level == "-O2" and arms == (4, 2))
    assert arms == (6, 0) or "merged" in remedies(recording)
    in_kernels = sum(kernel["samples"] or 0 for kernel in recording.kernels()["kernels"])
    costs = self_costs(recording.lines()["lines"])
    assert (
        sum(n for (_, line), n in costs.items() if line == 22 or 31 <= line <= 42)
        >= 0.9 * in_kernels
        > 0
    )
    # The padding's 4,500 faults cost far more than a sample.
    assert costs.get(("xbyak.cpp", 28), 0) <= 0.2 * in_kernels


def test_a_real_crash_still_reaches_the_programs_handler(built):
    source = built("xbyak")
    assert count_right(record("crash"), "Loop.0", source) == (11, 0)


def test_code_that_is_read_into_a_buffer_runs_and_has_no_line(built):
    source = built("xbyak")
    assert count_right(record("read"), "Base.4", source) == (1, 2)


def test_a_forked_child_has_its_parents_kernels_and_its_own(built):
    built("xbyak")
    assert "unknown code" not in str(record("fork").status())
    assert len(list(Path("p.jit").glob("*.dump"))) == 2


def test_beyond_the_budget_a_second_run_traces_the_hot_kernels(built, monkeypatch):
    source = built("xbyak")
    monkeypatch.setattr(tracing, "_BUDGET_NANOSECONDS", 0)
    first = record()
    assert count_right(first, "Loop.0", source) == (0, 11)
    advice = remedies(first)
    assert "--emitters 0,1 -- ./program" in advice or "--emitters 1,0 -- ./program" in advice
    second = record(name="q", emitters=[1])
    assert count_right(second, "Loop.1", source) == (1511, 0)
    assert count_right(second, "Loop.0", source) == (0, 11)


def test_asmjits_assembler_has_lines_and_its_builder_none(built):
    source = built("asmjit")
    recording = record()
    assert count_right(recording, "emit.0", source) == (3006, 0)
    assert count_right(recording, "run.1", source) == (0, 6)
    assert all(kernel["samples"] for kernel in recording.kernels()["kernels"])
    assert "Builder" in remedies(recording)


def test_two_runs_differ_only_where_the_generator_did(built):
    source = built("xbyak")
    record()
    record("long", name="q")
    found = document_of(["code", "--json", "--diff", "p.data:Loop.0", "q.data"])
    (change,) = found["changes"]
    (before,), (after,) = change["before"], change["after"]
    assert "sub(" in source[before["frames"][0]["line"] - 1]
    assert "imul(" in source[after["frames"][0]["line"] - 1]
    assert found["same"] == 10
    assert 0 <= after["samples"] <= found["after"]["samples"] > 0
    text = CliRunner().invoke(_hotlens, ["code", "--diff", "p.data:Loop.1", "q.data"]).stdout
    assert "0 changes; 1,511 instructions the same" in text


def compared(folder, before, after):
    writer = Writer(7, "x86_64")
    writer.load("a", 1, 0x7F0000001000, bytes.fromhex(before), Origins())
    writer.load("b", 1, 0x7F0000002000, bytes.fromhex(after), Origins())
    writer.save(folder, "emitters", 2)
    changes = document_of(["code", "--json", "--root", folder, "--diff", "a", "b"])["changes"]
    return [[[row["offset"] for row in change[side]] for side in change] for change in changes]


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        # mov rax,ADDRESS; call outside; ret
        ("48b8 0010000000 7f0000 e800000100 c3", "48b8 0020000000 560000 e800000200 c3", []),
        # A constant is no address.
        ("48b8 0100000000000080 c3", "48b8 0200000000000080 c3", [[[0], [0]]]),
        # An instruction is added to a loop, whose jump and rip-relative table move with it.
        ("488d0540000000 ffc9 75fc c3", "488d0542000000 ffc9 ffc0 75fa c3", [[[], [9]]]),
        # The jump leads elsewhere.
        ("ffc0 ffc9 75fc c3", "ffc0 ffc9 75fa c3", [[[4], [4]]]),
    ],
)
def test_addresses_are_no_difference(tmp_path, before, after, changes):
    assert compared(tmp_path, before, after) == changes


def test_an_unknown_kernel_is_named(tmp_path):
    compared(tmp_path, NOPS.hex(), NOPS.hex())
    with pytest.raises(HotlensError, match="nowhere: no such file, and no such code"):
        document_of(["code", "--json", "--root", tmp_path, "--diff", "a", "nowhere"])
