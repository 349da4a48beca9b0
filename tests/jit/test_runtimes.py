"""Each runtime's names, lines and code, from stored recordings and, where it is here, live."""

import ast
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hotlens
from hotlens.formats._runtimes import prepared, recognise
from hotlens.formats.jitdump import v8
from hotlens.formats.jitdump.own import ORIGINS, Origins, Writer
from hotlens.formats.perfmap import read_regions
from hotlens.index.jit import bind_jit_frames
from hotlens.model.facts import FactsBuilder, samples_from_rows
from hotlens.model.frames import ProcessAddress, SourceLine
from hotlens.model.metrics import Metric
from hotlens.workflows import agents
from tests.jit.writers import NOPS, Folder, JitdumpWriter, join, leaf_names, messages
from tests.support import DATA, program, run, self_costs


def opened(workspace, name):
    root = workspace(f"runtimes/{name}")
    return root, hotlens.open(root, only="samples.txt")


def by_line(opened):
    return {line: n for (_, line), n in self_costs(opened.lines()["lines"]).items()}


def n_samples(root):
    return len((root / "samples.txt").read_text().splitlines())


def lines_of(opened, function, mnemonic):
    rows = opened.code(function)["instructions"]
    return {r["frames"][0]["line"] for r in rows if r["text"].startswith(mnemonic) and r["frames"]}


def problems_of(opened):
    return [p for r in opened.status()["recordings"] for p in r.get("problems") or ()]


def test_the_jvm_gives_methods_lines_and_code(workspace):
    _, jvm = opened(workspace, "jvm")
    names = {function["name"] for function in jvm.functions()["functions"]}
    assert {"demo.Hot.dot", "java.util.HashMap.merge"} <= names
    assert lines_of(jvm, "demo.Hot.dot", "vaddsd") == {7}
    costs = by_line(jvm)
    assert max(costs, key=costs.get) == 7


def test_the_jvms_own_map_has_sizes_of_sixteen_digits(tmp_path):
    name = "double demo.Hot.dot(double[], double[])"
    (tmp_path / "perf-7.map").write_text(f"0x00007fd2f0ec71c0 0x0000000000000270 {name}\n")
    assert read_regions(tmp_path / "perf-7.map", []) == [(0x7FD2F0EC71C0, 0x270, name)]
    assert "JDK" in messages(join(tmp_path, [(7, 1, 0x7FD2F0EC71C8)])[1])


def test_code_that_is_announced_late_owns_its_earlier_samples(tmp_path):
    writer = Writer(7, "x86_64")
    writer.load("first", 100, 0x1000, NOPS, Origins(is_late=True))
    writer.load("second", 200, 0x1000, NOPS, Origins(is_late=True))
    writer.save(tmp_path, "jvm", 300)
    samples = [(7, time, 0x1004) for time in (50, 150, 250)]
    assert leaf_names(tmp_path, samples) == ["first", "first", "second"]


@pytest.mark.parametrize("text", [b"{", b'{"rows": [[0, [3]]]}', b'{"lines": 1}', b"\xff"])
def test_a_damaged_table_of_stacks_costs_only_its_lines(tmp_path, text):
    writer = JitdumpWriter()
    writer.record(ORIGINS, 1, (0x1000).to_bytes(8, "little") + text)
    writer.load("kernel", 0x1000, 1)
    writer.save(tmp_path)
    ((site,),), facts = join(tmp_path, [(7, 2, 0x1004)])
    assert (site.function, site.lines) == ("kernel", ())
    assert "1 damaged record" in messages(facts)


def test_node_26_places_a_loop_that_was_entered_while_it_ran(workspace):
    root, node = opened(workspace, "node")
    costs = by_line(node)
    assert costs[3] + costs[4] >= 0.95 * n_samples(root)


@pytest.mark.parametrize("tier", ["*", "+", "o*", "o+", "*'", "o+'"])
def test_every_optimised_tier_of_v8(tier):
    assert v8.function(f"JS:{tier}work /a.js:1:14") == ("work", "/a.js", 1, 14, True)
    assert v8.function("JS:other /a.js:1:14").name == "other"


def test_cpython_functions_are_in_their_files(workspace):
    root, python = opened(workspace, "cpython")
    text = (root / "samples.txt").read_text()
    assert by_line(python)[5] == text.count("py::heavy") == 21
    assert any("`def` lines" in problem["cause"] for problem in problems_of(python))


def test_cpython_namesakes_get_no_line():
    text = (
        "class A:\n  def f(s):\n    def g(): pass\n    return lambda: 1, lambda: 2\ndef f(): pass"
    )
    wanted = {"A.f": 2, "A.f.<locals>.g": 3, "f": 5, "A.f.<locals>.<lambda>": 0, "<module>": 0}
    for name, line in wanted.items():
        place = recognise(f"py::{name}:/a:b.py", lambda path: text).place
        assert place == SourceLine("/a:b.py", line, name, line)


def test_numba_gives_lines_and_code(workspace):
    root, numba = opened(workspace, "numba")
    found = [lines_of(numba, "dist", mnemonic) for mnemonic in ("vsubsd", "vmulsd")]
    assert found == [{10}, {11}]
    assert sum(by_line(numba).values()) >= 0.95 * n_samples(root)


def test_julia_agrees_with_its_own_profile(workspace):
    root, julia = opened(workspace, "julia")
    costs, whole = by_line(julia), n_samples(root)
    assert costs[4] / whole == pytest.approx(212 / 933, abs=0.08)
    assert costs[5] / whole == pytest.approx(721 / 933, abs=0.08)
    assert lines_of(julia, "main", "vaddsd") == {4, 11}


def test_zero_bytes_are_not_shown_as_instructions(workspace):
    _, julia = opened(workspace, "julia-bare")
    assert [kernel["instructions"] for kernel in julia.kernels()["kernels"]] == [None]
    assert any("all zero" in problem["cause"] for problem in problems_of(julia))


def test_openvinos_layers_have_times_and_the_mix_is_sampled(workspace):
    root = workspace("runtimes/openvino")
    ((name, _, microseconds),) = ast.literal_eval((root / "printed.txt").read_text())
    found = hotlens.open(root).kernels()
    layers = [(each["name"], each["exec_count"], each["exec_ns"]) for each in found["layers"]]
    assert layers == [(name, 100, 100 * 1000 * microseconds)]
    assert found["kernels"][0]["sampled_opcodes"] == {
        "vfmadd231ps": 41,
        "vbroadcastss": 16,
        "vmovups": 6,
        "prefetcht0": 5,
        "mov": 2,
        "vpxor": 1,
        "vxorps": 1,
        "vmulps": 1,
        "sub": 1,
    }


def test_a_guessed_owner_takes_no_samples(workspace):
    """Text has no wall clock, so only the log's order is left."""
    root = workspace("runtimes/openvino")
    found = hotlens.open(root).kernels()
    hottest = found["kernels"][0]
    assert (hottest["owner"], hottest["samples"]) == ("guess", n_samples(root))
    assert not any(primitive["samples"] for primitive in found["primitives"])
    assert not hotlens.open(root).kernels(kernel="inner_product")["samples"]


def test_onednns_dumps_take_the_lines_that_were_traced_in_their_run(tmp_path):
    line, origins, writer = SourceLine("/gen.cpp", 5), Origins(), Writer(7, "x86_64")
    origins.set_stacks({0: (line,), 15: ()})
    writer.load("jit_k.0", 1, 0x1000, NOPS, origins)
    writer.save(tmp_path, "emitters", 2)
    prepared.write(tmp_path, [7])
    (tmp_path / "dnnl_dump_cpu_jit_k.0.bin").write_bytes(NOPS)
    facts = Folder(tmp_path).read("onednn")
    assert [facts.codes[0].stack_of(index) for index in range(16)] == [(line,)] * 15 + [()]
    assert not facts.problems


@pytest.mark.parametrize("pids", [(), (7,)])
def test_jit_is_advised_only_if_it_was_not_used(tmp_path, pids):
    (tmp_path / "perf.jit").mkdir()
    prepared.write(tmp_path / "perf.jit", pids)
    builder = FactsBuilder()
    stack = builder.stack([builder.frame(ProcessAddress(7, 0x1000))])
    facts = builder.facts()
    facts.samples = [samples_from_rows([stack], {Metric("cycles", "samples"): None})]
    bind_jit_frames(facts, Folder(tmp_path), prepared.pids_near(str(tmp_path / "perf.data")))
    assert "1 sample in code in anonymous memory" in messages(facts)
    assert ("--jit" in messages(facts)) == (not pids)


def test_the_python_hook_gives_way_to_the_users_own(tmp_path):
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    shutil.copy(Path(agents.__file__).with_name("hooks.py"), tmp_path / "ours/sitecustomize.py")
    (tmp_path / "theirs/sitecustomize.py").write_text("mark = 'theirs'")
    script = "import sys, sitecustomize as s; print(s.mark, any('/ours' in p for p in sys.path))"
    path = {"PYTHONPATH": f"{tmp_path}/ours:{tmp_path}/theirs"}
    assert subprocess.check_output([sys.executable, "-c", script], env=path) == b"theirs False\n"


def test_a_live_jvm_has_inlined_callers(tmp_path):
    shutil.copy(Path(__file__).with_name("programs") / "Spin.java", tmp_path)
    subprocess.run([program("javac"), "Spin.java"], cwd=tmp_path, check=True)
    program("perf")
    run(tmp_path, "record", "--jit", "-o", "p.data", "--", program("java"), "-Xbatch", "Spin")
    jvm = hotlens.open(tmp_path, only="p.data")
    costs = by_line(jvm)
    assert max(costs, key=costs.get) == 3
    rows = jvm.code("Spin.main")["instructions"]
    assert [3, 8] in [[frame["line"] for frame in row["frames"]] for row in rows]


@pytest.mark.parametrize("mode", [[], ["--jit"]], ids=["plain", "jit"])
def test_the_command_is_found_on_the_users_own_path(tmp_path, mode):
    """perf would put /usr/bin before a virtual environment or a version manager."""
    program("perf")
    (tmp_path / "true").write_text("#!/bin/sh\necho own\n")
    (tmp_path / "true").chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert run(tmp_path, "record", *mode, "--", "true", env=path).stdout.startswith("own\n")


@pytest.mark.parametrize(
    ("runtime", "script", "line"), [("cpython", "calc.py", 5), ("numba", "nb.py", 10)]
)
def test_a_live_python(tmp_path, runtime, script, line):
    if not (importlib.util.find_spec("numba") if runtime == "numba" else sys.version_info[1] >= 12):
        pytest.skip(f"this Python cannot run {runtime}'s part")
    program("perf")
    shutil.copy(DATA / "runtimes" / runtime / script, tmp_path)
    run(tmp_path, "record", "--jit", "-o", "p.data", "--", sys.executable, script)
    assert line in by_line(hotlens.open(tmp_path, only="p.data"))
