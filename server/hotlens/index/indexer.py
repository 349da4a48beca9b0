"""From a recording on disk to its facts on a workspace's files: read, locate, remap and place.

What the recording says is kept apart from what this workspace makes of it. Nothing here loads
numpy until a stage has to run.
"""

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hotlens.formats.pack import Header
from hotlens.index.cache import Cache, digest, file_signature
from hotlens.index.checkouts import Checkout, SourceSnapshot, open_checkout, save_checkout
from hotlens.index.entries import Located, Stages, first_entry
from hotlens.index.lookup import Environment, RecordingLookup
from hotlens.index.paths import PathMapping
from hotlens.index.remap import remap
from hotlens.index.sources import Sources
from hotlens.index.store import Store, content_key
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.source.text import read_source

if TYPE_CHECKING:
    from hotlens.model.facts import Facts
    from hotlens.model.placement import Placement

_LOADED_RECORDINGS = 4


@dataclass
class Entry:
    """A recording that has been read. Its facts are loaded only if an answer is not cached."""

    recording: Recording
    key: str
    #: Where the store has its located facts.
    name: str
    header: Header
    checkout: Checkout
    mapping: PathMapping

    @property
    def anchors(self) -> dict[str, str]:
        return self.header.anchors | self.checkout.anchors

    @property
    def snapshots(self) -> dict[str, SourceSnapshot]:
        """By recorded path, those of the files that are mapped now."""
        return self.checkout.snapshots_of(self.mapping.files)

    @property
    def sources(self) -> dict[str, SourceVersion]:
        """By workspace file, the version that the recording's lines refer to."""
        return {self.mapping.files[path]: each.version for path, each in self.snapshots.items()}

    @property
    def version(self) -> str:
        """Differ whenever the placed facts do."""
        mapping = self.mapping
        return digest(self.header.token, self.checkout.token, mapping.files, mapping.ambiguous)


class Indexer:
    def __init__(self, environment: Environment, cache: Cache) -> None:
        self.environment, self.cache, self.store = environment, cache, Store()
        #: By the name in the store, and for as long as that cannot be written, in its stead.
        self._loaded: dict[str, Located] = {}
        self._checkouts: dict[str, Checkout] = {}
        self._being_read: set[str] = set()

    def entry(self, recording: Recording) -> Entry:
        """Bring a recording's entry up to date. Raises ``HotlensError`` if it cannot be read."""
        signature = _signature(recording)
        key = self.cache.get(("key", signature), str, lambda: content_key(recording))
        self.store.note_place(key, recording)
        checkout = self._checkouts.get(key)
        checkout = checkout or open_checkout(self.store, key, self.environment.root, recording)
        names = [checkout.name(key, ".hotlens"), f"{key}.hotlens"]
        if not checkout.token:
            names[1:] = filter(None, [first_entry(self.store, key, checkout)])
        name, header = next(((n, h) for n in names if (h := self._header(n))), (names[0], None))
        is_borrowed = name not in (names[0], f"{key}.hotlens")
        entry = Entry(recording, key, name, header or _NO_HEADER, checkout, PathMapping())
        if not header or is_borrowed or self._stages(recording).could_improve_on(header):
            self._run_stages(entry, signature)
        self._map(entry)
        self.environment.identities.save()
        return entry

    def facts(self, entry: Entry) -> "Facts":
        """Return the facts, remapped and with their snapshots. Callers must not change them."""
        facts, snapshots = self._located(entry), entry.snapshots
        sources = facts.sources | {path: each.version for path, each in snapshots.items()}
        return replace(remap(facts, snapshots), sources=sources)

    def placement(self, entry: Entry, facts: "Facts") -> "Placement":
        from hotlens.index.place import place
        from hotlens.model.placement import Files, Placement

        lost = {path for path, each in entry.snapshots.items() if each.version.text is None}
        files = Files(entry.mapping.files, lost | set(entry.mapping.ambiguous))
        return self.cache.get(("placement", entry.version), Placement, lambda: place(facts, files))

    def _stages(self, recording: Recording) -> Stages:
        def facts_of(other: Recording) -> "Facts":
            return self.facts(self.entry(other))

        return Stages(recording, partial(RecordingLookup, self.environment, recording, facts_of))

    def _header(self, name: str) -> Header | None:
        return self.store.header(name) or (
            self._loaded[name].header if name in self._loaded else None
        )

    def _load(self, entry: Entry) -> Located | None:
        loaded = self._loaded.pop(entry.name, None)
        if loaded is None or loaded.header.token != entry.header.token:
            loaded = (found := self.store.load(entry.name)) and Located(*found)
        if loaded:
            self._keep(entry.name, loaded)
        return loaded

    def _keep(self, name: str, located: Located) -> None:
        self._loaded[name] = located
        if len(self._loaded) > _LOADED_RECORDINGS:
            del self._loaded[next(iter(self._loaded))]

    def _located(self, entry: Entry) -> "Facts":
        if loaded := self._load(entry):
            entry.header = loaded.header  # Another process may have improved on it.
            return loaded.facts
        # The entry is damaged, or was cleared a moment ago.
        return self._run_stages(entry, _signature(entry.recording)).facts

    def _run_stages(self, entry: Entry, signature: str) -> Located:
        if entry.key in self._being_read:
            raise HotlensError("it depends on itself")
        old = None if entry.header is _NO_HEADER else self._load(entry)
        if old:
            entry.mapping = self._sources(entry).mapping()
        is_edited = any(v.text not in (None, read_source(f)) for f, v in entry.sources.items())
        self._being_read.add(entry.key)
        try:
            new = self._stages(entry.recording).run(old, is_edited)
        finally:
            self._being_read.discard(entry.key)
        if _signature(entry.recording) != signature:
            raise HotlensError("it changed while it was read; wait for the recorder to finish")
        shared = self.store.header(name := f"{entry.key}.hotlens")
        # An entry of version 1 stays as it is, for the snapshots that another workspace may own.
        is_own = (entry.name != name and old) or (shared and shared.version == 1)
        if is_own or new.header.requests.is_guess or new.header.locating.is_guess:
            name = entry.checkout.name(entry.key, ".hotlens")
        entry.name, entry.header = name, new.header
        self.store.save(name, *new)
        if not self.store.problem:
            self.store.prune_daily(self.environment.root)
        self._keep(name, new)
        return new

    def _map(self, entry: Entry) -> None:
        """Map the recorded paths, and snapshot the files that have none yet."""
        sources = self._sources(entry)
        entry.mapping = sources.update()
        if sources.is_changed:
            save_checkout(self.store, entry.key, entry.checkout)
            self._checkouts = {entry.key: entry.checkout} if self.store.problem else {}

    def _sources(self, entry: Entry) -> Sources:
        located = partial(self._located, entry)
        return Sources(self.environment, entry.recording, entry.header, entry.checkout, located)


_NO_HEADER = Header(format="", kind="cpu", date=0)


def _signature(recording: Recording) -> str:
    files = [(os.fspath(path), file_signature(path)) for path in recording.files]
    return digest(recording.format, files)
