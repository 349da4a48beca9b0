"""Packs: one recording, or the sum of many, in a file that needs no binaries."""

from collections.abc import Sequence
from functools import partial
from typing import BinaryIO

from msgspec import structs

from hotlens.analysis.merging import merge_facts, with_paths
from hotlens.children import cores, map_shares
from hotlens.formats.pack.codec import write_pack
from hotlens.index.discovery import Inventory
from hotlens.index.entries import describe
from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.workspace.core import Setup, Workspace
from hotlens.workspace.dask import dask_client
from hotlens.workspace.snapshots import show

_COMPRESSION_LEVEL = 12


def pack(
    workspace: Workspace, recording: Recording, filter: Filter, out: BinaryIO, *, with_sources: bool
) -> None:
    facts = workspace.select(recording, filter).facts
    if not with_sources:
        sources = {path: SourceVersion(md5=v.md5, size=v.size) for path, v in facts.sources.items()}
        facts = structs.replace(facts, sources=sources)
    header = describe(recording, facts)
    header.anchors = workspace.entry(recording).anchors
    write_pack(out, header, facts, _COMPRESSION_LEVEL)


def merge(
    workspace: Workspace,
    recordings: Sequence[Recording],
    filter: Filter,
    out: BinaryIO,
    scheduler: str | None,
) -> Facts:
    """Add recordings up: on every core, or on a Dask cluster that sees the same files."""
    kinds = {recording.kind for recording in recordings}
    if len(kinds) > 1:
        raise HotlensError(
            f"recordings of different kinds cannot be added: {', '.join(sorted(kinds))}"
        )
    elsewhere = partial(
        _merge_anew, workspace.setup, workspace.indexer.environment.inventory, filter
    )

    def shares(count: int) -> list[Sequence[Recording]]:
        return [recordings[at::count] for at in range(min(count, len(recordings)))]

    if scheduler:
        with dask_client(scheduler) as client:
            n_threads = max(sum(client.nthreads().values()), 1)
            parts = list(client.get_executor(pure=False).map(elsewhere, shares(4 * n_threads)))
    else:
        parts = map_shares(partial(_merge_share, workspace, filter), elsewhere, shares(cores()))
    facts = merge_facts(parts)
    write_pack(out, describe(recordings[0], facts), facts, _COMPRESSION_LEVEL)
    return facts


def _merge_anew(
    setup: Setup, inventory: Inventory, filter: Filter, recordings: Sequence[Recording]
) -> Facts:
    workspace = Workspace(setup)
    workspace.scan(inventory)
    return _merge_share(workspace, filter, recordings)


def _merge_share(workspace: Workspace, filter: Filter, recordings: Sequence[Recording]) -> Facts:
    parts = []
    for recording in recordings:
        selected = workspace.select(recording, filter)
        name = workspace.relative(recording.path)
        if not selected.facts.samples or selected.facts.spans or selected.facts.is_code:
            raise HotlensError(f"{name}: only recordings of samples or counts can be added")
        facts = with_paths(selected.facts, selected.placement.files.mapped)
        facts.run = structs.replace(facts.run, date=recording.date)
        problems = [problem for problem in facts.problems if problem.severity == "partial"]
        problems += show(workspace, recording, filter).filter_problems if selected.notes else []
        facts.problems = [structs.replace(p, cause=f"{name}: {p.cause}") for p in problems]
        parts.append(merge_facts([facts]))  # This frees all but one row per stack.
    return merge_facts(parts)
