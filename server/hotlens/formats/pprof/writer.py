"""Writing located facts as a pprof profile that needs no binary."""

import gzip
from typing import IO, Any

import numpy as np

from hotlens.formats._profiles import exported_frames, weights_by_stack
from hotlens.formats.pprof.schema import new_profile
from hotlens.model.facts import Facts
from hotlens.model.frames import SourceLine
from hotlens.model.metrics import Metric


def write(facts: Facts, out: IO[bytes]) -> None:
    profile, sums = new_profile(), weights_by_stack(facts)
    tables = _Tables(profile)
    is_one_event = sum(metric.unit == "samples" for metric in sums) == 1
    for metric in sums:
        name, unit = _sample_type(metric, is_one_event)
        profile.sample_types.add(type=tables.text(name), unit=tables.text(unit))
    profile.default_sample_type = profile.sample_types[0].type
    if 0 < (date := facts.run.date * 1e9) < 2**63:
        profile.time_nanos = int(date)
    locations = np.array(
        [tables.location(exported_frames(facts, site), site.module) for site in facts.sites],
        np.int64,
    )
    values = np.column_stack(list(sums.values()))
    starts, ids = facts.stacks.starts, locations[facts.stacks.items]
    for row in np.flatnonzero(values.any(axis=1)):
        stack = ids[starts[row] : starts[row + 1]].tolist()
        profile.samples.add(location_ids=stack, values=values[row].tolist())
    out.write(gzip.compress(profile.SerializeToString(), compresslevel=6, mtime=0))


def _sample_type(metric: Metric, is_one_event: bool) -> tuple[str, str]:
    """pprof picks a sample type by name alone, so an event's two metrics need two names."""
    if metric.unit != "samples":
        return metric.name, {"ns": "nanoseconds", "bytes": "bytes"}.get(metric.unit, "count")
    return ("samples", "count") if is_one_event else (f"{metric.name}_samples", "samples")


class _Tables:
    def __init__(self, profile: Any) -> None:
        self._profile = profile
        self._strings: dict[str, int] = {}
        self._mappings: dict[str, int] = {}
        self._functions: dict[tuple[str, str, int], int] = {}
        self._locations: dict[tuple[tuple[SourceLine, ...], str], int] = {}
        self.text("")

    def text(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self._profile.strings.append(text.encode(errors="replace"))
        return self._strings[text]

    def location(self, lines: tuple[SourceLine, ...], module: str) -> int:
        if (lines, module) not in self._locations:
            id = self._locations[lines, module] = len(self._locations) + 1
            location = self._profile.locations.add(id=id, mapping_id=self._mapping(module))
            for line in lines:
                location.lines.add(function_id=self._function(line), line=line.line)
        return self._locations[lines, module]

    def _mapping(self, module: str) -> int:
        if module not in self._mappings:
            id = self._mappings[module] = len(self._mappings) + 1
            # These flags keep pprof from looking for the binary and symbolising again.
            self._profile.mappings.add(
                id=id,
                filename=self.text(module),
                has_functions=1,
                has_filenames=1,
                has_line_numbers=1,
                has_inline_frames=1,
            )
        return self._mappings[module]

    def _function(self, line: SourceLine) -> int:
        key = line.function, line.file, line.function_line
        if key not in self._functions:
            id = self._functions[key] = len(self._functions) + 1
            name, file = self.text(line.function), self.text(line.file)
            self._profile.functions.add(id=id, name=name, filename=file, start_line=key[2])
        return self._functions[key]
