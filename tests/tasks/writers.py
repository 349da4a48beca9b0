"""Small traces, written as their tools write them, and reading them as the commands do."""

import struct

from hotlens.model.problems import HotlensError
from tests.support import answer

EPOCH = 1_700_000_000_123_456_789
HEADER = "Resource, Numa, Start, End, Duration, Explicit, Aff, Strict, Tag, Name"


def lines(root, recording, metric="time"):
    """Return {line: (self, total)}."""
    rows = answer(root, "lines", "--only", root / recording)["lines"]
    return {row["line"]: (row["self"], row["total"]) for row in rows if row["metric"] == metric}


def message(root, recording):
    try:
        found = answer(root, "status", "--only", root / recording)["recordings"]
    except HotlensError as error:
        return str(error)
    return "\n".join(each["message"] for each in found if each["state"] != "unread")


def source(root, name="a.c"):
    (root / name).write_text("#pragma omp task\n" * 99)
    return root


def name(line):
    return f";a.c;f;{line};1;;"


def row(thread, start, end, line, explicit=1, numa=0):
    cells = (thread, numa, EPOCH + start, EPOCH + end, end - start, explicit, 0, 0, 0, name(line))
    return ", ".join(map(str, cells))


def events(version, thread, records, clock=b"ns", counters=()):
    """Return an .evt file whose keys are the lines 1 to 9. A record is (event, time, *data)."""
    if version == 10:
        head = bytearray(264)
        struct.pack_into("<3I32xI28x8s", head, 0, 5, 1, 10, thread, clock)
        struct.pack_into("<2I", head, 256, 64 if counters else 0, 9)
        head += b"".join(each.ljust(128, b"\0") for each in counters).ljust(
            8192 * bool(counters), b"\0"
        )
    else:
        head = bytearray(2256)
        struct.pack_into("<4I20x8s", head, 0, 3, 1, version, thread, clock)
        struct.pack_into("<I", head, 204, 9)
    entry = struct.Struct("<I64s32x" if version == 6 else "<Q64s32x")
    table = b"".join(entry.pack(line, name(line).encode()) for line in range(1, 10))
    head += table.ljust(entry.size * (255 if version == 10 else 128), b"\0")
    return bytes(head) + b"".join(
        struct.pack("<BxH4xQ4Q", event, thread, time, *data, *[0] * (4 - len(data)))
        for event, time, *data in [(0, 0), *records]
    )
