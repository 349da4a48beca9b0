"""Fatbins, reports and traces, built from the real recordings' parts."""

import os
import struct
import sys

from tests.support import DATA

CUDA = DATA / "cuda-kernels"
CUBIN = (CUDA / "build" / "kernels.sm_90.cubin").read_bytes()
REPORT = CUDA / "profiles" / "kernels.ncu-rep"
TRACE_HEADER = """-kernel name = {name}
-kernel id = 1
-grid dim = (1,1,1)
-block dim = (32,1,1)
-shmem base_addr = 0x00007ff800000000
-local mem base_addr = 0x00007ff789000000
-accelsim tracer version = {version}
-enable lineinfo = 0

#traces format = PC mask dest_num [reg_dests] opcode src_num [reg_srcs] mem_width

"""


def for_architecture(cubin, sm):
    return cubin[:49] + bytes([sm]) + cubin[50:]


def fatbin(*entries):
    """Build a container of (architecture, cubin, compression or None)."""
    body = b""
    for sm, cubin, compression in entries:
        stored, flags = cubin, 0
        if compression == "lz4":
            from lz4 import block

            stored, flags = block.compress(cubin, store_size=False), 0x2000
        elif compression == "zstd":
            from hotlens.formats._input import zstd

            stored, flags = zstd.compress(cubin), 0x8000
        padded = stored + bytes(-len(stored) % 8)
        sizes = (len(stored), len(cubin)) if flags else (0, 0)
        layout = "<HHIQI8xI8xQ8xQ"
        body += (
            struct.pack(layout, 2, 0x101, 64, len(padded), sizes[0], sm, flags, sizes[1]) + padded
        )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def fields(message):
    """Yield the (number, value, encoding) of each field of a protobuf message."""
    position = 0

    def varint():
        nonlocal position
        value = shift = 0
        while True:
            byte = message[position]
            position, value, shift = position + 1, value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while position < len(message):
        start, tag = position, varint()
        if tag & 7 == 0:
            value = varint()
        else:
            size = varint() if tag & 7 == 2 else {1: 8, 5: 4}[tag & 7]
            value, position = message[position : position + size], position + size
        yield tag >> 3, value, message[start:position]


def blocks(report):
    """Yield a report's start and its blocks, each as (bytes, its launch's fields or None)."""
    position = 8 + int.from_bytes(report[4:8], "little")
    yield report[:position], None
    while position < len(report):
        end = position + 4 + int.from_bytes(report[position : position + 4], "little")
        header = {number: value for number, value, _ in fields(report[position + 4 : end])}
        payload = report[end : end + header.get(5, 0)]
        launch = {n: value for n, value, _ in fields(payload[4:])} if header.get(2) else None
        yield report[position:end] + payload, launch
        position = end + len(payload)


def report_of(is_kept):
    """Return the real report with only some launches; it is asked in their order."""
    kept = []
    for data, launch in blocks(REPORT.read_bytes()):
        if launch is None or is_kept(launch):
            kept.append(data)
        else:  # Later launches need its table of names.
            header = data[4 : 4 + int.from_bytes(data[:4], "little")]
            table = b"".join(raw for number, _, raw in fields(header) if number == 4)
            kept.append(struct.pack("<I", len(table)) + table)
    return b"".join(kept)


def script(path, text):
    """Write a Python program that can be run by its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{text}")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}{os.pathsep}{os.environ['PATH']}"}
