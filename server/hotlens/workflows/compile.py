"""Compiling one file as its build does, but into the cache, with debug lines and remarks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import safer

from hotlens.index import cmake
from hotlens.index.compiled import MANIFEST, Compiled, compiled_folder, compiled_units
from hotlens.index.dates import modified
from hotlens.index.discovery import Inventory
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError
from hotlens.source.text import read_source

_DATABASE = "compile_commands.json"
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache")
#: Options that write into the build folder, or put off code generation: with a value after them,
#: and whole.
_DROPPED_WITH_VALUE = frozenset(
    "-o --output -MF -MT -MQ -MJ -dumpdir -dumpbase -dumpbase-ext -aux-info "
    "--serialize-diagnostics -serialize-diagnostics -dependency-file -index-store-path "
    "-gen-cdb-fragment-path".split()
)
_DROPPED = re.compile(
    r"-(?:o(?!bj|penmp).+|-output=.*|c|S|E|M|MM|MM?D|MP|MG|M[FTQJ].+|Wp,-M.*|Wa,(?:.*,)?-(?:a\w*=|-MD).*"
    r"|-?save-(?:temps|stats).*|flto.*|fwhole-program-vtables|fvirtual-function-elimination"
    r"|f(?:no-)?fat-lto-objects|fthinlto.*|fthin-link.*|emit-llvm|fsyntax-only|gsplit-dwarf.*|g0"
    r"|ftime-trace.*|fproc-stat-report.*|fopt-info.*|fdump-.*|fdeps-.*|fmodule-output.*|time=.*"
    r"|f(?:no-)?save-optimization-record.*|foptimization-record-.*|fprofile-note=.*"
    r"|fdiagnostics-(?:format|add-output|set-output)=.*|f(?:debug|file)-(?:prefix-map|compilation-dir)=.*"
    r"|Werror.*|Winvalid-pch|fpch-preprocess|fdiagnostics-color.*|fcolor-diagnostics)"
)
_OPTIMISING = re.compile(r"(?<!\S)-O(?![0g])")
_KEPT_UNITS = 50
_DEEPEST_RESPONSE_FILE = 8


class _Entry(msgspec.Struct):
    directory: str
    file: str
    arguments: list[str] = []
    command: str = ""
    output: str = ""


class Outcome(NamedTuple):
    compiled: Compiled
    database: str
    command: list[str]
    #: What the compiler printed.
    messages: str


def compile_file(root: Path, inventory: Inventory, file: str, database: str | None) -> Outcome:
    """A header is compiled through a unit that includes it. A failure keeps the last result."""
    database, entry, headers = _entry_of(root, inventory, file, database)
    folder = compiled_folder(root, entry.file)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    last = next((each for each in compiled_units(root) if each.unit == entry.file), None)
    texts = {each: read_source(each) or "" for each in (entry.file, file)}
    command, date = _without_precompiled(_command(entry), entry.directory, headers), time.time()
    run = Path(tempfile.mkdtemp(dir=folder))
    target = str(run / f"{Path(entry.file).stem}.o")
    command += ["-g", "-fno-lto", "-fsave-optimization-record", "-c", "-o", target]
    try:
        messages = _run(command, entry.directory, relative_to(root, entry.file))
        if not os.path.isfile(target):
            raise HotlensError(f"{command[0]} wrote no object; gcc and clang are supported")
    except BaseException:
        shutil.rmtree(run, ignore_errors=True)
        raise
    compiled = Compiled(entry.file, target, last.object if last else "", date, texts)
    with safer.open(folder / MANIFEST, "wb", temp_file=True) as manifest:
        manifest.write(msgspec.json.encode(compiled))
    spent = [Path(last.previous).parent] if last and last.previous else []
    spent += [compiled_folder(root, each.unit) for each in compiled_units(root)[_KEPT_UNITS:]]
    for old in spent:
        shutil.rmtree(old, ignore_errors=True)
    return Outcome(compiled, database, command, messages)


def _entry_of(
    root: Path, inventory: Inventory, file: str, named: str | None
) -> tuple[str, _Entry, dict[str, str]]:
    """Of several build folders, take the one that was configured last.

    The third value has the headers that are precompiled, by the path of the result.
    """
    found = cmake.databases(root, inventory)
    databases = [named] if named else sorted(found, key=modified, reverse=True)
    if not databases:
        raise HotlensError(
            f"there is no {_DATABASE}; configure CMake with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, "
            "run another build under `bear --`, or name one with --database"
        )
    entries, failures = list[tuple[str, _Entry]](), []
    for database in databases:
        try:
            # One folder may build several configurations, and the optimised one is of interest.
            entries += [(database, entry) for entry in sorted(_read(database), key=_is_unoptimised)]
        except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            failures.append(f"{relative_to(root, database)} cannot be read: {cause}")
    headers = {
        os.path.realpath(os.path.join(entry.directory, entry.output)): entry.file
        for _, entry in entries
        if entry.output.endswith((".gch", ".pch")) and ".h" in Path(entry.file).suffix
    }
    entries = [pair for pair in entries if not pair[1].output.endswith((".gch", ".pch"))]
    if own := next((pair for pair in entries if pair[1].file == file), None):
        return *own, headers
    name = os.path.basename(file)
    include = re.compile(rf'(?m)^\s*#\s*include\s*["<](?:.*/)?{re.escape(name)}[">]')
    for pair in sorted(entries, key=lambda pair: Path(pair[1].file).stem != Path(file).stem):
        if include.search(read_source(pair[1].file) or ""):
            return *pair, headers
    where = ", ".join(relative_to(root, database) for database in databases)
    lack = f"{relative_to(root, file)} has no entry in {where}, and no file there includes it"
    raise HotlensError("\n".join(failures or [lack]))


def _read(database: str) -> list[_Entry]:
    if os.path.basename(database) == cmake.CACHE:
        entries = [_Entry(**each._asdict()) for each in cmake.cmake_commands(database)]
    else:
        entries = msgspec.convert(json.loads(Path(database).read_bytes()), list[_Entry])
    for entry in entries:
        entry.directory = os.path.join(os.path.dirname(os.path.realpath(database)), entry.directory)
        entry.file = os.path.realpath(os.path.join(entry.directory, entry.file))
    return entries


def _is_unoptimised(entry: _Entry) -> bool:
    return not _OPTIMISING.search(entry.command or " ".join(entry.arguments))


def _without_precompiled(command: list[str], directory: str, headers: dict[str, str]) -> list[str]:
    """Read headers as text: a precompiled one may be unbuilt, stale or made without -g."""
    folders = [word[2:] for word in command if word.startswith("-I")]

    def source_of(*paths: str) -> str | None:
        found = (headers.get(os.path.realpath(os.path.join(directory, path))) for path in paths)
        return next(filter(None, found), None)

    kept, rest = list[str](), iter(command)
    for word in rest:
        if word == "-include":
            is_wrapped, name = kept[-1] == "-Xclang", next(rest, "")
            paths = (os.path.join(folder, f"{name}.gch") for folder in ["", *folders])
            kept += [word, name if is_wrapped else source_of(*paths) or name]
        elif word == "-include-pch" and kept[-1] == "-Xclang" and "-include" in command:
            kept.pop(), next(rest, ""), next(rest, "")  # CMake names the header too.
        elif word == "-include-pch":
            name = next(rest, "")
            kept += ["-include", header] if (header := source_of(name)) else [word, name]
        else:
            kept.append(word)
    # Only the first file that is included may be replaced by a precompiled one.
    first = next((at for at, word in enumerate(kept) if word.startswith("-")), len(kept))
    return [*kept[:first], "-include", os.devnull, *kept[first:]]


def _command(entry: _Entry) -> list[str]:
    try:
        words = list(_expanded(entry.arguments or shlex.split(entry.command), entry.directory, 0))
    except ValueError as error:
        raise HotlensError(f"the command for {entry.file} cannot be read: {error}") from None
    while words and os.path.basename(words[0]) in _LAUNCHERS:
        del words[0]
    if not words:
        raise HotlensError(f"the entry for {entry.file} has no command")
    if "nvcc" in os.path.basename(words[0]):
        raise HotlensError("nvcc is not supported; build with -lineinfo, and its kernels are shown")
    kept, rest = words[:1], iter(words[1:])
    for word in rest:
        if word in ("-Xclang", "-Xpreprocessor", "-Xassembler", "-mllvm"):
            value = next(rest, "")
            if value in _DROPPED_WITH_VALUE or (word, value) == ("-Xpreprocessor", "-MD"):
                next(rest, ""), next(rest, "")
            else:
                kept += [word, value]
        elif word in _DROPPED_WITH_VALUE:
            next(rest, "")
        elif not _DROPPED.fullmatch(word):
            kept.append(word)
    return kept


def _expanded(words: list[str], directory: str, depth: int) -> Iterator[str]:
    """A response file may name outputs too."""
    for word in words:
        text = read_source(os.path.join(directory, word[1:])) if word.startswith("@") else None
        if text is None:
            yield word
        elif depth == _DEEPEST_RESPONSE_FILE:
            raise ValueError(f"{word} includes itself")
        else:
            yield from _expanded(shlex.split(text), directory, depth + 1)


def _run(command: list[str], directory: str, name: str) -> str:
    if not os.path.isdir(directory):
        raise HotlensError(f"its build folder {directory} is gone; configure the build again")
    # ccache may also stand in for the compiler under that one's name.
    environment = os.environ | {"CCACHE_DISABLE": "1", "PWD": directory}
    for variable in ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"):
        environment.pop(variable, None)
    try:
        done = subprocess.run(
            command,
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise HotlensError(f"{command[0]} cannot be run: {error.strerror}") from None
    messages = done.stdout.decode(errors="replace").rstrip()
    if done.returncode:
        raise HotlensError(f"{name} does not compile:\n{messages}")
    return messages
