"""A child process that holds the ``Workspace``, so that no recording stalls or kills its parent."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from hotlens import children
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Answer, Question
from hotlens.workspace.core import Setup
from hotlens.workspace.live.answering import answer_questions


class WorkerDiedError(HotlensError):
    pass


class StoppedByUserError(HotlensError):
    pass


class Worker:
    """Starts its process at the first question, and again at the first after its death."""

    def __init__(
        self,
        setup: Setup,
        on_progress: Callable[[str | None, float | None], None],
        on_change: Callable[[], None],
    ) -> None:
        """``on_progress`` gets None when the question that it was about is answered."""
        self.setup = setup
        #: Set while it reads a recording, which can take long.
        self.is_reading = False
        self._on_progress, self._on_change = on_progress, on_change
        self._channel: children.Channel | None = None
        self._answers: deque[asyncio.Future[Any]] = deque()
        self._sender = ThreadPoolExecutor(1)  # A full pipe must not stop the event loop.
        self.is_closed = self._is_cancelled = False

    async def answer(self, question: Question[Answer]) -> Answer:
        channel = self.start()
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        self._sender.submit(channel.send, question)
        if self.is_closed:
            self.close()
        return await answer

    def start(self) -> children.Channel:
        if not self._channel:
            try:
                self._channel = children.start(partial(answer_questions, self.setup))
            except OSError as error:
                raise WorkerDiedError(f"the indexer cannot be started: {error.strerror}") from None
            arguments = self._channel, asyncio.get_running_loop()
            threading.Thread(target=self._listen, args=arguments, daemon=True).start()
        return self._channel

    def close(self) -> None:
        """End the process, even in mid-work."""
        self.is_closed = True
        if self._channel:
            self._sender.submit(self._channel.close)

    def cancel(self) -> None:
        """Close, and fail the open questions with ``StoppedByUserError``."""
        self._is_cancelled = True
        self.close()

    def _listen(self, channel: children.Channel, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            for message in channel.received():
                loop.call_soon_threadsafe(self._receive, *message)
            loop.call_soon_threadsafe(self._on_death)

    def _on_death(self) -> None:
        self._channel = None
        if not self._answers and not self.is_closed:
            self._on_change()  # It no longer watches the files.
        while self._answers:
            died = WorkerDiedError("the indexer was killed, or ran out of memory")
            stopped = StoppedByUserError("reading was cancelled")
            self._receive("answer", stopped if self._is_cancelled else died)

    def _receive(self, kind: str, value: Any) -> None:
        if kind == "change":
            self._on_change()
        elif kind == "progress":
            self.is_reading = True
            self._on_progress(*value)
        else:
            if self.is_reading:
                self._on_progress(None, None)
            self.is_reading = False
            if not (answer := self._answers.popleft()).cancelled():
                is_error = isinstance(value, HotlensError)
                (answer.set_exception if is_error else answer.set_result)(value)
