"""Where a binary's functions call and jump to, decoded one function at a time."""

from functools import cache, cached_property
from typing import NamedTuple

from hotlens.binary.decoders import decoder_for
from hotlens.binary.elf import SHT_DYNSYM, SHT_SYMTAB, Elf
from hotlens.binary.symbols import SymbolTable
from hotlens.binary.unwind import Rule, Unwinder
from hotlens.model.recordings import FoundBinary

_IFUNC = 10
_STUB = "@plt"


class Exit(NamedTuple):
    """A call, or a jump that may leave its function."""

    #: The address of the next instruction.
    after: int
    is_call: bool
    #: An address, a name that the loader resolves, or None for a pointer.
    target: int | str | None


class Calls:
    """Addresses are link-time ones. A file that cannot be read raises ``ElfError``."""

    def __init__(self, found: FoundBinary) -> None:
        self.found, self.unwinder = found, Unwinder(found)
        self._elf = Elf(found.path)
        self.exits, self.function_at = cache(self._find_exits), cache(self._find_function)

    def rule_at(self, address: int) -> Rule | None:
        """Return only the rules of ``.eh_frame``: Go's others omit its frame pointer."""
        return self.unwinder.rule_at(address) if self.unwinder.extent_at(address) else None

    def plain_target(self, after: int) -> int | None:
        """Return where the bytes before an address lead, if they look like a direct call."""
        if self._elf.architecture == "aarch64":
            word = int.from_bytes(self._elf.read_at_address(after - 4, 4), "little")
            distance = (word & 0x3FFFFFF ^ 1 << 25) - (1 << 25)
            return after - 4 + 4 * distance if word >> 26 == 0x25 else None
        data = self._elf.read_at_address(after - 5, 5)
        is_call = data.startswith(b"\xe8")
        return after + int.from_bytes(data[1:], "little", signed=True) if is_call else None

    def name_at(self, address: int) -> str:
        symbol = self._symbols.at(address)
        return symbol.name if symbol else ""

    def named(self, name: str) -> list[int | None]:
        """Return the code that a name can stand for; None for a choice that cannot be read."""
        found: list[int | None] = []
        for symbol in self._symbols.named(name):
            is_resolver = symbol.address in self._resolvers
            found += self._choices(symbol.address, symbol.size) if is_resolver else [symbol.address]
        return found

    def _find_function(self, address: int) -> range | None:
        if symbol := self._symbols.at(address):
            return range(symbol.address, symbol.address + symbol.size)
        # One description covers all the stubs.
        if any("plt" in s.name and 0 <= address - s.address < s.size for s in self._elf.sections):
            return None
        return self.unwinder.extent_at(address)

    def _find_exits(self, function: range) -> list[Exit] | None:
        """Return None if some of the function cannot be decoded."""
        if (name := self.name_at(function.start)).endswith(_STUB):
            return [Exit(function.stop, False, name.removesuffix(_STUB))]
        if not (make_decoder := decoder_for(self._elf.architecture)):
            return None
        decoder = make_decoder(self._elf.read_at_address(function.start, len(function)))
        if (transfers := decoder.transfers()) is None:
            return None
        exits = []
        for offset, (length, flow, target) in transfers:
            is_call, after = flow == "call", function.start + offset + length
            if not is_call and target is not None and 0 <= target < len(function):
                continue
            if target is not None:
                exits.append(Exit(after, is_call, function.start + target))
                continue
            slot = decoder.reference(offset)
            name = "" if slot is None else self._symbols.slot_name(function.start + slot)
            # A jump through a pointer from inside a frame is a switch.
            if is_call or name or not (rule := self.rule_at(after - 1)) or rule.is_stack_empty:
                exits.append(Exit(after, is_call, name or None))
        return exits

    def _choices(self, address: int, size: int) -> list[int | None]:
        """Return the functions whose addresses an ifunc's resolver takes."""
        found: list[int | None] = []
        if make_decoder := decoder_for(self._elf.architecture):
            decoder, offset = make_decoder(self._elf.read_at_address(address, size)), 0
            for length, _, _ in list(decoder.steps(0)):
                reference = decoder.reference(offset)
                if reference is not None and self.function_at(address + reference):
                    found.append(address + reference)
                offset += length
        return found or [None]

    @cached_property
    def _symbols(self) -> SymbolTable:
        debug = self.found.debug_path
        return SymbolTable(self._elf, Elf(debug) if debug and debug != self.found.path else None)

    @cached_property
    def _resolvers(self) -> set[int]:
        tables = [s for s in self._elf.sections if s.type in (SHT_SYMTAB, SHT_DYNSYM)]
        columns = map(self._elf.symbol_columns, tables)
        return {a for c in columns for a in c["st_value"][c["st_info"] & 15 == _IFUNC].tolist()}
