"""What is known of one build's functions and lines, kept in the cache for all its recordings."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from hotlens.binary.program import Program, Symbol
from hotlens.index.cache import Cache, file_signature
from hotlens.model.code import Code
from hotlens.model.recordings import FoundBinary
from hotlens.model.stack_table import Stack, TabledStacks, stacks_at
from hotlens.model.tabled_codes import TabledCodes, take_stacks

#: A larger index starts again from the latest recording, so that none pays much for the others.
_MOST_INSTRUCTIONS = 2_000_000


class _Known(Struct):
    codes: list[Code] = []
    tabled: TabledCodes | None = None
    #: The lines of addresses that lie in no function's instruction.
    loose: dict[int, Stack] = {}
    checksums: dict[str, str] = {}


class LineIndex:
    """Reads from a binary only the functions that no earlier recording sampled."""

    def __init__(self, found: FoundBinary, progress: Callable[[float], None]) -> None:
        # A build id would not do: stripping, dwz and debugedit change the lines and keep the id.
        # The files are looked at before they are opened, so no later build gets this one's lines.
        files = [(path, file_signature(path)) for path in (found.path, found.debug_path) if path]
        self._key, self._cache = ("lines", files), Cache()
        self.program = Program(found, progress)
        self._known = self._cache.find(self._key, _Known) or _Known()
        if self._known.tabled:
            self._known.tabled.give_back(self._known.codes)
        #: The MD5 of sources by path, where the compiler wrote one.
        self.checksums = self._known.checksums

    def look_up(
        self, wanted: Sequence[Symbol], symbols: Mapping[int, Symbol | None]
    ) -> tuple[dict[Symbol, Code], dict[int, Stack]]:
        """Return the code of the wanted functions, and the lines of each address in ``symbols``."""
        known, program = self._known, self.program
        by_address = {code.address: code for code in known.codes}
        codes = {s: by_address[s.address] for s in wanted if s.address in by_address}
        new = [symbol for symbol in wanted if symbol not in codes]
        origins: dict[int, tuple[TabledStacks, int]] = {}
        held: dict[int, tuple[Code, int]] = {}

        def unheld(decoded: list[Code]) -> list[int]:
            codes.update(zip(new, decoded, strict=True))
            for address, symbol in symbols.items():
                code = codes.get(symbol) if symbol else None
                if code and (at := code.instruction_at(address - code.address)) is not None:
                    held[address] = code, at
            return [a for a in symbols if a not in held and a not in known.loose]

        decoded, loose = program.codes_and_lines(new, unheld)
        for address, (code, at) in held.items():
            if isinstance(code.stacks, TabledStacks) and code.origins[at] >= 0:
                origins[address] = code.stacks, code.origins[at]
        lines = known.loose | loose | dict.fromkeys(held, ())
        lines.update(zip(origins, stacks_at(list(origins.values())), strict=True))
        if decoded or loose:
            self.checksums.update(program.checksums())
            # What was missing or damaged may be there the next time.
            if not program.problems:
                self._keep([*known.codes, *decoded], list(codes.values()), known.loose | loose)
        return codes, lines

    def _keep(self, every: list[Code], latest: list[Code], loose: dict[int, Stack]) -> None:
        is_full = len(loose) + sum(len(code.offsets) for code in every) > _MOST_INSTRUCTIONS
        codes, tabled = take_stacks(latest if is_full else every)
        self._cache.put(self._key, _Known(codes, tabled, {} if is_full else loose, self.checksums))
