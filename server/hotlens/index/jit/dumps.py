"""Matching sampled code with oneDNN's dumps, which know its name, its owner and its emitters."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from hotlens.binary.disassembly import decode, masked
from hotlens.formats.onednn.names import DUMP, TRACES, kernel_name, split_name
from hotlens.model.code import Code
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.readers import Lookup
from hotlens.model.recordings import Recording


class Dumps:
    """The oneDNN runs of a workspace. One is read only if it has a kernel of the right name."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._borrowed: list[str] = []
        self._refused: list[str] = []
        self._ambiguous: list[str] = []

    def complete(self, code: Code, size: int, sampled: Collection[int]) -> Code:
        """Return a load or a map's region with all that the dumps know of it."""
        if dump := self._dump_of(code, size, sampled):
            is_other_run = dump.address not in (0, code.address)
            labels = dump.labels
            if is_other_run and "owner" in labels:
                labels = labels | {"owner": "guess"} if "primitive" in labels else {}
            code = _with_origins(replace(dump, address=code.address, labels=labels), dump, sampled)
        return self._with_borrowed_traces(code, sampled) if code.data and not code.stacks else code

    def labels_of(self, code: Code) -> dict[str, str]:
        """Return the owner of a kernel that has brought its own lines."""
        dump = self._dump_of(code, len(code.data), ())
        return dump.labels if dump and dump.address == code.address else {}

    def problems(self) -> list[Problem]:
        found = [
            (self._borrowed, "lines are from another run's traces of equal instructions", ""),
            (
                self._refused,
                "another run's traces were refused, because the instructions differ",
                "make the debug run on the same CPU, with the same shapes and thread count",
            ),
            (
                self._ambiguous,
                "several dumps fit equally well, so none was used",
                "keep only this run's dumps in the workspace",
            ),
        ]
        return [
            Problem(f"{counted(len(names), 'kernel')}, such as {names[0]}: {cause}", remedy, "note")
            for names, cause, remedy in found
            if names
        ]

    @cached_property
    def _runs(self) -> list["_Run"]:
        return [_Run(recording, self._lookup) for recording in self._lookup.recordings("onednn")]

    def _dump_of(self, code: Code, size: int, sampled: Collection[int]) -> Code | None:
        kernel, number = split_name(code.name)
        best = None
        for run in self._runs:
            fitting = run.codes_of(kernel, code.name if number is not None else None, size)
            if code.data:
                fitting = [dump for dump in fitting if dump.data == code.data]
            else:
                fitting = [dump for dump in fitting if _starts_instructions(dump, sampled)]
            if here := [dump for dump in fitting if dump.address == code.address]:
                fitting, best = here, None
            if len(fitting) > 1 and not best:
                self._ambiguous.append(code.name)
                return None
            best = best or next(iter(fitting), None)
            # A dump that knows it was loaded elsewhere serves only if this run's is not found.
            if best and best.address in (0, code.address):
                break
        return best

    def _with_borrowed_traces(self, code: Code, sampled: Collection[int]) -> Code:
        """Take the emitters from a debug run's kernel with the same instructions."""
        kernel = split_name(code.name)[0]
        runs = [run for run in self._runs if kernel in run.traced_kernels]
        for run in runs:
            twins = run.traced_twins(code)
            twins = [twin for twin in twins if twin.name == code.name] or twins
            if len({(tuple(twin.origins), tuple(twin.stacks)) for twin in twins}) == 1:
                joined = _with_origins(code, twins[0], sampled)
                if masked(_decoded(code, twins[0].offsets)) == masked(twins[0]):
                    self._borrowed.append(code.name)
                    return joined
            elif twins:
                self._ambiguous.append(code.name)
                return code
        if any(any(run.traced(kernel)) for run in runs):
            self._refused.append(code.name)
        return code


class _Run:
    def __init__(self, recording: Recording, lookup: Lookup) -> None:
        self._recording = recording
        self._lookup = lookup
        self._twins: dict[str, dict[bytes, list[Code]]] = {}
        names = [Path(path).name for path in recording.files]
        self._dumped_kernels, self.traced_kernels = (
            {split_name(kernel_name(name, kind))[0] for name in names} for kind in (DUMP, TRACES)
        )

    def codes_of(self, kernel: str, name: str | None, size: int) -> list[Code]:
        # A run with a log may also have kernels that only its jitdump holds.
        may_be_undumped = name is not None and "" in self._dumped_kernels
        if kernel not in self._dumped_kernels and not may_be_undumped:
            return []
        return self._by_name.get((name or kernel, size), [])

    def traced(self, kernel: str) -> Iterator[Code]:
        return (code for code in self._codes if code.stacks and split_name(code.name)[0] == kernel)

    def traced_twins(self, code: Code) -> list[Code]:
        kernel = split_name(code.name)[0]
        if kernel not in self._twins:
            self._twins[kernel] = defaultdict(list)
            for traced in self.traced(kernel):
                self._twins[kernel][masked(_decoded(traced))].append(traced)
        return self._twins[kernel].get(masked(_decoded(code)), [])

    @cached_property
    def _codes(self) -> list[Code]:
        try:
            return self._lookup.facts(self._recording).codes
        except (HotlensError, OSError):  # Its own status says why.
            return []

    @cached_property
    def _by_name(self) -> dict[tuple[str, int], list[Code]]:
        """By size, and by name with and without its number."""
        found = defaultdict(list)
        for code in self._codes:
            for name in {code.name, split_name(code.name)[0]}:
                found[name, len(code.data)].append(code)
        return found


def _decoded(code: Code, entries: Collection[int] = ()) -> Code:
    copy = replace(code, origins=[], stacks=[])
    decode(copy, entries)
    return copy


def _with_origins(code: Code, traced: Code, sampled: Collection[int]) -> Code:
    """Decode again, so that no sampled address is data, and give each instruction its stack."""
    code = _decoded(code, [*traced.offsets, *sampled])
    if traced.stacks:
        stacks = {offset: traced.stack_of(index) for index, offset in enumerate(traced.offsets)}
        code.set_origins([stacks.get(offset, ()) for offset in code.offsets])
    return code


def _starts_instructions(dump: Code, sampled: Collection[int]) -> bool:
    """A map has no bytes to compare, but a sample inside an instruction gives other code away."""
    found = ((offset, dump.instruction_at(offset)) for offset in sampled)
    return all(index is None or dump.offsets[index] == offset for offset, index in found)
