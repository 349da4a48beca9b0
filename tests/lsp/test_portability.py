"""Viewing needs nothing that only Linux has."""

import ntpath
from pathlib import PureWindowsPath
from types import SimpleNamespace
from unittest.mock import Mock

from hotlens.lsp import session as sessions
from hotlens.model.answers import Snapshot
from tests.lsp.client import eventually, path_of
from tests.support import run

ELSEWHERE = """
import os, sys, sysconfig
sysconfig.get_config_vars()
sys.platform = "elsewhere"
for name in ("fcntl", "resource", "pty", "termios", "pwd", "grp", "iced_x86"):
    sys.modules[name] = None
for name in dir(os):
    if name.startswith("sched_") or name in ("fork", "killpg", "pread", "uname", "pidfd_open"):
        delattr(os, name)
os.process_cpu_count = os.cpu_count  # As Python itself has it without sched_getaffinity.

def refuse(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith("/proc"):
        os._exit(99)

sys.addaudithook(refuse)
"""


def test_the_commands_the_server_and_the_worker(serve, workspace, tmp_path, monkeypatch):
    root, file = workspace("xbyak-kernels"), "src/emitters.hpp"
    (tmp_path / "sitecustomize.py").write_text(ELSEWHERE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "extract" in run(root, "--help").stdout
    client = serve(root)
    assert eventually(lambda: client.hints(file))[43].endswith("4 instr")
    assert "add " in path_of(client.command("showCode", client.uri(file), 42)["uri"]).read_text()
    assert "Flame graph" in client.command("showPanel")["html"]
    assert "report.html" in run(root, "report").stdout
    assert "needs Linux" in run(root, "record", "--", "true", status=1).stderr


def test_uris_with_drive_letters(monkeypatch):
    def realpath(path):
        return path[0].upper() + ntpath.normpath(path)[1:]

    def live(setup, *callbacks):
        return SimpleNamespace(root=setup.root, snapshot=Snapshot(root=setup.root))

    monkeypatch.setattr("pygls.uris.IS_WIN", True)
    monkeypatch.setattr(sessions, "os", SimpleNamespace(path=SimpleNamespace(realpath=realpath)))
    monkeypatch.setattr(sessions, "Path", PureWindowsPath)
    monkeypatch.setattr(sessions, "WatchedFolder", live)
    session = sessions.Session(Mock())
    session.add_folder("file:///c%3A/My%20Work")

    file = "C:\\My Work\\src\\a.c"
    for uri in ("file:///c%3A/My%20Work/src/a.c", "file:///C:/My%20Work/src/a.c"):
        assert session.document(uri).file == file
    assert session.folder_of(file).root == "C:\\My Work"
    assert session.folder_of("D:\\My Work\\src\\a.c") is None
    assert session.uri_of(file) == "file:///c:/My%20Work/src/a.c"
    assert session.uri_of("D:\\lib\\b.h") == "file:///D:/lib/b.h"
