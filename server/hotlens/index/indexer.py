"""From a recording on disk to its entry in the store: read once, and again only to do better."""

import os
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hotlens.formats._input import open_bytes
from hotlens.formats.pack import Header, Requests, read_header
from hotlens.index.cache import Cache, digest, file_signature
from hotlens.index.lookup import Environment, RecordingLookup
from hotlens.index.paths import PathMapping
from hotlens.index.store import Store, content_key
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.source.text import read_source

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: Enough function names to recognise a source file by.
_FUNCTIONS_PER_FILE = 8
_LOADED_RECORDINGS = 4


@dataclass
class Entry:
    """A recording that has been read. Its facts are loaded only if an answer is not cached."""

    recording: Recording
    key: str
    header: Header
    mapping: PathMapping


class Indexer:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.cache = Cache()
        self.store = Store()
        self._loaded: dict[str, tuple[Header, Facts]] = {}
        self._being_read: set[str] = set()

    def entry(self, recording: Recording) -> Entry:
        """Bring a recording's entry up to date. Raises ``HotlensError`` if it cannot be read."""
        signature = _signature(recording)
        key = self.cache.get(("key", signature), str, lambda: self._identify(recording))
        header = self.store.header(key) or (self._loaded[key][0] if key in self._loaded else None)
        lookup = self._surroundings(recording)
        if header is None or lookup.could_improve_on(header.requests):
            header, facts = self._read(recording, key, lookup)
            if _signature(recording) != signature:
                raise HotlensError("it changed while it was read; wait for the recorder to finish")
            return self._save(self._mapped(recording, key, header), facts)
        entry = self._mapped(recording, key, header)
        return self._save(entry, self.facts(entry)) if _lacking_snapshots(entry) else entry

    def facts(self, entry: Entry) -> "Facts":
        """Return an entry's facts, which callers must not change."""
        loaded = self._load(entry.key, entry.header.token)
        if loaded is None:  # The entry is damaged, or was cleared a moment ago.
            lookup = self._surroundings(entry.recording)
            header, facts = self._read(entry.recording, entry.key, lookup)
            self._save(self._mapped(entry.recording, entry.key, header), facts)
            return facts
        return loaded[1]

    def _identify(self, recording: Recording) -> str:
        key = content_key(recording)
        self.store.note_place(key, recording)
        return key

    def _surroundings(self, recording: Recording) -> RecordingLookup:
        return RecordingLookup(
            self.environment, recording, lambda other: self.facts(self.entry(other))
        )

    def _mapped(self, recording: Recording, key: str, header: Header) -> Entry:
        mapping = self.environment.mapper.map(header.source_files, recording.path, header.anchors)
        return Entry(recording, key, header, mapping)

    def _load(self, key: str, token: str | None = None) -> "tuple[Header, Facts] | None":
        loaded = self._loaded.get(key)
        if loaded is None or token not in (None, loaded[0].token):
            loaded = self.store.load(key)
        if loaded:
            self._keep(key, *loaded)
        return loaded

    def _keep(self, key: str, header: Header, facts: "Facts") -> None:
        self._loaded.pop(key, None)
        self._loaded[key] = header, facts
        if len(self._loaded) > _LOADED_RECORDINGS:
            del self._loaded[next(iter(self._loaded))]

    def _read(
        self, recording: Recording, key: str, lookup: RecordingLookup
    ) -> "tuple[Header, Facts]":
        from hotlens.index.locate import read_and_locate

        if key in self._being_read:
            raise HotlensError("it depends on itself")
        old_header, old = self._load(key) or (None, None)
        self._being_read.add(key)
        try:
            facts = read_and_locate(recording, lookup, old)
        finally:
            self._being_read.discard(key)
        facts.problems = list(dict.fromkeys([*facts.problems, *lookup.problems]))
        anchors = lookup.anchors
        if recording.format == "pack":
            with open_bytes(recording.path, []) as file:
                anchors = read_header(file).anchors
        requests = lookup.finished_requests()
        if old and old_header:
            anchors = anchors | old_header.anchors
            mapping = self._mapped(recording, key, old_header).mapping
            if not _may_replace(old_header, old, requests, facts, mapping):
                facts = old
            facts.sources |= {path: v for path, v in old.sources.items() if v.text is not None}
        header = describe(recording, facts)
        header.anchors, header.requests = anchors, requests
        return header, facts

    def _save(self, entry: Entry, facts: "Facts") -> Entry:
        """Snapshot the sources that have none yet, and write the entry."""
        from hotlens.index.locate import lines_by_file
        from hotlens.index.versions import find_version

        lines, header = lines_by_file(facts), entry.header
        requests = header.requests = header.requests or Requests()
        for path in _lacking_snapshots(entry):
            file, known = entry.mapping.files[path], facts.sources.get(path, SourceVersion())
            version = find_version(file, known, lines.get(path, ()), header.date)
            facts.sources[path] = version
            requests.sources[path] = digest(file_signature(file)) if version.text is None else ""
        header.token = secrets.token_hex(8)
        self.store.save(entry.key, header, facts)
        self.store.prune()
        self._keep(entry.key, header, facts)
        return entry


def describe(recording: Recording, facts: "Facts") -> Header:
    """Return the header of a pack of these facts."""
    from hotlens.index.locate import lines_by_file

    source_files = {
        path: sorted({line.function for line in lines})[:_FUNCTIONS_PER_FILE]
        if path.endswith(".py")
        else []
        for path, lines in lines_by_file(facts).items()
    }
    date = facts.run.date or recording.date
    return Header(
        format=recording.format, kind=recording.kind, date=date, source_files=source_files
    )


def _may_replace(
    header: Header, old: "Facts", requests: Requests, new: "Facts", mapping: PathMapping
) -> bool:
    """Tell whether a new reading is at least as good as the stored one."""
    from hotlens.index.locate import resolution

    is_edited = _has_been_edited(old, mapping)
    # Lines worked out from edited sources, or from a build of them, do not fit the snapshots.
    if is_edited and (requests.source_names or header.kind in ("afdo", "result")):
        return False
    is_corrected = (header.requests or Requests()).revision < requests.revision and not is_edited
    return resolution(new) >= resolution(old) and (is_corrected or not _has_shifted(old, new))


def _has_shifted(old: "Facts", new: "Facts") -> bool:
    """Tell whether a line that was resolved is gone from a new reading, as after a rebuild."""
    from hotlens.index.locate import lines_by_file

    before, after = (
        {
            (line.file, line.line)
            for lines in lines_by_file(f).values()
            for line in lines
            if line.line
        }
        for f in (old, new)
    )
    return not before <= after


def _has_been_edited(facts: "Facts", mapping: PathMapping) -> bool:
    return any(
        version.text not in (None, read_source(mapping.files[path]))
        for path, version in facts.sources.items()
        if path in mapping.files
    )


def _lacking_snapshots(entry: Entry) -> list[str]:
    tried = entry.header.requests.sources if entry.header.requests else {}
    return [
        path
        for path, file in entry.mapping.files.items()
        if tried.get(path) != "" and tried.get(path) != digest(file_signature(file))
    ]


def _signature(recording: Recording) -> str:
    files = [(os.fspath(path), file_signature(path)) for path in recording.files]
    return digest(recording.format, files)
