"""Unwinding out of a PLT that has no call-frame information."""

import re

import pytest

from hotlens.binary.unwind import MACHINES, Unwinder
from hotlens.model.recordings import FoundBinary
from tests.binary.building import build, call, tool

STACK, LINK = 0x8000, 0x1234


def instructions(binary):
    listing = call(tool("llvm-objdump"), "-d", "--no-show-raw-insn", "-j", ".plt", binary)
    rows = re.findall(r"(?m)^ *([0-9a-f]+):\s+(\w+)(.*)", listing)
    return [
        (int(address, 16), name, operands) for address, name, operands in rows if name[:3] != "nop"
    ]


def caller(binary, address):
    """Return the caller's stack pointer and address, on a stack whose words are their addresses."""
    unwinder = Unwinder(FoundBinary(str(binary), None, True))
    machine = MACHINES[unwinder.architecture]
    registers = {machine.stack_pointer: STACK, machine.program_counter: address, 30: LINK}
    found = unwinder.rule_at(address).step(registers, lambda at: at)
    return found[machine.stack_pointer], found[machine.program_counter]


@pytest.mark.parametrize("flags", ["", "-fcf-protection -Wl,-z,ibtplt"])
def test_as_gnu_ld_describes_its_own(tmp_path, flags):
    described = build(tmp_path, "gcc", flags, ["stacks.c"])
    bare = tmp_path / "bare"
    call(tool("llvm-objcopy"), "-R", ".eh_frame", "-R", ".eh_frame_hdr", described, bare)
    expected = {address: caller(described, address) for address, _, _ in instructions(described)}
    assert {pointer - STACK for pointer, _ in expected.values()} == {8, 16, 24}
    assert {address: caller(bare, address) for address in expected} == expected


def test_lld(tmp_path):
    binary = build(tmp_path, "clang", "-fuse-ld=lld", ["stacks.c"])
    jumps = [at for at, name, operands in instructions(binary) if "jmp" in name and "*" in operands]
    assert len(jumps) > 2
    assert {caller(binary, address) for address in jumps[1:]} == {(STACK + 8, STACK)}


def test_aarch64(tmp_path):
    flags = "--target=aarch64-linux-gnu -fuse-ld=lld -shared -nostdlib -fPIC -O0"
    binary = build(tmp_path, "clang++", flags)
    rows = instructions(binary)
    assert [name for _, name, _ in rows[:6]] == ["stp", "adrp", "ldr", "add", "br", "adrp"]
    found = [caller(binary, address) for address, _, _ in rows]
    assert found[1:5] == [(STACK + 16, STACK + 8)] * 4
    assert {found[0], *found[5:]} == {(STACK, LINK)}
