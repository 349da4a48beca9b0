"""Telling work from waiting and from a threading runtime's own code, by module and symbol."""

import os
import re
from enum import IntEnum
from functools import lru_cache
from typing import cast

import numpy as np

from hotlens.analysis.selected import SelectedFacts
from hotlens.model.answers import Waiting
from hotlens.model.columns import Ragged
from hotlens.model.frames import Site


class Activity(IntEnum):
    """What a frame says of its stack. Of several frames, the greatest decides."""

    #: The kernel's or libc's, which serve whoever called them.
    SYSTEM = 0
    #: The runtime's, but without a symbol, or one that only leads to others. Mostly that spins.
    PROBABLY_WAITING = 1
    RUNTIME = 2
    #: Taking a lock: the runtime's own work, unless it goes on to call anything.
    LOCKING = 3
    WAITING = 4
    WORK = 5


_MODULES = {
    "OpenMP": re.compile(r"lib(g|i)?omp[\d.-]"),
    "TBB": re.compile(r"libtbb[\d.-]"),
    "system": re.compile(r"lib(c|pthread)[.-]|ld-musl|\[vdso|linux-vdso"),
    "kernel": re.compile(r"\[kernel|\[guest\.kernel|vmlinu|.*\.ko(\.\w+)?$"),
}
#: These tell a runtime that is linked statically, or inlined, or named without its module.
_SYMBOLS = {
    "OpenMP": re.compile(r"(\w+ )?(__kmpc?_|kmp_(flag|basic_flag)|gomp_|GOMP_)|omp_set_\w*lock"),
    "TBB": re.compile(r"(\w+ )?tbb::(.*::)?(r1|internal|rml)::"),
    "pthreads": re.compile(
        r"_*(GI_+)?(pthread_(mutex|cond|rwlock|spin|barrier|\w*join)|(new_)?sem_\w*wait|lll_lock)"
    ),
}
_WAITS = {
    "OpenMP": re.compile(
        r"wait|barrier|yield|suspend|pause|do_spin|spin_backoff|lock_slow|GOMP_ordered_start"
        r"|GOMP_(loop|sections)_end(_cancel)?$|gomp_ordered_sync|__kmpc_ordered|taskgroup(_end)?$"
    ),
    "TBB": re.compile(
        r"receive_or_steal_task|waiter\w*::pause|machine_pause|prolonged_pause|backoff|spin_wait"
        r"|futex_wait|semaphore::P|commit_wait|wait_on_address"
    ),
    "pthreads": re.compile(r"wait|join|spin_lock"),
}
_LOCKS = re.compile(r"(_|timed|clock|rd|wr)lock\b|acquire_\w*lock|critical(?!.*end)|atomic_start")
_LEADS_ON = re.compile(
    r"fork_|join_call|launch_|invoke_|GOMP_parallel|gomp_thread_start|gomp_team_end"
    r"|execute_and_wait|r1::wait|::thread_routine|::process\b|worker::run"
)
_NO_WAIT = re.compile(r"nowait|release|unlock|unset_|_end_critical|_wake|__kmpc_taskgroup")
_SYSTEM_CALLS = re.compile(r"yield|futex|syscall|clock_gettime|gettimeofday|cpu_relax|_\[k\]$")


def waiting_in(site: Site) -> Waiting | None:
    """Return the wait that a frame is part of, if it is."""
    return _waiting_in(_names(site), site.module, bool(site.function))


@lru_cache(maxsize=65536)
def _waiting_in(names: tuple[str, ...], module: str, has_symbol: bool) -> Waiting | None:
    found = [_classified(name, module) for name in names]
    if runtime := next((name for name, each in found if each == Activity.WAITING), None):
        return Waiting(runtime)
    runtime, activity = found[0]
    is_nameless = activity == Activity.PROBABLY_WAITING and not has_symbol
    return Waiting(runtime, is_certain=False) if is_nameless else None


def activities(selected: SelectedFacts, stacks: Ragged) -> np.ndarray:
    """Return ``WORK``, ``WAITING`` or ``RUNTIME`` for each stack.

    Only the frames within the innermost one that works count: a task that a thread runs while it
    is in a barrier is work.
    """
    of_site, works = _of_sites(selected)
    items, owners = stacks.items, stacks.owners()
    n_working = np.append(0, np.cumsum(works[items]))
    is_within = n_working[:-1] == n_working[stacks.starts[owners]]
    found = of_site[items]
    is_leaf = np.arange(len(items)) == stacks.starts[owners]
    is_locking = found == Activity.LOCKING
    found[is_locking] = np.where(is_leaf[is_locking], Activity.RUNTIME, Activity.WAITING)
    greatest = np.zeros(len(stacks), np.int8)
    np.maximum.at(greatest, owners[is_within], found[is_within])
    verdicts = [Activity.WORK, Activity.WAITING, Activity.RUNTIME, Activity.RUNTIME]
    return np.asarray(np.array([*verdicts, Activity.WAITING])[greatest])


def has_runtime(selected: SelectedFacts) -> bool:
    return bool(_of_sites(selected)[0].any())


def _of_sites(selected: SelectedFacts) -> tuple[np.ndarray, np.ndarray]:
    """Return, per site, the activity of its frames up to one that works, and whether one does."""
    if Activity not in selected.lasting:
        size, sites = selected.costs.n_sites, selected.facts.sites
        of_site, works = np.zeros(size, np.int8), np.ones(size, bool)
        is_inside = selected.placement.is_inside[: len(sites)]
        for row in np.flatnonzero(~is_inside).tolist():
            of_site[row], works[row] = _of_frames(_names(sites[row]), sites[row].module)
        selected.lasting[Activity] = of_site, works
    return cast(tuple[np.ndarray, np.ndarray], selected.lasting[Activity])


def _names(site: Site) -> tuple[str, ...]:
    """Innermost first."""
    if len(site.lines) > 1:
        return (*[line.function for line in site.lines[:-1]], site.function or site.name)
    return (site.function or (site.name if site.lines else ""),)


@lru_cache(maxsize=65536)
def _of_frames(names: tuple[str, ...], module: str) -> tuple[Activity, bool]:
    found = [_classified(name, module)[1] for name in names]
    # What is inlined into a wait, such as an atomic load, is part of that wait.
    if Activity.WAITING in found:
        return Activity.WAITING, found[-1] == Activity.WORK
    within = found[: found.index(Activity.WORK)] if Activity.WORK in found else found
    return max(within, default=Activity.SYSTEM), len(within) < len(found)


@lru_cache(maxsize=1024)
def _home(module: str) -> str:
    name = os.path.basename(module)
    return next((home for home, pattern in _MODULES.items() if pattern.match(name)), "")


@lru_cache(maxsize=65536)
def _classified(function: str, module: str) -> tuple[str, Activity]:
    home = _home(module)
    if home == "kernel":
        return "", Activity.SYSTEM
    if home in _WAITS and not function:
        return home, Activity.PROBABLY_WAITING
    runtime = next((each for each, pattern in _SYMBOLS.items() if pattern.match(function)), home)
    if function.startswith("tbb::") and _WAITS["TBB"].search(re.split("[(<]", function)[0]):
        return "TBB", Activity.WAITING
    if runtime not in _WAITS:
        is_call = _SYSTEM_CALLS.search(function) and (home or not module)
        return "", Activity.SYSTEM if is_call or (home and not function) else Activity.WORK
    function = function.partition("(")[0]
    if _NO_WAIT.search(function):
        return runtime, Activity.RUNTIME
    if _LEADS_ON.search(function) and "barrier" not in function:
        return runtime, Activity.PROBABLY_WAITING
    if _WAITS[runtime].search(function):
        return runtime, Activity.WAITING
    return runtime, Activity.LOCKING if _LOCKS.search(function) else Activity.RUNTIME
