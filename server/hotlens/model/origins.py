"""Which runs a pack, a merge or an export holds. Stored by field name: add fields with defaults."""

import math

from msgspec import Struct
from msgspec.structs import replace

from hotlens.model.answers import Filter

_ALL = Filter()


class RunPart(Struct, frozen=True, omit_defaults=True):
    """What a filter left of one run."""

    #: A digest of the recording that the profiler wrote.
    run: str
    filter: Filter = _ALL
    #: False if it may hold less than the filter selects.
    is_exact: bool = True

    @property
    def is_whole(self) -> bool:
        return self.is_exact and self.filter == _ALL

    def narrowed(self, filter: Filter) -> "RunPart":
        if filter == _ALL:
            return self
        # Times count from a file's first sample, so a second range is not the run's.
        return RunPart(self.run, filter) if self.is_whole else replace(self, is_exact=False)

    def holds(self, other: "RunPart") -> bool:
        (start, end), (other_start, other_end) = self._range(), other._range()
        return (
            self.run == other.run
            and self.is_exact
            and self.filter.thread in (None, other.filter.thread)
            and self.filter.kernel in (None, other.filter.kernel)
            and start <= other_start
            and other_end <= end
        )

    def may_overlap(self, other: "RunPart") -> bool:
        starts, ends = zip(self._range(), other._range(), strict=True)
        threads = {self.filter.thread, other.filter.thread} - {None}
        return self.run == other.run and len(threads) < 2 and max(starts) < min(ends)

    def _range(self) -> tuple[float, float]:
        return self.filter.start or 0, math.inf if self.filter.end is None else self.filter.end


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    parts: tuple[RunPart, ...]
    #: As the newest of the recordings had them.
    date: float
    is_fallback: bool = False
    #: Whether it lacks part of a run, and is in a format that cannot say so.
    is_cut: bool = False
