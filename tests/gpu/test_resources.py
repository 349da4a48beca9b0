"""Registers, shared memory and spills, against what ptxas says of the same kernel."""

import re
import subprocess

import hotlens
from tests.support import program, run


def test_resources_are_those_that_ptxas_reported_and_the_remedies_end_the_spills(workspace):
    root = workspace("cuda-spills")
    kernels = {each["name"]: each for each in hotlens.open(root).kernels()["kernels"]}
    reports = (root / "ptxas.txt").read_text().split("Function properties for ")[1:]
    for report in reports:
        found = kernels[report.split()[0]]
        assert found["registers"] == int(re.search(r"Used (\d+) registers", report)[1])
        assert found["stack_bytes"] == int(re.search(r"(\d+) bytes stack frame", report)[1])
        assert found["shared_bytes"] == 512 + 1024  # sm_90 reserves a kilobyte.
        moved = sum(map(int, re.findall(r"(\d+) bytes spill", report)))
        assert moved / 16 <= found["spills"] <= moved / 4
    assert len(reports) == 3 and [name for name in kernels if kernels[name]["spills"]] == [
        "limited"
    ]


def test_spills_are_on_their_lines(workspace):
    shown = " ".join(run(workspace("cuda-spills"), "annotate", "hold.cu").stdout.split())
    # The STL and LDL instructions that `nvdisasm -gi` lists on lines 6, 7 and 12.
    assert re.findall(r"registers are (\d+) of", shown) == ["1", "16", "31"]


def test_a_damaged_description_of_a_triton_kernel_is_named(workspace):
    root = workspace("triton-kernel")
    next(root.glob("triton-cache/DLLWZF*/capped_softmax.json")).write_text('{"num_warps": ')
    said = run(root, "status", "--only", "triton-cache").stdout
    assert "capped_softmax.json is damaged" in " ".join(said.split())


def test_tritons_variants_are_told_apart(workspace):
    kernels = hotlens.open(workspace("triton-kernel"), only="triton-cache").kernels()["kernels"]
    variants = {each["variant"].split()[0] for each in kernels if each["name"] == "capped_softmax"}
    assert variants == {"DLLWZF", "5UWHFM"} and not any(each["spills"] for each in kernels)


def test_an_amd_target_is_named(tmp_path):
    (tmp_path / "k.ll").write_text("define amdgpu_kernel void @k() { ret void }\n")
    options = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-c", "-o", "k.hsaco"]
    subprocess.run([program("clang-19"), *options, "k.ll"], cwd=tmp_path, check=True)
    (entry,) = hotlens.open(tmp_path).status()["recordings"]
    assert entry["state"] == "partial" and "AMD gfx942" in entry["message"]
