"""Timing every call of a function."""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass

import numpy as np

from hotlens.model.calls import Calls
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.workflows.running import handling_signals
from hotlens.workflows.tracing.events import Preemptions
from hotlens.workflows.tracing.functions import stand_ins
from hotlens.workflows.tracing.ptrace import Family
from hotlens.workflows.tracing.tracer import Subject, Tracer, tracing
from hotlens.workflows.tracing.x86_64.buffer import Records

_SHORT_NS = 100


@dataclass(kw_only=True)
class Timed:
    calls: Calls
    #: The command's exit status.
    status: int
    #: Calls beyond the limit, and calls inside another call of the function.
    n_dropped: int
    n_recursive: int
    notes: list[str]


def time_calls(subject: Subject, limit: int) -> Timed:
    """Run the command to its end, and return the first calls."""
    with tracing(subject, limit) as tracer:
        with closing(Preemptions(tracer.family.root)) as preemptions, _interruptible(tracer.family):
            tracer.run()
        function, records = tracer.function, tracer.buffer.records()
        n_calls = tracer.buffer.n_calls
    if not n_calls:
        instead = stand_ins(function.module, function.symbol)
        raise HotlensError(
            f"{function.name} was never called (the program's exit status was {tracer.status})"
            + (f"; {instead}" if instead else "")
        )
    waited = np.minimum(_waits(records, tracer, preemptions), np.maximum(records.time - 1, 0))
    time = records.time - waited
    ticks = np.ceil(records.ticks * (time / np.maximum(records.time, 1))).astype(np.int64)
    is_counted = bool((records.cycles[time > 0] > 0).all() and tracer.has_counters)
    calls = Calls(
        time=time,
        cycles=records.cycles if is_counted else ticks,
        instructions=records.instructions * is_counted,
        start=records.start - records.start.min(),
        thread=records.thread,
        result=records.result,
        origin=function.origin(subject.command),
        n_dropped=n_calls - len(time),
    )
    return Timed(
        calls=calls,
        status=tracer.status,
        n_dropped=calls.n_dropped,
        n_recursive=tracer.buffer.n_nested,
        notes=[*tracer.notes, *_notes(tracer, preemptions, is_counted, time)],
    )


def _waits(records: Records, tracer: Tracer, preemptions: Preemptions) -> np.ndarray:
    waited = np.zeros_like(records.time)
    order = np.argsort(records.thread, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(records.thread[order])) + 1):
        tid, start = tracer.tids[records.thread[rows[0]]], records.start[rows]
        waited[rows] = preemptions.within(tid, start, start + records.time[rows])
    return waited


def _notes(
    tracer: Tracer, preemptions: Preemptions, is_counted: bool, time: np.ndarray
) -> Iterator[str]:
    if not is_counted:
        lack = "not every thread got hardware counters"
        lack = lack if tracer.has_counters else "no hardware counters here"
        yield f"{lack}: instructions are 0, and cycles are ticks of the time stamp counter"
    if not preemptions.is_known:
        yield "context switches could not be followed, so times include waits for a processor"
    if time.any() and np.median(time[time > 0]) < _SHORT_NS:
        yield (
            "most calls are too short to time in place: reading the clock adds tens of nanoseconds "
            "to each; `hotlens extract` times one without that"
        )
    if n_lost := int((time == 0).sum()):
        yield (
            f"{counted(n_lost, 'call')} did not return (an exception, a longjmp or the end of the "
            "program), and got a row of zeros"
        )


def _interruptible(family: Family) -> AbstractContextManager[None]:
    """Ctrl-C reaches the program by itself, and its calls so far are kept. A second one kills."""
    received: list[int] = []

    def pass_on(number: int) -> None:
        if received or number != signal.SIGINT:
            family.signal(signal.SIGKILL if received else number)
        received.append(number)

    return handling_signals(pass_on)
