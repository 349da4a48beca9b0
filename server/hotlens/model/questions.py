"""What a workspace can be asked. A question is its own cache key and its own worker message."""

from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from msgspec import Struct

from hotlens.model.answers import Comparison, Filter, LineDetail, Selection, Snapshot, Summary
from hotlens.model.flames import FlameGraph
from hotlens.model.kernels import Kernels, Ranking
from hotlens.model.listings import GeneratedLines, Listing, Syntax
from hotlens.model.loops import Loops
from hotlens.model.metrics import Metric
from hotlens.model.recordings import Recording
from hotlens.model.task_answers import SPEEDUP, TaskCharts, TaskGraph, TaskReport

if TYPE_CHECKING:  # These load numpy.
    from hotlens.model.calls import Behaviours  # noqa: F401
    from hotlens.model.facts import Facts  # noqa: F401
    from hotlens.model.timeline import Timeline  # noqa: F401

Answer = TypeVar("Answer")


class Question(Struct, Generic[Answer], frozen=True):
    pass


class Overview(Question[Snapshot], frozen=True):
    """Read the selected recordings. One that cannot be read is reported in its status."""

    selection: Selection


class Compare(Question[Comparison], frozen=True):
    """Compare two recordings, or two folders of repeated runs, of one kind."""

    before: str
    after: str
    selection: Selection


class RankKernels(Question[Ranking], frozen=True):
    selection: Selection


class AboutCode(Question[list[Listing]], frozen=True):
    """List code from these recordings, with their costs, or else from the workspace's binaries."""

    recordings: tuple[Recording, ...]
    filter: Filter
    syntax: Syntax


class CodeAtLine(AboutCode, frozen=True):
    """The copies of one of today's lines, hottest first."""

    file: str
    line: int
    #: An editor's buffer; by default the saved file.
    text: str | None = None


class CodeNamed(AboutCode, frozen=True):
    """The functions and kernels that a symbol or a demangled name stands for."""

    name: str


class CodeInFile(AboutCode, frozen=True):
    """The code in one of a recording's files, with the others' samples."""

    holder: Recording
    path: str


class CompiledUnit(AboutCode, frozen=True):
    """A file's functions as ``hotlens compile`` last left them."""

    file: str


class CodeByIndex(AboutCode, frozen=True):
    """The code of the first recording that a ``Copy`` names."""

    index: int


class HottestCode(AboutCode, frozen=True):
    """So many of each recording's hottest functions and kernels."""

    count: int


class LinesWithCode(Question[GeneratedLines], frozen=True):
    """Which lines of a file have instructions in the workspace's builds."""

    file: str


class WhyNoCode(Question[list[str]], frozen=True):
    """What keeps the workspace's builds from having a file's instructions, if anything does."""

    file: str


class FindLoops(Question[list[Loops]], frozen=True):
    """The loops of these recordings, or else of the workspace's builds."""

    recordings: tuple[Recording, ...]
    filter: Filter
    file: str | None = None
    #: If set, only measured loops with at least this share of their own.
    least_share: float = 0.0


class AboutRecording(Question[Answer], frozen=True):
    recording: Recording
    filter: Filter
    #: Set where answers are kept in the cache, which needs their type to read them.
    cached_as: ClassVar[type | None] = None


class Summarise(AboutRecording[Summary], frozen=True):
    cached_as = Summary


class Details(AboutRecording[dict[int, LineDetail]], frozen=True):
    file: str
    #: As recorded.
    lines: tuple[int, ...]


class Flames(AboutRecording[FlameGraph], frozen=True):
    metric: Metric
    cached_as = FlameGraph


class DescribeKernels(AboutRecording[Kernels], frozen=True):
    #: The programs that may spell SASS.
    disassemblers: tuple[str, ...]
    cached_as = Kernels


class ReportTasks(AboutRecording[TaskReport], frozen=True):
    speedup: float = SPEEDUP
    cached_as = TaskReport


class ChartTasks(AboutRecording[TaskCharts], frozen=True):
    """Its answer is as large as the trace."""

    speedup: float = SPEEDUP


class GroupCalls(AboutRecording["Behaviours | None"], frozen=True):
    pass


class ExportProfile(AboutRecording["Facts"], frozen=True):
    """Located facts with one row per stack, and this workspace's paths."""

    metrics: tuple[Metric, ...]


class ExportTimeline(AboutRecording["Timeline"], frozen=True):
    pass


class ExportGraph(AboutRecording[TaskGraph], frozen=True):
    pass
