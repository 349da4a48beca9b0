"""Running the decider on candidate profiles, here or on a Dask cluster."""

import os
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Protocol

from hotlens.model.problems import HotlensError

#: How often a call is handed out again after the cluster has given up on it.
_RESUBMISSIONS = 2


class Runner(Protocol):
    jobs: int

    def run(self, candidates: Sequence[bytes], finished: Callable[[int, int], None]) -> None:
        """Run the decider on each, and report its index and exit status as soon as it ends."""


class LocalRunner:
    def __init__(self, decider: str, suffix: str, jobs: int) -> None:
        self.jobs = jobs
        self._decider, self._suffix = decider, suffix
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._is_stopping = False

    def run(self, candidates: Sequence[bytes], finished: Callable[[int, int], None]) -> None:
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                calls = {pool.submit(self.call, data): at for at, data in enumerate(candidates)}
                for call in as_completed(calls):
                    finished(calls[call], call.result())
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self._is_stopping = True
                for process in list(self._processes):
                    process.terminate()
                raise

    def call(self, candidate: bytes) -> int:
        with _temporary(candidate, self._suffix) as path:
            try:
                process = subprocess.Popen([self._decider, path])
            except OSError as error:
                raise HotlensError(
                    f"cannot run the decider {self._decider}: {error.strerror}; it must be an "
                    "executable, and a script must start with a #! line"
                ) from None
            self._processes.add(process)
            if self._is_stopping:
                process.terminate()
            status = process.wait()
            self._processes.discard(process)
            return status


class ClusterRunner:
    """Workers get each candidate over the network, and need the decider at the same path."""

    def __init__(self, client: Any, decider: str, suffix: str, jobs: int | None) -> None:
        self._client, self._decider, self._suffix = client, decider, suffix
        self.jobs: int = jobs or max(1, sum(client.nthreads().values()))

    def run(self, candidates: Sequence[bytes], finished: Callable[[int, int], None]) -> None:
        distributed = import_module("distributed")
        waiting = list(enumerate(candidates))[::-1]
        calls, n_lost = dict[Any, int](), 0
        ended = distributed.as_completed(loop=self._client.loop)
        while waiting or calls:
            while waiting and len(calls) < self.jobs:
                at, candidate = waiting.pop()
                call = self._submit(candidate)
                calls[call] = at
                ended.add(call)
            at = calls.pop(call := next(ended))
            try:
                status = call.result()
            except distributed.KilledWorker:
                if (n_lost := n_lost + 1) > _RESUBMISSIONS:
                    raise HotlensError("workers keep dying while they run the decider") from None
                waiting.append((at, candidates[at]))
            except Exception as error:  # Whatever a worker raised, or the loss of the scheduler.
                raise HotlensError(f"the cluster could not run the decider: {error}") from None
            else:
                finished(at, status)

    def _submit(self, candidate: bytes) -> Any:
        decider, suffix, folder = self._decider, self._suffix, os.getcwd()

        # A nested function travels by value, so workers need no Hotlens.
        def decide(packed: bytes) -> int:
            with tempfile.TemporaryDirectory(prefix="hotlens-") as scratch:
                with open(path := os.path.join(scratch, "candidate" + suffix), "wb") as file:
                    file.write(zlib.decompress(packed))
                here = folder if os.path.isdir(folder) else None
                return subprocess.run([decider, path], cwd=here, check=False).returncode

        return self._client.submit(decide, zlib.compress(candidate, 1), pure=False)


@contextmanager
def _temporary(data: bytes, suffix: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="hotlens-") as folder:
        with open(path := os.path.join(folder, "candidate" + suffix), "wb") as file:
            file.write(data)
        yield path
