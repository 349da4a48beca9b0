from contextlib import ExitStack

import pytest

from tests.editors import vscode


@pytest.fixture
def start(tmp_path_factory):
    """Return a function that starts VS Code, and returns one that opens a window."""
    pytest.importorskip("playwright")
    if tool := vscode.missing():
        pytest.skip(f"{tool} is not installed")
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("vscode")
        yield lambda **options: stack.enter_context(vscode.running(folder, **options))
