"""Comparing and spelling paths, without looking at a disk."""

import os
from collections.abc import Sequence
from pathlib import Path


def common_start(left: Sequence[str], right: Sequence[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(left), len(right)))


def common_end(left: Sequence[str], right: Sequence[str]) -> int:
    return common_start(left[::-1], right[::-1])


def relative_to(root: str | Path, path: str) -> str:
    """Spell a path as users see it: relative to the root with ``/``, or absolute outside it."""
    prefix = os.fspath(root).rstrip(os.sep) + os.sep
    if (path + os.sep).startswith(prefix):
        return path[len(prefix) :].replace(os.sep, "/") or "."
    return path
