"""What a benchmark keeps so that another build of its function can run the same call.

Version 1 of a benchmark has none of this. Add fields with a default.
"""

import os
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from hotlens.binary.elf import Elf, ElfError
from hotlens.binary.interfaces import Interface, interface_of
from hotlens.index.contents import stored_digest
from hotlens.model.benchmarks import Origin
from hotlens.model.problems import HotlensError
from hotlens.workflows.extract.capture import Capture, pages_of
from hotlens.workflows.extract.image import Image, Named
from hotlens.workflows.tracing.functions import binary_of, found_binary, loaded_binaries
from hotlens.workflows.tracing.ptrace import PAGE, Region, Thread
from hotlens.workflows.tracing.x86_64 import driver
from hotlens.workflows.tracing.x86_64.cpu import Registers
from hotlens.workflows.tracing.x86_64.driver import State

VERSION = 2
SECTION = ".hotlens"
#: Beside the benchmark: memory that the call did not touch, and that other code may.
SPARE_SUFFIX = ".memory"
_SPARE_PAGES = (32 << 20) // PAGE
#: A mapping up to this size is kept whole: a library's variables, as a rule.
_SMALL_BYTES = 1 << 20


class Library(Struct):
    path: str
    bias: int
    build_id: str


class Context(Struct, kw_only=True):
    version: int = VERSION
    #: Ties the spare memory to the benchmark.
    token: bytes
    origin: Origin
    call: int
    #: The SHA-256 of the function's binary, what it was moved by, and its link-time extent.
    digest: str
    bias: int
    extent: tuple[int, int]
    symbols: list[Named]
    #: By ``Relocation.key``, what the loader wrote.
    slots: dict[str, int]
    thread_bytes: int
    interface: Interface | None
    libraries: list[Library]
    regions: list[Region]
    #: The general and the vector registers.
    entry: tuple[bytes, bytes]
    end: tuple[bytes, bytes]
    #: The addresses of the driver, and of its tables of the memory before and after the call.
    driver: int
    tables: tuple[int, int] = (0, 0)


class _Versioned(Struct):
    version: int


class _Spare(Struct):
    token: bytes
    #: A page of zeros is empty.
    pages: dict[int, bytes]


def context_of(capture: Capture, process: Thread, origin: Origin, call: int) -> Context:
    region = capture.region_of(capture.entry.registers.pc)
    loaded = region and binary_of(region)
    assert loaded
    image, bias = Image(loaded.path), loaded.bias
    variables = [
        symbol.address
        for symbol in image.symbols
        if symbol.kind == "variable"
        and any(page in capture.before for page in pages_of(bias + symbol.address, symbol.size))
    ]
    entry = capture.entry.registers.pc - bias
    return Context(
        token=os.urandom(16),
        origin=msgspec.structs.replace(origin, module=loaded.path),
        call=call,
        digest=stored_digest(loaded.path).hex(),
        bias=bias,
        extent=(image.extent.start, image.extent.stop),
        symbols=image.symbols,
        slots={
            slot.key: process.read_word(bias + slot.address)
            for slot in image.relocations()
            if slot.is_from_loader
        },
        thread_bytes=image.thread_bytes,
        interface=interface_of(found_binary(loaded.path), entry, variables),
        libraries=[
            Library(each.path, each.bias, Elf(each.path).build_id)
            for each in loaded_binaries(capture.regions)
            if each != loaded
        ],
        regions=[
            r._replace(path=os.fsencode(r.path).decode(errors="replace")) for r in capture.regions
        ],
        entry=(bytes(capture.entry.registers), capture.entry.vectors),
        end=(bytes(capture.end.registers), capture.end.vectors),
        driver=capture.driver_address,
    )


def packed(value: Struct) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 1)


def spare_memory(capture: Capture, process: Thread, context: Context) -> bytes:
    """Keep the small mappings, and then what is nearest to the touched pages."""
    pages, environment = {}, _environment_of(process)
    for page in _spare_pages(capture, context):
        with suppress(OSError):
            data = bytearray(process.read(page, PAGE))
            start, end = max(environment.start - page, 0), min(environment.stop - page, PAGE)
            if start < end:
                data[start:end] = bytes(end - start)
            pages[page] = b"" if data.count(0) == PAGE else bytes(data)
        if len(pages) == _SPARE_PAGES:
            break
    return packed(_Spare(context.token, pages))


def is_benchmark(path: Path) -> bool:
    try:
        return bool(Elf(str(path)).section(".captured"))
    except ElfError:
        return False


def read_context(path: Path) -> Context | None:
    """Return None for version 1."""
    if not is_benchmark(path):
        cause = "it is no whole benchmark" if path.exists() else "there is no such file"
        raise HotlensError(f"{path}: {cause}; `hotlens extract` makes one")
    if not (stored := Elf(str(path)).data(SECTION)):
        return None
    try:
        data = zlib.decompress(stored)
        if msgspec.msgpack.decode(data, type=_Versioned).version > VERSION:
            raise HotlensError(f"{path}: a newer Hotlens extracted it; upgrade")
        return msgspec.msgpack.decode(data, type=Context)
    except (zlib.error, msgspec.DecodeError):
        raise HotlensError(f"{path}: it is damaged; extract the call again") from None


def read_capture(path: Path, context: Context) -> Capture:
    """Its code is left out."""
    elf = Elf(str(path))
    placed, expected = (driver.read_table(elf.read_at_address, at) for at in context.tables)
    before = {
        address + at: data[at : at + PAGE]
        for address, data in placed
        for at in range(0, len(data), PAGE)
    }
    after: dict[int, bytes] = {}
    for address, data in expected:
        for page in pages_of(address, len(data)):
            start, end = max(address, page), min(address + len(data), page + PAGE)
            if page in before:
                old = after.get(page, before[page])
                part = data[start - address : end - address]
                if (new := old[: start - page] + part + old[end - page :]) != before[page]:
                    after[page] = new
    entry, end_state = (
        State(Registers.from_buffer_copy(general), vectors)
        for general, vectors in (context.entry, context.end)
    )
    return Capture(
        entry=entry,
        end=end_state,
        before=before,
        after=after,
        regions=context.regions,
        driver_address=context.driver,
    )


def read_spare(path: Path, context: Context) -> dict[int, bytes]:
    """Return nothing if the file is missing, damaged or another benchmark's."""
    with suppress(OSError, zlib.error, msgspec.DecodeError):
        data = zlib.decompress(Path(f"{path}{SPARE_SUFFIX}").read_bytes())
        if (spare := msgspec.msgpack.decode(data, type=_Spare)).token == context.token:
            return {page: data or bytes(PAGE) for page, data in spare.pages.items()}
    return {}


def _spare_pages(capture: Capture, context: Context) -> Iterator[int]:
    libraries = [(library.bias, Image(library.path)) for library in context.libraries]
    dead, seen = capture.dead_stack(), set(capture.before)
    own = range(context.bias + context.extent[0], context.bias + context.extent[1])

    def is_kept(region: Region | None) -> bool:
        if not region or region.path.startswith(("[v", "/dev/")) or region.permissions[0] != "r":
            return False
        if region.start in own:  # Some linkers put constants beside the code.
            return True
        places = ((image, region.start - bias) for bias, image in libraries)
        return not any(at in image.extent and image.is_constant(at) for image, at in places)

    kept = set(filter(is_kept, capture.regions))
    small = (r for r in capture.regions if r in kept and r.end - r.start <= _SMALL_BYTES)
    pending = deque(page + step for page in capture.before for step in (PAGE, -PAGE))
    for region in small:
        pending += range(region.start, region.end, PAGE) if region.permissions[3] == "p" else ()
    while pending:
        page = pending.popleft()
        if page not in seen and page + PAGE - 1 not in dead and capture.region_of(page) in kept:
            seen.add(page)
            pending += page + PAGE, page - PAGE
            yield page


def _environment_of(process: Thread) -> range:
    fields = Path(f"/proc/{process.tid}/stat").read_bytes().rpartition(b")")[2].split()
    return range(int(fields[47]), int(fields[48]))
