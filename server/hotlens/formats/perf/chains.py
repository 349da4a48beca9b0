"""Call chains as recorded: each distinct one is kept once, as a row of places.

A *place* is an address together with how to look it up.
"""

from enum import IntEnum

import numpy as np

from hotlens.formats.perf.interning import Numbering, RowHasher, combined
from hotlens.model.columns import Ragged


class Role(IntEnum):
    INSTRUCTION = 0
    RETURN = 1
    #: The user instruction at which the kernel was entered.
    ENTRY = 2
    #: The address is a cookie that stands for a user chain in a later record.
    DEFERRED = 3
    KERNEL = 4
    HYPERVISOR = 5
    GUEST = 6


#: Chains say whose addresses follow by values in the last page of memory.
USER_MARKER = (1 << 64) - 512
#: Our own marker: user addresses that are all call instructions, as LBR gives them.
CALLS_MARKER = (1 << 64) - 4000
_FIRST_MARKER = (1 << 64) - 4095
_MARKED = {
    -32: Role.HYPERVISOR,
    -128: Role.KERNEL,
    -640: Role.DEFERRED,
    -2048: Role.GUEST,
    -2176: Role.GUEST,
    -2560: Role.GUEST,
}
_ROLE_BY_MARKER = np.zeros(4096, np.uint8)
_ROLE_BY_MARKER[list(_MARKED)] = list(_MARKED.values())
_MARKER_BY_MODE = np.array([-512, -128, -512, -32, -2176, -2560, -512, -512]).view(np.uint64)


class Chains:
    def __init__(self) -> None:
        self._chains, self._places = Numbering(), Numbering()
        self._lengths = [np.empty(0, np.int32)]
        self._items = [np.empty(0, np.int32)]
        self._addresses = [np.empty(0, np.uint64)]
        self._roles = [np.empty(0, np.uint8)]

    def add(
        self, mode: np.ndarray, ip: np.ndarray, words: np.ndarray, at: np.ndarray, n: np.ndarray
    ) -> np.ndarray:
        """Number samples' chains: their own address (0 if unknown), then ``words[at:at + n]``."""
        keys = combined(mode.astype(np.uint64), ip)
        if n.any():
            keys = combined(keys, RowHasher(words).hashes(at, n))
        numbers, new = self._chains.add(keys)
        if len(new):
            heads = np.column_stack((_MARKER_BY_MODE[mode[new]], ip[new])).ravel()
            rows = Ragged(2 * np.arange(len(new) + 1), heads)
            self._keep(joined(rows, gathered(words, at[new], n[new])))
        return numbers

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each place's address and role."""
        return np.concatenate(self._addresses), np.concatenate(self._roles)

    def rows(self, deferred: dict[int, int]) -> Ragged:
        """Return the chains, with each cookie replaced by the chain that ``deferred`` names."""
        rows = Ragged.from_lengths(np.concatenate(self._lengths), np.concatenate(self._items))
        addresses, roles = self.places()
        if not (is_cookie := roles == Role.DEFERRED).any():
            return rows
        named = np.full(len(roles), -1)
        named[is_cookie] = [deferred.get(cookie, -1) for cookie in addresses[is_cookie].tolist()]
        lengths = np.where(named < 0, 0, rows.lengths()[named])
        others = Ragged.from_lengths(~is_cookie, np.flatnonzero(~is_cookie).astype(np.int32))
        return rows.expand(joined(others, gathered(rows.items, rows.starts[named], lengths)))

    def _keep(self, rows: Ragged) -> None:
        """Turn rows of a marker, the sample's address and its recorded chain into places."""
        words, heads = rows.items, rows.starts[:-1]
        is_marker = _markers(rows)
        positions = np.arange(len(words))
        marker_at = np.maximum.accumulate(np.where(is_marker, positions, 0))
        markers = words[marker_at]
        roles = _ROLE_BY_MARKER[markers.view(np.int64)]
        is_kept = ~is_marker & (words != 0)
        # The chain starts with the sample's address again, or with a less precise version of it.
        has_chain = is_kept[heads + 1] & (rows.lengths() > 2)
        own, ends = heads[has_chain] + 1, rows.starts[1:][has_chain]
        first = np.minimum(own + 1 + is_marker[own + 1], ends - 1)
        is_kept[first[roles[first] == roles[own]]] = False
        is_return = (positions > marker_at + 1) & (markers != CALLS_MARKER)
        roles[is_return & (roles == Role.INSTRUCTION)] = Role.RETURN
        kept = np.flatnonzero(is_kept)
        roles, owners = roles[kept], rows.owners()[kept]
        is_inner = np.diff(owners, prepend=-1) == 0
        before = np.roll(roles, 1)
        roles[is_inner & (before == Role.KERNEL) & (roles == Role.INSTRUCTION)] = Role.ENTRY
        # Only user addresses are told apart, so one place stands for a run of the others.
        is_foreign = roles >= Role.KERNEL
        is_repeat = is_inner & is_foreign & (roles == before)
        is_kept[kept[is_repeat]] = False
        addresses, roles = (words[kept] * ~is_foreign)[~is_repeat], roles[~is_repeat]
        places, new = self._places.add(combined(addresses, roles))
        self._addresses.append(addresses[new])
        self._roles.append(roles[new])
        self._lengths.append(np.add.reduceat(is_kept, heads, dtype=np.int32))
        self._items.append(places)


def _markers(rows: Ragged) -> np.ndarray:
    """A chain's user part is its last. Without frame pointers, it may hold any small negative."""
    is_marker = np.asarray(rows.items >= _FIRST_MARKER)
    at = np.flatnonzero(is_marker)
    words, heads = rows.items[at], rows.starts[rows.starts.searchsorted(at, "right") - 1]
    latest_user = np.maximum.accumulate(np.where((words == USER_MARKER) & (at > heads), at, -1))
    is_marker[at[1:][(latest_user[:-1] > heads[1:]) & (words[1:] != CALLS_MARKER)]] = False
    return is_marker


def gathered(words: np.ndarray, at: np.ndarray, n: np.ndarray, step: int = 1) -> Ragged:
    """Return rows of ``n`` words each, from ``at`` on."""
    starts = Ragged.from_lengths(n, words[:0]).starts
    positions = np.repeat(at - step * starts[:-1], n) + step * np.arange(starts[-1])
    return Ragged(starts, words[positions])


def joined(left: Ragged, right: Ragged) -> Ragged:
    """Append each row of ``right`` to the same row of ``left``."""
    lengths = np.column_stack((left.lengths(), right.lengths())).ravel()
    is_right = np.repeat(np.tile([False, True], len(left)), lengths)
    items = np.empty(len(is_right), left.items.dtype.newbyteorder("="))
    items[~is_right], items[is_right] = left.items, right.items
    return Ragged(left.starts + right.starts, items)


def before_user(words: np.ndarray, at: np.ndarray, n: np.ndarray, n_more: int = 0) -> Ragged:
    """Return chains up to their user marker, and ``n_more`` words from there."""
    chains = gathered(words, at, n)
    words, at = chains.items, chains.starts[:-1]
    markers = np.append(np.flatnonzero(words == USER_MARKER), len(words))
    return gathered(words, at, np.minimum(n, markers[markers.searchsorted(at)] - at + n_more))


def with_branch_calls(chains: Ragged, calls: Ragged) -> Ragged:
    """Append LBR call stacks to chains that end with the interrupted user address."""
    markers = Ragged.singles(np.full(len(chains), CALLS_MARKER, np.uint64))
    # The first marker keeps an empty chain's first call from passing for the sample's address.
    return joined(joined(chains, markers), joined(markers, calls))
