"""Cubins, fatbins, listings and Triton's cache."""

import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

from hotlens.binary.cuda.cubin import Cubin
from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from hotlens.model.questions import CodeAtLine, CodeNamed
from tests.gpu import writers
from tests.gpu.asking import costs, kernels, lines, listings, status
from tests.gpu.writers import CUBIN, CUDA
from tests.support import ask, assert_lines_match, overview, program, run, table

ALONE = "build/kernels.sm_90.cubin"


def shown(root, *only):
    return [os.path.relpath(s.recording.path, root) for s in overview(root, *only)[1].shown]


@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
def test_a_fatbin_shows_one_architecture_once(cuda, compression):
    older = (80, writers.for_architecture(CUBIN, 80), compression)
    unit = writers.fatbin(older, (90, CUBIN, compression))
    (cuda / "all.fatbin").write_bytes(writers.fatbin() + unit + bytes(24) + unit)
    assert_lines_match(lines(cuda, "all.fatbin")["lines"], CUDA / "expected.tsv", ALONE)
    assert "sm_90 is shown, and not that for sm_80" in status(cuda, "all.fatbin")["message"]


def test_a_library_decodes_only_the_workspaces_kernels(cuda, monkeypatch):
    foreign = CUBIN.replace(b"kernels.cu", b"foreign.cu").replace(b"tone.cuh", b"else.cuh")
    units = [writers.fatbin((90, cubin, "zstd")) for cubin in [foreign] * 300 + [CUBIN]]
    (cuda / "big.fatbin").write_bytes(b"".join(units))
    decoded, decode = [], Cubin.code
    monkeypatch.setattr(Cubin, "code", lambda *given: decoded.append(1) or decode(*given))
    assert_lines_match(lines(cuda, "big.fatbin")["lines"], CUDA / "expected.tsv", ALONE)
    assert len(decoded) == 4
    assert "1,200 kernels" in status(cuda, "big.fatbin")["message"]


def test_identical_code_is_shown_once(cuda):
    for folder in ("profiles", "nvbit", "traces"):
        shutil.rmtree(cuda / folder)
    assert shown(cuda) == shown(cuda, "build") == ["build/kernels"]
    assert len(shown(cuda, ALONE, "build/kernels.sass")) == 2
    assert_lines_match(lines(cuda)["lines"], CUDA / "expected.tsv", ALONE)


def test_tritons_variants_are_all_shown_and_ordinary_programs_are_not(workspace):
    assert len([path for path in shown(workspace("triton-kernel")) if "cache" in path]) == 3
    formats = {r.format for r in overview(workspace("perf-cpp"), "absent")[0].recordings()}
    assert "fatbin" not in formats


def test_inlined_functions_have_definitions(cuda, workspace):
    def definitions(root, recording, file):
        (only,) = overview(root, recording)[1].shown
        found = only.summary.files[str(root / file)].definitions
        return {definition.name.partition("(")[0]: definition.line for definition in found}

    assert definitions(cuda, ALONE, "src/tone.cuh") == {"clamp_to": 4, "ease": 10, "ripple": 17}
    triton = workspace("triton-kernel")
    found = definitions(triton, "profiles/softmax.ncu-rep", "src/softmax.py")
    assert found == {"capped_softmax": 10, "bias_gate": 24}


def test_edits_are_followed_or_the_numbers_withheld(cuda):
    source = cuda / "src/kernels.cu"
    before = costs(cuda, ALONE, "generated")
    source.write_text("// one\n// two\n" + source.read_text())
    assert costs(cuda, ALONE, "generated")["src/kernels.cu", 25] == before["src/kernels.cu", 23]
    # These are first read after the edit: the report holds the old text, the program its size.
    assert costs(cuda, "profiles/kernels.ncu-rep")["src/kernels.cu", 25] == 950272
    assert "src/kernels.cu" not in {file for file, _ in costs(cuda, "build/kernels", "generated")}
    assert "kernels.cu has changed" in status(cuda, "build/kernels")["message"]


def test_sass_and_ptx_of_a_line(cuda, nvdisasm):
    found = ask(cuda, "code", "src/kernels.cu:24", "--only", "build/kernels")["instructions"]
    assert found[-1]["text"] == "LDG.E R2, desc[UR4][R2.64]"
    assert found[-1]["ptx"].startswith("ld.global.f32")
    assert "ld.global.f32" in run(cuda, "code", "src/kernels.cu:24", "--only", ALONE).stdout


def test_sass_is_that_of_nvdisasms_own_listing(cuda, nvdisasm):
    def texts(recording):
        found = listings(cuda, recording, CodeNamed, "*")
        return {each.name: [(i.text, i.target) for i in each.instructions] for each in found}

    assert texts(ALONE) == texts("build/kernels.sass")
    assert sum(map(len, texts(ALONE).values())) == 592
    listed = re.findall(r"\*/\s+(?:@\S+ )?(\w+)", (cuda / "build/kernels.sass").read_text())
    static = sum((Counter(k["opcodes"]) for k in kernels(cuda, ALONE)["kernels"]), Counter())
    assert static == Counter(listed)


def test_counts_show_without_nvdisasm(cuda, no_nvdisasm):
    source = str(cuda / "src/kernels.cu")
    (listing,) = listings(cuda, "profiles/kernels.ncu-rep", CodeAtLine, source, 24)
    assert "hotlens[gpu]" in listing.notes[0]
    expected = [r for r in table(CUDA / "expected/instructions.tsv") if "strided" in r["kernel"]]
    counts = {instruction.offset: instruction.values[0] for instruction in listing.instructions}
    assert all(counts[int(row["offset"], 16)] == int(row["executed"]) for row in expected)
    assert "hotlens[gpu]" in kernels(cuda, ALONE)["notes"][0]


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a script")
def test_the_workspaces_own_nvdisasm_is_not_run(cuda, tmp_path, monkeypatch):
    for folder, is_found in ((cuda / "bin", False), (tmp_path / "toolkit", True)):
        monkeypatch.setenv("PATH", writers.script(folder / "nvdisasm", "")["PATH"])
        assert (str(folder / "nvdisasm") in find_nvdisasm(cuda)) == is_found


def test_a_triton_report_says_when_the_cache_is_missing(workspace):
    root = workspace("triton-kernel")
    cache = shutil.move(root / "triton-cache", root.parent / "aside")
    assert "Triton's cache is not here" in status(root, "profiles")["message"]
    assert ("src/softmax.py", 19) not in costs(root, "profiles")
    shutil.move(cache, root / "triton-cache")
    assert costs(root, "profiles")["src/softmax.py", 19] == 819200


@pytest.mark.parametrize("flags", ["-G -arch=sm_90", "-lineinfo -arch=sm_75", "-arch=sm_90"])
def test_fresh_builds_agree_with_nvdisasm(tmp_path, flags, nvdisasm):
    shutil.copy(CUDA / "src/tone.cuh", tmp_path)
    text = (CUDA / "src/kernels.cu").read_text().partition("int main")[0]
    (tmp_path / "k.cu").write_text(re.sub("#include <.*", "", text))
    subprocess.run([program("nvcc"), *flags.split(), "-cubin", "k.cu"], cwd=tmp_path, check=True)
    if flags == "-arch=sm_90":
        assert "-lineinfo" in status(tmp_path, "k.cubin")["message"]
        return
    listing = subprocess.check_output([find_nvdisasm(tmp_path)[0], "-gi", tmp_path / "k.cubin"])
    (tmp_path / "k.sass").write_bytes(listing)
    assert costs(tmp_path, "k.cubin", "generated") == costs(tmp_path, "k.sass", "generated") != {}
