"""Retakes docs/images. Run `python -m tests.editors.screenshots` in the repository."""

import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from tests.editors import vscode
from tests.lsp.client import eventually
from tests.support import DATA, REPOSITORY, run

IMAGES = REPOSITORY / "docs" / "images"
SETTINGS = {
    "editor.fontFamily": "DejaVu Sans Mono",
    "editor.fontSize": 13,
    "editor.renderLineHighlight": "none",
    "breadcrumbs.enabled": False,
}


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, vscode.running(Path(name), SETTINGS) as window:
        folder = Path(name).resolve()
        kernels(window(copy("xbyak-kernels", folder / "kernels"), "src/kernels.cpp", 1600, 760))
        root = copy("perf-cpp", folder / "wordstats")
        shutil.rmtree(root / "variants")
        after = shutil.move(root / "after", folder / "after")
        os.utime(root / "perf.data", (os.path.getmtime(after / "perf.data") - 600,) * 2)
        wordstats(window(root, "src/index.cpp", 1280, 720), root, after)
        root = copy("cmake-project", folder / "similar")
        vscode.build_with_cmake(root, "RelWithDebInfo")
        run(root, "record", "--", "build/similar")
        loop(window(root, "dot.c", 1440, 520))


def kernels(window):
    eventually(lambda: window.line(22)["hint"])
    window.show_side_view()
    window.go_to(58)
    window.run("Hotlens: Show Instructions")
    eventually(lambda: window.lines(1))
    window.page.locator(".editor-group-container.locked").wait_for()
    window.run("View: Focus First Editor Group")
    save(window, "overview")
    window.page.close()


def wordstats(window, root, after):
    eventually(lambda: window.line(16)["hint"])
    window.show_side_view()
    window.go_to(43)
    save(window, "hover", hover=(30, 100))

    window.go_to(30)
    window.page.keyboard.press("End")
    window.page.keyboard.type(" ++words;")
    window.go_to(28)
    window.page.keyboard.press("End")
    window.page.keyboard.type("\ncounts.reserve(1 << 16);")
    window.set_theme("Light Modern")
    eventually(lambda: "old" in window.line(31)["hint"])
    save(window, "edits")
    window.run("File: Revert File")
    window.set_theme("Dark Modern")

    window.run("Hotlens: Set Baseline")
    window.pick("perf.data")
    (root / "perf.data").rename(root / "perf.data.old")
    shutil.copytree(after, root, dirs_exist_ok=True)
    eventually(lambda: "baseline perf.data.old" in window.state())
    window.run("Notifications: Clear All Notifications")
    window.side_row("++counts[word]").click()
    eventually(lambda: window.cursor() == 53 and window.line(53)["hint"])
    save(window, "baseline")

    window.set_theme("Light Modern")
    window.run("View: Toggle Primary Side Bar Visibility")
    window.run("Hotlens: Show Flame Graph")
    window.panel().locator("[data-view=changes]").click()
    save(window, "flame")
    window.page.close()


def loop(window):
    window.show_side_view()
    window.side_row("dependency chain").click()
    save(window, "loop", hover=(4, 235))


def copy(name, target):
    return shutil.copytree(DATA / name, target, ignore=shutil.ignore_patterns("expected*"))


def save(window, name, hover=None):
    window.page.wait_for_timeout(2500)  # Hints, lenses and heat arrive separately.
    if hover:
        window.hover(*hover)
        window.page.wait_for_timeout(500)
    image = Image.open(io.BytesIO(window.page.screenshot())).convert("RGB")
    small = image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
