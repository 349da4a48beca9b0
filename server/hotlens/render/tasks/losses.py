"""The split of thread time and the verdict, in words."""

from collections.abc import Iterator, Sequence

from hotlens.model.metrics import counted, format_share, format_value
from hotlens.model.task_answers import LOSS_KINDS, Loss, Scaling, Split, TaskReport

TITLES = {
    "work": "useful work",
    "serial": "serial code",
    "imbalance": "load imbalance",
    "lock": "waiting for locks",
    "dependence": "waiting for dependences",
    "overhead": "runtime overhead",
}
_SUBJECTS = {"beside": "threads left out of the team at", "start": "start-up of"}
_REMEDIES = {
    "serial": "Run it in parallel, or shorten it.",
    "imbalance": "Share the work more evenly: schedule(dynamic), or smaller chunks or tasks.",
    "lock": "Hold the lock for less time, or use a reduction or finer locks.",
    "dependence": "Others wait for these tasks: split them, or order them less strictly.",
    "overhead": "Use fewer and larger regions or tasks.",
}
_NOTABLE_INFLATION, _NOTABLE_SPREAD = 1.15, 1.5


def heading(split: Split) -> str:
    return (
        f"{counted(split.threads, 'thread')} × {format_value(split.duration, 'ns')} = "
        f"{format_value(split.whole, 'ns')} of thread time"
    )


def subject(loss: Loss) -> str:
    """Return the words that a loss's line follows."""
    return _SUBJECTS.get(loss.position) or f"{TITLES[loss.kind]} {loss.position}"


def verdict(report: TaskReport, labels: Sequence[str]) -> str:
    split = report.split
    assert split
    sentence = _verdict(split, labels)
    if split.has_ended:
        return sentence
    return f"The trace stops early, so this holds only up to its last event. {sentence}"


def _verdict(split: Split, labels: Sequence[str]) -> str:
    useful = format_share(split.work, split.whole)
    if split.threads < split.n_threads:
        return f"This thread spends {useful} of the time on useful work."
    if split.n_threads == 1:
        return "It ran on one thread, so nothing waited; trace it with several."
    if not (loss := split.largest_loss):
        proviso = ", given a core for each thread" if split.is_crowded else ""
        proviso += "" if split.is_whole else ", unless it waits for locks"
        return f"It scales well{proviso}: {useful} of thread time is useful work."
    remedy = _REMEDIES[loss.kind]
    if loss.position == "beside":
        remedy = "Give the region all threads."
    elif loss.position == "start":
        remedy = "Trace a longer run."
    elif (
        loss.kind == "overhead" and 2 * split.starved_share * split.whole > split.shares["overhead"]
    ):
        return (
            "The threads lacked cores, which shows as runtime overhead, above all at "
            f"{labels[loss.key]}. Trace it on a quieter machine, or with fewer threads."
        )
    return f"The largest loss is {subject(loss)} {labels[loss.key]}: {_size(split, loss)} {remedy}"


def caveats(report: TaskReport) -> Iterator[str]:
    split = report.split
    assert split
    kind = max(LOSS_KINDS, key=split.shares.__getitem__)
    if (loss := split.largest_loss) and split.shares[kind] > _NOTABLE_SPREAD * loss.time:
        share = format_share(split.shares[kind], split.whole)
        yield f"Over all lines, {TITLES[kind]} takes {share} of thread time."
    if split.threads == split.n_threads and (bound := split.amdahl_bound) and bound < 100:
        yield (
            f"{format_value(split.serial_time, 'ns')} of the work is serial, so no number of "
            f"threads gives a speed-up above {bound:.1f} (Amdahl's law)."
        )
    if split.is_crowded:
        cores = f" on {counted(split.n_cores, 'core')}" if split.n_cores else ""
        share = f" ({split.starved_share:.0%} of thread time)" if split.starved_share else ""
        yield (
            f"It ran {counted(split.n_threads, 'thread')}{cores}. Waiting for a core{share} counts "
            "as whatever the thread was doing, and savings assume a core for each."
        )
    if not split.is_whole:
        yield (
            "This trace is of an earlier format: waiting for locks counts as work, and the code "
            "before the first OpenMP call is missing. Record again to see them."
        )


def inflation(scaling: Scaling) -> Iterator[str]:
    """No single trace shows this loss."""
    first, last = scaling.whole[0], scaling.whole[-1]
    if first.work and (ratio := last.work / first.work) >= _NOTABLE_INFLATION:
        yield (
            f"The work itself takes {ratio:.1f} times as long on {last.threads} threads as on "
            f"{first.threads}: they compete for memory, caches or cores, or repeat work."
        )


def on_line(split: Split, loss: Loss) -> tuple[str, str]:
    """Return a sentence and a label for the line of a loss."""
    here = subject(loss).removesuffix(" at")
    here += " this region" if loss.position in ("before", "after") else ""
    label = f"{format_share(loss.time, split.whole)} lost: {here}"
    return f"{here[0].upper()}{here[1:]}: {_size(split, loss)}", label


def _size(split: Split, loss: Loss) -> str:
    lost = (
        f"{format_value(loss.time, 'ns')} of thread time ({format_share(loss.time, split.whole)})."
    )
    if split.threads < split.n_threads:
        return lost
    return (
        f"{lost} Removing it would save about {format_value(loss.saving, 'ns')} "
        f"of {format_value(split.duration, 'ns')}."
    )
