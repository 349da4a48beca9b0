"""How much two paths, given as their parts, have in common."""

from collections.abc import Sequence


def common_start(left: Sequence[str], right: Sequence[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(left), len(right)))


def common_end(left: Sequence[str], right: Sequence[str]) -> int:
    return common_start(left[::-1], right[::-1])
