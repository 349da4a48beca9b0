"""The packaged extension in real VS Code."""

import json
import re
import shlex
import shutil
import subprocess
import zipfile

from tests.editors import vscode
from tests.lsp.client import eventually
from tests.support import HOTLENS, program

COUNTERPART = "rgba(55, 148, 255"
APP = """\
#include <pthread.h>
#include <unistd.h>
__attribute__((noipa)) void heavy(long n) {
  for (volatile long i = 0; i < n; i++);
}
__attribute__((noipa)) void light(long n) {
  for (volatile long i = 0; i < n; i++);
}
void *side(void *unused) {
  for (volatile long i = 0; i < 30000000; i++);
  return unused;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, side, 0);
#ifdef FAST
  heavy(30000000);
#else
  heavy(300000000);
#endif
  light(30000000);
  pthread_join(thread, 0);
  while (!access("hold", F_OK)) usleep(50000);
}
"""
HEAVY, LIGHT, SIDE = 4, 7, 10


def is_lit(line):
    return any(colour.startswith(COUNTERPART) for colour in line["backgrounds"])


def test_read_and_follow_edits(start, workspace):
    root = workspace("perf-cpp")
    shutil.rmtree(root / "variants")
    shutil.rmtree(root / "after")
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


def test_the_whole_loop(start, tmp_path):
    """Install, record, filter, edit, record, compare and clear, with a real compiler and perf."""
    vscode.skip_without_perf(tmp_path)
    compiler = program("cc")
    root = tmp_path / "app"
    root.mkdir()
    (root / "app.c").write_text(APP)
    build = [compiler, "-g", "-O1", "-pthread", "app.c", "-o", "app"]
    subprocess.run(build, cwd=root, check=True)
    window = start(server_path=str(tmp_path / "hotlens"))(root, "app.c", 1700, 1100)
    page, panel = window.page, window.panel()

    def share(line):
        return float(window.line(line)["hint"].partition("%")[0].lstrip("<") or 0)

    def row(label):
        name = page.locator(".label-name").get_by_text(label, exact=True)
        return page.locator(".sidebar .monaco-list-row", has=name).first

    def record(while_running):
        (root / "hold").touch()
        window.run("Hotlens: Record…")
        window.answer("The command to profile", "./app")
        eventually(lambda: "recording…" in window.state() and while_running())
        (root / "hold").unlink()

    eventually(lambda: window.status() == "Hotlens: no server")
    page.locator(".activitybar a[aria-label^='Hotlens']").click()
    page.locator(".sidebar").get_by_text("The Hotlens server is not installed").wait_for()
    (tmp_path / "hotlens").write_text("#!/bin/sh\necho No module named hotlens >&2; exit 1\n")
    (tmp_path / "hotlens").chmod(0o755)
    page.locator(".sidebar").get_by_text("Try Again").click()
    eventually(lambda: "could not start (No module named hotlens)" in window.messages())
    page.locator(".sidebar").get_by_text("Install…").click()
    window.answer("The path of Hotlens's wheel", str(wheel_of_this_checkout(tmp_path)))
    eventually(lambda: window.status() == "no recording", timeout=200)

    record(lambda: not share(HEAVY))
    eventually(lambda: share(HEAVY) > 2 * share(LIGHT) > 0 and share(SIDE))
    first = window.status()
    assert (root / first).is_file() and re.match("cpu-clock|cycles", window.state()[1])
    eventually(lambda: f"newest: {first}" in row("Recording").inner_text())
    eventually(lambda: "Time calls" in window.line(HEAVY - 1)["lens"])
    page.keyboard.press("Control+j")

    # Filter by thread and by time in the flame graph, which keeps its zoom and its search.
    window.run("Hotlens: Show Flame Graph")
    frame = panel.locator(".flame:visible > svg", has_text="heavy")
    frame.locator("rect").click(modifiers=["Shift"])
    panel.locator("input").fill("light")
    panel.locator("[data-thread]").first.click()
    eventually(lambda: not share(SIDE) and any(s.startswith("thread") for s in window.state()))
    panel.locator("[data-clear=thread]").wait_for()
    eventually(lambda: float(frame.get_attribute("width").rstrip("%")) > 99.9)
    assert panel.locator("input").input_value() == "light"
    thread = window.state()[-1]
    vscode.drag(page, panel.locator(".track"), 0.02, 0.5)
    eventually(lambda: " s to " in window.state()[-1])
    panel.locator("[data-clear=time]").wait_for()
    window.status_items().last.click()
    eventually(
        lambda: window.state()[-1] == thread and not panel.locator("[data-clear=time]").count()
    )
    vscode.click_until(
        frame.locator("rect"), lambda: window.active_tab() == "app.c" and window.cursor() == HEAVY
    )
    assert frame.is_visible()

    vscode.press_button(row(first), "Set Baseline")
    eventually(lambda: "record again to compare" in row("Baseline").inner_text())
    window.go_to(HEAVY)
    page.keyboard.press("End")
    page.keyboard.type(" // hot")
    window.go_to(1)
    page.keyboard.type("#define FAST\n")
    window.side_row(f"app.c:{HEAVY + 1}").wait_for()
    eventually(lambda: frame.get_attribute("data-line") == str(HEAVY + 1))
    before = eventually(lambda: window.line(HEAVY + 1)["hint"])
    assert "old" not in before
    page.keyboard.press("Control+s")
    eventually(lambda: "FAST\n#" in (root / "app.c").read_text()[:20])
    subprocess.run(build, cwd=root, check=True)

    record(lambda: window.line(HEAVY + 1)["hint"] == before)
    eventually(
        lambda: f"baseline {first}" in window.state() and " · -" in window.line(HEAVY + 1)["hint"]
    )
    assert window.status() != first and thread != window.state()[-1].strip() and not share(SIDE + 1)
    assert window.state()[-1].startswith("thread")
    row("Changes").wait_for()
    row(first).click()
    panel.locator("[data-view=changes]:enabled").click()
    frame.locator("rect.less").wait_for()
    assert f"baseline {first}" in window.state()

    window.status_items().filter(has_text="baseline").click()
    eventually(
        lambda: (
            " · -" not in window.line(HEAVY + 1)["hint"] and "none" in row("Baseline").inner_text()
        )
    )
    vscode.press_button(row("Filter"), "Clear")
    eventually(lambda: share(SIDE + 1) and len(window.state()) == 2)
    eventually(lambda: "none" in row("Filter").inner_text())
    vscode.click_until(row(first), lambda: window.status() == first)
    eventually(lambda: "pinned" in row("Recording").inner_text())
    window.status_items().filter(has_text="pinned").click()
    eventually(lambda: "newest" in row("Recording").inner_text() and window.status() != first)
    assert not re.search(
        "partial|cannot be read|different commands",
        page.locator(".notifications-toasts").inner_text(),
    )


def wheel_of_this_checkout(folder):
    """Make a wheel whose program hands over to the one under test, so that nothing is fetched."""
    files = {
        "hotlens-0.data/scripts/hotlens": f'#!/bin/sh\nexec {shlex.join(HOTLENS)} "$@"\n',
        "hotlens-0.dist-info/METADATA": "Metadata-Version: 2.1\nName: hotlens\nVersion: 0\n",
        "hotlens-0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "hotlens-0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path := folder / "hotlens-0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, text)
    return path


def test_an_untrusted_workspace_is_shown_but_runs_nothing(start, workspace):
    root = workspace("omp-cholesky")
    (root / ".venv/bin").mkdir(parents=True)
    (root / ".venv/bin/hotlens").write_text(f"#!/bin/sh\ntouch '{root}/ran'\n")
    (root / ".venv/bin/hotlens").chmod(0o755)
    entry = {"directory": str(root), "file": "src/cholesky.c", "command": ".venv/bin/hotlens"}
    (root / "compile_commands.json").write_text(json.dumps([entry]))
    (root / ".vscode").mkdir()
    (root / ".vscode/settings.json").write_text('{"hotlens.serverPath": ".venv/bin/hotlens"}')
    window = start(is_trusted=False)(root, "src/cholesky.c", height=1200)

    assert eventually(lambda: window.line(45)["hint"]) == "66 tasks · 5.85 ms"
    window.run("Hotlens: Record…")
    window.answer("The command to profile", ".venv/bin/hotlens")
    window.page.locator(".notification-list-item-message", has_text="only in a trusted").wait_for()
    window.run("Notifications: Clear All Notifications")
    eventually(lambda: not window.messages())
    window.run("Hotlens: Compile This File at Every Save")
    eventually(lambda: "only in a trusted" in window.messages())
    assert not (root / "ran").exists() and "on save" not in str(window.state())
