"""Code with no recording: the workspace's programs, libraries and objects, and compiled units."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PureWindowsPath

from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.elf import read_identity
from hotlens.binary.mentions import may_mention
from hotlens.binary.names import short_name
from hotlens.index.cache import file_signature
from hotlens.index.code import CompiledCode, opened
from hotlens.index.compiled import Compiled, compiled_units
from hotlens.index.dates import modified
from hotlens.index.place import place
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import Module, SourceLine
from hotlens.model.placement import Files
from hotlens.model.recordings import FoundBinary, SourceVersion
from hotlens.source.text import read_source, read_source_bytes, split_lines
from hotlens.workspace.core import Workspace

REBUILD = "build it again, or run `hotlens compile {}`"


@dataclass
class Build:
    workspace: Workspace
    found: FoundBinary
    compiled: Compiled | None = None
    #: What the user should know of the code that was last selected.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def source(self) -> CompiledCode:
        return opened(self.found)

    @property
    def date(self) -> float:
        return self.compiled.date if self.compiled else modified(self.found.path)

    def is_file(self, file: str) -> Callable[[str], bool]:
        """Return a test of whether a path in the binary is that of a workspace file."""
        mapper, name = self.workspace.indexer.environment.mapper, os.path.basename(file)

        @cache
        def test(path: str) -> bool:
            is_namesake = PureWindowsPath(path).name == name
            return is_namesake and mapper.map([path], self.found.path, {}).files.get(path) == file

        return test

    def codes_of(self, file: str) -> list[Code]:
        return self.source.remembered(file, lambda: self.source.in_files(self.is_file(file)))

    def text_of(self, file: str) -> str | None:
        """Return the text that it was built from; None if that is lost.

        The cache keeps the text that a file had while it was still the older of the two.
        """
        if self.compiled and file in self.compiled.texts:
            return self.compiled.texts[file]
        cache, key = self.workspace.indexer.cache, ("built", file_signature(self.found.path), file)
        if modified(file) > self.date:
            return cache.find(key, str)
        return cache.get(key, str, lambda: read_source(file) or "")

    def older_than(self, file: str) -> str:
        name = self.workspace.relative(file)
        own = "the compiled unit" if self.compiled else self.workspace.relative(self.found.path)
        return f"{own} is older than {name}"

    def select(self, codes: list[Code]) -> SelectedFacts:
        """Place code. The lines of a source that has changed in unknown ways are withheld."""
        facts = Facts(codes=[code for code in codes if code.data])
        lines = facts.lines_by_file()
        mapping = self.workspace.indexer.environment.mapper.map(lines, self.found.path, {})
        withheld, self.notes = set(mapping.ambiguous), []
        for path, file in mapping.files.items():
            text, today = self.text_of(file), read_source(file) or ""
            if text is None and self.source.checksums().get(path) == _checksum(file):
                text = today
            if text != today:
                outcome = "its lines are followed to today's text"
                if text is None and _is_in_place(lines[path], today):
                    text, outcome = today, "edits within these functions may have moved their lines"
                elif text is None:
                    withheld.add(path)
                    outcome = "its lines have moved, and are not shown"
                remedy = REBUILD.format(self.workspace.relative(file))
                self.notes.append(f"{self.older_than(file)}: {outcome}; {remedy}")
            facts.sources[path] = SourceVersion(text=text)
        return SelectedFacts(facts, place(facts, Files(mapping.files, withheld)), facts)


def compiled_builds(workspace: Workspace, word: str) -> list[Build]:
    return [
        Build(workspace, FoundBinary(each.object, each.object, False), each)
        for each in compiled_units(workspace.root)
        if may_mention(each.object, word)
    ]


def builds(workspace: Workspace, word: str) -> Iterator[list[Build]]:
    """Yield the builds that may hold a file's or function's name, in the order to ask them.

    Units that were compiled since the last link come first, and objects after what is linked.
    """
    environment = workspace.indexer.environment
    linked: dict[str, Build] = {}
    named = workspace.setup.builds
    for path in sorted(named or environment.inventory.binaries, key=modified, reverse=True):
        identity = environment.identities.get(path, read_identity)
        if not (identity and identity.has_code) or (identity.build_id or path) in linked:
            continue
        found: FoundBinary | None = FoundBinary(path, path, False)
        if not identity.has_dwarf and identity.build_id:
            found = environment.finder(path).find(Module(path, identity.build_id))[0]
        if found and may_mention(found.debug_path or found.path, word):
            linked[identity.build_id or path] = Build(workspace, found)
    environment.identities.save()
    if named:
        objects = [path for path in named if not read_identity(path)]
        yield [*linked.values(), *_objects(workspace, objects, word)]
        return
    compiled = compiled_builds(workspace, word)
    latest = max((each.date for each in linked.values()), default=0)
    yield [each for each in compiled if each.date >= latest]
    yield list(linked.values())
    objects = sorted(environment.inventory.objects(workspace.root), key=modified, reverse=True)
    yield _objects(workspace, objects, word)
    yield [each for each in compiled if each.date < latest]


def why_no_code(workspace: Workspace, file: str) -> list[str]:
    """Say what keeps the workspace's builds from having a file's code."""
    name, environment = workspace.relative(file), workspace.indexer.environment
    holders = [build for tier in builds(workspace, os.path.basename(file)) for build in tier]
    holders = [build for build in holders if build.codes_of(file)]
    if stale := [each for each in holders if each.text_of(file) != read_source(file)]:
        return [f"{stale[0].older_than(file)}; {REBUILD.format(name)}"]
    if holders:
        return []
    stem, remedy = os.path.basename(file).partition(".")[0], f"run `hotlens compile {name}`"
    for path in workspace.setup.builds or environment.inventory.objects(workspace.root):
        if os.path.basename(path).partition(".")[0] == stem and _is_bitcode(path):
            return [f"{workspace.relative(path)} is LTO bitcode, with no machine code; {remedy}"]
    return [f"no binary or object here has debug lines for it; build with -g, or {remedy}"]


def _objects(workspace: Workspace, paths: list[str], word: str) -> list[Build]:
    return [Build(workspace, FoundBinary(p, p, False)) for p in paths if may_mention(p, word)]


def _is_bitcode(path: str) -> bool:
    head = read_source_bytes(path) or b""
    return head.startswith(b"BC\xc0\xde") or b"__gnu_lto_slim" in head


def _checksum(file: str) -> str:
    return hashlib.md5(read_source_bytes(file) or b"", usedforsecurity=False).hexdigest()


def _is_in_place(lines: set[SourceLine], text: str) -> bool:
    """Tell whether each function is still named on the line that defined it."""
    rows = split_lines(text)
    heads = {(line.function, line.function_line) for line in lines if line.function_line}
    return bool(heads) and all(
        re.search(rf"\b{re.escape(last_word(name))}\b", "".join(rows[line - 1 : line]))
        for name, line in heads
        if "operator" not in name
    )


def last_word(function: str) -> str:
    """Return the part of a function's name that its symbol and its source both spell."""
    found = re.match(r"~?(\w+)", short_name(function).rpartition("::")[2])
    return "" if not found or "operator" in function else found[1]
