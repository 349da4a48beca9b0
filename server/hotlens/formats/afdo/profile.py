"""A sample profile as columns, whatever its encoding, and the counts that it gives each line."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from hotlens.model import limits
from hotlens.model.problems import HotlensError, Problem

#: The name of an instance whose heading could not be read.
DAMAGED = "[damaged]"
#: Counts are unsigned, but all sums must fit the model's signed 64 bits.
_LARGEST_SUM = 2.0**63 * (1 - 1e-9)

#: Called functions with their counts.
Targets = list[tuple[str, int]]


class Instances(NamedTuple):
    """One row for each top-level record and each inlined copy; parents come first."""

    #: An index into ``Profile.names``.
    name: np.ndarray
    #: The instance that this one is inlined into, or -1, and the place of the call in it.
    parent: np.ndarray
    offset: np.ndarray
    discriminator: np.ndarray
    total: np.ndarray
    head: np.ndarray


class Lines(NamedTuple):
    instance: np.ndarray
    #: Lines after the function's declaration, modulo 65536; a probe's number if probe-based.
    offset: np.ndarray
    discriminator: np.ndarray
    samples: np.ndarray
    has_targets: np.ndarray


@dataclass(frozen=True)
class Traits:
    """What holds for a whole profile."""

    is_md5: bool = False
    is_probe_based: bool = False
    is_context_sensitive: bool = False
    is_flow_sensitive: bool = False
    is_partial: bool = False
    is_preinlined: bool = False


@dataclass
class Profile:
    encoding: Literal["text", "binary", "gcov"]
    #: Spelt as in a text profile: a symbol, an MD5 in decimal, or a context in brackets.
    names: list[str]
    instances: Instances
    lines: Lines
    #: Returns the targets of a row of ``lines``.
    targets: Callable[[int], Targets]
    traits: Traits = field(default_factory=Traits)
    #: By instance, records such as ``!CFGChecksum: 1``.
    metadata: dict[int, list[str]] = field(default_factory=dict)
    #: The section that lists all of the binary's functions, sampled or not.
    symbols: bytes = b""
    #: Returns the text of a top-level instance, if the profile is text.
    text_of: Callable[[int], bytes] | None = None
    problems: list[Problem] = field(default_factory=list)
    #: Of GCC's encoding.
    version: int = 0


class ProfileBuilder:
    """Collects the rows of a binary encoding, which are read one by one."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self._instances, self._lines = array("Q"), array("Q")
        self._targets: dict[int, Targets] = {}

    def instance(
        self, name: str, parent: int, offset: int, discriminator: int, total: int, head: int
    ) -> int:
        id = self.ids.setdefault(name, len(self.ids))
        self._instances.extend((id, parent + 1, offset, discriminator, total, head))
        return len(self._instances) // 6 - 1

    def line(
        self, instance: int, offset: int, discriminator: int, count: int, targets: Targets
    ) -> None:
        if targets:
            self._targets[len(self._lines) // 5] = targets
        self._lines.extend((instance, offset, discriminator, count, bool(targets)))

    def profile(self, encoding: Literal["binary", "gcov"], problems: list[Problem]) -> Profile:
        if problems and not self._instances:
            raise HotlensError(str(problems[0]))
        name, parent, offset, place, total, head = _columns(self._instances, 6)
        instance, line, discriminator, count, has_targets = _columns(self._lines, 5)
        return Profile(
            encoding,
            list(self.ids),
            Instances(name, parent - 1, offset, place, total.view("u8"), head.view("u8")),
            Lines(instance, line, discriminator, count.view("u8"), has_targets != 0),
            lambda row: self._targets.get(row, []),
            problems=problems,
        )


def check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise HotlensError(f"its inlining is deeper than the limit of {limits.NESTING} levels")


def function_of(name: str) -> str:
    """Return the function that a record's lines belong to: of a context, the last."""
    is_context = name.startswith("[") and name.endswith("]") and name != DAMAGED
    return name[1:-1].rpartition(" @ ")[2] if is_context else name


def signed(offset: int) -> int:
    """Lines above the declaration wrap around."""
    return offset - 0x10000 if offset >= 0x8000 else offset


def line_counts(profile: Profile, function: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending keys ``function << 16 | offset`` and their counts, some of them 0.

    ``function`` has each instance's. A line counts as much as the largest of its discriminators
    within one instance, added over instances.
    """
    lines = profile.lines
    keys = _merged_instances(profile.instances)[lines.instance] << 16 | lines.offset
    order = np.argsort(keys, kind="stable")
    keys, is_new = keys[order], np.diff(keys[order], prepend=-1) != 0
    places = (np.cumsum(is_new) - 1) << 32 | lines.discriminator[order]
    places, counts = reduce_by(np.add, places, summable(lines.samples)[order])
    _, counts = reduce_by(np.maximum, places >> 32, counts)
    keys = keys[is_new]
    return reduce_by(np.add, function[keys >> 16] << 16 | keys & 0xFFFF, counts)


def reduce_by(how: np.ufunc, keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys, ascending, and each one's values reduced."""
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys)
        keys, values = keys[order], values[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], how.reduceat(values, starts) if len(starts) < len(keys) else values


def summable(counts: np.ndarray) -> np.ndarray:
    if counts.sum(dtype=float) >= _LARGEST_SUM:
        raise HotlensError("its counts add up to more than 2^63; it is damaged, so make it again")
    return counts.view(np.int64)


def _merged_instances(instances: Instances) -> np.ndarray:
    """Map each instance to its first mention: one that is given twice is merged by adding."""
    first = np.arange(len(instances.name))
    if _has_distinct_siblings(instances):
        return first
    is_level = instances.parent < 0
    while len(rows := np.flatnonzero(is_level)):
        parent = np.where(instances.parent[rows] < 0, -1, first[instances.parent[rows]])
        site = parent << 16 | instances.offset[rows]
        callee = instances.name[rows] << 32 | instances.discriminator[rows]
        order = np.lexsort((callee, site))
        is_new = (np.diff(site[order], prepend=-1) | np.diff(callee[order], prepend=-1)) != 0
        first[rows[order]] = rows[order][is_new][np.cumsum(is_new) - 1]
        is_level = is_level[instances.parent] & (instances.parent >= 0)
    return first


def _has_distinct_siblings(instances: Instances) -> bool:
    """A quick test by hashing; it may say no in error."""
    hashes = np.zeros(len(instances.name), np.int64)
    for column in instances[:4]:
        hashes = (hashes + column) * 0x5851F42D4C957F2D
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())


def _columns(rows: "array[int]", width: int) -> np.ndarray:
    return np.array(rows, np.uint64).view(np.int64).reshape(-1, width).T.copy()
