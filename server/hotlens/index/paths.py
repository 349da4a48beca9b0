"""Mapping recorded source paths to workspace files, by learnt roots.

Everything here is spelt with ``/`` and compared name by name, so a recording from one operating
system maps onto a workspace on another.
"""

import os
import posixpath
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from hotlens.index.discovery import Inventory
from hotlens.index.patterns import matches_any
from hotlens.index.settings import Settings
from hotlens.model.paths import common_end, common_start
from hotlens.model.problems import Problem
from hotlens.source.text import read_source

_TOOLCHAIN = re.compile(
    r"""^/usr/(local/)?(include|lib\w*|share|go|cuda[^/]*)/ | ^/lib\w*/ | ^/rustc/ | ^/rust/deps/
    | ^/opt/(rocm|cuda|intel|nvidia|rh)[^/]*/ | ^/nix/store/ | ^/build/(glibc|gcc)[^/]*/
    | (^|/)library/(std|core|alloc)/src/ | /\.cargo/(registry|git)/ | /\.rustup/ | /pkg/mod/
    | (^|/)(site|dist)-packages/ | /lib(64)?/(python|pypy)\d[\d.t]*/ | /Python\d+/Lib/
    | /Python-3[\d.]+/
    | /include/c\+\+/ | /lib/(gcc|clang)/ | /sysroot/ | /targets/[^/]+/include/ | (^|/)sysdeps/
    | /Program\ Files[^/]*/ | /Xcode[^/]*\.app/ | ^node: | ^< | ^\w+://""",
    re.VERBOSE,
)
_GO_RUNTIME = re.compile(r"(.+/src/)runtime/(proc\.go|asm_\w+\.s)$")
_MOST_NAMESAKES = 16
AMBIGUOUS_PATH = "ambiguous path"

_Parts = tuple[str, ...]
#: A recorded prefix and the workspace folder that it stands for.
_Root = tuple[_Parts, _Parts]
_T = TypeVar("_T")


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
        self, recorded: Mapping[str, list[str]], recording: str, anchors: Mapping[str, str]
    ) -> PathMapping:
        """Map one recording's paths, given with the names of some functions in each.

        ``anchors`` pairs its binaries' recorded paths with their places in the workspace. They,
        and then the recording's own place, decide between roots that map equally many files.
        """
        parts = {path: _split(path) for path in recorded if path}
        names = {spelling for p in parts.values() for spelling in _spellings(p[-1])}
        by_name: dict[str, list[_Parts]] = defaultdict(list)
        for name, paths in self._inventory.files_named(names).items():
            by_name[unicodedata.normalize("NFC", name)] += [tuple(p.split("/")) for p in paths]
        search = _Search(self._place_of(recording), _split(self._root.as_posix()), by_name)
        unsettled = self._unsettled(parts, search)
        search.learn_roots({p: v for p, v in unsettled.items() if _is_absolute(v)}, anchors)
        search.match_suffixes({p: v for p, v in unsettled.items() if not _is_absolute(v)})

        mapping = PathMapping()
        for path, targets in search.found.items():
            files = [
                file
                for target in targets
                if (file := self._own_file(target))
                and not _is_standard_python(parts[path], recorded[path], file)
            ]
            if len(files) == 1:
                mapping.files[path] = files[0]
            elif files:
                mapping.ambiguous[path] = sorted(files)
        mapping.problems = self._problems(mapping, unsettled, search)
        return mapping

    def _place_of(self, recording: str) -> _Parts:
        path = Path(recording)
        return path.relative_to(self._root).parts if path.is_relative_to(self._root) else ()

    def _unsettled(self, parts: dict[str, _Parts], search: "_Search") -> dict[str, _Parts]:
        """Map what a known root covers, and return the rest, less toolchains and packages."""
        known = sorted(self._known_roots(parts), key=lambda root: -len(root[0]))
        go_roots = tuple(found[1] for path in parts if (found := _GO_RUNTIME.match(path)))
        rest = {}
        for path, names in parts.items():
            spelt = "/".join(names)
            if root := next((r for r in known if names[: len(r[0])] == r[0]), None):
                search.accept(path, root[1] + names[len(root[0]) :], root)
            elif not (
                _TOOLCHAIN.search(spelt)
                or _TOOLCHAIN.match(path)
                or path.startswith(go_roots)
                or matches_any(spelt, self._settings.libraries)
            ):
                rest[path] = names
        return rest

    def _known_roots(self, parts: dict[str, _Parts]) -> list[_Root]:
        roots: list[_Root] = [
            (_split(prefix), self._place_of(os.path.normpath(self._root / folder)))
            for prefix, folder in self._settings.path_map.items()
        ]
        roots.append((_split(self._root.as_posix()), ()))
        if any(path.endswith(".go") for path in parts):
            for path in self._inventory.files_named(["go.mod"])["go.mod"]:
                text = read_source(self._root / path) or ""
                if module := re.search(r'^module\s+"?([^\s"]+)', text, re.MULTILINE):
                    roots.append((_split(module[1]), tuple(path.split("/")[:-1])))
        return roots

    def _own_file(self, target: _Parts) -> str | None:
        """Resolve a target, unless it is a library's or a link that leaves the workspace."""
        path = Path(os.path.realpath(self._root.joinpath(*target)))
        is_library = matches_any("/".join(target), self._settings.libraries)
        return str(path) if path.is_relative_to(self._root) and not is_library else None

    def _problems(
        self, mapping: PathMapping, unsettled: dict[str, _Parts], search: "_Search"
    ) -> list[Problem]:
        remedy = "add a path_map to hotlens.toml"
        problems = []
        for path, files in mapping.ambiguous.items():
            names = " or ".join(Path(file).relative_to(self._root).as_posix() for file in files[:5])
            cause = f"the recorded path {path} is ambiguous: it could be {names}"
            problems += [Problem(cause, remedy, file=file, title=AMBIGUOUS_PATH) for file in files]
        unmapped = sorted(set(unsettled) - set(search.found))
        if unmapped and not search.found:
            cause = f"none of its source files, such as {unmapped[0]}, is in this workspace"
            problems.append(
                Problem(
                    cause, f"open the folder that holds them, or {remedy}", title="unmapped path"
                )
            )
        prefixes = {prefix for prefix, _ in search.roots}
        mapped = set(mapping.files.values())
        for path in unmapped:
            parts = unsettled[path]
            if any(parts[: len(prefix)] == prefix for prefix in prefixes if len(prefix) > 1):
                search.missing.append(path)
            for namesake in search.by_name.get(parts[-1], [])[:5]:
                file = str(self._root.joinpath(*namesake))
                if file not in mapped:
                    cause = f"the recorded path {path} was not taken for {'/'.join(namesake)}"
                    problems.append(Problem(cause, f"if it is that file, {remedy}", "note", file))
        missing = [p for p in search.missing if not matches_any(p, self._settings.libraries)]
        if missing:
            cause = f"{len(missing)} of its sources, such as {missing[0]}, cannot be found here"
            problems.append(Problem(cause, f"if they were moved, {remedy}", "note"))
        return problems


@dataclass
class _Search:
    """The state of mapping one recording."""

    recording: _Parts
    workspace: _Parts
    by_name: dict[str, list[_Parts]]
    found: dict[str, list[_Parts]] = field(default_factory=dict)
    roots: set[_Root] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    _by_ending: dict[_Parts, dict[_Parts, list[_Parts]]] = field(default_factory=dict)

    def accept(self, path: str, target: _Parts, root: _Root) -> None:
        if target and target in self.by_name.get(target[-1], []):
            self.found[path] = [target]
            self.roots.add(root)
        else:
            self.missing.append(path)

    def learn_roots(self, paths: dict[str, _Parts], anchors: Mapping[str, str]) -> None:
        votes: dict[_Root, dict[str, _Parts]] = defaultdict(dict)
        for path, parts in paths.items():
            for target in self._namesakes(parts):
                votes[_root_between(parts, target)][path] = target
        anchored = Counter(_root_between(_split(a), _split(b)) for a, b in anchors.items())

        def strength(root: _Root) -> tuple[int, ...]:
            suffixes = sum(len(target) - len(root[1]) for target in votes[root].values())
            return len(votes[root]), suffixes, anchored[root], *self._nearness(root[1])

        while candidates := [root for root in votes if self._has_evidence(root, votes[root])]:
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

    def _has_evidence(self, root: _Root, files: dict[str, _Parts]) -> bool:
        """Any pair may be the first; a further one needs more than one file's name."""
        if len(files) != 1 or not self.found:
            return bool(files)
        (target,) = files.values()
        is_inside_known = any(root[0][: len(known)] == known for known, _ in self.roots)
        is_taken = [target] in self.found.values()
        return len(target) - len(root[1]) > 1 and not is_inside_known and not is_taken

    def match_suffixes(self, paths: dict[str, _Parts]) -> None:
        options = {path: self._longest_suffixes(parts) for path, parts in paths.items()}
        folders = Counter(folder for fits in options.values() for folder in fits.values())
        folders.update(folder for _, folder in self.roots)
        for path, fits in options.items():
            is_bare = len(paths[path]) == 1

            def strength(
                target: _Parts, fits: dict[_Parts, _Parts] = fits, is_bare: bool = is_bare
            ) -> tuple[int, ...]:
                # A bare name says nothing of its folder, so the recording's own is no likelier.
                return folders[fits[target]], *self._nearness(fits[target])[: 1 if is_bare else 2]

            if fits:
                self.found[path] = _best(list(fits), strength)

    def _longest_suffixes(self, parts: _Parts) -> dict[_Parts, _Parts]:
        """Return the files that end as a relative path does, each with the folder it starts in."""
        fitting = {}
        for target in self._namesakes(parts):
            size = common_end(parts, self.workspace + target)
            if size == len(parts) or size >= max(2, len(target)):
                fitting[target] = size
        longest = _best(list(fitting), lambda target: (fitting[target],))
        return {target: target[: -fitting[target]] for target in longest}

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


def _spellings(name: str) -> tuple[str, str]:
    return name, unicodedata.normalize("NFD", name)


def _is_absolute(parts: _Parts) -> bool:
    return not parts[0] or parts[0].endswith(":")


def _root_between(recorded: _Parts, target: _Parts) -> _Root:
    size = common_end(recorded, target)
    return recorded[: len(recorded) - size], target[: len(target) - size]


def _best(options: list[_T], strength: Callable[[_T], tuple[int, ...]]) -> list[_T]:
    strengths = [strength(option) for option in options]
    strongest = max(strengths, default=())
    return [option for option, own in zip(options, strengths, strict=True) if own == strongest]


def _is_standard_python(parts: _Parts, functions: list[str], file: str) -> bool:
    """Tell ``random.py`` as profilers shorten the standard library's from the user's own."""
    if not file.endswith(".py") or parts[0].removesuffix(".py") not in sys.stdlib_module_names:
        return False
    defined = set(re.findall(r"(?:def|class)\s+(\w+)", read_source(file) or ""))
    names = {name.rpartition(".")[2] for name in functions if not name.endswith(">")}
    return not names or not names <= defined
