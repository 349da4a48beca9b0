"""Builds perf.data files of shapes that a machine without hardware counters cannot record."""

import struct

IP, TID, TIME, READ, CHAIN, ID, PERIOD, RAW, BRANCHES = 1, 2, 4, 16, 32, 64, 256, 1024, 2048
REGISTERS, STACK = 1 << 12, 1 << 13
KERNEL, USER, DEFERRED = ((1 << 64) - n for n in (128, 512, 640))
PLAIN = IP | TID | TIME | ID | PERIOD | CHAIN


class PerfData:
    """Event ``n`` has the id ``n + 1``. Methods add records in the order of the calls."""

    def __init__(
        self, order="<", configs=(0,), layout=PLAIN, read_format=0, branches=0, registers=0
    ):
        self.order, self.layout, self.records = order, layout, []
        flags = 1 << (18 if order == "<" else 63 - 18)
        fields = (1000, layout, read_format, flags, branches, registers)
        self.attrs = [self.pack("IIQ4Q24xQQ8x", 0, 96, config, *fields) for config in configs]

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def record(self, kind, body, misc=2):
        self.records.append(self.pack("IHH", kind, misc, 8 + len(body)) + body)

    def event(self, kind, body, time, misc=2):
        trailer = self.pack("iiQQ", 0, 0, time, 1)
        self.record(kind, body + bytes(-len(body) % 8) + trailer, misc)

    def map(self, time, pid, start, path, size=0x1000, offset=0, misc=2):
        body = self.pack("ii3Q32x", pid, pid, start, size, offset) + path.encode() + b"\0"
        self.event(10, body, time, misc)

    def fork(self, time, pid, parent, tid=None):
        self.event(7, self.pack("4iQ", pid, parent, tid or pid, parent, time), time)

    def exec(self, time, pid, name):
        self.event(3, self.pack("ii", pid, pid) + name.encode() + b"\0", time, 1 << 13)

    def sample(
        self, time, pid, ip, chain=(), *, id=1, period=1, mode=2, tid=None, read=(), more=b""
    ):
        fixed = self.pack("Qii3Q", ip, pid, tid or pid, time, id, period)
        self.record(9, fixed + self.words(*read, len(chain), *chain) + more, mode)

    def as_file(self):
        ids = self.words(*range(1, len(self.attrs) + 1))
        entries = b"".join(a + self.words(104 + 8 * n, 8) for n, a in enumerate(self.attrs))
        records, at = b"".join(self.records), 104 + len(ids)
        sections = self.words(104, 112, at, len(entries), at + len(entries), len(records))
        return self._magic() + sections + bytes(48) + ids + entries + records

    def as_pipe(self):
        attrs = [
            self.pack("IHH", 64, 0, 112) + attr + self.words(n + 1)
            for n, attr in enumerate(self.attrs)
        ]
        return self._magic() + self.words(16) + b"".join(attrs + self.records)

    def _magic(self):
        return b"PERFILE2" if self.order == "<" else b"2ELIFREP"
