"""Austin's samples as facts. Each weighs the time since its thread's last one."""

from functools import cache
from pathlib import Path

import numpy as np

from hotlens.formats._input import read_bytes, read_head, read_lines
from hotlens.formats._profiles import check_sum, named_site
from hotlens.formats.austin import MOJO
from hotlens.formats.austin.samples import from_mojo, from_text
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError, Problem

_END_TO_END = "its times are those of each thread's samples put end to end, from its own start"


def read(path: str) -> Facts:
    problems: list[Problem] = []
    header: dict[str, str] = {}
    if MOJO.match(read_head(Path(path)).data):
        found = from_mojo(read_bytes(path, problems), header, problems)
    else:
        found = from_text(read_lines(path, problems), header, problems)
    builder, rows = FactsBuilder(), []
    frame = cache(lambda call: builder.frame(named_site(*call)))
    owners: dict[tuple[int, str], int] = {}
    clocks: dict[int, int] = {}
    for sample in found:
        owner = owners.setdefault((sample.process, sample.thread), len(owners))
        start, length = clocks.get(owner, 0), 1000 * max(sample.microseconds, 0)
        clocks[owner] = start + length
        stack = builder.stack(map(frame, reversed(sample.calls)))
        rows.append((stack, owner, start, length, sample.is_idle, sample.memory))
    if not rows:
        raise HotlensError("it holds no samples; profile for longer, or at a higher rate")
    check_sum(sum(row[3] + abs(row[5]) for row in rows))
    stacks, owner_of_row, starts, lengths, is_idle, memory = np.array(rows, np.int64).T.copy()
    facts, mode = builder.facts(), header.get("mode", "wall")
    facts.run.threads = _threads(list(owners))
    threads = np.array(list(facts.run.threads), np.int32)[owner_of_row]

    def add(name: str, unit: str, values: np.ndarray) -> None:
        if (kept := values > 0).any():
            weights = [Weights(Metric(name, unit), values[kept])]
            samples = Samples(stack=stacks[kept].astype(np.int32), weights=weights)
            samples.thread, samples.is_interval = threads[kept], unit == "ns"
            samples.time = None if mode == "memory" else starts[kept]
            facts.samples.append(samples)

    # `austin-compress --counts` keeps the header, and has numbers of samples for their times.
    if mode != "memory" and header.get("count") == str(lengths.sum() // 1000):
        weights = [Weights(Metric(mode, "samples"), lengths // 1000)]
        facts.samples = [Samples(stack=stacks.astype(np.int32), weights=weights, thread=threads)]
    else:
        add("cpu" if mode == "cpu" else "wall", "ns", lengths)
    if mode == "full":
        add("cpu", "ns", lengths * (1 - is_idle))
    add("allocated", "bytes", memory)
    add("freed", "bytes", -memory)
    if not facts.samples:
        raise HotlensError("its samples weigh nothing; profile for longer")
    facts.run.clock_caveat, facts.problems = _END_TO_END, problems
    return facts


def _threads(owners: list[tuple[int, str]]) -> dict[int, str]:
    """Name the threads, under their own ids if those are distinct numbers."""
    texts = [thread.rpartition(":")[2] for _, thread in owners]
    ids = [int(text) for text in texts if text.isdecimal() and len(text) < 10]
    numbers = ids if len(set(ids)) == len(owners) else range(len(owners))
    return {
        number: f"process {process}: thread {text}"
        for number, (process, _), text in zip(numbers, owners, texts, strict=True)
    }
