"""A captured call as an executable."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise

from msgspec.structs import replace

from hotlens.binary.program import Program
from hotlens.binary.symbols import Symbol
from hotlens.model.code import Code
from hotlens.workflows.extract.capture import Capture, Refusal, pages_of
from hotlens.workflows.extract.context import SECTION, Context, packed
from hotlens.workflows.extract.dwarf import debug_sections
from hotlens.workflows.extract.elf import MOST_SEGMENTS, Segment, executable
from hotlens.workflows.tracing.functions import binary_of, found_binary
from hotlens.workflows.tracing.ptrace import PAGE, Region
from hotlens.workflows.tracing.x86_64 import driver
from hotlens.workflows.tracing.x86_64.driver import Memory, Plan

Read = Callable[[int, int], bytes]


def benchmark_of(capture: Capture, read: Read, context: Context | None = None) -> bytearray:
    """``read`` gives the process's memory, for the untouched parts of the functions that ran."""
    code_pages: dict[Region, set[int]] = defaultdict(set)
    data_pages, writable = [], []
    for page in sorted(capture.before):
        region = capture.region_of(page)
        assert region
        if "x" in region.permissions:
            code_pages[region].add(page)
        else:
            data_pages.append(page)
        if "w" in region.permissions:
            writable.append(page)
    codes = [code for region, pages in code_pages.items() for code in _functions(region, pages)]
    segments = list(_code_segments(capture, code_pages, codes, read))
    changed = capture.after.keys()
    plan = Plan(
        code=[Memory(segment.address, segment.data) for segment in segments],
        placed=_runs(data_pages, capture.before, changed.__contains__),
        restored=_runs(sorted(changed), capture.before),
        expected=_without(
            _runs(writable, capture.before | capture.after, changed.__contains__),
            capture.dead_stack(),
        ),
    )
    start = capture.driver_address
    code, data = driver.build_driver(start, capture.entry, capture.end, plan)
    segments += [
        Segment(".driver", start, code, "rx"),
        Segment(".bss", start + driver.SCRATCH, b"", "rw", driver.SCRATCH_SIZE),
        Segment(".captured", start + driver.DATA, data, "r"),
    ]
    symbols = [Symbol(code.symbol or code.name, code.address, len(code.data)) for code in codes]
    symbols.append(Symbol("benchmark_driver", start, driver.CODE_SIZE))
    sections = debug_sections(codes)
    if context:
        sections[SECTION] = packed(replace(context, tables=driver.tables_in(code)))
    return executable(driver.ELF_MACHINE, start, segments, symbols, sections)


def _functions(region: Region, pages: set[int]) -> list[Code]:
    """Return the functions on some pages, at their run-time addresses."""
    if not (loaded := binary_of(region)):
        return []
    program = Program(found_binary(loaded.path))
    codes = program.codes(
        [
            symbol
            for symbol in program.symbols()
            if region.start <= (start := loaded.bias + symbol.address) <= region.end - symbol.size
            and not pages.isdisjoint(pages_of(start, symbol.size))
        ]
    )
    for code in codes:
        code.address += loaded.bias
    return codes


def _code_segments(
    capture: Capture, touched: dict[Region, set[int]], codes: list[Code], read: Read
) -> Iterator[Segment]:
    """The kernel maps the code from the file, so that a profiler can tell where it came from."""
    pages = {page for its in touched.values() for page in its}
    pages.update(page for code in codes for page in pages_of(code.address, len(code.data)))
    gaps = sorted(
        (high - low, low, high)
        for low, high in pairwise(sorted(pages))
        if high - low > PAGE and capture.region_of(low) == capture.region_of(high)
    )
    room = MOST_SEGMENTS - 3 - len(touched)
    if room < 0:
        raise Refusal(f"runs code from {len(touched)} mappings, more than an executable can have")
    for _, low, high in gaps[: max(len(gaps) - room, 0)]:
        pages.update(range(low, high, PAGE))
    contents = {page: capture.before.get(page) or read(page, PAGE) for page in pages}
    for address, data in _runs(sorted(pages), contents, capture.region_of):
        region = capture.region_of(address)
        assert region
        is_entry = 0 <= capture.entry.registers.pc - address < len(data)
        yield Segment(
            ".text" if is_entry else f".text.{address:x}", address, data, region.permissions
        )


def _runs(
    pages: Iterable[int], contents: dict[int, bytes], kind: Callable[[int], object] = bool
) -> list[Memory]:
    """Join the ascending pages that are adjacent and of one kind."""
    groups = groupby(enumerate(pages), lambda row: (row[1] - row[0] * PAGE, kind(row[1])))
    runs = ([page for _, page in group] for _, group in groups)
    return [Memory(run[0], b"".join(contents[page] for page in run)) for run in runs]


def _without(memories: list[Memory], hole: range) -> list[Memory]:
    parts = []
    for address, data in memories:
        before, after = max(hole.start - address, 0), max(hole.stop - address, 0)
        parts += [Memory(address, data[:before]), Memory(address + after, data[after:])]
    return parts
