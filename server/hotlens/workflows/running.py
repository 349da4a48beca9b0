"""Running the user's command so that Ctrl-C ends it, and not Hotlens."""

import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from hotlens.model.problems import HotlensError


@dataclass
class Running:
    process: "subprocess.Popen[bytes]"
    is_interrupted: bool = False

    @property
    def status(self) -> int:
        """Wait for the exit status, and give it as a shell would; 0 if the user ended the run."""
        status = self.process.wait()
        return 0 if self.is_interrupted else status if status >= 0 else 128 - status


def find_program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise HotlensError(f"{name} is not a program that can be run; check its path")
    return path


@contextmanager
def running(
    command: Sequence[str],
    environment: Mapping[str, str] | None,
    stdout: IO[str] | int | None,
    stderr: int | None = None,
) -> Iterator[Running]:
    """Start a command and pass signals on, so that a recorder can finish its file."""
    with subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr) as process:
        run = Running(process)

        def pass_on(number: int) -> None:
            run.is_interrupted = True
            process.send_signal(number)

        with handling_signals(pass_on):
            yield run
            process.wait()


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call a function, rather than end, on Ctrl-C and on a request to terminate."""
    previous = {
        number: signal.signal(number, lambda received, _: handle(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
