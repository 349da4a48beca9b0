"""Questions about code. The recordings are asked first, then their binaries, then any others."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import PureWindowsPath

from hotlens.analysis.code.listing import list_code
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.cuda.nvdisasm import find_nvdisasm, with_sass
from hotlens.index.code import CodeSource, CompiledCode, RecordedCode
from hotlens.index.place import place
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, KnownAddress
from hotlens.model.listings import Listing
from hotlens.model.placement import Files
from hotlens.model.problems import HotlensError
from hotlens.model.questions import (
    AboutCode,
    CodeAtLine,
    CodeByIndex,
    CodeInFile,
    CodeNamed,
    HottestCode,
    Summarise,
)
from hotlens.model.recordings import FoundBinary, Recording, SourceVersion
from hotlens.source.matching import match_lines
from hotlens.source.text import read_source
from hotlens.workspace.core import Workspace


def at_line(workspace: Workspace, question: CodeAtLine) -> list[Listing]:
    file = question.file
    today = (read_source(file) or "") if question.text is None else question.text
    recordings = [r for r in question.recordings if file in workspace.entry(r).sources]

    def from_recording(source: CodeSource, selected: SelectedFacts) -> list[Code]:
        files = selected.placement.files
        paths = {path for path, to in files.mapped.items() if to == file} - files.withheld
        texts = {selected.facts.sources[path].text or "" for path in paths}
        lines = {n for text in texts for n in match_lines(text, today).backward(question.line)}
        return source.at_lines(paths.__contains__, lines) if lines else []

    def from_binary(source: CodeSource, binary: str) -> list[Code]:
        @cache
        def is_file(path: str) -> bool:
            is_namesake = PureWindowsPath(path).name == os.path.basename(file)
            return is_namesake and _files(workspace, binary, [path]).mapped.get(path) == file

        lines = match_lines(read_source(file) or "", today).backward(question.line)
        return [] if _is_newer(file, binary) else source.at_lines(is_file, lines)

    def cost(listing: Listing) -> tuple[int, int]:
        lines = match_lines(listing.sources.get(file, ""), today).backward(question.line)
        own = [
            i
            for i in listing.instructions
            if any(o.file == file and o.line in lines for o in i.frames)
        ]
        return -sum(sum(instruction.values[:1]) for instruction in own), -len(own)

    found = _from_recordings(workspace, question, recordings, from_recording, cost)
    return found if recordings else _from_binaries(workspace, question, from_binary)


def named(workspace: Workspace, question: CodeNamed) -> list[Listing]:
    def find(source: CodeSource, _: object) -> list[Code]:
        return source.named(question.name)

    def size(listing: Listing) -> tuple[int, int]:
        costs = (sum(instruction.values[:1]) for instruction in listing.instructions)
        return -sum(costs), -len(listing.instructions)

    found = _from_recordings(workspace, question, question.recordings, find, size)
    return found or _from_binaries(workspace, question, find)


def in_file(workspace: Workspace, question: CodeInFile) -> list[Listing]:
    selected, name = (
        workspace.select(question.holder, question.filter),
        os.path.basename(question.path),
    )
    codes = [code for _, code in selected.facts.selected_codes()]
    codes = [code for code in codes if os.path.basename(code.module) == name] or codes
    identities = {(code.name, code.data) for code in codes}
    sampled = _where(workspace, question, lambda code: (code.name, code.data) in identities)
    better = {listing.name: listing for listing in reversed(sampled) if listing.metrics}
    return [
        other if (other := better.get(own.name)) and _traced(other) >= _traced(own) else own
        for own in _list(workspace, question, selected, question.holder.path, codes)
    ]


def by_index(workspace: Workspace, question: CodeByIndex) -> list[Listing]:
    recording = question.recordings[0]
    if recording not in workspace.recordings():
        raise HotlensError(f"{workspace.relative(recording.path)} has just changed; try again")
    selected = workspace.select(recording, question.filter)
    return _list(
        workspace, question, selected, recording.path, [selected.facts.codes[question.index]]
    )


def hottest(workspace: Workspace, question: HottestCode) -> list[Listing]:
    ranks: dict[str, int] = {}
    for recording in question.recordings:
        functions = workspace.answer(Summarise(recording, question.filter)).functions
        for function in [f for f in functions if f.instructions and any(f.self)][: question.count]:
            ranks.setdefault(function.name, len(ranks))
    listings = _where(workspace, question, lambda code: code.name in ranks)
    return sorted(listings, key=lambda listing: ranks[listing.name])


def _from_recordings(
    workspace: Workspace,
    question: AboutCode,
    recordings: Sequence[Recording],
    find: Callable[[CodeSource, SelectedFacts], list[Code]],
    rank: Callable[[Listing], tuple[int, int]],
) -> list[Listing]:
    for sources_of in (_recorded, _unchanged_binaries):
        listings = []
        for recording in recordings:
            selected = workspace.select(recording, question.filter)
            codes = [
                c for s in sources_of(workspace, recording, selected) for c in find(s, selected)
            ]
            listings += sorted(
                _list(workspace, question, selected, recording.path, codes), key=rank
            )
        if listings:
            return _once_each(listings)
    return []


def _recorded(_: Workspace, __: Recording, selected: SelectedFacts) -> Iterator[CodeSource]:
    yield RecordedCode([code for _, code in selected.facts.selected_codes()])


def _unchanged_binaries(
    workspace: Workspace, recording: Recording, selected: SelectedFacts
) -> Iterator[CodeSource]:
    finder = workspace.indexer.environment.finder(recording.path)
    frames = (f.address if isinstance(f, KnownAddress) else f for f in selected.facts.frames)
    for module in dict.fromkeys(f.module for f in frames if isinstance(f, FileOffset | ElfAddress)):
        found = finder.find(module)[0]
        if found and (found.is_verified or os.path.getmtime(found.path) <= recording.date):
            yield CompiledCode(found)


def _from_binaries(
    workspace: Workspace, question: AboutCode, find: Callable[[CodeSource, str], list[Code]]
) -> list[Listing]:
    """Ask the workspace's programs and libraries or, if they have nothing, its object files."""
    inventory, listings = workspace.indexer.environment.inventory, list[Listing]()
    for binaries in (inventory.binaries, inventory.objects(workspace.root)):
        for binary in () if listings else binaries:
            codes = find(CompiledCode(FoundBinary(binary, binary, False)), binary)
            facts = Facts(codes=[code for code in codes if code.data])
            files = _files(workspace, binary, facts.lines_by_file())
            facts.sources = {p: SourceVersion(text=read_source(f)) for p, f in files.mapped.items()}
            selected = SelectedFacts(facts, place(facts, files), facts)
            listings += _list(workspace, question, selected, "", facts.codes)
    return listings


def _files(workspace: Workspace, binary: str, paths: Iterable[str]) -> Files:
    """A binary comes with no snapshot, so the lines of a source that is newer are withheld."""
    mapping = workspace.indexer.environment.mapper.map({path: [] for path in paths}, binary, {})
    newer = {path for path, file in mapping.files.items() if _is_newer(file, binary)}
    return Files(mapping.files, newer | mapping.ambiguous.keys())


def _is_newer(file: str, binary: str) -> bool:
    return os.path.getmtime(file) > os.path.getmtime(binary)


def _where(
    workspace: Workspace, question: AboutCode, is_wanted: Callable[[Code], bool]
) -> list[Listing]:
    listings = []
    for recording in question.recordings:
        selected = workspace.select(recording, question.filter)
        codes = list(filter(is_wanted, selected.facts.codes))
        listings += _list(workspace, question, selected, recording.path, codes)
    return _once_each(listings)


def _list(
    workspace: Workspace,
    question: AboutCode,
    selected: SelectedFacts,
    recording: str,
    codes: list[Code],
) -> list[Listing]:
    indexes = {id(code): index for index, code in enumerate(selected.facts.codes)}
    has_sass = any(code.kind == "gpu" for code in codes)
    spelt, note = with_sass(codes, find_nvdisasm(workspace.root)) if has_sass else (codes, "")
    listings = []
    for code, with_text in zip(codes, spelt, strict=True):
        listing = list_code(selected, with_text, indexes.get(id(code), -1), question.syntax)
        listing.recording = recording
        listing.notes += [note] if note and not with_text.texts else []
        if not (code.data or code.offsets):
            listing.notes.append("The recording does not hold this code's bytes.")
        listings.append(listing)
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
