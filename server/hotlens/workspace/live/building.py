"""What a workspace has built, and what it can compile on request."""

import os
from functools import lru_cache
from pathlib import Path

from hotlens.index.cache import file_signature
from hotlens.index.cmake import CACHE, cmake_commands, databases
from hotlens.index.discovery import Inventory
from hotlens.model.listings import GeneratedLines
from hotlens.source.text import C_SUFFIXES, read_source, read_source_bytes


def build_stamp(root: Path, inventory: Inventory) -> int:
    """Objects are only counted, as there may be very many."""
    linked = map(file_signature, inventory.binaries)
    configured = map(_signature, databases(root, inventory))
    n_objects = sum(name.endswith(".o") for names in inventory.folders.values() for name in names)
    return hash((frozenset(linked), frozenset(configured), n_objects))


def compilable(root: Path, inventory: Inventory, file: str) -> GeneratedLines:
    name = os.path.basename(file)
    is_known = name.endswith(C_SUFFIXES) and not name.endswith((".cu", ".cuh"))
    if is_known and any(_has(each, _signature(each), name) for each in databases(root, inventory)):
        return _functions(file, read_source(file) or "")
    return GeneratedLines()


def _signature(database: str) -> tuple[int, ...]:
    """CMake leaves its cache alone when only the list of sources changes."""
    if os.path.basename(database) == CACHE:
        database = os.path.join(os.path.dirname(database), "CMakeFiles", "cmake.check_cache")
    return file_signature(database)


@lru_cache(maxsize=256)
def _has(database: str, signature: tuple[int, ...], name: str) -> bool:
    if os.path.basename(database) == CACHE:
        return any(os.path.basename(each.file) == name for each in cmake_commands(database))
    data = read_source_bytes(database) or b""
    return any(os.fsencode(f'{before}{name}"') in data for before in '/\\"')


@lru_cache(maxsize=16)
def _functions(file: str, text: str) -> GeneratedLines:
    from hotlens.source.definitions import LAMBDA, parse_source

    definitions = parse_source(file, text).definitions
    lines = (each.line for each in definitions if not each.is_implicit and each.name != LAMBDA)
    return GeneratedLines(text, functions={line: line for line in lines})
