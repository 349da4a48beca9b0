"""The latest result of ``hotlens bench``, which lies beside its benchmark."""

import os
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from hotlens.formats._json import read_json
from hotlens.model.benchmarks import Comparison, Rerun
from hotlens.model.problems import HotlensError, Problem

SUFFIX = ".bench.json"
_VERSION = 1


class Stored(Struct, kw_only=True):
    format: Literal["hotlens-bench"] = "hotlens-bench"
    version: int = _VERSION
    comparison: Comparison
    #: Its binary is relative to this file's folder.
    rerun: Rerun = field(default_factory=Rerun)


def stored_json(comparison: Comparison, rerun: Rerun, benchmark: Path) -> bytes:
    if rerun.binary:
        binary = os.path.relpath(rerun.binary, benchmark.parent)
        rerun = msgspec.structs.replace(rerun, binary=binary)
    return (
        msgspec.json.format(msgspec.json.encode(Stored(comparison=comparison, rerun=rerun))) + b"\n"
    )


def read_stored(path: str, problems: list[Problem]) -> Stored:
    stored = read_json(path, Stored, problems)
    if stored.version > _VERSION:
        raise HotlensError("a newer Hotlens wrote it; upgrade")
    if stored.rerun.binary:
        stored.rerun.binary = os.path.join(os.path.dirname(path), stored.rerun.binary)
    return stored
