"""Reading a pprof profile. Its lines are final, and so are its callers' addresses."""

import os
import re
from array import array
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from hotlens.binary.names import demangle
from hotlens.formats._input import read_bytes
from hotlens.formats._profiles import NANOSECONDS, NO_LINES, check_sum, line_number
from hotlens.formats.pprof.schema import new_profile
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import FileOffset, Frame, KnownAddress, Module, Site, SourceLine
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_UNITS = {
    **{name: ("ns", scale) for name, scale in NANOSECONDS.items()},
    **{f"{prefix}bytes": ("bytes", 1024**n) for n, prefix in enumerate(("", "kilo", "mega"))},
}
_DAMAGED = "the profile is cut or damaged; wait for the program to finish, or copy it again"


def read(path: str, lookup: Lookup) -> Facts:
    problems: list[Problem] = []
    profile = new_profile()
    try:
        profile.ParseFromString(read_bytes(path, problems))
        names = _Names(profile, {os.path.basename(file) for file in lookup.binaries()})
        types = [(names.text(t.type), names.text(t.unit)) for t in profile.sample_types]
        builder = FactsBuilder()
        frame_by_id = {place.id: builder.frame(names.frame(place)) for place in profile.locations}
        stacks, values = array("i"), array("q")
        for sample in profile.samples:
            if len(sample.values) == len(types):
                stacks.append(builder.stack(map(frame_by_id.__getitem__, sample.location_ids)))
                values.extend(sample.values)
        default = names.text(profile.default_sample_type)
    except (DecodeError, LookupError):
        raise HotlensError(_DAMAGED) from None
    if not stacks or not types:
        raise HotlensError(
            _DAMAGED if profile.samples else "it holds no samples; profile for longer"
        )
    if n_bad := len(profile.samples) - len(stacks):
        cause = f"damage left {counted(n_bad, 'sample')} unreadable"
        problems.append(Problem(cause, "copy the file again"))
    columns = np.array(values, np.int64).reshape(len(stacks), len(types)).T
    if (columns < 0).any():
        cause = "it has negative values, as a difference of two profiles does, so shares mislead"
        problems.append(Problem(cause, "give both profiles to `hotlens diff`", "note"))
    weights = [_weights(*kind, column) for kind, column in zip(types, columns, strict=True)]
    first = next((i for i, (name, _) in enumerate(types) if name == default), -1)
    weights.insert(0, weights.pop(first))
    facts = builder.facts()
    facts.samples = [Samples(stack=np.array(stacks, np.int32), weights=_told_apart(weights))]
    facts.run.date = max(profile.time_nanos, 0) / 1e9
    facts.problems = problems
    return facts


def _weights(name: str, unit: str, values: np.ndarray) -> Weights:
    own_unit, scale = _UNITS.get(unit.lower(), ("count", 1))
    if own_unit == "count" and "samples" in (name, unit):
        own_unit = "samples"
    check_sum(abs(values.astype(float)).sum() * scale)
    return Weights(Metric(name, own_unit), values * scale)


def _told_apart(weights: list[Weights]) -> list[Weights]:
    seen: set[Metric] = set()
    for each in weights:
        if each.metric in seen:
            each.metric = Metric(f"{each.metric.name} #{len(seen) + 1}", each.metric.unit)
        seen.add(each.metric)
    return weights


class _Names:
    """A profile's tables. A reference to nothing raises ``LookupError``."""

    def __init__(self, profile: Any, binaries: set[str]) -> None:
        self._binaries = binaries
        self._strings = {i: str(s, "utf-8", "replace") for i, s in enumerate(profile.strings)}
        self._functions = {function.id: function for function in profile.functions}
        self._mappings = {mapping.id: mapping for mapping in profile.mappings}

    def text(self, index: int) -> str:
        return self._strings[index]

    def frame(self, location: Any) -> Frame:
        lines = [self._line(line) for line in location.lines if line.function_id]
        mapping = self._mappings.get(location.mapping_id)
        module = self.text(mapping.filename) if mapping else ""
        function = lines[-1].function if lines else ""
        if any(line.file for line in lines):
            site = Site(tuple(lines), function, module)
            # The binary would only add instructions, so it is not asked for unless it is there.
            if os.path.basename(module) not in self._binaries:
                return site
        elif module.startswith("["):
            return Site((), function, "[kernel]" if module.startswith("[kernel") else module)
        else:
            site = Site((), function, module, unresolved=NO_LINES)
        if not mapping or not module or location.address < max(mapping.memory_start, 1):
            return site
        # Go's own build ids, which it falls back on, are not the ELF note's.
        build_id = self.text(mapping.build_id).lower()
        address = FileOffset(
            Module(module, build_id if re.fullmatch("[0-9a-f]+", build_id) else ""),
            (location.address - mapping.memory_start + mapping.file_offset) % (1 << 64),
        )
        return KnownAddress(address, site) if lines else address

    def _line(self, line: Any) -> SourceLine:
        function = self._functions[line.function_id]
        name = demangle(self.text(function.name or function.system_name))
        file = self.text(function.filename)
        return SourceLine(file, line_number(line.line), name, line_number(function.start_line))
