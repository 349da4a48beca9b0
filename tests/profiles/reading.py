"""Running a reader on its own, and reducing its facts to something to compare."""

import os
from collections import Counter

from hotlens import formats
from hotlens.formats import all_formats
from hotlens.formats._input import make_recording, read_head
from hotlens.model.frames import FileOffset, KnownAddress, ProcessAddress
from tests.support import document_of


class NoBinaries:
    """A workspace with nothing in it but the given sources, by recorded path."""

    def __init__(self, sources=None):
        self.source_text = (sources or {}).get

    def binary(self, module):
        return None

    def binaries(self):
        return []

    def recordings(self, format):
        return []

    def progress(self, message, fraction=None):
        pass


def format_of(path):
    format = formats.format_of(read_head(path))
    return format and format.name


def read(path, sources=None, format=None):
    format = all_formats()[format or format_of(path)]
    group = format.group or (lambda _: [make_recording(path, format.name, "cpu", [path])])
    return format.read(group([read_head(path)])[0], NoBinaries(sources))


def lines(root, recording="perf.data"):
    """Return the rows of `hotlens lines`, without the cost of starting a process."""
    arguments = ["--json", "--root", str(root), "--only", str(root / recording)]
    return document_of(["lines", *arguments])["lines"]


def saved(folder, content, name="recording"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def totals(facts):
    """Return {(metric, unit): sum}."""
    sums = Counter()
    for metric, _, weight in _rows(facts):
        sums[metric.name, metric.unit] += weight
    return dict(sums)


def stacks(facts, unit="samples", name=None, meanings=("stack", "leaf")):
    """Return {"innermost caller...": weight}. A return address has a `^` after it."""
    sums = Counter()
    for metric, stack, weight in _rows(facts, meanings):
        if metric.unit == unit and name in (None, metric.name):
            sums[" ".join(_spelt(facts.frames[f]) for f in facts.stacks.row(stack))] += weight
    return dict(sums)


def causes(facts):
    return " | ".join(problem.cause for problem in facts.problems)


def _rows(facts, meanings=("stack", "leaf")):
    for samples in facts.samples:
        for weights in samples.weights if samples.meaning in meanings else ():
            values = [1] * len(samples.stack) if weights.values is None else weights.values.tolist()
            for stack, value in zip(samples.stack.tolist(), values, strict=True):
                yield weights.metric, stack, value


def _spelt(frame):
    if isinstance(frame, KnownAddress):
        return f"{_spelt(frame.site)}@{frame.address.address:x}"
    if isinstance(frame, FileOffset):
        return f"{os.path.basename(frame.module.path)}+{frame.offset:x}" + "^" * frame.is_return
    if isinstance(frame, ProcessAddress):
        return f"{frame.pid}@{frame.address:x}" + "^" * frame.is_return
    if frame.lines:
        return f"{frame.lines[0].file}:{frame.lines[0].line}"
    return frame.function or frame.module
