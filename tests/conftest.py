import os
import shutil

import pytest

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
