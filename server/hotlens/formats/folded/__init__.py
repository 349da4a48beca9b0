"""Folded stacks, ``frame;frame;frame COUNT``, from py-spy, stackcollapse scripts and others."""

import re
from typing import IO, TYPE_CHECKING

from hotlens.formats._input import HEAD_BYTES
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_SUFFIXES = (".folded", ".collapsed")
_LOCATED = r"\S \([^;]+:\d+\)(;\S|\s\d+$)"
#: What program text, prose and tables have, and stacks rarely do.
_NOT_A_STACK = r"; |;;| = |\t|^[\s#{\"']|;$"


def write(facts: "Facts", out: IO[bytes]) -> None:
    """Write the first metric of located facts, with frames as py-spy writes them."""
    from hotlens.formats.folded import writer

    writer.write(facts, out)


def _recognise(head: Head) -> bool:
    if ";" not in head.text and not head.path.name.endswith(_SUFFIXES):
        return False
    lines = [line.rstrip() for line in head.text.split("\n") if line.strip()]
    if len(head.data) == HEAD_BYTES and lines:
        cut = lines.pop()
        if not lines:  # One deep stack fills the head.
            return bool(re.match(r"([^;\"{]+ \([^;]+:\d+\);){20}", cut))
    stacks = [found[1] for line in lines if (found := re.fullmatch(r"(.*)[ \t]\d+", line))]
    # A few lines may be a title or the program's output.
    if len(lines) - len(stacks) > min(len(stacks) - 1, 4 + len(stacks) // 4):
        return False
    if _SUFFIXES[0] in head.path.suffixes or _SUFFIXES[1] in head.path.suffixes:
        return True
    if 2 * sum(bool(re.search(_LOCATED, line)) for line in lines) > len(stacks):
        return True
    return _form_a_tree([stack for stack in stacks if not re.search(_NOT_A_STACK, stack)], lines)


def _form_a_tree(stacks: list[str], lines: list[str]) -> bool:
    """Unlike the rows of a table, stacks differ in depth and share their roots."""
    deep = [stack for stack in stacks if ";" in stack]
    roots = {stack.partition(";")[0] for stack in deep}
    return (
        2 * len(deep) > len(lines)
        and len(roots) < len(deep)
        and len({stack.count(";") for stack in stacks}) > 1
    )


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.folded.reader import read

    return read(recording.path)


FORMATS = [
    Format("folded", "cpu", _recognise, _read, usual_names=("*.folded",), is_weak=True),
]
