"""Stacks of source lines as columns, for compiled code, which has very many.

A *scope* is one file's share of a function, or of a call that was inlined. A stack is one number,
its *key*: the index of the innermost scope in the upper half, and the line in the lower. A scope
holds the key of the stack that called it. -1 is the empty stack.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from hotlens.model.columns import Ragged, distinct, in_order_of_appearance
from hotlens.model.frames import SourceLine

Stack = tuple[SourceLine, ...]
LINE_BITS = 32
_LINE = (1 << LINE_BITS) - 1


class StackTable(Struct):
    """Columns with a row per scope. A caller's scope comes before its callee's."""

    texts: list[str]
    #: Indexes into ``texts``.
    file: np.ndarray
    function: np.ndarray
    function_line: np.ndarray
    caller: np.ndarray

    def frames(self, keys: np.ndarray) -> Ragged:
        """Return, per key, itself and the keys of its callers."""
        levels, rows = [], np.flatnonzero(keys >= 0)
        lengths, keys = np.zeros(len(keys), np.int64), keys[rows]
        while len(rows):
            levels.append((rows, keys))
            lengths[rows] += 1
            keys = self.caller[keys >> LINE_BITS]
            rows, keys = rows[keys >= 0], keys[keys >= 0]
        frames = Ragged.from_lengths(lengths, np.empty(lengths.sum(), np.int64))
        for depth, (rows, keys) in enumerate(levels):
            frames.items[frames.starts[rows] + depth] = keys
        return frames

    def lines(self, keys: np.ndarray) -> list[SourceLine]:
        """Return the innermost line of each stack."""
        scopes, text = keys >> LINE_BITS, self.texts.__getitem__
        files, functions = (map(text, c[scopes].tolist()) for c in (self.file, self.function))
        numbers = (keys & _LINE).tolist()
        return list(map(SourceLine, files, numbers, functions, self.function_line[scopes].tolist()))

    def stacks(self, keys: np.ndarray) -> list[Stack]:
        frames = self.frames(keys)
        used, which = np.unique(frames.items, return_inverse=True)
        lines = tuple(map(self.lines(used).__getitem__, which.tolist()))
        return [lines[start:end] for start, end in pairwise(frames.starts.tolist())]

    def outermost(self, keys: np.ndarray) -> np.ndarray:
        """Return the key of each stack's last line. None may be empty."""
        frames = self.frames(keys)
        return np.asarray(frames.items[frames.starts[1:] - 1])

    def scopes_of(self, keys: np.ndarray) -> np.ndarray:
        """Return, per scope, whether any of these stacks passes through it."""
        is_used = np.zeros(len(self.file), bool)
        while len(keys := keys[keys >= 0]):
            is_new = np.zeros_like(is_used)
            is_new[keys >> LINE_BITS] = True
            keys = self.caller[is_new & ~is_used]
            is_used |= is_new
        return is_used

    def cut(self, keys: np.ndarray) -> tuple["StackTable", np.ndarray]:
        """Return no more of the table than these stacks need, and their keys in that."""
        is_used = self.scopes_of(keys)
        numbers = np.append(np.cumsum(is_used) - 1, -1)

        def moved(keys: np.ndarray) -> np.ndarray:
            return np.asarray(numbers[keys >> LINE_BITS] << LINE_BITS | keys & _LINE)

        names = np.concatenate([self.file[is_used], self.function[is_used]])
        texts, names = np.unique(names, return_inverse=True)
        file, function = np.split(names.astype(np.int32), 2)
        columns = file, function, self.function_line[is_used], moved(self.caller[is_used])
        return StackTable([self.texts[text] for text in texts.tolist()], *columns), moved(keys)


class TableBuilder:
    """Gives equal stacks equal keys."""

    def __init__(self) -> None:
        self._texts: dict[str, int] = {}
        self._scopes: dict[tuple[int, int, int, int], int] = {}

    def key(self, file: str, function: str, function_line: int, caller: int) -> int:
        """Return the key of a scope's line 0, to which any other line can be added."""
        texts, scopes = self._texts, self._scopes
        path, name = texts.setdefault(file, len(texts)), texts.setdefault(function, len(texts))
        return scopes.setdefault((path, name, function_line, caller), len(scopes)) << LINE_BITS

    def add(self, table: StackTable, keys: np.ndarray) -> np.ndarray:
        """Take in another table, and return what some of its keys are now."""
        firsts, texts = list[int](), table.texts
        columns = table.file, table.function, table.function_line, table.caller
        for file, function, line, caller in zip(*(c.tolist() for c in columns), strict=True):
            caller = caller if caller < 0 else firsts[caller >> LINE_BITS] | caller & _LINE
            firsts.append(self.key(texts[file], texts[function], line, caller))
        return np.asarray(np.array([*firsts, -1])[keys >> LINE_BITS] | keys & _LINE)

    def table(self) -> StackTable:
        *small, caller = np.array(list(self._scopes), np.int64).reshape(-1, 4).T
        file, function, function_line = (column.astype(np.int32) for column in small)
        return StackTable(list(self._texts), file, function, function_line, caller.copy())


class TabledStacks(Sequence[Stack]):
    """The stacks of one code. They become objects only when somebody looks at one."""

    def __init__(self, table: StackTable, keys: np.ndarray) -> None:
        self.table, self.keys = table, keys

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        return self._stacks[index]

    def __iter__(self) -> Iterator[Stack]:
        return iter(self._stacks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._stacks == list(other)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self._stacks,)

    @cached_property
    def _stacks(self) -> list[Stack]:
        return self.table.stacks(self.keys)


def stacks_at(wanted: Sequence[tuple[TabledStacks, int]]) -> list[Stack]:
    """Return one stack of each of many codes, and leave their others as columns."""
    found: dict[int, Stack] = {}
    for table, members in _by_table([stacks for stacks, _ in wanted]):
        keys = np.array([stacks.keys[at] for stacks, at in map(wanted.__getitem__, members)])
        found.update(zip(members, table.stacks(keys), strict=True))
    return [found[index] for index in range(len(wanted))]


def one_table(groups: Sequence[TabledStacks]) -> tuple[StackTable, Ragged]:
    """Return a table of just these stacks, and each group's keys in it."""
    parts, n_scopes, n_texts = [TableBuilder().table()], 0, 0
    keys: dict[int, np.ndarray] = {}
    for table, members in _by_table(groups):
        table, cut = table.cut(_keys(groups, members))
        shift = n_scopes << LINE_BITS
        ends = np.cumsum([len(groups[member]) for member in members]).tolist()
        cut += shift
        keys |= {m: cut[end - len(groups[m]) : end] for m, end in zip(members, ends, strict=True)}
        table.caller[table.caller >= 0] += shift
        table.file += n_texts
        table.function += n_texts
        parts.append(table)
        n_scopes, n_texts = n_scopes + len(table.file), n_texts + len(table.texts)
    columns = zip(*((t.file, t.function, t.function_line, t.caller) for t in parts), strict=True)
    whole = StackTable([text for t in parts for text in t.texts], *map(np.concatenate, columns))
    items = np.concatenate([np.empty(0, np.int64), *(keys[m] for m in range(len(groups)))])
    return whole, Ragged.from_lengths(np.array(list(map(len, groups)), np.int64), items)


def number_lines(
    groups: Sequence[Sequence[Stack]], is_wanted: Callable[[str], bool]
) -> tuple[list[SourceLine], Ragged]:
    """Return the lines in the wanted files, in order of appearance, and each stack as indexes.

    Other files' lines are -1. A line may be listed more than once.
    """
    numbers: dict[SourceLine, int] = {}
    stacks: dict[Stack, int] = {}
    rows = [
        np.array([stacks.setdefault(stack, len(stacks)) for stack in group], np.int64)
        if not isinstance(group, TabledStacks)
        else np.arange(len(group))
        for group in groups
    ]
    plain = [
        [numbers.setdefault(x, len(numbers)) if is_wanted(x.file) else -1 for x in stack]
        for stack in stacks
    ]
    lines, parts, n_rows = list(numbers), [Ragged.from_rows(plain)], len(plain)
    for table, members in _by_table(groups):
        frames = table.frames(_keys(groups, members))
        is_kept = np.zeros(len(table.texts), bool)
        files = distinct(table.file)
        is_kept[files] = [is_wanted(table.texts[file]) for file in files.tolist()]
        kept = np.flatnonzero(is_kept[table.file][frames.items >> LINE_BITS])
        used, which = np.unique(_uncalled(table, frames.items[kept]), return_inverse=True)
        frames.items = np.full(len(frames.items), -1, np.int32)
        frames.items[kept] = which + len(lines)
        lines += table.lines(used)
        parts.append(frames)
        for member in members:
            rows[member] += n_rows
            n_rows += len(rows[member])
    frames = Ragged.stacked(parts).take(np.concatenate(rows))
    order, frames.items[frames.items >= 0] = in_order_of_appearance(frames.items[frames.items >= 0])
    return [lines[index] for index in order.tolist()], frames


def lines_in(groups: Sequence[Sequence[Stack]]) -> Iterator[SourceLine]:
    """Yield every line of these stacks at least once."""
    for stack in {s for group in groups if not isinstance(group, TabledStacks) for s in group}:
        yield from stack
    for table, members in _by_table(groups):
        keys = table.frames(_keys(groups, members)).items
        yield from table.lines(distinct(_uncalled(table, keys)))


def files_in(groups: Sequence[Sequence[Stack]]) -> set[str]:
    """Return the paths that these stacks name."""
    plain = (group for group in groups if not isinstance(group, TabledStacks))
    files = {line.file for group in plain for stack in group for line in stack}
    for table, members in _by_table(groups):
        used = table.file[table.scopes_of(_keys(groups, members))]
        files.update(table.texts[file] for file in distinct(used).tolist())
    return files - {""}


def _uncalled(table: StackTable, keys: np.ndarray) -> np.ndarray:
    """Give stacks one key where their innermost lines are equal."""
    _, names = np.unique(table.file.astype(np.int64) << 32 | table.function, return_inverse=True)
    _, firsts, which = np.unique(names << 32 | table.function_line, True, True)
    return np.asarray(firsts[which][keys >> LINE_BITS] << LINE_BITS | keys & _LINE)


def _keys(groups: Sequence[Any], members: list[int]) -> np.ndarray:
    return np.concatenate([groups[member].keys for member in members])


def _by_table(groups: Sequence[Sequence[Stack]]) -> Iterable[tuple[StackTable, list[int]]]:
    found: dict[int, tuple[StackTable, list[int]]] = {}
    for index, group in enumerate(groups):
        if isinstance(group, TabledStacks):
            found.setdefault(id(group.table), (group.table, []))[1].append(index)
    return found.values()
