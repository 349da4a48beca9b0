"""A listing as text: source and instructions interleaved, with costs, labels and loops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from hotlens.model.listings import Gap, Instruction, Listing, Origin
from hotlens.model.metrics import counted, format_number, format_share, format_value, samples_column
from hotlens.model.paths import relative_to
from hotlens.render.common.plain import printable
from hotlens.render.common.terminal import heat, styled
from hotlens.source.matching import Match
from hotlens.source.text import split_lines

_BYTES_PER_ROW = 16
_MOST_DATA_ROWS = 64
_DEEPEST_LOOP = 4
_MOST_CALLERS = 3
_STYLES = {"heading": "bold", "source": "cyan", "label": "blue", "data": "dim"}

Today = Callable[[Origin], Match | None]


@dataclass(frozen=True)
class Row:
    """One line of a listing."""

    text: str
    kind: Literal["heading", "source", "label", "instruction", "data"]
    instruction: Instruction | None = None
    #: The workspace lines that it is about, innermost first, in their files' recorded versions.
    origins: tuple[Origin, ...] = ()
    #: Each ``file:line`` that the text spells, as (start, end, origin), in characters.
    links: tuple[tuple[int, int, Origin], ...] = ()
    #: Its share of the recording, from 0 to 1.
    share: float = 0.0


@dataclass(frozen=True)
class ListingText:
    rows: list[Row]

    @property
    def text(self) -> str:
        return "".join(row.text + "\n" for row in self.rows)

    def coloured(self) -> Iterator[str]:
        return (styled(r.text, _STYLES.get(r.kind) or heat(r.share, 1)) for r in self.rows)


def render_listing(listing: Listing, root: str, today: Today) -> ListingText:
    """``today`` finds a recorded line in the present text, for the line numbers that are shown."""
    writer = _Writer(listing, root, today)
    return ListingText([*writer.heading(), *writer.body()])


def shown_column(listing: Listing) -> int:
    """Return the metric whose numbers are printed: the first event's samples, if it has any."""
    metrics = listing.metrics
    column = samples_column(metrics) or 0
    return column if metrics and metrics[column].name == metrics[0].name else 0


class _Writer:
    def __init__(self, listing: Listing, root: str, today: Today) -> None:
        self._listing, self._root, self._today = listing, root, today
        self._column = shown_column(listing)
        instructions, blocks = listing.instructions, listing.flow.blocks
        targets = {i.target for i in instructions if i.target is not None} & {
            i.offset for i in instructions
        }
        #: By the offset of its header, the number of instructions in each loop.
        self._loops: dict[int, int] = {}
        self._depths = [0] * len(instructions)
        for loop in listing.flow.loops:
            body = [at for n in loop.blocks for at in range(blocks[n].start, blocks[n].stop)]
            self._loops[instructions[blocks[loop.header].start].offset] = len(body)
            for at in body:
                self._depths[at] = min(self._depths[at] + 1, _DEEPEST_LOOP)
        self._labels = {at: f".L{n}" for n, at in enumerate(sorted({*targets, *self._loops}), 1)}
        self._indent = max(self._depths, default=0)
        self._lines = cache(lambda file: split_lines(listing.sources.get(file, "")))

    def heading(self) -> Iterator[Row]:
        listing = self._listing
        facts = [listing.architecture, counted(len(listing.instructions), "instruction")]
        if listing.metrics:
            metric = listing.metrics[self._column]
            rows: list[Instruction | Gap] = [*listing.instructions, *listing.gaps]
            value = sum(row.values[self._column] for row in rows)
            share = format_share(sum(row.values[0] for row in rows), listing.wholes[0])
            facts.append(
                f"{metric.name}: {format_value(value, metric.unit)}, {share} of the recording"
            )
        lines = [listing.name, " · ".join(filter(None, facts))]
        places = (relative_to(self._root, path) for path in (listing.module, listing.recording))
        lines += filter(None, [" · ".join(dict.fromkeys(filter(None, places)))])
        lines += [f"{name}: {value}" for name, value in listing.labels.items()]
        if listing.n_removed is not None:
            lines.append(
                f"since the compilation before: {listing.n_new:,} new here (+), "
                f"{listing.n_removed:,} gone from the function"
            )
        yield from (Row(printable(f"; {line}"), "heading") for line in [*lines, *listing.notes])
        yield Row("", "heading")

    def body(self) -> Iterator[Row]:
        gaps = sorted(self._listing.gaps, key=lambda gap: -gap.offset)
        previous = None
        for index, instruction in enumerate(self._listing.instructions):
            while gaps and gaps[-1].offset < instruction.offset:
                yield from self._data(gaps.pop())
                previous = None
            if label := self._labels.get(instruction.offset):
                size = self._loops.get(instruction.offset, 0)
                loop = f"  ; loop of {counted(size, 'instruction')}" if size > 0 else ""
                yield Row(f"{label}:{loop}", "label", origins=instruction.frames)
            if (origin := instruction.frames or instruction.library_line) != previous:
                yield self._source(instruction)
            previous = origin
            yield self._instruction(index, instruction)
        for gap in reversed(gaps):
            yield from self._data(gap)

    def _source(self, instruction: Instruction) -> Row:
        if not instruction.frames:
            untraced = "untraced" if self._listing.kind == "jit" else "no line"
            return Row(printable(f"; {instruction.library_line or untraced}"), "source")
        text, links = ";", []
        for depth, origin in enumerate(instruction.frames[: 1 + _MOST_CALLERS]):
            text += " " if depth == 0 else "  ← "
            match = self._today(origin)
            place = printable(relative_to(self._root, origin.file))
            if match:
                links.append((len(text), len(text) + len(f"{place}:{match.line}"), origin))
            text += (
                f"{place}:{match.line}" if match else f"{place} (line {origin.line}, since deleted)"
            )
            if depth == 0:
                source = "".join(self._lines(origin.file)[origin.line - 1 : origin.line])
                text += " (since edited)" if match and match.is_edited else ""
                text += "  " + printable(source.strip().expandtabs(1))
        return Row(text.rstrip(), "source", origins=instruction.frames, links=tuple(links))

    def _instruction(self, index: int, instruction: Instruction) -> Row:
        text = printable(instruction.text)
        if instruction.target in self._labels:
            assert instruction.target is not None
            spelt = f"{instruction.target:#x}"
            text = self._labels[instruction.target].join(text.rsplit(spelt, 1))
        before = self._listing.instructions[index - 1].ptx if index else ""
        if instruction.ptx not in ("", before):
            text = f"{text:<44} ; {printable(instruction.ptx)}"
        bars = ("│" * self._depths[index]).ljust(self._indent)
        cost, share = self._cost(instruction.values)
        mark = "+" if instruction.is_new else " "
        text = f"{cost}{instruction.offset:6x}{mark} {bars}{' ' if bars else ''}{text}"
        return Row(text, "instruction", instruction, instruction.frames, share=share)

    def _data(self, gap: Gap) -> Iterator[Row]:
        what = "that Hotlens cannot decode" if gap.is_undecoded else "of data or padding"
        yield Row(f"; {counted(len(gap.data), 'byte')} {what}", "data")
        starts = range(0, len(gap.data), _BYTES_PER_ROW)
        for start in starts[:_MOST_DATA_ROWS]:
            cost, share = self._cost(gap.values if start == 0 else (0,) * len(gap.values))
            data = gap.data[start : start + _BYTES_PER_ROW].hex(" ")
            yield Row(f"{cost}{gap.offset + start:6x}  .byte {data}", "data", share=share)
        if len(starts) > _MOST_DATA_ROWS:
            yield Row("; …", "data")

    def _cost(self, values: tuple[int, ...]) -> tuple[str, float]:
        if not values:
            return "", 0.0
        value, whole = values[self._column], self._listing.wholes[self._column]
        if not value or not whole:
            return " " * 15, 0.0
        # Shares are of the first metric, as on source lines: summed periods, where they differ.
        same_event = self._listing.wholes[0] and values[0]
        share = values[0] / self._listing.wholes[0] if same_event else value / whole
        return f"{format_share(share, 1):>6} {format_number(value):>7} ", share
