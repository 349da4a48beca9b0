"""Runs of one program on several numbers of threads, beside what one of them predicts."""

import math
from collections.abc import Sequence

from hotlens.model.task_answers import LOSS_KINDS, Part, Point, Scaling, Split, TaskName, TaskReport


def scaling_of(reports: Sequence[TaskReport]) -> Scaling:
    """Compare reports that have splits. The fewest threads that can wait give the prediction."""
    runs = [(report.names, report.split) for report in reports if report.split]
    runs.sort(key=lambda run: run[1].threads)
    names, basis = next((run for run in runs if run[1].threads > 1), runs[0])
    models = {_name(names, part): part for part in basis.parts}
    scaling = Scaling(basis.threads, [], {})
    for names, split in runs:
        predicted = {n: _predicted(part, basis, split.threads) for n, part in models.items()}
        lost = {kind: split.shares[kind] for kind in LOSS_KINDS}
        scaling.whole.append(Point(split.threads, split.duration, sum(predicted.values()), lost))
        for part in split.parts:
            name = _name(names, part)
            point = Point(split.threads, part.duration, predicted.get(name), part.lost)
            scaling.parts.setdefault(name, []).append(point)
    scaling.parts = dict(sorted(scaling.parts.items(), key=lambda item: -item[1][-1].duration))
    return scaling


def _name(names: list[TaskName], part: Part) -> TaskName | None:
    return None if part.key is None else names[part.key]


def _predicted(part: Part, basis: Split, threads: int) -> int:
    """Amdahl's law, with the serial share that the part's waiting implies (Karp and Flatt).

    A region's overhead grows with the depth of a tree of its threads. Work is taken to cost the
    same on any number of them.
    """
    work = basis.threads * part.duration - sum(part.lost.values())
    waited = sum(part.lost.values()) - part.lost["overhead"]
    serial = work if part.key is None else waited / max(basis.threads - 1, 1)
    growth = 1 if part.key is None else math.log(threads, max(basis.threads, 2))
    return round(
        growth * part.lost["overhead"] / basis.threads + serial + (work - serial) / threads
    )
