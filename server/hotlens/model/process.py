"""What Hotlens does to a process of its own, and never to a program that imports it."""

import gc
import sys

#: Each collection of cycles walks a recording's frames or a snapshot, and finds next to none.
_OBJECTS_PER_COLLECTION = 500_000

_is_own = False


def take_over() -> None:
    global _is_own
    _is_own = True
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.freeze()  # What was imported is no garbage.


def may_fork() -> bool:
    """In another program, an unknown thread may hold a lock that a copy would wait for."""
    return _is_own and sys.platform == "linux"
