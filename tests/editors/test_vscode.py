"""The packaged extension in real VS Code."""

import os
import shutil
from contextlib import ExitStack

import pytest

from tests.editors import vscode
from tests.lsp.client import eventually

COUNTERPART = "rgba(55, 148, 255"


@pytest.fixture
def start(tmp_path_factory):
    """Return a function that starts VS Code, and returns one that opens a window."""
    pytest.importorskip("playwright")
    if tool := vscode.missing():
        pytest.skip(f"{tool} is not installed")
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("vscode")
        yield lambda **options: stack.enter_context(vscode.running(folder, **options))


def is_lit(line):
    return any(colour.startswith(COUNTERPART) for colour in line["backgrounds"])


def test_read_follow_edit_and_compare(start, workspace):
    root = workspace("perf-cpp")
    shutil.rmtree(root / "variants")
    after = shutil.move(root / "after", root.parent / "after")
    os.utime(root / "perf.data", (1e9, 1e9))
    window = start()(root, "src/index.cpp", height=1100)
    page = window.page

    # 2,017 and 2,110 of 5,718 samples, says perf.
    assert eventually(lambda: window.line(30)["hint"]).startswith("35.3% · 36.9% total")
    assert "Show instructions" in eventually(lambda: window.line(21)["lens"])
    eventually(lambda: window.line(30)["hasHeat"] and window.status() == "perf.data")
    assert not window.line(28)["hasHeat"]
    hover = window.hover(30)
    assert "2,017 samples" in hover.inner_text()
    assert "std::unordered_map::operator[]" in hover.inner_text()
    hover.get_by_text("index.cpp:16").click()
    eventually(lambda: window.cursor() == 16)

    # To the instructions and back; each side lights up the other.
    window.hover(30).get_by_text("Show instructions").click()
    eventually(lambda: any("++counts[word]" in line["text"] for line in window.lines(1)))
    eventually(lambda: any(line["colours"] > 3 for line in window.lines(1)))
    eventually(lambda: is_lit(window.line(30)))
    page.keyboard.press("F12")
    eventually(lambda: window.active_tab() == "index.cpp" and window.cursor() == 30)
    window.go_to(16)
    eventually(lambda: any(map(is_lit, window.lines(1))))
    window.run("View: Close Editors in Other Groups")

    window.go_to(1)
    page.keyboard.type("\n\n")
    eventually(lambda: window.line(32)["hint"].startswith("35.3%") and window.line(32)["hasHeat"])
    window.go_to(32)
    page.keyboard.press("End")
    page.keyboard.type(" f();")
    eventually(lambda: window.line(32)["hint"].startswith("35.3% (old)"))
    window.run("File: Revert File")
    eventually(lambda: window.line(30)["hint"].startswith("35.3% · "))

    window.go_to(25)
    window.run("Hotlens: Next Hot Line")
    eventually(lambda: window.cursor() == 30)
    window.run("Hotlens: Toggle Annotations")
    eventually(lambda: not any(x["hint"] or x["lens"] or x["hasHeat"] for x in window.lines()))
    window.run("Hotlens: Toggle Annotations")
    window.run("Hotlens: Choose Self or Total")
    window.pick("Total")
    eventually(lambda: window.line(30)["hint"].startswith("36.9% total"))
    window.run("Hotlens: Choose Self or Total")
    window.pick("Self")

    window.run("Hotlens: Show Flame Graph")
    window.panel().locator("[data-file$='distance.cpp'] rect").first.click()
    eventually(lambda: window.active_tab() == "distance.cpp")
    window.run("View: Close Editors in Other Groups")

    window.show_side_view()
    window.side_row("perf.data").hover()
    window.side_row("perf.data").get_by_label("Set Baseline").click()
    window.side_row("baseline").wait_for()
    (root / "perf.data").rename(root / "perf.data.old")
    shutil.copytree(after, root, dirs_exist_ok=True)
    window.side_row("-671 ms").click()  # 2,011 samples fewer, each of 1/3 ms.
    eventually(lambda: window.cursor() == 53 and "-671 ms" in window.line(53)["hint"])

    window.run("Hotlens: Record…")
    window.answer("The command to profile", "--help")
    page.locator(".terminal-wrapper").first.wait_for()


def test_an_untrusted_workspace_is_shown_but_runs_nothing(start, workspace):
    root = workspace("omp-cholesky")
    (root / ".venv/bin").mkdir(parents=True)
    (root / ".venv/bin/hotlens").write_text(f"#!/bin/sh\ntouch '{root}/ran'\n")
    (root / ".venv/bin/hotlens").chmod(0o755)
    (root / ".vscode").mkdir()
    (root / ".vscode/settings.json").write_text('{"hotlens.serverPath": ".venv/bin/hotlens"}')
    window = start(is_trusted=False)(root, "src/cholesky.c", height=1200)

    assert eventually(lambda: window.line(45)["hint"]) == "66 tasks · 5.85 ms"
    window.run("Hotlens: Record…")
    window.answer("The command to profile", ".venv/bin/hotlens")
    window.page.locator(".notification-list-item-message", has_text="only in a trusted").wait_for()
    assert not (root / "ran").exists()
