"""Compilers' optimisation records, reduced to the few remarks that explain a loop."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hotlens.binary.names import demangle, short_name
from hotlens.formats._input import read_text
from hotlens.model.loops import CompilerRemark
from hotlens.model.problems import HotlensError, Problem

CLANG, GCC = ".opt.yaml", ".opt-record.json.gz"

#: A remark, after the path of its file as the compiler was given it.
Placed = tuple[str, CompilerRemark]

_HEAD = re.compile(r"!(\w+).*\s+Pass:\s+(loop-vectorize|inline|regalloc)\b.*\s+Name:\s+(\w+)")
_SCALAR = r"""('(?:[^']|'')*'|"(?:[^"\\]|\\.)*"|[^\s'"][^\n]*?)"""
_PLACE = re.compile(rf"(?m)^DebugLoc:\s+\{{ File: {_SCALAR},\s+Line: (\d+)")
_ARGUMENT = re.compile(rf"(?m)^[ \t]+- (\w+):\s+{_SCALAR}[ \t]*$")
_FUNCTION = re.compile(rf"(?m)^Function:\s+{_SCALAR}[ \t]*$")
_UNEXPLAINING = ("MissedDetails", "Interleaving", "Interleaved")
#: gcc tries one vector size after another, and reports why the last and smallest failed.
_LAST_TRY = re.compile(r"no vectype for stmt|unsupported data-type|unsupported use in stmt")
#: The reasons of the earlier tries, and the condition that each one states.
_EARLIER_TRIES = ("some scalar iterations would need to be peeled", "would need a runtime")


def read_remarks(path: str, problems: list[Problem]) -> list[Placed]:
    """Raises ``HotlensError`` or ``OSError`` for a file that cannot be read at all."""
    text = read_text(path, problems).replace("\r\n", "\n").replace("\r", "\n")
    if path.endswith(CLANG):
        if text.strip() and "--- !" not in text:
            raise HotlensError("it is not a record of clang's remarks in YAML")
        return list(dict.fromkeys(_of_clang(text)))
    try:
        return list(dict.fromkeys(_of_gcc(json.loads(text)[2])))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise HotlensError("it is cut, or not a record of gcc's remarks") from None


def _of_clang(text: str) -> Iterator[Placed]:
    for document in re.split(r"(?m)^--- ", text):
        head = _HEAD.match(document)
        place = head and _PLACE.search(document)
        if not (head and place and "\n..." in document) or head[3].startswith(_UNEXPLAINING):
            continue
        message = "".join(
            short_name(demangle(_unquoted(value)))
            if key in ("Callee", "Caller")
            else _unquoted(value)
            for key, value in _ARGUMENT.findall(document)
        )
        function = demangle(_unquoted(found[1])) if (found := _FUNCTION.search(document)) else ""
        topic: Any = None
        if head[2] == "loop-vectorize":
            topic = "vectorized" if head[1] == "Passed" else "not vectorized"
        elif head[2] == "inline" and head[1] == "Missed":
            topic = "not inlined"
        elif head[3] == "LoopSpillReloadCopies" and "spills" in message:
            topic, message = "spills", re.sub(r"\S+ total [\w ]+? cost ", "", message)
        if topic:
            yield (
                _unquoted(place[1]),
                CompilerRemark(int(place[2]), topic, _tidy(message), function),
            )


def _unquoted(value: str) -> str:
    if value.startswith("'"):
        return value[1:-1].replace("''", "'")
    if value.startswith('"'):
        return re.sub(r"\\(.)", lambda found: " " if found[1] in "nt" else found[1], value[1:-1])
    return value


def _of_gcc(records: list[Any]) -> Iterator[Placed]:
    earlier: list[str] = []
    for record in records:
        if record["kind"] == "scope":
            rows = (row for child in _within(record) for row in _words(child).splitlines())
            earlier += [row for row in rows if row.startswith(_EARLIER_TRIES)]
        if record["kind"] not in ("success", "failure") or "location" not in record:
            continue
        message = _words(record).strip().partition("\n")[0]
        topic: Any = None
        if message.startswith("loop vectorized"):
            topic, earlier = "vectorized", []
        elif message.startswith("couldn't vectorize loop") and earlier:
            topic, message = "not vectorized", f"not vectorized at this cost model: {earlier[0]}"
            earlier = []
        elif message.startswith(("not vectorized:", "Loop costings", "statement clobbers memory")):
            topic = None if _LAST_TRY.search(message) else "not vectorized"
        elif message.startswith(("not inlinable:", "will not early inline:")):
            topic = "not inlined" if message.startswith("not") else None
        if topic:
            place, chain = record["location"], record.get("inlining_chain") or [{}]
            function = str(chain[-1].get("fndecl", ""))
            yield (
                str(place["file"]),
                CompilerRemark(int(place["line"]), topic, _tidy(message), function),
            )


def _within(record: Any) -> Iterator[Any]:
    for child in record.get("children", ()):
        if child["kind"] == "failure":
            yield child
        yield from _within(child)


def _words(record: Any) -> str:
    def spelt(item: Any) -> str:
        if isinstance(item, str):
            return item
        if "symtab_node" in item:
            return str(item["symtab_node"]).rpartition("/")[0]
        return str(item.get("expr") or item.get("stmt") or "")

    return "".join(map(spelt, record["message"]))


def _tidy(message: str) -> str:
    return " ".join(message.split())
