"""What the readers and writers of other profilers' files have in common."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

import msgspec

from hotlens.binary.names import readable
from hotlens.model import limits
from hotlens.model.frames import Site, SourceLine
from hotlens.model.gaps import LABELS, REASONS
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

if TYPE_CHECKING:
    import numpy as np

    from hotlens.model.facts import Facts

NANOSECONDS = {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9}
_ONE_LINE = (
    "Every function has one line in this file: it may be its first or last, not the running one."
)
_NOT_LISTED = "the report leaves it out"
NO_LINES = "the profile names no source line"


def check_sum(total: float) -> None:
    """Refuse weights whose absolute sum would not fit in the 64 bits that they are added in."""
    if not total < 1 << 62:
        raise HotlensError("its numbers are too large to be real; copy the file again")


def deep_stacks(deepest: int) -> list[Problem]:
    """Say that a call tree was too deep to be kept whole, if it was."""
    cause = f"only the innermost {limits.TREE_FRAMES:,} frames of a stack were kept"
    problem = Problem(f"{cause}, so outer totals are too low", title="stacks cut")
    return [problem] * (deepest > limits.TREE_FRAMES)


def path_of(location: str) -> str:
    """Turn a ``file://`` URL into a path; anything else stays as it is."""
    if not location.startswith("file://"):
        return location
    path = unquote(re.split("[?#]", location)[0].removeprefix("file://").removeprefix("localhost"))
    return path[1:] if re.match("/[A-Za-z]:", path) else path


def line_number(recorded: int | None) -> int:
    """Return a line, or 0 for one that no file has."""
    return recorded if recorded and 0 < recorded < 1 << 31 else 0


def named_site(function: str, file: str = "", line: int = 0) -> Site:
    """Make a frame of what a profile says: a name, and perhaps a file and a line."""
    function = readable(function)
    if not file:
        return Site(function=function, unresolved=REASONS.get(function, NO_LINES))
    if file.startswith("<") and file.endswith(">"):  # Python's <string> and <frozen os>.
        return Site(function=function, module=file)
    return Site((SourceLine(file, line_number(line), function),), function)


def note_lines(facts: "Facts") -> None:
    """Say so if a profile names files but no lines, or only one for each function."""
    named = {line for site in facts.frames if isinstance(site, Site) for line in site.lines}
    lines = [line for line in named if line.line]
    if lines and len(lines) == len({(line.file, line.function) for line in lines}):
        facts.run.caveats = [_ONE_LINE]
    elif named and not lines:
        is_python = any(line.file.endswith(".py") for line in named)
        remedy = "run py-spy without --nolineno" * is_python
        facts.problems.append(Problem("it names functions but no lines", remedy, "note"))


def facts_of_table(metric: Metric, rows: Sequence[tuple[Site, int, int]], whole: int) -> "Facts":
    """Make facts of a report's self and total for each site. It may list only part of the whole."""
    from hotlens.model.facts import FactsBuilder, samples_from_rows

    check_sum(abs(whole) + sum(abs(own) + abs(total) for _, own, total in rows))
    rest = whole - sum(own for _, own, _ in rows)
    # Less than this is what rounding the rows has lost.
    if whole and rest > whole / 500:
        rows = [*rows, (Site(function="[not listed]", unresolved=_NOT_LISTED), rest, rest)]
    builder = FactsBuilder()
    frames, callee = (
        [builder.frame(row[0]) for row in rows],
        builder.frame(Site(function="[calls]")),
    )
    own = samples_from_rows([builder.stack([f]) for f in frames], {metric: [r[1] for r in rows]})
    stacks = [builder.stack([callee, frame]) for frame in frames]
    calls = samples_from_rows(stacks, {metric: [total - own for _, own, total in rows]})
    own.meaning, calls.meaning = "leaf", "listed calls"
    facts = builder.facts()
    facts.samples = [own, calls]
    return facts


def weights_by_stack(facts: "Facts") -> "dict[Metric, np.ndarray]":
    """Return each metric's sum for every stack. Inclusive costs of calls are left out."""
    from hotlens.model.columns import add_up

    sums: dict[Metric, np.ndarray] = {}
    for samples in facts.samples:
        if samples.meaning in ("stack", "leaf"):
            for weights in samples.weights:
                added = add_up(samples.stack, weights.values, len(facts.stacks))
                sums[weights.metric] = sums.get(weights.metric, 0) + added
    if not sums:
        raise HotlensError("it has no samples to export; select a profile with --only")
    return sums


def exported_frames(facts: "Facts", site: Site) -> tuple[SourceLine, ...]:
    """Return a site's frames, innermost first; there is at least one, and each has a name."""
    module = re.split(r"[/\\]", site.module)[-1].strip("[]") or "unknown"
    name = site.function or f"[{module}]"
    lines = [msgspec.structs.replace(line, function=line.function or name) for line in site.lines]
    # The lines that emitted a kernel's instruction are shown inside the kernel.
    is_generated = site.code >= 0 and facts.codes[site.code].kind == "jit"
    if not lines or (is_generated and lines[-1].function not in name):
        lines.append(SourceLine("", 0, name))
    if (label := LABELS.get(site.unresolved, name)) != name:
        lines.insert(0, SourceLine("", 0, label))
    return tuple(lines)
