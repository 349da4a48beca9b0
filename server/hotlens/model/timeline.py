"""What the writers of task traces are given."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotlens.model.frames import Site
from hotlens.model.spans import Tasks

_BLOCK_ROWS = 1 << 16


@dataclass
class Timeline:
    spans: Tasks
    #: Per frame, with this workspace's paths and with names that are safe to write.
    sites: list[Site]
    names: list[str]
    threads: dict[int, str]
    #: The rows to write, by start; of two that start together, the outer comes first.
    rows: np.ndarray
    #: The same spans as a sequence of beginnings and ends that nest: row (-1 ends), thread, time.
    steps: np.ndarray

    @property
    def origin(self) -> int:
        return int(self.spans.start[self.rows[0]])

    def each(self, *columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Yield the values of the rows, without ever holding them all as Python objects."""
        for at in range(0, len(self.rows), _BLOCK_ROWS):
            rows = self.rows[at : at + _BLOCK_ROWS]
            yield from zip(*(column[rows].tolist() for column in columns), strict=True)


def with_point(value: int, decimals: int) -> str:
    """Spell an integer of small units in larger ones, exactly."""
    whole, fraction = divmod(value, 10**decimals)
    return f"{whole}.{fraction:0{decimals}d}"
