"""What is known of one build's functions and lines, kept in the cache for all its recordings."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from hotlens.binary.program import Program, Symbol
from hotlens.index.cache import Cache, file_signature
from hotlens.model.code import Code
from hotlens.model.frames import Module
from hotlens.model.recordings import FoundBinary
from hotlens.model.stack_table import Stack, TabledStacks, stacks_at
from hotlens.model.tabled_codes import TabledCodes, take_stacks

#: A larger index starts again from the latest recording, so that none pays much for the others.
_MOST_INSTRUCTIONS = 2_000_000


class _Known(Struct):
    codes: list[Code] = []
    tabled: TabledCodes | None = None
    #: The lines of addresses that no instruction of ``codes`` gives.
    loose: dict[int, Stack] = {}
    checksums: dict[str, str] = {}


def with_lines(codes: Sequence[Code], find: Callable[[Module], FoundBinary | None]) -> list[Code]:
    """Return codes with the lines that were left for later, where their binary is still there."""
    whole: dict[tuple[Module | None, int], Code] = {}
    for module in {code.lines_in for code in codes if code.lines_in}:
        if (found := find(module)) and found.is_verified and found.debug_path:
            index = LineIndex(found)
            symbols = {index.program.symbol_at(c.address) for c in codes if c.lines_in == module}
            looked_up = index.look_up(sorted(filter(None, symbols)), {}, is_whole=True)[0]
            whole |= {(module, code.address): code for code in looked_up.values()}
    return [whole.get((code.lines_in, code.address), code) for code in codes]


class LineIndex:
    """Reads from a binary only the functions that no earlier recording sampled."""

    def __init__(self, found: FoundBinary, progress: Callable[[float], None] | None = None) -> None:
        # A build id would not do: stripping, dwz and debugedit change the lines and keep the id.
        # The files are looked at before they are opened, so no later build gets this one's lines.
        self._files = [(p, file_signature(p)) for p in (found.path, found.debug_path) if p]
        self._cache, self.program = Cache(), Program(found, progress)
        #: The MD5 of sources by path, where the compiler wrote one.
        self.checksums: dict[str, str] = {}

    def look_up(
        self, wanted: Sequence[Symbol], symbols: Mapping[int, Symbol | None], *, is_whole: bool
    ) -> tuple[dict[Symbol, Code], dict[int, Stack]]:
        """Return the code of the wanted functions, and the lines of each address in ``symbols``.

        Unless ``is_whole``, the codes' instructions get no lines.
        """
        key, program = ("lines", self._files, is_whole), self.program
        known = self._cache.find(key, _Known) or _Known()
        if known.tabled:
            known.tabled.give_back(known.codes)
        self.checksums |= known.checksums
        by_address = {code.address: code for code in known.codes}
        codes = {s: by_address[s.address] for s in wanted if s.address in by_address}
        new = [symbol for symbol in wanted if symbol not in codes]
        origins: dict[int, tuple[TabledStacks, int]] = {}
        held: dict[int, tuple[Code, int]] = {}

        def unheld(decoded: list[Code]) -> list[int]:
            codes.update(zip(new, decoded, strict=True))
            for address, symbol in symbols.items() if is_whole else ():
                code = codes.get(symbol) if symbol else None
                if code and (at := code.instruction_at(address - code.address)) is not None:
                    held[address] = code, at
            return [a for a in symbols if a not in held and a not in known.loose]

        if is_whole:
            decoded, loose = program.codes_and_lines(new, unheld)
        else:
            addresses = unheld(decoded := list(map(program.decoded, new)))
            loose = dict(zip(addresses, program.lines_at(addresses), strict=True))
        for address, (code, at) in held.items():
            if isinstance(code.stacks, TabledStacks) and code.origins[at] >= 0:
                origins[address] = code.stacks, code.origins[at]
        lines = known.loose | loose | dict.fromkeys(held, ())
        lines.update(zip(origins, stacks_at(list(origins.values())), strict=True))
        if decoded or loose:
            self.checksums.update(program.checksums())
            # What was missing or damaged may be there the next time.
            if not program.problems:
                self._keep(key, [*known.codes, *decoded], list(codes.values()), known.loose | loose)
        return codes, lines

    def _keep(
        self, key: object, every: list[Code], latest: list[Code], loose: dict[int, Stack]
    ) -> None:
        is_full = len(loose) + sum(len(code.offsets) for code in every) > _MOST_INSTRUCTIONS
        codes, tabled = take_stacks(latest if is_full else every)
        self._cache.put(key, _Known(codes, tabled, {} if is_full else loose, self.checksums))
