import pytest

from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from tests.support import DATA


@pytest.fixture(autouse=True)
def no_hidden_exceptions(monkeypatch):
    monkeypatch.setenv("HOTLENS_DEBUG", "1")


@pytest.fixture
def cuda(workspace):
    return workspace("cuda-kernels")


@pytest.fixture
def nvdisasm():
    if not find_nvdisasm(DATA):
        pytest.skip("nvdisasm is not installed")


@pytest.fixture
def no_nvdisasm(monkeypatch):
    for module in ("code", "kernels"):
        monkeypatch.setattr(f"hotlens.workspace.{module}.find_nvdisasm", lambda root: [])
