"""Long work is cancelled from its progress bar."""

import signal

import psutil

from tests.lsp.client import eventually
from tests.lsp.test_faults import tiny


def test_cancelled_work_stays_cancelled_until_a_refresh(serve, tmp_path):
    client = serve(tiny(tmp_path / "root"))
    client.open("app.py")
    eventually(lambda: client.hints("app.py"))
    (worker,) = psutil.Process(client.process.pid).children()
    bars = len(client.sent("window/workDoneProgress/create"))

    # Stop the worker as soon as it says that it reads, so that the work lasts.
    client.answers["window/workDoneProgress/create"] = lambda _: worker.send_signal(signal.SIGSTOP)
    rows = "".join(f"f{n} (app.py:2);work (app.py:3) 1\n" for n in range(100_000))
    (client.root / "draft.swp").write_text(rows)
    (client.root / "draft.swp").replace(client.root / "run.folded")

    def begun():
        tokens = [params["token"] for params in client.sent("window/workDoneProgress/create")]
        return [p for p in client.sent("$/progress") if p["token"] in tokens[bars:]]

    try:
        bar = eventually(begun)[0]
        assert bar["value"]["cancellable"]
        del client.answers["window/workDoneProgress/create"]
        (client.root / "run.folded").write_text("work (app.py:3) 1\n")
        client.notify("window/workDoneProgress/cancel", {"token": bar["token"]})
        client.hints("app.py")  # The server has then taken the notification.
    finally:
        worker.send_signal(signal.SIGCONT)
    eventually(lambda: "reading was cancelled" in client.messages())
    eventually(lambda: begun()[-1]["value"]["kind"] == "end")
    assert not worker.is_running() and not client.hints("app.py")
    client.command("refresh")
    eventually(lambda: list(client.hints("app.py")) == [3])
