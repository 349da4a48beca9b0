"""oneDNN's verbose log, as it is mixed into a program's output."""

import re
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, Struct, field, json

from hotlens.formats._input import read_lines
from hotlens.formats.onednn.names import DUMP, LAYER_TIME, TRACES, kernel_name, split_name
from hotlens.model.primitives import Refusal
from hotlens.model.problems import Problem

_VERBOSE = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,(.*)")
_FILE = re.compile(r"\[ oneDNN \] (?:dump_debug_traces|dump_jit_code): (\S+)")
_LAYER = re.compile(r"LOADTIME_createPrimitive (.+?) \S+(?: \[\+.*)?$")
_MILLISECONDS = re.compile(r"\d{1,15}(?:\.\d*)?(?:e[-+]?\d{1,2})?")
_PLACE = re.compile(r"(\S+):(\d{1,9})")
_TIMED = ("create:cache_miss", "create:cache_hit", "create:persistent_cache_hit", "create", "exec")
#: Primitive, implementation, propagation, tensors, attributes, auxiliary and shape.
_DESCRIPTOR_FIELDS = 7


class Primitive(NamedTuple):
    kind: str
    implementation: str
    shape: str
    #: Its tensors and attributes, which tell primitives of one shape apart.
    details: str


class Creation(NamedTuple):
    """The wall-clock nanoseconds in which a primitive was built."""

    start: int
    end: int
    primitive: Primitive


class LoggedKernel(Struct):
    """A dump that the log names, with the layer and the primitive that follow it."""

    traces: str = ""
    layer: str = ""
    primitive: Primitive | None = None


class Log(Struct):
    path: str = ""
    isa: str = ""
    #: By ``<kernel>.<n>``. Only OpenVINO's fork names its dumps.
    kernels: dict[str, LoggedKernel] = {}
    #: The primitives that were not found in the cache, in order.
    built: list[Primitive] = []
    #: Empty without ``ONEDNN_VERBOSE_TIMESTAMP=1``.
    creations: list[Creation] = []
    #: The layers that use each primitive, in order.
    layers: dict[Primitive, dict[str, None]] = {}
    #: The same, less those that built it again, and so have kernels of their own.
    sharers: dict[Primitive, dict[str, None]] = {}
    executions: Counter[Primitive] = field(default_factory=Counter)
    nanoseconds: Counter[Primitive] = field(default_factory=Counter)
    refusals: Counter[Refusal] = field(default_factory=Counter)
    #: By layer, its runs and their nanoseconds, from OpenVINO's own counters.
    layer_times: dict[str, tuple[int, int]] = {}
    is_cut: bool = False
    #: Several threads were building kernels at once, so the order of lines says nothing.
    is_interleaved: bool = False


def read_log(path: str, problems: list[Problem]) -> Log:
    """Read a log; of several runs appended to one file, the last that names dumps."""
    reader = _Reader(path)
    line = "\n"
    for line in read_lines(path, problems):
        if line.startswith(LAYER_TIME):
            with suppress(DecodeError):
                reader.layer_time(*json.decode(line[len(LAYER_TIME) :], type=tuple[str, int, int]))
        elif match := _VERBOSE.search(line):
            reader.verbose(match[1].rstrip().split(","))
        elif match := _FILE.search(line):
            name = Path(match[1]).name
            if traces := kernel_name(name, TRACES):
                reader.traces(traces)
            elif dump := kernel_name(name, DUMP):
                reader.dump(dump)
        elif "LOADTIME_" in line and (match := _LAYER.search(line.rstrip()[:4096])):
            reader.layer(match[1])
    reader.log.is_cut = not line.endswith("\n")
    return reader.log


class _Reader:
    """Follows the order of the lines: kernels, then their layer and their primitive."""

    def __init__(self, path: str) -> None:
        self.log = Log(path)
        self._traces: dict[str, deque[str]] = defaultdict(deque)
        self._without_layer: list[LoggedKernel] = []
        self._without_primitive: list[LoggedKernel] = []
        self._layer = ""

    def traces(self, name: str) -> None:
        self.log.is_interleaved |= bool(self._traces)
        self._traces[split_name(name)[0]].append(name)

    def dump(self, name: str) -> None:
        kernel, number = split_name(name)
        if number == 0 and self.log.kernels:  # Another run's output was appended.
            self.log = Log(self.log.path, self.log.isa)
        traces = self._traces[kernel]
        logged = self.log.kernels[name] = LoggedKernel(traces.popleft() if traces else "")
        if not traces:
            del self._traces[kernel]
        self._end_layer()
        self._without_layer.append(logged)
        self._without_primitive.append(logged)

    def layer(self, name: str) -> None:
        self._end_layer()
        for logged in self._without_layer:
            logged.layer = name
            if logged.primitive:
                self._use(logged.primitive, name, is_built=True)
        self._without_layer, self._layer = [], name

    def layer_time(self, name: str, runs: int, nanoseconds: int) -> None:
        before = self.log.layer_times.get(name, (0, 0))
        self.log.layer_times[name] = before[0] + runs, before[1] + nanoseconds

    def verbose(self, fields: list[str]) -> None:
        if "graph" in fields[:3]:  # Its partitions run primitives, which have lines of their own.
            return
        for index, operation in enumerate(fields[:4]):
            rest = fields[index + 1 :]
            if operation in _TIMED:
                start = next(filter(_MILLISECONDS.fullmatch, fields[:index]), None)
                self._timed(operation, start, rest[1:] if rest[:1] in (["cpu"], ["gpu"]) else rest)
            elif operation == "create:dispatch":
                self._refusal(rest)
            elif operation == "info" and rest[-1:] and rest[-1].startswith("isa:"):
                self.log.isa = rest[-1].removeprefix("isa:")

    def _timed(self, operation: str, start: str | None, fields: list[str]) -> None:
        if len(fields) < _DESCRIPTOR_FIELDS or not _MILLISECONDS.fullmatch(fields[-1]):
            return
        primitive = Primitive(fields[0], fields[1], fields[-2], ",".join(fields[2:-2]))
        duration = round(float(fields[-1]) * 1e6)
        if operation == "exec":
            self.log.executions[primitive] += 1
            self.log.nanoseconds[primitive] += duration
            return
        is_built = operation in ("create:cache_miss", "create")
        if self._layer:
            self._use(primitive, self._layer, is_built=is_built)
        if is_built:
            self.log.built.append(primitive)
            if start:
                begin = round(float(start) * 1e3) * 1000
                self.log.creations.append(Creation(begin, begin + duration, primitive))
            for logged in self._without_primitive:
                logged.primitive = primitive
            self._without_primitive = []

    def _refusal(self, fields: list[str]) -> None:
        if len(fields) < 3 or not (place := _PLACE.fullmatch(fields[-1])):
            return
        reason, implementation = fields[1:-1], ""
        if reason[0] in ("cpu", "gpu") and len(reason) > _DESCRIPTOR_FIELDS + 1:
            reason, implementation = reason[_DESCRIPTOR_FIELDS + 1 :], reason[2]
        refusal = Refusal(place[1], int(place[2]), fields[0], implementation, ",".join(reason))
        self.log.refusals[refusal] += 1

    def _use(self, primitive: Primitive, layer: str, *, is_built: bool) -> None:
        layers = self.log.layers.setdefault(primitive, {})
        if not (is_built and layers) and layer not in layers:
            self.log.sharers.setdefault(primitive, {})[layer] = None
        layers[layer] = None

    def _end_layer(self) -> None:
        """Kernels whose layer had no primitive are OpenVINO's own: no later one owns them."""
        if self._layer:
            self._without_primitive, self._layer = [], ""
