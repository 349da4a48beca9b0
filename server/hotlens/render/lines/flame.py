"""The flame graph and its timeline, as the editor's panel and the report both draw them."""

import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hotlens.binary.names import short_name
from hotlens.model.answers import Change, Filter, ShownRecording
from hotlens.model.flames import Activity, Flame, FlameChanges, FlameGraph, parents_of
from hotlens.model.paths import relative_to
from hotlens.model.threads import thread_label
from hotlens.render.common.amounts import difference, waiting_label
from hotlens.render.common.templating import page, render
from hotlens.render.lines.changes import WITHIN_NOISE
from hotlens.render.lines.filters import Part, filter_labels
from hotlens.workspace.edits import Follower

if TYPE_CHECKING:
    from markupsafe import Markup

_ROW_PIXELS = 18
_TINTS = 4
_MOST_GONE = 3

_Values = dict[str, object]


class FlameViews(NamedTuple):
    shown: ShownRecording
    filter: Filter
    graph: FlameGraph
    #: Of all threads and the whole run, so that there is something else to pick.
    activity: list[Activity]
    changes: FlameChanges | None = None
    baseline: str = ""
    is_share: bool = False


def flame_page(views: FlameViews, root: str, follow: Follower, nonce: str) -> str:
    """Return a page whose frames post their absolute file and today's line when clicked."""
    return page("Flame graph", flame_figure(views, root, follow), nonce, ("flame.js",))


def notice_page(title: str, sentences: list[str], filters: Mapping[Part, str], nonce: str) -> str:
    """Return a page that says why a panel is empty."""
    return page(title, render("notice.html", sentences=sentences, filters=filters), nonce)


def flame_figure(
    views: FlameViews, root: str, follow: Follower, *, is_relative: bool = False
) -> "Markup":
    graph, summary = views.graph, views.shown.summary

    def boxes(flames: Sequence[Flame]) -> list[_Values]:
        return [
            _box(flame, graph.whole) | place(flame) | {"parent": parent}
            for flame, parent in zip(flames, parents_of(flames), strict=True)
        ]

    def place(flame: Flame) -> _Values:
        if not (flame.file and flame.line and (line := follow(flame.file, flame.line))):
            return {"file": None}
        name = relative_to(root, flame.file)
        return {
            "file": name if is_relative else flame.file,
            "line": line,
            "place": f"{name}:{line}",
        }

    graphs = (
        {"callers": boxes(graph.flames), "inverted": boxes(graph.inverted)}
        if graph.whole > 0
        else {}
    )
    if graphs and views.changes:
        for box, change in zip(graphs["callers"], views.changes.boxes, strict=True):
            box |= {"change": _change(change, views.is_share), "trend": _trend(change)}
    gone = views.changes.gone[:_MOST_GONE] if views.changes else []
    return render(
        "flame.html",
        graph=graph,
        graphs=graphs,
        recording=relative_to(root, graph.recording),
        baseline=views.changes and relative_to(root, views.baseline),
        gone=[
            " → ".join(short_name(_name(each)) for each in frames if each)
            + f" ({_change(change, views.is_share)})"
            for *frames, change in gone
        ],
        filter=views.filter,
        filters=filter_labels(views.filter, [views.shown]),
        sentences=[*map(str, views.shown.filter_problems)],
        seconds=summary.seconds,
        lanes=_lanes(views),
        row=_ROW_PIXELS,
    )


def _name(flame: Flame) -> str:
    return waiting_label(flame.waiting) if flame.waiting else flame.name


def _box(flame: Flame, whole: int) -> _Values:
    return {
        "flame": flame,
        "name": _name(flame),
        "label": _name(flame) if flame.waiting else short_name(flame.name),
        "left": 100 * flame.start / whole,
        "width": 100 * flame.value / whole,
        "style": _style(flame),
        "change": "",
        "trend": "",
    }


def _style(flame: Flame) -> str:
    if flame.waiting:
        return "waiting"
    return f"own tint{zlib.crc32(flame.name.encode()) % _TINTS}" if flame.file else "outside"


def _change(change: Change, is_share: bool) -> str:
    if change.before == change.after:
        return "no change"
    spelt = difference(change.after - change.before, change.metric, is_share)
    return spelt if change.is_significant else f"{spelt}, {WITHIN_NOISE}"


def _trend(change: Change) -> str:
    if not change.is_significant:
        return "same"
    low, high = sorted((change.before, change.after))
    return ("more" if change.after > change.before else "less") + " much" * (high > 1.5 * low)


def _lanes(views: FlameViews) -> list[_Values]:
    most = max((value for lane in views.activity for value in lane.values), default=0) or 1
    rest = "other threads" if len(views.activity) > 1 else "all threads"
    return [
        {
            "thread": thread,
            "label": rest if thread is None else thread_label(thread, views.shown.summary),
            "size": len(values),
            "path": "".join(f"V{1 - max(value, 0) / most:.2f}h1" for value in values),
        }
        for thread, values in ((lane.thread, lane.values) for lane in views.activity)
    ]
