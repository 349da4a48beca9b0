"""A report's blocks: each a header, then the cubins and the launches that it counts."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

from hotlens.formats._protobuf import message_classes
from hotlens.formats.ncu import MAGIC
from hotlens.model import limits
from hotlens.model.problems import Problem

#: A metric's ``instances`` are really repeated. Protobuf merges the repeats of a single message,
#: so declared this way they arrive as columns, with no Python object for each.
MESSAGES = message_classes(
    {
        "Header": {
            1: "uint n_sources",
            2: "uint n_results",
            3: "Session session",
            4: "Strings table",
            5: "uint size",
            6: "Process process",
            7: "uint n_ranges",
            8: "uint n_command_lists",
            9: "uint n_graphs",
        },
        "Session": {2: "uint date", 7: "bytes comments"},
        "Strings": {1: "*bytes strings"},
        "Process": {1: "uint id", 3: "bytes name"},
        "Source": {1: "uint reference", 4: "bytes cubin", 8: "Files files", 9: "Loaded loaded"},
        "Files": {1: "*File files"},
        "File": {1: "bytes path", 2: "bytes content"},
        "Loaded": {1: "*Function functions"},
        "Function": {1: "bytes symbol", 2: "uint address"},
        "Result": {
            5: "bytes symbol",
            10: "Size grid",
            11: "Size block",
            13: "*Metric metrics",
            15: "Source source",
        },
        "Size": {1: "uint x", 2: "uint y", 3: "uint z"},
        "Metric": {1: "uint name", 2: "Values value", 3: "Instances instances"},
        "Instances": {1: "Values ids", 2: "Values values"},
        "Values": {
            1: "*bytes strings",
            2: "*float floats",
            3: "*double doubles",
            4: "*uint shorts",
            5: "*uint longs",
        },
    }
)
_PIECE = 1 << 24


class Block(NamedTuple):
    header: Any
    sources: list[Any]
    results: list[Any]
    #: What the results' metrics are named by. A table holds until a block brings another.
    names: list[str]


def read_blocks(file: BinaryIO, problems: list[Problem]) -> Iterator[Block]:
    """Yield the blocks before any damage."""
    names: list[str] = []
    count = 0
    try:
        _exactly(file, len(MAGIC))
        read_message(file)
        while data := read_message(file, may_end=True):
            header = MESSAGES["Header"].FromString(data[4:])
            names = [name.decode(errors="replace") for name in header.table.strings] or names
            messages = _split(_exactly(file, header.size), header.n_sources + header.n_results)
            sources = [MESSAGES["Source"].FromString(m) for m in messages[: header.n_sources]]
            results = [MESSAGES["Result"].FromString(m) for m in messages[header.n_sources :]]
            yield Block(header, sources, results, names)
            count += len(results)
    except (EOFError, DecodeError):
        cause = f"it is cut or damaged after {count:,} of its launches"
        problems.append(Problem(cause, "copy or record it again"))


def read_message(file: BinaryIO, *, may_end: bool = False) -> bytes:
    """Return a message with its length. Raises ``EOFError`` if it is cut."""
    length = file.read(4)
    if len(length) < 4 and (length or not may_end):
        raise EOFError
    return length + _exactly(file, int.from_bytes(length, "little"))


def metrics_of(result: Any, names: list[str]) -> dict[str, Any]:
    return {names[metric.name]: metric for metric in result.metrics if metric.name < len(names)}


def numbers(values: Any) -> list[int]:
    """Return a metric's values as counts, whichever of the four types they have."""
    if whole := values.longs or values.shorts:
        return list(whole)
    return [round(v) if abs(v) < 1e19 else 0 for v in values.doubles or values.floats]


def number(metric: Any) -> int:
    """Return a metric's value for the whole launch; 0 for None."""
    return sum(numbers(metric.value)) if metric else 0


def _exactly(file: BinaryIO, size: int) -> bytes:
    """Read piece by piece, so that a damaged size allocates nothing."""
    pieces = []
    while size > 0:
        if size > limits.WHOLE_BYTES or not (piece := file.read(min(size, _PIECE))):
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _split(payload: bytes, count: int) -> list[bytes]:
    messages, position = [], 0
    for _ in range(count):
        start = position + 4
        position = start + int.from_bytes(payload[position:start], "little")
        if position > len(payload):
            raise EOFError
        messages.append(payload[start:position])
    return messages
