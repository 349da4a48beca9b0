"""The Spans fact. It is written into the store by field name: add fields with a default."""

from typing import Literal

import numpy as np
from msgspec import Struct


class Spans(Struct, kw_only=True, omit_defaults=True):
    """Timed tasks or calls, one row each."""

    #: Per row, an index into ``Facts.frames``.
    frame: np.ndarray
    thread: np.ndarray
    #: int64, in ``unit``.
    start: np.ndarray
    end: np.ndarray
    unit: Literal["ns", "cycles"] = "ns"
    #: Per row, whether the program created the task itself. None means that all are explicit.
    explicit: np.ndarray | None = None
    #: Per-task counters by name.
    counters: dict[str, np.ndarray] = {}
