"""Time off the CPU, from a sample at each context switch and the records of those switches."""

import numpy as np

from hotlens.model.facts import Samples, Weights
from hotlens.model.metrics import Metric

OFF_CPU = Metric("off-cpu", "ns", "blocked")
#: How a thread was switched.
IN, BLOCKED, PREEMPTED = range(3)


def blocked_time(samples: Samples, switches: np.ndarray) -> Samples | None:
    """Give each sample at which a thread blocked the time until it ran again.

    ``switches`` has rows of thread, time and how. A thread that was preempted was not blocked.
    """
    assert samples.thread is not None and samples.time is not None
    size = len(samples.stack)
    thread = np.concatenate([samples.thread, switches[:, 0]])
    time = np.concatenate([samples.time, switches[:, 1]])
    order = np.lexsort((time, thread))
    how = np.append(np.full(size, -1), switches[:, 2])[order]
    # Anything but this sequence means that records were lost, or that the thread never woke.
    is_whole = (how[:-2] < 0) & (how[1:-1] == BLOCKED) & (how[2:] == IN)
    at = np.flatnonzero(is_whole & (thread[order[:-2]] == thread[order[2:]]))
    if not len(at):
        return None
    at = at[np.argsort(order[at])]
    rows, start, end = order[at], time[order[at + 1]], time[order[at + 2]]
    return Samples(
        stack=samples.stack[rows],
        weights=[Weights(OFF_CPU, end - start)],
        thread=samples.thread[rows],
        time=start,
        is_interval=True,
    )
