"""Which construct a call of gcc's to the runtime belongs to.

gcc gives many such calls no line of their own, and compiles a static loop without any but that of
its barrier. So the code before or after the call is searched for the construct's body.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from hotlens.binary.decoders import Step, decoder_for
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.source.text import split_lines

_CONSTRUCT = re.compile(
    r"^[ \t]*(?:#\s*pragma\s+|!\$)omp\s+"
    r"(for|do|loop|sections|workshare|single|ordered|critical)\b((?:.*\\\n)*.*)",
    re.I | re.M,
)
_TOKEN = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[;}]\s*else\b|[(){};]"""
)
_FORTRAN_END = re.compile(
    r"^[ \t]*!\$omp\s+(end\s*(do|sec|work|sin|par|ord|cri)|do|barrier).*", re.I | re.M
)
_MEETS = re.compile(r"GOMP_(barrier|loop_end|sections_end)(?!_nowait)")
_BEGINS = re.compile(r"GOMP_(loop|sections|single|ordered|critical)\w*_(start|next)")
_LOOPS = ("for", "do", "loop", "sections", "workshare")


class _Construct(NamedTuple):
    #: ``loop`` for any that shares work out, and else its directive.
    kind: str
    lines: range
    has_barrier: bool


class Constructs:
    def __init__(self, source_text: Callable[[str], str | None]) -> None:
        self._in_file = cache(lambda file: list(_constructs(source_text(file) or "")))

    def has_loops(self, file: str) -> bool:
        return any(construct.kind == "loop" for construct in self._in_file(file))

    def loop_before(self, code: Code, barrier: int | None) -> SourceLine | None:
        """Return the pragma of the loop before a call, or else before the function's end."""
        votes: Counter[SourceLine | None] = Counter()
        for index in sorted(_busy_before(code, barrier)):
            owners = [
                pragma if construct.kind == "loop" else None
                for construct, pragma in self._around(code, index)
                if construct.kind in ("loop", "single") and (construct.has_barrier or not barrier)
            ]
            votes.update(owners[:1])
        return votes.most_common(1)[0][0] if votes else None

    def begun_by(self, code: Code, call: int) -> SourceLine | None:
        """Return the pragma of the construct that a call begins, if it begins one."""
        steps = _steps(code)
        if not (called := _BEGINS.match(_callee(code, steps[call]))):
            return None
        kind = "loop" if called[1] in _LOOPS else called[1]
        following: dict[int | None, list[int | None]] = defaultdict(list)
        for source, target in _edges(code, steps):
            following[source].append(target)
        order, seen = [call], {call}
        for index in order:
            found = [pragma for each, pragma in self._around(code, index) if each.kind == kind]
            # The call itself may have inherited the line of an earlier construct.
            if found and code.stack_of(index) != code.stack_of(call):
                return found[0]
            order += [each for each in following[index] if each is not None and each not in seen]
            seen.update(order[len(seen) :])
        return None

    def _around(self, code: Code, index: int) -> Iterator[tuple[_Construct, SourceLine]]:
        """Yield the constructs that hold an instruction, innermost first, with their pragmas."""
        for line in code.stack_of(index):
            for construct in reversed(self._in_file(line.file)):
                if line.line in construct.lines:
                    yield construct, SourceLine(line.file, construct.lines.start, line.function)


def _constructs(text: str) -> Iterator[_Construct]:
    text = "\n".join(split_lines(text))
    for found in _CONSTRUCT.finditer(text):
        name, clauses, end = found[1].lower(), found[2], len(text)
        if "!$" not in found[0]:
            end = _end_of_statement(text, found.end())
        elif closing := _FORTRAN_END.search(text, found.end()):
            clauses, end = clauses + closing[0], closing.start() - 1
        lines = range(text.count("\n", 0, found.start()) + 1, text.count("\n", 0, end) + 2)
        yield _Construct("loop" if name in _LOOPS else name, lines, "nowait" not in clauses.lower())


def _end_of_statement(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0][0] in "({") - (token[0][0] in ")}")
        if depth <= 0 and token[0] in (";", "}"):
            return token.start()
    return len(text)


def _steps(code: Code) -> list[Step]:
    unknown: Step = (0, "return", None)
    if not (make := decoder_for(code.architecture)):
        return [unknown] * len(code.offsets)
    decoder = make(code.data)
    return [next(decoder.steps(offset), unknown) for offset in code.offsets]


def _callee(code: Code, step: Step) -> str:
    return "" if step[2] is None else code.targets.get(code.address + step[2], "")


def _edges(code: Code, steps: list[Step]) -> Iterator[tuple[int, int | None]]:
    """Yield the flow between instructions, which stops at barriers. None is the function's end."""
    for index, (_, flow, target) in enumerate(steps):
        if _MEETS.match(_callee(code, steps[index])):
            continue
        if flow in ("next", "call", "branch") and index + 1 < len(steps):
            yield index, index + 1
        if flow in ("jump", "branch", "return"):
            yield index, None if target is None else code.instruction_at(target)


def _busy_before(code: Code, barrier: int | None) -> set[int]:
    """Return the calls and the loops' instructions that lead somewhere past no other barrier."""
    steps = _steps(code)
    edges = list(_edges(code, steps))
    sources: dict[int | None, list[int]] = defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
    reached, pending = set(), [barrier]
    while pending:
        fresh = [index for index in sources[pending.pop()] if index not in reached]
        reached.update(fresh)
        pending += fresh
    busy = {index for index in reached if steps[index][1] == "call" or _callee(code, steps[index])}
    for last, first in edges:
        if first is not None and first <= last and first in reached and last in reached:
            busy.update(reached.intersection(range(first, last + 1)))
    return busy
