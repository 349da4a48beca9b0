"""A profile and a bisection's result, as an editor gets them."""

import shutil
from pathlib import Path

from tests.lsp.client import Client, eventually


def test_hints_hovers_lenses_and_diagnostics(workspace):
    root = workspace("afdo-bisect")
    for name in ("good.txt", "good.afdo", "bad.txt"):
        (root / "profiles" / name).unlink()
    shutil.copy(Path(__file__).parent / "samples" / "result-1.json", root)
    client = Client(root)
    try:
        client.open("src/vm.c")
        eventually(lambda: "AFDO culprit" in str(client.lenses("src/vm.c")))
        assert "good 5,919 · bad 7,348" in str(client.lenses("src/vm.c"))
        assert "count 7,348" in str(eventually(lambda: client.hints("src/vm.c")))
        assert "Calls: op" in client.hover("src/vm.c", 106)
        published = eventually(lambda: client.sent("textDocument/publishDiagnostics"))
        assert [its["range"]["start"]["line"] for its in published[-1]["diagnostics"]] == [102, 105]
    finally:
        client.stop()
