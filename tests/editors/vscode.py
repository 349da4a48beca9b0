"""Real VS Code without a screen: code-server, driven through Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.editors import browser
from tests.lsp.client import eventually
from tests.support import REPOSITORY, program

CLIENT = REPOSITORY / "vscode-client"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.reduceMotion": "on",
    "chat.disableAIFeatures": True,
    "editor.stickyScroll.enabled": False,
    "editor.minimap.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "files.autoSave": "off",
    "security.workspace.trust.startupPrompt": "never",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
    "json.schemaDownload.enable": False,
    "extensions.ignoreRecommendations": True,
}
# Only the lines on screen exist, in no fixed order; a lens belongs to the next line down.
_READ_EDITOR = """(group) => {
  const all = (selector, root = group) => [...root.querySelectorAll(selector)];
  const top = (element) => element.getBoundingClientRect().top;
  const text = (element) => element.textContent.replaceAll("\u00a0", " ");
  const lines = all(".view-lines > .view-line").sort((a, b) => top(a) - top(b));
  const at = (selector, line) => all(selector).filter((e) => Math.abs(top(e) - top(line)) < 4);
  const lenses = all(".codelens-decoration[monaco-visible-content-widget]");
  return lines.map((line) => ({
    number: Number(at(".margin-view-overlays .line-numbers", line).map(text)[0]) || null,
    text: text(line),
    hint: all("span[class*='dyn-rule-']", line).map(text).join("").trim(),
    lens: lenses.filter((e) => lines.find((l) => top(l) > top(e)) === line).map(text).join(""),
    hasHeat: at(".glyph-margin-widgets > [class*='TextEditorDecorationType']", line).length > 0,
    backgrounds: at(".view-overlays [class*='TextEditorDecorationType']", line)
      .map((e) => getComputedStyle(e).backgroundColor),
    colours: new Set(all("span[class*='mtk']", line).map((e) => getComputedStyle(e).color)).size,
    x: line.getBoundingClientRect().left,
    y: top(line) + line.getBoundingClientRect().height / 2,
  }));
}"""


def missing():
    """Name the first tool that is needed and not installed."""
    tools = {
        "code-server": _code_server(),
        "chromium": browser.chromium(),
        "npm": shutil.which("npm"),
    }
    return next((name for name, path in tools.items() if not path), None)


@contextmanager
def running(folder, settings=None, is_trusted=True, server_path=""):
    """Package and install the extension, and yield a function that opens a window."""
    (folder / "profile/User").mkdir(parents=True)
    (folder / "profile/User/settings.json").write_text(json.dumps(SETTINGS | (settings or {})))
    (folder / "profile/Machine").mkdir()
    (folder / "profile/Machine/settings.json").write_text(
        json.dumps({"hotlens.serverPath": server_path})
    )
    # The extension finds `hotlens` beside this Python; the launcher needs its own `node` first.
    path = [Path(_code_server()).parent, Path(sys.executable).parent, os.environ["PATH"]]
    env = {name: value for name, value in os.environ.items() if name != "PORT"}
    env |= {f"XDG_{name}_HOME": str(folder / name) for name in ("CONFIG", "DATA", "CACHE", "STATE")}
    env |= {"PATH": os.pathsep.join(map(str, path)), "EXTENSIONS_GALLERY": "{}"}
    env["VSCODE_CLI"] = "1"  # Keeps this PATH, rather than asking a login shell for one.
    command = [_code_server(), "--user-data-dir", folder / "profile"]
    command += ["--extensions-dir", folder / "extensions"]
    install = [*command, "--install-extension", _packaged()]
    subprocess.run(install, env=env, check=True, capture_output=True)
    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-proxy"]
    command += ["--disable-telemetry", "--disable-update-check"]
    command += ["--disable-workspace-trust"] if is_trusted else []
    log = folder / "code-server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=env, stdout=output, start_new_session=True)
    try:
        host = eventually(lambda: re.search(r"listening on http://([\d.:]+)", log.read_text()))[1]
        with browser.launched() as chromium:

            def window(root, file, width=1400, height=900):
                size = {"width": width, "height": height}
                page = chromium.new_page(viewport=size)
                page.set_default_timeout(60_000)
                payload = json.dumps([["openFile", f"vscode-remote://{host}{root / file}"]])
                page.goto(f"http://{host}/?{urlencode({'folder': root, 'payload': payload})}")
                return Window(page)

            yield window
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


class Window:
    def __init__(self, page):
        self.page = page

    def lines(self, group=0):
        """Describe the lines on screen in one of the side-by-side editors."""
        editors = self.page.locator(".editor-group-container")
        return editors.nth(group).evaluate(_READ_EDITOR) if editors.count() > group else []

    def line(self, number):
        blank = {"hint": "", "lens": "", "hasHeat": False, "backgrounds": []}
        return next((line for line in self.lines() if line["number"] == number), blank)

    def cursor(self):
        text = " ".join(self.page.locator("[id='status.editor.selection']").all_inner_texts())
        return int(found[1]) if (found := re.search(r"Ln (\d+)", text)) else None

    def status(self):
        return "".join(self.page.locator("[id='hotlens.hotlens.status']").all_inner_texts()).strip()

    def status_items(self):
        """Return Hotlens's items of the status bar; the first is that of ``status``."""
        return self.page.locator(".statusbar-item[id^='hotlens.hotlens.status']:visible")

    def state(self):
        return [text.strip() for text in self.status_items().all_inner_texts()]

    def active_tab(self):
        return self.page.locator(".editor-group-container.active .tab.active").inner_text().strip()

    def run(self, command):
        """Run a command of the palette."""
        self._palette(f">{command}", command)

    def _palette(self, typed, row):
        """An editor that is still opening takes the focus, and so closes the palette."""
        from playwright.sync_api import TimeoutError

        def attempt():
            self.page.keyboard.press("F1")
            with suppress(TimeoutError):
                self.page.locator(".quick-input-box input").fill(typed, timeout=3000)
                rows = self.page.locator(".quick-input-list .monaco-list-row", has_text=row)
                rows.first.wait_for(timeout=5000)
                return rows.first

        eventually(attempt).click()

    def pick(self, text):
        self.page.locator(".quick-input-box input").fill(text)
        self.page.locator(".quick-input-list .monaco-list-row", has_text=text).first.click()

    def answer(self, prompt, text=None):
        """Return what was proposed. Without a text, accept that."""
        self.page.locator(".quick-input-message", has_text=prompt).wait_for()
        box = self.page.locator(".quick-input-box input")
        proposed = box.input_value()
        box.fill(proposed if text is None else text)
        self.page.keyboard.press("Enter")
        return proposed

    def go_to(self, line):
        self._palette(f":{line}", str(line))
        eventually(lambda: self.cursor() == line)

    def hover(self, number, offset=100):
        """Point at a line, and return the pop-up."""
        self.page.keyboard.press("Escape")
        line = self.line(number)
        self.page.mouse.move(line["x"] + offset - 5, line["y"])
        self.page.mouse.move(line["x"] + offset, line["y"])
        popup = self.page.locator(".monaco-hover:visible", has_text="total")
        popup.wait_for()
        return popup

    def click_lens(self, number, text):
        """Click one of the lenses above a line."""
        eventually(lambda: text in self.line(number)["lens"])
        y = self.line(number)["y"]
        links = self.page.locator(".codelens-decoration a:visible", has_text=text).all()
        min(links, key=lambda link: abs(y - link.bounding_box()["y"])).click()

    def messages(self):
        return "\n".join(self.page.locator(".notification-list-item-message").all_inner_texts())

    def side_row(self, text):
        return self.page.locator(".sidebar .monaco-list-row", has_text=text).first

    def show_side_view(self):
        self.page.locator(".activitybar a[aria-label^='Hotlens']").click()
        self.side_row("Recordings").wait_for()

    def panel(self):
        return self.page.frame_locator("iframe.webview").frame_locator("#active-frame")

    def set_theme(self, name):
        self.run("Preferences: Color Theme")
        self.pick(name)


def drag(page, element, start, end):
    """Drag across an element, between two fractions of its width."""
    element.hover()
    box = element.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 5, steps=3)
    page.mouse.up()


def click_until(element, has_worked):
    """A redrawn list hands its elements to other rows, and a panel may keep the focus."""

    def attempt():
        element.click()
        with suppress(AssertionError):
            return eventually(has_worked, timeout=5)

    eventually(attempt)


def press_button(row, label):
    """A row shows its buttons under the mouse, and may move away from there as the view changes."""
    from playwright.sync_api import TimeoutError

    def attempt():
        row.hover()
        with suppress(TimeoutError):
            row.get_by_label(label).click(timeout=3000)
            return True

    eventually(attempt)


def skip_without_perf(folder):
    probe = [program("perf"), "record", "-qNe", "cpu-clock", "-o", folder / "probe", "true"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("perf may not record here")


def build_with_cmake(root, kind):
    for arguments in (["-B", "build", f"-DCMAKE_BUILD_TYPE={kind}"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=root, check=True, capture_output=True)


@cache
def _packaged():
    if not (CLIENT / "node_modules").exists():
        subprocess.run(["npm", "ci"], cwd=CLIENT, check=True, capture_output=True)
    subprocess.run(["npm", "run", "package"], cwd=CLIENT, check=True, capture_output=True)
    return CLIENT / "hotlens.vsix"


def _code_server():
    return browser.find("HOTLENS_CODE_SERVER", "code-server")
