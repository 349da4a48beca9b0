import os
import random
import re
import subprocess
import sys

import pytest

from hotlens.binary.disassembly import describe
from hotlens.binary.elf import Elf, is_object, is_program
from hotlens.binary.names import demangle
from tests.binary.building import build, call, line_of, opened, stacks_by_address, symbolize, tool
from tests.support import DATA

ARM = "--target=aarch64-linux-gnu"


def compiled(folder, compiler, flags="", source="area.cpp"):
    return build(folder, compiler, f"-c {flags}", [source], "unit.o")


def functions_in(path):
    """Return llvm-nm's address and size of each function, by name."""
    rows = map(str.split, call(tool("llvm-nm"), "-S", "--defined-only", path).splitlines())
    return {r[3]: (int(r[0], 16), int(r[1], 16)) for r in rows if r[2] in "tTW" and int(r[1], 16)}


def objdump_rows(path, architecture):
    """Return each instruction's text, target and relocation, by function and offset."""
    objdump = tool("objdump" if architecture == "x86-64" else "aarch64-linux-gnu-objdump")
    rows = {}
    for line in call(objdump, "-drw", "--no-show-raw-insn", path).splitlines():
        if head := re.fullmatch(r"([0-9a-f]+) <(.*)>:", line):
            start, name = int(head[1], 16), head[2]
        elif row := re.fullmatch(r" *([0-9a-f]+):\t(.*?)(?:\t[0-9a-f]+: R_\w+\t(.*))?", line):
            target = re.search(r"^[^#]*\s([0-9a-f]+) <", re.sub(r"#\d+,", "", row[2]))
            place = int(target[1], 16) - start if target else None
            rows[name, int(row[1], 16) - start] = place, row[3]
    return rows


def texts(found, name):
    (symbol,) = found.symbols_named(name)
    return [instruction.text for instruction in describe(found.code(symbol))]


@pytest.mark.parametrize("sections", ["", "-ffunction-sections -fdata-sections"])
@pytest.mark.parametrize(
    ("compiler", "flags", "source"),
    [
        ("g++", "-gdwarf-5", "area.cpp"),
        ("g++", "-gdwarf-4 -gz=zlib", "area.cpp"),
        ("g++", "-O0 -g3 -gz=zlib-gnu", "area.cpp"),
        ("g++", "-gdwarf64 -fdebug-types-section", "main.cpp"),
        ("g++", "-gsplit-dwarf", "area.cpp"),
        ("g++", "-flto -ffat-lto-objects", "area.cpp"),
        ("gcc", "-fPIC", "references.c"),
        ("aarch64-linux-gnu-gcc", "-gdwarf-5 -fPIC", "references.c"),
        ("aarch64-linux-gnu-gcc", "-gdwarf-4 -gz -fPIC", "references.c"),
        ("clang++", "-gdwarf-5 -gz=zstd -fdebug-types-section", "area.cpp"),
        ("clang++", "-gdwarf-4 -O0", "main.cpp"),
        ("clang++", f"-gdwarf-5 {ARM}", "area.cpp"),
        ("clang++", f"-gdwarf-4 {ARM}", "main.cpp"),
    ],
)
def test_lines_agree_with_llvm_symbolizer_once_linked(tmp_path, compiler, flags, source, sections):
    path, linked = compiled(tmp_path, compiler, f"{flags} {sections}", source), tmp_path / "linked"
    plain = path
    if "zlib-gnu" in flags:  # lld no longer reads it.
        call(tool("objcopy"), "--decompress-debug-sections", path, plain := tmp_path / "plain.o")
    call(tool("ld.lld"), "-shared", "-z", "notext", "-Bsymbolic", plain, "-o", linked)
    found, functions = opened(path), functions_in(linked)
    assert {s.name: s.size for s in found.symbols()} == {n: f[1] for n, f in functions.items()}
    stacks = {
        functions[symbol.name][0] + address - symbol.address: stack
        for symbol in found.symbols()
        for address, stack in stacks_by_address(found, [symbol]).items()
    }
    assert any(stacks.values())
    assert list(stacks.values()) == [
        [(os.path.normpath(f["FileName"]), f["Line"]) for f in frames if f["Line"]]
        for frames in symbolize(linked, stacks)
    ]
    assert found.problems == []


@pytest.mark.parametrize("sections", ["", "-ffunction-sections -fdata-sections"])
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-fno-pic"),
        ("gcc", "-fPIC -fno-plt"),
        ("clang", ""),
        ("clang", ARM),
        ("aarch64-linux-gnu-gcc", ""),
    ],
)
def test_targets_agree_with_objdump(tmp_path, compiler, flags, sections):
    found = opened(path := compiled(tmp_path, compiler, f"{flags} {sections}", "references.c"))
    rows, n_named = objdump_rows(path, found.architecture), 0
    for symbol in found.symbols():
        code = found.code(symbol)
        for offset, instruction in zip(code.offsets, describe(code), strict=True):
            target, relocation = rows[symbol.name, offset]
            if relocation:
                assert instruction.target is None
                assert instruction.text.endswith(" " + code.targets[code.address + offset])
                if not relocation.startswith("."):
                    assert re.match(r"\w+", relocation)[0] in instruction.text
                    n_named += 1
            else:
                is_inside = target is not None and 0 <= target < symbol.size
                assert instruction.target == (target if is_inside else None)
                assert code.address + offset not in code.targets
    assert n_named >= 6


@pytest.mark.parametrize("sections", ["", "-ffunction-sections -fdata-sections"])
def test_what_is_static_is_named_and_not_its_section(tmp_path, sections):
    found = opened(compiled(tmp_path, "gcc", sections, "references.c"))
    assert {"call elsewhere", "call nearby", "jmp elsewhere"} <= set(texts(found, "tail"))
    assert "mov dword ptr [rip],0x7  # table+0x14" in texts(found, "tail")
    assert {"js checked.cold", "jmp nearby"} <= set(texts(found, "checked"))
    comments = [text.partition("# ")[2] for text in texts(found, "nearby")]
    assert list(filter(None, comments)) == ["first", "second+0x8"]
    assert set(found.code(*found.symbols_named("checked.cold")).targets.values()) == {"fail"}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_from_lines_to_functions(tmp_path, compiler):
    found = opened(compiled(tmp_path, compiler, "-ffunction-sections"))
    for text, name in [("call of at", "shapes::area("), ("sum += i", "shapes::shared(")]:
        symbols = found.symbols_at_line(lambda path: path.endswith(".h"), line_of("shapes.h", text))
        assert {demangle(symbol.name)[: len(name)] for symbol in symbols} == {name}


def test_more_sections_than_a_symbol_can_number(tmp_path):
    function = '.section .text.f{0},"ax"\n.type f{0},@function\nf{0}: jmp f{1}\n.size f{0},5\n'
    text = "".join(function.format(n, n - 1) for n in range(1, 66000))
    call(tool("as"), "-o", tmp_path / "many.o", input=text)
    found = opened(tmp_path / "many.o")
    assert len(found.symbols()) == 65999
    assert texts(found, "f65999") == ["jmp f65998"]


@pytest.mark.parametrize(
    ("compiler", "flags", "cause"),
    [
        ("g++", "-flto", ""),
        ("clang++", "-flto", "not an ELF file"),
        ("clang++", "--target=riscv64-linux-gnu", "x86-64 and AArch64 only"),
    ],
)
def test_objects_that_give_no_code(tmp_path, compiler, flags, cause):
    found = opened(compiled(tmp_path, compiler, flags))
    assert (found.symbols(), found.symbols_at_line(lambda path: True, 12)) == ([], [])
    assert [cause in problem.cause for problem in found.problems] == [True] * bool(cause)


def test_first_bytes_tell_objects(tmp_path):
    head = compiled(tmp_path, "g++").read_bytes()[:20]
    assert is_object(head) and not is_program(head)
    relocatable_cubin = head[:18] + b"\xbe\0"
    library = (DATA / "perf-cpp/build/libdistance.so").read_bytes()
    assert not any(map(is_object, [head[:19], relocatable_cubin, library]))


def test_damage_never_raises(tmp_path):
    whole, generator = compiled(tmp_path, "g++").read_bytes(), random.Random(1)
    sections = [s for s in Elf(whole).sections if s.size and s.offset + s.size <= len(whole)]
    places = [(0, 64), *[(len(whole) - 2048, 2048)] * 9, *((s.offset, s.size) for s in sections)]
    n_reported = 0
    for turn in range(400):
        data = bytearray(whole[: generator.randrange(len(whole))] if turn < 10 else whole)
        start, size = generator.choice(places)
        for _ in range(0 if turn < 10 else 8):
            data[start + generator.randrange(size)] = generator.choice([0, 255, turn % 256])
        (tmp_path / "damaged.o").write_bytes(data)
        found = opened(tmp_path / "damaged.o")
        for code in found.codes(found.symbols()):
            describe(code)
        found.symbols_at_line(lambda path: True, 12)
        n_reported += bool(found.problems)
    assert n_reported > 40


def test_pyelftools_is_not_imported_before_a_file_is_opened():
    script = "import sys, hotlens.binary.program; sys.exit('elftools' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
