"""The kernels of one oneDNN run, with their emitters and their owners."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from hotlens.binary.disassembly import decode, guess_architecture
from hotlens.formats._input import read_bytes
from hotlens.formats._runtimes import onednn, prepared
from hotlens.formats.jitdump.lines import LineTables
from hotlens.formats.jitdump.own import writer_of
from hotlens.formats.jitdump.records import read_jitdump
from hotlens.formats.onednn.files import KernelFiles, kernel_files, latest_log
from hotlens.formats.onednn.log import Log
from hotlens.formats.onednn.names import split_name
from hotlens.formats.onednn.owners import TimedLoad, owner_by_time, owners_by_order, timed_loads
from hotlens.formats.onednn.traces import Traces
from hotlens.model.code import Code
from hotlens.model.facts import Facts, FactsBuilder, Remark
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import counted
from hotlens.model.primitives import PRIMITIVE_LABELS, LoggedPrimitive, PrimitiveLog
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording

_ISAS = {"x86-64": "Intel|AVX|SSE", "aarch64": "AArch64|SVE|ASIMD", "riscv64": "RISC-V|RVV"}
#: The bytes that Xbyak may write before its hook runs.
_X86_PREFIXES = bytes([0x66, 0x67, 0xF0, 0xF2, 0xF3, 0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x0F])
_X86_PREFIXES += bytes(range(0x40, 0x50))


def read_facts(recording: Recording, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    log = latest_log(recording, problems)
    loads = timed_loads(log, lookup)
    kernels = kernel_files(recording, log, {timed.load.name for timed in loads}, problems)
    codes, traced, traces = _read_kernels(kernels, problems, lookup)
    codes += _find_owners(codes, log, loads)
    if not (codes or log.built or log.executions or log.refusals or log.layer_times):
        raise HotlensError(str(problems[0]) if problems else _no_dumps())
    architecture = traces.architecture or _architecture(log, codes)
    for index, code in enumerate(codes):
        if index % 256 == 0:
            lookup.progress("Decoding kernels", index / len(codes))
        code.architecture = architecture
        offsets = traced.get(code.module, {})
        if offsets and _decode_traced(code, offsets, traces):
            continue
        if offsets:
            cause = f"the traces of {code.name} do not fit its instructions, and were not used"
            problems.append(Problem(cause, "dump each run into an empty folder"))
        decode(code)
    n_traced = len(traced) + _add_emitters(recording, codes, lookup)
    facts = _remarks(log, lookup)
    facts.codes, facts.is_code, facts.log = codes, True, _primitives(log)
    facts.problems = problems + _notes(codes, n_traced, log)
    return facts


def _read_kernels(
    kernels: list[KernelFiles], problems: list[Problem], lookup: Lookup
) -> tuple[list[Code], dict[str, dict[int, int]], Traces]:
    """Return the codes, their stack ids by dump and offset, and the stacks."""
    codes, traced, traces = [], {}, Traces(problems)
    for index, kernel in enumerate(kernels):
        if index % 256 == 0:
            lookup.progress("Reading dumps", index / len(kernels))
        try:
            if not (data := read_bytes(kernel.dump, problems)):
                raise HotlensError("its dump is empty")
            codes.append(Code(name=kernel.name, kind="jit", module=kernel.dump, data=data))
            if kernel.traces:
                traced[kernel.dump] = traces.read(kernel.traces)
                if not traced[kernel.dump]:
                    raise HotlensError(f"{Path(kernel.traces).name} holds no traces")
        except (HotlensError, OSError) as error:
            problems.append(Problem(f"{kernel.name}: {error}", "copy or record it again"))
    if kernels:
        traces.resolve(Path(kernels[0].dump).parent, lookup)
    return codes, traced, traces


def _find_owners(codes: list[Code], log: Log, loads: list[TimedLoad]) -> list[Code]:
    """Label the codes, and return the run's kernels that only its jitdumps hold."""
    by_order = owners_by_order(log, [code.name for code in codes])
    unloaded: dict[tuple[str, bytes], list[Code]] = defaultdict(list)
    for code in reversed(codes):
        code.labels = by_order.get(code.name, {})
        unloaded[split_name(code.name)[0], code.data].append(code)
    by_name = {(code.name, code.data): code for code in codes}
    undumped = []
    for timed in loads:
        load = timed.load
        # Loads without numbers come in the order of the dumps' numbers.
        twins = unloaded.get((load.name, load.data))
        loaded = twins.pop() if twins else by_name.pop((load.name, load.data), None)
        if loaded is None:
            loaded = Code(name=load.name, kind="jit", module=timed.dump.path, data=load.data)
            undumped.append(loaded)
        loaded.address = load.address
        loaded.labels = owner_by_time(log, timed, loaded.labels)
    return undumped


def _architecture(log: Log, codes: list[Code]) -> str:
    for architecture, pattern in _ISAS.items():
        if re.search(pattern, log.isa):
            return architecture
    return guess_architecture(codes[0].data) if codes else ""


def _decode_traced(code: Code, traced: dict[int, int], traces: Traces) -> bool:
    """Decode a kernel and give it its stacks, unless the traces are another kernel's."""
    if max(traced) >= len(code.data):
        return False
    decode(code, traced)
    stacks: list[tuple[SourceLine, ...]] = [()] * len(code.offsets)
    misfits = 0
    for offset in sorted(traced):
        if (index := code.instruction_at(offset)) is not None:
            stacks[index] = stacks[index] or traces.stacks[traced[offset]]
            misfits += bool(code.data[code.offsets[index] : offset].strip(_X86_PREFIXES))
    if misfits > len(traced) // 20:
        return False
    code.set_origins(stacks)
    return True


def _add_emitters(recording: Recording, codes: list[Code], lookup: Lookup) -> int:
    """Give kernels the lines that Hotlens traced in their run, and return how many got some."""
    folder, count = Path(recording.path), 0
    bare = {(code.name, code.data): code for code in codes if not code.stacks}
    for other in lookup.recordings("jitdump") if (folder / prepared.FILE_NAME).is_file() else ():
        if Path(other.path).parent == folder and writer_of(other.path) == "emitters":
            with suppress(HotlensError, OSError):  # Its own status says why.
                dump = read_jitdump(other.path)
                tables = LineTables(dump, lookup.source_text)
                for load in dump.loads:
                    table = tables.of(load)
                    if table.offsets and (code := bare.pop((load.name, load.data), None)):
                        code.set_origins([table.at(offset) for offset in code.offsets])
                        count += 1
    return count


def _primitives(log: Log) -> PrimitiveLog:
    rows = []
    for primitive in dict.fromkeys([*log.built, *log.executions]):
        labels = dict(zip(PRIMITIVE_LABELS, primitive, strict=False))
        # A layer's own time includes its primitives'.
        if (users := list(log.layers.get(primitive, ()))) and not log.layer_times:
            labels |= {"layer": users[0], "other_layers": ", ".join(users[1:])}
        executions = log.executions[primitive] if log.executions else None
        rows.append(LoggedPrimitive(labels, executions, log.nanoseconds[primitive]))
    rows += [LoggedPrimitive({"layer": name}, *time) for name, time in log.layer_times.items()]
    return PrimitiveLog(rows, log.refusals.most_common())


def _remarks(log: Log, lookup: Lookup) -> Facts:
    """Put each reason for passing over an implementation on the oneDNN line that gave it."""
    builder, remarks = FactsBuilder(), []
    # Most workspaces hold no oneDNN, and their own matmul.cpp is not its src/common/matmul.cpp.
    files = [Path(path).as_posix() for path in lookup.source_files()] if log.refusals else []
    named = {refusal.file for refusal in log.refusals}
    present = {name for name in named if any(file.endswith(f"/{name}") for file in files)}
    for refusal, count in log.refusals.most_common():
        if refusal.file not in present:
            continue
        frame = builder.frame(Site(lines=(SourceLine(refusal.file, refusal.line),)))
        passed_over = refusal.implementation or "an implementation"
        times = counted(count, "time")
        sentence = f"oneDNN passed over {passed_over} for {refusal.primitive} ({times})"
        remarks.append(Remark(frame, f"{sentence}: {refusal.reason}", f"passed over {times}"))
    facts = builder.facts()
    facts.remarks = remarks
    return facts


def _notes(codes: list[Code], traced: int, log: Log) -> list[Problem]:
    notes = []
    is_prepared = bool(log.path) and Path(log.path).with_name(prepared.FILE_NAME).is_file()
    if not codes:
        cause = "the run built no oneDNN kernel" if is_prepared else _no_dumps()
        notes.append(Problem(cause, severity="note"))
    elif traced < len(codes):
        cause = f"no traces for {len(codes) - traced:,} of {counted(len(codes), 'kernel')}"
        if traced and is_prepared:
            notes.append(
                Problem(cause, "the profile's status says how to trace the hot ones", "note")
            )
        else:
            notes.append(Problem(f"{cause} (release builds write none)", onednn.REMEDY, "note"))
    if unknown := [code.name for code in codes if code.undecoded]:
        cause = f"bytes that the decoder does not know in {counted(len(unknown), 'kernel')}"
        notes.append(Problem(f"{cause}, such as {unknown[0]}, are not counted as instructions"))
    if log.is_interleaved or any(code.labels.get("owner") == "guess" for code in codes):
        cause = "the order of the log's lines only suggests which primitive owns a kernel"
        remedy = "build them on one thread" if is_prepared else "`hotlens record --jit` ties them"
        notes.append(Problem(f"{cause}, so its samples count for none", remedy, "note"))
    return notes


def _no_dumps() -> str:
    return "found no dumps of this run; run the program under `hotlens record --jit`"
