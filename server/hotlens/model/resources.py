"""What a GPU kernel takes."""

from msgspec import Struct


class Resources(Struct, frozen=True, omit_defaults=True):
    """Sizes are in bytes."""

    #: These two are for each thread.
    registers: int
    stack: int = 0
    #: For each block: as compiled, and what a launch adds, where that is known.
    shared: int = 0
    dynamic_shared: int | None = None
    #: The offsets of the instructions that the compiler marked as spills and refills.
    spills: tuple[int, ...] = ()
