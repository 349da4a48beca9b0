"""The one way in which Hotlens starts more of itself. Messages cross the pipes as pickles.

A child is a plain interpreter: ``multiprocessing`` would import the caller's main module again. It
leads a process group, which it takes along as soon as its input closes, even in mid-work. For a
short share of work, a process of Hotlens's own may be forked instead.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from hotlens.model.process import take_over

_Share = TypeVar("_Share")
_Answer = TypeVar("_Answer")


class Channel:
    """Either end of the pipes between a parent and its child."""

    def __init__(self, source: IO[bytes], sink: IO[bytes]) -> None:
        self._source, self._sink, self._sending = source, sink, threading.Lock()

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        with self._sending, suppress(OSError, ValueError):  # The other end has gone.
            self._sink.write(len(data).to_bytes(8) + data)
            self._sink.flush()

    def received(self) -> Iterator[Any]:
        """Yield messages until the other end has gone."""
        while size := int.from_bytes(self._source.read(8)):
            if len(data := self._source.read(size)) == size:
                yield pickle.loads(data)

    def close(self) -> None:
        with suppress(OSError):
            self._sink.close()


#: What a child runs: it is given the way back to its parent, and the parent's further messages.
Main = Callable[[Channel, Iterator[Any]], None]


def start(main: Main) -> Channel:
    # Without -P, Python would import modules from the current folder: the workspace.
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    pipe = subprocess.PIPE
    # Importing numpy would start a spinning thread on every core.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdin and process.stdout
    channel = Channel(process.stdout, process.stdin)
    channel.send(main)
    return channel


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_shares(
    here: Callable[[_Share], _Answer],
    elsewhere: Callable[[_Share], _Answer],
    shares: Sequence[_Share],
) -> list[_Answer]:
    """Answer the first share here and the others in children, to which ``elsewhere`` is pickled.

    A share whose child fails is answered here too, where its error can be raised.
    """
    with ExitStack() as stack:
        children = []
        with suppress(OSError):
            for share in shares[1:]:
                children.append(child := start(_answer_once))
                stack.callback(child.close)
                threading.Thread(target=child.send, args=(partial(elsewhere, share),)).start()
        return _gathered(here, shares, children)


def map_forked(
    here: Callable[[_Share], _Answer],
    elsewhere: Callable[[_Share], _Answer],
    shares: Sequence[_Share],
) -> list[_Answer]:
    """Like ``map_shares``, with copies of this process, which start at once and know all it knows.

    ``elsewhere`` must only compute: a copy lacks the other threads, whose locks stay as they were.
    """
    with ExitStack() as stack:
        children = []
        with suppress(OSError), warnings.catch_warnings(action="ignore"):  # About those threads.
            for share in shares[1:]:
                children.append(stack.enter_context(_forked(partial(elsewhere, share))))
        return _gathered(here, shares, children)


def _gathered(
    here: Callable[[_Share], _Answer], shares: Sequence[_Share], children: list[Channel]
) -> list[_Answer]:
    answers = [here(shares[0])]
    for number, share in enumerate(shares[1:]):
        replies: list[_Answer]
        replies = next(children[number].received(), []) if number < len(children) else []
        answers += replies or [here(share)]
    return answers


@contextmanager
def _forked(work: Callable[[], object]) -> Iterator[Channel]:
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb") as sink:
        channel = Channel(source, sink)
        if not (pid := os.fork()):
            try:
                source.close()
                gc.disable()  # A collection would copy every page that holds an object.
                _answer_once(channel, iter([work]))
            finally:
                os._exit(0)
        sink.close()
        try:
            yield channel
        finally:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return input and output, out of reach of any stray print or child process."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams


def _answer_once(parent: Channel, messages: Iterator[Any]) -> None:
    try:
        parent.send([next(messages)()])
    except Exception:
        parent.send([])


def _serve() -> None:
    take_over()
    parent, messages = Channel(*take_standard_streams()), SimpleQueue[Any]()

    def listen() -> None:
        try:
            for message in parent.received():
                messages.put(message)
        finally:
            with suppress(AttributeError, OSError):  # Windows has no process groups.
                os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        messages.get()(parent, iter(messages.get, None))
    finally:
        os._exit(0)
