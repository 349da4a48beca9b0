"""How often each kernel was launched, for a report that measured only the first launches.

The counts travel inside the report, as the comment of a session, which Nsight Compute ignores.
"""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from hotlens.formats._input import open_bytes
from hotlens.formats.ncu import MAGIC
from hotlens.formats.ncu.messages import MESSAGES, metrics_of, number, read_blocks, read_message
from hotlens.model.problems import HotlensError, Problem

#: What ncu tells launches apart by: the symbol, the grid, the block and dynamic shared memory.
Configuration = tuple[str, tuple[int, int, int], tuple[int, int, int], int]

VERSION = 1
_MARK = b"hotlens launch counts, version "
_SHARED = "launch__shared_mem_per_block_dynamic"


def configuration_of(result: Any, names: list[str]) -> Configuration:
    shared = number(metrics_of(result, names).get(_SHARED))
    grid, block = ((size.x, size.y, size.z) for size in (result.grid, result.block))
    return result.symbol.decode(errors="replace"), grid, block, shared


def count_launches(report: Path) -> Counter[Configuration]:
    problems: list[Problem] = []
    with open_bytes(report, problems) as file:
        counts = Counter(
            configuration_of(result, block.names)
            for block in read_blocks(file, problems)
            for result in block.results
        )
    if problems:
        raise HotlensError(f"the report that counts the launches is unusable: {problems[0]}")
    return counts


def write_with_counts(report: Path, counts: Counter[Configuration], output: Path) -> None:
    """Copy a report, with the counts after its first block and so before any launch."""
    header = MESSAGES["Header"]()
    header.session.comments = b"%s%d\n%s" % (_MARK, VERSION, msgspec.json.encode([*counts.items()]))
    added = header.SerializeToString()
    with report.open("rb") as source, output.open("wb") as target:
        target.write(source.read(len(MAGIC)) + read_message(source))
        first = read_message(source)
        target.write(first + source.read(MESSAGES["Header"].FromString(first[4:]).size))
        target.write(len(added).to_bytes(4, "little") + added)
        shutil.copyfileobj(source, target)


def counts_in(header: Any) -> dict[Configuration, int] | None:
    """Return the counts that a block's header holds, if it does."""
    first, _, rest = header.session.comments.partition(b"\n")
    if not first.startswith(_MARK):
        return None
    if first != b"%s%d" % (_MARK, VERSION):
        raise HotlensError("its launch counts are of a later format; upgrade Hotlens to read it")
    try:
        return dict(msgspec.json.decode(rest, type=list[tuple[Configuration, int]]))
    except (msgspec.DecodeError, ValueError):
        raise HotlensError("its launch counts are damaged; record it again") from None
