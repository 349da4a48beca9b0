"""Sampled addresses, whose owners are known, as sites in code."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from hotlens.formats.jitdump import v8
from hotlens.formats.jitdump.codes import architecture_in, make_code
from hotlens.formats.jitdump.lines import LineTable, LineTables
from hotlens.formats.jitdump.records import Jitdump, Load, named
from hotlens.formats.perfmap import Region
from hotlens.index.jit.addresses import AMBIGUOUS, NOBODY, Piece
from hotlens.index.jit.dumps import Dumps
from hotlens.index.jit.side_files import SideFiles, looked_up
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import ProcessAddress, Site
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup

#: A frame's index, the frame, its owner, and how many samples have it.
Use = tuple[int, ProcessAddress, int, int]

_ANONYMOUS = "[anonymous]"
_NO_FILES = "code in anonymous memory, with no jitdump or perf map"
_UNANNOUNCED = "code in anonymous memory that the jitdump or perf map does not cover"
_REUSED = "generated code at addresses that were reused"
_REMEDIES = {
    _NO_FILES: "copy jit-PID.dump or /tmp/perf-PID.map beside the profile; if there is none, "
    "have the runtime write one (`hotlens record --jit` does so for Node and oneDNN)",
    _UNANNOUNCED: "check that they are complete, and from this run",
    _REUSED: "only a jitdump and `perf record -k mono` tell which code ran: have the runtime "
    "write a jitdump (`hotlens record --jit` does both for Node and oneDNN)",
}


def make_sites(
    facts: Facts,
    uses: Sequence[Use],
    pieces: Sequence[Piece],
    side_files: Mapping[int, SideFiles],
    lookup: Lookup,
) -> None:
    """Put a site in place of each used frame, and add its code and the problems."""
    by_code: dict[tuple[Load | Region, Jitdump | str], list[tuple[int, int, bool]]]
    by_code = defaultdict(list)
    for index, frame, owner, _ in uses:
        if owner >= 0:
            piece = pieces[owner]
            offset = looked_up(frame) - piece.address
            by_code[piece.code, piece.source].append((index, offset, frame.is_return))
    dumps = Dumps(lookup)
    tables_of = cache(lambda dump: LineTables(dump, lookup.source_text))
    architecture_of = cache(architecture_in)
    for (piece_code, source), frames in by_code.items():
        sampled = {offset for _, offset, is_return in frames if not is_return}
        table = LineTable([], [])
        if isinstance(piece_code, Load):
            assert isinstance(source, Jitdump)
            table = tables_of(source).of(piece_code)
            code = make_code(piece_code, source.path, architecture_of(source), table, sampled)
        else:
            code = _code_of_region(piece_code, str(source))
        if not table.offsets:
            size = len(code.data) if isinstance(piece_code, Load) else piece_code.size
            code = dumps.complete(code, size, sampled)
        for index, offset, _ in frames:
            facts.frames[index] = _site(code, len(facts.codes), offset, table)
        facts.codes.append(code)
    facts.problems += _leave_unresolved(facts, uses, side_files) + dumps.problems()
    for files in side_files.values():
        facts.problems += files.problems
        facts.problems += [p for dump in files.jitdumps for p in named(dump.problems, dump.path)]


def _code_of_region(region: Region, path: str) -> Code:
    function = v8.function(region.name)
    return Code(
        name=region.name or f"{region.address:#x}",
        kind="jit",
        module=path,
        address=region.address,
        definition=function.at(function.line) if function else None,
    )


def _site(code: Code, index: int, offset: int, table: LineTable) -> Site:
    instruction = code.instruction_at(offset)
    lines = table.at(offset) or (() if instruction is None else code.stack_of(instruction))
    reason = "" if lines or v8.is_runtime(code.name) else _why_no_line(code, table)
    if not lines and (function := v8.function(code.name)):
        lines = (function.at(0),)
    return Site(lines, code.name, code.module, index, offset, reason)


def _why_no_line(code: Code, table: LineTable) -> str:
    if table.offsets:
        return "the jitdump gives no certain line for this instruction"
    if code.stacks:
        return "untraced instruction"
    if not code.data:
        return "a perf map has no lines"
    if (function := v8.function(code.name)) and not function.is_optimised:
        return "V8 gives no lines for code that is not optimised"
    return "generated code without traces or a line table"


def _leave_unresolved(
    facts: Facts, uses: Sequence[Use], side_files: Mapping[int, SideFiles]
) -> list[Problem]:
    counts: Counter[str] = Counter()
    # Elsewhere, an address in no mapping is the garbage that ends a broken call chain.
    with_unknown_code = {f.pid for _, f, owner, _ in uses if owner == NOBODY and not f.is_return}
    for index, frame, owner, count in uses:
        if owner in (NOBODY, AMBIGUOUS):
            reason = _UNANNOUNCED if side_files[frame.pid] else _NO_FILES
            reason = _REUSED if owner == AMBIGUOUS else reason
            is_code = owner == AMBIGUOUS or frame.pid in with_unknown_code
            facts.frames[index] = Site(module=_ANONYMOUS, unresolved=reason if is_code else "")
            counts[reason] += 0 if frame.is_return else count
    return [
        Problem(f"{counted(count, 'sample')} in {reason}", _REMEDIES[reason], title="unknown code")
        for reason, count in counts.items()
        if count
    ]
