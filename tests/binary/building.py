"""Compiling the test programs, and asking llvm-symbolizer about them."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hotlens.binary.program import Program
from hotlens.model.recordings import FoundBinary
from tests.support import program

PROGRAMS = Path(__file__).parent / "programs"
NATIVE = sys.platform == "linux" and platform.machine() == "x86_64"


def tool(name):
    return program(f"{name}-19", name)


def call(*command, cwd=None, input=None):
    command = list(map(str, command))
    done = subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(folder, compiler, flags="", sources=("main.cpp", "area.cpp"), name="shapes"):
    """Compile copies of the sources in a folder, by relative paths."""
    if not NATIVE:
        pytest.skip("the test programs are built on x86-64 Linux")
    shutil.copytree(PROGRAMS, folder / "src", dirs_exist_ok=True)
    flags = flags.split()
    if "-fuse-ld=lld" in flags:
        flags.append(f"-B{Path(tool('ld.lld')).resolve().parent}")
    if "-fuse-ld=gold" in flags:
        program("ld.gold")
    paths = [f"src/{source}" for source in sources]
    call(tool(compiler), "-g", "-O2", *flags, *paths, "-o", name, cwd=folder)
    return folder / name


def opened(path, debug_path=None):
    return Program(FoundBinary(str(path), str(debug_path or path), True))


def stacks_by_address(program, symbols=None):
    """Return the (file, line) frames of every instruction."""
    return {
        code.address + offset: [(f.file, f.line) for f in code.stack_of(index) if f.line]
        for code in program.codes(symbols or program.symbols())
        for index, offset in enumerate(code.offsets)
    }


def symbolize(path, addresses):
    """Return llvm-symbolizer's frames for each address."""
    listing = "\n".join(map(hex, addresses))
    output = call(tool("llvm-symbolizer"), "--output-style=JSON", f"--obj={path}", input=listing)
    return [json.loads(line)["Symbol"] for line in output.splitlines()]


def assert_agrees(program, oracle, symbols=None):
    """Compare every frame of every instruction with llvm-symbolizer's."""
    found = stacks_by_address(program, symbols)
    expected = {
        address: [(os.path.normpath(f["FileName"]), f["Line"]) for f in frames if f["Line"]]
        for address, frames in zip(found, symbolize(oracle, found), strict=True)
    }
    assert any(map(len, expected.values()))
    assert [(hex(a), found[a], expected[a]) for a in found if found[a] != expected[a]][:3] == []
    assert program.problems == []
    return found


def line_of(name, text):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
