"""A CUDA line's hint, hover and SASS in real VS Code."""

import shutil

import pytest

from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from tests.lsp.client import eventually


def test_a_cuda_lines_hint_and_its_sass(start, workspace):
    root = workspace("cuda-kernels")
    if not find_nvdisasm(root):
        pytest.skip("nvdisasm is not installed")
    for folder in ("nvbit", "traces"):
        shutil.rmtree(root / folder)
    window = start()(root, "src/kernels.cu", height=1100)
    # 98,304 warp instructions in three, say ncu_report and nvdisasm.
    eventually(lambda: window.line(24)["hint"] == "98,304 executed · 3 instr")
    eventually(lambda: "1.57M warp instructions" in window.line(17)["lens"])
    hover = window.hover(24)
    assert "Badly coalesced" in hover.inner_text()
    hover.get_by_text("Show instructions").click()
    eventually(lambda: any("LDG.E R2" in line["text"] for line in window.lines(1)))
