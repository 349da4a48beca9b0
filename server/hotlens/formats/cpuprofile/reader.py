"""Reading a V8 profile: ticks by line, under callers whose lines are not recorded."""

import os
from collections.abc import Sequence

import numpy as np

from hotlens.formats._profiles import check_sum, deep_stacks
from hotlens.formats.cpuprofile.owners import Owners
from hotlens.formats.cpuprofile.runs import Name, name_of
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


def read(paths: Sequence[str], lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    names, trees = numbered_threads(paths), []
    for thread, path in zip(names, paths, strict=True):
        try:
            trees.append((thread if paths[1:] else None, read_tree(path, problems)))
        except HotlensError as error:
            if not paths[1:]:
                raise
            problems.append(Problem(f"{os.path.basename(path)} was left out: {error}"))
    facts = facts_of(trees, lookup, problems)
    if not facts.samples:
        raise HotlensError(
            str(problems[0])
            if not trees
            else "it holds no samples; profile for longer, or at a higher rate"
        )
    facts.run.threads = names if paths[1:] else {}
    facts.problems = list(dict.fromkeys(problems))
    return facts


def numbered_threads(paths: Sequence[str]) -> dict[int, str]:
    """Name the thread of each file. In one process they keep node's own numbers."""
    names = [name_of(path) or Name(0, 0, 0, 0) for path in paths]
    ids = [name.thread for name in names]
    return {
        id: f"process {name.process}: " + (f"worker {name.thread}" if name.thread else "main")
        for id, name in zip(
            ids if len(set(ids)) == len(ids) else range(len(ids)), names, strict=True
        )
    }


def facts_of(
    trees: Sequence[tuple[int | None, list[Node]]], lookup: Lookup, problems: list[Problem]
) -> Facts:
    """Make facts of call trees, each with its thread."""
    nodes = [node for _, tree in trees for node in tree]
    check_sum(sum(node.hits for node in nodes))
    builder, owners = FactsBuilder(), Owners(nodes, lookup.source_text)
    frames = {node: builder.frame(site_of(node.function, 0)) for node in nodes}
    stacks, counts, pools, threads, n_uncertain, deepest = [], [], [], [], 0, 0
    hit = {node: thread for thread, tree in trees for node in tree if node.hits}
    if not hit:
        return Facts()
    for node, thread in hit.items():
        callers = [frames[caller] for caller in _callers(node)]
        deepest = max(deepest, 1 + len(callers))
        leaves = _leaves(node, owners)
        for site, count in leaves:
            stacks.append(builder.stack([builder.frame(site), *callers][: limits.TREE_FRAMES]))
            counts.append(count)
            threads.append(thread)
            n_uncertain += count if site.unresolved == _UNCERTAIN else 0
        if len(leaves) > 1 and not node.has_timed_lines:
            untimed = builder.frame(site_of(node.function, 0, _UNTIMED))
            pools += [builder.stack([untimed, *callers][: limits.TREE_FRAMES])] * len(leaves)
        else:
            pools += stacks[-len(leaves) :]
    if n_uncertain:
        cause = f"the file of {counted(n_uncertain, 'sample')} in inlined code is not certain"
        problems.append(Problem(cause, "`node --prof` records it", "note"))
    problems += deep_stacks(deepest)
    samples = samples_from_rows(stacks, {_SAMPLES: counts})
    samples.thread = None if None in threads else np.array(threads, np.int64)
    if all(node.hits <= 2 * len(node.times) for node in hit):
        # V8 leaves a few samples out of its counts of hits.
        times = [n.times[i * len(n.times) // n.hits] for n in hit for i in range(n.hits)]
        is_pooled = not all(node.has_timed_lines for node in hit)
        samples = Samples(
            stack=samples.stack.repeat(counts),
            weights=[Weights(_SAMPLES)],
            thread=None if samples.thread is None else samples.thread.repeat(counts),
            time=np.rint(np.array(times) * 1000).astype(np.int64),
            pool=np.array(pools, np.int32).repeat(counts) if is_pooled else None,
        )
    samples.meaning = "leaf"
    facts = builder.facts()
    facts.samples = [samples]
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
            site = site_of(own, 0, _UNCERTAIN)
        elif owner == own:
            site = site_of(own, line)
        else:
            site = Site(site_of(owner, line).lines + site_of(own, 0).lines, own.name)
        leaves.append((site, node.ticks[line]))
    leaves.append((site_of(own, 0, _NO_TICKS), node.hits - node.ticks.total()))
    return [(site, count) for site, count in leaves if count]


def site_of(function: Function, line: int, unresolved: str = "") -> Site:
    if not function.file or function.file.startswith("node:"):
        return Site(function=function.name, module=function.file or "[v8]")
    source = SourceLine(function.file, line, function.name, function.line)
    return Site((source,), function.name, unresolved=unresolved)
