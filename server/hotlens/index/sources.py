"""Bringing a checkout up to date: the files that a recording's paths are, and their snapshots.

All that is found out is kept in the checkout, so the facts are loaded and sources judged only
when there is something new.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats.pack import Header
from hotlens.index.binaries import is_system
from hotlens.index.cache import digest, file_signature
from hotlens.index.checkouts import Checkout, SourceSnapshot
from hotlens.index.dates import modified
from hotlens.index.lookup import Environment
from hotlens.index.paths import PathMapping
from hotlens.index.remap import MOST_MAPS, remap
from hotlens.model.frames import ElfAddress, FileOffset, KnownAddress, Site, SourceLine
from hotlens.model.likeness import Agreement, Likeness
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording, SourceVersion
from hotlens.source import source_maps
from hotlens.source.text import read_source

if TYPE_CHECKING:
    from hotlens.index.shifts import Activity
    from hotlens.model.facts import Facts


@dataclass
class Sources:
    environment: Environment
    recording: Recording
    header: Header
    checkout: Checkout
    located: "Callable[[], Facts]"
    #: Whether the checkout needs saving.
    is_changed: bool = False

    def __post_init__(self) -> None:
        #: The snapshots of the generated files whose originals are being mapped.
        self._generated: dict[str, SourceSnapshot] = {}
        self._remapped: dict[str, set[SourceLine]] | None = None

    def update(self) -> PathMapping:
        if self.checkout.anchored != self.header.token:
            self._anchor()
        for _ in range(1 + MOST_MAPS):
            mapping = self.mapping()
            self._take_snapshots(mapping.files)
            taken = self.checkout.snapshots_of(mapping.files)
            generated = {path: each for path, each in taken.items() if each.originals}
            if generated.keys() == self._generated.keys():
                break
            self._generated, self._remapped = generated, None
        return mapping

    def mapping(self) -> PathMapping:
        originals = (p for each in self._generated.values() for p, _ in each.originals.values())
        paths = dict.fromkeys([*self.header.source_files, *originals])
        return self.environment.mapper.map(
            paths, self.recording.path, self._anchors, self._judge, self.checkout.system_paths
        )

    @property
    def _anchors(self) -> dict[str, str]:
        return self.header.anchors | self.checkout.anchors

    @cached_property
    def _facts(self) -> "Facts":
        return self.located()

    @property
    def _lines(self) -> dict[str, set[SourceLine]]:
        if self._remapped is None:
            self._remapped = remap(self._facts, self._generated).lines_by_file()
        return self._remapped

    def _activity_in(self, path: str) -> "Activity":
        from hotlens.index.shifts import Activity

        costs = self._self_costs[path]
        hottest = next((n for n, cost in costs.most_common(1) if 2 * cost > costs.total()), 0)
        whole = {
            code.definition for code in self._facts.codes if code.kind != "jit" and code.offsets
        }
        starts = {each.line for each in whole if each and each.file == path}
        lines = sorted(self._lines.get(path, ()), key=lambda line: line.line)
        ends = {line.function_line: line.line for line in lines if line.function_line in starts}
        return Activity(self._calls[path], hottest, set(ends.values()))

    @cached_property
    def _calls(self) -> dict[str, set[tuple[int, str]]]:
        sites, calls = self._facts.sites, defaultdict(set)
        for inner, outer in self._neighbours:
            if sites[outer].lines and sites[inner].lines:
                for callee, caller in pairwise((sites[inner].lines[-1], *sites[outer].lines)):
                    calls[caller.file].add((caller.line, callee.function))
        return calls

    @cached_property
    def _self_costs(self) -> dict[str, Counter[int]]:
        from hotlens.model.columns import add_up

        facts, costs = self._facts, defaultdict[str, Counter[int]](Counter)
        for samples in facts.samples[:1]:
            leaves = facts.stacks.firsts()[samples.stack] + 1
            sums = add_up(leaves, samples.weights[0].values, len(facts.sites) + 1)[1:]
            for site, cost in zip(facts.sites, sums.tolist(), strict=True):
                for line in site.lines[: bool(cost)]:
                    costs[line.file][line.line] += cost
        return costs

    @cached_property
    def _neighbours(self) -> list[tuple[int, int]]:
        """The distinct pairs of a frame and its caller."""
        from hotlens.model.columns import distinct_pairs

        items, owners = self._facts.stacks.items, self._facts.stacks.owners()
        is_inner = owners[:-1] == owners[1:]
        callees, callers = distinct_pairs(items[:-1][is_inner], items[1:][is_inner])
        return list(zip(callees.tolist(), callers.tolist(), strict=True))

    def _anchor(self) -> None:
        """Note what depends on the facts alone: where their binaries are, and whose paths."""
        checkout, header, root = self.checkout, self.header, self.environment.root
        finder = self.environment.finder(self.recording.path)
        for module in (*header.requests.own_modules, *header.locating.own_modules):
            with suppress(ValueError):
                if found := finder.find(module)[0]:
                    checkout.anchors[module.path] = Path(found.path).relative_to(root).as_posix()
        checkout.system_paths = []
        if set(map(type, self._facts.frames)) - {Site}:  # Only addresses have modules.
            checkout.system_paths = sorted(set(self._facts.files()) - self._paths_of_own_modules())
        checkout.anchored, checkout.likenesses, self.is_changed = header.token, {}, True

    def _paths_of_own_modules(self) -> set[str]:
        from hotlens.model.stack_table import files_in

        facts, anchors = self._facts, self._anchors
        is_own = cache(lambda module: module in anchors or not is_system(module))
        stacks, module_of_code = [], {}
        for frame, site in zip(facts.frames, facts.sites, strict=False):
            address = frame.address if isinstance(frame, KnownAddress) else frame
            # A script's frames may name its interpreter as their module.
            module = address.module.path if isinstance(address, FileOffset | ElfAddress) else ""
            module_of_code[site.code] = module
            if is_own(module):
                stacks.append(site.lines)
        codes = [c for i, c in enumerate(facts.codes) if is_own(module_of_code.get(i, ""))]
        stacks += [(code.definition,) for code in codes if code.definition]
        return files_in([stacks, *(code.stacks for code in codes)])

    def _judge(self, path: str, file: str) -> Likeness:
        """A file that has a snapshot is judged by that, so that no edit unmaps it."""
        snapshot = self.checkout.snapshot(path, file)
        text = snapshot.version.text if snapshot else None
        known, signature = self.checkout.likenesses.get(path, {}).get(file, (None, ""))
        if known and (
            text is not None
            or known.agreement == Agreement.CONFIRMED
            or signature == digest(file_signature(file))
        ):
            return known
        from hotlens.index.evidence import Comparison, likeness

        lines, signature = self._lines.get(path, ()), digest(file_signature(file))
        if text is None:
            found = likeness(file, self._recorded_version(path), lines)
        else:
            found = Comparison(file, text, lines).likeness()
        is_label = self._facts.spans or path not in self.header.source_files
        # A span's name may be any label, and an original's function may have been renamed.
        if found.agreement == Agreement.CONTRADICTED and is_label and not file.endswith(".py"):
            found = Likeness()
        self.checkout.likenesses.setdefault(path, {})[file] = found, signature
        self.is_changed = True
        return found

    def _recorded_version(self, path: str) -> SourceVersion:
        texts = (each.contents[path] for each in self._generated.values() if path in each.contents)
        return self._facts.sources.get(path) or SourceVersion(text=next(texts, None))

    def _take_snapshots(self, files: dict[str, str]) -> None:
        """Take those that are lacking, and try again where a file without one has changed."""
        snapshots = self.checkout.snapshots
        lacking = {
            path: file
            for path, file in files.items()
            if not (old := snapshots.get(path, {}).get(file))
            or (old.tried and old.tried != digest(file_signature(file)))
        }
        if not lacking:
            return
        from hotlens.index.evidence import TYPESCRIPT
        from hotlens.index.versions import Dates, find_version

        binaries = (str(self.environment.root / path) for path in self._anchors.values())
        dates = Dates.of(self.header.date, self.recording.path, binaries, set(files.values()))
        #: By original, when the code that ran was made from it.
        compiled = {
            original: modified(files[path])
            for path, each in self._generated.items()
            for original, _ in (each.originals.values() if path in files else ())
        }
        # Its lines are the compiled code's, even where a function starts on the same line in both.
        is_ts_node = any("/node_modules/ts-node/" in path for path in self.header.source_files)
        for path, file in lacking.items():
            by_file, own = snapshots.setdefault(path, {}), dates
            if path in compiled:
                settled = min(dates.settled, compiled[path])
                own = replace(dates, recorded=min(dates.recorded, settled), settled=settled)
            known, ran = self._recorded_version(path), partial(self._activity_in, path)
            lines = self._lines.get(path, ()) if known.text is None else ()
            snapshot = by_file.pop("", None)
            if is_ts_node and file.endswith(TYPESCRIPT) and not (path in compiled or known.text):
                snapshot = SourceSnapshot(version=SourceVersion(is_lost=True), is_transpiled=True)
            snapshot = snapshot or find_version(path, file, known, lines, ran, own)
            text = snapshot.version.text
            is_whole, old = text is not None and not snapshot.withheld, by_file.get(file)
            if old and old.withheld and not (is_whole and text == read_source(file)):
                # A further edit takes no line from those that were sure, and settles no doubt.
                snapshot, text, is_whole = old, None, False
            elif old and is_whole and not snapshot.version.md5:
                # It has been restored, which is why it is new.
                snapshot = SourceSnapshot(version=SourceVersion(text=text))
            if not is_whole:
                snapshot.tried = digest(file_signature(file))
            if (
                text is not None
                and file.endswith(source_maps.SUFFIXES)
                and text == read_source(file)
            ):
                self._follow_source_map(path, file, text, snapshot)
            by_file[file] = snapshot
        self.is_changed = True

    def _follow_source_map(self, path: str, file: str, text: str, snapshot: SourceSnapshot) -> None:
        numbers = {n for line in self._lines.get(path, ()) for n in (line.line, line.function_line)}
        try:
            found, texts = source_maps.originals(path, file, text, numbers)
        except HotlensError as error:
            snapshot.version = SourceVersion(text=text, note=snapshot.version.note or str(error))
            return
        paths = {name for name, _ in found.values()}
        if self.environment.mapper.map(paths, self.recording.path, self._anchors).files:
            snapshot.originals, snapshot.contents = found, texts
