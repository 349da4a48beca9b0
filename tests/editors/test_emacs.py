"""Emacs in batch mode, with the set-up that docs/editor.md gives."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.editors.browser import find
from tests.support import REPOSITORY


def test_the_documented_set_up_works(workspace):
    emacs = find("HOTLENS_EMACS", "emacs") or pytest.skip("emacs is not installed")
    version = subprocess.check_output(
        [emacs, "-Q", "--batch", "--eval", "(princ emacs-major-version)"]
    )
    if int(version) < 29:
        pytest.skip("this Emacs has no eglot")
    manual = (REPOSITORY / "docs/editor.md").read_text(encoding="utf-8")
    setup = re.search(r"(?s)```elisp\n(.*?)```", manual)[1]
    root = workspace("xbyak-kernels")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)  # It is what makes a project.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [emacs, "-Q", "--batch", "--eval", setup, "-l", Path(__file__).with_name("check.el")]
    done = subprocess.run(
        command, cwd=root, env=os.environ | {"PATH": path}, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["hint"] == "28.8% · 4 instr"  # 273 of 948 samples
    assert "273 samples" in seen["hover"] and "Hotlens: Hottest lines…" in seen["actions"]
    assert seen["instruction"].rstrip().endswith("add r12,0x20")
