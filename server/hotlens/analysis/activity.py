"""Telling a threading runtime's spinning from work."""

import os
import re
from functools import lru_cache

from hotlens.model.answers import Waiting
from hotlens.model.frames import Site

_WAITS = {
    "OpenMP": re.compile(
        r"__kmp\w*(wait|barrier|yield|suspend|pause)|kmp_flag\w*(<.*>)?::wait|__kmp_x86_pause"
        r"|gomp_\w*(barrier_wait|sem_wait)|^GOMP_barrier|^do_(spin|wait)$"
    ),
    "TBB": re.compile(
        r"tbb::.*(receive_or_steal_task|_waiter::pause|waiter_base::pause|machine_pause"
        r"|prolonged_pause|stealing_loop_backoff|atomic_backoff|spin_wait)"
    ),
}
_RUNTIMES = {"OpenMP": re.compile(r"lib(g|i)?omp[\d.-]"), "TBB": re.compile(r"libtbb[\d.-]")}


def waiting_in(site: Site) -> Waiting | None:
    """Return the wait that a frame is part of, if it is."""
    if runtimes := {_wait_of(site.function), *[_wait_of(x.function) for x in site.lines]} - {""}:
        return Waiting(next(runtime for runtime in _WAITS if runtime in runtimes))
    for runtime, library in _RUNTIMES.items() if not site.function else ():
        if library.match(os.path.basename(site.module)):
            return Waiting(runtime, is_certain=False)
    return None


@lru_cache(maxsize=65536)
def _wait_of(function: str) -> str:
    return next((runtime for runtime, wait in _WAITS.items() if wait.search(function)), "")
