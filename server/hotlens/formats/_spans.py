"""What the readers of task traces share: dependences from accesses, and the reach of damage."""

import numpy as np

from hotlens.model.columns import Ragged, changes, distinct_pairs
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST, Spans, Tasks

#: An access that excludes every other. Neighbours of any other one mode do not order each other.
WRITE = 0
#: Two large sets that follow each other need an edge for every pair.
_MOST_EDGES_PER_ACCESS = 64


def dependences(
    siblings: np.ndarray, order: np.ndarray, task: np.ndarray, address: np.ndarray, mode: np.ndarray
) -> np.ndarray:
    """Return the edges that ``depend`` items imply, each once.

    The arguments have one entry per item. Items meet if their ``siblings`` and ``address`` are
    equal, and ``order`` is that in which their tasks were created.
    """
    by_address = np.lexsort((task, order, address, siblings))
    siblings, task, address, mode = (c[by_address] for c in (siblings, task, address, mode))
    is_new_address = changes(siblings) | changes(address)
    # A task that names one address in several ways counts as writing it.
    firsts = np.flatnonzero(is_new_address | changes(task))
    if not len(firsts):
        return np.zeros((2, 0), np.int64)
    is_mixed = np.minimum.reduceat(mode, firsts) != np.maximum.reduceat(mode, firsts)
    task, is_new_address = task[firsts], is_new_address[firsts]
    mode = np.where(is_mixed, WRITE, mode[firsts])
    is_new_set = is_new_address | changes(mode) | (mode == WRITE)
    sets = Ragged(np.append(np.flatnonzero(is_new_set), len(task)), task)
    its_set = np.cumsum(is_new_set) - 1
    later = np.flatnonzero(~is_new_address[sets.starts[its_set]])
    if sets.lengths()[its_set[later] - 1].sum() > _MOST_EDGES_PER_ACCESS * max(len(task), 1 << 18):
        raise HotlensError("its inoutset dependences make too many edges; record a smaller run")
    sources = sets.take(its_set[later] - 1)
    return distinct_edges(sources.items, task[later][sources.owners()])


def distinct_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    is_edge = sources != targets
    return np.stack(distinct_pairs(sources[is_edge], targets[is_edge]))


def withhold(spans: Spans, is_doubtful: np.ndarray, problems: list[Problem]) -> None:
    """Keep the time of lost spans from passing as the self time of those around them."""
    if count := int(is_doubtful.sum()):
        spans.is_doubtful = is_doubtful
        cause = f"the self time of {count:,} of its spans is withheld: lost ones may lie in them"
        problems.append(Problem(cause))


def open_during(spans: Spans, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return, per span, whether it meets any of some ascending intervals."""
    following = np.searchsorted(ends, spans.start)
    return np.asarray(np.append(starts, LATEST)[following] < spans.end)


def around_gaps(spans: Spans, gaps: list[int], series: np.ndarray) -> np.ndarray:
    """Return, per span, whether rows that were lost before the given ones may have lain in it.

    That depends on the order of the file, which is judged within each of ``series``.
    """
    size = len(spans.start)
    if not gaps:
        return np.zeros(size, bool)
    order = np.argsort(series, kind="stable")
    is_first = changes(series[order])[1:]
    if ((np.diff(spans.start[order]) >= 0) | is_first).all():
        if (np.diff(spans.start) >= 0).all():
            starts, at = np.concatenate([[-LATEST], spans.start, [LATEST]]), np.array(gaps)
            return open_during(spans, starts[at], starts[at + 1])
        # Each thread is whole up to the last of its spans that precedes the first gap.
        threads, thread = np.unique(spans.thread, return_inverse=True)
        whole_until = np.full(len(threads), -LATEST)
        whole_until[thread[: gaps[0]]] = spans.start[: gaps[0]]
        return np.asarray(spans.end > whole_until[thread])
    order = np.argsort(spans.thread, kind="stable")
    if ((np.diff(spans.end[order]) >= 0) | changes(spans.thread[order])[1:]).all():
        # Spans follow those within them. Only a later one that starts earlier can hold a lost one.
        latest = np.maximum.accumulate(np.append(spans.end, LATEST))[gaps[-1]]
        return np.asarray((np.arange(size) >= gaps[0]) & (spans.start < latest))
    if isinstance(spans, Tasks) and not _may_nest(spans):
        return ~spans.explicit_rows()
    return np.ones(size, bool)


def _may_nest(spans: Tasks) -> bool:
    """Tell whether explicit spans may enclose others. In most programs no task ever waits."""
    order = np.lexsort((-spans.end, spans.start, spans.thread))
    encloses = (spans.start[order[1:]] < spans.end[order[:-1]]) & ~changes(spans.thread[order])[1:]
    return bool((encloses & spans.explicit_rows()[order[:-1]]).any())
