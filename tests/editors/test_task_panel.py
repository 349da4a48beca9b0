"""The task panel in real VS Code."""

import pytest

from tests.editors import vscode
from tests.lsp.client import eventually


def test_a_click_in_the_gantt_chart_opens_its_line(workspace, tmp_path_factory):
    pytest.importorskip("playwright")
    if tool := vscode.missing():
        pytest.skip(f"{tool} is not installed")
    with vscode.running(tmp_path_factory.mktemp("vscode")) as open_window:
        window = open_window(workspace("omp-cholesky"), "src/cholesky.c", width=1700, height=1000)
        eventually(lambda: "critical path" in window.line(31)["lens"])
        window.run("Hotlens: Show Flame Graph")
        window.pick("Task timeline")
        window.panel().locator(".gantt[data-range]").wait_for()
        # Thread 1 begins with the tasks that fill the matrix.
        window.panel().locator(".lanes canvas").click(position={"x": 138, "y": 45})
        eventually(lambda: window.cursor() == 31)
