"""Mending the call chains that frame pointers give.

A function without a frame record hides its caller: the chain goes on with the return address of
that caller. The call before that address names the hidden function, whose own calls may leave one
choice for the hidden frame. Without one choice, a gap is added. Only recorded neighbours are
checked, so mending again changes nothing.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice

import numpy as np
from msgspec.structs import replace

from hotlens.binary.calls import Exit
from hotlens.binary.elf import ElfError
from hotlens.binary.names import demangle
from hotlens.binary.program import Program
from hotlens.index.binaries import is_system
from hotlens.index.call_graph import CallGraph, Following, Function
from hotlens.index.rebuilds import FindBinary
from hotlens.model.columns import Ragged, distinct_pairs
from hotlens.model.facts import Facts
from hotlens.model.frames import ElfAddress, FileOffset, Frame, Module, Site, SourceLine
from hotlens.model.gaps import SKIPPED_CALLER
from hotlens.model.metrics import format_share
from hotlens.model.problems import Problem
from hotlens.model.recordings import FoundBinary

_GAP = Site(module="[skipped caller]", unresolved=SKIPPED_CALLER)
_MOST_HIDDEN = _MOST_TRIED = 8
_BLOCK_ITEMS = 1 << 18
#: The share of samples with a gap from which it is worth saying so.
_MANY_GAPS = 0.01

_Address = FileOffset | ElfAddress
#: The calls that a hidden frame may be at.
_Choices = tuple[tuple[Function, Exit], ...]


def mend_chains(facts: Facts, find: FindBinary) -> None:
    """Add the frames that the stacks skip. They are located with the others."""
    n_recorded = facts.run.n_recorded_frames or len(facts.frames)
    facts.run = replace(facts.run, n_recorded_frames=n_recorded)
    modules = [frame.module for frame in facts.frames if isinstance(frame, _Address)]
    check = _Check(CallGraph(partial(_fitting, find, facts), modules, facts.run.modules), facts)
    hidden = {}
    for callee, caller in _pairs(facts):
        with suppress(ElfError):  # The locator reports it.
            if found := check.hidden(facts.frames[callee], facts.frames[caller]):
                hidden[callee, caller] = found
    frames = _as_frames({choices for found in hidden.values() for choices in found}, check.graph)
    _insert(facts, {pair: _kept([frames[c] for c in found]) for pair, found in hidden.items()})
    _report(facts)


def _fitting(find: FindBinary, facts: Facts, module: Module) -> FoundBinary | None:
    """Do without an unverified binary in which most return addresses follow no call."""
    if not (found := find(module)) or found.is_verified:
        return found
    graph, verdicts = CallGraph(lambda _: found, [], []), []
    returns = (f for f in facts.frames if isinstance(f, _Address) and f.is_return)
    with suppress(ElfError):
        for frame in islice((frame for frame in returns if frame.module == module), _MOST_TRIED):
            last = _link_address(graph, frame)
            function = graph.function_at(module, last)
            if function and (exits := graph.exits(function)) is not None:
                verdicts.append(any(e.is_call and e.after - 1 == last for e in exits))
    return found if 2 * sum(verdicts) >= len(verdicts) else None


def _link_address(graph: CallGraph, frame: _Address) -> int | None:
    if isinstance(frame, ElfAddress):
        return frame.address - frame.is_return
    calls = graph.calls(frame.module)
    return calls.unwinder.address_of_offset(frame.offset - frame.is_return) if calls else None


class _Check:
    def __init__(self, graph: CallGraph, facts: Facts) -> None:
        self.graph, self._run = graph, facts.run
        self._between, self._address = (
            cache(self._find_between),
            cache(partial(_link_address, graph)),
        )

    def hidden(self, callee: Frame, caller: Frame) -> tuple[_Choices, ...]:
        """Return the choices for each frame that lies between two, outermost first."""
        assert isinstance(caller, _Address)
        if not isinstance(callee, _Address):
            return self._between(None, None, caller, False)
        calls, address = self.graph.calls(callee.module), self._address(callee)
        if not calls or address is None:
            return () if calls else self._between(callee.module, None, caller, False)
        extent = calls.unwinder.extent_at(address)
        if self._run.callers == "unwinding" and (extent or calls.unwinder.rule_at(address)):
            return ()
        is_near = extent and caller.module == callee.module
        last = self._address(caller) if is_near else None
        if extent and last and calls.plain_target(last + 1) == extent.start:
            return ()
        is_certain = False
        if rule := calls.rule_at(address):
            is_restored = self._run.callers == "link register" and not rule.saves_return_address
            # AArch64 describes the record some instructions before the pointer is set.
            is_framed = rule.has_frame_record and calls.unwinder.architecture == "x86-64"
            if is_framed or rule.is_signal or rule.is_outermost:
                return ()
            is_certain = not (rule.has_frame_record or is_restored)
        if not (goal := self.graph.function_at(callee.module, address)) and not is_certain:
            return ()
        return self._between(callee.module, goal, caller, is_certain)

    def _find_between(
        self, module: Module | None, goal: Function | None, caller: _Address, is_certain: bool
    ) -> tuple[_Choices, ...]:
        """``is_certain`` says that the callee has no frame record, so its caller is hidden."""
        graph, last = self.graph, self._address(caller)
        calls, function = graph.calls(caller.module), graph.function_at(caller.module, last)
        if not calls or not function or last is None or (exits := graph.exits(function)) is None:
            return ()
        call = next((exit for exit in exits if exit.is_call and exit.after == last + 1), None)
        if not call:  # A stray pointer, a signal's return, or another build.
            return ((),) if is_certain and calls.found.is_verified else ()
        if call.target is None:
            main = self._main(function) if is_certain else None
            if not main:
                return ((),) if is_certain else ()
            return self._path(main.module, main.extent.start, module, goal)
        reach = graph.reach(caller.module, call.target, module, "jumps")
        if goal in reach.functions or (reach.is_open and not is_certain):
            return ()
        return self._path(caller.module, call.target, module, goal)

    def _path(
        self, start: Module, target: int | str | None, module: Module | None, goal: Function | None
    ) -> tuple[_Choices, ...]:
        """Go down from a call's target to the callee, for as long as there is one way."""
        path: list[_Choices] = []
        while len(path) < _MOST_HIDDEN:
            reach = self.graph.reach(start, target, module, "jumps")
            if goal in reach.functions or (path and reach.is_open):
                break
            every = [
                (function, exit)
                for function in sorted(reach.functions, key=lambda f: (f.module.path, f.extent[0]))
                for exit in self.graph.exits(function) or ()
                if exit.is_call
                and not (path and not self.graph.is_followed(function, exit, "unrecorded"))
            ]
            choices = self._likeliest(every, module, goal)
            own = [f for f in reach.functions if not is_system(f.module.path)]
            if not choices:
                # Behind a stub or in a library, it makes no difference to the user's lines.
                return (*path, ()) if any(self._is_body(f) for f in own) else tuple(path)
            if reach.is_open and own and goal and not any(self._is_sure(c, goal) for c in choices):
                return ((),)
            path.append(choices)
            if len({(function.module, exit.target) for function, exit in choices}) > 1:
                break
            start, target = choices[0][0].module, choices[0][1].target
        return tuple(path)

    def _likeliest(
        self, every: list[tuple[Function, Exit]], module: Module | None, goal: Function | None
    ) -> _Choices:
        """Keep the calls that lead to the callee and those through pointers; else all that may."""
        sure = [call for call in every if goal and self._is_sure(call, goal)]
        if sure:
            return tuple(call for call in every if call in sure or call[1].target is None)
        following: Following = "unrecorded"
        reaches = (self.graph.reach(f.module, exit.target, module, following) for f, exit in every)
        pairs = zip(every, reaches, strict=True)
        return tuple(call for call, reach in pairs if reach.is_open or goal in reach.functions)

    def _is_sure(self, call: tuple[Function, Exit], goal: Function) -> bool:
        function, exit = call
        reach = self.graph.reach(function.module, exit.target, goal.module, "untouched")
        return goal in reach.functions

    def _is_body(self, function: Function) -> bool:
        calls = self.graph.calls(function.module)
        return bool(calls and not calls.name_at(function.extent.start).endswith("@plt"))

    def _main(self, function: Function) -> Function | None:
        """Return ``main`` if this is the function from which the C library calls it."""
        graph, module = self.graph, function.module
        calls = graph.calls(module)
        starts = calls.named("__libc_start_main") if calls else []
        if not (start := graph.function_at(module, starts[0]) if starts else None):
            return None
        if function != start and not any(
            exit.target == function.extent.start for exit in graph.exits(start) or ()
        ):
            return None
        mains = [
            graph.function_at(program, address)
            for program in self._run.modules
            if not is_system(program.path) and ".so" not in program.path.rpartition("/")[2]
            if (calls := graph.calls(program))
            for address in calls.named("main")
        ]
        return mains[0] if len(mains) == 1 else None


def _pairs(facts: Facts) -> list[tuple[int, int]]:
    """Return each distinct frame that was recorded directly under a return address, with it."""
    is_caller = np.array([isinstance(f, _Address) and f.is_return for f in facts.frames], bool)
    opened = {frame.module.path for frame in facts.frames if isinstance(frame, _Address)}
    is_callee = np.array([_is_recorded_code(frame, opened) for frame in facts.frames], bool)
    is_caller[facts.run.n_recorded_frames :] = is_callee[facts.run.n_recorded_frames :] = False
    pairs: set[tuple[int, int]] = set()
    for _, callees, callers in _neighbours(facts.stacks):
        callees, callers = distinct_pairs(callees, callers)
        kept = is_callee[callees] & is_caller[callers]
        pairs.update(zip(callees[kept].tolist(), callers[kept].tolist(), strict=True))
    return sorted(pairs)


def _is_recorded_code(frame: Frame, opened: set[str]) -> bool:
    """``opened`` are the binaries with addresses. ``perf script`` only names the others' frames."""
    if isinstance(frame, Site):
        is_generated = frame.code >= 0 or (frame.module == "[anonymous]" and bool(frame.unresolved))
        is_named = frame.module.startswith("/") and (
            frame.module not in opened or is_system(frame.module)
        )
        return is_generated or is_named or frame.module == "[vdso]"
    return isinstance(frame, _Address)


def _neighbours(stacks: Ragged) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, in blocks, the positions of all frames but the first, and the frames around each."""
    is_inner = np.ones(len(stacks.items) + 1, bool)
    is_inner[stacks.starts] = False
    for start in range(0, len(stacks.items), _BLOCK_ITEMS):
        positions = start + np.flatnonzero(is_inner[start : start + _BLOCK_ITEMS])
        yield positions, stacks.items[positions - 1], stacks.items[positions]


def _as_frames(every: set[_Choices], graph: CallGraph) -> dict[_Choices, Frame | None]:
    """Calls on one line are one choice. Several in a library's code need no frame."""
    asked: dict[Module, set[int]] = {}
    for choices in every:
        for function, exit in choices if len(choices) > 1 else ():
            if not is_system(function.module.path):
                asked.setdefault(function.module, set()).add(exit.after - 1)
    lines = {}
    for module, addresses in asked.items():
        if calls := graph.calls(module):
            stacks = Program(calls.found).lines_at(ascending := sorted(addresses))
            lines.update({(module, a + 1): s for a, s in zip(ascending, stacks, strict=True)})

    def frame_of(choices: _Choices) -> Frame | None:
        if not choices:
            return _GAP
        (function, exit), *others = choices
        stacks = [lines.get((f.module, e.after), ()) for f, e in choices]
        # The lines of the system's headers tell no two of the user's lines apart.
        own = {tuple(line for line in stack if not _is_header(line.file)) for stack in stacks}
        if not others or (len(own) == 1 and all(own)):
            return ElfAddress(function.module, exit.after, True)
        if all(is_system(f.module.path) for f, _ in choices) or (all(stacks) and not any(own)):
            return None
        if not (calls := graph.calls(function.module)) or any(f != function for f, _ in others):
            return _GAP
        name = demangle(calls.name_at(function.extent.start))
        # Its files let placing tell whether the line can be in the workspace at all.
        files = sorted({line.file for stack in stacks for line in stack}) if all(stacks) else []
        known = tuple(SourceLine(file, 0, name) for file in files)
        return Site(known, name, calls.found.path, unresolved=SKIPPED_CALLER)

    return {choices: frame_of(choices) for choices in every}


def _is_header(path: str) -> bool:
    return bool(re.match(r"/usr/(?:[\w-]+/)?(?:include|lib\w*)/|/rustc/|.*/include/c\+\+/", path))


def _kept(outermost_first: list[Frame | None]) -> list[Frame]:
    return [frame for frame in reversed(outermost_first) if frame is not None]


def _insert(facts: Facts, added: dict[tuple[int, int], list[Frame]]) -> None:
    if not (added := {pair: frames for pair, frames in added.items() if frames}):
        return
    stacks, first = facts.stacks, facts.run.n_recorded_frames
    numbers = {frame: i for i, frame in enumerate(facts.frames[first:], first)}
    every = dict.fromkeys(frame for frames in added.values() for frame in frames)
    new = [frame for frame in every if frame not in numbers]
    numbers |= {frame: len(facts.frames) + i for i, frame in enumerate(new)}
    is_own = np.array([_is_own(frame) for frame in facts.frames], bool)
    keys = np.array([callee << 32 | caller for callee, caller in added])
    places, rows = [], []
    for positions, callees, callers in _neighbours(stacks):
        pairs = callees.astype(np.int64) << 32 | callers
        found = keys.searchsorted(pairs).clip(max=len(keys) - 1)
        places.append(positions[keys[found] == pairs])
        rows.append(found[keys[found] == pairs])
    at, which = np.concatenate(places), np.concatenate(rows)
    # With none of the user's frames further out, a nameless gap keeps nothing from a wrong line.
    owners = stacks.starts.searchsorted(at, "right") - 1
    n_own = np.append(0, np.cumsum(is_own[stacks.items], dtype=np.int32))
    is_nameless = np.array([frames == [_GAP] for frames in added.values()])
    kept = ~is_nameless[which] | (n_own[stacks.starts[owners + 1]] > n_own[at])
    table = Ragged.from_rows([[numbers[frame] for frame in frames] for frames in added.values()])
    inserted = table.take(which[kept])
    lengths = stacks.lengths()
    np.add.at(lengths, owners[kept], inserted.lengths())
    items = np.insert(stacks.items, np.repeat(at[kept], inserted.lengths()), inserted.items)
    facts.frames, facts.stacks = [*facts.frames, *new], Ragged.from_lengths(lengths, items)


def _is_own(frame: Frame) -> bool:
    if isinstance(frame, _Address):
        return not is_system(frame.module.path)
    return isinstance(frame, Site) and bool(frame.lines)


def _report(facts: Facts) -> None:
    gaps = [isinstance(f, Site) and f.unresolved == SKIPPED_CALLER for f in facts.frames]
    if not any(gaps):
        return
    has_gap = np.zeros(len(facts.stacks), bool)
    at = np.flatnonzero(np.array(gaps)[facts.stacks.items])
    has_gap[facts.stacks.starts.searchsorted(at, "right") - 1] = True
    count = sum(int(has_gap[samples.stack].sum()) for samples in facts.samples)
    if count >= _MANY_GAPS * (whole := sum(len(samples.stack) for samples in facts.samples)):
        cause = (
            f"{format_share(count, whole)} of the call chains skip a caller whose line is unknown"
        )
        problem = Problem(cause, "record with --call-graph dwarf", "note")
        facts.problems = [*facts.problems, problem]
