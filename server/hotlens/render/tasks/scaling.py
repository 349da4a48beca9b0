"""``hotlens scale``, as JSON, terminal text and SVG."""

from collections.abc import Iterator, Sequence

from hotlens.model.metrics import counted, format_share
from hotlens.model.paths import relative_to
from hotlens.model.task_answers import LOSS_KINDS, Point, Scaling, TaskName, TaskReport
from hotlens.render.common.amounts import bare
from hotlens.render.common.documents import Document
from hotlens.render.common.templating import render
from hotlens.render.common.terminal import Cell, heat, more, paragraph, place, styled, table
from hotlens.render.tasks import losses
from hotlens.render.tasks.tables import labels_of, split_document

_MOST_REGIONS = 8
_BAR_WIDTH = 40
_HEADINGS = ("threads", "time", "predicted", "speed-up", "predicted", *LOSS_KINDS)


def scaling_document(root: str, scaling: Scaling, reports: Sequence[TaskReport]) -> Document:
    return {
        "predicted_from": scaling.basis,
        "runs": [
            run | split_document(report, [_place(root, name) for name in report.names])
            for run, report in zip(_runs(scaling.whole), reports, strict=True)
        ],
        "regions": [
            _place(root, name) | {"runs": _runs(points)} for name, points in scaling.parts.items()
        ],
    }


def scaling_text(root: str, scaling: Scaling, widest: TaskReport) -> Iterator[str]:
    whole, first = scaling.whole, scaling.whole[0]
    yield from paragraph(
        f"Speed-up over {counted(first.threads, 'thread')}, with the prediction from the trace on "
        f"{scaling.basis}, and the shares of thread time that are lost",
        "bold",
    )
    yield from table(_HEADINGS, _rows(whole), len(_HEADINGS))
    yield ""
    yield from _bars(whole)
    yield ""
    rows = [
        [*row, place("" if index else labels_of([_place(root, name)])[0])]
        for name, points in list(scaling.parts.items())[:_MOST_REGIONS]
        for index, row in enumerate(_rows(points))
    ]
    yield from table((*_HEADINGS, "region"), rows, len(_HEADINGS), ("predicted",))
    yield from more(len(scaling.parts) - _MOST_REGIONS, "region", "--json lists all")
    yield ""
    labels = labels_of([_place(root, name) for name in widest.names])
    yield from paragraph(
        f"On {whole[-1].threads} threads: {losses.verdict(widest, labels)}", "bold"
    )
    for sentence in (*losses.caveats(widest), *losses.inflation(scaling)):
        yield from paragraph(sentence)


def scaling_svg(scaling: Scaling) -> str:
    runs = _runs(scaling.whole)
    top = max(max(run["speedup"], run["predicted_speedup"], run["ideal_speedup"]) for run in runs)
    values = {"runs": runs, "top": top, "basis": scaling.basis, "titles": losses.TITLES}
    return str(render("task_scaling.svg", **values))


def _place(root: str, name: TaskName | None) -> Document:
    if name is None:
        return {"name": "outside regions", "file": None, "line": None}
    return {
        "name": name.name,
        "file": name.file and relative_to(root, name.file),
        "line": name.line,
    }


def _runs(points: list[Point]) -> list[Document]:
    first = points[0]
    return [
        {
            "threads": point.threads,
            "wall_ns": point.duration,
            "speedup": first.duration / point.duration,
            "ideal_speedup": point.threads / first.threads,
            "predicted_wall_ns": point.predicted,
            "predicted_speedup": (first.predicted or 0) / point.predicted
            if point.predicted
            else None,
            "work_ns": point.work,
            **{f"{kind}_ns": time for kind, time in point.lost.items()},
        }
        for point in points
    ]


def _rows(points: list[Point]) -> Iterator[list[str | Cell]]:
    for point, run in zip(points, _runs(points), strict=True):
        whole = point.threads * point.duration
        yield [
            str(point.threads),
            bare(point.duration, "ns"),
            bare(point.predicted, "ns"),
            *(f"{run[key]:.2f}" if run[key] else "" for key in ("speedup", "predicted_speedup")),
            *(
                Cell(format_share(time, whole) if time else "", heat(time, whole))
                for time in map(point.lost.__getitem__, LOSS_KINDS)
            ),
        ]


def _bars(points: list[Point]) -> Iterator[str]:
    runs = _runs(points)
    step = _BAR_WIDTH / max(max(run["speedup"], run["ideal_speedup"]) for run in runs)
    for run in runs:
        bar = ("█" * round(step * run["speedup"])).ljust(round(step * run["ideal_speedup"]), "·")
        at = min(max(round(step * (run["predicted_speedup"] or 0)) - 1, 0), _BAR_WIDTH)
        yield f"{run['threads']:>7}  {bar[:at].ljust(at)}│{bar[at + 1 :]} {run['speedup']:.2f}"
    yield styled("         █ measured speed-up, │ predicted, · ideal", "dim")
