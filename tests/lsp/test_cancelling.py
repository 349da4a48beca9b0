"""Long work is cancelled from its progress bar."""

import os

import psutil

from tests.lsp.client import eventually
from tests.lsp.test_faults import has_ended, tiny

ENDLESS_READING = """\
import os, time
from hotlens.index.indexer import Indexer

def entry(indexer, recording, entry=Indexer.entry):
    while "slow" in recording.path and os.path.exists(os.environ["SLOW_WHILE"]):
        indexer.environment.progress("endless", None)
        time.sleep(0.1)
    return entry(indexer, recording)

Indexer.entry = entry
"""


def test_cancelled_work_stays_cancelled_until_a_refresh(serve, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(ENDLESS_READING)
    (tmp_path / "slow").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SLOW_WHILE", str(tmp_path / "slow"))
    root = tiny(tmp_path / "root")
    (root / "slow.folded").write_text("work (app.py:3) 1\n")
    os.utime(root / "slow.folded", (1.1e9, 1.1e9))
    client = serve(root)
    client.open("app.py")

    def reports():
        return [each for each in client.sent("$/progress") if "endless" in str(each["value"])]

    token = eventually(reports)[0]["token"]
    (worker,) = psutil.Process(client.process.pid).children()

    def bar():
        return [each["value"] for each in client.sent("$/progress") if each["token"] == token]

    assert bar()[0]["cancellable"]
    client.notify("window/workDoneProgress/cancel", {"token": token})
    eventually(lambda: "reading was cancelled" in client.messages())
    eventually(lambda: bar()[-1]["kind"] == "end" and has_ended(worker))
    (tmp_path / "slow").unlink()
    assert not client.hints("app.py")
    client.command("refresh")
    eventually(lambda: list(client.hints("app.py")) == [3])
