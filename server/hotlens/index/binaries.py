"""Finding the binary and the debug information that a recording names."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path, PurePath, PurePosixPath

from hotlens.binary.elf import Elf, ElfError, Identity, read_identity
from hotlens.index.dates import SLACK, modified
from hotlens.model.frames import Module
from hotlens.model.paths import common_end, common_start, relative_to
from hotlens.model.problems import Problem
from hotlens.model.recordings import FoundBinary

Answer = tuple[FoundBinary | None, Problem | None]

_SYSTEM = re.compile(
    r"^\[|^/(?:usr/)?(?:lib\w*|s?bin|share)/|^/(?:nix/store|gnu/store|snap|system|apex)/"
    r"|/(?:(?:site|dist)-packages|node_modules|\.rustup|\.pyenv|\.nvm|(?:ana|mini)?conda\d?)/"
    r"|(?:^|/)(?:node|deno|bun|java|(?:python|pypy|ruby|perl|php|lua|luajit)[\d.]*t?)$"
    r"|(?:^|/)lib(?:jvm|java|node|ruby|perl|std-[0-9a-f]+)\.so[\d.]*$"
    r"|(?:^|/)(?:ld-[\w.-]*|lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+|gcc_s|[gi]?omp5?|python[\d.]*)"
    r"(?:-[\d.]+)?)\.so[\d.]*$"
)
_DEBUG_FOLDER = "usr/lib/debug"
#: How the kernel marks the mapping of a file that has been removed or replaced.
_DELETED = " (deleted)"
_COPY = "copy the recorded build into the workspace or under --sysroot"


@lru_cache(maxsize=4096)
def is_system(path: str) -> bool:
    """Say whether a recorded path belongs to the system or a package, and not to the user."""
    return bool(_SYSTEM.search(path.removesuffix(_DELETED)))


class BinaryFinder:
    """Finds the modules of one recording. ``binaries`` are the workspace's ELF files."""

    def __init__(
        self,
        root: Path,
        binaries: Sequence[str],
        recording: str,
        sysroot: Path | None = None,
        path_map: Mapping[str, str] = {},
        debuginfod: bool = False,
        identify: Callable[[str], Identity | None] = read_identity,
        fetch_failures: set[Problem] | None = None,
    ) -> None:
        self._written = modified(recording)
        self._fetch_failures = set() if fetch_failures is None else fetch_failures
        self._root, self._binaries, self._sysroot = root, binaries, sysroot
        self._folder = Path(recording if os.path.isdir(recording) else os.path.dirname(recording))
        self._path_map, self._debuginfod = path_map, debuginfod
        self._identity = cache(identify)
        self._answers: dict[Module, Answer] = {}

    def find(self, module: Module) -> Answer:
        """Return the module's files, and what the user should know about them."""
        if module not in self._answers:
            path, build_id = module.path.removesuffix(_DELETED), module.build_id
            if build_id.strip("0"):
                self._answers[module] = self._by_id(path, build_id)
            elif path != module.path and not self._with_code(self._mapped(path)):
                cause = f"{path} had been deleted or replaced while it ran, and has no build id"
                remedy = "restart it and record again, or put the build that ran under --sysroot"
                self._answers[module] = None, _problem(path, cause, remedy, path, "binary rebuilt")
            else:
                self._answers[module] = self._by_path(path)
        return self._answers[module]

    def _by_id(self, recorded: str, build_id: str) -> Answer:
        named = [*self._mapped(recorded), *self._namesakes(recorded), *self._as_recorded(recorded)]
        local = [*named, *self._binaries, *self._id_places(build_id)]
        fetched = self._fetched(build_id, "executable")
        for path, identity in self._with_id(chain(local, fetched), build_id):
            if identity.has_code:
                found = FoundBinary(path, self._debug_file(path, identity, recorded), True)
                return found, _lack_of_debug_info(recorded, found, identity)
        for path, identity in self._with_id(local, build_id):
            if identity.has_dwarf:
                cause = f"only the debug file of {recorded} was found, and it has no code"
                return FoundBinary(path, path, True), _problem(recorded, cause, _COPY, path)
        for path in named:
            if (other := self._identity(path)) and other.has_code:
                cause = (
                    f"{self._shown(path)} was rebuilt or replaced since the recording: "
                    f"its build id is {other.build_id[:12] or 'missing'}, not {build_id[:12]}"
                )
                return None, _problem(
                    recorded, cause, f"record again, or {_COPY}", path, "binary rebuilt"
                )
        return None, self._missing(recorded, named)

    def _by_path(self, recorded: str) -> Answer:
        namesakes = self._with_code(self._namesakes(recorded))
        best = [p for p in namesakes if self._fit(p, recorded) == self._fit(namesakes[0], recorded)]
        as_recorded = self._with_code(self._as_recorded(recorded))
        # A namesake yields to the recorded file unless it lies where a moved tree would have it.
        if best and (as_recorded or is_system(recorded)) and not self._is_copy(best[0], recorded):
            best = []
        best = self._with_code(self._mapped(recorded))[:1] or best or as_recorded[:1]
        identities = [identity for path in best if (identity := self._identity(path))]
        if not identities:
            tried = chain(self._namesakes(recorded), self._as_recorded(recorded))
            return None, self._missing(recorded, tried)
        if len({i.build_id or path for path, i in zip(best, identities, strict=True)}) > 1:
            cause = f"{recorded} may be any of {', '.join(map(self._shown, best))}"
            remedy = "say which with path_map in hotlens.toml"
            return None, _problem(recorded, cause, remedy, recorded)
        path = best[0]
        is_later = 0 < self._written < modified(path) - SLACK
        is_later = is_later and path not in self._mapped(recorded)
        # Anywhere else, a late date may be that of a copy.
        if is_later and (path == recorded or self._is_built_here(path, recorded)):
            cause = f"{self._shown(path)} was rebuilt or replaced since the recording: it is newer"
            remedy = "record again, or put the recorded build under --sysroot"
            return None, _problem(recorded, cause, remedy, path, "binary rebuilt")
        found = FoundBinary(path, self._debug_file(path, identities[0], recorded), False)
        cause = f"{self._shown(path)} is unverified: the recording has no build id for it"
        note = Problem(cause, "if it was rebuilt since, record again", "note", path)
        if is_later:
            cause += ", and is older than it, so the lines are wrong unless it is a copy"
            note = _problem(recorded, cause, note.remedy, path)
        return found, _lack_of_debug_info(recorded, found, identities[0]) or note

    def _is_built_here(self, path: str, recorded: str) -> bool:
        """Tell whether a binary was compiled in this workspace, while the recorded one was not."""
        if Path(recorded).is_relative_to(self._root) or not os.path.isabs(recorded):
            return False
        folder = re.compile(re.escape(os.fsencode(self._root)) + b"[/\0]")
        with suppress(ElfError):
            return any(folder.search(Elf(path).data(s)) for s in (".debug_line_str", ".debug_str"))
        return False

    def _debug_file(self, path: str, identity: Identity, recorded: str) -> str | None:
        if identity.has_dwarf:
            return path
        name, checksum = identity.debuglink or ("", 0)
        linked = list(self._link_places(path, recorded, PurePosixPath(name).name)) if name else []
        if build_id := identity.build_id:
            local = chain(linked, self._id_places(build_id), self._binaries)
            fitting = self._with_id(chain(local, self._fetched(build_id, "debuginfo")), build_id)
            return next((place for place, other in fitting if other.has_dwarf), None)
        with_dwarf = (p for p in linked if (other := self._identity(p)) and other.has_dwarf)
        return next((place for place in with_dwarf if _crc(place) == checksum), None)

    def _namesakes(self, recorded: str) -> list[str]:
        """Return the workspace's files of the same name, the likeliest first."""
        name = os.sep + PurePosixPath(recorded).name
        paths = sorted(path for path in self._binaries if path.endswith(name))
        return sorted(paths, key=lambda path: self._fit(path, recorded), reverse=True)

    def _fit(self, path: str, recorded: str) -> tuple[int, bool, int, int]:
        """Rank by the common suffix, then by nearness to the recording."""
        parts = PurePath(path).parts
        suffix = common_end(parts, PurePosixPath(recorded).parts)
        shared = common_start(parts, self._folder.parts)
        return suffix, shared + suffix >= len(parts), shared, -len(parts)

    def _is_copy(self, path: str, recorded: str) -> bool:
        suffix, is_above_recording, _, _ = self._fit(path, recorded)
        return suffix > 2 or (is_above_recording and (suffix > 1 or not is_system(recorded)))

    def _mapped(self, recorded: str) -> Iterator[str]:
        """Yield where the user's settings put a path."""
        path = PurePosixPath(recorded)
        for prefix in sorted(self._path_map, key=len, reverse=True):
            if path.is_relative_to(prefix):
                yield str(self._root / self._path_map[prefix] / path.relative_to(prefix))
        if self._sysroot:
            yield str(self._sysroot / recorded.lstrip("/"))

    def _as_recorded(self, recorded: str) -> Iterator[str]:
        if not recorded.startswith("["):
            yield os.path.normpath(self._folder / recorded)

    def _debug_folders(self) -> list[Path]:
        nix = filter(None, os.environ.get("NIX_DEBUG_INFO_DIRS", "").split(":"))
        tops = filter(None, (self._sysroot, Path("/")))
        return [*(top / _DEBUG_FOLDER for top in tops), *map(Path, nix)]

    def _id_places(self, build_id: str) -> Iterator[str]:
        """Yield the files that build-id folders and perf's cache would have."""
        perf_cache = os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug")
        for spelling in _spellings(build_id):
            for folder in (*self._debug_folders(), self._root / ".debug", Path(perf_cache)):
                stem = str(folder / ".build-id" / spelling[:2] / spelling[2:])
                yield from (stem + end for end in (".debug", "", "/elf", "/debug", "/vdso"))

    def _link_places(self, path: str, recorded: str, name: str) -> Iterator[str]:
        for folder in (Path(path).parent, Path(os.path.realpath(path)).parent):
            yield from (str(folder / name), str(folder / ".debug" / name))
        for folder in self._debug_folders():
            yield str(folder / os.path.dirname(recorded).lstrip("/") / name)
        yield from self._namesakes(name)

    def _fetched(self, build_id: str, kind: str) -> Iterator[str]:
        if self._debuginfod:
            from hotlens.index.debuginfod import fetch

            for spelling in _spellings(build_id):
                if path := fetch(spelling, kind, self._fetch_failures):
                    yield path

    def _with_id(self, paths: Iterable[str], build_id: str) -> Iterator[tuple[str, Identity]]:
        for path in paths:
            if (identity := self._identity(path)) and _padded(identity.build_id) == _padded(
                build_id
            ):
                yield path, identity

    def _with_code(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if (identity := self._identity(path)) and identity.has_code]

    def _missing(self, recorded: str, tried: Iterable[str]) -> Problem:
        for path in tried:
            if os.path.isfile(path) and not self._identity(path):
                cause = f"{self._shown(path)} is damaged, unreadable or not an ELF binary"
                return _problem(recorded, cause, _COPY, path)
        return _problem(
            recorded, f"the binary {recorded} was not found", _COPY, recorded, "binary missing"
        )

    def _shown(self, path: str) -> str:
        return relative_to(self._root, path)


def _problem(recorded: str, cause: str, remedy: str, file: str, title: str = "") -> Problem:
    if not is_system(recorded):
        return Problem(cause, remedy, "partial", file, title)
    if remedy == _COPY:
        remedy = "for its functions' names, give the recording machine's files with --sysroot"
    return Problem(cause, "" if recorded.startswith("[") else remedy, "note", file, title)


def _lack_of_debug_info(recorded: str, found: FoundBinary, identity: Identity) -> Problem | None:
    if found.debug_path:
        return None
    name, path = os.path.basename(recorded), found.path
    if identity.is_cut:
        return _problem(recorded, f"{name} is cut short", "copy it again", path)
    cause = f"{name} has no debug information" + (
        "" if found.is_verified else ", and is unverified"
    )
    if is_system(recorded):
        remedy = "for all of its functions' names, install its debug package"
        return _problem(recorded, cause, remedy, path)
    remedy = (
        "build it unstripped and with -g (in CMake, RelWithDebInfo; in Cargo, `debug = true`; "
        "in Go, without -s or -w) and record again, "
        "or put its debug file in the workspace"
    )
    return _problem(recorded, cause, remedy, path, "no debug info")


def _padded(build_id: str) -> str:
    """perf keeps 20 bytes of every build id."""
    return build_id.lower().ljust(40, "0")[:40]


def _spellings(build_id: str) -> list[str]:
    """Return a build id and the shorter ones that it may be padded from."""
    if not re.fullmatch("[0-9a-f]{4,}", build_id):
        return []
    shorter = [build_id[:n] for n in (16, 32) if n < len(build_id) and not build_id[n:].strip("0")]
    return [*shorter, build_id]


def _crc(path: str) -> int | None:
    checksum = 0
    try:
        with open(path, "rb") as file:
            while piece := file.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
    except OSError:
        return None
    return checksum
