"""The numbers at the end of a line, most important first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hotlens.model.answers import (
    Change,
    Definition,
    FunctionCost,
    LineCost,
    ShownRecording,
    Snapshot,
)
from hotlens.model.metrics import (
    GENERATED,
    Metric,
    counted,
    format_share,
    format_value,
)
from hotlens.render.common.amounts import amount, difference
from hotlens.render.common.plain import printable, shortened
from hotlens.render.lines.changes import WITHIN_NOISE, is_noise
from hotlens.workspace.live.choices import Cost
from hotlens.workspace.live.views import LineView
from hotlens.workspace.tables import columns_named

#: VS Code cuts off what is longer.
WIDTH = 43
SEPARATOR = " · "
#: A total is named beside self when it is larger by this share of the whole.
_NOTABLE = 0.01

_Costed = LineCost | Definition | FunctionCost


@dataclass(frozen=True)
class Column:
    """The one metric of a recording that is on show."""

    shown: ShownRecording
    at: int
    metric: Metric
    whole: int

    @cached_property
    def is_share(self) -> bool:
        """Whether values read best as shares of the whole; the others are counts or times."""
        return self.metric.has_share and not self.is_tasks and self.metric.role != "executions"

    @cached_property
    def is_tasks(self) -> bool:
        has_spans = any(metric.role == "spans" for metric in self.shown.summary.metrics)
        return has_spans and not self.metric.counts_samples

    def spell(self, value: int) -> str:
        if self.metric.role == "spans":
            return counted(value, self.shown.span_noun)
        return format_share(value, self.whole) if self.is_share else amount(value, self.metric)


@dataclass(frozen=True)
class Display:
    """What the user wants to see."""

    metric: str | None = None
    cost: Cost = "self"
    minimum_percent: float = 0.0

    def column(self, shown: ShownRecording) -> Column:
        at = next(iter(columns_named(shown, self.metric)), 0)
        return Column(shown, at, shown.summary.metrics[at], shown.summary.accounting[at].whole)

    def columns(self, recordings: Sequence[ShownRecording]) -> list[Column]:
        """Return those that have the chosen metric first."""
        columns = [self.column(shown) for shown in recordings if shown.summary.metrics]
        return sorted(columns, key=lambda column: not columns_named(column.shown, self.metric))

    def value(self, cost: _Costed, column: Column) -> int:
        total = cost.total[column.at]
        return cost.self[column.at] if self.cost == "self" or total is None else total

    def leads_with_total(self, cost: _Costed, column: Column) -> bool:
        at = 0 if column.metric.role == "spans" else column.at
        own, total = cost.self[at], cost.total[at] or 0
        return total > own * column.is_tasks and (self.cost == "total" or not own)

    def is_hidden(self, cost: _Costed, column: Column) -> bool:
        largest = max(abs(cost.self[column.at]), abs(cost.total[column.at] or 0))
        least = self.minimum_percent / 100 * column.whole if column.is_share else 0
        return not largest or largest < least


def hint(snapshot: Snapshot, line: LineView, display: Display, columns: Sequence[Column]) -> str:
    """Return a line's hint, or nothing. ``columns`` are the snapshot's."""
    parts: list[str] = []
    instructions, has_size, is_old = 0, False, False
    by_path = {numbers.shown.recording.path: numbers for numbers in line.numbers}
    for column in columns:
        numbers = by_path.get(column.shown.recording.path)
        is_shown = numbers and not display.is_hidden(numbers.cost, column)
        cost = numbers.cost if numbers and is_shown else None
        own = list(cost_parts(cost, column, display)) if cost else []
        if line.changes and column.shown.recording.path == snapshot.compared:
            own[1:1] = _change_parts(snapshot, line.changes, column, display, cost)
        if numbers and own:
            is_old |= numbers.is_old
            has_size |= column.metric.role == "size"
            instructions = instructions or numbers.cost.instructions
        parts += [part for part in own if part not in parts]
    if instructions and not has_size:
        parts.append(format_value(instructions, GENERATED.unit))
    if is_old:
        parts[0] += " (old)"
    while len(parts) > 1 and len(SEPARATOR.join(parts)) > WIDTH:
        parts.pop()
    return shortened(printable(SEPARATOR.join(parts)), WIDTH)


def cost_parts(cost: _Costed, column: Column, display: Display) -> Iterator[str]:
    own, total = cost.self[column.at], cost.total[column.at] or 0
    if column.is_tasks:
        yield from _task_parts(cost, column, display)
        return
    is_total = display.leads_with_total(cost, column)
    value, first = total if is_total else own, column.shown.summary.metrics[0]
    device = " GPU" if column.is_share and "gpu run" in column.shown.summary.holds else ""
    yield column.spell(value) + device + (" total" if is_total else "")
    lost = cost.no_work if isinstance(cost, LineCost) else None
    if lost and own and lost.waiting[column.at] >= own / 10:
        yield f"{lost.waiting[column.at] / own:.0%} waiting"
    if column.is_share and column.metric != first:
        is_same_event = column.metric.name == first.name or column.metric.unit == "count"
        name = "" if is_same_event else f" {column.metric.name}"
        yield amount(value, column.metric) + name
    if column.is_share and own and total - own >= _NOTABLE * column.whole:
        yield f"{column.spell(own)} self" if is_total else f"{column.spell(total)} total"


def merged(changes: Sequence[Change], metric: Metric) -> Change | None:
    """Return a line's change in a metric; lines that have been joined have several."""
    joined = [change for change in changes if change.metric == metric]
    if len(joined) < 2:
        return next(iter(joined), None)
    return Change(
        file=joined[0].file,
        line=joined[0].line,
        before_line=joined[0].before_line,
        metric=metric,
        before=sum(change.before for change in joined),
        after=sum(change.after for change in joined),
        noise=sum(change.noise**2 for change in joined) ** 0.5,
    )


def _task_parts(cost: _Costed, column: Column, display: Display) -> Iterator[str]:
    metrics = column.shown.summary.metrics
    if count := sum(
        n for n, metric in zip(cost.self, metrics, strict=True) if metric.role == "spans"
    ):
        yield counted(count, column.shown.span_noun)
    at = 0 if column.metric.role == "spans" else column.at
    own, total = cost.self[at], cost.total[at] or 0
    is_total = display.leads_with_total(cost, column)
    yield amount(total if is_total else own, metrics[at]) + (" total" if is_total else "")


def _change_parts(
    snapshot: Snapshot,
    changes: Sequence[Change],
    column: Column,
    display: Display,
    cost: LineCost | None,
) -> list[str]:
    change = merged(changes, column.metric)
    if change and cost and is_noise(change):
        return [WITHIN_NOISE]
    if not (change and change.is_significant and snapshot.comparison):
        return []
    spelt = difference(change.after - change.before, change.metric, snapshot.comparison.is_share)
    spelt += " new" if change.before_line is None else ""
    if not cost:
        return [column.spell(0), spelt]
    return [f"{spelt} self" if display.leads_with_total(cost, column) else spelt]
