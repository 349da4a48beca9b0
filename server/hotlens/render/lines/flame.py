"""The flame graph, as the editor's panel and the report both draw it."""

import zlib
from typing import TYPE_CHECKING

from hotlens.binary.names import short_name
from hotlens.model.flames import Flame, FlameGraph
from hotlens.model.paths import relative_to
from hotlens.render.common.amounts import waiting_label
from hotlens.render.common.templating import page, render

if TYPE_CHECKING:
    from markupsafe import Markup

_ROW_PIXELS = 18
_TINTS = 4


def flame_page(graph: FlameGraph, root: str, nonce: str) -> str:
    """Return a page whose frames post their absolute file and recorded line when clicked."""
    return page("Flame graph", flame_figure(graph, root), nonce, ("flame.js",))


def flame_figure(graph: FlameGraph, root: str, *, is_relative: bool = False) -> "Markup":
    boxes = [
        {
            "flame": flame,
            "name": (name := waiting_label(flame.waiting) if flame.waiting else flame.name),
            "label": name if flame.waiting else short_name(name),
            "left": 100 * flame.start / graph.whole,
            "width": 100 * flame.value / graph.whole,
            "top": flame.depth * _ROW_PIXELS,
            "style": _style(flame),
            "place": flame.file and relative_to(root, flame.file),
        }
        for flame in graph.flames
        if graph.whole > 0
    ]
    return render(
        "flame.html",
        graph=graph,
        recording=relative_to(root, graph.recording),
        boxes=boxes,
        is_relative=is_relative,
        row=_ROW_PIXELS,
        height=_ROW_PIXELS * (max((flame.depth for flame in graph.flames), default=0) + 1),
    )


def _style(flame: Flame) -> str:
    if flame.waiting:
        return "waiting"
    return f"own tint{zlib.crc32(flame.name.encode()) % _TINTS}" if flame.file else "outside"
