"""Folders that the system refuses to watch are searched instead."""

import errno
import sys
import threading

import pytest

from hotlens.workspace.live import watching


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is inotify's")
def test_running_out_of_watches_in_a_new_folder_starts_polling(tmp_path, monkeypatch):
    from watchdog.observers.inotify_c import InotifyFD

    def refuse(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(watching, "QUIET_SECONDS", 0.01)
    changed = threading.Event()
    watcher = watching.Watcher(str(tmp_path), changed.set)
    watcher.watch({str(tmp_path)}, ())
    assert watcher.problem is None
    monkeypatch.setattr(InotifyFD, "add_callback", refuse)
    (tmp_path / "new").mkdir()
    assert changed.wait(60)
    watcher.watch((), ())
    assert "watch limit" in watcher.problem.cause
