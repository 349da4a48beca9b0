"""What a perf recording says about how it was made, and how far to trust it."""

import re
import shlex

import numpy as np

from hotlens.formats.perf.command import profiled_command
from hotlens.formats.perf.events import Event
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.journal import Journal
from hotlens.formats.perf.spaces import Map
from hotlens.formats.perf.stacks import module_of
from hotlens.model.columns import add_up
from hotlens.model.facts import Facts, Samples
from hotlens.model.frames import FileOffset, Module
from hotlens.model.metrics import format_share
from hotlens.model.problems import Problem
from hotlens.model.recordings import Run

#: The share of samples without a caller from which it is worth saying so.
_MANY_BROKEN = 0.25


def describe_run(header: Header, journal: Journal, sampled: list[Event]) -> Run:
    run = Run(
        command=shlex.join(profiled_command(header.command)),
        cpu=header.cpu,
        threads=journal.thread_names(),
        is_monotonic=journal.is_timed and all(event.is_monotonic for event in sampled),
        jitdumps=journal.jitdumps,
    )
    if any(event.has_stack_copy for event in sampled):
        run.callers = "unwinding"
    elif all(event.follows_frame_pointers for event in sampled):
        has_register = any(map(header.has_link_register, sampled))
        run.callers = "link register" if has_register else "frame pointers"
        run.modules = _modules(header, journal)
    if header.moment:
        run.date = header.moment[0] / 1e9
    run.caveats = skid_caveats([event.name for event in sampled if event.has_skid])
    return run


def _modules(header: Header, journal: Journal) -> list[Module]:
    mappings = {c.mapping: None for _, c in journal.changes if isinstance(c, Map) and c.mapping}
    files = (m for m in mappings if not re.search(r"^\[|\.dump$", m.path))
    return list(dict.fromkeys(module_of(mapping, header) for mapping in files))


def skid_caveats(imprecise: list[str]) -> list[str]:
    names = ", ".join(dict.fromkeys(imprecise))
    caveat = f"Not a precise event ({names}): a sample can land a few instructions after its cause."
    return [caveat] if names else []


def replaced_binaries(header: Header) -> list[Problem]:
    cause = "was replaced during the run, and samples of its versions cannot be told apart"
    return [
        Problem(f"{path} {cause}", "record with --buildid-mmap", file=path)
        for path, ids in header.build_ids.items()
        if len(ids) > 1
    ]


def broken_chains(facts: Facts, event: Event, samples: Samples) -> list[Problem]:
    """Say so if many samples in a binary have no caller in any: frame pointers were missing."""
    if not event.follows_frame_pointers:
        return []
    in_file = np.array([isinstance(frame, FileOffset) for frame in facts.frames], bool)
    counts = np.append(0, np.cumsum(in_file[facts.stacks.items], dtype=np.int32))
    is_alone = np.diff(counts[facts.stacks.starts]) == 1
    n_broken = int(add_up(samples.stack, None, len(is_alone))[is_alone].sum())
    if n_broken < max(_MANY_BROKEN * len(samples.stack), 20):
        return []
    share = format_share(n_broken, len(samples.stack))
    cause = f"{share} of the call chains reach no caller, so totals are too low"
    remedy = "record with --call-graph dwarf, or build with -fno-omit-frame-pointer"
    return [Problem(cause, remedy, "note")]
