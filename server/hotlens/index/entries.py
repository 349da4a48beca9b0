"""A recording's located facts in the store: each stage is run once, and again only to do better."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from hotlens.formats import all_formats
from hotlens.formats._input import open_bytes
from hotlens.formats.pack import Header, Requests, read_header
from hotlens.index.checkouts import Checkout, SourceSnapshot, inherit
from hotlens.index.lookup import PATH_MAP, RecordingLookup
from hotlens.index.store import Store
from hotlens.model.recordings import Recording, SourceVersion

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

#: Raise this when locating is corrected: stored addresses are then looked up again.
LOCATOR_REVISION = 1


class Located(NamedTuple):
    header: Header
    facts: "Facts"


def first_entry(store: Store, key: str, checkout: Checkout) -> str | None:
    """Fill a new checkout from the store, and name an entry that it can start from."""
    if (other := inherit(store, key, checkout)) and store.header(other.name(key, ".hotlens")):
        return other.name(key, ".hotlens")
    name = f"{key}.hotlens"
    header = store.header(name)
    if header and header.version == 1:
        # Such an entry holds the snapshots of the workspace in which it was first read.
        first = next(iter(store.places(key)), (checkout.recording, 0))[0]
        is_own = Path(first).is_relative_to(checkout.root) or first == checkout.recording
        if not is_own and Path(first).exists():
            return None if header.requests.source_names else name
        checkout.anchors = header.anchors
        for path, version in loaded[1].sources.items() if (loaded := store.load(name)) else ():
            if version.text is not None:
                checkout.snapshots.setdefault(path, {"": SourceSnapshot(version=version)})
    return name if header else None


class Stages:
    """Reading and locating one recording. Each has a lookup of its own, to note what it asks."""

    def __init__(self, recording: Recording, lookup: Callable[[Requests], RecordingLookup]) -> None:
        format = all_formats().get(recording.format)
        self._recording = recording
        self._reading = lookup(Requests(revision=format.revision if format else 0))
        self._locating = lookup(Requests(revision=LOCATOR_REVISION))

    def could_improve_on(self, header: Header) -> bool:
        return self._must_read(header) or self._locating.could_improve_on(header.locating)

    def run(self, old: Located | None, is_edited: bool) -> Located:
        """``is_edited`` says that the sources are no longer those that ``old`` was read with."""
        from hotlens.index.locate import locate
        from hotlens.index.read import read

        if old and old.header.read_sizes and not self._must_read(old.header):
            requests, (n_codes, n_problems) = old.header.requests, old.header.read_sizes
            codes, problems = old.facts.codes[:n_codes], old.facts.problems[:n_problems]
            sources = {path: replace(version) for path, version in old.facts.sources.items()}
            facts = replace(old.facts, sites=[], codes=codes, problems=problems, sources=sources)
        else:
            facts = read(self._recording, self._reading)
            facts.problems = list(dict.fromkeys([*facts.problems, *self._reading.problems]))
            requests = self._reading.finished_requests()
        if old and old.header.version == 1:
            known = {p: SourceVersion(md5=v.md5, size=v.size) for p, v in old.facts.sources.items()}
            kept = replace(old.facts, sources=known | facts.sources, log=facts.log)
            old = Located(replace(old.header, requests=Requests()), kept)
        read_sizes: tuple[int, int] | None = len(facts.codes), len(facts.problems)
        # A corrected locator starts afresh, where build ids prove that it has the same binaries.
        stale = old and 0 < old.header.locating.revision < LOCATOR_REVISION
        is_afresh = not old or (stale and not old.header.locating.is_guess)
        locate(facts, self._locating, old.facts if old and not is_afresh else None)
        facts.problems = list(dict.fromkeys([*facts.problems, *self._locating.problems]))
        locating = self._locating.finished_requests()
        if old:
            locating.own_modules = list({*locating.own_modules, *old.header.locating.own_modules})
            locating.is_guess |= old.header.locating.is_guess or old.header.requests.is_guess
            is_edited |= not self._reading.edited.isdisjoint(old.header.source_files)
            if not _may_replace(old, requests, facts, is_edited, bool(is_afresh)):
                facts, read_sizes = old.facts, old.header.read_sizes
        header = describe(self._recording, facts)
        header.requests, header.locating, header.read_sizes = requests, locating, read_sizes
        header.token = os.urandom(8).hex()
        if self._recording.format == "pack":
            with open_bytes(self._recording.path, []) as file:
                header.anchors = read_header(file).anchors
        return Located(header, facts)

    def _must_read(self, header: Header) -> bool:
        return header.version == 1 or self._reading.could_improve_on(header.requests)


def describe(recording: Recording, facts: "Facts") -> Header:
    """Return the header of a pack of these facts."""
    source_files = {path: list[str]() for path in facts.files()}
    date = facts.run.date or recording.date
    return Header(
        format=recording.format, kind=recording.kind, date=date, source_files=source_files
    )


def _may_replace(
    old: Located, requests: Requests, new: "Facts", is_edited: bool, is_corrected: bool
) -> bool:
    """Tell whether a new reading is at least as good as the stored one."""
    from hotlens.index.locate import has_shifted, resolution

    earlier = old.header.requests
    is_read_anew = requests is not earlier
    # Lines worked out from edited sources, or from a build of them, do not fit the snapshots.
    if (
        is_edited
        and is_read_anew
        and (requests.source_names or old.header.kind in ("afdo", "result"))
    ):
        return False
    is_remapped = earlier.listings.get(PATH_MAP) != requests.listings.get(PATH_MAP)
    is_corrected |= not is_edited and (earlier.revision < requests.revision or is_remapped)
    is_as_good = resolution(new) >= resolution(old.facts)
    return is_as_good and (is_corrected or not has_shifted(old.facts, new))
