"""A V8 profile's call tree, from any of the forms in which it is written."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from hotlens.formats._json import read_json
from hotlens.formats._profiles import line_number, path_of
from hotlens.model.problems import Problem

#: In microseconds, which may count from 1970.
_LATEST = 4e15


class Function(NamedTuple):
    name: str
    #: A path, ``node:...``, a web address, or empty.
    file: str
    #: From 1, and from 0.
    line: int
    column: int


@dataclass(eq=False)
class Node:
    function: Function
    hits: int
    #: By line. They may belong to another function, inlined into this one.
    ticks: Counter[int]
    parent: "Node | None" = None
    children: "list[Node]" = field(default_factory=list)
    #: When its samples were taken, in microseconds; empty if the file does not say.
    times: list[float] = field(default_factory=list)
    #: Whether the times are in the order of ``ticks``, with those of no line last.
    has_timed_lines: bool = False


def read_tree(path: str, problems: list[Problem]) -> list[Node]:
    """Return the nodes, each after its parent."""
    return tree_of(read_json(path, Profile, problems), problems)


def tree_of(profile: "Profile", problems: list[Problem]) -> list[Node]:
    if profile.head:
        return _unnested(profile.head)
    counts = Counter(profile.samples)
    nodes = {flat.id: _node(flat.call_frame, 1, flat, counts[flat.id]) for flat in profile.nodes}
    times = (profile.start_time + time for time in accumulate(profile.time_deltas))
    if profile.lines and not any(flat.position_ticks or flat.hit_count for flat in profile.nodes):
        rows = zip(map(line_number, profile.lines), times, profile.samples, strict=False)
        for line, time, id in sorted(rows, reverse=True):
            if id in nodes and abs(time) < _LATEST:
                nodes[id].ticks.update([line] if line else ())
                nodes[id].times.append(time)
                nodes[id].has_timed_lines = True
    else:
        for id, time in zip(profile.samples, times, strict=False):
            if id in nodes and abs(time) < _LATEST:
                nodes[id].times.append(time)
    parents = {child: flat.id for flat in profile.nodes for child in flat.children}
    parents |= {flat.id: flat.parent for flat in profile.nodes if flat.parent is not None}
    for child, parent in parents.items():
        if child in nodes and parent in nodes:
            nodes[child].parent = nodes[parent]
            nodes[parent].children.append(nodes[child])
    ordered = [node for node in nodes.values() if node.parent is None]
    for node in ordered:
        ordered += node.children
    if len(ordered) < len(nodes):
        problems.append(Problem("part of its call tree has no root", "record it again"))
    return ordered


class CallFrame(Struct, rename="camel"):
    function_name: str = ""
    url: str = ""
    line_number: int = -1
    column_number: int = -1


class _Ticks(Struct):
    line: int
    ticks: int


class _Flat(Struct, rename="camel"):
    id: int
    call_frame: CallFrame
    hit_count: int | None = None
    position_ticks: list[_Ticks] = []
    children: list[int] = []
    parent: int | None = None


class _Nested(CallFrame):
    """The form from before Chrome 55, whose lines count from 1."""

    hit_count: int | None = None
    position_ticks: list[_Ticks] = []
    children: "list[_Nested]" = []


class Profile(Struct, rename="camel"):
    nodes: list[_Flat] = []
    head: _Nested | None = None
    samples: list[int] = []
    start_time: float = 0.0
    time_deltas: list[float] = []
    #: Each sample's line, in a profile that comes from a trace.
    lines: list[int] = []


def _unnested(head: _Nested) -> list[Node]:
    pairs = [(head, _node(head, 0, head, 0))]
    for nested, node in pairs:
        for child in nested.children:
            node.children.append(_node(child, 0, child, 0))
            node.children[-1].parent = node
            pairs.append((child, node.children[-1]))
    return [node for _, node in pairs]


def function_of(frame: CallFrame, line_base: int = 1) -> Function:
    name, line = frame.function_name or "(anonymous)", line_number(frame.line_number + line_base)
    return Function(name, path_of(frame.url), line, frame.column_number)


def _node(frame: CallFrame, line_base: int, counts: _Flat | _Nested, n_samples: int) -> Node:
    ticks: Counter[int] = Counter()
    for entry in counts.position_ticks:
        ticks[line_number(entry.line)] += max(entry.ticks, 0)
    hits = n_samples if counts.hit_count is None else counts.hit_count
    return Node(function_of(frame, line_base), max(hits, ticks.total()), ticks)
