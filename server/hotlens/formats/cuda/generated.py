"""Reading generated GPU code, as the subject of a recording."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hotlens.binary.cuda import fatbin
from hotlens.binary.cuda.cubin import Cubin, Stack
from hotlens.binary.cuda.ptx import inline_stacks
from hotlens.binary.elf import Elf, ElfError, is_cubin
from hotlens.formats._input import read_bytes, read_head, read_text
from hotlens.formats._json import read_json
from hotlens.formats.cuda.listing import read_listing
from hotlens.formats.cuda.sources import Sources
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording

LINEINFO = "compile with `nvcc -lineinfo`; for Triton, unset TRITON_DISABLE_LINE_INFO"
#: Beyond this many, a file is a library: only its kernels that name workspace files are decoded.
_FEW_KERNELS = 100
_REBUILD = "build it again"


class _Description(msgspec.Struct):
    """What Triton writes beside a cubin."""

    num_warps: int | None = None
    num_stages: int | None = None
    shared: int | None = None


def read_generated(recording: Recording, lookup: Lookup) -> Facts:
    sources, problems = Sources(lookup), list[Problem]()
    if recording.format == "sass":
        codes = read_listing(recording.path, problems)
    elif recording.format == "triton":
        codes = list(_read_triton(recording, sources, problems))
    else:
        codes = _read_binary(recording.path, sources, problems)
    if not codes and (failure := next((p for p in problems if p.severity == "partial"), None)):
        raise HotlensError(str(failure))
    for code in codes:
        code.module = code.module or recording.path
        sources.define(code)
    if codes and not any(map(has_lines, codes)):
        problems.append(Problem("its kernels have no line information", LINEINFO))
    facts = Facts(codes=codes, is_code=True, problems=problems, sources=sources.versions)
    facts.is_listing = recording.format == "sass"
    return facts


def has_lines(code: Code) -> bool:
    return any(line.file for stack in code.stacks for line in stack)


def triton_stacks(
    recording: Recording, path: Path, cubin: Cubin, problems: list[Problem]
) -> list[Stack]:
    """Return the inlined calls in the PTX beside a cubin; nothing unless that is whole and its."""
    if str(ptx := path.with_suffix(".ptx")) not in recording.files:
        return []
    text = read_text(ptx, problems)
    # Debug sections follow the code and the list of its files.
    _, has_files, rest = text.rpartition(".file")
    is_whole = has_files and ".section" in rest
    return inline_stacks(text) if is_whole and cubin.is_compiled_from(text) else []


def cubins_in(path: str, problems: list[Problem], *, is_newest_only: bool) -> Iterator[Cubin]:
    """Yield a cubin, or those of a fatbin or a program, as far as they can be read."""
    try:
        if is_cubin(read_head(Path(path)).data):
            yield Cubin(read_bytes(path, problems))
            return
        read = _reader(path, problems)
        architectures, shown, has_ptx = set[int](), set[int](), False
        for entries in fatbin.containers(read):
            cubins = [entry for entry in entries if entry.is_cubin]
            has_ptx |= bool(entries) and not cubins
            newest = max((entry.sm for entry in cubins), default=0)
            architectures.update(entry.sm for entry in cubins)
            for entry in cubins:
                if entry.sm == newest or not is_newest_only:
                    try:
                        cubin = Cubin(fatbin.unpack(read, entry))
                    except ElfError as error:
                        problems.append(Problem(str(error), _REBUILD))
                        continue
                    shown.update([entry.sm] if cubin.functions else [])
                    yield cubin
        problems += _left_out(architectures, shown, has_ptx)
    except ElfError as error:
        problems.append(Problem(str(error), _REBUILD))


def _reader(path: str, problems: list[Problem]) -> fatbin.Read:
    if read_head(Path(path)).data.startswith(fatbin.MAGIC):
        data = read_bytes(path, problems)
        return lambda offset, size: data[offset : offset + size]
    elf = Elf(path)
    return lambda offset, size: elf.data(fatbin.SECTION, offset, size)


def _left_out(architectures: set[int], shown: set[int], has_ptx: bool) -> Iterator[Problem]:
    if shown and (others := architectures - shown):
        names = (", ".join(f"sm_{sm}" for sm in sorted(each)) for each in (shown, others))
        cause = "its code for {} is shown, and not that for {}".format(*names)
        yield Problem(cause, "`cuobjdump -xelf` extracts another architecture's cubin", "note")
    if has_ptx:
        cause = "it has code that is only PTX, whose instructions the driver chooses"
        yield Problem(cause, "compile for your GPU, as with `nvcc -arch=sm_90`", "note")


def _read_binary(path: str, sources: Sources, problems: list[Problem]) -> list[Code]:
    # Several units can hold one template's kernel, and the linker keeps them all.
    codes: dict[object, Code] = {}
    others: list[tuple[Cubin, str]] = []
    n_kernels = n_skipped = 0
    for cubin in cubins_in(path, problems, is_newest_only=True):
        n_kernels += len(cubin.functions)
        try:
            is_ours = any(map(sources.is_in_workspace, cubin.sources))
            for symbol in cubin.functions:
                if is_ours and cubin.names_any(symbol, sources.is_in_workspace):
                    _add(codes, cubin, symbol, sources)
                elif n_kernels <= _FEW_KERNELS:
                    others.append((cubin, symbol))
                else:
                    n_skipped += 1
        except ElfError as error:
            problems.append(Problem(str(error), _REBUILD))
    if n_kernels > _FEW_KERNELS and (n_skipped := n_skipped + len(others)):
        cause = f"{counted(n_skipped, 'kernel')} with no line in the workspace: not decoded"
        problems.append(Problem(cause, f"if they are yours, {LINEINFO}", "note"))
    try:
        for cubin, symbol in () if n_skipped else others:
            _add(codes, cubin, symbol, sources)
    except ElfError as error:
        problems.append(Problem(str(error), _REBUILD))
    return list(codes.values())


def _add(codes: dict[object, Code], cubin: Cubin, symbol: str, sources: Sources) -> None:
    code = cubin.code(symbol)
    codes.setdefault((symbol, code.definition), code)
    sources.add(cubin.sources)


def _read_triton(recording: Recording, sources: Sources, problems: list[Problem]) -> Iterator[Code]:
    for path in map(Path, recording.files):
        if path.suffix in (".json", ".ptx"):
            continue
        cubin = Cubin(read_bytes(path, problems))
        stacks = triton_stacks(recording, path, cubin, problems)
        if cubin.sources and not stacks:
            lack = f"{path.stem}.ptx is missing, cut or edited"
            cause = f"{lack}, so what Triton inlined is not on your lines"
            problems.append(Problem(cause, "copy the whole cache folder"))
        sources.add(cubin.sources)
        for symbol in cubin.functions:
            code = cubin.code(symbol, stacks)
            code.module = str(path)
            _add_description(code, path, problems)
            yield code


def _add_description(code: Code, cubin: Path, problems: list[Problem]) -> None:
    """Triton's variants share a name. Their folder stands for their constants."""
    path, description = cubin.with_suffix(".json"), _Description()
    try:
        description = read_json(str(path), _Description, problems)
    except (OSError, HotlensError):
        cause = f"{path.name} is damaged, so dynamic shared memory is not counted"
        problems.append(Problem(cause, "copy the whole cache folder"))
    options = {"num_warps": description.num_warps, "num_stages": description.num_stages}
    spelt = (f"{name}={value}" for name, value in options.items() if value is not None)
    code.labels["variant"] = " ".join([cubin.parent.name[:6], *spelt])
    if code.resources:
        code.resources = replace(code.resources, dynamic_shared=description.shared)


def read_foreign(recording: Recording) -> Facts:
    """Name the target of code that is not NVIDIA's."""
    found = re.search(rb"amdhsa-\w*-(gfx[0-9a-f]+)", read_bytes(recording.path, []))
    target = f"AMD {found[1].decode()}" if found else "an AMD GPU"
    cause = f"its kernels are for {target}, and Hotlens reads only NVIDIA's machine code"
    return Facts(problems=[Problem(cause, "`llvm-objdump -dl` lists them", file=recording.path)])
