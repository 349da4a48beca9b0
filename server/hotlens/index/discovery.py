"""Finding a workspace's recordings, binaries and source files, from names and first bytes."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from re import Pattern
from typing import NamedTuple

from hotlens.binary.elf import is_program
from hotlens.formats import all_formats, format_of
from hotlens.formats._input import make_recording, read_head
from hotlens.index.cache import Cache, FileMemo
from hotlens.index.patterns import any_of, matches_any
from hotlens.index.settings import Settings
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Format, Head
from hotlens.model.recordings import Recording

#: The format of a file that should be a recording, by its name or because the user named it.
UNKNOWN = "unknown"
SKIPPED_FOLDERS = frozenset(
    ".git .hg .svn __pycache__ node_modules site-packages .mypy_cache .ruff_cache".split()
)
#: Files with these endings are not opened unless the user names them.
SKIPPED_SUFFIXES = tuple(
    "." + suffix
    for suffix in """
    c cc cpp cxx c++ h hh hpp hxx inc inl ipp tcc cu cuh cl s S asm f f90 F90 rs go py pyi pyc pyx
    js mjs cjs ts tsx jsx java class jar kt swift m mm cs rb pl lua sh bat ps1 o obj a lib lo la d
    rlib rmeta pch gch pcm bc ll dwo gcno cmake make mk ninja am ac m4 md rst html htm css svg
    xml yml yaml toml ini cfg lock tex png jpg jpeg gif ico webp pdf mp3 mp4 wav ttf woff woff2
    zip whl vsix deb rpm npy npz pt onnx safetensors swp
    sln vcxproj filters props wixproj wxs wxl pem crt icns nib plist psd rtf au aiff
    """.split()
)
#: A quick scan opens this many files besides those with a recording's usual name, and none in a
#: folder that holds more than this many.
_QUICK_FILES = 200
#: After so many names, a quick scan takes the others from the last full one, if there was any.
_QUICK_NAMES = 10_000
_FILES_PER_REPORT = 500
_MOST_TITLE_LINES = 100


@dataclass
class Inventory:
    """What a scan found."""

    #: Newest first.
    recordings: list[Recording] = field(default_factory=list)
    binaries: list[str] = field(default_factory=list)
    #: The names in each of the workspace's own folders, by relative path ending in ``/``.
    folders: dict[str, list[str]] = field(default_factory=dict)
    #: The files that are worth opening, and those of them that the user named.
    likely: list[str] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    #: False if a quick scan left files unopened.
    is_complete: bool = True
    is_identified: bool = False

    def objects(self, root: Path) -> list[str]:
        """Return the files that are named like a compiler's objects. A scan opens none of them."""
        folders = self.folders.items()
        return [
            str(root / f / name) for f, names in folders for name in names if name.endswith(".o")
        ]

    def files_named(self, names: Collection[str]) -> dict[str, list[str]]:
        """Return the relative paths of the workspace's files that have these names."""
        wanted, found = set(names), defaultdict(list)
        for folder, present in self.folders.items():
            for name in wanted.intersection(present):
                found[name].append(folder + name)
        return found


def list_files(
    root: Path, others: Sequence[Path], settings: Settings, *, is_quick: bool = False
) -> Inventory:
    """List the workspace, and other folders and files that the user named, opening none."""
    others = [*others, *((root / path).resolve() for path in settings.search)]
    inventory = Inventory(named={str(path) for path in others if path.is_file()})
    # A named file's neighbours may be part of its recording, or its binary.
    paths = [str(path) for name in inventory.named for path in _files_in(Path(name).parent)]
    budget = _QUICK_FILES
    tops = [str(root), *(str(path) for path in others if path.is_dir())]
    n_names = 0
    for folder, names in _walk(tops, settings.exclude, inventory):
        if is_quick and (budget <= 0 or len(names) > _QUICK_FILES):
            inventory.is_complete = False
            likely = _with_usual_names(names)
        else:
            likely = [name for name in names if not name.endswith(SKIPPED_SUFFIXES)]
            budget -= len(likely)
        paths += map(os.path.join(folder, "").__add__, likely)
        n_earlier, n_names = n_names, n_names + len(names) + 1
        is_large = is_quick and n_earlier < _QUICK_NAMES <= n_names
        # A source cannot be told from its namesakes without all names.
        if is_large and (last := Cache().find(_listing_key(root, settings), _Listing)):
            inventory.folders, inventory.is_complete = last.folders | inventory.folders, False
            paths += last.found
            break
    inventory.likely = list(dict.fromkeys([*paths, *inventory.named]))
    return inventory


def remember_listing(root: Path, settings: Settings, inventory: Inventory, cache: Cache) -> None:
    """Keep a full scan of a large workspace, so that the next quick one need not walk it all."""
    if sum(len(names) + 1 for names in inventory.folders.values()) >= _QUICK_NAMES:
        files = [file for recording in inventory.recordings for file in recording.files]
        found = [path for path in (*files, *inventory.binaries) if Path(path).is_relative_to(root)]
        cache.put(_listing_key(root, settings), _Listing(inventory.folders, found))


class _Listing(NamedTuple):
    folders: dict[str, list[str]]
    #: Recordings' files, and binaries.
    found: list[str]


def _listing_key(root: Path, settings: Settings) -> object:
    return "listing", root, settings.exclude


class Scanner:
    """Tells what listed files are, and opens one again only when it has changed."""

    def __init__(
        self, cache: Cache, root: Path, progress: Callable[[str, float | None], None] | None = None
    ) -> None:
        #: A format's name, ``program``, or nothing.
        self._verdicts = FileMemo[str](cache, ("verdicts", root), str)
        self._heads: dict[str, Head] = {}
        self._progress, self._n_opened = progress, 0

    def identify(self, inventory: Inventory) -> None:
        """Fill in the recordings and binaries."""
        heads: dict[str, list[Head]] = defaultdict(list)
        usual_names = set(
            _with_usual_names([path.rpartition(os.sep)[2] for path in inventory.likely])
        )
        for done, path in enumerate(inventory.likely):
            verdict = self._verdicts.get(path, self._identify)
            if self._progress and self._n_opened >= _FILES_PER_REPORT:
                self._n_opened = 0
                self._progress("looking for recordings", done / len(inventory.likely))
            is_usual = not verdict and path.rpartition(os.sep)[2] in usual_names
            if not (verdict or is_usual or path in inventory.named):
                continue
            if head := verdict in all_formats() and self._head(path):
                heads[verdict].append(head)
            if verdict == "program" or (head and is_program(head.data)):
                inventory.binaries.append(path)
            if not head and (is_usual or path in inventory.named) and os.path.exists(path):
                usual = _usual_format(path)
                kind = usual.kind if usual else "companion"
                inventory.recordings.append(make_recording(path, UNKNOWN, kind, [path]))
        self._verdicts.save()
        inventory.is_identified = True
        self._heads = {str(head.path): head for found in heads.values() for head in found}
        for name, found in heads.items():
            inventory.recordings += _group(all_formats()[name], found)
        # A file without a signature, such as one of a folder-mode perf.data, may be another's part.
        parts = {f for r in inventory.recordings if r.format != UNKNOWN for f in r.files}
        inventory.recordings = sorted(
            (r for r in inventory.recordings if r.format != UNKNOWN or r.path not in parts),
            key=lambda recording: (-recording.date, recording.path),
        )

    def _identify(self, path: str) -> str:
        self._heads.pop(path, None)
        self._n_opened += 1
        try:
            head = read_head(Path(path)) if os.path.getsize(path) else None
            if head and (format := format_of(head)):
                self._heads[path] = head
                return format.name
        except Exception as error:  # No one file may end the scan.
            if os.environ.get("HOTLENS_DEBUG") and not isinstance(error, OSError | HotlensError):
                raise
            return ""
        return "program" if head and is_program(head.data) else ""

    def _head(self, path: str) -> Head | None:
        try:
            return self._heads.get(path) or read_head(Path(path))
        except (OSError, HotlensError):
            return None


def why_unknown(path: str) -> str:
    """Say why a file is not read as a recording."""
    try:
        head = read_head(Path(path))
    except OSError as error:
        return f"it cannot be opened: {error.strerror}; check its permissions"
    if not head.data:
        return "the file is empty; record again, or wait for the recorder to finish"
    if is_program(head.data):
        return "it is a program, not a recording; profile it with `hotlens record -- PROGRAM`"
    lines = head.text.split("\n", _MOST_TITLE_LINES)
    for count in range(1, len(lines)):
        if format := format_of(replace(head, text="\n".join(lines[count:]))):
            cause = f"only from line {count + 1} on does it look like a recording ({format.name})"
            return f"{cause}; remove the {counted(count, 'line')} above"
    usual = _usual_format(path)
    expected = f"a {usual.name} recording" if usual else "a recording"
    remedy = "record it again" if usual else "the manual's page on formats lists them"
    return f"it is not {expected} in any format that Hotlens reads; {remedy}"


def _walk(
    tops: list[str], exclude: tuple[str, ...], inventory: Inventory
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder once, with its files: shallow ones first, linked ones last."""
    queue = deque([(tops[0], "", True)])
    later = deque((top, "", False) for top in tops[1:])
    visited = set()
    while queue or later:
        folder, relative, is_own = (queue or later).popleft()
        try:
            status = os.stat(folder)
            if (identity := (status.st_dev, status.st_ino or folder)) in visited:
                continue
            visited.add(identity)
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError as error:
            cause = f"the folder {folder} was not searched: {error.strerror}"
            inventory.problems.append(Problem(cause, severity="note"))
            continue
        if exclude:
            entries = [e for e in entries if not matches_any(relative + e.name, exclude)]
        names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
        if len(names) < len(entries):
            for entry in entries:
                inner = (entry.path, f"{relative}{entry.name}/")
                if entry.name in SKIPPED_FOLDERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    queue.append((*inner, is_own))
                elif entry.is_symlink() and os.path.isfile(entry):
                    names.append(entry.name)
                elif entry.is_symlink() and _is_worth_following(entry.path, tops[0]):
                    later.append((*inner, False))
        if is_own:
            inventory.folders[relative] = names
        yield folder, names


def _is_worth_following(link: str, root: str) -> bool:
    return os.path.isdir(link) and not Path(root).is_relative_to(os.path.realpath(link))


def _group(format: Format, heads: list[Head]) -> list[Recording]:
    if format.group:
        return format.group(heads)
    return [make_recording(head.path, format.name, format.kind, [head.path]) for head in heads]


def _files_in(folder: Path) -> list[Path]:
    try:
        return [
            p for p in folder.iterdir() if not p.name.endswith(SKIPPED_SUFFIXES) and p.is_file()
        ]
    except OSError:
        return []


def _usual_format(path: str) -> Format | None:
    name = os.path.basename(path)
    return next((format for format, usual in _usual_names() if usual.match(name)), None)


@cache
def _usual_names() -> list[tuple[Format, Pattern[str]]]:
    return [(format, any_of(list(format.usual_names))) for format in all_formats().values()]


def _with_usual_names(names: list[str]) -> list[str]:
    """Pick the names that recordings usually have, without a regular expression for each."""
    joined = "/".join(names)
    words = [(word, _pattern(usual)) for word, usual in _usual_words() if word in joined]
    return [name for word, usual in words for name in names if word in name and usual.match(name)]


@cache
def _usual_words() -> list[tuple[str, str]]:
    """Return the longest literal part of each usual name, with that name."""
    names = (name for format in all_formats().values() for name in format.usual_names)
    return [(max(re.split(r"[*?]|\[.*?\]", name), key=len), name) for name in names]


@cache
def _pattern(usual_name: str) -> Pattern[str]:
    return any_of([usual_name])
