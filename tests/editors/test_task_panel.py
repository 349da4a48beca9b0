"""The task panel in real VS Code."""

import os

from tests.lsp.client import eventually


def test_the_chart_and_the_losses_lead_to_todays_lines(start, workspace):
    open_window = start()
    window = open_window(workspace("omp-cholesky"), "src/cholesky.c", width=1700, height=1000)
    eventually(lambda: "critical path" in window.line(31)["lens"])
    window.run("Hotlens: Show Flame Graph")
    window.pick("Task timeline")
    window.panel().locator(".gantt[data-range]").wait_for()
    # Thread 1 begins with the tasks that fill the matrix.
    window.panel().locator(".lanes canvas").click(position={"x": 138, "y": 45})
    eventually(lambda: window.cursor() == 31)
    window.page.close()

    root = workspace("omp-losses")
    for trace in root.glob("*.omptrace"):
        os.utime(trace, (2e9 if trace.stem == "mixed" else 1e9,) * 2)
    lines = (root / "planted.c").read_text().split("\n")
    line = next(n for n, text in enumerate(lines, 1) if "/* middle */" in text)
    window = open_window(root, "planted.c", width=1700, height=1000)
    panel = window.panel()
    eventually(lambda: window.status() == "mixed.omptrace")
    window.run("Hotlens: Show Flame Graph")
    window.pick("Task timeline")
    panel.locator(".gantt[data-range]").wait_for()
    panel.locator(".lanes canvas").press("+")
    zoom = panel.locator(".gantt:not([data-range^='0 '])").get_attribute("data-range")
    panel.locator(".losses td", has_text=f"planted.c:{line}").click()
    eventually(lambda: window.cursor() == line and "imbalance" in window.line(line)["lens"])
    window.page.keyboard.press("Enter")
    panel.locator(".losses td", has_text=f"planted.c:{line + 1}").wait_for()
    assert panel.locator(".gantt[data-range]").get_attribute("data-range") == zoom
