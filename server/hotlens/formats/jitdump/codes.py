"""A jitdump's loads as code."""

from collections.abc import Iterable

from hotlens.binary.disassembly import decode, guess_architecture
from hotlens.binary.elf import architecture_of
from hotlens.formats.jitdump import v8
from hotlens.formats.jitdump.lines import LineTable, LineTables
from hotlens.formats.jitdump.records import Jitdump, Load, read_jitdump
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


def read_facts(recording: Recording, lookup: Lookup) -> Facts:
    dump = read_jitdump(recording.path)
    if not dump.loads:
        cause = dump.problems[0].cause if dump.problems else "it announces no code"
        raise HotlensError(f"{cause}; record again, and let the program exit")
    tables = LineTables(dump, lookup.source_text)
    architecture = architecture_in(dump)
    codes = []
    for index, load in enumerate(dump.loads):
        if index % 4096 == 0:
            lookup.progress("Decoding generated code", index / len(dump.loads))
        if load.data:
            codes.append(make_code(load, dump.path, architecture, tables.of(load)))
    if not any(load.debug for load in dump.loads):
        cause = "the jitdump has no line tables, so its code has listings but no source lines"
        remedy = (
            "of oneDNN's users, only a Debug build of OpenVINO writes the traces that give lines"
        )
        dump.problems.append(Problem(cause, remedy, "note"))
    return Facts(codes=codes, is_code=True, problems=dump.problems)


def architecture_in(dump: Jitdump) -> str:
    architecture = architecture_of(dump.machine)
    if architecture == "x86-64" and dump.loads and not dump.is_v8:
        # oneDNN's writer says x86-64 on every machine.
        return guess_architecture(dump.loads[0].data)
    return architecture


def make_code(
    load: Load, path: str, architecture: str, table: LineTable, sampled: Iterable[int] = ()
) -> Code:
    """Decode a load, and give each instruction the line that is certain for it."""
    function = v8.function(load.name)
    code = Code(
        name=load.name or f"{load.address:#x}",
        kind="jit",
        architecture=architecture,
        module=path,
        address=load.address,
        data=load.data,
        definition=function.at(function.line) if function else None,
    )
    decode(code, [*sampled, *table.offsets])
    if table.offsets:
        code.set_origins([table.at(offset) for offset in code.offsets])
    return code
