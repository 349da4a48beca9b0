"""Which generated code held each sampled address, and when."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hotlens.formats.jitdump.records import Jitdump, Load
from hotlens.formats.perfmap import Region
from hotlens.index.jit.side_files import SideFiles, looked_up
from hotlens.index.jit.timeline import Timeline
from hotlens.model.frames import ProcessAddress

#: Owners are indexes into ``AddressSpaces.pieces``, or one of these.
NOBODY, AMBIGUOUS = -1, -2

_LAST = (1 << 63) - 1


class Piece(NamedTuple):
    """Code at an address: a jitdump's load, or a region of the map with this path."""

    address: int
    size: int
    code: Load | Region
    source: Jitdump | str
    #: None where times cannot be compared with the samples'.
    time: int | None = None
    is_vacated: bool = False


class _Range(NamedTuple):
    piece: Piece
    #: The sampled points that it covers.
    start: int
    end: int


class AddressSpaces:
    """The sampled addresses of all processes, as points on one line, and their owners.

    An epoch is a number of timed pieces: a sample's is how many were placed before it.
    """

    def __init__(
        self,
        frames: Mapping[int, ProcessAddress],
        n_frames: int,
        side_files: Mapping[int, SideFiles],
        is_timed: bool,
    ) -> None:
        places = sorted({(frame.pid, looked_up(frame)) for frame in frames.values()})
        timed, untimed, mapped = _ranges(places, side_files, is_timed)
        self.pieces = [found.piece for found in (*timed, *untimed, *mapped)]
        self.times = np.array([min(r.piece.time or 0, _LAST) for r in timed], np.int64)
        self._timeline = _timeline(timed)
        # The extra element answers for index -1.
        live = [NOBODY if r.piece.is_vacated else i for i, r in enumerate(timed)]
        self._live = np.array([*live, NOBODY])

        points = np.arange(len(places))
        last = self._timeline.latest(points, len(timed))
        owners = _only_owners(untimed, points, len(timed))
        # The map serves only for what no jitdump covers.
        from_map = _only_owners(mapped, points, len(timed) + len(untimed))
        owners = np.where(last >= 0, self._live[last], np.where(owners == NOBODY, from_map, owners))

        numbers = {place: point for point, place in enumerate(places)}
        indexes = np.fromiter(frames, np.int64)
        self._points = np.zeros(n_frames, np.int64)
        self._points[indexes] = [numbers[f.pid, looked_up(f)] for f in frames.values()]
        #: Per frame, its owner from its settled epoch on.
        self.final_owners = np.append(owners, NOBODY)[self._points]
        self.settled_epochs = np.zeros(n_frames, np.int64)
        self.settled_epochs[indexes] = last[self._points[indexes]] + 1

    def owners(self, frames: np.ndarray, epochs: np.ndarray) -> np.ndarray:
        """Return the owners of frames in epochs before their settled ones."""
        owners: np.ndarray = self._live[self._timeline.latest(self._points[frames], epochs)]
        return owners


def _ranges(
    places: Sequence[tuple[int, int]], side_files: Mapping[int, SideFiles], is_timed: bool
) -> tuple[list[_Range], list[_Range], list[_Range]]:
    """Return the pieces that cover a point: timed ones by time, untimed ones, and the maps'."""
    by_pid = defaultdict(list)
    for pid, address in places:
        by_pid[pid].append(address)
    timed: list[_Range] = []
    untimed: list[_Range] = []
    mapped: list[_Range] = []
    first = 0
    for pid, addresses in by_pid.items():
        files = side_files[pid]
        loads = [piece for dump in files.jitdumps for piece in _pieces(dump, pid, is_timed)]
        regions = [Piece(r.address, r.size, r, files.map_path) for r in files.regions]
        for found in _covering(loads, addresses, first):
            (untimed if found.piece.time is None else timed).append(found)
        mapped += _covering(regions, addresses, first)
        first += len(addresses)
    timed.sort(key=lambda found: found.piece.time or 0)
    return timed, untimed, mapped


def _pieces(dump: Jitdump, pid: int, is_timed: bool) -> list[Piece]:
    # A forked child goes on writing to its parent's file.
    has_children = any(load.pid == dump.pid for load in dump.loads)
    placements = [p for p in dump.placements if not has_children or p.load.pid in (pid, dump.pid)]
    if is_timed and dump.is_monotonic:
        pieces = [
            Piece(p.address, len(p.load.data), p.load, dump, p.time, p.is_vacated)
            for p in placements
        ]
        # What ran before anything was announced at its address is the first that was.
        is_late = any(load.origins and load.origins.is_late for load in dump.loads[:1])
        return [piece._replace(time=0) for piece in reversed(pieces) if is_late] + pieces
    distinct = {(p.address, p.load.name, p.load.data): p for p in placements if not p.is_vacated}
    return [Piece(p.address, len(p.load.data), p.load, dump) for p in distinct.values()]


def _covering(pieces: list[Piece], addresses: list[int], first: int) -> list[_Range]:
    line = np.array(addresses, np.uint64)
    starts = np.array([piece.address for piece in pieces], np.uint64)
    ends = starts + np.array([piece.size for piece in pieces], np.uint64)
    low, high = (first + np.searchsorted(line, bound) for bound in (starts, ends))
    return [_Range(pieces[i], low[i], high[i]) for i in np.flatnonzero(low < high)]


def _timeline(ranges: list[_Range]) -> Timeline:
    return Timeline(np.array([r.start for r in ranges]), np.array([r.end for r in ranges]))


def _only_owners(ranges: list[_Range], points: np.ndarray, first_piece: int) -> np.ndarray:
    """Without times, only an address that had one owner can be resolved."""
    timeline = _timeline(ranges)
    last = timeline.latest(points, len(ranges))
    is_shared = timeline.latest(points, np.maximum(last, 0)) >= 0
    return np.where(last < 0, NOBODY, np.where(is_shared, AMBIGUOUS, first_piece + last))
