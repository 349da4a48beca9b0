"""Reading folded stacks."""

import re
from collections import Counter
from functools import cache

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats._profiles import check_sum, named_site
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.frames import Site
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem

_SAMPLES = Metric("samples", "samples")
_COUNT = re.compile(r"([0-9]{1,18})(\.0*)?")
#: The root frames of py-spy's ``--subprocesses`` and ``--threads``. A command may hold ``;``.
_OWNER = re.compile(r'(?:process \d+:".*?"(?:;|$))*(?:thread \((\w+)\)(?:: ([^;]*))?(?:;|$))?')
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")
_FILE = re.compile(r"<.*>|.*\w\.[a-z]{1,3}")
_WORDS = re.compile(r"[^\W_](?:[^(:]|: )*:?")
_RBSPY = re.compile(r"(.+?) - (\S.*\.\w+):(\d{1,9})")


def read(path: str) -> Facts:
    problems: list[Problem] = []
    builder = FactsBuilder()
    frame = cache(lambda text: builder.frame(_site(text)))
    stacks, counts, threads = [], [], []
    owners: dict[tuple[str, str], int] = {}
    n_unread = 0
    lone: Counter[str] = Counter()
    roots = set()
    for line in read_lines(path, problems):
        stack, space, last = line.rstrip().replace("\t", " ").rpartition(" ")
        if not space or not (count := _COUNT.fullmatch(last)):
            n_unread += bool(line.strip())
            continue
        stack = stack.strip()
        owner = _OWNER.match(stack)
        assert owner
        names = stack[owner.end() :].split(";")
        stacks.append(builder.stack([frame(name) for name in reversed(names) if name]))
        counts.append(int(count[1]))
        if ";" in stack:
            roots.add(names[0])
        elif _WORDS.fullmatch(stack) and not owner[0]:
            lone[stack] += counts[-1]
        threads.append(owners.setdefault((owner[1] or "", owner[2] or ""), len(owners)))
    if not stacks:
        raise HotlensError("it holds no line of the form `frame;frame COUNT`; record it again")
    check_sum(sum(counts))
    if n_unread:
        cause = f"left out {counted(n_unread, 'line')} not of the form `frame;frame COUNT`"
        problems.append(Problem(cause, "check that the file is whole"))
    facts = builder.facts()
    facts.samples = [samples_from_rows(stacks, {_SAMPLES: counts})]
    if any(id for id, _ in owners):
        ids = [int(id) if re.fullmatch("[0-9]{1,9}", id) else n for (id, _), n in owners.items()]
        facts.samples[0].thread = np.array(ids, np.int32)[threads]
        facts.run.threads = {ids[n]: name or f"thread {id}" for (id, name), n in owners.items()}
    facts.problems = problems + _doubts({s: n for s, n in lone.items() if roots and s not in roots})
    return facts


def _doubts(lone: dict[str, int]) -> list[Problem]:
    """A title or a program's output that ends in a number looks like a stack of one frame."""
    if not lone:
        return []
    samples, example = counted(sum(lone.values()), "sample"), max(lone, key=lone.__getitem__)
    cause = f"counted {samples} on lines that may not be stacks, such as `{example[:60]}`"
    return [Problem(cause, "delete them if they are a title or the program's output", "note")]


def _site(text: str) -> Site:
    name, place = _split_brackets(text)
    if found := _FILE_AND_LINE.fullmatch(place):
        return named_site(name, found[1], int(found[2]))
    if _FILE.fullmatch(place):
        return named_site(name, place)
    if " - " in text[:1000] and (found := _RBSPY.fullmatch(text[:4000])):
        return named_site(found[1], found[2], int(found[3]))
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
