"""User call chains from the stack copies of ``--call-graph dwarf``, and from link registers."""

from collections import Counter
from functools import cache, partial

import numpy as np

from hotlens.binary.builds import check_build
from hotlens.binary.unwind import (
    MACHINES,
    Machine,
    Rule,
    Unwinder,
    frame_pointer_rule,
    outermost_rule,
    unwind,
)
from hotlens.formats._runtimes.trampolines import Trampolines
from hotlens.formats.perf.chains import USER_MARKER, before_user, gathered
from hotlens.formats.perf.events import LINK_REGISTER, Event
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.lockstep import Copies, Lockstep, Walk
from hotlens.formats.perf.records import Batch
from hotlens.formats.perf.samples import Columns
from hotlens.formats.perf.spaces import Spaces
from hotlens.formats.perf.stacks import module_of
from hotlens.formats.perf.vdso import VDSO, running_vdso
from hotlens.model.columns import Ragged
from hotlens.model.frames import Module
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "aarch64", "arm64": "aarch64"}
#: DWARF's number for each of perf's registers. Those that no rule uses get numbers of no meaning.
_NUMBERS = {
    "x86-64": (0, 3, 2, 1, 4, 5, 6, 7, 16, *range(-7, 0), *range(8, 16), *range(-50, -10)),
    "aarch64": (*range(33), *range(-31, 0)),
}
_ABI_64 = 2
#: The kernel shortens the largest copy that can be asked for, so that its record fits 64 KiB.
_LARGEST_COPY = 60_000
#: Why stacks end early, and what helps.
_DEEP = "they are deeper than their copies", "copy more of each: --call-graph dwarf,65528"
_UNCOPIED = (
    "perf cannot copy enough of them",
    "build with -fno-omit-frame-pointer, and record with --call-graph fp, which follows up to "
    "kernel.perf_event_max_stack frames",
)
_NO_BINARY = "a binary on them is missing", "provide the recorded binaries"
_NO_RULE = "they reach code that describes no frames", ""


class Unwinding:
    def __init__(self, header: Header, spaces: Spaces, lookup: Lookup) -> None:
        #: May be replaced by one that agrees with it on the samples so far.
        self.spaces = spaces
        #: The time of the latest sample so far.
        self.latest = 0
        self._header, self._lookup = header, lookup
        self._unwinder, self._rule = cache(self._open), cache(self._find_rule)
        self._trampolines = Trampolines(lookup)
        self._lockstep = Lockstep(self._rule)
        self._guess: Rule | None = None
        self._cut: Counter[tuple[str, str]] = Counter()
        self._n_stacks = self._n_foreign = 0

    def chains(self, batch: Batch, event: Event, columns: Columns) -> Ragged:
        """Return each sample's user chain, marker first; empty where it has no user state."""
        self.latest = max(self.latest, int(columns.time.max()))
        if not event.has_stack_copy:
            return self._with_link_register(batch, event, columns)
        architecture = self._architecture(event)
        machine, every = MACHINES.get(architecture), enumerate(_NUMBERS.get(architecture, ()))
        numbers = [number for bit, number in every if event.registers >> bit & 1]
        is_known = machine is not None and set(machine[:3]) <= set(numbers)
        rows = np.flatnonzero((columns.abi == _ABI_64) & is_known)
        self._n_foreign += int(np.count_nonzero(columns.abi)) - len(rows)
        lengths, words = np.zeros(len(columns), np.int64), np.empty(0, np.uint64)
        if machine and len(rows):
            self._guess = self._guess or frame_pointer_rule(architecture)
            chains = self._unwind(machine, numbers, batch, columns.take(rows))
            lengths[rows], words = chains.lengths(), chains.items
        return Ragged.from_lengths(lengths, words)

    def problems(self) -> list[Problem]:
        problems = []
        for (why, remedy), count in self._cut.most_common():
            cause = (
                f"{count:,} of {counted(self._n_stacks, 'stack')} could not be unwound to "
                f"the end ({why}), so the totals of outer callers may be too low"
            )
            problems.append(Problem(cause, remedy, "note"))
        if self._n_foreign:
            cause = (
                f"no callers for {counted(self._n_foreign, 'sample')}: only the stacks of 64-bit "
                "x86 and ARM processes can be unwound"
            )
            problems.append(Problem(cause, "record with --call-graph fp", title="no callers"))
        return problems

    def _with_link_register(self, batch: Batch, event: Event, columns: Columns) -> Ragged:
        """Add the caller of a function that has not put its return address on the stack."""
        words = batch.view(8)
        n_before = before_user(words, columns.chain_at, columns.n_chain).lengths()
        chains = gathered(words, columns.chain_at + n_before, columns.n_chain - n_before)
        rows = np.flatnonzero((chains.lengths() > 1) & (columns.abi == _ABI_64))
        states = self.spaces.states(columns.pid[rows], columns.time[rows])
        leaves = np.column_stack((states.astype(np.uint64), chains.items[chains.starts[rows] + 1]))
        distinct, which = np.unique(leaves, axis=0, return_inverse=True)
        rules = [self._rule(state, address) for state, address in distinct.tolist()]
        is_leaf = np.array([bool(rule and not rule.saves_return_address) for rule in rules], bool)
        rows = rows[is_leaf[which.ravel()]]
        slot = (event.registers & (1 << LINK_REGISTER) - 1).bit_count()
        callers = words[columns.registers_at[rows] + slot] & MACHINES["aarch64"].address_mask
        lengths = chains.lengths()
        lengths[rows] += 1
        items = np.insert(chains.items, chains.starts[rows] + 2, callers)
        return Ragged.from_lengths(lengths, items)

    def _unwind(
        self, machine: Machine, numbers: list[int], batch: Batch, columns: Columns
    ) -> Ragged:
        registers = batch.view(8)[columns.registers_at[:, None] + np.arange(len(numbers))]
        bottoms, base, counter = (registers[:, numbers.index(number)] for number in machine[:3])
        states, starts = self.spaces.states(columns.pid, columns.time), 8 * columns.stack_at
        sizes = columns.n_stack_bytes
        copies = Copies(states, counter, (base - bottoms).view(np.int64), starts, sizes)
        walk = self._lockstep.walk(machine, batch.data, copies, bottoms.view(np.int64))
        others = {}
        for row in np.flatnonzero(walk.is_left).tolist():
            known = dict(zip(numbers, registers[row].tolist(), strict=True))
            stack = bytes(batch.data[starts[row] : starts[row] + sizes[row]])
            rule_at = partial(self._rule, int(states[row]))
            others[row], walk.is_whole[row] = unwind(machine, known, stack, rule_at)
        self._n_stacks += len(columns)
        chains = _as_chains(walk, others)
        # While a program is being started, its stack is empty or not yet there.
        rows = np.flatnonzero(~walk.is_whole & (sizes > 0))
        ends = chains.items[chains.starts[rows + 1] - 1] - (chains.lengths()[rows] > 2)
        asked = batch.view(8)[columns.stack_at[rows] - 1].astype(np.int64)
        could_grow = (sizes[rows] == asked) & (asked < _LARGEST_COPY)
        ways = Counter(zip(states[rows].tolist(), ends.tolist(), could_grow.tolist(), strict=True))
        for way, count in ways.items():
            self._cut[self._why_cut(*way)] += count
        return chains

    def _why_cut(self, state: int, address: int, could_grow: bool) -> tuple[str, str]:
        rule, mapping = self._rule(state, address), self.spaces.mapping(state, address)
        if rule and rule is not self._guess:
            return _DEEP if could_grow else _UNCOPIED
        return _NO_BINARY if not rule and mapping and mapping.path[0] != "[" else _NO_RULE

    def _architecture(self, event: Event) -> str:
        if self._header.order != "<":
            return ""
        if self._header.architecture:
            return _ARCHITECTURES.get(self._header.architecture, "")
        # A file that was cut has lost the name, but perf asks each machine for its own registers.
        return {0xFF0FFF: "x86-64", 0x1FFFFFFFF: "aarch64"}.get(event.registers & 0x1FFFFFFFF, "")

    def _find_rule(self, state: int, address: int) -> Rule | None:
        mapping = self.spaces.mapping(state, address)
        if not mapping:
            is_x86 = self._header.architecture == "x86_64"
            rule = self._trampolines.rule_at(self.spaces.pid(state), address) if is_x86 else None
            return rule or self._guess
        unwinder = self._unwinder(module_of(mapping, self._header))
        if not unwinder and mapping.path == VDSO:
            return self._guess
        if not unwinder or (linked := unwinder.address_of_offset(address - mapping.bias)) is None:
            return None
        if not (rule := unwinder.rule_at(linked)) and unwinder.is_entry(linked):
            return outermost_rule(unwinder.architecture) if self._guess else None
        return rule or self._guess

    def _open(self, module: Module) -> Unwinder | None:
        if module.path == VDSO and (image := running_vdso(self._header)):
            return Unwinder(image)
        if module.path.startswith("[") and not module.build_id:
            return None
        found = self._lookup.binary(module)
        unwinder = Unwinder(found) if found else None
        if found and unwinder:
            check_build(module, found, unwinder.build_id)
        return unwinder


def _as_chains(walk: Walk, others: dict[int, list[int]]) -> Ragged:
    depths = np.bincount(np.concatenate([rows for rows, _ in walk.steps]))
    depths[list(others)] = list(map(len, others.values()))
    chains = Ragged.from_lengths(depths + 1, np.full(depths.sum() + len(depths), USER_MARKER))
    for depth, (rows, addresses) in enumerate(walk.steps, 1):
        kept = ~walk.is_left[rows]
        chains.items[chains.starts[rows[kept]] + depth] = addresses[kept]
    for row, own in others.items():
        chains.items[chains.starts[row] + 1 : chains.starts[row + 1]] = [a % 2**64 for a in own]
    return chains
