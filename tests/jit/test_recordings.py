"""The command line against the answers of objdump, llvm-symbolizer, perf and V8's log."""

from collections import Counter

import pytest

from tests.support import DATA, ask, assert_lines_match, run, self_costs, table

XBYAK = ["xbyak-kernels", "xbyak-kernels-o2"]
ONEDNN = [*XBYAK, "onednn-current", "onednn-real"]


def expected(name, file):
    return table(DATA / name / "expected" / file)


@pytest.mark.parametrize("name", [*XBYAK, "node-jit", "jitdump-moves"])
def test_lines(workspace, name):
    root, answers = workspace(name), DATA / name / "expected.tsv"
    for recording in {row["recording"] for row in table(answers)}:
        assert_lines_match(ask(root, "lines", "--only", recording)["lines"], answers, recording)


@pytest.mark.parametrize("name", ONEDNN)
def test_kernels_and_their_instructions(workspace, name):
    root = workspace(name)
    kernels = ask(root, "kernels")["kernels"]
    rows = {row.pop("kernel"): row for row in expected(name, "kernels.tsv")}
    assert sorted(kernel["name"] for kernel in kernels) == sorted(rows)
    for kernel in kernels:
        row = {k: v for k, v in rows[kernel["name"]].items() if k in kernel}
        assert {"bytes", "code_bytes", "instructions", "samples", "primitive"} <= row.keys()
        assert {key: "-" if kernel[key] is None else str(kernel[key]) for key in row} == row
        assert sum(kernel["opcodes"].values()) == kernel["instructions"]
    assert [k["samples"] for k in kernels] == sorted((k["samples"] for k in kernels), reverse=True)

    instructions = ask(root, "code", "*Kernel*")["instructions"] if name == "onednn-current" else []
    instructions += ask(root, "code", "jit_*")["instructions"]
    assert {(i["code"], i["offset"]): i["samples"] for i in instructions if i["samples"]} == {
        (row["kernel"], int(row["offset"], 16)): int(row["samples"])
        for row in expected(name, "instruction-samples.tsv")
    }
    if name != "onednn-current":
        assert sorted(
            (i["code"], i["offset"], i["length"], [f"{f['file']}:{f['line']}" for f in i["frames"]])
            for i in instructions
        ) == sorted(
            (r["kernel"], int(r["offset"], 16), int(r["length"]), stack_in(r))
            for r in expected(name, "instructions.tsv")
        )


def stack_in(row):
    return [] if row["stack"] == "untraced" else row["stack"].split()


def test_primitives_whose_kernels_are_guessed_have_only_their_logged_time(workspace):
    root = workspace("onednn-real")
    primitives = ask(root, "kernels")["primitives"]
    assert [(p["primitive"], p["samples"], p["exec_ns"], p["is_guess"]) for p in primitives] == [
        ("convolution", None, 69824, True),
        ("pooling_v2", None, 27100, True),
        ("eltwise", None, 16113, True),
        ("softmax_v2", None, 6104, True),
    ]
    by_time = ask(root, "kernels", "--sort", "time")["primitives"]
    assert [p["exec_ns"] for p in by_time] == [69824, 27100, 16113, 6104]


def test_layers_add_up_their_kernels_and_filter_every_view(workspace):
    root = workspace("xbyak-kernels")
    layers = ask(root, "kernels")["layers"]
    assert [(layer["name"], layer["samples"]) for layer in layers] == [
        ("head/verify", 346),
        ("head/softmax", 280),
        ("head/scores", 170 + 85),
    ]
    assert len(ask(root, "kernels", "--kernel", "head/scores")["kernels"]) == 2
    assert sum(self_costs(ask(root, "lines", "--kernel", "softmax")["lines"]).values()) == 280
    assert "head/verify" in run(root, "kernels").stdout


def test_new_extensions_decode_and_unknown_ones_are_not_guessed(workspace):
    root = workspace("x86-extensions")
    found = ask(root, "code", "jit_*")["instructions"]
    rows = expected("x86-extensions", "instructions.tsv")
    known = [row for row in rows if "amx" in row["kernel"] or row["offset"] == "0x0"]
    assert sorted((i["code"], i["offset"], i["length"]) for i in found) == sorted(
        (row["kernel"], int(row["offset"], 16), int(row["length"])) for row in known
    )
    opcodes = sum((Counter(k["opcodes"]) for k in ask(root, "kernels")["kernels"]), Counter())
    assert opcodes == Counter(row["mnemonic"].replace("movabs", "mov") for row in known)


def test_node_samples_are_on_v8s_own_lines(workspace):
    """This includes the lines inlined from another script, which the jitdump misnames."""
    true = Counter()
    for row in expected("node-jit", "instruction-samples.tsv"):
        if row["true_line"] != "baseline":
            file, line = row["true_line"].split(":")
            true[file, int(line)] += int(row["samples"])
    assert self_costs(ask(workspace("node-jit"), "lines")["lines"]) == true


def test_moved_code_keeps_its_samples(workspace):
    by_function = Counter()
    for row in expected("jitdump-moves", "runs.tsv"):
        by_function[row["function"]] += int(row["samples"])
    kernels = ask(workspace("jitdump-moves"), "kernels")["kernels"]
    assert {kernel["name"]: kernel["samples"] for kernel in kernels} == by_function


def test_a_pair_of_any_names_is_listed(workspace):
    root = workspace("xbyak-kernels-o2")
    (root / "dumps/dnnl_traces_cpu_jit_avx2_exp_kernel.2.txt").rename(root / "dumps/t")
    (root / "dumps/dnnl_dump_cpu_jit_avx2_exp_kernel.2.bin").rename(root / "dumps/d")
    instructions = ask(root, "code", "dumps/t", "dumps/d")["instructions"]
    assert (len(instructions), sum(bool(i["frames"]) for i in instructions)) == (48, 45)
