"""Verdicts on loops whose causes are known by construction."""

import os
import re
import subprocess
import time
from collections import Counter

import pytest
from iced_x86 import Decoder, InstructionInfoFactory, OpAccess, RegisterExt

import hotlens
from hotlens.binary.disassembly import describe
from hotlens.binary.mca import find_mca
from hotlens.binary.operations import READERS
from hotlens.index.code import CompiledCode
from hotlens.model.recordings import FoundBinary
from tests.loops.corpus import BUILDS, COMPILERS, CORPUS, compile_corpus, lines_marked, pairs
from tests.support import program


@pytest.fixture(autouse=True)
def no_estimates(monkeypatch, request):
    if "estimate" not in request.node.name:
        monkeypatch.setattr("hotlens.workspace.loops.find_mca", lambda root: None)


def loops_of(root, source, *flags, compiler="gcc", name="a.c"):
    (root / name).write_text(source)
    subprocess.run([program(compiler), "-g", "-c", name, *flags], cwd=root, check=True)
    return hotlens.open(root).loops(name)["loops"]


def test_there_are_thirty_pairs():
    assert len([pair for pair in pairs() if pair.cured_lines]) >= 30


@pytest.mark.parametrize("build", BUILDS)
def test_a_cause_is_named_on_its_loop_and_not_on_the_twin(tmp_path, build):
    compiler, level = BUILDS[build]
    compile_corpus(tmp_path, program(compiler), level)
    causes = {}
    for loop in hotlens.open(tmp_path).loops("loops.c")["loops"]:
        causes.setdefault(loop["line"], set()).update(loop["causes"])
    wanted = [pair for pair in pairs() if pair.is_in(build)]
    assert [pair.name for pair in wanted if pair.cause not in causes[pair.line]] == []
    assert [p.name for p in wanted if any(p.cause in causes[n] for n in p.cured_lines)] == []
    for rare in ("call", "spills", "gather", "unoptimized"):
        meant = {pair.line for pair in pairs() if pair.cause == rare}
        meant |= lines_marked("also calls") if rare == "call" else set()
        assert {line for line, found in causes.items() if rare in found} <= meant


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_look_alikes_get_their_own_remedy_or_none(tmp_path, compiler):
    source, found = (CORPUS / "kinds.cpp").read_text(), {}
    for loop in loops_of(tmp_path, source, "-O3", compiler=COMPILERS[compiler], name="a.cpp"):
        kinds = (f"{each['cause']}/{each['kind']}" for each in loop["verdicts"])
        found.setdefault(loop["line"], set()).update(kinds)
    marks = (re.search(r"// is([^:]*):?(.*)", row) for row in source.splitlines())
    wanted = {
        line: set(mark[1].split())
        for line, mark in enumerate(marks, 1)
        if mark and mark[2].strip() in ("", compiler)
    }
    assert {line: found[line] for line in wanted} == wanted


def test_loads_and_stores_agree_with_the_decoders_own_tables(tmp_path):
    compile_corpus(tmp_path, program("gcc"), "-O3", "-march=skylake-avx512")
    path, tables, n_checked = str(tmp_path / "loops.o"), InstructionInfoFactory(), 0
    reading = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
    writing = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
    for code in CompiledCode(FoundBinary(path, path, False)).in_files(bool):
        for described, instruction in zip(describe(code), Decoder(64, code.data), strict=True):
            if instruction.is_stack_instruction or described.mnemonic in ("vzeroupper", "xchg"):
                continue
            ours, info = READERS["x86-64"](described.text), tables.info(instruction)
            accesses = [each.access for each in info.used_memory()]
            assert ours.is_load == any(each in reading for each in accesses), described.text
            assert ours.is_store == any(each in writing for each in accesses), described.text
            written = {
                RegisterExt.full_register(each.register)
                for each in info.used_registers()
                if each.access in writing
            }
            if ours.kind != "gather":  # It clears its mask.
                assert len(set(ours.writes) - {"flags"}) == len(written), described.text
            n_checked += 1
    assert n_checked > 2000


DOT = """float dot(const float *a, const float *b, int n) {
    float s = 0;
    for (int i = 0; i < n; i++)
        s += a[i] * b[i];
    return s;
}
"""


def test_instructions_outrank_a_claim_to_have_vectorized(tmp_path):
    flags = ["-O3", "-fsave-optimization-record", "-fopt-info-vec=claims"]
    (loop,) = loops_of(tmp_path, DOT, *flags)
    assert "loop vectorized" in (tmp_path / "claims").read_text()
    assert (loop["line"], loop["total"], loop["vector_bits"]) == (3, None, 0)
    assert loop["causes"] == ["dependency-chain", "scalar"] and loop["remarks"] == []
    (loop,) = loops_of(tmp_path, DOT, *flags, "-ffast-math", "-mavx2")
    assert (loop["vector_bits"], loop["causes"]) == (256, [])
    assert [r["message"] for r in loop["remarks"]] == ["loop vectorized using 32 byte vectors"]


def test_clangs_reason_is_quoted_until_the_source_is_newer(tmp_path):
    found = loops_of(tmp_path, DOT, "-O2", "-fsave-optimization-record", compiler="clang-19")
    assert Counter(loop["role"] for loop in found) == {"main": 1, "remainder": 1}
    main = next(loop for loop in found if loop["role"] == "main")
    (remark,) = main["remarks"]
    assert remark["line"] == 4 and "safe to reorder floating-point" in remark["message"]
    assert remark["message"] in main["verdicts"][1]["evidence"]
    os.utime(tmp_path / "a.opt.yaml", (1e9, 1e9))
    assert not any(loop["remarks"] for loop in hotlens.open(tmp_path).loops()["loops"])


def test_a_damaged_record_is_named_and_the_verdict_stands(tmp_path, caplog):
    loops_of(tmp_path, DOT, "-O2", "-fsave-optimization-record")
    record = tmp_path / "a.c.opt-record.json.gz"
    record.write_bytes(record.read_bytes()[:500])
    assert "dependency-chain" in hotlens.open(tmp_path).loops()["loops"][0]["causes"]
    assert record.name in caplog.text


@pytest.mark.parametrize("compiler", ["gcc", "clang-19", "aarch64-linux-gnu-gcc"])
def test_an_unoptimized_loop_is_not_said_to_spill(tmp_path, compiler):
    (loop,) = loops_of(tmp_path, DOT, "-O0", compiler=compiler)
    assert (loop["causes"], loop["spills"]) == (["unoptimized"], 0)


@pytest.mark.parametrize("flags", [["gcc"], ["clang-19", "--target=aarch64-linux-gnu"]])
def test_an_unoptimized_loop_is_not_blamed_on_its_iterators_calls(tmp_path, flags):
    source = """struct At { float &operator*(); void operator++(); bool operator!=(At &); };
struct Range { At begin(), end(); };
float sum(Range range, float s) {
    for (float x : range)
        s += x;
    return s;
}
"""
    (loop,) = loops_of(tmp_path, source, "-O0", *flags[1:], compiler=flags[0], name="a.cpp")
    assert loop["causes"] == ["unoptimized"]


@pytest.mark.parametrize(("level", "causes"), [("-O1", []), ("-O2", []), ("-O0", ["unoptimized"])])
def test_a_volatile_counter_is_no_sign_of_an_unoptimized_build(tmp_path, level, causes):
    source = """int spin(int sum) {
    for (volatile long i = 0; i < 30000000; i++)
        sum += i;
    return sum;
}
"""
    assert [loop["causes"] for loop in loops_of(tmp_path, source, level)] == [causes]


def test_a_function_of_another_library_is_not_to_be_inlined(tmp_path):
    source = '#include <unistd.h>\nint main(void) {\n    while (!access("hold", 0)) {}\n}\n'
    (tmp_path / "a.c").write_text(source)
    subprocess.run([program("gcc"), "-g", "-O2", "a.c", "-o", "a"], cwd=tmp_path, check=True)
    (loop,) = hotlens.open(tmp_path).loops()["loops"]
    assert loop["verdicts"][0]["remedy"].startswith("call it less often")


def test_what_follows_a_call_that_never_returns_makes_no_loop(tmp_path):
    body = "1: test %edi, %edi; jz 2f; ret; 2: call abort; jmp 1b"
    assert loops_of(tmp_path, f'void f(void) {{ __asm__("{body}"); }}', "-O2") == []


def test_a_librarys_loop_is_not_put_on_its_callback(tmp_path):
    source = """#include <algorithm>
struct Less {
    bool operator()(int a, int b) const { return a % 64 < b % 64; }
};
void order(int *a, int n) { std::sort(a, a + n, Less()); }
"""
    found = loops_of(tmp_path, source, "-O2", compiler="g++", name="a.cpp")
    assert {loop["line"] for loop in found} == {5}


def test_loops_lie_on_their_statements(tmp_path):
    source = """#include <numeric>
void rows(float *a, const float *b, int n, int m) {
    for (int i = 0; i < n; i++) {
        int j = 0;
        do {
            a[i * m + j] += b[j];
        } while (++j < m);
        a[i] += std::accumulate(b, b + m, 0.f);
    }
}
void unrolled(float *a, int n) {
    while (n--) {
#pragma GCC unroll 3
        for (int k = 0; k < 3; k++)
            *a++ *= k + 2;
    }
}
"""
    found = loops_of(tmp_path, source, "-O2", compiler="g++", name="a.cpp")
    roles = {loop["line"]: loop["role"] for loop in found}
    assert roles == {3: "outer", 5: "main", 8: "main", 12: "main"}


def test_a_builds_loops_are_cached_until_it_or_its_source_changes(tmp_path, monkeypatch, caplog):
    loops_of(tmp_path, DOT, "-O2")
    first = hotlens.open(tmp_path).loops()
    with monkeypatch.context() as patch:
        patch.delattr("hotlens.workspace.loops.find_loops")
        assert hotlens.open(tmp_path).loops() == first
    (tmp_path / "a.c").write_text("\n" + DOT)
    os.utime(tmp_path / "a.c", (time.time() + 5,) * 2)
    assert [loop["line"] for loop in hotlens.open(tmp_path).loops()["loops"]] == [4]
    assert "a.o is older than a.c" in caplog.text
    loops_of(tmp_path, "\n" + DOT, "-O0")
    assert [(x["line"], x["causes"]) for x in hotlens.open(tmp_path).loops()["loops"]] == [
        (4, ["unoptimized"])
    ]


def test_a_rare_call_or_division_is_no_cause(tmp_path):
    source = """void fail(void);
void f(int *a, int n, int m) {
    for (int i = 0; i < n; i++) {
        if (a[i] < 0) fail();
        if (a[i] == 7) a[i] /= m;
    }
}
"""
    assert {cause for x in loops_of(tmp_path, source, "-O2") for cause in x["causes"]} == set()


def test_the_estimate_is_llvm_mcas_and_never_the_workspaces(tmp_path, monkeypatch):
    if not (mca := find_mca(tmp_path)):
        pytest.skip("llvm-mca is not installed")
    (tmp_path / "llvm-mca").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / "llvm-mca").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    estimate = loops_of(tmp_path, DOT, "-O2")[0]["estimate"]
    assembly = subprocess.check_output(["gcc", "-O2", "-S", "-o-", "a.c"], cwd=tmp_path, text=True)
    body = re.search(r"(\.L\d+):\n[^:]*jne\t\1\n", assembly)[0]
    report = subprocess.check_output([mca, f"-mcpu={estimate['cpu']}"], input=body, text=True)
    assert estimate["cycles"] == round(int(re.search(r"Cycles: +(\d+)", report)[1]) / 100, 1)
    assert not (tmp_path / "ran").exists()


def test_a_jit_kernels_loop_is_on_its_emitters_line(workspace):
    root = workspace("xbyak-kernels")
    found = {loop["code"]: loop for loop in reversed(hotlens.open(root).loops()["loops"])}
    one, four = found["jit_avx2_dot_kernel.0"], found["jit_avx2_dot_kernel.1"]
    assert (one["vector_bits"], one["causes"], four["causes"]) == (256, ["dependency-chain"], [])
    # The jump itself is untraced, so the line is that of the count before it.
    assert (one["file"], one["line"]) == ("src/emitters.hpp", 45)
