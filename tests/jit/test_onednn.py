"""oneDNN's files as runs really leave them: stale, scattered, cut and rebuilt."""

import shutil
import struct
import subprocess

import pytest

from hotlens.formats.onednn.log import read_log
from tests.jit.writers import NOPS, Folder, JitdumpWriter, messages
from tests.support import DATA, ask, program, run, self_costs, status_of, table

CREATE = "onednn_verbose,v1,primitive,create:{},cpu,{},jit:avx2,forward,src:f32,,,2x3,0.5\n"
DUMPED = "[ oneDNN ] dump_jit_code: dnnl_dump_cpu_{}.bin\n"
LAYER = "[ DEBUG ] graph.cpp:8 CreatePrimitives() LOADTIME_createPrimitive {} jit_FP32 [+ 1/2 ms]\n"


def write_run(folder, names, log):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / f"dnnl_dump_cpu_{name}.bin").write_bytes(NOPS)
    (folder / "run.log").write_text(log)


def labels_of(folder):
    return {code.name: code.labels for code in Folder(folder).read("onednn").codes}


def kernels(root, *arguments):
    return {kernel["name"]: kernel for kernel in ask(root, "kernels", *arguments)["kernels"]}


def generated(root):
    return self_costs(ask(root, "lines", "--only", "dumps")["lines"], "instructions")


def test_a_layer_that_builds_a_primitive_again_shares_no_kernel(tmp_path):
    log = []
    for number, layer in enumerate("ab"):
        log += [DUMPED.format(f"conv.{number}"), LAYER.format(layer)]
        log.append(CREATE.format("cache_miss", "convolution"))
    write_run(tmp_path, ["conv.0", "conv.1"], "".join(log))
    owners = [(its["layer"], its.get("other_layers")) for its in labels_of(tmp_path).values()]
    assert owners == [("a", None), ("b", None)]


def test_layers_own_the_kernels_before_them(tmp_path):
    log = [DUMPED.format("own.0"), LAYER.format("my norm"), DUMPED.format("conv.1")]
    log += [LAYER.format("a"), "[12:00:01] " + CREATE.format("cache_miss", "convolution")]
    log += [LAYER.format("b"), CREATE.format("cache_hit", "convolution")]
    write_run(tmp_path, ["own.0", "conv.1"], "".join(log))
    labels = labels_of(tmp_path)
    assert labels["own.0"] == {"layer": "my norm", "owner": "none"}
    assert labels["conv.1"] == {
        "layer": "a",
        "other_layers": "b",
        "primitive": "convolution",
        "implementation": "jit:avx2",
        "shape": "2x3",
        "owner": "log",
    }


def test_interleaved_threads_leave_the_owner_unknown(tmp_path):
    log = [f"[ oneDNN ] dump_debug_traces: dnnl_traces_cpu_k.{n}.txt\n" for n in (0, 1)]
    log += [DUMPED.format("k.0"), DUMPED.format("k.1"), CREATE.format("cache_miss", "matmul")]
    write_run(tmp_path, ["k.0", "k.1"], "".join(log))
    assert labels_of(tmp_path) == {"k.0": {}, "k.1": {}}


def test_dumps_of_an_earlier_run_are_left_out(tmp_path):
    earlier = DUMPED.format("old.0") + DUMPED.format("old.1")
    write_run(tmp_path, ["old.0", "old.1", "new.0"], earlier + DUMPED.format("new.0"))
    facts = Folder(tmp_path).read("onednn")
    assert [code.name for code in facts.codes] == ["new.0"]
    assert "old.0, old.1" in messages(facts)


def test_a_cut_log_does_not_disown_later_dumps(tmp_path):
    write_run(tmp_path, ["old.0", "k.0", "k.1"], DUMPED.format("k.0") + "[ oneDNN ] dump_j")
    assert list(labels_of(tmp_path)) == ["k.0", "k.1"]


def test_a_log_away_from_its_dumps_still_names_owners(tmp_path):
    write_run(tmp_path / "out", ["k.0"], DUMPED.format("k.0") + CREATE.format("cache_miss", "lrn"))
    (tmp_path / "logs").mkdir()
    (tmp_path / "out/run.log").rename(tmp_path / "logs/stdout.txt")
    assert labels_of(tmp_path)["k.0"]["primitive"] == "lrn"


def test_documentation_that_quotes_a_log_is_no_recording(tmp_path):
    (tmp_path / "verbose.md").write_text(CREATE.format("cache_miss", "lrn"))
    assert Folder(tmp_path).recordings("onednn") == []


def test_gpu_dumps_are_named_and_not_decoded(tmp_path):
    write_run(tmp_path, ["k.0"], "")
    (tmp_path / "dnnl_dump_gpu_gen9_conv.1.bin").write_bytes(NOPS)
    (tmp_path / "mkldnn_dump_old.2.bin").write_bytes(NOPS)
    facts = Folder(tmp_path).read("onednn")
    assert [code.name for code in facts.codes] == ["k.0", "old.2"]
    assert "Intel GPU" in messages(facts)


def test_exec_lines_of_each_release_are_timed(tmp_path):
    (tmp_path / "log").write_text(
        "dnnl_verbose,exec,cpu,sum,simple:any,undef,src_f32,,,4x4,0.25\n"
        "onednn_verbose,1700000000000.5,exec,cpu,sum,simple:any,undef,src_f32,,,4x4,1e-03\n"
        "onednn_verbose,v1,1700000000001.5,primitive,exec,cpu,sum,simple:any,undef,src_f32,,,4x4,2\n"
        "onednn_verbose,v1,primitive,exec:check,sum,bad number of inputs,src/common/sum.cpp:9\n"
        "onednn_verbose,v1,graph,exec,cpu,100,sum,Add,,in0:f32,fpm:strict,kernel,dnnl_backend,9\n"
    )
    log = read_log(str(tmp_path / "log"), [])
    assert list(log.executions.values()) == [3]
    assert list(log.nanoseconds.values()) == [250_000 + 1_000 + 2_000_000]


def test_without_a_clock_the_order_is_marked_as_a_guess(workspace):
    root = workspace("onednn-current")
    (root / "perf.data").unlink()
    found = kernels(root)
    assert {kernel["owner"] for kernel in found.values()} == {"guess"}
    assert {kernel["samples"] for kernel in found.values()} == {None}
    assert "guess" in run(root, "kernels").stdout


def test_a_jitdump_and_a_log_that_names_no_dump_are_enough(workspace):
    root = workspace("onednn-current")
    lines = (root / "dumps/run.log").read_text().splitlines(keepends=True)
    (root / "run.log").write_text("".join(line for line in lines if "[ oneDNN ]" not in line))
    shutil.rmtree(root / "dumps")
    found = kernels(root)
    assert {
        name: [str(k["instructions"]), str(k["samples"]), k["primitive"] or "-"]
        for name, k in found.items()
    } == {
        row["kernel"]: [row["instructions"], row["samples"], row["primitive"]]
        for row in table(DATA / "onednn-current/expected/kernels.tsv")
    }


def test_dispatch_reasons_are_remarks_on_onednns_own_lines_only(tmp_path):
    shutil.copy(DATA / "onednn-current/dumps/run.log", tmp_path)
    (tmp_path / "jit_uni_softmax.hpp").write_text("")
    assert Folder(tmp_path).read("onednn").remarks == []
    (tmp_path / "src/cpu/x64").mkdir(parents=True)
    (tmp_path / "jit_uni_softmax.hpp").rename(tmp_path / "src/cpu/x64/jit_uni_softmax.hpp")
    facts = Folder(tmp_path).read("onednn")
    (remark,) = facts.remarks
    assert facts.frames[remark.frame].lines[0].line == 96
    assert "softmax (2 times): the axis blocking configuration is not supported" in remark.sentence


def test_a_missing_library_does_not_make_its_callers_the_emitters(workspace):
    root = workspace("xbyak-kernels")
    (root / "build/libkernels.so").unlink()
    assert generated(root) == {}
    assert "libkernels.so" in status_of(root, "dumps")["message"]


def test_a_rebuilt_module_is_refused(workspace):
    root = workspace("xbyak-kernels-o2")
    (root / "other.c").write_text("char code[1 << 17] = {1};\nint main(void) { return 0; }\n")
    compiler = [program("gcc"), "-g", "-no-pie", "other.c", "-o", "build/head"]
    subprocess.run(compiler, cwd=root, check=True)
    assert generated(root) == {}
    status = status_of(root, "dumps")
    assert status["state"] == "partial"
    assert "rebuilt" in status["message"]


def test_traces_of_another_kernel_are_refused(workspace):
    root = workspace("xbyak-kernels")
    traces = root / "dumps/dnnl_traces_cpu_jit_avx2_exp_kernel.2.txt"
    shutil.copy(root / "dumps/dnnl_traces_cpu_jit_sse41_checksum_kernel.3.txt", traces)
    assert kernels(root)["jit_avx2_exp_kernel.2"]["traced"] == 0
    assert "do not fit" in status_of(root, "dumps")["message"]


def test_the_log_pairs_traces_whose_numbers_differ(workspace):
    dumps = workspace("xbyak-kernels") / "dumps"
    first, second = (f"dnnl_traces_cpu_jit_avx2_dot_kernel.{n}.txt" for n in (0, 1))
    texts = [(dumps / name).read_text() for name in (first, second)]
    (dumps / second).write_text(texts[0])
    (dumps / first).write_text(texts[1])
    log = (dumps / "run.log").read_text()
    (dumps / "run.log").write_text(
        log.replace(first, "@").replace(second, first).replace("@", second)
    )
    found = kernels(dumps.parent)
    assert [found[f"jit_avx2_dot_kernel.{n}"]["traced"] for n in (0, 1)] == [23, 35]


def test_a_module_path_may_hold_commas_and_brackets(workspace):
    root = workspace("xbyak-kernels-o2")
    expected = generated(root)
    (root / "build").rename(root / "a, b (c) [d]: e")
    for path in root.glob("dumps/*.txt"):
        path.write_text(path.read_text().replace("../build/", "../a, b (c) [d]: e/"))
    assert generated(root) == expected
    assert sum(expected.values()) == 133


@pytest.mark.parametrize("is_equal", [True, False])
def test_a_debug_runs_traces_serve_a_release_run_with_equal_instructions(workspace, is_equal):
    """The profiled kernel differs from the traced one in an embedded address, or in an opcode."""
    root = workspace("xbyak-kernels-o2")
    name = "jit_avx2_dot_kernel.0"
    traced = root / f"dumps/dnnl_dump_cpu_{name}.bin"
    original = traced.read_bytes()

    def with_address(address, register=0xB8):
        return original[:-1] + bytes([0x48, register]) + struct.pack("<Q", address) + b"\xc3"

    traced.write_bytes(with_address(0x7F1234567000))
    (jitdump,) = root.glob("dumps/jit-*.dump")
    data = jitdump.read_bytes()
    jitdump.unlink()
    time, address = struct.unpack_from("<Q16xQ", data, 48)
    release = JitdumpWriter(pid=17199)
    release.load(name, address, time, with_address(0x7FABCDEF1000, 0xB8 if is_equal else 0xB9))
    release.save(root / "release")
    placed = self_costs(ask(root, "lines", "--only", "perf.data")["lines"])
    in_emitters = sum(count for (file, _), count in placed.items() if file != "src/main.cpp")
    # Of the kernel's 133 samples, one is on an untraced instruction.
    assert in_emitters == (132 if is_equal else 0)
    message = status_of(root, "perf.data")["message"]
    assert ("equal instructions" if is_equal else "instructions differ") in message
