"""What a kernel library's log says. It is stored by field name: add fields with a default."""

from typing import NamedTuple

from msgspec import Struct

#: The labels of a kernel that together name its primitive.
PRIMITIVE_LABELS = ("primitive", "implementation", "shape")


class Refusal(NamedTuple):
    """Why an implementation was passed over, and the line of the library that decided."""

    file: str
    line: int
    primitive: str
    implementation: str
    reason: str


class LoggedPrimitive(Struct):
    #: As ``Code.labels``.
    labels: dict[str, str]
    #: None if no execution of any primitive was logged.
    executions: int | None
    nanoseconds: int


class PrimitiveLog(Struct):
    primitives: list[LoggedPrimitive] = []
    #: Each with how often it was given, most frequent first.
    refusals: list[tuple[Refusal, int]] = []
