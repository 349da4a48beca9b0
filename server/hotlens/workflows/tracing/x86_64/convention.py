"""Where the System V convention puts a function's arguments and its result."""

from typing import NamedTuple

from hotlens.binary.data_types import Types, leaves
from hotlens.binary.interfaces import Interface
from hotlens.workflows.tracing.x86_64.driver import State

_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_VECTOR_ARGUMENTS = 8


class Argument(NamedTuple):
    name: str
    type: int
    #: Its bytes if it is in registers; else its address.
    value: bytes | int


def arguments_of(interface: Interface, entry: State) -> tuple[list[Argument], range]:
    """Also return the part of the stack that holds arguments, which the function may overwrite."""
    types, found = interface.types, []
    general, vectors = [getattr(entry.registers, name) for name in _ARGUMENTS], 0
    first = slot = entry.registers.sp + 8
    if _classes(types, interface.result) is None:
        found.append(Argument("the result", interface.result, general.pop(0)))
    for name, index in interface.parameters:
        type, classes = types[index], _classes(types, index)
        if type.is_by_reference and general:
            found.append(Argument(name, index, general.pop(0)))
        elif (
            classes is not None
            and "x" not in classes
            and classes.count("i") <= len(general)
            and vectors + classes.count("f") + classes.count("v") <= _VECTOR_ARGUMENTS
        ):
            parts = (
                general.pop(0).to_bytes(8, "little") if c == "i" else bytes(8) for c in classes
            )
            found.append(Argument(name, index, b"".join(parts)))
            vectors += len(classes) - classes.count("i")
        else:
            slot += (first - slot) % 16 if classes == "x" else 0
            found.append(Argument(name, index, slot))
            slot += 8 if type.is_by_reference else -(-type.size // 8) * 8
    return found, range(first, slot)


def result_of(interface: Interface, end: State) -> bytes:
    """Return the result as it would lie in memory; nothing if it does lie there."""
    classes = _classes(interface.types, interface.result) or ""
    general = [value.to_bytes(8, "little") for value in (end.registers.rax, end.registers.rdx)]
    floats = [end.vector(0)[:8], end.vector(1)[:8]]
    queues = {"i": general, "f": floats, "v": [end.vector(0)], "x": [end.x87(0), end.x87(1)]}
    return b"".join(queues[c].pop(0) for c in classes)[: interface.types[interface.result].size]


def _classes(types: Types, index: int) -> str | None:
    """A letter for each register: integer, float, whole vector or x87. None means memory."""
    type = types[index]
    parts = [leaf for leaf in leaves(types, index, 64) if leaf.type.kind != "void"]
    if type.kind == "array" and type.name and "complex" not in type.name:
        return "v"
    if parts and all(leaf.type.kind == "float" and leaf.type.size == 16 for leaf in parts):
        if "128" in parts[0].type.name:
            return "v" if len(parts) == 1 else None
        return "x" * len(parts) if len(parts) == 1 or type.kind == "array" else None
    if type.size > 16 or _is_managed(types, index):
        return None
    if type.kind == "union":
        return "".join(
            "i"
            if any((_classes(types, m.type) or "")[n : n + 1] == "i" for m in type.members)
            else "f"
            for n in range(-(-type.size // 8))
        )
    return "".join(
        "f" if all(p.type.kind == "float" for p in within) else "i"
        for at in range(0, type.size, 8)
        if (within := [p for p in parts if p.offset < at + 8 and at < p.offset + p.type.size])
    )


def _is_managed(types: Types, index: int) -> bool:
    type = types[index]
    return type.is_by_reference or any(_is_managed(types, m.type) for m in type.members)
