"""How hot each line is, in a few steps that an editor can draw."""

from bisect import bisect_right

from hotlens.render.hints import Display
from hotlens.workspace.edits import line_map
from hotlens.workspace.live_views import FileIndex

#: The shares of a recording at which levels 1 to 5 begin.
_STEPS = (0.005, 0.02, 0.05, 0.1, 0.2)


def level(share: float) -> int:
    return bisect_right(_STEPS, share)


def shares(index: FileIndex, text: str, display: Display) -> dict[int, float]:
    """Return today's lines' shares of the most important recording that has a cost in the file."""
    for column in display.columns(index.shown):
        matched = line_map(column.shown, index.file, text)
        found: dict[int, float] = {}
        for line, cost in column.shown.summary.files[index.file].lines.items():
            value = display.value(cost, column)
            if value > 0 and column.whole > 0 and (match := matched.forward(line)):
                found[match.line] = found.get(match.line, 0) + value / column.whole
        if found:
            return found
    return {}
