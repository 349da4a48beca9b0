"""What a reader gets when it asks the workspace for a file, and the record of what it asked."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from hotlens.binary.elf import Identity, read_identity
from hotlens.formats.pack import Requests
from hotlens.index.binaries import BinaryFinder
from hotlens.index.cache import FileMemo, digest
from hotlens.index.discovery import Inventory
from hotlens.index.paths import PathMapper
from hotlens.index.patterns import matches_any
from hotlens.index.settings import Settings
from hotlens.model.frames import Module
from hotlens.model.paths import common_start
from hotlens.model.problems import Problem
from hotlens.model.readers import Build, Edit
from hotlens.model.recordings import FoundBinary, Recording
from hotlens.source.text import C_SUFFIXES, read_source

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: The names in ``Requests.listings`` that are no formats.
_BINARIES, _SOURCES, PATH_MAP = "binaries", "sources", "path_map"

Progress = Callable[[str, float | None], None]


@dataclass
class Environment:
    """A workspace as one scan found it."""

    root: Path
    settings: Settings
    inventory: Inventory
    sysroot: Path | None
    debuginfod: bool
    progress: Progress
    identities: FileMemo[Identity | None]
    #: What went wrong with debuginfod since the scan.
    fetch_failures: set[Problem] = field(default_factory=set)

    @cached_property
    def mapper(self) -> PathMapper:
        return PathMapper(self.root, self.inventory, self.settings)

    def finder(self, recording: str) -> BinaryFinder:
        binaries, path_map = self.inventory.binaries, self.settings.path_map
        identify = partial(self.identities.get, find_out=read_identity)
        return BinaryFinder(
            self.root,
            binaries,
            recording,
            self.sysroot,
            path_map,
            self.debuginfod,
            identify,
            self.fetch_failures,
        )


@dataclass
class RecordingLookup:
    """``Lookup`` for one stage of one recording."""

    environment: Environment
    recording: Recording
    facts_of: "Callable[[Recording], Facts]"
    requests: Requests
    problems: list[Problem] = field(default_factory=list)
    #: The paths of which the reader was given an earlier text.
    edited: set[str] = field(default_factory=set)
    _files: dict[str, str | None] = field(default_factory=dict)
    _found: dict[Module, FoundBinary | None] = field(default_factory=dict)
    _texts: dict[str, str | None] = field(default_factory=dict)
    _source_names: set[str] = field(default_factory=set)

    def could_improve_on(self, earlier: Requests) -> bool:
        """Tell whether any request of an earlier reading now has another answer."""
        if earlier.revision < self.requests.revision:
            return True
        if earlier.absent_names and self.environment.inventory.files_named(earlier.absent_names):
            return True
        for module, had_code in earlier.modules:
            found, _ = self._finder.find(module)
            if found and (found.debug_path or not had_code):
                return True
        return any(
            old != (self._sources_digest(earlier) if name == _SOURCES else self._digest(name))
            for name, old in earlier.listings.items()
        )

    def finished_requests(self) -> Requests:
        if self._source_names:
            self.requests.source_names = sorted(self._source_names)
            self.requests.listings[_SOURCES] = self._sources_digest(self.requests)
            self.requests.listings[PATH_MAP] = self._digest(PATH_MAP)
            self.requests.is_guess = True
        return self.requests

    def binary(self, module: Module) -> FoundBinary | None:
        if module not in self._found:
            found, problem = self._finder.find(module)
            self._found[module] = found
            if problem:
                self.problems.append(problem)
            if not found or not found.debug_path:
                self.requests.modules.append((module, bool(found)))
            if found and Path(found.path).is_relative_to(self.environment.root):
                self.requests.own_modules.append(module)
                self.requests.is_guess |= not found.is_verified
        return self._found[module]

    def binaries(self) -> Sequence[str]:
        self.requests.listings[_BINARIES] = self._digest(_BINARIES)
        self.requests.is_guess = True
        return self.environment.inventory.binaries

    def recordings(self, format: str) -> Sequence[Recording]:
        self.requests.listings[format] = self._digest(format)
        found = self._recordings(format)
        self.requests.is_guess |= bool(found)
        return found

    def facts(self, recording: Recording) -> "Facts":
        # It may lack a binary that turns up later.
        self.binaries()
        return self.facts_of(recording)

    def source_text(self, recorded_path: str) -> str | None:
        if recorded_path not in self._texts:
            file = self._file(recorded_path)
            self._texts[recorded_path] = read_source(file) if file else None
        return self._texts[recorded_path]

    def source_files(self) -> Sequence[str]:
        self._source_names.add("*")
        environment = self.environment
        return [
            str(environment.root / folder / name)
            for folder, names in environment.inventory.folders.items()
            for name in names
            if not matches_any(folder + name, environment.settings.libraries)
        ]

    def edits(self, paths: Mapping[str, Build | None]) -> Mapping[str, Edit]:
        from hotlens.index.edits import find_edits

        files = {path: self._file(path) if build else path for path, build in paths.items()}
        builds = {file: paths[path] for path, file in files.items() if file}
        edits = find_edits(self.recording, builds) if builds else {}
        found = {path: edits[file] for path, file in files.items() if file in edits}
        self.edited.update(path for path, edit in found.items() if edit.earlier is not None)
        return found

    def has_namesakes(self, recorded_paths: Iterable[str]) -> bool:
        names = {PureWindowsPath(path).name for path in recorded_paths}
        if self.environment.inventory.files_named(names):
            return True
        self.requests.absent_names = sorted(names.union(self.requests.absent_names))
        return False

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.environment.progress(f"{os.path.basename(self.recording.path)}: {message}", fraction)

    @cached_property
    def _finder(self) -> BinaryFinder:
        return self.environment.finder(self.recording.path)

    def _file(self, recorded_path: str) -> str | None:
        if recorded_path not in self._files:
            self._source_names.add(PureWindowsPath(recorded_path).name)  # It takes both slashes.
            mapping = self.environment.mapper.map([recorded_path], self.recording.path, {})
            self._files[recorded_path] = mapping.files.get(recorded_path)
        return self._files[recorded_path]

    def _recordings(self, format: str) -> list[Recording]:
        own = Path(self.recording.path).parts
        return sorted(
            (r for r in self.environment.inventory.recordings if r.format == format),
            key=lambda r: -common_start(own, Path(r.path).parts),
        )

    def _sources_digest(self, requests: Requests) -> str:
        inventory, names = self.environment.inventory, set(requests.source_names)
        if "*" in names:
            names.update(
                n for ns in inventory.folders.values() for n in ns if n.endswith(C_SUFFIXES)
            )
        paths = sorted(path for found in inventory.files_named(names).values() for path in found)
        return digest(paths, self.environment.settings)

    def _digest(self, name: str) -> str:
        if name == PATH_MAP:
            return digest(self.environment.settings.path_map)
        if name == _BINARIES:
            files = self.environment.inventory.binaries
        else:
            files = [file for recording in self._recordings(name) for file in recording.files]
        return digest(sorted((os.path.basename(file), _size(file)) for file in files))


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
