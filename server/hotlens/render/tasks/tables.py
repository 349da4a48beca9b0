"""``hotlens tasks``, as JSON and as terminal text."""

from collections.abc import Iterator

from hotlens.model.answers import ShownRecording
from hotlens.model.metrics import counted, format_number, format_share, format_value
from hotlens.model.paths import relative_to
from hotlens.model.task_answers import Figures, Load, Region, TaskLine, TaskReport, imbalance
from hotlens.render.common.amounts import bare
from hotlens.render.common.documents import Document
from hotlens.render.common.terminal import Cell, heat, more, paragraph, place, styled, table
from hotlens.render.tasks import losses
from hotlens.render.tasks.wording import limit, too_small
from hotlens.workspace.edits import line_follower

_MOST_THREADS = 16
_BAR_WIDTH = 30


def tasks_document(
    root: str, shown: ShownRecording, report: TaskReport, top: int | None
) -> Document:
    places, unit = places_today(root, shown, report), report.unit
    return {
        "recording": relative_to(root, shown.recording.path),
        "unit": unit,
        **_figures(report, unit),
        f"duration_{unit}": report.duration,
        f"idle_{unit}": sum(load.idle for load in report.threads),
        **split_document(report, places),
        "imbalance": report.imbalance,
        "numa_imbalance": imbalance(report.nodes, len(report.threads)),
        "speedup": report.speedup,
        "lines": [places[line.key] | _line(report, line) for line in report.lines[:top]],
        "regions": [_region(region, places, unit) for region in report.regions],
        "threads": [
            _load("thread", load, unit) | {f"idle_{unit}": load.idle} for load in report.threads
        ],
        "numa_nodes": [
            _load("node", load, unit) | {"threads": load.threads, f"idle_{unit}": load.idle}
            for load in report.nodes
        ],
        "warnings": [
            places[line.key] | {"message": too_small(report, line)}
            for line in report.lines
            if line.is_too_small
        ],
    }


def tasks_text(root: str, shown: ShownRecording, report: TaskReport, top: int) -> Iterator[str]:
    labels = labels_of(places_today(root, shown, report))
    path = relative_to(root, shown.recording.path)
    if report.split:
        yield from _split_text(path, report, labels, top)
        yield from paragraph(f"Task graph: {headline(report)}", "bold")
    else:
        yield from paragraph(f"{path}: {headline(report)}", "bold")
    if report.span is None and not report.is_calls:
        yield styled("It has no dependences, and so no critical path; .evt files do.", "dim")
    yield ""
    yield from _lines_table(report, labels, top)
    if len(report.regions) > 1:
        yield ""
        yield from _regions_table(report, labels, top)
    yield ""
    yield from _loads_table("thread", report.threads, report)
    if report.nodes:
        yield ""
        yield from _loads_table("NUMA node", report.nodes, report)
    if limit(report):
        best = report.lines[0]
        yield ""
        yield from paragraph(f"{labels[best.key]} {limit(report)}", "" if report.split else "bold")
    for line in report.lines:
        if line.is_too_small:
            yield from paragraph(f"{labels[line.key]}: {too_small(report, line)}", "yellow")


def headline(report: TaskReport) -> str:
    parts = [counted(report.tasks, "span" if report.is_calls else "task")]
    if report.edges is not None:
        parts.append(counted(report.edges, "edge"))
        parts.append(f"longest path {counted(report.longest_path or 0, 'task')}")
    parts.append(f"work {format_value(report.work, report.unit)}")
    if report.span:
        parts.append(f"span {format_value(report.span, report.unit)}")
        parts.append(f"parallelism {report.parallelism:.1f}")
    return ", ".join(parts)


def labels_of(places: list[Document]) -> list[str]:
    return [f"{each['file']}:{each['line']}" if each["line"] else each["name"] for each in places]


def split_document(report: TaskReport, places: list[Document]) -> Document:
    if not (split := report.split):
        return {"thread_time": None, "losses": None, "verdict": None}
    return {
        "thread_time": {
            "threads": split.threads,
            "cores": split.n_cores or None,
            "starved_share": split.starved_share,
            "wall_ns": split.duration,
            "total_ns": split.whole,
            **{f"{kind}_ns": time for kind, time in split.shares.items()},
            "amdahl_bound": split.amdahl_bound,
        },
        "losses": [
            {"kind": loss.kind, **places[loss.key], "position": loss.position}
            | {"thread_ns": loss.time, "saving_ns": loss.saving}
            for loss in split.losses
        ],
        "verdict": " ".join([losses.verdict(report, labels_of(places)), *losses.caveats(report)]),
    }


def _split_text(path: str, report: TaskReport, labels: list[str], top: int) -> Iterator[str]:
    split = report.split
    assert split
    yield from paragraph(f"{path}: {losses.heading(split)}", "bold")
    shares = [
        (bare(time, "ns"), format_share(time, split.whole), losses.TITLES[kind], bar)
        for kind, time in split.shares.items()
        for bar in ["█" * round(_BAR_WIDTH * time / split.whole)]
    ]
    yield from table(("thread time", "share", "spent on", ""), shares, 2)
    yield ""
    yield from paragraph(losses.verdict(report, labels), "bold")
    for caveat in losses.caveats(report):
        yield from paragraph(caveat)
    yield ""
    rows = [
        (
            bare(loss.time, "ns"),
            Cell(format_share(loss.time, split.whole), heat(loss.time, split.whole)),
            bare(loss.saving, "ns") if split.threads == split.n_threads else "",
            losses.subject(loss),
            place(labels[loss.key]),
        )
        for loss in split.notable[:top]
    ]
    yield from table(("lost", "share", "would save", "to", "line"), rows, 3)
    yield from more(len(split.losses) - len(rows), "line", "--json lists all")
    yield ""


def places_today(root: str, shown: ShownRecording, report: TaskReport) -> list[Document]:
    """Return each name with its file and today's line, which is None if it has been deleted."""
    follow = line_follower(shown)
    return [
        {
            "name": name.name,
            "file": name.file and relative_to(root, name.file),
            "line": follow(name.file, name.line) if name.file and name.line else None,
        }
        for name in report.names
    ]


def _figures(figures: Figures, unit: str) -> Document:
    return {
        "tasks": figures.tasks,
        "edges": figures.edges,
        "longest_path": figures.longest_path,
        "work_ns": None,
        "span_ns": None,
        f"work_{unit}": figures.work,
        f"span_{unit}": figures.span,
        "parallelism": figures.parallelism,
    }


def _line(report: TaskReport, line: TaskLine) -> Document:
    unit, statistics = report.unit, line.statistics
    faster_work = round(report.work - line.work + line.work / report.speedup)
    return {
        "explicit": line.is_explicit,
        "count": statistics.count,
        f"total_{unit}": statistics.total,
        f"self_{unit}": line.self_time,
        f"work_{unit}": line.work,
        f"wait_{unit}": line.waited,
        f"mean_{unit}": statistics.mean,
        f"percentiles_{unit}": {str(percent): time for percent, time in line.percentiles.items()},
        "histogram": {f"bounds_{unit}": line.histogram.bounds, "counts": line.histogram.counts},
        "counters": statistics.counters,
        "ipc": line.instructions_per_cycle,
        "imbalance": line.imbalance,
        "numa_imbalance": imbalance(line.nodes, len(report.threads)),
        "threads": [_load("thread", load, unit) for load in line.threads],
        "numa_nodes": [_load("node", load, unit) for load in line.nodes],
        "too_small": line.is_too_small,
        f"critical_{unit}": line.critical,
        "critical_share": (line.critical or 0) / report.span if report.span else None,
        "what_if": {f"work_{unit}": faster_work, f"span_{unit}": line.faster_span},
    }


def _region(region: Region, places: list[Document], unit: str) -> Document:
    return {
        "id": region.id,
        f"start_{unit}": region.start,
        f"duration_{unit}": region.duration,
        **_figures(region, unit),
        "critical_path": [
            places[step.key]
            | {"thread": step.thread, f"start_{unit}": step.start, f"work_{unit}": step.time}
            for step in region.critical_path
        ],
        "lines": [
            places[key]
            | {f"critical_{unit}": time, "critical_share": time / (region.span or 1)}
            | {"what_if": {f"span_{unit}": span}}
            for key, (time, span) in sorted(region.shares.items(), key=lambda item: item[1][1])
        ],
    }


def _load(what: str, load: Load, unit: str) -> Document:
    return {what: load.id, "tasks": load.tasks, f"work_{unit}": load.work}


def _lines_table(report: TaskReport, labels: list[str], top: int) -> Iterator[str]:
    counters = list(report.lines[0].statistics.counters) if report.lines else []
    headings = ["count", "total", "self", "waiting", "median", "p95", "max", "imbalance"]
    headings += [*counters, "IPC", "critical", f"span if {report.speedup:g}×", "line"]
    rows, span = [], report.span or 0
    for line in report.lines[:top]:
        spread, ratio = line.statistics, line.imbalance
        times = (
            spread.total,
            line.self_time,
            line.waited or None,
            spread.median,
            spread.p95,
            spread.maximum,
        )
        gain = span - (line.faster_span or 0)
        row: list[str | Cell] = [format_number(spread.count)]
        row += [bare(time, report.unit) for time in times]
        row.append(f"{ratio:.2f}" if ratio and not report.is_calls else "")
        row += map(format_number, spread.counters.values())
        row.append(f"{line.instructions_per_cycle:.2f}" if line.instructions_per_cycle else "")
        row.append(format_share(line.critical, span) if line.critical else "")
        row.append(Cell(f"-{format_share(gain, span)}" if gain else "", heat(gain, span)))
        rows.append([*row, place(labels[line.key])])
    spare = ["max", "imbalance", "p95", "waiting", *reversed(counters), "median"]
    yield from table(headings, rows, len(headings) - 1, spare)
    yield from more(len(report.lines) - top, "line")


def _regions_table(report: TaskReport, labels: list[str], top: int) -> Iterator[str]:
    longest = sorted(report.regions, key=lambda region: -region.duration)[:top]
    rows = []
    for region in sorted(longest, key=lambda region: region.start):
        row = ["none" if region.id is None else str(region.id), format_number(region.tasks)]
        row += [bare(time, report.unit) for time in (region.duration, region.work, region.span)]
        row.append(f"{region.parallelism:.1f}" if region.parallelism else "")
        best = min(region.shares, key=lambda key: region.shares[key][1], default=region.lock)
        rows.append([*row, "" if best is None else labels[best]])
    headings = ["region", "tasks", "duration", "work", "span", "parallelism", "limited by"]
    yield from table(headings, rows, len(headings) - 1)
    yield from more(len(report.regions) - top, "region")


def _loads_table(what: str, loads: list[Load], report: TaskReport) -> Iterator[str]:
    rows = [
        [
            str(load.id),
            format_number(load.tasks),
            *(bare(time, report.unit) for time in (load.work, load.idle)),
        ]
        for load in loads[:_MOST_THREADS]
    ]
    yield from table([what, "spans" if report.is_calls else "tasks", "work", "idle"], rows, 4)
    yield from more(len(loads) - _MOST_THREADS, what, "--json lists all")
    if loads is report.threads and report.split:
        if report.imbalance:
            sentence = (
                f"At a barrier, the busiest thread has {report.imbalance:.2f} times the mean work."
            )
            yield styled(sentence, "dim")
    elif ratio := imbalance(loads, len(report.threads)):
        yield styled(f"The busiest {what} has {ratio:.2f} times the mean work per thread.", "dim")
