import re
import struct
import sys

import pytest

from hotlens.binary import decoders
from hotlens.binary.disassembly import decode, describe, guess_architecture, masked
from hotlens.model.code import Code
from tests.binary.building import build, call, opened, tool
from tests.support import DATA, table

LOAD = 0x7F12_3456_7000


@pytest.fixture(params=["iced-x86", "capstone"])
def decoder(request, monkeypatch):
    if request.param == "capstone":
        monkeypatch.setitem(sys.modules, "hotlens.binary.decoders.iced", None)
    else:
        pytest.importorskip("iced_x86")
    decoders.decoder_for.cache_clear()
    yield request.param
    decoders.decoder_for.cache_clear()


def decoded(data, entries=(), kind="jit", **fields):
    data = bytes.fromhex(data) if isinstance(data, str) else data
    code = Code(name="k", kind=kind, architecture=guess_architecture(data), data=data, **fields)
    decode(code, entries)
    return code


def texts(code, syntax="intel"):
    return [instruction.text for instruction in describe(code, syntax)]


def test_real_kernels_are_followed_through_their_jump_tables(decoder):
    for row in table(DATA / "onednn-current/expected/kernels.tsv"):
        code = decoded(
            (DATA / f"onednn-current/dumps/dnnl_dump_cpu_{row['kernel']}.bin").read_bytes()
        )
        if decoder == "iced-x86" or not code.undecoded:
            assert len(code.offsets) == int(row["instructions"]), row["kernel"]
            assert sum(code.lengths) == int(row["code_bytes"])


@pytest.mark.parametrize("kernel", ["jit_avx512_core_amx_mix.0", "jit_apx_mix.1"])
@pytest.mark.parametrize("kind", ["jit", "function"])
def test_extensions_are_decoded_or_marked(decoder, kernel, kind):
    rows = table(DATA / "x86-extensions/expected/instructions.tsv")
    expected = [
        (int(row["offset"], 16), int(row["length"]), row["mnemonic"].replace("movabs", "mov"))
        for row in rows
        if row["kernel"] == kernel
    ]
    code = decoded(
        (DATA / f"x86-extensions/dumps/dnnl_dump_cpu_{kernel}.bin").read_bytes(), kind=kind
    )
    mnemonics = [instruction.mnemonic.replace("movabs", "mov") for instruction in describe(code)]
    found = list(zip(code.offsets, code.lengths, mnemonics, strict=True))
    if decoder == "iced-x86" and "amx" in kernel:
        assert (found, code.undecoded) == (expected, [])
    else:
        assert found and set(found) < set(expected)
        assert sum(code.lengths) + sum(size for _, size in code.undecoded) == len(code.data)


def test_text_flow_and_targets(decoder):
    # mov, je, call out, call [rip+slot], jmp rax, ret
    targets = {0x110B: "ns::f(int)", 0x1111: "slot"}
    code = decoded("488b4710 740d e800010000 ff1500010000 ffe0 c3", address=0x1000, targets=targets)
    assert [tuple(instruction) for instruction in describe(code)] == [
        ("mov rax,qword ptr [rdi+0x10]", "mov", "next", None),
        ("je 0x13", "je", "branch", 0x13),
        ("call ns::f", "call", "call", None),
        ("call qword ptr [rip+0x100]  # slot", "call", "call", None),
        ("jmp rax", "jmp", "indirect", None),
        ("ret", "ret", "return", None),
    ]
    assert re.fullmatch(r"movq? 0x10\(%rdi\),%rax", texts(code, "att")[0])
    assert texts(decoded("e9f0ffffff")) == ["jmp .-0xb"]


def test_entries_reach_hidden_code_but_never_split_an_instruction(decoder):
    data = "4889d8 c3 ffffffff 4831c0 c3"
    assert decoded(data).offsets == [0, 3]
    assert decoded(data, [1, 9, 8, 99]).offsets == [0, 3, 8, 11]
    assert decoded("eb01 b8 4889d8 90 c3", [2]).undecoded == [(2, 1)]
    assert decoded(data, [4, 8]).undecoded == [(4, 4)]


def switch(load):
    """mov rax,<table>; jmp [rax+rdi*8]; three cases; the table; a constant."""
    entries = struct.pack("<3Q", load + 13, load + 14, load + 15)
    return (
        b"\x48\xb8"
        + struct.pack("<Q", load + 16)
        + b"\xff\x24\xf8\xc3\xc3\xc3"
        + entries
        + b"\x90" * 8
    )


@pytest.mark.parametrize("address", [0, LOAD])
def test_a_table_at_an_absolute_address(decoder, address):
    assert decoded(switch(LOAD), address=address).offsets == [0, 10, 13, 14, 15]


def test_masking_hides_addresses_and_nothing_else():
    assert masked(decoded(switch(LOAD))) == masked(decoded(switch(0x55AA_0000_1000)))
    for first, second in [(0x3F800000_3F800000, 0x3F000000_3F000000), (2**44 - 1, 2**45 - 1)]:
        codes = [decoded(b"\x48\xb8" + struct.pack("<Q", n) + b"\xc3") for n in (first, second)]
        assert masked(codes[0]) != masked(codes[1])


def test_aarch64_kernels():
    def kernel(low):  # movz x0,#low; movk x0,#0xffff,lsl 32; cbz x1,+8; unknown; ret; data
        words = 0xD2800000 | low << 5, 0xF2DFFFE0, 0xB4000041, 0xFFFFFFFF, 0xD65F03C0, 0xD503201F
        return decoded(struct.pack("<6I", *words))

    code = kernel(0x1230)
    assert (code.architecture, code.offsets, code.undecoded) == (
        "aarch64",
        [0, 4, 8, 16],
        [(12, 4)],
    )
    assert texts(code)[2:] == ["cbz x1, 0x10", "ret"]
    assert masked(code) == masked(kernel(0x4560))


def test_riscv_is_recognised():
    code = decoded("13051500 6304b500 13051500 67800000")  # addi, beq +8, addi, ret
    assert code.architecture == "riscv64"
    assert [(i.flow, i.target) for i in describe(code)[1::2]] == [("branch", 12), ("return", None)]


def test_given_texts_are_used():
    code = Code(name="k", kind="gpu", offsets=[0], lengths=[16], texts=["@!P0 LDG.E R1, [R2] ;"])
    assert describe(code)[0][:2] == ("@!P0 LDG.E R1, [R2] ;", "LDG")


@pytest.mark.parametrize(
    "flags",
    [
        "-fcf-protection",
        "-fuse-ld=lld",
        "-fuse-ld=lld -shared -nostdlib -fPIC --target=aarch64-linux-gnu",
    ],
)
def test_functions_and_their_calls_agree_with_llvm_objdump(tmp_path, decoder, flags):
    binary = build(tmp_path, "clang++", flags)
    listing = call(tool("llvm-objdump"), "-d", "--no-show-raw-insn", binary)
    expected = {int(a, 16): text for a, text in re.findall(r"(?m)^ +(\w+):\s+(.*)", listing)}
    found, calls = opened(binary), set()
    for code in found.codes(found.symbols()):
        inside = [a - code.address for a in expected if 0 <= a - code.address < len(code.data)]
        assert code.offsets == inside, code.name
        for offset, text in zip(code.offsets, texts(code), strict=True):
            if "<printf@plt>" in expected[code.address + offset]:
                calls.add(text.split()[-1])
    assert calls == {"printf@plt"}
