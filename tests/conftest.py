import os
import shutil

import pytest

from tests.editors import browser
from tests.support import DATA

# The tests start Hotlens a thousand times; without bytecode, each start would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """Give each test an empty cache and store."""
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    return folder


@pytest.fixture
def workspace(tmp_path):
    """Return a function that copies a workspace of tests/data, less its answers."""

    def copy(name, folder=None):
        answers = shutil.ignore_patterns("expected", "expected.tsv")
        return shutil.copytree(DATA / name, tmp_path / (folder or name), ignore=answers)

    return copy


@pytest.fixture
def open_page():
    """Return a function that opens a file in Chromium. No page may log an error."""
    pytest.importorskip("playwright")
    if not browser.chromium():
        pytest.skip("chromium is not installed")
    errors = []

    def open_file(path, width=1280):
        page = chromium.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda entry: errors.append(entry.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        return page

    with browser.launched() as chromium:
        yield open_file
    assert not errors


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run the tests in real editors first and one at a time: they are long, and share a package.

    A browser on a busy machine can drop a click, so each gets a second try.
    """
    editors = [item for item in items if item.path.parent.name == "editors"]
    for item in editors:
        item.add_marker(pytest.mark.xdist_group("editors"))
        item.add_marker(pytest.mark.flaky(reruns=1))
    items.sort(key=lambda item: item not in editors)
