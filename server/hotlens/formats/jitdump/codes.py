"""A jitdump's loads as code."""

from collections import defaultdict
from collections.abc import Iterable

from hotlens.binary.disassembly import decode, guess_architecture
from hotlens.binary.elf import architecture_of
from hotlens.formats._runtimes import Named, julia, onednn, recognise
from hotlens.formats.jitdump.lines import LineTable, LineTables
from hotlens.formats.jitdump.own import writer_of
from hotlens.formats.jitdump.records import Jitdump, Load, read_jitdump
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read_facts(recording: Recording, lookup: Lookup) -> Facts:
    dump = read_jitdump(recording.path)
    if not (dump.loads or dump.pauses):
        cause = dump.problems[0].cause if dump.problems else "it announces no code"
        raise HotlensError(f"{cause}; record again, and let the program exit")
    tables = LineTables(dump, lookup.source_text)
    architecture = architecture_in(dump)
    codes = []
    for index, load in enumerate(dump.loads):
        if index % 4096 == 0:
            lookup.progress("Decoding generated code", index / len(dump.loads))
        if load.data:
            named = recognise(load.name, lookup.source_text)
            codes.append(make_code(load, named, dump.path, architecture, tables.of(load)))
    if not any(load.debug or load.origins for load in dump.loads):
        cause = "the jitdump has no line tables, so its code has listings but no source lines"
        remedy = f"if it is oneDNN's, {onednn.REMEDY}"
        dump.problems.append(Problem(cause, "" if dump.is_v8 else remedy, "note"))
    return Facts(codes=codes, is_code=True, problems=dump.problems + shortfalls(dump))


def shortfalls(dump: Jitdump) -> list[Problem]:
    """Say what a jitdump lacks although it is whole."""
    is_julia = any(julia.is_its_name(load.name) and not load.origins for load in dump.loads)
    problems = [Problem(julia.MISSING, julia.REMEDY, title="no inlining")] * is_julia
    if count := sum(bool(load.data) and not any(load.data) for load in dump.loads):
        cause = f"the code bytes of {counted(count, 'function')} are all zero, and are not listed"
        problems.append(Problem(cause, julia.REMEDY * is_julia, "note"))
    lacking = defaultdict(list)
    for load in dump.loads:
        if load.origins and load.origins.remedy:
            lacking[load.origins.missing, load.origins.remedy].append(load.name)
    for (reason, remedy), names in lacking.items():
        cause = (
            f"in {counted(len(names), 'kernel')}, such as {names[0]}, an instruction has no line"
        )
        problems.append(Problem(f"{cause}: {reason}", remedy, "note"))
    return problems


def architecture_in(dump: Jitdump) -> str:
    architecture = architecture_of(dump.machine)
    if architecture == "x86-64" and dump.loads and not (dump.is_v8 or writer_of(dump.path)):
        # oneDNN's writer says x86-64 on every machine.
        return guess_architecture(next((x.data for x in dump.loads if any(x.data)), b""))
    return architecture


def make_code(
    load: Load,
    named: Named,
    path: str,
    architecture: str,
    table: LineTable,
    sampled: Iterable[int] = (),
) -> Code:
    """Decode a load, and give each instruction the line that is certain for it."""
    code = Code(
        name=named.name or f"{load.address:#x}",
        kind="jit",
        architecture=architecture,
        module=path,
        address=load.address,
        # A runtime may announce code before it has copied it there.
        data=load.data if any(load.data) else b"",
        definition=load.origins.definition if load.origins else named.definition,
    )
    # The tracer's rows also start in data.
    decode(code, [*sampled, *(() if writer_of(path) == "emitters" else table.offsets)])
    if table.offsets:
        code.set_origins([table.at(offset) for offset in code.offsets])
    return code
