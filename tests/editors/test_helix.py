"""Helix in a terminal, with the set-up that docs/editor.md gives."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

from tests.editors.browser import find
from tests.lsp.client import TIMEOUT, eventually
from tests.support import DATA, REPOSITORY, program


@pytest.fixture
def terminal(tmp_path):
    """Return a function that runs a command of a tmux that is this test's own."""
    command = [program("tmux"), "-u", "-f", os.devnull, "-S", tmp_path / "tmux"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "XDG_CONFIG_HOME": str(tmp_path), "SHELL": "/bin/sh"}

    def tmux(*arguments):
        return subprocess.run(
            [*command, *arguments], env=env, capture_output=True, encoding="utf-8"
        ).stdout

    yield tmux
    print(tmux("capture-pane", "-p"))
    tmux("kill-server")


def test_the_documented_set_up_works(workspace, tmp_path, terminal):
    helix = find("HOTLENS_HELIX", "hx") or pytest.skip("Helix is not installed")
    manual = (REPOSITORY / "docs/editor.md").read_text(encoding="utf-8")
    (tmp_path / "helix").mkdir()
    for name, text in zip(
        ("languages", "config"), re.findall(r"(?s)```toml\n(.*?)```", manual), strict=True
    ):
        (tmp_path / f"helix/{name}.toml").write_text(text.replace(', "clangd"', ""))
    root = workspace("perf-cpp")
    for folder in ("after", "variants"):
        shutil.rmtree(root / folder)
    os.utime(root / "perf.data", (1e9, 1e9))
    terminal("new-session", "-d", "-x170", "-y70", "-c", root, shlex.join([helix, "src/index.cpp"]))

    def see(pattern, timeout=TIMEOUT):
        return eventually(lambda: re.search(pattern, terminal("capture-pane", "-p")), timeout)

    def type_line(text):
        terminal("send-keys", "-l", text)
        terminal("send-keys", "Enter")

    def first_action(title):
        terminal("send-keys", "Space", "a")
        see(title)
        terminal("send-keys", "Enter")

    def has_hints():
        """Helix asks once the keys rest after a scroll, and only if the server has started."""
        terminal("send-keys", "z", next(scrolls))
        with suppress(AssertionError):
            return see(r"\+\+counts\[word\]; ?35\.3%", timeout=1)

    scrolls = cycle("jk")
    eventually(has_hints)
    type_line(":lsp-workspace-command hotlens.showCode")
    see(r"NOR .*\.hotasm")
    terminal("send-keys", "g", "d")
    see(r"src/index.cpp .* 30:\d+")

    type_line(":lsp-workspace-command hotlens.showHotLines")
    see(r"1\. 35\.3% +\+\+counts")
    place = see(r"2\. .* (\S+):(\d+)")
    terminal("send-keys", "j")
    first_action(r"(?s)2\. 9\.0%.*2\. 9\.0%")
    see(rf"NOR +{place[1]} .* {place[2]}:\d+")

    type_line(":open src/index.cpp:16")
    first_action("Hotlens: Show instructions")
    see(r"src/index.cpp:16 ")
    terminal("send-keys", "g", "a")
    see(r"\+\+counts\[word\];.*35\.3%")
    shutil.copy(DATA / "perf-cpp/variants/two-events.data", root / "newer.data")
    see(r"\+\+counts\[word\];.*now \d+\.\d%")
    assert "Method not found" not in "".join(
        log.read_text() for log in Path(os.environ["XDG_CACHE_HOME"]).glob("helix/*.log")
    )
