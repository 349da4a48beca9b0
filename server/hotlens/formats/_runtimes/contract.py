"""What a runtime's module is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hotlens.model.frames import Site, SourceLine
from hotlens.model.problems import FUNCTIONS_ONLY, Problem

SourceText = Callable[[str], str | None]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A run that is about to be recorded."""

    environment: Mapping[str, str]
    #: Where the recording is gathered.
    folder: Path
    #: A private folder that lasts as long as the run.
    scratch: Path
    #: The folder of the ``sitecustomize`` that hooks Python's libraries.
    python_hooks: Path
    #: None if it could not be compiled.
    jvm_agent: Path | None
    log_executions: bool

    def before_own(self, variable: str, value: str, separator: str = " ") -> dict[str, str]:
        """Put a value before the user's own, so that theirs still hold."""
        return {variable: separator.join(filter(None, [value, self.environment.get(variable)]))}


class Named(NamedTuple):
    #: As it is shown.
    name: str
    definition: SourceLine | None = None
    #: The place of an instruction that has no line of its own. Line 0 names just the function.
    place: SourceLine | None = None
    #: It is the runtime's own code, so no line of the user's is missing.
    is_runtime: bool = False
    #: It only calls the interpreter, so it is no kernel and has no instructions worth listing.
    is_trampoline: bool = False
    #: What the runtime does not supply where the code has no line table, and how to get it.
    missing: str = ""
    remedy: str = ""

    def site(self, reason: str) -> Site:
        """Return the frame of code known by name alone; ``reason`` serves if it has no line."""
        place = self.place
        is_found = self.is_runtime or (place and place.line)
        lines, module = ((place,), place.file) if place else ((), "[jit]")
        return Site(lines, self.name, module, unresolved="" if is_found else reason)

    def problems(self) -> list[Problem]:
        is_lacking = self.missing and not self.is_runtime
        title = FUNCTIONS_ONLY if self.is_trampoline else ""
        return [Problem(self.missing, self.remedy, "note", title=title)] if is_lacking else []
