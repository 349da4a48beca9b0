"""The stacks behind a flame graph, as py-spy, rbspy, inferno and flamegraph.pl draw it."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from html import unescape

from hotlens.formats._input import read_text
from hotlens.formats._profiles import deep_stacks
from hotlens.formats.folded.reader import SAMPLES, facts_of
from hotlens.model import limits
from hotlens.model.facts import Facts
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

_BOX = re.compile(r"<title>([^<]*)</title>\s*<rect ([^<>]*)>")
_TITLE = re.compile(r"(.*) \((\d[\d,]{0,24}(?:\.\d+)?) ([^,()]+), [\d.]+%(?:; [^()]*)?\)", re.S)
_NUMBER = re.compile(r'(?<!\S)(x|y|width|fg:x|fg:w)="(\d{1,18}(?:\.\d+)?)%?"')
_ENTRY = re.compile(
    r"(?:[<(](?:main|module)[>)]|_bootstrap|_start|_*clone3?|__libc_start\w+|start_thread|runtime\.main)"
    r"(?!\w)|thread \(|process \d"
)
_NARROW = Problem(
    "a flame graph leaves out its narrowest frames, whose cost counts as their callers' own",
    "record folded stacks or a speedscope file to keep them",
    "note",
)


@dataclass
class _Box:
    name: str
    unit: str
    count: float
    left: float
    width: float
    y: float
    #: From the outermost frame to this one.
    stack: tuple[str, ...] = ()


def read(path: str) -> Facts:
    problems = [_NARROW]
    text = read_text(path, problems)
    boxes = [box for found in _BOX.finditer(text) if (box := _box(*found.groups()))]
    roots = [box for box in boxes if box.name == "all"]
    # The boxes come in no order, so a part of them says nothing of their own costs.
    if not roots or "</svg>" not in text[-4096:]:
        raise HotlensError("the flame graph is cut or has no frames; record or copy it again")
    root = max(roots, key=lambda box: box.count)
    levels: dict[float, list[_Box]] = defaultdict(list)
    for box in boxes:
        levels[abs(box.y - root.y)] += [box] * (box is not root)
    callers = [root]
    for _, level in sorted(item for item in levels.items() if item[1]):
        lefts = [caller.left for caller in callers]
        for box in level:
            caller = callers[max(bisect_right(lefts, box.left + box.width / 2) - 1, 0)]
            caller.count -= box.count
            box.stack = (*caller.stack[1 - limits.TREE_FRAMES :], box.name)
        callers = sorted(level, key=lambda box: box.left)
    own = [box for box in boxes if box.count > 0]
    if not own or min(box.count for box in boxes) < -1:
        raise HotlensError("its frames do not add up; use the stacks that it was drawn from")
    metric = SAMPLES if root.unit == "samples" else Metric(root.unit, "count")
    # Nothing but its frames tells a graph that was drawn with --reverse.
    order = (
        -1 if _n_entries(own, -1) > max(_n_entries(own, 1), sum(b.count for b in own) / 2) else 1
    )
    stacks = [";".join(box.stack[::order]) for box in own]
    return facts_of(stacks, {metric: [b.count for b in own]}, problems + deep_stacks(len(levels)))


def _n_entries(boxes: list[_Box], order: int) -> float:
    """Add up the stacks that, read in this order, start as programs and threads do."""
    return sum(box.count for box in boxes if any(map(_ENTRY.match, box.stack[::order][:2])))


def _box(title: str, attributes: str) -> _Box | None:
    found = _TITLE.fullmatch(unescape(title[: 1 << 14]))
    numbers = {name: float(value) for name, value in _NUMBER.findall(attributes)}
    if not found or not numbers.keys() >= {"x", "y", "width"}:
        return None
    # inferno adds the exact positions.
    left, width = numbers.get("fg:x", numbers["x"]), numbers.get("fg:w", numbers["width"])
    return _Box(found[1], found[3], float(found[2].replace(",", "")), left, width, numbers["y"])
