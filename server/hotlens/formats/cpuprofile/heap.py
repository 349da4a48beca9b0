"""V8's sampling heap profile: the bytes still in use, by the stack that allocated them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from hotlens.formats._json import read_json
from hotlens.formats._profiles import check_sum, deep_stacks
from hotlens.formats.cpuprofile.reader import numbered_threads, site_of
from hotlens.formats.cpuprofile.tree import CallFrame, function_of
from hotlens.model import limits
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

_FIRST_LINES = "V8 records the function that allocates, not its line: this is its first line."


class _Node(Struct, rename="camel"):
    call_frame: CallFrame
    self_size: float = 0
    children: "list[_Node]" = []


class _Profile(Struct):
    head: _Node


def read(paths: Sequence[str]) -> Facts:
    problems: list[Problem] = []
    builder, stacks, sizes, threads, deepest = FactsBuilder(), [], [], [], 0
    names = numbered_threads(paths)
    for thread, path in zip(names, paths, strict=True):
        pending: list[tuple[_Node, tuple[int, ...]]] = [
            (read_json(path, _Profile, problems).head, ())
        ]
        while pending:
            node, stack = pending.pop()
            function = function_of(node.call_frame)
            if function.name != "(root)":
                stack = (builder.frame(site_of(function, function.line)), *stack)
            deepest, stack = max(deepest, len(stack)), stack[: limits.TREE_FRAMES]
            if node.self_size >= 1:
                check_sum(node.self_size)
                stacks.append(builder.stack(stack))
                sizes.append(round(node.self_size))
                threads.append(thread)
            pending += [(child, stack) for child in node.children]
    if not stacks:
        raise HotlensError("it holds no samples; lower --heap-prof-interval")
    check_sum(sum(sizes))
    facts = builder.facts()
    facts.samples = [samples_from_rows(stacks, {Metric("memory", "bytes"): sizes})]
    if paths[1:]:
        facts.samples[0].thread, facts.run.threads = np.array(threads, np.int32), names
    facts.run.caveats, facts.problems = [_FIRST_LINES], problems + deep_stacks(deepest)
    return facts
