"""Which loop statement a machine loop was compiled from."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hotlens.analysis.code.iteration import Iteration
from hotlens.model.listings import Instruction, Listing
from hotlens.source.loops import loop_statements


class Statement(NamedTuple):
    """A source loop in one inlined copy of its function."""

    file: str
    line: int
    last_line: int
    first_line: int
    inlined_at: tuple[tuple[str, int], ...]

    def holds(self, instruction: Instruction) -> bool:
        frames = [(origin.file, origin.line) for origin in instruction.frames]
        if (depth := len(frames) - len(self.inlined_at) - 1) < 0:
            return False
        file, line = frames[depth]
        is_within = file == self.file and self.first_line <= line <= self.last_line
        return is_within and tuple(frames[depth + 1 :]) == self.inlined_at


def statement_of(listing: Listing, iteration: Iteration, *, is_own_code: bool) -> Statement | None:
    """Take the innermost statement around the branches that steer the loop, or else their line."""
    instructions = listing.instructions
    body = [instructions[at] for at in iteration.operations if instructions[at].frames]
    steering = [*iteration.latches, *iteration.exits]
    branches = [instructions[at] for at in steering if instructions[at].frames] or body[-1:]
    if not branches:
        return None
    around = [] if listing.kind == "jit" else [_around(listing, branch) for branch in branches]
    votes = Counter(statement for statements in around for statement in statements)
    # A loop in a library's template, or in a macro, belongs to the line that uses that.
    is_borrowed = all(each.library_line for each in body)
    for statement in sorted(votes, key=lambda statement: -votes[statement]):
        if is_borrowed and not any(_line_of(each)[:2] == statement[:2] for each in body):
            break
        if 2 * sum(map(statement.holds, body)) >= len(body):
            return statement
    if not is_own_code:
        return None  # It is a library's loop, which calls back a little of the workspace.
    lines = [_line_of(branch) for branch in branches]
    return max(lines, key=lambda line: (lines.count(line), -len(line.inlined_at)))


def _line_of(instruction: Instruction) -> Statement:
    first, *callers = instruction.frames
    inlined_at = tuple((origin.file, origin.line) for origin in callers)
    return Statement(first.file, first.line, first.line, first.line, inlined_at)


def _around(listing: Listing, instruction: Instruction) -> Sequence[Statement]:
    """Return the statements that hold an instruction, innermost first."""
    frames = [(origin.file, origin.line) for origin in instruction.frames]
    return [
        Statement(file, *statement, tuple(frames[depth + 1 :]))
        for depth, (file, line) in enumerate(frames)
        for statement in reversed(loop_statements(file, listing.sources.get(file, "")))
        if statement.first_line <= line <= statement.last_line
    ]
