"""Lookups for locating, which notice a rebuild between finding a binary and having read it."""

from collections.abc import Callable
from typing import Any

from hotlens.binary.builds import check_file, rebuilt_while_read
from hotlens.index.cache import file_signature
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, Module
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import FoundBinary

FindBinary = Callable[[Module], FoundBinary | None]


class WatchedLookup:
    """Stands in for a ``Lookup``. Each request for a binary ends the reading of the last one."""

    def __init__(self, lookup: Lookup, earlier: Facts | None) -> None:
        self._lookup = lookup
        self._problems: list[Problem] = getattr(lookup, "problems", [])
        self._held: dict[Module, list[Problem]] = {}
        self._signatures: dict[str, tuple[int, ...]] = {}
        self._last: tuple[Module, FoundBinary] | None = None
        pairs = zip(earlier.frames, earlier.sites, strict=False) if earlier else ()
        self._settled = {
            frame.module
            for frame, site in pairs
            if site.lines and isinstance(frame, FileOffset | ElfAddress)
        }

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lookup, name)

    def binary(self, module: Module) -> FoundBinary | None:
        found = self._find(module)
        self._problems += self._held.pop(module)
        return found

    def if_there(self, module: Module) -> FoundBinary | None:
        """Find a binary that can be done without, and so is not reported as missing."""
        found = self._find(module)
        # What the store knows outranks a file that may be a later build.
        return None if found and not found.is_verified and module in self._settled else found

    def check(self) -> None:
        """Raise ``HotlensError`` if the binary that was last asked for has been rebuilt."""
        if not self._last:
            return
        module, found = self._last
        for path in {found.path, found.debug_path or found.path}:
            # Without the change time, which perf moves when it links a file into its cache.
            whole = file_signature(path)
            if (signature := whole[:2] + whole[3:]) != self._signatures.get(path):
                if path in self._signatures and not found.is_verified:
                    raise rebuilt_while_read(path)
                if path == found.path or path in self._signatures:
                    check_file(module, found, path)
                self._signatures[path] = signature

    def _find(self, module: Module) -> FoundBinary | None:
        self.check()
        n_before = len(self._problems)
        found = self._lookup.binary(module)
        self._held.setdefault(module, []).extend(self._problems[n_before:])
        del self._problems[n_before:]
        self._last = (module, found) if found else None
        self.check()
        return found
