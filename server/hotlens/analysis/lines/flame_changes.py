"""A flame graph against those of a baseline's runs. Needs no numpy."""

from collections.abc import Sequence

from hotlens.analysis.lines.comparison import compare_parts
from hotlens.model.answers import Selection, ShownRecording
from hotlens.model.flames import Flame, FlameChanges, FlameGraph, parents_of


def compare_flames(
    runs: Sequence[ShownRecording], graphs: Sequence[FlameGraph], selection: Selection
) -> FlameChanges:
    """Compare the last graph with the others. Boxes are the same if all their callers are."""
    paths: dict[tuple[int, str, bool], int] = {}
    boxes: list[dict[int, Flame]] = []
    for graph in graphs:
        ids: list[int] = []
        for flame, parent in zip(graph.flames, parents_of(graph.flames), strict=True):
            key = ids[parent] if parent >= 0 else -1, flame.name, bool(flame.waiting)
            ids.append(paths.setdefault(key, len(paths)))
        boxes.append(dict(zip(ids, graph.flames, strict=True)))
    now = boxes[-1]
    gone = {id: up for (up, *_), id in paths.items() if id not in now and (up < 0 or up in now)}
    parts = [[run[id].value if id in run else 0 for run in boxes] for id in (*now, *gone)]
    changes = compare_parts(runs, graphs[-1].metric, selection, parts)
    lost = [
        (now.get(gone[id]), next(run[id] for run in boxes if id in run), change)
        for id, change in zip(gone, changes[len(now) :], strict=True)
        if change.is_significant
    ]
    return FlameChanges(changes[: len(now)], sorted(lost, key=lambda each: -each[2].before))
