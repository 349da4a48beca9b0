"""Reading a V8 profile: ticks by line, under callers whose lines are not recorded."""

import numpy as np

from hotlens.formats._profiles import check_sum, deep_stacks
from hotlens.formats.cpuprofile.owners import Owners
from hotlens.formats.cpuprofile.tree import Function, Node, read_tree
from hotlens.model import limits
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights, samples_from_rows
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_SAMPLES = Metric("cpu", "samples")
_UNCERTAIN = "V8 inlined another function here and does not say which"
_NO_TICKS = "V8 recorded no line"
_UNTIMED = "V8 does not say when each line of a function ran"


def read(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    nodes = read_tree(path, problems)
    check_sum(sum(node.hits for node in nodes))
    if not any(node.hits for node in nodes):
        raise HotlensError("it holds no samples; profile for longer, or at a higher rate")
    builder, owners = FactsBuilder(), Owners(nodes, lookup.source_text)
    frames = {node: builder.frame(_site(node.function, 0)) for node in nodes}
    stacks, counts, pools, n_uncertain, deepest = [], [], [], 0, 0
    for node in (hit := [node for node in nodes if node.hits]):
        callers = [frames[caller] for caller in _callers(node)]
        deepest = max(deepest, 1 + len(callers))
        leaves = _leaves(node, owners)
        for site, count in leaves:
            stacks.append(builder.stack([builder.frame(site), *callers][: limits.TREE_FRAMES]))
            counts.append(count)
            n_uncertain += count if site.unresolved == _UNCERTAIN else 0
        pool = stacks[-1]
        if len(leaves) > 1:
            untimed = builder.frame(_site(node.function, 0, _UNTIMED))
            pool = builder.stack([untimed, *callers][: limits.TREE_FRAMES])
        pools += [pool] * len(leaves)
    if n_uncertain:
        cause = f"the file of {counted(n_uncertain, 'sample')} in inlined code is not certain"
        problems.append(Problem(cause, "record with node --no-turbo-inlining", "note"))
    facts = builder.facts()
    facts.samples = [samples_from_rows(stacks, {_SAMPLES: counts})]
    if all(node.hits <= 2 * len(node.times) for node in hit):
        # V8 leaves a few samples out of its counts of hits.
        times = [n.times[i * len(n.times) // n.hits] for n in hit for i in range(n.hits)]
        stack, pool_of_row = (np.array(rows, np.int32).repeat(counts) for rows in (stacks, pools))
        time = np.rint(np.array(times) * 1000).astype(np.int64)
        facts.samples = [
            Samples(stack=stack, weights=[Weights(_SAMPLES)], time=time, pool=pool_of_row)
        ]
    facts.samples[0].meaning = "leaf"
    facts.problems = problems + deep_stacks(deepest)
    return facts


def _callers(node: Node) -> list[Node]:
    callers: list[Node] = []
    for _ in range(limits.TREE_FRAMES):
        if not node.parent or node.parent.function.name == "(root)":
            break
        node = node.parent
        callers.append(node)
    return callers


def _leaves(node: Node, owners: Owners) -> list[tuple[Site, int]]:
    own, leaves = node.function, []
    for line, owner in owners.of(node).items():
        if owner is None:
            site = _site(own, 0, _UNCERTAIN)
        elif owner == own:
            site = _site(own, line)
        else:
            site = Site(_site(owner, line).lines + _site(own, 0).lines, own.name)
        leaves.append((site, node.ticks[line]))
    leaves.append((_site(own, 0, _NO_TICKS), node.hits - node.ticks.total()))
    return [(site, count) for site, count in leaves if count]


def _site(function: Function, line: int, unresolved: str = "") -> Site:
    if not function.file or function.file.startswith("node:"):
        return Site(function=function.name, module=function.file or "[v8]")
    source = SourceLine(function.file, line, function.name, function.line)
    return Site((source,), function.name, unresolved=unresolved)
