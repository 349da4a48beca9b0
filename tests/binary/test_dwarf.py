import hashlib
import os
import random
import shutil
import struct
import sys

import pytest

from hotlens.binary.dwarf import compiled, debug_info, scopes
from hotlens.binary.dwarf.encoding import Encoding
from hotlens.binary.dwarf.line_table import SET_ADDRESS, LineTable
from hotlens.binary.elf import Elf
from hotlens.binary.names import demangle
from hotlens.children import map_forked, map_shares
from hotlens.model import process
from tests.binary.building import (
    PROGRAMS,
    assert_agrees,
    build,
    call,
    line_of,
    opened,
    stacks_by_address,
    symbolize,
    tool,
)
from tests.support import DATA, program

FOREIGN = "-fuse-ld=lld -shared -nostdlib -fPIC --target="
WORDSTATS = DATA / "perf-cpp/build/wordstats"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-gdwarf-5"),
        ("g++", "-gdwarf-4 -no-pie -fuse-ld=lld"),
        ("g++", "-gdwarf-2 -O0"),
        ("g++", "-gdwarf64 -fdebug-types-section -gz=zlib"),
        ("g++", "-g1"),
        ("g++", "-flto"),
        ("g++", "-gsplit-dwarf"),
        ("g++", "-gsplit-dwarf -gdwarf-4"),
        ("clang++", "-gdwarf-5 -fuse-ld=lld -Wl,--compress-debug-sections=zstd"),
        ("clang++", "-gdwarf-4 -ffunction-sections"),
        ("clang++", "-gline-tables-only -fdebug-compilation-dir=."),
        ("clang++", "-flto -fuse-ld=lld"),
        ("clang++", "-flto=thin -fuse-ld=lld -gdwarf-4"),
        ("clang++", "-gsplit-dwarf -ffunction-sections"),
        ("clang++", FOREIGN + "aarch64-linux-gnu"),
        ("clang++", FOREIGN + "i386-linux-gnu"),
        ("clang++", FOREIGN + "armv7-linux-gnueabihf -mthumb"),
        ("clang++", FOREIGN + "riscv64-linux-gnu"),
        ("clang++", FOREIGN + "powerpc-linux-gnu"),
    ],
)
def test_every_instruction_agrees_with_llvm_symbolizer(tmp_path, monkeypatch, compiler, flags):
    binary = build(tmp_path, compiler, flags)
    found = assert_agrees(opened(binary), binary)
    if "powerpc" not in flags and compiled.library():
        with monkeypatch.context() as patch:
            patch.delattr(scopes, "_Walk")
            assert stacks_by_address(opened(binary)) == found, "the helper left a unit to Python"
    monkeypatch.setattr(compiled, "library", lambda: None)
    assert stacks_by_address(opened(binary)) == found


@pytest.mark.parametrize("flags", ["-Clto", "-Csplit-debuginfo=packed"])
def test_rust(tmp_path, flags):
    binary = tmp_path / "words"
    call(program("rustc"), "-g", "-O", *flags.split(), PROGRAMS / "words.rs", "-o", binary)
    found = opened(binary)
    assert_agrees(found, binary, [s for s in found.symbols() if "words" in s.name or s.size < 64])
    names = {demangle(symbol.name) for symbol in found.symbols()}
    assert {"words::main", "<words::Words as core::fmt::Display>::fmt"} <= names


@pytest.mark.parametrize("binary", ["perf-cpp/build/wordstats", "xbyak-kernels-o2/build/head"])
@pytest.mark.usefixtures("either_scanner")
def test_recorded_binaries(binary):
    assert_agrees(opened(DATA / binary), DATA / binary)


def test_old_style_compressed_sections(tmp_path):
    call(program("objcopy"), "--compress-debug-sections=zlib-gnu", WORDSTATS, tmp_path / "packed")
    assert_agrees(opened(tmp_path / "packed"), WORDSTATS)


@pytest.mark.parametrize("interpreter", [sys.executable, "/no/such/python"])
def test_a_look_up_that_is_shared_between_processes(monkeypatch, interpreter):
    monkeypatch.setattr(debug_info, "SHARE_BYTES", 1000)
    monkeypatch.setattr(sys, "executable", interpreter)
    assert_agrees(opened(WORDSTATS), WORDSTATS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_look_up_that_is_shared_between_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(debug_info, "SHARE_BYTES", 1000)
    monkeypatch.setattr(process, "_is_own", True)
    monkeypatch.setattr("hotlens.binary.program.cores", lambda: 3)
    monkeypatch.delattr("hotlens.binary.program.map_shares")
    call(program("objcopy"), "--compress-debug-sections", WORDSTATS, tmp_path / "packed")
    assert_agrees(opened(tmp_path / "packed"), WORDSTATS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_share_whose_copy_fails_or_dies_is_answered_here():
    def elsewhere(number):
        return os._exit(1) if number == 12 else hex(110 // (number - 13))

    assert map_forked(str, elsewhere, [10, 24, 12, 13]) == ["10", "0xa", "12", "13"]


def test_other_shares_are_answered_by_children():
    assert map_shares(str, hex, [10, 11, 12]) == ["10", "0xb", "0xc"]


def test_names_and_declarations_agree_with_llvm_symbolizer():
    found = opened(WORDSTATS)
    addresses = list(stacks_by_address(found))
    n_compared = 0
    for frames, expected in zip(
        found.lines_at(addresses), symbolize(WORDSTATS, addresses), strict=True
    ):
        # It names the outermost frame after its symbol, suffix and all.
        for frame, other in zip(frames[:-1], expected, strict=False):
            assert frame.function == other["FunctionName"]
            if other["StartFileName"] == other["FileName"]:
                assert frame.function_line == other["StartLine"]
                n_compared += 1
    assert n_compared > 1000


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4 -fuse-ld=lld", "-fuse-ld=gold"])
def test_removed_code_claims_no_address(tmp_path, compiler, flags):
    """The oracle is the same program with nothing removed, compared function by function."""
    flags += " -ffunction-sections -DUNUSED"
    whole = opened(oracle := build(tmp_path, compiler, flags, name="whole"))
    pruned = opened(
        build(tmp_path, compiler, flags + " -Wl,--gc-sections", ("area.cpp", "main.cpp"))
    )
    (unused,) = [symbol for symbol in whole.symbols() if "unused" in symbol.name]
    assert not pruned.symbols_named(unused.name)
    assert unused.size > max(s.address for s in pruned.symbols()), "it must cover live code"
    expected = assert_agrees(whole, oracle)
    for symbol in pruned.symbols():
        (twin,) = whole.symbols_named(symbol.name)
        stacks = stacks_by_address(pruned, [symbol]).values()
        twin_stacks = (expected[address] for address in stacks_by_address(whole, [twin]))
        assert list(filter(None, stacks)) == list(filter(None, twin_stacks)), symbol.name
    assert not pruned.symbols_at_line(lambda path: "area" in path, line_of("area.cpp", "TEN(TEN"))


@pytest.mark.parametrize(("compiler", "flags"), [("g++", "-gdwarf-4"), ("clang++", "-gdwarf-5")])
def test_split_dwarf_moved_packed_and_missing(tmp_path, compiler, flags):
    binary = build(tmp_path / "first", compiler, flags + " -gsplit-dwarf -ffunction-sections")
    expected = assert_agrees(opened(binary), binary)
    call(tool("llvm-dwp"), *binary.parent.glob("*.dwo"), "-o", tmp_path / "package")
    binary = binary.parent.rename(tmp_path / "moved") / "shapes"
    assert stacks_by_address(opened(binary)) == expected

    first, second = binary.parent.glob("*.dwo")
    shutil.copy(first, second)
    first.unlink()
    lacking = opened(binary)
    innermost = {
        a: frames[0].line
        for a, frames in zip(expected, lacking.lines_at(list(expected)), strict=True)
        if frames
    }
    assert all(line in (0, expected[a][0][1]) for a, line in innermost.items() if expected[a])
    (problem,) = lacking.problems
    assert ".dwo" in problem.cause

    (tmp_path / "package").rename(f"{binary}.dwp")
    assert stacks_by_address(opened(binary)) == expected


@pytest.mark.parametrize("flags", [[], ["-5"]])
def test_dwz_supplement(tmp_path, flags):
    dwz = program("dwz")
    binary = build(tmp_path, "g++")
    addresses = list(assert_agrees(opened(binary), binary))
    expected = opened(binary).lines_at(addresses)
    shutil.copy(binary, tmp_path / "twin")
    call(dwz, *flags, "-m", "common.debug", "shapes", "twin", cwd=tmp_path)
    assert opened(binary).lines_at(addresses) == expected
    (tmp_path / "common.debug").unlink()
    lacking = opened(binary)
    assert [[f.line for f in s] for s in lacking.lines_at(addresses)] == [
        [f.line for f in s] for s in expected
    ]
    assert "common.debug is missing" in lacking.problems[0].cause


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_from_lines_and_names_to_functions(tmp_path, compiler):
    found = opened(build(tmp_path, compiler))
    symbols = found.symbols_at_line(
        lambda path: path.endswith(".h"), line_of("shapes.h", "call of at")
    )
    assert {demangle(symbol.name) for symbol in symbols} == {
        "main::Local::mix(int)",
        "shapes::area(shapes::Grid<double> const&, int)",
    }
    declared = dict(found.declarations())
    (inlined,) = [place for name, place in declared.items() if "only_inlined" in name]
    assert (inlined.file, inlined.line) == (
        f"{tmp_path}/src/area.cpp",
        line_of("area.cpp", "only_inlined"),
    )
    (area,) = found.symbols_named("_ZN6shapes4areaERKNS_4GridIdEEi")
    assert declared[area.name].line == line_of("area.cpp", "shapes::area")
    assert found.code(area).definition == declared[area.name]
    assert "printf" not in declared
    if compiler == "clang++":
        md5 = hashlib.md5((PROGRAMS / "shapes.h").read_bytes()).hexdigest()
        assert found.checksums()[f"{tmp_path}/src/shapes.h"] == md5


def test_bare_line_table_with_a_vendor_opcode():
    header = bytes([1, 1, 0xFB, 14, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1]) + b"/k\0\0a.cu\0\1\7\x2a\0PAD!"
    # set_address 0, copy, vendor opcode, advance_line 4, advance_pc 16, copy, advance_pc 16, end.
    opcodes = b"\0\x09\2" + bytes(8) + b"\1\0\3\x90\1\5\3\4\2\x10\1\2\x10\0\1\1"
    body = struct.pack("<HI", 2, len(header)) + header + opcodes
    data = b"before" + struct.pack("<I", len(body)) + body
    table = LineTable(data, 6, Encoding("<", "Q", "I", 2))
    (rows,) = table.sequences()
    assert (rows.addresses, rows.lines, rows.end) == ([0, 16], [1, 5], 32)
    assert [(e.opcode, e.row, data[e.position]) for e in rows.extended] == [
        (SET_ADDRESS, 0, 0),
        (0x90, 1, 1),
    ]
    assert table.file(1) == ("/k/a.cu", "", 42)
    assert table.end == len(data)


def test_finding_sequences_agrees_with_running_them():
    """Operands here look like the opcodes that end and start a sequence."""
    generator = random.Random(1)
    header = bytes([1, 1, 0xFB, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0])
    pieces = [b"\1", b"\x20", b"\xf0", b"\5\0", b"\5\x09", b"\3\x80\0", b"\3\x20", b"\0\2\4\0"]
    pieces += [b"\x09\x20\0", b"\x09\0\1", b"\x09\2\x20", b"\4\5"]
    body, expected = struct.pack("<HI", 3, len(header)) + header, []
    for address in range(0x010100, 0x010100 + 200):
        expected.append((address, 4 + len(body)))
        middle = b"".join(generator.choices(pieces, k=generator.randrange(200)))
        body += b"\0\x09\2" + struct.pack("<Q", address) + middle + b"\0\1\1"
    table = LineTable(struct.pack("<I", len(body)) + body, 0, Encoding("<", "Q", "I", 3))
    assert table.starts() == expected
    assert [rows.next_position for rows in table.sequences()][:-1] == [p for _, p in expected[1:]]


def test_a_binary_that_is_overwritten_gives_no_lines(tmp_path):
    binary = shutil.copy(WORDSTATS, tmp_path)
    found = opened(binary)
    symbols = found.symbols()
    shutil.copy(DATA / "perf-cpp/after/build/wordstats", binary)
    assert not any(code.stacks or code.data for code in found.codes(symbols))
    assert any("overwritten" in problem.cause for problem in found.problems)


@pytest.mark.usefixtures("either_scanner")
def test_damage_never_raises(tmp_path):
    source = DATA / "perf-cpp/build/libdistance.so"
    whole, generator, n_reported = source.read_bytes(), random.Random(1), 0
    sections = [s for s in Elf(whole).sections if s.size and s.offset + s.size <= len(whole)]
    places = [(0, 1024), (len(whole) - 2048, 2048), *((s.offset, s.size) for s in sections)]
    for turn in range(150):
        data = bytearray(whole[: generator.randrange(len(whole))] if turn < 20 else whole)
        start, size = generator.choice(places)
        for _ in range(0 if turn < 20 else 8):
            data[start + generator.randrange(size)] = generator.choice([0, 255, turn % 256])
        (tmp_path / "damaged").write_bytes(data)
        found = opened(tmp_path / "damaged")
        found.codes(found.symbols())
        found.symbols_at_line(lambda path: True, 10)
        list(found.declarations())
        n_reported += bool(found.problems)
    assert n_reported > 10
