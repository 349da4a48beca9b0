"""A child process that holds the ``Workspace``, so that no recording can stall or kill its parent.

Questions are functions of ``worker_questions``; they and their answers cross a pipe as pickles.
"""

import asyncio
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from hotlens.model.problems import HotlensError

if TYPE_CHECKING:
    from hotlens.workspace.worker_questions import WatchedWorkspace

LENGTH_BYTES = 8

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Setup(NamedTuple):
    """What a worker's ``Workspace`` is made from."""

    root: str
    others: tuple[str, ...] = ()
    sysroot: str = ""
    debuginfod: bool = False


class WorkerDiedError(HotlensError):
    pass


class Worker:
    """Starts its process at the first question, and again at the first after its death."""

    def __init__(
        self,
        setup: Setup,
        on_progress: Callable[[str, float | None], None],
        on_change: Callable[[], None],
    ) -> None:
        self.setup = setup
        self._on_progress, self._on_change = on_progress, on_change
        self._questions: asyncio.StreamWriter | None = None
        self._answers: deque[asyncio.Future[Any]] = deque()
        self._starting = asyncio.Lock()
        self._is_closed = False

    async def ask(
        self,
        question: "Callable[Concatenate[WatchedWorkspace, _P], _T]",
        /,
        *arguments: _P.args,
        **keywords: _P.kwargs,
    ) -> _T:
        questions = await self.start()
        answer: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        questions.write(framed((question, arguments, keywords)))
        if self._is_closed:
            self.close()
        return await answer

    async def start(self) -> asyncio.StreamWriter:
        async with self._starting:
            self._questions = self._questions or await self._spawn()
            return self._questions

    def close(self) -> None:
        """End the process, even in mid-work: it exits when its input closes."""
        self._is_closed = True
        if self._questions:
            self._questions.close()

    async def _spawn(self) -> asyncio.StreamWriter:
        # Without -P, Python would import modules from the current folder: the workspace.
        command = (sys.executable, "-P", "-m", "hotlens.workspace.live.worker_main")
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, start_new_session=True
            )
        except OSError as error:
            raise WorkerDiedError(f"the indexer cannot be started: {error.strerror}") from None
        assert process.stdin and process.stdout
        process.stdin.write(framed(self.setup))
        self._listening = asyncio.create_task(self._listen(process.stdout))
        return process.stdin

    async def _listen(self, stream: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError):
            while True:
                size = int.from_bytes(await stream.readexactly(LENGTH_BYTES))
                self._receive(*pickle.loads(await stream.readexactly(size)))
        self._questions = None
        if not self._answers and not self._is_closed:
            self._on_change()  # It no longer watches the files.
        while self._answers:
            self._settle(WorkerDiedError("the indexer was killed, or ran out of memory"))

    def _receive(self, kind: str, value: Any) -> None:
        if kind == "progress":
            self._on_progress(*value)
        elif kind == "change":
            self._on_change()
        else:
            self._settle(value)

    def _settle(self, value: object) -> None:
        answer = self._answers.popleft()
        if answer.cancelled():
            return
        if isinstance(value, HotlensError):
            answer.set_exception(value)
        else:
            answer.set_result(value)


def framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(LENGTH_BYTES) + data


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return input and output, out of reach of any stray print or child process."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams
