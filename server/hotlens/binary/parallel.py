"""Sharing a large look-up of lines between processes.

The children are plain interpreters. ``multiprocessing`` would import the caller's main module
again, and refuses to start from a daemonic worker.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

_Share = TypeVar("_Share")
_Answer = TypeVar("_Answer")

_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def map_shares(
    here: Callable[[_Share], _Answer],
    elsewhere: Callable[[_Share], _Answer],
    shares: Sequence[_Share],
) -> list[_Answer]:
    """Answer the first share here and the others in children, to which ``elsewhere`` is pickled.

    A share whose child fails is answered here too.
    """
    with ThreadPoolExecutor(len(shares)) as threads:
        outputs = threads.map(_run_child, [partial(elsewhere, share) for share in shares[1:]])
        answers = [here(shares[0])]
        for share, output in zip(shares[1:], outputs, strict=True):
            answers.append(pickle.loads(output) if output else here(share))
    return answers


def serve() -> None:
    gc.disable()  # The process ends after one answer.
    pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)


def _run_child(job: Callable[[], object]) -> bytes:
    # The current folder may be the workspace, from which the child must import nothing new.
    command = [sys.executable, "-I", "-c", _SERVE, *filter(None, sys.path)]
    try:
        return subprocess.run(
            command, input=pickle.dumps(job), capture_output=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""
