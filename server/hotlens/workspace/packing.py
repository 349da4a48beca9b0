"""Packs: one recording, or the sum of many, in a file that needs no binaries."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import BinaryIO

from msgspec import structs

from hotlens.analysis.merging import merge_facts, with_paths
from hotlens.children import cores, map_shares
from hotlens.formats.pack.codec import write_pack
from hotlens.index.discovery import Inventory
from hotlens.index.entries import describe
from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.origins import Origin
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.workspace.code import opened_codes
from hotlens.workspace.core import Setup, Workspace
from hotlens.workspace.dask import dask_client
from hotlens.workspace.lineage import Lineage, filtered
from hotlens.workspace.snapshots import show

_COMPRESSION_LEVEL = 12
#: How py-spy names a process, and pyinstrument a profile.
_QUOTED_COMMAND = re.compile(r'(?is)^(?:(process \d+):".*"|(CPU profile) for .*)')
#: In a process's title: all from the first option, assignment, path or address after its name.
_ARGUMENTS = re.compile(r"(?s) (?:--?\w|\S+=|\.{0,2}/\w|\w+://).*")


def pack(
    workspace: Workspace,
    recording: Recording,
    filter: Filter,
    out: BinaryIO,
    *,
    with_sources: bool,
    with_command: bool,
) -> None:
    selected = workspace.select(recording, filter)
    facts = _standing_alone(workspace, recording, selected.facts)
    facts = facts if with_command else _without_command(facts)
    if not with_sources:
        sources = {path: SourceVersion(md5=v.md5, size=v.size) for path, v in facts.sources.items()}
        facts = structs.replace(facts, sources=sources)
    header = describe(recording, facts)
    header.anchors = workspace.entry(recording).anchors
    header.origin = filtered(Lineage([recording]).origin(recording), filter, selected.notes)
    write_pack(out, header, facts, _COMPRESSION_LEVEL)


def merge(
    workspace: Workspace,
    recordings: Sequence[Recording],
    filter: Filter,
    out: BinaryIO,
    scheduler: str | None,
    *,
    with_command: bool,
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
    facts = merge_facts([facts for facts, _ in parts])
    facts = facts if with_command else _without_command(facts)
    header = describe(recordings[0], facts)
    origins = [origin for _, its in parts for origin in its]
    header.origin = Origin(
        parts=tuple(part for origin in origins for part in origin.parts),
        date=max(origin.date for origin in origins),
        is_fallback=all(origin.is_fallback for origin in origins),
        is_cut=any(origin.is_cut for origin in origins),
    )
    write_pack(out, header, facts, _COMPRESSION_LEVEL)
    return facts


def _standing_alone(workspace: Workspace, recording: Recording, facts: Facts) -> Facts:
    return structs.replace(facts, codes=opened_codes(workspace, recording.path, facts.codes))


def _without_command(facts: Facts) -> Facts:
    """Arguments may be secrets. Profilers also put them in the names of processes and threads."""
    command = facts.run.command

    @cache
    def clean(text: str) -> str:
        return _QUOTED_COMMAND.sub(r"\1\2", text)

    def clean_line(line: SourceLine) -> SourceLine:
        return structs.replace(line, function=clean(line.function))

    def clean_site(site: Site) -> Site:
        lines = tuple(map(clean_line, site.lines))
        return structs.replace(site, function=clean(site.function), lines=lines)

    def clean_name(name: str) -> str:
        name = name.replace(command, command.split()[0]) if command.strip() else name
        return _ARGUMENTS.sub("", clean(name))

    threads = {id: clean_name(name) for id, name in facts.run.threads.items()}
    facts = structs.replace(facts, run=structs.replace(facts.run, command="", threads=threads))
    if any(clean(site.name) != site.name for site in facts.sites):
        facts.sites = list(map(clean_site, facts.sites))
        facts.frames = [clean_site(f) if isinstance(f, Site) else f for f in facts.frames]
    return facts


def _merge_anew(
    setup: Setup, inventory: Inventory, filter: Filter, recordings: Sequence[Recording]
) -> tuple[Facts, list[Origin]]:
    workspace = Workspace(setup)
    workspace.scan(inventory)
    return _merge_share(workspace, filter, recordings)


def _merge_share(
    workspace: Workspace, filter: Filter, recordings: Sequence[Recording]
) -> tuple[Facts, list[Origin]]:
    parts, origins, lineage = [], [], Lineage(recordings)
    for recording in recordings:
        selected = workspace.select(recording, filter)
        name = workspace.relative(recording.path)
        if not selected.facts.samples or selected.facts.spans or selected.facts.is_code:
            raise HotlensError(f"{name}: only recordings of samples or counts can be added")
        facts = _standing_alone(workspace, recording, selected.facts)
        facts = with_paths(facts, selected.placement.files.mapped)
        facts.run = structs.replace(facts.run, date=recording.date)
        problems = [problem for problem in facts.problems if problem.severity == "partial"]
        problems += show(workspace, recording, filter).filter_problems if selected.notes else []
        facts.problems = [structs.replace(p, cause=f"{name}: {p.cause}") for p in problems]
        parts.append(merge_facts([facts]))  # This frees all but one row per stack.
        origins.append(filtered(lineage.origin(recording), filter, selected.notes))
    return merge_facts(parts), origins
