"""One interface over the instruction decoders. Offsets count from the start of the code."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, Protocol

from hotlens.model.listings import Syntax

Flow = Literal["next", "jump", "branch", "call", "return", "indirect"]
#: An instruction's length, its flow, and the offset that it names, which may lie outside the
#: code. A trap counts as a return, because nothing follows it.
Step = tuple[int, Flow, int | None]


class Decoder(Protocol):
    #: The size of every instruction; 0 where sizes vary.
    width: int

    def steps(self, offset: int) -> Iterator[Step]:
        """Decode onwards, until the code ends or an instruction is unknown."""

    def transfers(self) -> list[tuple[int, Step]] | None:
        """Return the calls and jumps, each with its offset; None if an instruction is unknown."""

    def outline(self) -> tuple[list[int], set[int]] | None:
        """Return all lengths, and the offsets outside that calls and jumps name or read from.

        None if an instruction is unknown, or if that would be no quicker than ``steps``.
        """

    def spell(self, offset: int, syntax: Syntax) -> tuple[str, str]:
        """Return an instruction's mnemonic and its text, in which a target comes last."""

    def reference(self, offset: int) -> int | None:
        """Return the offset that an instruction addresses relative to itself, if it does."""


@cache
def decoder_for(architecture: str) -> Callable[[bytes], Decoder] | None:
    """Return what makes a decoder for some bytes; None if the architecture has none."""
    if architecture in ("x86-64", "x86"):
        try:
            from hotlens.binary.decoders.iced import IcedDecoder
        except ImportError:  # It has no wheel for ARM hosts.
            pass
        else:
            bits = 64 if architecture == "x86-64" else 32
            return lambda data: IcedDecoder(bits, data)
    if not architecture or architecture.startswith("sm_"):
        return None
    from hotlens.binary.decoders.capstone import MACHINES, CapstoneDecoder

    machine = MACHINES.get(architecture)
    return (lambda data: CapstoneDecoder(machine, data)) if machine else None
