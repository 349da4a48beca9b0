"""Registers, shared memory and spills, against what ptxas says of the same kernel."""

import re
import subprocess

import hotlens
from tests.support import program, run

VALUES = range(64)


def kernel(source):
    rows = [".version 8.0", ".target sm_90", ".address_size 64", f'.file 1 "{source}"']
    rows += [".visible .entry hold(.param .u64 p) .maxnreg 24 {", ".reg .u64 a; .reg .f32 f<64>;"]
    rows += [".shared .align 4 .b8 tile[512];", ".loc 1 1 0", "ld.param.u64 a, [p];", ".loc 1 2 0"]
    rows += [f"ld.volatile.global.f32 f{n}, [a+{4 * n}];" for n in VALUES]
    rows += [".loc 1 3 0", *(f"st.volatile.shared.f32 [tile+{4 * n}], f{n};" for n in VALUES)]
    return "\n".join([*rows, "ret;", "}"])


def test_a_kernels_resources_and_its_spills_on_their_lines(tmp_path):
    (tmp_path / "hold.cu").write_text("void hold(float *p) {\n  load(p);\n  store();\n}\n")
    (tmp_path / "hold.ptx").write_text(kernel(tmp_path / "hold.cu"))
    command = [program("ptxas"), "-v", "-arch=sm_90", "-lineinfo", "hold.ptx", "-o", "hold.cubin"]
    said = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    (found,) = hotlens.open(tmp_path).kernels()["kernels"]
    assert found["registers"] == int(re.search(r"Used (\d+) registers", said)[1])
    assert found["stack_bytes"] == int(re.search(r"(\d+) bytes stack frame", said)[1]) > 0
    assert found["shared_bytes"] in (512, 512 + 1024)  # sm_90 reserves a kilobyte.
    moved = sum(map(int, re.findall(r"(\d+) bytes spill", said)))
    assert moved / 16 <= found["spills"] <= moved / 4
    shown = " ".join(run(tmp_path, "annotate", "hold.cu").stdout.split())
    assert sum(map(int, re.findall(r"registers are (\d+) of", shown))) == found["spills"]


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
