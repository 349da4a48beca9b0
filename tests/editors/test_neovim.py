"""Headless Neovim, with the set-up that docs/editor.md gives."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.editors.browser import find
from tests.support import REPOSITORY


def test_the_documented_set_up_works(workspace, tmp_path):
    neovim = find("HOTLENS_NVIM", "nvim") or pytest.skip("nvim is not installed")
    manual = (REPOSITORY / "docs/editor.md").read_text(encoding="utf-8")
    (tmp_path / "setup.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    script = [Path(__file__).with_name("check.lua"), tmp_path / "setup.lua", "src/emitters.hpp"]
    done = subprocess.run(
        [neovim, "--clean", "--headless", "-n", "-l", *script],
        cwd=workspace("xbyak-kernels"),
        env={
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        },
        capture_output=True,
        encoding="utf-8",
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["hint"] == "28.8% · 4 instr"  # 273 of 948 samples
    assert "273 samples" in seen["hover"]
    assert seen["instruction"].endswith("add r12,0x20")
    assert (seen["is_read_only"], seen["servers"], seen["back"]) == (True, 1, 45)
