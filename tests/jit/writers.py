"""Small writers of jitdumps and profiles, and a stand-in for the workspace around them."""

import struct
from pathlib import Path

import numpy as np

from hotlens.formats import all_formats
from hotlens.formats._input import make_recording, read_head
from hotlens.index.jit import bind_jit_frames
from hotlens.model.facts import FactsBuilder, samples_from_rows
from hotlens.model.frames import ProcessAddress
from hotlens.model.metrics import Metric
from hotlens.model.recordings import Run

#: Fifteen one-byte instructions and a return.
NOPS = b"\x90" * 15 + b"\xc3"


class JitdumpWriter:
    def __init__(self, pid=7, order="<", flags=0, is_v8=False):
        self.pid, self.order, self.loads = pid, order, 0
        padding = 0xDEADBEEF if is_v8 else 0
        header = struct.pack(order + "6IQQ", 0x4A695444, 1, 40, 62, padding, pid, 0, flags)
        self.data = bytearray(header)

    def record(self, kind, time, body):
        self.data += struct.pack(self.order + "IIQ", kind, 16 + len(body), time) + body

    def load(self, name, address, time, code=NOPS, lines=()):
        """Lines are (offset, line, column, file name as bytes). Returns the code's index."""
        if lines:
            body = struct.pack(self.order + "QQ", address, len(lines))
            for offset, line, column, file in lines:
                body += struct.pack(self.order + "QII", address + offset, line, column)
                body += file + b"\0"
            self.record(2, time, body)
        self.loads += 1
        fields = self.pid, self.pid, address, address, len(code), self.loads
        self.record(
            0, time, struct.pack(self.order + "II4Q", *fields) + f"{name}\0".encode() + code
        )
        return self.loads

    def move(self, index, old, new, time, size=16):
        fields = self.pid, self.pid, new, old, new, size, index
        self.record(1, time, struct.pack(self.order + "II5Q", *fields))

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"jit-{self.pid}.dump"
        path.write_bytes(self.data)
        return path


class Folder:
    """``Lookup`` without binaries."""

    def __init__(self, path):
        self.path = path

    def recordings(self, format):
        reader = all_formats()[format]
        heads = [read_head(path) for path in sorted(self.path.rglob("*")) if path.is_file()]
        heads = [head for head in heads if reader.recognise(head)]
        if reader.group:
            return reader.group(heads)
        return [make_recording(head.path, format, reader.kind, [head.path]) for head in heads]

    def facts(self, recording):
        return all_formats()[recording.format].read(recording, self)

    def read(self, format):
        (recording,) = self.recordings(format)
        return self.facts(recording)

    def binary(self, module):
        return None

    def source_text(self, recorded_path):
        path = self.path / Path(recorded_path).name
        return path.read_text(encoding="utf-8") if path.is_file() else None

    def source_files(self):
        return [str(path) for path in self.path.rglob("*")]

    def progress(self, message, fraction=None):
        pass


def join(folder, samples, **run):
    """Join samples of (pid, time, address, return address...); return their sites and the facts."""
    builder = FactsBuilder()
    stacks = [
        builder.stack(builder.frame(ProcessAddress(pid, a, n > 0)) for n, a in enumerate(chain))
        for pid, _, *chain in samples
    ]
    facts = builder.facts()
    facts.samples = [samples_from_rows(stacks, {Metric("cycles", "samples"): None})]
    facts.samples[0].time = np.array([sample[1] for sample in samples], np.int64)
    facts.run = Run(**{"is_monotonic": True, **run})
    bind_jit_frames(facts, Folder(folder))
    rows = [facts.stacks.row(stack) for stack in facts.samples[0].stack]
    return [[facts.frames[frame] for frame in row] for row in rows], facts


def leaf_names(folder, samples, **run):
    return [stack[0].function for stack in join(folder, samples, **run)[0]]


def messages(facts):
    return "\n".join(map(str, facts.problems))
