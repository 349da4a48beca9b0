"""The result file of a bisection: the keys of ``afdo_prof_analysis.py``, and ours after them.

Users keep these files. Add fields with a default, and never change a field's meaning.
"""

from typing import Literal

from msgspec import Struct

VERSION = 1


class Counts(Struct):
    """One profile's numbers for a line."""

    count: int = 0
    targets: dict[str, int] = {}


class LineCounts(Struct):
    #: The culprit, or a function inlined into it.
    function: str
    #: Lines after that function's declaration, modulo 65536, as in the profile.
    offset: int
    good: Counts
    bad: Counts


class Totals(Struct):
    total: int
    head: int


class Culprit(Struct):
    name: str
    #: None where that profile lacks the function.
    good: Totals | None
    bad: Totals | None
    lines: list[LineCounts] = []


class Call(Struct, frozen=True):
    offset: int
    discriminator: int
    callee: str


class Part(Struct, frozen=True):
    """A piece of a culprit's record that can be switched by itself."""

    culprit: str
    #: The inlined calls that lead from the culprit to the instance, outermost first.
    inlined: tuple[Call, ...]
    #: ``totals`` stands for the instance's heading and metadata, and so for its presence.
    kind: Literal["line", "totals"]
    offset: int | None = None


class Groups(Struct):
    individuals: list[str] = []
    ranges: list[list[str]] = []


class Result(Struct, kw_only=True):
    seed: float | None = None
    bisect_results: Groups
    good_only_functions: bool = False
    bad_only_functions: bool = False
    #: 0 in a file of ``afdo_prof_analysis.py``.
    version: int = 0
    decider_calls: int = 0
    #: Whether the decider called the bad profile good once the culprits were repaired.
    repaired_is_good: bool = False
    #: The chance that no wrong verdict misled the search; None without ``--noise``.
    confidence: float | None = None
    #: What was assumed or left unchecked.
    notes: list[str] = []
    is_probe_based: bool = False
    culprits: list[Culprit] = []
    #: With ``--lines``, each minimal set of parts that turns the good profile bad.
    parts: list[list[Part]] = []
