import re
import struct
from functools import cache

import pytest

from hotlens.binary.unwind import MACHINES, Unwinder, unwind
from hotlens.model.recordings import FoundBinary
from tests.binary.building import build, call, opened, tool
from tests.support import DATA

X86 = MACHINES["x86-64"]


def unwinder_of(path):
    return Unwinder(FoundBinary(str(path), None, True))


def snapshot(binary, *arguments):
    """Return the program's registers, glibc's backtrace, its stack, and a way to its rules."""
    registers, frames, stack, *maps = call(binary, *arguments).splitlines()
    unwinders = cache(unwinder_of)

    def rule_at(address):
        for span, _, offset, *_, path in map(str.split, maps):
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                unwinder = unwinders(path)
                return unwinder.rule_at(
                    unwinder.address_of_offset(address - start + int(offset, 16))
                )
        return None

    numbers = [[int(word, 16) for word in line.split()] for line in (registers, frames)]
    return dict(enumerate(numbers[0])), numbers[1], bytes.fromhex(stack), rule_at


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", ""), ("gcc", "-fno-omit-frame-pointer -no-pie"), ("clang", "-fuse-ld=lld")],
)
def test_stacks_agree_with_glibc(tmp_path, compiler, flags):
    binary = build(tmp_path, compiler, flags, ["stacks.c"])
    registers, expected, stack, rule_at = snapshot(binary)
    addresses, is_whole = unwind(X86, registers, stack, rule_at)
    assert (addresses[1:], is_whole) == (expected[1:], True)
    addresses, is_whole = unwind(X86, registers, stack[: len(stack) // 3], rule_at)
    assert (addresses[1:], is_whole) == (expected[1 : len(addresses)], False)

    registers, expected, stack, rule_at = snapshot(binary, "through a signal and a realigned stack")
    addresses, is_whole = unwind(X86, registers, stack, rule_at)
    differences = [found - other for found, other in zip(addresses[1:], expected[1:], strict=True)]
    assert (sorted(differences), is_whole) == ([0] * (len(differences) - 1) + [1], True)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-Wl,--no-eh-frame-hdr",
        "-fno-asynchronous-unwind-tables -fno-exceptions",
        "--target=aarch64-linux-gnu -mbranch-protection=standard",
    ],
)
def test_every_rule_agrees_with_llvm_dwarfdump(tmp_path, flags):
    binary = build(tmp_path, "clang++", f"-O1 -fuse-ld=lld -shared -nostdlib -fPIC {flags}")
    unwinder = unwinder_of(binary)
    machine = MACHINES[unwinder.architecture]
    numbers = {"RSP": 7, "RBP": 6, "WSP": 31, "W29": 29}
    registers = {number: 0x10000 * (number + 1) for number in range(33)}
    registers[machine.stack_pointer] = 0x100
    dump = call(tool("llvm-dwarfdump"), "--debug-frame", binary)
    rows = re.findall(r"0x(\w+): CFA=(\w+)([+-]\d+)?(.*)", dump)
    rows = [row for row in rows if int(row[0], 16) > 0x1000]  # Discarded copies are left at 0.
    assert len(rows) > 10
    for address, base, offset, saved in rows:
        # Each word of this memory holds its own address, and a signature above it.
        caller = unwinder.rule_at(int(address, 16)).step(
            registers, lambda at: at | ~machine.address_mask & 1 << 55
        )
        frame = registers[numbers[base]] + int(offset or 0)
        slot = re.search(r"(?:RIP|W30)=\[CFA(-\d+)\]", saved)
        assert caller[machine.stack_pointer] == frame
        assert caller[machine.program_counter] == (frame + int(slot[1]) if slot else registers[30])


def test_a_plt_stub_before_and_after_its_push():
    binary = DATA / "perf-cpp/build/wordstats"
    found = opened(binary)
    stub = next(s for a in range(0x2000, 0x2100) if (s := found.symbol_at(a)) and "@plt" in s.name)
    unwinder = unwinder_of(binary)
    for offset, returns in ((0, 0x111), (11, 0x222)):
        registers = {7: 0x1000, 16: stub.address + offset}
        stack = struct.pack("<2Q", 0x111, 0x222)
        assert unwind(X86, registers, stack, unwinder.rule_at) == ([registers[16], returns], False)


def test_a_missing_binary_has_no_rules(tmp_path):
    assert unwinder_of(tmp_path / "gone").rule_at(0x1000) is None
