"""Reading a pprof profile. Its lines are final, and so are its callers' addresses."""

import os
import re
from array import array
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from hotlens.binary.names import demangle
from hotlens.formats._input import read_bytes, read_text
from hotlens.formats._profiles import NANOSECONDS, NO_LINES, check_sum, facts_of_table, line_number
from hotlens.formats.pprof import raw
from hotlens.formats.pprof.pruning import dropper, pruned
from hotlens.formats.pprof.schema import new_profile
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import FileOffset, Frame, KnownAddress, Module, Site, SourceLine
from hotlens.model.gaps import REASONS
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup

_UNITS = {
    **{name: ("ns", scale) for name, scale in NANOSECONDS.items()},
    **{name: ("ns", 1000**n) for n, name in enumerate(("ns", "us", "ms", "s"))},
    **dict.fromkeys(("\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), ("ns", 1000)),
    **{name: ("bytes", 1024**n) for n, name in enumerate(("b", "kb", "mb", "gb"))},
    **{f"{prefix}bytes": ("bytes", 1024**n) for n, prefix in enumerate(("", "kilo", "mega"))},
}
_THREAD_LABELS = frozenset(("thread_id", "thread id", "tid"))
_DAMAGED = "the profile is cut or damaged; wait for the program to finish, or copy it again"


def read(path: str, lookup: Lookup, *, is_text: bool) -> Facts:
    problems: list[Problem] = []
    try:
        profile = raw.parse(read_text(path, problems)) if is_text else new_profile()
        if not is_text:
            profile.ParseFromString(read_bytes(path, problems))
        names = _Names(profile, {os.path.basename(file) for file in lookup.binaries()})
        types = [(names.text(t.type), names.text(t.unit)) for t in profile.sample_types]
        builder = FactsBuilder()
        whole, inner = _dropped(profile, names, problems)
        frame_by_id = {place.id: builder.frame(names.frame(place)) for place in profile.locations}
        stacks, values = array("i"), array("q")
        thread_keys, threads = names.indexes_of(_THREAD_LABELS), []
        for sample in profile.samples:
            if len(sample.values) == len(types):
                ids = sample.location_ids
                ids = pruned(ids, whole, inner) if whole or inner else ids
                stacks.append(builder.stack(map(frame_by_id.__getitem__, ids)))
                if thread_keys:
                    labels = (label for label in sample.labels if label.key in thread_keys)
                    threads.append(next((names.text(x.text) or str(x.number) for x in labels), ""))
                values.extend(sample.values)
        default = names.text(profile.default_sample_type)
    except (DecodeError, LookupError, ValueError):
        raise HotlensError(_DAMAGED) from None
    if not stacks or not types:
        raise HotlensError(
            _DAMAGED if profile.samples else "it holds no samples; profile for longer"
        )
    if n_bad := len(profile.samples) - len(stacks):
        cause = f"damage left {counted(n_bad, 'sample')} unreadable"
        problems.append(Problem(cause, "copy the file again"))
    columns = np.array(values, np.int64).reshape(len(stacks), len(types)).T
    weights = [_weights(*kind, column) for kind, column in zip(types, columns, strict=True)]
    if [name for name, _ in types] == ["cum", "flat"]:  # As from -topproto: no stacks, two columns.
        return _as_table(builder.facts(), stacks, *weights)
    if any(each.metric.is_change for each in weights):
        cause = "it has negative values, as a difference of two profiles does, so it has no shares"
        problems.append(Problem(cause, severity="note"))
    first = next((i for i, (name, _) in enumerate(types) if name == default), -1)
    weights.insert(0, weights.pop(first))
    facts = builder.facts()
    facts.samples = [Samples(stack=np.array(stacks, np.int32), weights=_told_apart(weights))]
    if any(threads):
        texts = list(dict.fromkeys(threads))
        are_ids = all(re.fullmatch("|0|[1-9][0-9]{0,17}", text) for text in texts)
        are_ids = are_ids and not {"", "0"} <= set(texts)
        numbers = {text: int(text or 0) if are_ids else n for n, text in enumerate(texts)}
        facts.samples[0].thread = np.array([numbers[text] for text in threads], np.int64)
        facts.run.threads = {
            number: f"thread {text or 'without a label'}" for text, number in numbers.items()
        }
    facts.run.date = max(profile.time_nanos, 0) / 1e9
    facts.problems = problems
    return facts


def _as_table(facts: Facts, stacks: Sequence[int], total: Weights, own: Weights) -> Facts:
    frames = [facts.frames[at] for at in facts.stacks.firsts()[stacks].tolist() if at >= 0]
    sites = [frame.site if isinstance(frame, KnownAddress) else frame for frame in frames]
    assert own.values is not None and total.values is not None
    rows = zip(sites, own.values.tolist(), total.values.tolist(), strict=False)
    return facts_of_table(own.metric, [(s, a, b) for s, a, b in rows if isinstance(s, Site)], 0)


def _dropped(profile: Any, names: "_Names", problems: list[Problem]) -> tuple[set[int], set[int]]:
    """Return the locations that are dropped, and those that have lost their inner lines here."""
    whole: set[int] = set()
    inner: set[int] = set()
    is_dropped = dropper(names.text(profile.drop_frames), names.text(profile.keep_frames), problems)
    for place in profile.locations if is_dropped else ():
        assert is_dropped
        lines = place.lines
        found = [
            at for at, x in enumerate(lines) if x.function_id and is_dropped(names.line(x).function)
        ]
        if found and found[-1] == len(lines) - 1:
            whole.add(place.id)
        elif found:
            inner.add(place.id)
            del lines[: found[-1] + 1]
    return whole, inner


def _weights(name: str, unit: str, values: np.ndarray) -> Weights:
    own_unit, scale = _UNITS.get(unit.lower(), ("count", 1))
    if own_unit == "count" and "samples" in (name, unit):
        own_unit = "samples"
    check_sum(abs(values.astype(float)).sum() * scale)
    return Weights(Metric(name, own_unit, is_change=bool((values < 0).any())), values * scale)


def _told_apart(weights: list[Weights]) -> list[Weights]:
    seen: set[Metric] = set()
    for each in weights:
        if each.metric in seen:
            each.metric = replace(each.metric, name=f"{each.metric.name} #{len(seen) + 1}")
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

    def indexes_of(self, texts: Collection[str]) -> set[int]:
        return {index for index, text in self._strings.items() if text.lower() in texts}

    def frame(self, location: Any) -> Frame:
        lines = [self.line(line) for line in location.lines if line.function_id]
        mapping = self._mappings.get(location.mapping_id)
        module = self.text(mapping.filename) if mapping else ""
        function = lines[-1].function if lines else ""
        if lines and (reason := REASONS.get(lines[0].function)):
            known = tuple(line for line in lines if line.file)
            return Site(known, function, module, unresolved=reason)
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

    def line(self, line: Any) -> SourceLine:
        function = self._functions[line.function_id]
        name = demangle(self.text(function.name or function.system_name))
        file = self.text(function.filename)
        return SourceLine(file, line_number(line.line), name, line_number(function.start_line))
