"""Sampled addresses, whose owners are known, as sites in code."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from hotlens.formats._runtimes import Named, recognise
from hotlens.formats.jitdump.codes import architecture_in, make_code, shortfalls
from hotlens.formats.jitdump.lines import LineTable, LineTables
from hotlens.formats.jitdump.own import Origins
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
    "record with `hotlens record --jit`",
    _UNANNOUNCED: "check that they are complete, and from this run",
    _REUSED: "only a jitdump and `perf record -k mono` tell which code ran; `hotlens record --jit` "
    "gives both",
}
_UNKNOWN_RUNTIME = (
    "the program did not announce it: build a JIT that uses Xbyak or asmjit with -g, link it "
    "dynamically and let the assembler allocate its buffer; start Python without -E, -I or -S; "
    "have any other runtime write a jitdump or a perf map"
)
#: For a process that was started by `hotlens record --jit`.
_REMEDIES_WHEN_PREPARED = {
    _NO_FILES: _UNKNOWN_RUNTIME,
    _UNANNOUNCED: "a few are a runtime's stubs; for many, see the limits in docs/jit.md",
    _REUSED: "a perf map has no times; have the runtime write a jitdump",
}
_MOST_RETRACED = 8


def make_sites(
    facts: Facts,
    uses: Sequence[Use],
    pieces: Sequence[Piece],
    side_files: Mapping[int, SideFiles],
    lookup: Lookup,
    prepared: Collection[int],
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
    counts = {index: count for index, _, _, count in uses}
    lacks: dict[Problem, None] = {}
    untraced: Counter[tuple[str, int]] = Counter()
    for (piece_code, source), frames in by_code.items():
        sampled = {offset for _, offset, is_return in frames if not is_return}
        known = recognise(piece_code.name, lookup.source_text)
        if known.is_trampoline:
            lacks |= dict.fromkeys(known.problems())
            for index, _, _ in frames:
                facts.frames[index] = known.site(known.missing)
            continue
        table, origins = LineTable([], []), None
        if isinstance(piece_code, Load):
            assert isinstance(source, Jitdump)
            table, origins = tables_of(source).of(piece_code), piece_code.origins
            architecture = architecture_of(source)
            code = make_code(piece_code, known, source.path, architecture, table, sampled)
        else:
            code = _code_of_region(piece_code, known, str(source))
        size = len(code.data) if isinstance(piece_code, Load) else piece_code.size
        if not table.offsets:
            code = dumps.complete(code, size, sampled)
        elif origins:
            code.labels = dumps.labels_of(code)
        reason = _why_no_line(code, known, table, origins)
        for index, offset, _ in frames:
            facts.frames[index] = _site(code, known, len(facts.codes), offset, table, reason)
        facts.codes.append(code)
        lacks |= dict.fromkeys(() if table.offsets else known.problems())
        if origins and origins.untraced is not None and sampled:
            untraced[code.name, origins.untraced] += sum(counts[index] for index, _, _ in frames)
    facts.problems += [*lacks, *_retrace(untraced, facts.run.command), *dumps.problems()]
    facts.problems += _leave_unresolved(facts, uses, side_files, prepared)
    for files in side_files.values():
        facts.problems += files.problems
        for dump in files.jitdumps:
            facts.problems += named(dump.problems + shortfalls(dump), dump.path)


def _code_of_region(region: Region, known: Named, path: str) -> Code:
    return Code(
        name=known.name or f"{region.address:#x}",
        kind="jit",
        module=path,
        address=region.address,
        definition=known.definition,
    )


def _site(code: Code, known: Named, index: int, offset: int, table: LineTable, why: str) -> Site:
    instruction = code.instruction_at(offset)
    lines = table.at(offset) or (() if instruction is None else code.stack_of(instruction))
    why = "" if lines else why
    lines = lines or ((known.place,) if known.place else ())
    return Site(lines, code.name, code.module, index, offset, why)


def _why_no_line(code: Code, known: Named, table: LineTable, origins: Origins | None) -> str:
    if known.is_runtime:
        return ""
    if origins:
        return origins.missing or known.missing
    if table.offsets:
        return "the jitdump gives no certain line for this instruction"
    if code.stacks:
        return "untraced instruction"
    if known.missing:
        return known.missing
    return (
        "generated code without traces or a line table" if code.data else "a perf map has no lines"
    )


def _retrace(untraced: Counter[tuple[str, int]], command: str) -> list[Problem]:
    if not untraced:
        return []
    names, numbers = zip(*(key for key, _ in untraced.most_common(_MOST_RETRACED)), strict=True)
    cause = (
        f"the emitters of {counted(len(untraced), 'sampled kernel')} were not traced, to save "
        f"time; hottest first: {', '.join(names)}"
    )
    again = (
        f"hotlens record --jit --emitters {','.join(map(str, numbers))} -- {command or 'COMMAND'}"
    )
    return [Problem(cause, f"trace those with `{again}`", title="untraced kernels")]


def _leave_unresolved(
    facts: Facts,
    uses: Sequence[Use],
    side_files: Mapping[int, SideFiles],
    prepared: Collection[int],
) -> list[Problem]:
    counts: Counter[tuple[str, str]] = Counter()
    # Elsewhere, an address in no mapping is the garbage that ends a broken call chain.
    with_unknown_code = {f.pid for _, f, owner, _ in uses if owner == NOBODY and not f.is_return}
    for index, frame, owner, count in uses:
        if owner in (NOBODY, AMBIGUOUS):
            reason = _UNANNOUNCED if side_files[frame.pid] else _NO_FILES
            reason = _REUSED if owner == AMBIGUOUS else reason
            is_code = owner == AMBIGUOUS or frame.pid in with_unknown_code
            facts.frames[index] = Site(module=_ANONYMOUS, unresolved=reason if is_code else "")
            remedies = _REMEDIES_WHEN_PREPARED if frame.pid in prepared else _REMEDIES
            counts[reason, remedies[reason]] += 0 if frame.is_return else count
    return [
        Problem(f"{counted(count, 'sample')} in {reason}", remedy, title="unknown code")
        for (reason, remedy), count in counts.items()
        if count
    ]
