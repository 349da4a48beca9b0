"""Which instructions an edit changed."""

import re

from msgspec.structs import replace

from hotlens.model.listings import Instruction, Listing

#: What differs when code merely moves: labels of constants, and offsets into sections.
_MOVING = re.compile(r"# \.\S+$")


def mark_changes(listing: Listing, before: Listing | None) -> None:
    """Mark the instructions that the earlier listing lacks, and count those that only it has."""
    from rapidfuzz.distance import Indel

    old, new = (list(map(_key, each.instructions)) if each else [] for each in (before, listing))
    listing.n_removed = 0
    for edit in Indel.editops(old, new):
        if edit.tag == "insert":
            added = listing.instructions[edit.dest_pos]
            listing.instructions[edit.dest_pos] = replace(added, is_new=True)
        else:
            listing.n_removed += 1


def _key(instruction: Instruction) -> str:
    text = instruction.text
    return _MOVING.sub("", text) if instruction.target is None else text.rpartition(" ")[0]
