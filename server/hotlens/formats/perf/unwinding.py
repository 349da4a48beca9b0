"""User call chains from the stack copies of ``perf record --call-graph dwarf``."""

from array import array
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from hotlens.binary.unwind import MACHINES, Rule, Unwinder, unwind
from hotlens.formats.perf.chains import USER_MARKER
from hotlens.formats.perf.events import Event
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.records import Batch
from hotlens.formats.perf.samples import Columns
from hotlens.formats.perf.spaces import Spaces
from hotlens.formats.perf.stacks import module_of
from hotlens.model.columns import Ragged
from hotlens.model.frames import Module
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem
from hotlens.model.recordings import Surroundings

_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "aarch64", "arm64": "aarch64"}
#: DWARF's number for each of perf's registers. Those that no rule uses get numbers of no meaning.
_NUMBERS = {
    "x86-64": (0, 3, 2, 1, 4, 5, 6, 7, 16, *range(-7, 0), *range(8, 16), *range(-50, -10)),
    "aarch64": (*range(33), *range(-31, 0)),
}
_ABI_64 = 2


class Unwinding:
    def __init__(self, header: Header, spaces: Spaces, around: Surroundings) -> None:
        self._header, self._spaces, self._around = header, spaces, around
        self._unwinder = cache(self._open)
        self._rules: Callable[[int], Callable[[int], Rule | None]] = cache(
            lambda state: cache(partial(self._rule, state))
        )
        self._n_stacks = self._n_cut = self._n_foreign = 0

    def chains(self, batch: Batch, event: Event, columns: Columns) -> Ragged:
        """Return each sample's user chain, marker first; empty where it has no user state."""
        architecture = self._architecture(event)
        machine = MACHINES.get(architecture)
        numbers = [
            n for bit, n in enumerate(_NUMBERS.get(architecture, ())) if event.registers >> bit & 1
        ]
        lengths, words = np.zeros(len(columns), np.int64), array("Q")
        if not machine or not {machine.stack_pointer, machine.program_counter} <= set(numbers):
            self._n_foreign += int(np.count_nonzero(columns.abi))
            return Ragged.from_lengths(lengths, np.array(words))
        rows = np.flatnonzero(columns.abi == _ABI_64)
        self._n_foreign += int(np.count_nonzero(columns.abi)) - len(rows)
        self._n_stacks += len(rows)
        registers = batch.view(8)[columns.registers_at[rows, None] + np.arange(len(numbers))]
        states = self._spaces.states(columns.pid[rows], columns.time[rows])
        starts = 8 * columns.stack_at[rows]
        table = rows, registers, states, starts, starts + columns.n_stack_bytes[rows]
        for row, values, state, start, end in zip(*(c.tolist() for c in table), strict=True):
            known, stack = dict(zip(numbers, values, strict=True)), bytes(batch.data[start:end])
            addresses, is_whole = unwind(machine, known, stack, self._rules(state))
            self._n_cut += not is_whole
            words.append(USER_MARKER)
            words.extend([address % (1 << 64) for address in addresses])
            lengths[row] = 1 + len(addresses)
        return Ragged.from_lengths(lengths, np.array(words))

    def problems(self) -> list[Problem]:
        problems = []
        if self._n_cut:
            cause = (
                f"{self._n_cut:,} of {counted(self._n_stacks, 'stack')} could not be unwound to "
                "the end, so the totals of outer callers may be too low"
            )
            remedy = "provide the recorded binaries, or copy more stack: --call-graph dwarf,32768"
            problems.append(Problem(cause, remedy, "note"))
        if self._n_foreign:
            cause = (
                f"no callers for {counted(self._n_foreign, 'sample')}: only the stacks of 64-bit "
                "x86 and ARM processes can be unwound"
            )
            problems.append(Problem(cause, "record with --call-graph fp"))
        return problems

    def _architecture(self, event: Event) -> str:
        if self._header.order != "<":
            return ""
        if self._header.architecture:
            return _ARCHITECTURES.get(self._header.architecture, "")
        # A file that was cut has lost the name, but perf asks each machine for its own registers.
        return {0xFF0FFF: "x86-64", 0x1FFFFFFFF: "aarch64"}.get(event.registers & 0x1FFFFFFFF, "")

    def _rule(self, state: int, address: int) -> Rule | None:
        mapping = self._spaces.mapping(state, address)
        if not mapping or mapping.path.startswith("["):
            return None
        unwinder = self._unwinder(module_of(mapping, self._header))
        if not unwinder or (linked := unwinder.address_of_offset(address - mapping.bias)) is None:
            return None
        return unwinder.rule_at(linked)

    def _open(self, module: Module) -> Unwinder | None:
        found = self._around.binary(module)
        return Unwinder(found) if found else None
