import shutil

import pytest

from tests.lsp.client import Client


@pytest.fixture
def serve():
    """Return a function that starts a server on some folders."""
    clients = []

    def start(*roots, **options):
        clients.append(Client(*roots, **options))
        return clients[-1]

    yield start
    for client in clients:
        client.stop()


@pytest.fixture
def wordstats(workspace):
    """A C++ workspace with one profile. Its `after/` lies beside it."""
    root = workspace("perf-cpp")
    shutil.rmtree(root / "variants")
    shutil.move(root / "after", root.parent / "after")
    return root
