"""From chains of run-time addresses to stacks of frames, looking each address up once."""

from functools import cache, partial

import numpy as np

from hotlens.formats.perf.chains import Role
from hotlens.formats.perf.header import Header
from hotlens.formats.perf.interning import Numbering, RowHasher, paired, unpaired
from hotlens.formats.perf.spaces import Mapping, Spaces
from hotlens.model.columns import Ragged
from hotlens.model.frames import FileOffset, Frame, Module, ProcessAddress, Site

_LABELS = {Role.KERNEL: "[kernel]", Role.HYPERVISOR: "[hypervisor]", Role.GUEST: "[guest]"}
_BLOCK_ITEMS = 1 << 16


class Stacks:
    """Equal chains are one stack only within one state of one process: a *context*."""

    def __init__(self, header: Header, spaces: Spaces, generating: set[int]) -> None:
        """``generating`` has the processes with code that is in no file."""
        self._spaces, self._generating = spaces, generating
        self._contexts, self._uses = Numbering(), Numbering()
        self._module_of = cache(partial(module_of, header=header))

    def add(self, chains: np.ndarray, pids: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Number the distinct pairs of context and chain."""
        contexts, _ = self._contexts.add(paired(self._spaces.states(pids, times), pids))
        return self._uses.add(paired(contexts, chains))[0]

    def resolve(
        self, chains: Ragged, addresses: np.ndarray, roles: np.ndarray
    ) -> tuple[list[Frame], Ragged, np.ndarray]:
        """Return the frames, the distinct stacks, and the stack of each number from ``add``."""
        contexts, used = unpaired(self._uses.keys())
        states, pids = unpaired(self._contexts.keys())
        frames: dict[Frame, int] = {}
        lookups, frame_of_lookup = Numbering(), np.empty(0, np.int32)
        distinct, numbers, lengths, items = Numbering(), [], [], []
        # Without frame pointers most return addresses are garbage. One stands for all of them.
        is_stray = (roles == Role.RETURN) & ~self._spaces.is_ever_mapped(addresses - np.uint64(1))
        is_plain = ~np.isin(pids, list(self._generating))
        stray = is_stray.argmax() if is_stray.any() else 0
        ends = np.cumsum(chains.lengths()[used])
        breaks = np.flatnonzero(np.diff(ends // _BLOCK_ITEMS)) + 1
        for block in np.split(np.arange(len(used)), breaks):
            rows = chains.take(used[block])
            owners = np.repeat(contexts[block], rows.lengths())
            rows.items[is_stray[rows.items] & is_plain[owners]] = stray
            found, new = lookups.add(paired(owners, rows.items))
            owners, places = owners[new], rows.items[new]
            columns = states[owners], pids[owners], addresses[places], roles[places]
            added = map(self._frame, *(column.tolist() for column in columns))
            indexes = np.array([frames.setdefault(f, len(frames)) for f in added], np.int32)
            frame_of_lookup = np.append(frame_of_lookup, indexes)
            rows.items = frame_of_lookup[found]
            hasher = RowHasher(rows.items.astype(np.uint64))
            stacks, new = distinct.add(hasher.hashes(rows.starts[:-1], rows.lengths()))
            rows = rows.take(new)
            numbers.append(stacks)
            lengths.append(rows.lengths())
            items.append(rows.items)
        table = Ragged.from_lengths(np.concatenate(lengths), np.concatenate(items))
        return list(frames), table, np.concatenate(numbers)

    def _frame(self, state: int, pid: int, address: int, role: int) -> Frame:
        if role >= Role.DEFERRED:
            return Site(module=_LABELS.get(Role(role), "[kernel]"))
        is_return = role == Role.RETURN
        mapping = self._spaces.mapping(state, address - is_return)
        if mapping is None:
            # During exec, the kernel still reports the address in the program that it replaces.
            if role == Role.ENTRY and pid not in self._generating:
                return Site(module="[kernel]")
            return ProcessAddress(pid, address, is_return)
        if mapping.path.startswith("["):
            return Site(module=mapping.path)
        offset = (address - mapping.bias) % (1 << 64)
        return FileOffset(self._module_of(mapping), offset, is_return)


def module_of(mapping: Mapping, header: Header) -> Module:
    ids = header.build_ids.get(mapping.path) or header.build_ids.get(mapping.path + " (deleted)")
    return Module(mapping.path, mapping.build_id or min(ids or [""]))
