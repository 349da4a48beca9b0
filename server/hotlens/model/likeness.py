"""What the content of a file says about its being the one that a recording names."""

from enum import IntEnum

from msgspec import Struct


class Agreement(IntEnum):
    #: It lacks most of the recorded functions.
    CONTRADICTED = 0
    #: Nothing in the recording can be checked against it.
    UNKNOWN = 1
    #: It defines them, but on other lines.
    POSSIBLE = 2
    #: It has the recorded checksum, or most functions where the recording says.
    CONFIRMED = 3


class Likeness(Struct, frozen=True, array_like=True):
    """It is written into the store. Add fields at the end, with a default."""

    agreement: Agreement = Agreement.UNKNOWN
    #: The greater, the closer; for choosing between files.
    score: float = 0.0
