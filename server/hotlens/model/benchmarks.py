"""What came of running a captured call again. Users keep these: add fields with a default."""

from msgspec import Struct


class Origin(Struct, frozen=True, kw_only=True):
    """What was timed."""

    function: str
    symbol: str = ""
    module: str = ""
    #: Its definition, as the debug information names it.
    file: str = ""
    line: int = 0
    command: str = ""


class Timing(Struct):
    """The median of some runs, in nanoseconds per call, with its 95% confidence interval."""

    ns: float
    low: float
    high: float
    runs: int
    #: Whether the call is below what the clock can resolve.
    is_too_short: bool = False


class Speedup(Struct):
    """The old time over the new one, with its 95% confidence interval."""

    ratio: float
    low: float
    high: float


class Difference(Struct):
    #: Such as ``the result`` or ``out[3].weight``.
    where: str
    old: str
    new: str
    is_float: bool = False


class Comparison(Struct, kw_only=True):
    """The new build was refused, or it differs, or it was verified and timed; or there is none."""

    #: None for a benchmark of version 1.
    origin: Origin | None = None
    call: int | None = None
    binary: str = ""
    refusal: str = ""
    difference: Difference | None = None
    #: How many numbers differed within the tolerance.
    n_tolerated: int = 0
    old: Timing | None = None
    new: Timing | None = None
    speedup: Speedup | None = None
    notes: list[str] = []


class Rerun(Struct, kw_only=True):
    """What ``hotlens bench`` was asked for."""

    binary: str | None = None
    tolerance: float = 0.0
    abs_tolerance: float = 0.0
    ignored: list[str] = []
    #: The command that was run first.
    build: str = ""
