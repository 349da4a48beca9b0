"""The worker's own end of the pipe."""

import os
import pickle
import signal
import threading
import time
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

from hotlens.model.problems import HotlensError
from hotlens.workspace.live.worker import LENGTH_BYTES, framed, take_standard_streams
from hotlens.workspace.worker_questions import WatchedWorkspace

_PROGRESS_SECONDS = 0.1


class _Parent:
    def __init__(self) -> None:
        source, self._sink = take_standard_streams()
        self.messages: SimpleQueue[Any] = SimpleQueue()
        self._sending = threading.Lock()
        self._last_progress = 0.0
        threading.Thread(target=self._listen, args=(source,), daemon=True).start()

    def send(self, kind: str, value: object = None) -> None:
        data = framed((kind, value))
        with self._sending, suppress(OSError):
            self._sink.write(data)
            self._sink.flush()

    def progress(self, message: str, fraction: float | None) -> None:
        if fraction is None or time.monotonic() - self._last_progress > _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            self.send("progress", (message, fraction))

    def _listen(self, source: IO[bytes]) -> None:
        try:
            while size := int.from_bytes(source.read(LENGTH_BYTES)):
                self.messages.put(pickle.loads(source.read(size)))
        finally:
            _end()  # The parent has gone, so whatever is being read is of no use.


def main() -> None:
    parent = _Parent()
    setup = parent.messages.get()
    workspace = WatchedWorkspace(setup, parent.progress, lambda: parent.send("change"))
    while True:
        question, arguments, keywords = parent.messages.get()
        try:
            parent.send("answer", question(workspace, *arguments, **keywords))
        except HotlensError as error:
            parent.send("answer", HotlensError(str(error)))
        except Exception as error:
            traceback.print_exc()
            cause = f"Hotlens has a bug ({type(error).__name__}: {error})"
            parent.send("answer", HotlensError(f"{cause}; the server's log shows where"))


def _end() -> None:
    """Take along the children that share the work: the worker leads a process group of its own."""
    with suppress(AttributeError, OSError):  # Windows has no such groups.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main()
