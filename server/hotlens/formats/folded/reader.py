"""Reading folded stacks."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from hotlens.formats._fractions import whole_weights
from hotlens.formats._input import read_lines
from hotlens.formats._profiles import check_sum, named_site, note_lines
from hotlens.formats.folded import COUNT, PYTORCH_FRAME
from hotlens.model.facts import Facts, FactsBuilder, Samples
from hotlens.model.frames import Site
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem

SAMPLES = Metric("samples", "samples")
_BEFORE, _TIME = Metric("before", "count"), Metric("time", "ns")
_COUNT, _PYTORCH = re.compile(COUNT), re.compile(PYTORCH_FRAME)
#: The root frames of py-spy's ``--subprocesses`` and ``--threads``. A command may hold ``;``.
_OWNER = re.compile(r'(?:process \d+:".*?"(?:;|$))*(?:thread \((\w+)\)(?:: ([^;]*))?(?:;|$))?')
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")
_FILE = re.compile(r"<.*>|.*\w\.[a-z]{1,3}")
_WORDS = re.compile(r"[^\W_](?:[^(:]|: )*:?")
_RBSPY = re.compile(r"(.+?) - (?:(\S.*\.\w+):(\d{1,9})|\(unknown\)|unknown:\d+)")
_DIFFERENTIAL = "it is differential: `samples` is each line's second count, and `before` its first"


def read(path: str) -> Facts:
    problems: list[Problem] = []
    split = [_split_count(line) for line in read_lines(path, problems) if line.strip()]
    rows = [row for row in split if row]
    if not rows:
        raise HotlensError("it holds no line of the form `frame;frame COUNT`; record it again")
    columns = {SAMPLES: [count for _, count in rows]}
    if _is_differential(rows):
        pairs = [(*first, count) for stack, count in rows if (first := _split_count(stack))]
        rows = [(stack, before) for stack, before, _ in pairs]
        columns = {SAMPLES: [pair[2] for pair in pairs], _BEFORE: [pair[1] for pair in pairs]}
        problems.append(Problem(_DIFFERENTIAL, severity="note"))
    elif 2 * sum(bool(_PYTORCH.search(stack)) for stack, _ in rows[:100]) > len(rows[:100]):
        columns = {_TIME: [1000 * count for _, count in rows]}  # export_stacks has microseconds.
    if n_unread := len(split) - len(rows):
        cause = f"left out {counted(n_unread, 'line')} not of the form `frame;frame COUNT`"
        problems.append(Problem(cause, "check that the file is whole"))
    facts = facts_of([stack for stack, _ in rows], columns, problems)
    facts.problems += _doubts(rows)
    return facts


def facts_of(
    texts: Sequence[str], columns: dict[Metric, list[float]], problems: list[Problem]
) -> Facts:
    """Make facts of stacks, each spelt ``root;caller;leaf``, and their weights."""
    builder = FactsBuilder()
    frame = cache(lambda text: builder.frame(_site(text)))
    stacks, leaves, threads = [], [], []
    owners: dict[tuple[str, str], int] = {}
    for text in texts:
        owner = _OWNER.match(text)
        assert owner
        frames = [frame(name) for name in reversed(text[owner.end() :].split(";")) if name]
        stacks.append(builder.stack(frames))
        leaves.append(frames[0] if frames else -1)
        threads.append(owners.setdefault((owner[1] or "", owner[2] or ""), len(owners)))
    check_sum(max(map(sum, columns.values())))
    weights = [
        whole_weights(metric, np.array(counts), np.array(leaves), problems)
        for metric, counts in columns.items()
    ]
    facts = builder.facts()
    facts.samples = [Samples(stack=np.array(stacks, np.int32), weights=weights)]
    if any(id for id, _ in owners):
        ids = [int(id) if re.fullmatch("[0-9]{1,9}", id) else n for (id, _), n in owners.items()]
        facts.samples[0].thread = np.array(ids, np.int32)[threads]
        facts.run.threads = {ids[n]: name or f"thread {id}" for (id, name), n in owners.items()}
    facts.problems = list(dict.fromkeys(problems))
    note_lines(facts)
    return facts


def _split_count(line: str) -> tuple[str, float] | None:
    stack, space, last = line.rstrip().replace("\t", " ").rpartition(" ")
    if not space or not _COUNT.fullmatch(last):
        return None
    return stack.strip(), int(last) if last.isdecimal() else float(last)


def _is_differential(rows: list[tuple[str, float]]) -> bool:
    """Tell a count before the count from the odd name that ends in a number."""
    deep = [stack for stack, _ in rows if ";" in stack] or [stack for stack, _ in rows]
    # The last line may be cut.
    return all(map(_split_count, deep[:-1] if deep[2:] else deep))


def _doubts(rows: list[tuple[str, float]]) -> list[Problem]:
    """A title or a program's output that ends in a number looks like a stack of one frame."""
    roots = {stack.partition(";")[0] for stack, _ in rows if ";" in stack}
    lone: Counter[str] = Counter()
    for stack, count in rows if roots else ():
        is_lone = ";" not in stack and stack not in roots
        if is_lone and _WORDS.fullmatch(stack) and not _OWNER.fullmatch(stack):
            lone[stack] += round(count)
    if not lone:
        return []
    samples, example = counted(lone.total(), "sample"), max(lone, key=lone.__getitem__)
    cause = f"counted {samples} on lines that may not be stacks, such as `{example[:60]}`"
    return [Problem(cause, "delete them if they are a title or the program's output", "note")]


def _site(text: str) -> Site:
    name, place = _split_brackets(text)
    if found := _FILE_AND_LINE.fullmatch(place):
        return named_site(name, found[1], int(found[2]))
    if _FILE.fullmatch(place):
        return named_site(name, place)
    if " - " in text[:1000] and (found := _RBSPY.fullmatch(text[:4000])):
        return named_site(found[1], found[2] or "<ruby>", int(found[3] or 0))
    if found := _PYTORCH.search(text):
        return named_site(text[found.end() :], text[: found.start()] + ".py", int(found[1]))
    if text.endswith("_[k]"):
        return Site(function=text.removesuffix("_[k]"), module="[kernel]")
    return named_site(text)


def _split_brackets(text: str) -> tuple[str, str]:
    """Split ``name (place)``, where both may hold brackets of their own."""
    depth = 0
    if text.endswith(")"):
        for bracket in reversed(list(re.finditer("[()]", text))):
            depth += 1 if bracket[0] == ")" else -1
            if depth == 0:
                name = text[: bracket.start()]
                return (name[:-1], text[bracket.end() : -1]) if name.endswith(" ") else (text, "")
    return text, ""
