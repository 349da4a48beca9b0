"""``hotlens bench``: a captured call against the same call in another build."""

import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from hotlens.binary.elf import ElfError
from hotlens.index.contents import stored_digest
from hotlens.model.benchmarks import Comparison, Difference
from hotlens.model.problems import HotlensError
from hotlens.workflows.extract.allocations import Allocations, allocator_in
from hotlens.workflows.extract.capture import Capture, Refusal
from hotlens.workflows.extract.context import (
    SPARE_SUFFIX,
    Context,
    read_capture,
    read_context,
    read_spare,
)
from hotlens.workflows.extract.fitting import Fit, Misfit
from hotlens.workflows.extract.hosting import Host, Ran, write_benchmark
from hotlens.workflows.extract.image import Image
from hotlens.workflows.extract.outcome import Leniency, Outcome
from hotlens.workflows.extract.replaying import ReplayError, interleaved
from hotlens.workflows.extract.transplant import Builds, Reading, Space
from hotlens.workflows.tracing.functions import definition_at
from hotlens.workflows.tracing.ptrace import PAGE

_READINGS = [Reading(ends, small) for small in (True, False) for ends in (False, True)]


def compare(path: Path, binary: str | None, leniency: Leniency, seconds: float) -> Comparison:
    """Without a binary, take the captured one's path if another build is there now."""
    context = read_context(path)
    if not context:
        cause = "an earlier Hotlens extracted it without the symbols and types that new code needs"
        if binary:
            raise HotlensError(f"{path}: {cause}; extract the call again")
        found = Comparison(notes=[f"{cause}, and its time includes the reading of the clock"])
        return _timed(found, [path], seconds)
    found, module = Comparison(origin=context.origin, call=context.call), context.origin.module
    if not binary and not (
        os.path.isfile(module) and stored_digest(module).hex() != context.digest
    ):
        state = "has not been rebuilt since" if os.path.isfile(module) else "is gone"
        found.notes.append(f"{module} {state}, so only the captured code ran; --with names a build")
        return _timed(found, [path], seconds)
    found.binary = binary or module
    with tempfile.TemporaryDirectory(dir=_scratch(path), prefix=".hotlens-") as folder:
        try:
            builds = _builds(path, context, found.binary)
            if ran := _verified(
                path, builds, found, leniency, Host(Path(folder).absolute(), seconds)
            ):
                write_benchmark(*ran, Path(folder, "new"))
                return _timed(found, [path, Path(folder, "new")], seconds)
        except Misfit as misfit:
            found.refusal = f"{misfit}. This capture does not fit; extract the call again"
        except Refusal as reason:
            found.refusal = f"the new code {reason}"
    return found


def _scratch(path: Path) -> Path | None:
    """Programs can be run from the benchmark's folder, which is not true of every /tmp."""
    return path.parent if os.access(path.parent, os.W_OK) else None


def _builds(path: Path, context: Context, binary: str) -> Builds:
    try:
        image = Image(os.path.abspath(binary))
    except ElfError as error:
        raise HotlensError(f"{binary}: {error}") from None
    if image.elf.architecture != "x86-64" or not image.segments or image.elf.is_cut:
        raise HotlensError(f"{binary}: it is no whole executable or shared library for x86-64")
    if image.elf.section(".captured"):
        raise HotlensError(f"{binary}: it is a benchmark; name the rebuilt program or library")
    return Builds(context, read_capture(path, context), read_spare(path, context), image)


def _verified(
    path: Path, builds: Builds, found: Comparison, leniency: Leniency, host: Host
) -> tuple[Capture, Space] | None:
    """Run the new code; where pointers are in doubt, on each reading until one gives the result."""
    fit, doubts = Fit(builds), set[str]()
    _follow_definition(found, builds, fit)
    failures: list[tuple[Difference | Refusal, Space]] = []
    for reading in _READINGS:
        changed = {
            name
            for name in Reading._fields
            if getattr(reading, name) != getattr(_READINGS[0], name)
        }
        if not changed <= doubts:
            continue
        space = Space(builds, reading)
        try:
            new = host.run_new(space, fit.function)
            fit.check_variables(space, leniency.ignored, new.capture)
            old, allocator = Ran(builds.capture, Allocations()), allocator_in(builds.libraries)
            outcome = Outcome(space, old, new, fit.interface, leniency)
            difference = outcome.first_difference()
            if difference and allocator and _may_allocate(builds, new.capture):
                both = (
                    host.run_old(builds, path, allocator),
                    host.run_new(space, fit.function, allocator),
                )
                outcome = Outcome(space, *both, fit.interface, leniency)
                difference = outcome.first_difference()
            if not difference:
                found.n_tolerated = outcome.n_tolerated
                found.notes += _about_new_variables(fit, space)
                return new.capture, space
            failures.append((difference, space))
        except Refusal as reason:
            failures.append((reason, space))
        doubts |= space.doubts
    failure, space = next((f for f in failures if isinstance(f[0], Difference)), failures[0])
    fit.check_variables(space, leniency.ignored)
    if space.incomplete:
        lack = "" if builds.spare else f" (its {SPARE_SUFFIX} file is missing)"
        raise Misfit(f"the capture holds only a part of {', '.join(space.incomplete)}{lack}")
    found.notes += _about_new_variables(fit, space)
    if isinstance(failure, Refusal):
        raise failure
    found.difference = failure
    if ".isra" in fit.function.name or ".part" in fit.function.name:
        found.notes.append(
            f"{fit.function.name} is the compiler's own variant of the function, and the two "
            "builds may pass it other things; `__attribute__((noipa))` rules that out"
        )
    return None


def _may_allocate(builds: Builds, new: Capture) -> bool:
    """The allocator keeps its records in the C library's data, or behind the thread pointer."""
    regions = (builds.capture.region_of(page) for page in (*builds.capture.before, *new.before))
    return any(region and "libc" in os.path.basename(region.path) for region in regions) or (
        builds.capture.entry.registers.fs_base - 1 & -PAGE in builds.capture.before
    )


def _follow_definition(found: Comparison, builds: Builds, fit: Fit) -> None:
    """The edit may have moved the function in its file."""
    if found.origin and (place := definition_at(builds.image.path, fit.function.address)):
        found.origin = replace(found.origin, file=place.file, line=place.line)


def _about_new_variables(fit: Fit, space: Space) -> list[str]:
    if not (names := fit.new_variables(space)):
        return []
    return [
        f"the capture has no value for {', '.join(names)}, so each call starts from the initial "
        "one, whatever the program would have put there"
    ]


def _timed(found: Comparison, paths: list[Path], seconds: float) -> Comparison:
    try:
        (found.old, *others), found.speedup = interleaved(paths, seconds)
    except ReplayError as error:
        raise HotlensError(f"{paths[0]}: a replay failed: {error}") from None
    found.new = others[0] if others else None
    return found
