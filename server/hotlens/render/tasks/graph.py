"""A task graph as DOT text."""

from collections.abc import Iterator, Sequence

from hotlens.model.metrics import counted, format_value
from hotlens.model.task_answers import TaskGraph
from hotlens.render.common.graphviz import quoted
from hotlens.render.tasks.legend import CRITICAL, Entry

_PLAIN = "#808890"


def dot_lines(graph: TaskGraph, legend: Sequence[Entry], unit: str) -> Iterator[str]:
    yield "digraph tasks {\n"
    yield '  bgcolor="transparent"; nodesep=0.25; ranksep=0.35;\n'
    yield f'  node [shape=box, style="rounded,filled", color="{_PLAIN}", fontname="Courier"];\n'
    yield f'  node [fontsize=10]; edge [color="{_PLAIN}", fontcolor="{_PLAIN}", arrowsize=0.6];\n'
    yield '  edge [fontname="Courier", fontsize=10];\n'
    critical = f', color="{CRITICAL}", penwidth=2.5'
    for number, node in enumerate(graph.nodes):
        entry, work = legend[node.key], format_value(node.work, unit)
        size = f"{counted(node.tasks, 'task')}, {work}" if graph.is_grouped else work
        label = quoted(f"{entry.label}\n{size}\n")
        style = f'fillcolor="{entry.colour}"{critical * node.is_critical}'
        yield f'  t{number} [id="task{number}", label={label}, {style}];\n'
    for arrow in graph.arrows:
        style = f"style={'dashed' if arrow.is_creation else 'solid'}{critical * arrow.is_critical}"
        count = f', label=" {arrow.count:,} "' if graph.is_grouped else ""
        yield f"  t{arrow.source} -> t{arrow.target} [{style}{count}];\n"
    yield "}\n"
