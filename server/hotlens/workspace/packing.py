"""Packs: one recording, or the sum of many, in a file that needs no binaries."""

import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import BinaryIO

from msgspec import structs

from hotlens.analysis.merging import merge_facts, with_paths
from hotlens.formats.pack.codec import write_pack
from hotlens.index.indexer import describe
from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.workspace.core import Workspace

_COMPRESSION_LEVEL = 12


def pack(workspace: Workspace, recording: Recording, out: BinaryIO, *, with_sources: bool) -> None:
    facts = workspace.placed(recording, Filter()).facts
    if not with_sources:
        sources = {path: SourceVersion(md5=v.md5, size=v.size) for path, v in facts.sources.items()}
        facts = structs.replace(facts, sources=sources)
    header = describe(recording, facts)
    header.anchors = workspace.indexer.entry(recording).header.anchors
    write_pack(out, header, facts, _COMPRESSION_LEVEL)


def merge(
    workspace: Workspace, recordings: Sequence[Recording], out: BinaryIO, scheduler: str | None
) -> Facts:
    """Add recordings up: on every core, or on a Dask cluster that sees the same files."""
    kinds = {recording.kind for recording in recordings}
    if len(kinds) > 1:
        raise HotlensError(
            f"recordings of different kinds cannot be added: {', '.join(sorted(kinds))}"
        )
    with _executor(scheduler, len(recordings)) as (executor, workers):
        # Several shares a worker even out the load; each share scans the workspace once.
        shares = min(len(recordings), workers * 4)
        read = functools.partial(_merge_share, workspace.twin())
        try:
            parts = list(executor.map(read, [recordings[i::shares] for i in range(shares)]))
        except BrokenExecutor:
            raise HotlensError("a worker was killed, perhaps for lack of memory") from None
    facts = merge_facts(parts)
    write_pack(out, describe(recordings[0], facts), facts, _COMPRESSION_LEVEL)
    return facts


def _merge_share(workspace: Workspace, recordings: Sequence[Recording]) -> Facts:
    parts = []
    for recording in recordings:
        placed = workspace.placed(recording, Filter())
        name = workspace.relative(recording.path)
        if not placed.facts.samples or placed.facts.spans or placed.facts.is_code:
            raise HotlensError(f"{name}: only recordings of samples or counts can be added")
        facts = with_paths(placed.facts, placed.files)
        facts.run = structs.replace(facts.run, date=recording.date)
        facts.problems = [
            structs.replace(p, cause=f"{name}: {p.cause}")
            for p in facts.problems
            if p.severity == "partial"
        ]
        parts.append(merge_facts([facts]))  # This frees all but one row per stack.
    return merge_facts(parts)


@contextmanager
def _executor(scheduler: str | None, jobs: int) -> Iterator[tuple[Executor, int]]:
    if scheduler is None:
        workers = min(jobs, os.cpu_count() or 1)
        with ProcessPoolExecutor(workers, get_context("spawn")) as executor:
            yield executor, workers
    else:
        from hotlens.workspace.dask import dask_client

        with dask_client(scheduler) as client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
