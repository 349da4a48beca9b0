"""Questions about code. The recordings are asked first, then their binaries, then any others."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain

from msgspec.structs import replace

from hotlens.analysis.code.changes import mark_changes
from hotlens.analysis.code.listing import list_code
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.cuda.nvdisasm import find_nvdisasm, with_sass
from hotlens.binary.mentions import may_mention
from hotlens.index.cache import file_signature
from hotlens.index.code import CodeSource, CompiledCode, RecordedCode, opened
from hotlens.index.line_index import with_lines
from hotlens.model.code import Code
from hotlens.model.frames import ElfAddress, FileOffset, KnownAddress
from hotlens.model.listings import GeneratedLines, Listing
from hotlens.model.problems import HotlensError
from hotlens.model.questions import (
    AboutCode,
    CodeAtLine,
    CodeByIndex,
    CodeInFile,
    CodeNamed,
    CompiledUnit,
    HottestCode,
    LinesWithCode,
    Summarise,
    WhyNoCode,
)
from hotlens.model.recordings import FoundBinary, Recording
from hotlens.source.matching import match_lines
from hotlens.source.text import read_source
from hotlens.workspace.builds import Build, builds, compiled_builds, last_word, why_no_code
from hotlens.workspace.core import Workspace


def at_line(workspace: Workspace, question: CodeAtLine) -> list[Listing]:
    file = question.file
    today = (read_source(file) or "") if question.text is None else question.text
    recordings = [r for r in question.recordings if file in workspace.entry(r).sources]

    def holding(
        source: CodeSource, is_file: Callable[[str], bool], lines: Collection[int]
    ) -> list[Code]:
        find = partial(source.at_lines, is_file, lines)
        if not isinstance(source, CompiledCode):
            return find()
        # An editor goes on to other lines. A header's code may be most of the binary.
        if question.text is None or ".h" in os.path.splitext(file)[1]:
            return source.remembered((file, frozenset(lines)), find)
        every = source.remembered(file, partial(source.in_files, is_file))
        return RecordedCode(every).at_lines(is_file, lines)

    def from_recording(source: CodeSource, selected: SelectedFacts) -> list[Code]:
        paths = selected.placement.files.paths_of(file)
        texts = {selected.facts.sources[path].text or "" for path in paths}
        lines = {
            n for text in texts for n in match_lines(text, today, file).backward(question.line)
        }
        return holding(source, paths.__contains__, lines) if lines else []

    def from_build(build: Build) -> list[Code]:
        text = build.text_of(file) or read_source(file) or ""
        lines = match_lines(text, today, file).backward(question.line)
        return holding(build.source, build.is_file(file), lines)

    def cost(listing: Listing) -> tuple[int, int]:
        lines = match_lines(listing.sources.get(file, ""), today, file).backward(question.line)
        own = [
            i
            for i in listing.instructions
            if any(o.file == file and o.line in lines for o in i.frames)
        ]
        return -sum(sum(instruction.values[:1]) for instruction in own), -len(own)

    def placed(tiers: Iterable[list[Build]]) -> list[Listing]:
        found = _from_builds(workspace, question, tiers, from_build)
        return sorted((listing for listing in found if cost(listing)[1]), key=cost)

    name = os.path.basename(file)
    found = placed([compiled_since(workspace, recordings, name)]) if recordings else []
    found = found or _from_recordings(workspace, question, recordings, from_recording, cost, name)
    if found or any(workspace.entry(r).sources[file].text == today for r in recordings):
        return found or placed([compiled_builds(workspace, name)])
    return placed(builds(workspace, name))


def named(workspace: Workspace, question: CodeNamed) -> list[Listing]:
    name, word, recordings = question.name, last_word(question.name), question.recordings

    def find(source: CodeSource, _: object = None) -> list[Code]:
        return source.named(name) or source.inlining(name)

    def size(listing: Listing) -> tuple[int, int]:
        costs = (sum(instruction.values[:1]) for instruction in listing.instructions)
        return -sum(costs), -len(listing.instructions)

    def built(tiers: Iterable[list[Build]]) -> list[Listing]:
        return _from_builds(workspace, question, tiers, lambda build: find(build.source))

    return (
        (built([compiled_since(workspace, recordings, word)]) if recordings else [])
        or _from_recordings(workspace, question, recordings, find, size, word)
        or built(builds(workspace, word))
    )


def compiled_unit(workspace: Workspace, question: CompiledUnit) -> list[Listing]:
    file = question.file
    tiers = ([build] for build in compiled_builds(workspace, os.path.basename(file)))
    return _from_builds(workspace, question, tiers, lambda build: build.codes_of(file))


def lines_with_code(workspace: Workspace, question: LinesWithCode) -> GeneratedLines:
    file = question.file
    for build in chain.from_iterable(builds(workspace, os.path.basename(file))):
        key = "lines with code", file_signature(build.found.path), file, file_signature(file)
        found = workspace.indexer.cache.get(key, GeneratedLines, partial(_lines_in, build, file))
        if found.instructions:
            return found
    return GeneratedLines()


def why_none(workspace: Workspace, question: WhyNoCode) -> list[str]:
    return why_no_code(workspace, question.file)


def _lines_in(build: Build, file: str) -> GeneratedLines:
    selected = build.select(build.codes_of(file))
    paths = selected.placement.files.paths_of(file)
    counts, functions = Counter[int](), defaultdict[int, Counter[int]](Counter)
    for code in selected.facts.codes:
        for origin, count in Counter(code.origins).items():
            stack = code.stacks[origin] if origin >= 0 else ()
            for line, head in {
                (x.line, x.function_line) for x in stack if x.file in paths and x.line
            }:
                counts[line] += count
                functions[head][line] += count
    largest = {head: lines.most_common(1)[0][0] for head, lines in functions.items() if head}
    text = next((selected.facts.sources[path].text for path in paths), None)
    return GeneratedLines(text or "", dict(counts), largest, build.notes)


def compiled_since(workspace: Workspace, recordings: Sequence[Recording], word: str) -> list[Build]:
    """Return the units that were compiled after an edit which the recordings do not have."""
    sources_of = cache(lambda recording: workspace.entry(recording).sources)
    return [
        build
        for build in compiled_builds(workspace, word)
        if build.compiled and all(build.date > recording.date for recording in recordings)
        if any(
            (version := sources_of(recording).get(file)) and version.text != text
            for file, text in build.compiled.texts.items()
            for recording in recordings
        )
    ]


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
    word: str,
) -> list[Listing]:
    for sources_of in (_recorded, unchanged_binaries):
        listings = []
        for recording in recordings:
            selected = workspace.select(recording, question.filter)
            sources = sources_of(workspace, recording, selected, word)
            codes = [code for source in sources for code in find(source, selected)]
            listings += sorted(
                _list(workspace, question, selected, recording.path, codes), key=rank
            )
        if listings:
            return _once_each(listings)
    return []


def _recorded(
    workspace: Workspace, recording: Recording, selected: SelectedFacts, _: str
) -> Iterator[CodeSource]:
    codes = [code for _, code in selected.facts.selected_codes()]
    yield RecordedCode(codes, partial(opened_codes, workspace, recording.path))


def unchanged_binaries(
    workspace: Workspace, recording: Recording, selected: SelectedFacts, word: str
) -> Iterator[CodeSource]:
    """Yield those of a recording's binaries that may hold a file's or function's name."""
    finder = workspace.indexer.environment.finder(recording.path)
    frames = (f.address if isinstance(f, KnownAddress) else f for f in selected.facts.frames)
    for module in dict.fromkeys(f.module for f in frames if isinstance(f, FileOffset | ElfAddress)):
        found = finder.find(module)[0]
        is_same = found and (found.is_verified or os.path.getmtime(found.path) <= recording.date)
        if found and is_same and may_mention(found.debug_path or found.path, word):
            yield opened(found)


def _from_builds(
    workspace: Workspace,
    question: AboutCode,
    tiers: Iterable[list[Build]],
    find: Callable[[Build], list[Code]],
) -> list[Listing]:
    """List the code of the first tier that has any."""
    for tier in tiers:
        if found := [x for b in tier for x in _of_build(workspace, question, b, find(b))]:
            return found
    return []


def _of_build(
    workspace: Workspace, question: AboutCode, build: Build, codes: list[Code]
) -> list[Listing]:
    if not codes:
        return []
    selected = build.select(codes)
    listings = _list(workspace, question, selected, "", selected.facts.codes)
    previous = build.compiled.previous if build.compiled else ""
    earlier = CompiledCode(FoundBinary(previous, previous, False)) if previous else None
    for listing, code in zip(listings, selected.facts.codes, strict=True):
        listing.notes += build.notes
        if build.compiled:
            listing.module = ""
            listing.labels = {"compiled from": workspace.relative(build.compiled.unit)}
        if earlier:
            same = [c for c in earlier.named(code.symbol or code.name) if c.symbol == code.symbol]
            before = (
                list_code(selected, replace(c, stacks=[], origins=[]), -1, question.syntax)
                for c in same
            )
            mark_changes(listing, next(before, None))
    return listings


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
    has_sass, whole = (
        any(code.kind == "gpu" for code in codes),
        opened_codes(workspace, recording, codes),
    )
    spelt, note = with_sass(whole, find_nvdisasm(workspace.root)) if has_sass else (whole, "")
    listings = []
    for code, with_text in zip(codes, spelt, strict=True):
        listing = list_code(selected, with_text, indexes.get(id(code), -1), question.syntax)
        listing.recording = recording
        listing.notes += [note] if note and not with_text.texts else []
        if not (code.data or code.offsets):
            listing.notes.append("The recording does not hold this code's bytes.")
        if with_text.lines_in:
            listing.notes.append("Its lines are not known: the recorded build is no longer there.")
        listings.append(listing)
    return listings


def opened_codes(workspace: Workspace, recording: str, codes: Sequence[Code]) -> list[Code]:
    """Return a recording's codes, each with its instructions' lines."""
    finder = cache(lambda: workspace.indexer.environment.finder(recording))
    return with_lines(codes, lambda module: finder().find(module)[0])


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
