"""What instructions compute, read from their text, so that either decoder serves."""

from collections.abc import Callable

from hotlens.binary.operations import aarch64, x86
from hotlens.binary.operations.operation import FLAGS, Address, Operation

__all__ = ["FLAGS", "READERS", "Address", "Operation"]

#: By architecture. x86 is in Intel's syntax.
READERS: dict[str, Callable[[str], Operation]] = {
    "x86-64": x86.operation_of,
    "aarch64": aarch64.operation_of,
}
