"""Types as a table that needs no binary: what lies at an offset, and how two builds differ.

Benchmarks store these. Add fields at the end, with a default.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

#: ``opaque`` is a type that is only declared, or that is not understood.
Kind = Literal[
    "void", "signed", "unsigned", "float", "pointer", "array", "struct", "union", "opaque"
]
VOID = 0


class Member(Struct, array_like=True):
    name: str
    type: int
    #: In bits. Only a bit field has a width.
    offset: int
    width: int = 0


class Type(Struct, array_like=True):
    kind: Kind
    name: str = ""
    size: int = 0
    #: What a pointer points to, or an array's element.
    target: int = VOID
    members: list[Member] = []
    #: Whether a call passes and returns it by address, whatever its size.
    is_by_reference: bool = False


Types = Sequence[Type]


class Leaf(NamedTuple):
    """A value without parts. Padding is of kind ``void``."""

    #: Such as ``[3].weight``.
    path: str
    offset: int
    type: Type


def spelt(types: Types, index: int) -> str:
    type = types[index]
    if type.kind == "pointer":
        return f"{spelt(types, type.target)} *".replace("* *", "**")
    if type.kind == "array" and not type.name:
        return f"{spelt(types, type.target)}[{type.size // (types[type.target].size or 1)}]"
    return type.name or type.kind


def leaf_at(types: Types, index: int, offset: int) -> Leaf:
    path, start, type = "", 0, types[index]
    while type.kind in ("array", "struct"):
        if type.kind == "array":
            type = types[type.target]
            number = (offset - start) // (type.size or 1)
            path, start = f"{path}[{number}]", start + number * type.size
        elif member := _member_at(types, type, offset - start):
            path += f".{member.name}" if member.name else ""
            if member.width:
                return Leaf(path, offset, Type("unsigned", size=1))
            start, type = start + member.offset // 8, types[member.type]
        else:
            return Leaf(path, offset, Type("void", size=1))
    if type.kind in ("union", "opaque", "void") or not type.size:
        return Leaf(path, offset, Type("opaque", size=1))
    return Leaf(path, start, type)


def leaves(types: Types, index: int, most_bytes: int) -> list[Leaf]:
    found, offset = [], 0
    while offset < min(types[index].size, most_bytes):
        found.append(leaf := leaf_at(types, index, offset))
        offset = max(leaf.offset + leaf.type.size, offset + 1)
    return found


def first_change(old: Types, new: Types, pairs: Iterable[tuple[str, int, int]]) -> str:
    """Word the first change of layout in some named pairs of types, or in all that they lead to."""
    pending, seen = deque(pairs), set()
    while pending:
        what, *pair = pending.popleft()
        before, after = old[pair[0]], new[pair[1]]
        if tuple(pair) in seen or "opaque" in (before.kind, after.kind):
            continue
        seen.add(tuple(pair))
        is_record = before.kind == after.kind and before.kind in ("struct", "union")
        if is_record:
            if change := _member_change(before, after):
                return f"the layout of {before.name or what} has changed: {change}"
            pending += [
                (f"{member.name or 'a base'} in {before.name or what}", member.type, other.type)
                for member, other in zip(_ordered(before), _ordered(after), strict=True)
            ]
        elif before.kind == after.kind == "array" and _has_record(old, before):
            pending.append((what, before.target, after.target))
            if before.size * new[after.target].size == after.size * old[before.target].size:
                continue
        if not is_record and _shape(old, pair[0]) != _shape(new, pair[1]):
            return f"{what} was {spelt(old, pair[0])} and is now {spelt(new, pair[1])}"
        if before.kind in ("pointer", "array") and VOID not in (before.target, after.target):
            pending.append((f"what {what} refers to", before.target, after.target))
    return ""


def _has_record(types: Types, array: Type) -> bool:
    return types[array.target].kind in ("struct", "union")


def _shape(types: Types, index: int) -> tuple[str, int]:
    """A change of sign leaves the bytes where they are."""
    return types[index].kind.removeprefix("un"), types[index].size


def _ordered(record: Type) -> list[Member]:
    return sorted(record.members, key=lambda member: member.offset)


def _member_change(before: Type, after: Type) -> str:
    """A member that is only renamed is no change."""
    old, new = ({m.name: m for m in type.members if m.name} for type in (before, after))
    for name, member in old.items():
        if name in new and (member.offset, member.width) != (new[name].offset, new[name].width):
            if member.width or new[name].width:
                return f"the bit field {name} has other bits"
            return f"{name} moved from offset {member.offset // 8} to {new[name].offset // 8}"
    places = [[(m.offset, m.width) for m in _ordered(type)] for type in (before, after)]
    if places[0] != places[1]:
        changes = [f"{name} was added" for name in new if name not in old]
        changes += [f"{name} was removed" for name in old if name not in new]
        return ", ".join(changes) or "its members have moved"
    if before.size != after.size:
        return f"it had {before.size} bytes and now has {after.size}"
    return "it is passed in another way" if before.is_by_reference != after.is_by_reference else ""


def _member_at(types: Types, record: Type, offset: int) -> Member | None:
    """The last one wins: a member may lie in the padding of a base."""
    for member in reversed(record.members):
        type = types[member.type]
        is_open = type.kind in ("array", "opaque") and not type.size
        end = member.offset + (member.width or 8 * type.size)
        if member.offset // 8 <= offset and (is_open or 8 * offset < end):
            return member
    return None
