"""Whether a capture suits a new build: the function's signature, and the layout of its data."""

import os
from collections.abc import Iterator
from functools import cached_property

from hotlens.binary.data_types import first_change, spelt
from hotlens.binary.interfaces import Interface, interface_of
from hotlens.binary.names import demangle, short_name, without_suffix
from hotlens.model.problems import HotlensError
from hotlens.workflows.extract.capture import Capture, pages_of
from hotlens.workflows.extract.image import Named
from hotlens.workflows.extract.transplant import Builds, Space
from hotlens.workflows.tracing.functions import found_binary
from hotlens.workflows.tracing.ptrace import PAGE
from hotlens.workflows.tracing.x86_64.accesses import addresses_in

_KEEP_WHOLE = "mark it `__attribute__((noipa))` (with clang: `noinline`, and not static)"


class Misfit(HotlensError):
    """Why the capture cannot be used with a build."""


class Fit:
    """Raises ``Misfit`` for what shows before the call has run."""

    def __init__(self, builds: Builds) -> None:
        self._builds, context = builds, builds.context
        self._name = short_name(context.origin.function)
        self.old_function = builds.old_symbol_at(builds.capture.entry.registers.pc)
        if not context.interface or not self.old_function:
            raise Misfit(
                f"the captured build had no debug information for {self._name}, so its arguments "
                "and its result are unknown; build with -g"
            )
        self.interface = context.interface
        if builds.image.is_movable != bool(context.bias):
            raise Misfit("only one of the two builds is position-independent")
        self.function = self._new_function(self.old_function)
        wanted = [
            new.address
            for old, new in builds.pairs.items()
            if old.address in self.interface.variables
        ]
        new = interface_of(found_binary(builds.image.path), self.function.address, wanted)
        if not new:
            raise Misfit(f"it has no debug information for {self._name}; build it with -g")
        self._new = new
        self._check_signature(self.interface, new)
        self._check_threads()

    def check_variables(
        self, space: Space, ignored: frozenset[str], ran: Capture | None = None
    ) -> None:
        """Refuse a changed variable that a run wrote to; without a run, any that it may use."""
        changes = [
            (new, change) for new, change in self._changes if demangle(new.stem) not in ignored
        ]
        if ran:
            blamed = [change for new, change in changes if self._is_written(new, ran)]
        else:
            blamed = [
                change
                for by_pointer in (False, True)
                for new, change in changes
                if self._is_used(new, space, by_pointer=by_pointer)
            ]
        if blamed:
            raise Misfit(blamed[0])

    @cached_property
    def _changes(self) -> list[tuple[Named, str]]:
        old_types, new_types, found = self.interface.variables, self._new.variables, []
        for old, new in self._builds.pairs.items():
            if old.kind != "variable" or new.kind != "variable":
                continue
            what, change = f"the variable {demangle(old.stem)}", ""
            if old.address in old_types and new.address in new_types:
                pair = what, old_types[old.address], new_types[new.address]
                change = first_change(self.interface.types, self._new.types, [pair])
            if not change and old.size != new.size:
                change = f"{what} had {old.size:,} bytes and now has {new.size:,}"
            if change:
                found.append((new, change if what in change else f"{change} (in {what})"))
        return found

    def _is_written(self, variable: Named, ran: Capture) -> bool:
        start = self._builds.bias + variable.address
        return any(
            ran.before[page][part] != ran.after[page][part]
            for page in pages_of(start, variable.size)
            if page in ran.after
            for part in [slice(max(start - page, 0), start + variable.size - page)]
        )

    def new_variables(self, space: Space) -> list[str]:
        """Name those that the function uses and the capture has no value for."""
        inherited = {new for _, new in self._builds.variables}
        return [
            demangle(symbol.stem)
            for symbol in self._builds.image.symbols
            if symbol.kind == "variable"
            and symbol not in inherited
            and self._is_used(symbol, space, by_pointer=False)
        ]

    def _new_function(self, old: Named) -> Named:
        if new := self._builds.pairs.get(old):
            return new
        functions = [symbol for symbol in self._builds.image.symbols if symbol.kind == "function"]
        whole = without_suffix(old.name)
        if copies := [s.name for s in functions if without_suffix(s.name) == whole]:
            raise Misfit(
                f"the captured call is of {old.name}, and this build has {', '.join(copies)}, "
                f"which may take other arguments; {_KEEP_WHOLE}"
            )
        word = self._name.rpartition("::")[2]
        names = (demangle(symbol.name) for symbol in functions if word in symbol.name)
        if others := [name for name in names if short_name(name) == self._name]:
            raise Misfit(
                f"the signature has changed: {demangle(old.name)} is now {' or '.join(others)}"
            )
        binary = os.path.basename(self._builds.image.path)
        raise Misfit(f"{binary} has no function {self._name}; if it was inlined, {_KEEP_WHOLE}")

    def _check_signature(self, old: Interface, new: Interface) -> None:
        before, after = (self._signature(interface) for interface in (old, new))
        changed = f"the signature has changed: {before} is now {after}"
        names = [[name for name, _ in interface.parameters] for interface in (old, new)]
        has_moved = any(
            n and n in names[1] and names[1].index(n) != names[0].index(n) for n in names[0]
        )
        if len(names[0]) != len(names[1]) or has_moved:
            raise Misfit(changed)
        pairs = [("the result", old.result, new.result)] + [
            (f"the parameter {name or number}", type, other)
            for number, ((name, type), (_, other)) in enumerate(
                zip(old.parameters, new.parameters, strict=True), 1
            )
        ]
        if change := first_change(old.types, new.types, pairs):
            is_layout = change.startswith("the layout") or before == after
            raise Misfit(change if is_layout else changed)
        shared = [
            (n, t, new.pointed_to[n]) for n, t in old.pointed_to.items() if n in new.pointed_to
        ]
        if change := first_change(old.types, new.types, shared):
            raise Misfit(change)
        if (old.constants, old.is_conventional) != (new.constants, new.is_conventional):
            raise Misfit(
                f"the compiler has changed how {self._name} gets its arguments "
                f"({', '.join(new.constants or old.constants) or 'it dropped some'}); {_KEEP_WHOLE}"
            )

    def _signature(self, interface: Interface) -> str:
        types = interface.types
        parameters = (
            f"{spelt(types, t)} {name}".replace("* ", "*") for name, t in interface.parameters
        )
        return f"{spelt(types, interface.result)} {self._name}({', '.join(parameters)})"

    def _check_threads(self) -> None:
        builds = self._builds
        old, new = (
            {(s.stem, s.address, s.size) for s in symbols if s.kind == "thread"}
            for symbols in (builds.context.symbols, builds.image.symbols)
        )
        if old != new or builds.context.thread_bytes != builds.image.thread_bytes:
            names = ", ".join(sorted({demangle(name) for name, _, _ in old ^ new}))
            raise Misfit(
                f"the layout of the thread-local variables has changed: {names or 'their size'}"
            )

    def _is_used(self, variable: Named, space: Space, *, by_pointer: bool) -> bool:
        bias = self._builds.bias
        if not any(
            page in space.given for page in pages_of(bias + variable.address, variable.size)
        ):
            return False
        pointed_to = {address - bias for address in space.pointed_to}
        addresses = pointed_to if by_pointer else self._named_from(pointed_to, space)
        return any(variable.address <= address < variable.end for address in addresses)

    def _named_from(self, pointed_to: set[int], space: Space) -> Iterator[int]:
        """Yield the addresses in the code of the function, and of those that it may have called."""
        builds = self._builds
        ran = {
            symbol.address: symbol
            for symbol in builds.image.symbols
            if symbol.kind == "function" and builds.bias + symbol.address & -PAGE in space.given
        }
        pending = [self.function.address, *pointed_to]
        while pending:
            if symbol := ran.pop(pending.pop(), None):
                code = builds.image.elf.read_at_address(symbol.address, symbol.size)
                for address in addresses_in(code, symbol.address):
                    pending.append(address := self._slots.get(address, address))
                    yield address

    @cached_property
    def _slots(self) -> dict[int, int]:
        """A library reaches even its own variables through a table."""
        slots = self._builds.image.relocations()
        return {slot.address: slot.symbol.value for slot in slots if slot.symbol.section}
