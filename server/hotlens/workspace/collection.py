"""Python's cycle collector, in the processes that are Hotlens's own."""

import gc

_OBJECTS_PER_COLLECTION = 100_000


def collect_seldom() -> None:
    """Each collection walks a recording's frames or a snapshot, and finds next to no cycles."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
