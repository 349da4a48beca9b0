"""Writing located facts as folded stacks."""

import re
from collections import Counter
from typing import IO

import numpy as np

from hotlens.formats._profiles import exported_frames, weights_by_stack
from hotlens.model.facts import Facts
from hotlens.model.frames import SourceLine
from hotlens.model.problems import HotlensError


def write(facts: Facts, out: IO[bytes]) -> None:
    weights = next(iter(weights_by_stack(facts).values()))
    if (weights < 0).any():
        raise HotlensError("folded stacks cannot hold its negative values; use --format pprof")
    texts = [";".join(map(_text, reversed(exported_frames(facts, s)))) for s in facts.sites]
    counts: Counter[str] = Counter()
    for row in np.flatnonzero(weights).tolist():
        stack = ";".join([texts[frame] for frame in reversed(facts.stacks.row(row))])
        counts[stack or "[unknown]"] += int(weights[row])
    out.writelines(
        f"{stack} {counts[stack]}\n".encode(errors="replace") for stack in sorted(counts)
    )


def _text(line: SourceLine) -> str:
    place = f"{line.file}:{line.line}" if line.line else line.file
    text = f"{line.function} ({place})" if line.file else line.function
    # The format has no escapes, and Rust's array types hold semicolons.
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text.replace(";", ","))
