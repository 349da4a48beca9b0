"""Before and after: each line's change, matched across the edit. Needs no numpy."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hotlens.model.alike import counterpart, distinct_commands
from hotlens.model.answers import Change, Comparison, LineCost, Selection, ShownRecording
from hotlens.model.metrics import GENERATED, Metric
from hotlens.model.paths import common_end
from hotlens.model.problems import HotlensError
from hotlens.source.matching import match_lines

#: Student's t for 95% confidence, by degrees of freedom; beyond these, 2.
_T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)
#: Standard errors of sampling that count as noise. Of many lines, some pass two by chance.
_WHOLE_SIGMAS, _LINE_SIGMAS = 2, 3


class _Key(NamedTuple):
    """A line of the newest run, or a line of another run that has no partner in it."""

    file: str
    line: int | None
    removed_line: int | None = None


class _Measure(NamedTuple):
    value: float
    #: Of ``value``, from the chance of sampling alone; 0 for exact counts.
    variance: float


_NOTHING = _Measure(0, 0)
_WHOLE = _Key("", None)

#: Gives a workspace file's saved text.
_Reader = Callable[[str], str | None]


def compare(
    before: Sequence[ShownRecording],
    after: Sequence[ShownRecording],
    selection: Selection,
    read: _Reader,
) -> Comparison:
    """Compare two sets of repeated runs; lines are those of the first run of each."""
    runs = [*before, *after]
    metrics = [
        m for m in after[0].summary.metrics if all(counterpart(m, r.summary.metrics) for r in runs)
    ]
    if not metrics:
        sides = (", ".join(sorted({m.name for m in s[0].summary.metrics})) for s in (before, after))
        raise HotlensError("the recordings share no metric: {} against {}".format(*sides))
    is_share = selection.compare == "share"
    scales = _scales(selection, len(before), len(after))
    lines = [_lines_in_terms_of(after[0], run, read) for run in runs]
    lost = {
        partner
        for run in runs
        for file, partner in _paired_files(after[0], run).items()
        if run.sources[file].text is None
    }
    lines = [{key: c for key, c in costs.items() if key.file not in lost} for costs in lines]
    origins = _origins(before[0], after[0], {key for costs in lines for key in costs}, read)
    changes = []
    for metric in dict.fromkeys([*metrics, GENERATED]):
        measures = [
            _measures(run, costs, metric, scale, is_share)
            for run, costs, scale in zip(runs, lines, scales, strict=True)
        ]
        if not all(measures):
            continue
        for key in {key for found in measures for key in found}:
            is_paired = key.line and origins.get(key)
            if metric not in metrics and is_paired and not all(key in found for found in measures):
                continue  # A profile holds only the code that it happened to sample.
            column = [found.get(key, _NOTHING) for found in measures]
            old, new = column[: len(before)], column[len(before) :]
            changes.append(
                Change(
                    file=key.file,
                    line=key.line,
                    before_line=origins.get(key),
                    metric=metric,
                    before=_mean(old),
                    after=_mean(new),
                    noise=_noise(old, new, _WHOLE_SIGMAS if key == _WHOLE else _LINE_SIGMAS),
                )
            )
    order = {metric: rank for rank, metric in enumerate(dict.fromkeys([*metrics, GENERATED]))}
    changes.sort(key=lambda c: (order[c.metric], -abs(c.after - c.before), c.file, c.line or 0))
    return Comparison(
        lines=[change for change in changes if change.file],
        totals=[c for c in changes if not c.file and c.metric in metrics],
        commands=distinct_commands(run.summary.run.command for run in runs),
        cpus=list(dict.fromkeys(filter(None, (run.summary.run.cpu for run in runs)))),
        lost_files=sorted({f for run in runs for f, v in run.sources.items() if v.text is None}),
        is_share=is_share,
    )


def compare_parts(
    runs: Sequence[ShownRecording],
    metric: Metric,
    selection: Selection,
    parts: Sequence[Sequence[int]],
) -> list[Change]:
    """Compare parts of a metric's whole that are no lines. Each has a value for every run.

    The last run is compared with the others.
    """
    is_share, units = selection.compare == "share" and metric.role != "size", []
    for run, scale in zip(runs, _scales(selection, len(runs) - 1, 1), strict=True):
        metrics, accounts = run.summary.metrics, run.summary.accounting
        own = counterpart(metric, metrics) or metric
        whole, counter = accounts[metrics.index(own)].whole, _counter(metrics, own)
        per_sample = 0 if counter is None else whole / (accounts[counter].whole or 1)
        scale = 100 / (whole or 1) if is_share else 1 if metric.role == "size" else scale
        units.append((scale, per_sample * scale**2))

    def change(values: Sequence[int]) -> Change:
        *old, new = (_Measure(v * a, v * b) for v, (a, b) in zip(values, units, strict=True))
        noise = _noise(old, [new], _LINE_SIGMAS)
        return Change(
            file="",
            line=None,
            before_line=None,
            metric=metric,
            before=_mean(old),
            after=new.value,
            noise=noise,
        )

    return [*map(change, parts)]


def _scales(selection: Selection, n_before: int, n_after: int) -> list[float]:
    return [1 / selection.iterations[0]] * n_before + [1 / selection.iterations[1]] * n_after


def _counter(metrics: Sequence[Metric], metric: Metric) -> int | None:
    """Find the number of samples behind a metric, which tells how far chance can move it."""
    sampled = [i for i, m in enumerate(metrics) if m.counts_samples]
    counter = next((i for i in sampled if metrics[i].name == metric.name), None)
    return sampled[0] if counter is None and sampled and metric.unit == "ns" else counter


def _paired_files(reference: ShownRecording, run: ShownRecording) -> dict[str, str]:
    """Pair a run's files with the reference's: each with itself, or with its twin in a copy.

    A copy of the tree, such as ``before/`` beside ``after/``, needs more evidence than one name:
    each side holds its own recording, or the two share no file and agree in more than that name.
    """
    theirs = [file for file in reference.sources if file not in run.sources]
    copies: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for file in run.sources.keys() - reference.sources.keys():
        ends = {other: common_end(file.split(os.sep), other.split(os.sep)) for other in theirs}
        best = [other for other, size in ends.items() if size and size == max(ends.values())]
        if len(best) == 1:
            tops = (os.sep.join(f.split(os.sep)[: -ends[best[0]]]) + os.sep for f in (file, *best))
            copies[tuple(tops)][file] = best[0]
    pairs = {file: file for file in run.sources}
    for (own, other), twins in copies.items():
        holds_runs = run.recording.path.startswith(own) and reference.recording.path.startswith(
            other
        )
        names = sum(file.removeprefix(own).count(os.sep) + 1 for file in twins)
        if holds_runs or (names > 1 and not run.sources.keys() & reference.sources.keys()):
            pairs |= twins
    return pairs


def _texts(
    reference: ShownRecording, run: ShownRecording, file: str, partner: str, read: _Reader
) -> tuple[str, str] | None:
    """Return a file's text in a run and in the reference; None if either is known to be lost."""
    own, other = run.sources[file], reference.sources.get(partner)
    if own.text is None or (other and other.text is None):
        return None
    return own.text, other.text or "" if other else read(partner) or ""


def _lines_in_terms_of(
    reference: ShownRecording, run: ShownRecording, read: _Reader
) -> dict[_Key, list[LineCost]]:
    lines: dict[_Key, list[LineCost]] = defaultdict(list)
    for file, partner in _paired_files(reference, run).items():
        if file in run.summary.files and (texts := _texts(reference, run, file, partner, read)):
            matched = match_lines(*texts, partner)
            for line, cost in run.summary.files[file].lines.items():
                match = matched.forward(line)
                key = _Key(partner, match.line) if match else _Key(partner, None, line)
                lines[key].append(cost)
    return lines


def _origins(
    before: ShownRecording, after: ShownRecording, keys: set[_Key], read: _Reader
) -> dict[_Key, int | None]:
    """Return each key's line in the run before."""
    files = {partner: file for file, partner in _paired_files(after, before).items()}
    origins = {}
    for key in keys:
        origins[key] = key.removed_line
        if key.line and key.file in files:
            if texts := _texts(after, before, files[key.file], key.file, read):
                origins[key] = next(iter(match_lines(*texts, key.file).backward(key.line)), None)
        elif key.line:
            origins[key] = key.line  # It had no cost before, so no snapshot was taken.
    return origins


def _measures(
    run: ShownRecording,
    lines: dict[_Key, list[LineCost]],
    metric: Metric,
    scale: float,
    is_share: bool,
) -> dict[_Key, _Measure]:
    metrics, accounting = run.summary.metrics, run.summary.accounting
    metric = counterpart(metric, metrics) or metric
    if metric not in metrics:
        counts = {key: sum(cost.instructions for cost in costs) for key, costs in lines.items()}
        return {key: _Measure(count, 0) for key, count in counts.items() if count}
    column = metrics.index(metric)
    whole = accounting[column].whole
    if metric.role != "size":
        scale = 100 / (whole or 1) if is_share else scale
    counter = _counter(metrics, metric)

    def measure(value: int, samples: int) -> _Measure:
        scaled = value if scale == 1 or metric.role == "size" else value * scale
        return _Measure(scaled, scaled**2 / samples if samples > 0 else 0)

    found = {_WHOLE: measure(whole, 0 if counter is None else accounting[counter].whole)}
    for key, costs in lines.items():
        if value := sum(cost.self[column] for cost in costs):
            samples = 0 if counter is None else sum(cost.self[counter] for cost in costs)
            found[key] = measure(value, samples)
    return found


def _mean(runs: list[_Measure]) -> float:
    return runs[0].value if len(runs) == 1 else math.fsum(run.value for run in runs) / len(runs)


def _noise(before: list[_Measure], after: list[_Measure], sigmas: float) -> float:
    """Return the larger of the bounds from sampling and from the spread of repeated runs."""
    sides = (before, after)
    sampling = sum(run.variance / len(side) ** 2 for side in sides for run in side)
    freedom = len(before) + len(after) - 2
    if not freedom:
        return sigmas * math.sqrt(sampling)
    squares = sum((run.value - _mean(side)) ** 2 for side in sides for run in side)
    spread = math.sqrt(squares / freedom * (1 / len(before) + 1 / len(after)))
    return max(sigmas * math.sqrt(sampling), spread * (*_T_95, 2)[min(freedom - 1, len(_T_95))])
