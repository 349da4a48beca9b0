"""Call-frame information for the stubs of a PLT, which lld, and any linker on AArch64, omit."""

from hotlens.binary.dwarf.call_frames import Row
from hotlens.binary.elf import Elf

PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_PUSH_SLOT, _PUSH_NUMBER, _JUMPS = b"\xff\x35", b"\x68", (b"\xe9", b"\xf2\xe9")
#: ``stp x16, x30, [sp, #-16]!``, in the 32 bytes that lead to AArch64's lazy binding.
_SAVE_LINK = bytes.fromhex("f07bbfa9")


class Stubs:
    def __init__(self, elf: Elf) -> None:
        sections = filter(None, map(elf.section, PLT_SECTIONS))
        self._code = [(section.address, bytes(elf.data(section))) for section in sections]
        self._architecture = elf.architecture

    def row_at(self, address: int) -> Row | None:
        """Take an instruction's own address: no stub is returned to."""
        for start, code in self._code:
            if 0 <= (offset := address - start) < len(code):
                if self._architecture == "x86-64":
                    return Row((7, 8 + 8 * _n_pushed(code, offset)), {16: ("at", -8)}, 16, False)
                is_saved = offset < 32 and _SAVE_LINK in code[:offset]
                return Row((31, 16 * is_saved), {30: ("at", -8)} if is_saved else {}, 30, False)
        return None


def _n_pushed(code: bytes, offset: int) -> int:
    """For lazy binding, a stub pushes its number and jumps to the first, which pushes a slot."""
    if code.startswith(_PUSH_SLOT, offset):
        return 1
    if 6 <= offset < 16 and code.startswith(_PUSH_SLOT, offset - 6):
        return 2
    return int(code.startswith(_JUMPS, offset) and code[offset - 5 : offset - 4] == _PUSH_NUMBER)
