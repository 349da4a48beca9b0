"""What the calls and jumps of a recording's functions can lead to, across its binaries."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from hotlens.binary.calls import Calls, Exit
from hotlens.binary.elf import ElfError
from hotlens.binary.unwind import MACHINES
from hotlens.index.binaries import is_system
from hotlens.index.rebuilds import FindBinary
from hotlens.model.frames import Module

#: A search that has met so many functions gives up.
_MOST_FUNCTIONS = 400

#: Which calls a search follows besides jumps: none, those that leave the frame pointer as it is,
#: or all that make no frame record. The last ends as soon as it may lead anywhere.
Following = Literal["jumps", "untouched", "unrecorded"]


class Function(NamedTuple):
    module: Module
    extent: range


class Reach(NamedTuple):
    functions: frozenset[Function]
    #: Whether it may go on to others.
    is_open: bool


class CallGraph:
    def __init__(
        self, find: FindBinary, sampled: Iterable[Module], mapped: Iterable[Module]
    ) -> None:
        self._find = find
        own = [module for module in mapped if not is_system(module.path)]
        #: Where a name is looked for: the user's binaries come first, as for the loader.
        self._holders = sorted(dict.fromkeys([*sampled, *own]), key=lambda m: is_system(m.path))
        self.calls: Callable[[Module], Calls | None] = cache(self._open)
        self.reach, self._next = cache(self._find_reach), cache(self._find_next)

    def function_at(self, module: Module, address: int | None) -> Function | None:
        calls = self.calls(module)
        extent = calls.function_at(address) if calls and address is not None else None
        return Function(module, extent) if extent else None

    def exits(self, function: Function) -> list[Exit] | None:
        calls = self.calls(function.module)
        return calls.exits(function.extent) if calls else None

    def is_followed(self, function: Function, exit: Exit, following: Following) -> bool:
        if not exit.is_call or following == "jumps":
            return not exit.is_call
        calls = self.calls(function.module)
        if not (rule := calls.rule_at(exit.after - 1) if calls else None):
            return True
        return not (rule.saves_frame_pointer if following == "untouched" else rule.has_frame_record)

    def _find_reach(
        self, module: Module, target: int | str | None, goal: Module | None, following: Following
    ) -> Reach:
        """Follow a target in a module. Names are also looked for in the module ``goal``."""
        pending, found, is_open = list(self._targets(module, target, goal)), set[Function](), False
        while pending and len(found) < _MOST_FUNCTIONS:
            if (function := pending.pop()) is None:
                is_open = True
                if following == "unrecorded":
                    break
            elif function not in found:
                found.add(function)
                pending[:0] = self._next(function, goal, following)
        return Reach(frozenset(found), is_open or bool(pending))

    def _find_next(
        self, function: Function, goal: Module | None, following: Following
    ) -> list[Function | None]:
        if (exits := self.exits(function)) is None:
            return [None]
        targets = {e.target: None for e in exits if self.is_followed(function, e, following)}
        return [
            found for target in targets for found in self._targets(function.module, target, goal)
        ]

    def _targets(
        self, module: Module, target: int | str | None, goal: Module | None
    ) -> Iterator[Function | None]:
        if not isinstance(target, str):
            yield self.function_at(module, target)
            return
        for holder in filter(None, (module, goal, *self._holders)):
            if (calls := self.calls(holder)) and (addresses := calls.named(target)):
                yield from (self.function_at(holder, address) for address in addresses)
                return
        yield None

    def _open(self, module: Module) -> Calls | None:
        if found := self._find(module):
            with suppress(ElfError):
                calls = Calls(found)
                return calls if calls.unwinder.architecture in MACHINES else None
        return None
