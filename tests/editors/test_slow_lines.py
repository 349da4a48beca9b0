"""From a CMake project to its instructions, a loop's verdict and a benchmark, in real VS Code."""

import platform
import re

import pytest

from tests.editors.vscode import build_with_cmake, skip_without_perf
from tests.lsp.client import eventually
from tests.support import program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86-64 code")
DOT, LOOP, SCALED = 1, 4, 9


def listed(window, pattern):
    return next((row for row in window.lines(1) if re.search(pattern, row["text"])), None)


def test_a_new_user_learns_why_the_hottest_loop_is_slow(start, workspace, tmp_path):
    skip_without_perf(tmp_path)
    program("cmake"), program("make")
    root = workspace("cmake-project")
    window = start()(root, "dot.c")
    page = window.page
    eventually(lambda: window.status() == "no recording")

    # A release build has no debug lines, and CMake exports no commands unasked.
    build_with_cmake(root, "Release")
    built = {path: path.stat().st_mtime_ns for path in root.glob("build/**/*")}
    window.click_lens(SCALED, "Compile and show instructions")
    eventually(lambda: listed(window, "0x29") and window.active_tab() == "scaled.hotasm")
    page.locator(".editor-group-container.locked").wait_for()

    window.run("Hotlens: Compile This File at Every Save")
    eventually(lambda: "compiling dot.c on save" in window.state())
    window.run("View: Focus First Editor Group")
    window.go_to(SCALED + 2)
    for key in ("End", "ArrowLeft", "Backspace", "2", "Control+s"):
        page.keyboard.press(key)
    eventually(lambda: (row := listed(window, r"\d\+ .*0x2a")) and row["backgrounds"])
    assert window.active_tab() == "dot.c" and not listed(window, r"\+ +ret")
    window.status_items().last.click()
    eventually(lambda: window.state() == ["no recording"])
    assert {path: path.stat().st_mtime_ns for path in root.glob("build/**/*")} == built

    build_with_cmake(root, "RelWithDebInfo")
    window.click_lens(DOT, "Show instructions")
    eventually(lambda: listed(window, "build/similar") and listed(window, "addss"))
    assert not any(line["hint"] for line in window.lines())
    window.run("View: Close Editor")

    window.run("Hotlens: Record…")
    window.answer("The command to profile", "build/similar")
    lens = eventually(lambda: window.line(LOOP)["lens"])
    assert re.fullmatch(r"Loop (9\d|100)\.\d% · scalar · dependency chain", lens)
    assert "waits for the one before (addss" in window.hover(LOOP).inner_text()
    assert window.line(SCALED)["lens"] == "Show instructions"
    window.show_side_view()
    window.side_row("dependency chain").click()
    eventually(lambda: window.cursor() == LOOP)

    window.click_lens(DOT, "Time calls")
    assert window.answer("The command to run") == "build/similar"
    assert window.answer("Where to write") == "dot.csv"
    window.click_lens(DOT, "100,000 calls")
    assert window.answer("The command to run") == "build/similar"
    assert window.answer("Where to write") == "dot-benchmark"
    eventually(lambda: "dot-benchmark" in window.line(DOT)["lens"])
    window.go_to(LOOP + 1)
    for key in ("End", "ArrowLeft", "+", "1", "Control+s"):
        page.keyboard.press(key)
    eventually(lambda: window.line(LOOP)["lens"].endswith("(old)"))
    window.click_lens(DOT, "dot-benchmark")
    window.answer("The build command", "cmake --build build")
    eventually(lambda: "dot-benchmark: result differs" in window.line(DOT)["lens"])
