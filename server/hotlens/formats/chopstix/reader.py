"""Samples from the tables ``sample`` and ``map``. ChopStiX's own counts are wrong for a PIE."""

from contextlib import closing
from itertools import chain

import numpy as np

from hotlens.formats.chopstix.addresses import AddressSpaces
from hotlens.formats.chopstix.database import REMEDY, Database
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_FIXED = ["ip", "pid", "tid", "time"]


def read(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    with closing(Database(path, problems)) as database:
        events = database.columns("sample")[len(_FIXED) :]
        cells = chain.from_iterable(database.rows("sample", [*_FIXED, *events]))
        rows = np.fromiter(cells, np.int64).reshape(-1, len(_FIXED) + len(events))
        if not events:
            raise HotlensError(f"it has no table of samples (a view is not read); {REMEDY}")
        if not len(rows):
            raise HotlensError(f"it holds no samples that can be read; {REMEDY}")
        spaces = AddressSpaces(database, lookup, problems)
        builder, stack = FactsBuilder(), np.zeros(len(rows), np.int32)
        order = np.argsort(rows[:, 1], kind="stable")
        for its in np.split(order, np.flatnonzero(np.diff(rows[order, 1])) + 1):
            addresses, inverse = np.unique(rows[its, 0].view(np.uint64), return_inverse=True)
            frames = (spaces.frame(int(rows[its[0], 1]), ip) for ip in addresses.tolist())
            stack[its] = np.array([builder.stack([builder.frame(f)]) for f in frames])[inverse]
        commands = [command for (command,) in database.rows("session", [], ["cmd"])]
    facts = builder.facts()
    facts.codes, facts.problems = spaces.codes, problems
    facts.samples = _samples(events, rows, stack)
    facts.run.command = "; ".join(dict.fromkeys(commands))
    if len(commands) > 1:
        cause = f"it holds {len(commands)} runs, which are added up"
        problems.append(Problem(cause, "--thread picks one by its process id", "note"))
    return facts


def _samples(events: list[str], rows: np.ndarray, stack: np.ndarray) -> list[Samples]:
    """A run fills the columns of its own events, and its samples count for the first of them."""
    samples, is_counted = [], np.zeros(len(rows), bool)
    for event, values in zip(events, rows.T[len(_FIXED) :], strict=True):
        if (its := values >= 0).any():
            unit = "ns" if event.lower().endswith("clock") else "count"
            weights = [Weights(Metric(event, unit), values[its])]
            if (is_first := ~is_counted[its]).any():
                weights.append(Weights(Metric(event, "samples"), is_first.astype(np.int64)))
            is_counted |= its
            thread, time = rows[its, 2], rows[its, 3]
            samples.append(Samples(stack=stack[its], weights=weights, thread=thread, time=time))
    return samples
