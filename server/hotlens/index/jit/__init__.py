"""The join: from addresses in anonymous memory to generated code and the lines behind it."""

from collections.abc import Collection

import numpy as np

from hotlens.index.jit.addresses import AddressSpaces
from hotlens.index.jit.injected import Injected
from hotlens.index.jit.pauses import drop_pauses
from hotlens.index.jit.side_files import find_side_files
from hotlens.index.jit.sites import make_sites
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts
from hotlens.model.frames import ProcessAddress, Site
from hotlens.model.readers import Lookup

__all__ = ["bind_jit_frames"]


def bind_jit_frames(facts: Facts, lookup: Lookup, prepared: Collection[int] = ()) -> None:
    """Replace each ``ProcessAddress`` by a ``Site``, and add the code that was sampled.

    ``prepared`` are the processes that `hotlens record --jit` started.
    """
    frames = {i: f for i, f in enumerate(facts.frames) if isinstance(f, ProcessAddress)}
    injected = Injected(facts, lookup)
    other_pids = injected.pids | (facts.run.threads.keys() & prepared)
    side_files = find_side_files(frames.values(), other_pids, facts, lookup)
    is_timed = facts.run.is_monotonic and all(s.time is not None for s in facts.samples)
    if is_timed:
        drop_pauses(facts, (dump for files in side_files.values() for dump in files.jitdumps))
    spaces = AddressSpaces(frames, len(facts.frames), side_files, is_timed)
    owners = {index: int(spaces.final_owners[index]) for index in frames}
    if len(spaces.times):
        for original, owner in _split_stacks(facts, spaces):
            frames[len(facts.frames)] = frames[original]
            owners[len(facts.frames)] = owner
            facts.frames.append(frames[original])
    for index, frame, piece in injected.bound(side_files):
        frames[index], owners[index] = frame, len(spaces.pieces)
        spaces.pieces.append(piece)
    uses = facts.frame_uses()
    for index in frames:
        facts.frames[index] = Site()
    used = [(i, frame, owners[i], int(uses[i])) for i, frame in frames.items() if uses[i]]
    make_sites(facts, used, spaces.pieces, side_files, lookup, prepared)


def _split_stacks(facts: Facts, spaces: AddressSpaces) -> list[tuple[int, int]]:
    """Give new stacks to the samples from before their addresses' final owners.

    Returns the (frame, owner) of each frame that these need, to be appended to the frames.
    """
    stacks = facts.stacks
    settled = np.zeros(len(stacks), np.int64)
    changing = np.flatnonzero(spaces.settled_epochs.astype(bool)[stacks.items])
    holders = np.searchsorted(stacks.starts, changing, "right") - 1
    np.maximum.at(settled, holders, spaces.settled_epochs[stacks.items[changing]])
    stride = len(spaces.times) + 1
    new_frames: dict[tuple[int, int], int] = {}
    new_stacks: dict[tuple[int, ...], int] = {}
    for samples in facts.samples:
        assert samples.time is not None
        rows = np.flatnonzero(settled.astype(bool)[samples.stack])
        epochs = np.searchsorted(spaces.times, samples.time[rows], "right")
        is_early = epochs < settled[samples.stack[rows]]
        rows, epochs = rows[is_early], epochs[is_early]
        keys = samples.stack[rows].astype(np.int64) * stride + epochs
        keys, inverse = np.unique(keys, return_inverse=True)
        variants = stacks.take(keys // stride)
        item_epochs = (keys % stride)[variants.owners()]
        early = np.flatnonzero(item_epochs < spaces.settled_epochs[variants.items])
        originals = variants.items[early]
        owners = spaces.owners(originals, item_epochs[early])
        variants.items[early] = [
            len(facts.frames) + new_frames.setdefault(pair, len(new_frames))
            for pair in zip(originals.tolist(), owners.tolist(), strict=True)
        ]
        ids = [
            new_stacks.setdefault(tuple(variants.row(row)), len(new_stacks))
            for row in range(len(variants))
        ]
        samples.stack = samples.stack.astype(np.int32)
        samples.stack[rows] = len(stacks) + np.array(ids, np.int32)[inverse]
    facts.stacks = Ragged.stacked([stacks, Ragged.from_rows(new_stacks)])
    return list(new_frames)
