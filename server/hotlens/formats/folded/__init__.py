"""Folded stacks, ``frame;frame;frame COUNT``, from py-spy, stackcollapse scripts and others."""

import re
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Literal

from hotlens.formats._input import HEAD_BYTES, make_recording
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_SUFFIXES = (".folded", ".collapsed")
COUNT = r"[0-9]{1,18}(?:\.[0-9]{0,30})?(?:[eE][-+]?[0-9]{1,2})?"
#: PyTorch's ``export_stacks`` writes ``file.py(line):_function``.
PYTORCH_FRAME = r"\.py\((\d{1,9})\):_"
_PLACE = r"\S (?:\([^;]+(?::\d+|\.py)\)|- [^;]+\.rb:\d+)"
_LOCATED = rf"{_PLACE}(?:;\S|(?:\s{COUNT}){{1,2}}$)|{PYTORCH_FRAME}"
#: A date, a time, a host's address or a level starts a log's line.
_LOGGED = r"\[?(?:\d+[-/.:]\d+[-/.:]\d+|(?:DEBUG|INFO|WARN|WARNING|ERROR)\b)"
#: What program text, prose and tables have, and stacks rarely do.
_NOT_A_STACK = r"; |;;| = |\t|^[\s#{\"']|;$"


def write(facts: "Facts", out: IO[bytes]) -> None:
    """Write the first metric of located facts, with frames as py-spy writes them."""
    from hotlens.formats.folded import writer

    writer.write(facts, out)


def _evidence(head: Head) -> Literal["", "shape", "sure"]:
    """Say how much speaks for stacks. A log or a table can have their shape."""
    is_named = any(suffix in head.path.suffixes for suffix in _SUFFIXES)
    if ";" not in head.text and not is_named:
        return ""
    lines = [line.rstrip() for line in head.text.split("\n") if line.strip()]
    if 2 * sum(line[-1] in "0123456789." for line in lines) < len(lines) - 1:
        return ""  # Most text ends here, before any pattern is tried.
    # py-spy has a line for the samples that had no stack.
    lines = [line for line in lines if not re.fullmatch(r" \d+", line)]
    if len(head.data) == HEAD_BYTES and lines:
        cut = lines.pop()
        if not lines:  # One deep stack fills the head.
            return "sure" if re.match(r"([^;\"{]+ \([^;]+:\d+\);){20}", cut) else ""
    stacks = [found[1] for line in lines if (found := re.fullmatch(rf"(.*)[ \t]{COUNT}", line))]
    # A few lines may be a title or the program's output.
    if len(lines) - len(stacks) > min(len(stacks) - 1, 4 + len(stacks) // 4):
        return ""
    if is_named:
        return "sure"
    clean = [stack for stack in stacks if not re.search(_NOT_A_STACK, stack)]
    if 2 * sum(bool(re.search(_LOCATED, line)) for line in lines) > len(stacks):
        has_callers = any(re.search(rf"{_PLACE};\S|{PYTORCH_FRAME}", stack) for stack in stacks)
        is_logged = 2 * sum(bool(re.match(_LOGGED, stack)) for stack in stacks) > len(stacks)
        return "sure" if not is_logged and (has_callers or _form_a_tree(clean, lines)) else "shape"
    is_table = any(suffix in head.path.suffixes for suffix in (".csv", ".tsv"))
    clean = [stack for stack in clean if not re.match(_LOGGED, stack)]
    return "shape" if not is_table and _form_a_tree(clean, lines) else ""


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


def _group(heads: Sequence[Head]) -> list[Recording]:
    return [
        make_recording(h.path, "folded", "cpu", [h.path], is_fallback=_evidence(h) != "sure")
        for h in heads
    ]


def _is_picture(head: Head) -> bool:
    start = head.text[:2000]
    return "Flame graph stack visualization" in start and bool(re.match(r"\s*<(\?xml|svg)", start))


def _group_pictures(heads: Sequence[Head]) -> list[Recording]:
    """A picture knows less than the profile that it was drawn from."""
    return [make_recording(h.path, "flamegraph", "cpu", [h.path], is_fallback=True) for h in heads]


def _read_picture(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.folded.picture import read

    return read(recording.path)


FORMATS = [
    Format(
        "folded",
        "cpu",
        lambda h: bool(_evidence(h)),
        _read,
        _group,
        ("*.folded",),
        is_weak=True,
        revision=2,
    ),
    Format("flamegraph", "cpu", _is_picture, _read_picture, _group_pictures, revision=2),
]
