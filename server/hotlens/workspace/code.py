"""Questions about generated code, and the flame graph: those that need a recording's facts."""

import os
from collections.abc import Callable, Iterable, Sequence

from hotlens.analysis.code.listing import list_code
from hotlens.analysis.costs import costs_of, is_kernel_named
from hotlens.analysis.lines.details import instruction_costs
from hotlens.analysis.lines.flame import flames
from hotlens.analysis.placed import Place, Placed
from hotlens.binary import names
from hotlens.binary.cuda.nvdisasm import find_nvdisasm, with_sass
from hotlens.index.native import codes_at_line, codes_in_binary
from hotlens.model.answers import Filter, ShownRecording, Snapshot
from hotlens.model.code import Code
from hotlens.model.flames import FlameGraph
from hotlens.model.frames import ElfAddress, FileOffset, KnownAddress
from hotlens.model.listings import Listing, Syntax
from hotlens.model.metrics import Metric
from hotlens.model.recordings import FoundBinary, Recording
from hotlens.source.text import split_lines
from hotlens.workspace.core import Workspace
from hotlens.workspace.edits import line_map


def listings_at(
    workspace: Workspace,
    snapshot: Snapshot,
    file: str,
    line: int,
    syntax: Syntax = "intel",
    text: str | None = None,
    limit: int | None = None,
) -> list[Listing]:
    """List the copies of one of today's lines, hottest first; ``text`` is an editor's buffer."""
    listings: list[Listing] = []
    for search_binaries in (False, True):
        for shown in snapshot.shown:
            places = {Place(file, n) for n in line_map(shown, file, text).backward(line)}
            if file in shown.sources and places:
                placed = workspace.placed(shown.recording, snapshot.selection.filter)
                if search_binaries:
                    codes = _unsampled_at(workspace, shown.recording, placed, places)
                    listings += _list(
                        workspace, placed, shown.recording, [(-1, c) for c in codes], syntax
                    )
                else:
                    indexes = _copies(placed, places)[:limit]
                    found = [(index, placed.facts.codes[index]) for index in indexes]
                    listings += _list(workspace, placed, shown.recording, found, syntax)
        if listings:
            break
    return _once_each(listings)[:limit]


def listings_named(
    workspace: Workspace, snapshot: Snapshot, name: str, syntax: Syntax = "intel"
) -> list[Listing]:
    """List the functions and kernels that a symbol or a demangled name stands for."""

    def is_named(code: Code) -> bool:
        is_kernel = code.kind != "function" and is_kernel_named(code, name)
        return is_kernel or names.matches(name, code.name, code.symbol)

    if listings := _listings_where(workspace, snapshot, is_named, syntax):
        return listings
    for shown in snapshot.shown:
        placed = workspace.placed(shown.recording, snapshot.selection.filter)
        for found in _binaries(workspace, shown.recording, placed):
            codes = [(-1, code) for code in codes_in_binary(found, name=name)]
            listings += _list(workspace, placed, shown.recording, codes, syntax)
    return sorted(_once_each(listings), key=lambda listing: -len(listing.instructions))


def listings_of(
    workspace: Workspace, snapshot: Snapshot, recording: Recording, path: str, syntax: Syntax
) -> list[Listing]:
    """List the code in one of a recording's files, with the shown profiles' samples."""
    placed = workspace.placed(recording, Filter())
    codes = list(enumerate(placed.facts.codes))
    name = os.path.basename(path)
    codes = [(i, code) for i, code in codes if os.path.basename(code.module) == name] or codes
    identities = {(code.name, code.data) for _, code in codes}
    sampled = _listings_where(workspace, snapshot, lambda c: (c.name, c.data) in identities, syntax)
    own = _list(workspace, placed, recording, codes, syntax)
    better = {listing.name: listing for listing in reversed(sampled) if listing.metrics}
    return [
        other if (other := better.get(mine.name)) and _traced(other) >= _traced(mine) else mine
        for mine in own
    ]


def hottest_listings(workspace: Workspace, snapshot: Snapshot, count: int) -> list[Listing]:
    """List each recording's hottest functions and kernels, hottest first."""
    ranks: dict[str, int] = {}
    for shown in snapshot.shown:
        functions = [f for f in shown.summary.functions if f.instructions and any(f.self)]
        for function in functions[:count]:
            ranks.setdefault(function.name, len(ranks))
    listings = _listings_where(workspace, snapshot, lambda code: code.name in ranks, "intel")
    return sorted(listings, key=lambda listing: ranks[listing.name])


def listing_by_index(
    workspace: Workspace, recording: Recording, filter: Filter, index: int, syntax: Syntax = "intel"
) -> Listing:
    """List the code that a ``Copy`` names."""
    placed = workspace.placed(recording, filter)
    return _list(workspace, placed, recording, [(index, placed.facts.codes[index])], syntax)[0]


def flame_graph(
    workspace: Workspace, shown: ShownRecording, filter: Filter, metric: Metric
) -> FlameGraph:
    column = shown.summary.metrics.index(metric)

    def analyse(placed: Placed) -> FlameGraph:
        whole = shown.summary.accounting[column].whole
        boxes = flames(placed, costs_of(placed), column)
        return FlameGraph(shown.recording.path, metric, whole, boxes)

    question = ("flames", metric, shown.recording.path)
    return workspace.ask(shown.recording, filter, question, FlameGraph, analyse)


def _copies(placed: Placed, places: set[Place]) -> list[int]:
    """Return the codes that hold instructions of some lines, hottest first."""
    sampled = instruction_costs(placed, costs_of(placed))
    ranked = []
    for index, code in enumerate(placed.facts.codes):
        origins = {o for o, its in enumerate(placed.code_places[index]) if places.intersection(its)}
        if origins and is_kernel_named(code, placed.filter.kernel or "*"):
            offsets = [at for at, o in zip(code.offsets, code.origins, strict=True) if o in origins]
            its = sampled.get(index, {})
            cost = sum(int(its[offset][0]) for offset in offsets if offset in its)
            ranked.append((-cost, -len(offsets), index))
    return [index for _, _, index in sorted(ranked)]


def _listings_where(
    workspace: Workspace, snapshot: Snapshot, is_wanted: Callable[[Code], bool], syntax: Syntax
) -> list[Listing]:
    listings = []
    for shown in snapshot.shown:
        placed = workspace.placed(shown.recording, snapshot.selection.filter)
        codes = [(i, code) for i, code in enumerate(placed.facts.codes) if is_wanted(code)]
        listings += _list(workspace, placed, shown.recording, codes, syntax)
    return _once_each(listings)


def _list(
    workspace: Workspace,
    placed: Placed,
    recording: Recording,
    codes: Sequence[tuple[int, Code]],
    syntax: Syntax,
) -> list[Listing]:
    if not codes:
        return []
    costs = costs_of(placed)
    sampled = instruction_costs(placed, costs)
    rows = {
        file: split_lines(version.text or "")
        for path, file in placed.files.items()
        if (version := placed.facts.sources.get(path))
    }
    spelt, note = [code for _, code in codes], ""
    if any(code.kind == "gpu" for code in spelt):
        spelt, note = with_sass(spelt, find_nvdisasm(workspace.root))
    listings = []
    for (index, _), code in zip(codes, spelt, strict=True):
        listings.append(listing := list_code(placed, costs, code, sampled.get(index, {}), syntax))
        listing.recording = recording.path
        listing.notes += [note] if note and not code.texts else []
        for origin in {o for instruction in listing.instructions for o in instruction.frames}:
            text = "".join(rows.get(origin.file, [])[origin.line - 1 : origin.line])
            listing.source_lines.setdefault(origin.file, {})[origin.line] = text
    return listings


def _once_each(listings: Iterable[Listing]) -> list[Listing]:
    """Drop a dump's own listing of a kernel that a profile has listed with its samples."""
    kept: list[Listing] = []
    sampled: set[tuple[str, str]] = set()
    for listing in listings:
        key = (listing.name, listing.kind)
        if listing.metrics or key not in sampled:
            kept.append(listing)
        if listing.metrics and listing.instructions:
            sampled.add(key)
    return [listing for listing in kept if listing.instructions] or kept


def _traced(listing: Listing) -> int:
    return sum(bool(instruction.frames) for instruction in listing.instructions)


def _binaries(workspace: Workspace, recording: Recording, placed: Placed) -> list[FoundBinary]:
    """Return the recording's binaries that are still as they were, for unsampled functions."""
    finder = workspace.indexer.environment.finder(recording)
    frames = (f.address if isinstance(f, KnownAddress) else f for f in placed.facts.frames)
    modules = dict.fromkeys(f.module for f in frames if isinstance(f, FileOffset | ElfAddress))
    return [
        found
        for module in modules
        if (found := finder.find(module)[0])
        and (found.is_verified or os.path.getmtime(found.path) <= recording.date)
    ]


def _unsampled_at(
    workspace: Workspace, recording: Recording, placed: Placed, places: set[Place]
) -> list[Code]:
    codes = []
    for place in places:
        paths = {path for path, file in placed.files.items() if file == place.file}
        for found in _binaries(workspace, recording, placed):
            codes += codes_at_line(found, paths.__contains__, place.line)
    return codes
