import pytest

from hotlens.binary.dwarf import compiled


@pytest.fixture(params=["C", "Python"])
def either_scanner(request, monkeypatch):
    """Read DWARF with the compiled helper, and without."""
    if request.param == "Python":
        monkeypatch.setattr(compiled, "library", lambda: None)
    elif not compiled.library():
        pytest.skip("the DWARF helper was not compiled")
