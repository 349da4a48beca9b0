"""LLVM's text encoding. Profiles reach millions of lines, so all lines advance in lockstep."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hotlens.formats._input import blocks_of, open_text
from hotlens.formats.afdo.profile import (
    DAMAGED,
    Instances,
    Lines,
    Profile,
    Targets,
    Traits,
    check_depth,
)
from hotlens.model import limits
from hotlens.model.problems import HotlensError, Problem

#: Small enough for the columns of a piece to stay in the processor's cache.
_PIECE = 1 << 20
_SPACE, _NEWLINE, _COLON, _DOT, _ZERO, _HASH, _BANG = b" \n:.0#!"
_LINE, _INSTANCE, _METADATA, _DAMAGED = range(4)
_TARGET = re.compile(r" *(.[^:]*+(?::[^:]*+)*?):(\d{1,20})(?= |$)")


class _Rows(NamedTuple):
    """The lines that are neither blank nor comments."""

    kind: np.ndarray
    depth: np.ndarray
    offset: np.ndarray
    discriminator: np.ndarray
    #: A line's count, or an instance's total.
    value: np.ndarray
    #: Positions in the file: of the row's start, and of the targets or metadata in it, else 0.
    start: np.ndarray
    rest: np.ndarray
    #: These two have entries for instances and damaged rows only.
    name: np.ndarray
    head: np.ndarray


def read_text(path: Path) -> Profile:
    problems: list[Problem] = []
    ids: dict[bytes, int] = defaultdict(count(1).__next__, {DAMAGED.encode(): 0})
    text, pieces = bytearray(), []
    for piece in _pieces(path, problems):
        pieces.append(_rows(piece, len(text), ids))
        text += piece
    rows = _Rows(*map(np.concatenate, zip(*pieces, strict=True))) if pieces else None
    pieces.clear()
    if rows is None or not (rows.kind == _INSTANCE).any():
        raise HotlensError("it holds no function's record, so it is not a sample profile")
    profile = _profile(rows, [name.decode() for name in ids], text)
    profile.problems += problems
    return profile


def _pieces(path: Path, problems: list[Problem]) -> Iterator[bytes]:
    size = tab = 0
    with open_text(path, problems) as file:
        for block in blocks_of(file, _PIECE):
            # Indentation is depth. A tab is one level if the first level is one, else eight spaces.
            tab = tab or (1 if re.search(r":\d+:\d+ *\n+\t", block) else 8)
            piece = block.expandtabs(tab) if "\t" in block else block
            data = piece.removesuffix("\n").encode() + b"\n"
            if (size := size + len(data)) > limits.WHOLE_BYTES:
                raise HotlensError(f"it is larger than the limit of {limits.WHOLE_BYTES >> 30} GiB")
            yield data


def _rows(piece: bytes, base: int, ids: dict[bytes, int]) -> _Rows:
    # The padding lets a look just beyond a line, or before the first, go unchecked.
    data = np.frombuffer(piece + b"\n\n\n\n", np.uint8)
    start, first, end = _extents(data)
    depth = (first - start).astype(np.int32)

    offset, at, is_sound = _numbers(data, first)
    discriminator = np.zeros(len(start), np.uint64)
    dotted = np.flatnonzero(data[at] == _DOT)
    discriminator[dotted], at[dotted], has_digits = _numbers(data, at[dotted] + 1)
    is_sound[dotted] &= has_digits
    is_sound &= (data[at] == _COLON) & (offset <= 0xFFFF) & (discriminator <= 0xFFFFFFFF)
    is_sound &= depth > 0
    body = _skip_spaces(data, at + 1)
    value, after, has_count = _numbers(data, body)
    is_line = is_sound & has_count & ((after == end) | (data[after] == _SPACE))
    is_metadata = (depth > 0) & (data[first] == _BANG)
    rest = np.where(is_metadata, first + base, np.where(is_line & (after < end), after + base, 0))

    others = np.flatnonzero(~is_line & ~is_metadata)
    is_top = depth[others] == 0
    name_start = np.where(is_top, start[others], body[others])
    name_end, value[others], head, is_named = _endings(data, end[others], is_top)
    is_named &= (is_top | is_sound[others]) & (name_start < name_end)
    spans = zip(name_start[is_named].tolist(), name_end[is_named].tolist(), strict=True)
    name = np.zeros(len(others), np.int64)
    name[is_named] = [ids[piece[low:high]] for low, high in spans]
    value[others[~is_named]] = 0

    kind = np.where(is_metadata, _METADATA, _LINE).astype(np.int8)
    kind[others] = np.where(is_named, _INSTANCE, _DAMAGED)
    place = (offset * is_sound).astype(np.uint16), (discriminator * is_sound).astype(np.uint32)
    positions = (start + base).astype(np.uint32), rest.astype(np.uint32)
    return _Rows(kind, depth, *place, value, *positions, name, head)


def _extents(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each row starts, and where its text starts and ends."""
    end = np.flatnonzero(data[:-4] == _NEWLINE)
    start = np.append(0, end[:-1] + 1)
    is_text = data > _SPACE
    word_starts = np.append(np.flatnonzero(is_text[1:] > is_text[:-1]) + 1, len(data) - 1)
    first = np.where(is_text[start], start, word_starts[np.searchsorted(word_starts, start)])
    kept = (first < end) & (data[first] != _HASH)
    start, first, end = start[kept], first[kept], end[kept]
    if not is_text[end - 1].all():
        word_ends = np.flatnonzero(is_text[1:] < is_text[:-1]) + 1
        end = word_ends[np.searchsorted(word_ends, end, "right") - 1]
    return start, first, end


def _endings(data: np.ndarray, end: np.ndarray, is_top: np.ndarray) -> tuple[np.ndarray, ...]:
    """Read ``:total`` or ``:total:head``; return where it starts, both, and whether it is there."""
    colons = np.append([0, 0], np.flatnonzero(data == _COLON))
    last = np.searchsorted(colons, end) - 1
    total, after, is_sound = _numbers(data, colons[last] + 1)
    is_sound &= after == end
    head, top = total * is_top, np.flatnonzero(is_top)
    total[top], after, has_total = _numbers(data, colons[last[top] - 1] + 1)
    is_sound[top] &= has_total & (after == colons[last[top]])
    return colons[last - is_top], total, head, is_sound


def _numbers(data: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the decimal numbers at these positions, their ends, and whether each is one."""
    digit = data[at] - np.uint8(_ZERO)
    is_number = digit < 10
    value, end = digit.astype(np.uint64), at + is_number
    rows = np.flatnonzero(data[end] - np.uint8(_ZERO) < 10)
    for length in range(2, 22):
        if not len(rows):
            break
        position = end[rows]
        digit = data[position] - np.uint8(_ZERO)
        if length >= 20:
            is_number[rows] &= (value[rows] <= (np.uint64(2**64 - 1) - digit) // 10) & (
                length == 20
            )
        value[rows] = value[rows] * 10 + digit
        end[rows] = position = position + 1
        rows = rows[data[position] - np.uint8(_ZERO) < 10]
    return value, end, is_number


def _skip_spaces(data: np.ndarray, at: np.ndarray) -> np.ndarray:
    at = at + (data[at] == _SPACE)
    if (data[at] == _SPACE).any():
        others = np.flatnonzero(data != _SPACE)
        return np.asarray(others[np.searchsorted(others, at)])
    return np.asarray(at)


def _profile(rows: _Rows, names: list[str], text: bytearray) -> Profile:
    is_heading = (rows.kind == _INSTANCE) | (rows.kind == _DAMAGED)
    headings = np.flatnonzero(is_heading)
    is_lost = _misnested(rows.depth, is_heading)
    check_depth(int(rows.depth[~is_lost].max(initial=0)))
    owner = _owners(rows.depth, headings)
    # A last instance holds the lines whose own is unknown.
    owner[is_lost] = len(headings)
    name, parent = np.where(is_lost[headings], 0, rows.name), owner[headings]
    parent[is_lost[headings]] = -1
    place = rows.offset[headings].astype(np.int64), rows.discriminator[headings].astype(np.int64)
    instances = Instances(name, parent, *place, rows.value[headings], rows.head)
    if is_lost.any():
        last = zip(instances, (0, -1, 0, 0, 0, 0), strict=True)
        instances = Instances(*(np.append(its, its.dtype.type(one)) for its, one in last))

    is_line = rows.kind == _LINE
    rest = rows.rest[is_line]
    columns = (owner, rows.offset, rows.discriminator, rows.value)
    lines = Lines._make([*(column[is_line] for column in columns), rest != 0])

    def row_at(position: int) -> str:
        return text[position : text.index(b"\n", position)].decode().rstrip()

    def targets(row: int) -> Targets:
        at, found = 0, []
        spelt = row_at(start) if (start := rest.item(row)) else ""
        while at < len(spelt) and (target := _TARGET.match(spelt, at)):
            found.append((target[1], int(target[2])))
            at = target.end()
        return found

    starts = np.append(rows.start[headings], len(text))
    tops = np.append(np.flatnonzero(parent < 0), len(headings))

    def text_of(instance: int) -> bytes:
        return bytes(text[starts[instance] : starts[tops[np.searchsorted(tops, instance) + 1]]])

    metadata = defaultdict(list)
    marked = rows.kind == _METADATA
    for instance, position in zip(owner[marked].tolist(), rows.rest[marked].tolist(), strict=True):
        metadata[instance].append(row_at(position))
    traits = Traits(
        is_probe_based=any(r.startswith("!CFGChecksum") for rs in metadata.values() for r in rs),
        is_context_sensitive=any(name.startswith("[") for name in names[1:]),
        is_md5=len(names) > 1 and all(name.isdecimal() for name in names[1:]),
    )
    problems = _damage(rows.start[is_lost | (rows.kind == _DAMAGED)], text)
    return Profile(
        "text", names, instances, lines, targets, traits, dict(metadata), b"", text_of, problems
    )


def _misnested(depth: np.ndarray, is_heading: np.ndarray) -> np.ndarray:
    """Mark each row that is indented too far, and the rest of its top-level record."""
    is_wrong = depth > np.append(0, (depth + is_heading)[:-1])
    if not is_wrong.any():
        return np.asarray(is_wrong)
    number = np.arange(1, len(depth) + 1)
    last_top = np.maximum.accumulate(number * (depth == 0))
    return np.asarray(np.maximum.accumulate(number * is_wrong) > last_top)


def _owners(depth: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Return, for each row, the last heading before it that is one level up, or -1."""
    # Sorted by level, each heading comes just before the rows that it owns.
    rows = np.sort(np.append(2 * np.arange(len(depth)), 2 * headings + 1), kind="stable")
    is_owner = (rows & 1).astype(bool)
    level = (depth[rows >> 1].clip(max=limits.NESTING) + is_owner).astype(np.int16)
    order = np.argsort(level, kind="stable")
    rows, is_owner = rows[order] >> 1, is_owner[order]
    numbers = np.append(-1, np.searchsorted(headings, rows[is_owner]))
    owner = np.empty(len(depth), np.int64)
    owner[rows[~is_owner]] = numbers[np.cumsum(is_owner)[~is_owner]]
    return owner


def _damage(starts: np.ndarray, text: bytearray) -> list[Problem]:
    if not len(starts):
        return []
    number = text.count(b"\n", 0, int(starts[0])) + 1
    more = f", nor are {len(starts) - 1:,} more" if len(starts) > 1 else ""
    return [Problem(f"line {number:,} is not a record of a profile{more}", "mend or remove it")]
