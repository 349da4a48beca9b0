"""Reading a V8 profile: ticks by line, under callers whose lines are not recorded."""

from hotlens.formats.cpuprofile.owners import Owners
from hotlens.formats.cpuprofile.tree import Function, Node, read_tree
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import Surroundings

_SAMPLES = Metric("cpu", "samples")
_UNCERTAIN = "V8 inlined another function here and does not say which"
_NO_TICKS = "V8 recorded no line"
#: Deeper callers are left out, which keeps a runaway recursion from filling the memory.
_DEEPEST = 1024


def read(path: str, around: Surroundings) -> Facts:
    problems: list[Problem] = []
    nodes = read_tree(path, problems)
    if not 0 < sum(node.hits for node in nodes) < 1 << 63:
        raise HotlensError("it holds no samples; profile for longer, or at a higher rate")
    builder, owners = FactsBuilder(), Owners(nodes, around.source_text)
    frames = {node: builder.frame(_site(node.function, 0)) for node in nodes}
    stacks, counts, n_uncertain = [], [], 0
    for node in filter(lambda node: node.hits, nodes):
        callers = [frames[caller] for caller in _callers(node)]
        for site, count in _leaves(node, owners):
            stacks.append(builder.stack([builder.frame(site), *callers]))
            counts.append(count)
            n_uncertain += count if site.unresolved == _UNCERTAIN else 0
    if n_uncertain:
        cause = f"the file of {counted(n_uncertain, 'sample')} in inlined code is not certain"
        problems.append(Problem(cause, "record with node --no-turbo-inlining", "note"))
    facts = builder.facts()
    facts.samples = [samples_from_rows(stacks, {_SAMPLES: counts})]
    facts.samples[0].meaning = "leaf"
    facts.problems = problems
    return facts


def _callers(node: Node) -> list[Node]:
    callers: list[Node] = []
    while node.parent and node.parent.function.name != "(root)" and len(callers) < _DEEPEST:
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
