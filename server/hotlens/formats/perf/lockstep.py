"""Unwinding many stacks at once, one frame of each per step.

Nearly every frame follows one simple kind of rule. ``binary.unwind`` does the other stacks, and
is the reference for what happens here.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hotlens.binary.unwind import Machine, Rule
from hotlens.formats.perf.interning import Numbering, combined

_UNKNOWN, _OUTERMOST, _SIMPLE, _OTHER = range(4)
#: A step over fewer stacks than this takes longer than unwinding them one by one.
_FEWEST = 8


class Copies(NamedTuple):
    """Per sample: its address space, its registers, and where in a batch its stack copy lies."""

    state: np.ndarray
    program_counter: np.ndarray
    #: Counted from the stack pointer.
    frame_pointer: np.ndarray
    start: np.ndarray
    size: np.ndarray


class Walk(NamedTuple):
    #: For each depth, the samples that reach it and their addresses there.
    steps: list[tuple[np.ndarray, np.ndarray]]
    is_whole: np.ndarray
    #: The samples that were given up, whose steps mean nothing.
    is_left: np.ndarray


class Lockstep:
    def __init__(self, rule_at: Callable[[int, int], Rule | None]) -> None:
        """``rule_at`` is given a state and a run-time address."""
        self._rule_at = rule_at
        self._numbers = Numbering()
        self._rules = np.empty((0, 5), np.int64)

    def walk(self, machine: Machine, data: memoryview, copies: Copies, bottoms: np.ndarray) -> Walk:
        """Unwind stacks that were copied from the addresses ``bottoms`` upwards."""
        words = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
        rows, address = np.arange(len(bottoms)), copies.program_counter
        pointer, base = np.zeros(len(rows), np.int64), copies.frame_pointer
        walk = Walk([(rows, address)], np.zeros(len(rows), bool), np.zeros(len(rows), bool))
        while len(rows) >= _FEWEST:
            rules = self._rules_at(copies.state[rows], address)
            kind, is_framed, offset, return_offset, base_offset = rules.T
            start, top = copies.start[rows], copies.size[rows] - 8
            frame = np.where(is_framed, base, pointer) + offset
            return_at, base_at = frame + return_offset, frame + base_offset
            steps = (kind == _SIMPLE) & (frame > pointer) & (return_at >= 0) & (return_at <= top)
            has_base = steps & (base_offset != 0) & (base_at >= pointer) & (base_at <= top)
            base = np.where(has_base, words[(start + base_at) * has_base] - bottoms[rows], base)
            address = words[(start + return_at) * steps].view(np.uint64) & machine.address_mask
            walk.is_whole[rows] = (kind == _OUTERMOST) | (steps & (address == 0))
            walk.is_left[rows] = kind == _OTHER
            on = np.flatnonzero(steps & (address != 0))
            rows, address, pointer, base = rows[on], address[on], frame[on], base[on]
            walk.steps.append((rows, address))
            address = address - 1
        walk.is_left[rows] = True
        return walk

    def _rules_at(self, states: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        numbers, new = self._numbers.add(combined(addresses, states.astype(np.uint64)))
        if len(new):
            if len(self._numbers) > len(self._rules):
                self._rules = np.resize(self._rules, (2 * len(self._numbers), 5))
            rules = map(self._rule_at, states[new].tolist(), addresses[new].tolist())
            self._rules[numbers[new]] = list(map(_as_numbers, rules))
        return self._rules.take(numbers, axis=0)


def _as_numbers(rule: Rule | None) -> tuple[int, ...]:
    if rule is None or rule.is_outermost:
        return _OUTERMOST if rule else _UNKNOWN, 0, 0, 0, 0
    if rule.shortcut and max(map(abs, rule.shortcut)) < 1 << 32:
        return _SIMPLE, *rule.shortcut
    return _OTHER, 0, 0, 0, 0
