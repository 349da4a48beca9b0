"""Locating the frames that are addresses in compiled binaries."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from hotlens.binary.names import demangle
from hotlens.binary.program import Program, Symbol
from hotlens.index.binaries import is_system
from hotlens.index.line_index import LineIndex
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, Frame, KnownAddress, Module, Site
from hotlens.model.problems import Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import FoundBinary, SourceVersion
from hotlens.model.stack_table import Stack

Address = FileOffset | ElfAddress

#: An unverified binary is refused when more than this share of at least so many addresses fall
#: in the middle of its instructions. In another x86 build, about half do.
_MISFIT_SHARE, _MISFIT_EVIDENCE = 0.2, 10


def locate_addresses(facts: Facts, lookup: Lookup, remembered: Facts | None) -> None:
    """Fill in the sites of address frames, and add the code and checksums that they lead to.

    ``remembered`` is the store's version of the same recording. What it knows wins over the
    binaries of today, so that a rebuild never shifts its lines.
    """
    modules: dict[Module, dict[int, Address]] = {}
    for index, frame in enumerate(facts.frames):
        address = frame.address if isinstance(frame, KnownAddress) else frame
        if isinstance(address, Address):
            modules.setdefault(address.module, {})[index] = address
    memory = _Memory(facts, remembered or Facts())
    leaves = set(facts.stacks.firsts().tolist()) if modules else set()
    for module, addresses in modules.items():
        _progress(lookup, module, 0)
        if memory.has_lines(addresses) and module not in memory.unfinished:
            addresses = {i: address for i, address in addresses.items() if not memory.restore(i)}
            if not addresses:
                continue
        found = lookup.binary(module)
        sites = _locate(facts, module, found, addresses, leaves, lookup) if found else None
        for index in addresses:
            if sites:
                facts.sites[index] = _merged(facts.frames[index], sites[index])
            elif not memory.restore(index):
                reason = _reason(module, "is missing or is not the recorded build")
                site = Site(module=module.path, unresolved=reason)
                facts.sites[index] = _merged(facts.frames[index], site)


def _locate(
    facts: Facts,
    module: Module,
    found: FoundBinary,
    frames: dict[int, Address],
    leaves: set[int],
    lookup: Lookup,
) -> dict[int, Site] | None:
    """Return a site for every frame; None if the binary turns out to be another build."""
    line_index = LineIndex(found, partial(_progress, lookup, module))
    program = line_index.program
    addresses = {index: _link_address(program, frame) for index, frame in frames.items()}
    symbols = {a: program.symbol_at(a) for a in set(addresses.values()) if a is not None}
    sampled = {addresses[index] for index in leaves.intersection(frames)}
    wanted = sorted({s for a, s in symbols.items() if s and (found.debug_path or a in sampled)})
    by_symbol, lines = _look_up(line_index, module, found, wanted, symbols, lookup)
    codes = {a: by_symbol[s] for a, s in symbols.items() if s in by_symbol and by_symbol[s].data}
    # A broken call chain holds stray pointers, which say nothing about the binary.
    evidence = [a for index, a in addresses.items() if a is not None or index in leaves]
    if not found.is_verified and not _fits(evidence, codes):
        cause = f"{found.path} is not the recorded build: the addresses do not fit its code"
        remedy = "record again, or copy the recorded build into the workspace"
        _report(facts, module, [Problem(cause, remedy, file=found.path)])
        return None
    sites = _sites(found, symbols, codes, lines)
    _add_codes(facts, sites, {a: c for a, c in codes.items() if sites[a].lines or a in sampled})
    for path, md5 in line_index.checksums.items():
        version = facts.sources.setdefault(path, SourceVersion())
        version.md5 = version.md5 or md5
    _report(facts, module, program.problems)
    if not found.debug_path or any(p.severity == "partial" for p in program.problems):
        lack = "could not be read in full" if found.debug_path else "has no debug information"
        reason = _reason(module, lack)
        sites |= {
            a: replace(site, unresolved=reason) for a, site in sites.items() if not site.lines
        }
    no_code = Site(module=found.path, unresolved=_reason(module, "has no code at this address"))
    return {index: no_code if a is None else sites[a] for index, a in addresses.items()}


def _look_up(
    index: LineIndex,
    module: Module,
    found: FoundBinary,
    wanted: list[Symbol],
    symbols: dict[int, Symbol | None],
    lookup: Lookup,
) -> tuple[dict[Symbol, Code], dict[int, Stack]]:
    """The instructions of an installed binary whose sources are elsewhere get no lines yet."""
    is_installed = is_system(module.path) and found.is_verified and found.debug_path
    addresses = (address for address in symbols if address >= 0)
    if is_installed and not lookup.has_namesakes(index.program.main_sources(sorted(addresses))):
        codes, lines = index.look_up(wanted, symbols, is_whole=False)
        if not lookup.has_namesakes({line.file for a in symbols for line in lines[a]}):
            return {symbol: replace(code, lines_in=module) for symbol, code in codes.items()}, lines
    return index.look_up(wanted, symbols, is_whole=True)


def _progress(lookup: Lookup, module: Module, share: float) -> None:
    lookup.progress(f"reading {os.path.basename(module.path)}", share)


def _add_codes(facts: Facts, sites: dict[int, Site], codes: dict[int, Code]) -> None:
    """Add each address's code to the facts, once, and point its site there."""
    numbers: dict[int, int] = {}
    for address, code in sorted(codes.items()):
        if code.address not in numbers:
            numbers[code.address] = len(facts.codes)
            facts.codes.append(code)
        offset = address - code.address
        sites[address] = replace(sites[address], code=numbers[code.address], offset=offset)


def _report(facts: Facts, module: Module, problems: list[Problem]) -> None:
    is_minor = is_system(module.path)
    facts.problems += [replace(p, severity="note") if is_minor else p for p in problems]


def _link_address(program: Program, frame: Address) -> int | None:
    if isinstance(frame, ElfAddress):
        return frame.address - frame.is_return
    return program.address_of_offset(frame.offset - frame.is_return)


def _sites(
    found: FoundBinary,
    symbols: dict[int, Symbol | None],
    codes: dict[int, Code],
    lines: dict[int, Stack],
) -> dict[int, Site]:
    sites = {}
    for address, symbol in symbols.items():
        stack, code = lines[address], codes.get(address)
        name = code.name if code else demangle(symbol.name) if symbol else ""
        sites[address] = Site(stack, name or (stack[-1].function if stack else ""), found.path)
    return sites


def _fits(addresses: Iterable[int | None], codes: dict[int, Code]) -> bool:
    """A sample is at an instruction's first byte, and a caller at its last."""
    verdicts = []
    for address in addresses:
        if address is None:
            verdicts.append(False)
        elif code := codes.get(address):
            offset = address - code.address
            if (index := code.instruction_at(offset)) is not None:
                verdicts.append(offset - code.offsets[index] in (0, code.lengths[index] - 1))
    misfits = verdicts.count(False)
    return len(verdicts) < _MISFIT_EVIDENCE or misfits <= _MISFIT_SHARE * len(verdicts)


def _reason(module: Module, lack: str) -> str:
    """A system library is outside the workspace, whatever it lacks."""
    return "" if is_system(module.path) else f"{os.path.basename(module.path)} {lack}"


def _merged(frame: Frame, site: Site) -> Site:
    """What the recording itself says of an address stands."""
    if not isinstance(frame, KnownAddress):
        return site
    known = frame.site
    has_lines = any(line.line for line in known.lines)
    return replace(
        site,
        lines=known.lines if has_lines else site.lines or known.lines,
        function=known.function or site.function,
        module=known.module or site.module,
        unresolved="" if has_lines or site.lines else site.unresolved or known.unresolved,
    )


class _Memory:
    """Brings sites back from an earlier reading, with their codes and sources."""

    def __init__(self, facts: Facts, earlier: Facts) -> None:
        self._facts, self._earlier = facts, earlier
        self._sites = dict(zip(earlier.frames, earlier.sites, strict=False))
        self._codes = {-1: -1}
        #: The binaries whose instructions had no lines yet. Their build ids prove them the same.
        self.unfinished = {code.lines_in for code in earlier.codes}

    def has_lines(self, indexes: Iterable[int]) -> bool:
        """Say whether a binary once gave lines for any of these frames."""
        frames = (self._facts.frames[index] for index in indexes)
        return any(
            site.lines and (site.code >= 0 or not isinstance(frame, KnownAddress))
            for frame in frames
            if (site := self._sites.get(frame))
        )

    def restore(self, index: int) -> bool:
        """Restore a frame's site, unless it is new or was unresolved."""
        site = self._sites.get(self._facts.frames[index])
        if not site or site.unresolved:
            return False
        if site.code not in self._codes:
            code = self._earlier.codes[site.code]
            self._codes[site.code] = len(self._facts.codes)
            self._facts.codes.append(code)
            self._restore_sources([line.file for stack in code.stacks for line in stack])
        self._restore_sources([line.file for line in site.lines])
        self._facts.sites[index] = replace(site, code=self._codes[site.code])
        return True

    def _restore_sources(self, paths: Sequence[str]) -> None:
        sources = self._earlier.sources
        self._facts.sources.update((path, sources[path]) for path in paths if path in sources)
