"""Mapping recorded source paths to workspace files, by learnt roots.

Everything here is spelt with ``/`` and compared name by name, so a recording from one operating
system maps onto a workspace on another.
"""

import json
import os
import posixpath
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

from hotlens.index.discovery import Inventory
from hotlens.index.layouts import (
    GRAMMARS,
    Layouts,
    bazel_package,
    is_evaluated,
    is_packaged,
    without_sandbox,
)
from hotlens.index.patterns import matches_any
from hotlens.index.settings import Settings
from hotlens.model.likeness import Agreement, Likeness
from hotlens.model.paths import common_end, common_start
from hotlens.model.problems import Problem

_MOST_NAMESAKES = 16
AMBIGUOUS_PATH = "ambiguous path"

_Parts = tuple[str, ...]
#: A recorded prefix and the workspace folder that it stands for.
_Root = tuple[_Parts, _Parts]
_T = TypeVar("_T")
#: Takes a recorded path and a workspace file.
Judge = Callable[[str, str], Likeness]


@dataclass
class PathMapping:
    #: Recorded path to absolute workspace path.
    files: dict[str, str] = field(default_factory=dict)
    #: Recorded path to the workspace files that fit it equally well.
    ambiguous: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


class PathMapper:
    def __init__(self, root: Path, inventory: Inventory, settings: Settings) -> None:
        self._root = root
        self._inventory = inventory
        self._settings = settings

    def map(
        self,
        recorded: Collection[str],
        recording: str,
        anchors: Mapping[str, str],
        judge: Judge | None = None,
        system_paths: Collection[str] = (),
    ) -> PathMapping:
        """Map one recording's paths.

        ``anchors`` pairs its binaries' recorded paths with their places in the workspace. They,
        and then the recording's own place, decide between roots that map equally many files.
        ``system_paths`` are those that only the system's binaries name.
        """
        parts = {path: _split(path) for path in recorded if path}
        names = {spelling for p in parts.values() for spelling in _spellings(p[-1])}
        by_name: dict[str, list[_Parts]] = defaultdict(list)
        for name, paths in self._inventory.files_named(names).items():
            by_name[unicodedata.normalize("NFC", name)] += [tuple(p.split("/")) for p in paths]

        own_file = cache(self._own_file)

        @cache
        def likeness(path: str, target: _Parts) -> Likeness:
            file = own_file(target) if judge else None
            return judge(path, file) if judge and file else Likeness()

        search = _Search(
            recording=self._place_of(recording),
            workspace=_split(self._root.as_posix()),
            by_name=by_name,
            folders=self._inventory.folders,
            likeness=likeness,
            suspects={*system_paths, *filter(is_packaged, parts)},
        )
        unsettled = self._unsettled(parts, search)
        search.learn_roots({p: v for p, v in unsettled.items() if _is_absolute(v)}, anchors)
        search.match_suffixes({p: v for p, v in unsettled.items() if not _is_absolute(v)})
        search.adopt_strays(unsettled | search.missing)

        mapping = PathMapping()
        for path, targets in search.found.items():
            files = sorted(set(filter(None, map(own_file, targets))))
            if len(files) == 1:
                mapping.files[path] = files[0]
            elif files:
                mapping.ambiguous[path] = files
        mapping.problems = self._problems(mapping, unsettled, search)
        if any(is_evaluated(path) for path in parts if path not in mapping.files):
            cause = "webpack ran its modules through eval, so their lines are not the sources'"
            remedy = "build with `devtool: 'source-map'` and record again"
            mapping.problems.append(Problem(cause, remedy, title="no source map"))
        return mapping

    def _place_of(self, recording: str) -> _Parts:
        path = Path(recording)
        return path.relative_to(self._root).parts if path.is_relative_to(self._root) else ()

    def _unsettled(self, parts: dict[str, _Parts], search: "_Search") -> dict[str, _Parts]:
        """Map what a known root covers, and return the rest, less toolchains and packages."""
        layouts = Layouts(self._root, self._inventory, parts)
        folders = layouts.roots | {self._root.as_posix(): ""} | self._settings.path_map
        known = [
            (_split(prefix), self._place_of(os.path.normpath(self._root / folder)))
            for prefix, folder in folders.items()
            if prefix not in layouts.roots or not posixpath.normpath(folder).startswith("..")
        ]
        known.sort(key=lambda root: -len(root[0]))
        rest = {}
        for path, names in parts.items():
            spelt = "/".join(names)
            is_foreign = (
                layouts.is_foreign(spelt)
                or layouts.is_foreign(path)
                or matches_any(spelt, self._settings.libraries)
            )
            root = next((r for r in known if names[: len(r[0])] == r[0]), None)
            if root and (target := root[1] + names[len(root[0]) :]):
                if target in search.by_name.get(target[-1], []):
                    search.found[path] = [target]
                elif not is_foreign and not os.path.exists(self._root.joinpath(*target)):
                    search.missing[path] = names
                search.roots.add(root)
            elif not is_foreign:
                rest[path] = _split(without_sandbox(spelt))
        return rest

    def _own_file(self, target: _Parts) -> str | None:
        """Resolve a target, unless it is a library's or a link that leaves the workspace."""
        path = os.path.realpath(os.path.join(self._root, *target))
        is_library = matches_any("/".join(target), self._settings.libraries)
        return path if path.startswith(os.path.join(self._root, "")) and not is_library else None

    def _problems(
        self, mapping: PathMapping, unsettled: dict[str, _Parts], search: "_Search"
    ) -> list[Problem]:
        remedy = "add a path_map to hotlens.toml"
        problems = []
        for path, files in mapping.ambiguous.items():
            names = " or ".join(Path(file).relative_to(self._root).as_posix() for file in files[:5])
            cause = f"the recorded path {path} is ambiguous: it could be {names}"
            advice = f'name its file under [path_map] in hotlens.toml: {_toml(path)} = "FILE"'
            problems += [Problem(cause, advice, file=file, title=AMBIGUOUS_PATH) for file in files]
        # No setting would bring a system library's or a package's sources into the workspace.
        unmapped = sorted(unsettled.keys() - search.found.keys() - search.suspects)
        # Profilers shorten the paths of Python's own modules.
        unmapped = [path for path in unmapped if not _may_be_standard_python(unsettled[path])]
        if unmapped and not search.found:
            cause = f"none of its source files, such as {unmapped[0]}, is in this workspace"
            advice = f"open the folder that holds them, or {remedy}"
            problems.append(Problem(cause, advice, title="unmapped path"))
        mapped = set(mapping.files.values())
        for path in unmapped:
            for namesake in search.by_name.get(unsettled[path][-1], [])[:5]:
                file = str(self._root.joinpath(*namesake))
                if file not in mapped and self._own_file(namesake):
                    cause = f"the recorded path {path} was not taken for {'/'.join(namesake)}"
                    entry = f"{_toml(path)} = {_toml('/'.join(namesake))}"
                    advice = f"if it is that file, put {entry} under [path_map] in hotlens.toml"
                    problems.append(Problem(cause, advice, "note", file))
        missing = sorted(search.missing.keys() - search.found.keys())
        missing += [path for path in unmapped if search.is_inside_root(unsettled[path])]
        if missing:
            cause = f"{len(missing)} of its sources, such as {missing[0]}, cannot be found here"
            advice = f"if they are generated, build them; if they were moved, {remedy}"
            problems.append(Problem(cause, advice, "note"))
        return problems


@dataclass
class _Search:
    """The state of mapping one recording."""

    recording: _Parts
    workspace: _Parts
    by_name: dict[str, list[_Parts]]
    folders: Collection[str]
    likeness: Callable[[str, _Parts], Likeness]
    #: Paths that are probably not the user's, and so need their functions as proof.
    suspects: set[str]
    found: dict[str, list[_Parts]] = field(default_factory=dict)
    roots: set[_Root] = field(default_factory=set)
    #: The paths that a known root puts where there is no file.
    missing: dict[str, _Parts] = field(default_factory=dict)
    _by_ending: dict[_Parts, dict[_Parts, list[_Parts]]] = field(default_factory=dict)

    def is_inside_root(self, parts: _Parts) -> bool:
        return any(parts[: len(prefix)] == prefix for prefix, _ in self.roots if len(prefix) > 1)

    def learn_roots(self, paths: dict[str, _Parts], anchors: Mapping[str, str]) -> None:
        votes: dict[_Root, dict[str, _Parts]] = defaultdict(dict)
        for path, parts in paths.items():
            for target in self._namesakes(parts):
                votes[_root_between(parts, target)][path] = target
        anchored = Counter(_root_between(_split(a), _split(b)) for a, b in anchors.items())

        def strength(root: _Root) -> tuple[float, ...]:
            files = votes[root] if anchored[root] else self._uncontradicted(votes[root])
            suffixes = sum(len(target) - len(root[1]) for target in files.values())
            score = sum(self.likeness(*pair).score for pair in files.items())
            return len(files), suffixes, anchored[root], *self._nearness(root[1]), score

        while candidates := [r for r in votes if self._has_evidence(r, votes[r], anchored[r])]:
            winners = _best(candidates, strength)
            # Equally strong roots are rivals only for the files that both would map.
            claims: dict[str, list[_Parts]] = defaultdict(list)
            for root in winners:
                for path, target in votes.pop(root).items():
                    claims[path].append(target)
            self.found.update(claims)
            self.roots.update(winners)
            for root, files in votes.items():
                votes[root] = {path: t for path, t in files.items() if path not in claims}

    def _uncontradicted(self, files: dict[str, _Parts]) -> dict[str, _Parts]:
        return {p: t for p, t in files.items() if self._agreement(p, t) > Agreement.CONTRADICTED}

    def _agreement(self, path: str, target: _Parts) -> Agreement:
        return self.likeness(path, target).agreement

    def _has_evidence(self, root: _Root, files: dict[str, _Parts], n_binaries: int) -> bool:
        """Any pair that fits may be the first; a further one needs more than one file's name."""
        if not files or (n_binaries and not self.found):
            return bool(files)
        files = self._uncontradicted(files)
        agreements = {self._agreement(*pair) for pair in files.items()}
        if files.keys() <= self.suspects and Agreement.CONFIRMED not in agreements:
            return False
        if len(files) > 1 or not self.found:
            return True
        (target,) = files.values()
        is_inside_known = any(root[0][: len(known)] == known for known, _ in self.roots)
        is_taken = [target] in self.found.values()
        has_folder = len(target) - len(root[1]) > 1
        return has_folder and not (is_inside_known or is_taken or Agreement.POSSIBLE in agreements)

    def match_suffixes(self, paths: dict[str, _Parts]) -> None:
        options = {path: self._longest_suffixes(path, parts) for path, parts in paths.items()}
        folders = Counter(folder for fits in options.values() for folder in fits.values())
        folders.update(folder for _, folder in self.roots)
        for path, fits in options.items():

            def strength(target: _Parts, path: str = path) -> tuple[float, ...]:
                folder = options[path][target]
                # A bare name says nothing of its folder, so the recording's own is no likelier.
                nearness = self._nearness(folder)[: 1 if len(paths[path]) == 1 else 2]
                fit = self.likeness(path, target)
                is_possible = fit.agreement > Agreement.CONTRADICTED
                defines = fit.agreement >= Agreement.POSSIBLE
                return is_possible, defines, folders[folder], *nearness, fit.score

            if fits:
                self.found[path] = _best(list(fits), strength)

    def _longest_suffixes(self, path: str, parts: _Parts) -> dict[_Parts, _Parts]:
        """Return the files that end as a relative path does, each with the folder it starts in."""
        sizes = {t: common_end(parts, self.workspace + t) for t in self._namesakes(parts)}
        fitting = [t for t, size in sizes.items() if self._may_be(path, parts, t, size)]
        longest = _best(
            fitting, lambda t: (self._agreement(path, t) > Agreement.CONTRADICTED, sizes[t])
        )
        return {target: target[: -sizes[target]] for target in longest}

    def _may_be(self, path: str, parts: _Parts, target: _Parts, size: int) -> bool:
        """The less of a relative path a file shares, the better its functions must agree."""
        if size < min(len(parts), len(target)):
            return False
        agreement = self._agreement(path, target)
        if agreement == Agreement.CONFIRMED:
            return True
        if path in self.suspects or _may_be_standard_python(parts):
            return False
        if size == len(parts):
            start = target[:-size]
            return agreement > Agreement.CONTRADICTED or self.recording[: len(start)] == start
        # A prefix map leaves the compiler's own folder before a path that starts at the top.
        if f"{parts[0]}/" in self.folders and not path.endswith(".py"):
            return agreement > Agreement.CONTRADICTED
        return size > 1 and agreement == Agreement.UNKNOWN

    def adopt_strays(self, paths: dict[str, _Parts]) -> None:
        """Map what a build has copied, linked or named from another folder than its own."""
        taken = {target for targets in self.found.values() for target in targets}
        for path, parts in paths.items():
            if path in self.found or path in self.suspects:
                continue
            namesakes = self._namesakes(parts)
            if (package := bazel_package("/".join(parts))) is not None:
                everywhere = self.by_name.get(parts[-1], [])
                namesakes = [t for t in everywhere if "/".join(t).startswith(package)]
                least = Agreement.UNKNOWN
            elif path.endswith(GRAMMARS):
                least = Agreement.UNKNOWN
            elif self.is_inside_root(parts):
                namesakes, least = [t for t in namesakes if t not in taken], Agreement.CONFIRMED
            else:
                continue
            scores = {
                target: (self.likeness(path, target).score, common_end(parts, target))
                for target in namesakes
                if self._agreement(path, target) >= least
            }
            if scores:
                self.found[path] = _best(list(scores), scores.__getitem__)

    def _namesakes(self, parts: _Parts) -> list[_Parts]:
        """Return the files that a path may mean.

        Names such as ``mod.rs`` occur by the hundred, and pairing all of those would be quadratic:
        they are narrowed down folder by folder, and then to the shallowest.
        """
        targets = self.by_name.get(parts[-1], [])
        for size in range(2, len(parts) + 1):
            if len(targets) <= _MOST_NAMESAKES:
                return targets
            if (ending := parts[1 - size :]) not in self._by_ending:
                self._by_ending[ending] = defaultdict(list)
                for target in targets:
                    self._by_ending[ending][target[-size:]].append(target)
            if parts[-size:] not in self._by_ending[ending]:
                return sorted(targets, key=len)[:_MOST_NAMESAKES]
            targets = self._by_ending[ending][parts[-size:]]
        return targets

    def _nearness(self, folder: _Parts) -> tuple[int, int]:
        shared = common_start(folder, self.recording)
        return shared, shared == len(folder)


def _split(path: str) -> _Parts:
    parts = posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).split("/")
    return tuple(part for part in parts if part != "..") or ("..",)


def _toml(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)


def _spellings(name: str) -> tuple[str, str]:
    return name, unicodedata.normalize("NFD", name)


def _is_absolute(parts: _Parts) -> bool:
    return not parts[0] or parts[0].endswith(":")


def _root_between(recorded: _Parts, target: _Parts) -> _Root:
    size = common_end(recorded, target)
    return recorded[: len(recorded) - size], target[: len(target) - size]


def _best(options: list[_T], strength: Callable[[_T], tuple[float, ...]]) -> list[_T]:
    strengths = [strength(option) for option in options]
    strongest = max(strengths, default=())
    return [option for option, own in zip(options, strengths, strict=True) if own == strongest]


def _may_be_standard_python(parts: _Parts) -> bool:
    return parts[-1].endswith(".py") and parts[0].removesuffix(".py") in sys.stdlib_module_names
