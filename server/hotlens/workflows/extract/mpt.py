"""A captured call as a Microprobe test file, in the layout of ``chop-trace2mpt``."""

import gzip
import struct
from collections.abc import Iterable
from typing import BinaryIO

from hotlens.workflows.extract.capture import Capture
from hotlens.workflows.tracing.x86_64.accesses import Access


def write_test(file: BinaryIO, capture: Capture, state_name: str, trace_name: str | None) -> None:
    sections = ["[MPT]\nmpt_version = 0.5\n", f"[STATE]\ncontents = {state_name}\n"]
    rows = [f"[CODE]\ndefault_address = {capture.entry.registers.pc:#018x}\ninstructions="]
    for page, data in _pages(capture, is_code=True):
        for index, row in enumerate(struct.iter_unpack("=4I", data)):
            rows += [f"  {page + 16 * index:#018x}:", *(f"    {word:#010x}" for word in row)]
    sections.append("\n".join(rows) + "\n")
    if trace_name:
        sections.append(f"[TRACE]\nroi_memory_access_trace = {trace_name}\n")
    file.write("\n".join(sections).encode(errors="surrogateescape"))


def write_state(file: BinaryIO, capture: Capture) -> None:
    for name, value in capture.entry.named().items():
        file.write(f"R {name} {value:#018x}\n".encode())
    for page, data in _pages(capture, is_code=False):
        file.write(f"M {page:016x} {data.hex()}\n".encode())


def write_trace(file: BinaryIO, accesses: Iterable[Access]) -> None:
    with gzip.open(file, "wt", compresslevel=3) as text:
        text.writelines("{} {} {:#018x} {}\n".format(*access) for access in accesses)


def _pages(capture: Capture, *, is_code: bool) -> list[tuple[int, bytes]]:
    return [
        (page, data)
        for page, data in sorted(capture.before.items())
        if (region := capture.region_of(page)) and ("x" in region.permissions) == is_code
    ]
