"""What ``hotlens export`` writes for ``clang -fprofile-sample-use``."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from hotlens.binary.elf import read_identity
from hotlens.commands.request import Request
from hotlens.formats.afdo import read_profile
from hotlens.formats.afdo.branches import Branches, read_branches, read_printed_branches
from hotlens.formats.afdo.building import Builder
from hotlens.formats.afdo.records import Record, Records
from hotlens.model.answers import Filter
from hotlens.model.facts import Facts
from hotlens.model.frames import Module
from hotlens.model.metrics import format_share
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary, Recording

_MOST_BINARIES = 50
_SYSTEM = ("/lib", "/usr/lib", "[")


def sample_profile(
    request: Request, recording: Recording, facts: Facts
) -> tuple[dict[str, Record], bool]:
    """Return the records, and whether they were counted from branch records."""
    name = request.workspace.relative(recording.path)
    if recording.format == "afdo":
        return _converted(recording, name), False
    environment = request.workspace.indexer.environment
    binaries = environment.inventory.binaries
    finder = environment.finder(recording.path)
    builder, is_counted = Builder(binaries[:_MOST_BINARIES]), False

    def is_foreign(path: str) -> bool:
        """The C library and its like are not what the user compiles."""
        return path.startswith(_SYSTEM) and not path.startswith(f"{environment.root}/")

    for module, branches in _branches(recording, facts, binaries).items():
        if request.selection.filter != Filter():
            request.warn("branch records cannot be filtered, so only the samples were used")
            break
        if not is_foreign(module.path) and (found := finder.find(module)[0]):
            is_counted |= builder.add_branches(found, branches)
    if is_counted:  # Samples are on another scale, and would pass for cold code.
        return builder.finished(), True

    @cache
    def find(path: str) -> FoundBinary | None:
        """The code's bytes are checked against the file, so no build id is needed."""
        identity = read_identity(path)
        return finder.find(Module(path, identity.build_id))[0] if identity else None

    builder.add_samples(facts, find, is_foreign)
    if not (records := builder.finished()):
        raise HotlensError(
            f"{name}: no sample lies on a line of a compiled function whose symbol is known; build "
            "with -g -fdebug-info-for-profiling, record again, and keep the binary"
        )
    if builder.n_lost >= 0.01 * builder.n_placed:
        request.warn(
            f"{format_share(builder.n_lost, builder.n_lost + builder.n_placed)} of the counts were "
            "left out: their functions' symbols, or the calls that inlined them, are not known"
        )
    if builder.n_by_line:
        request.warn(
            f"{format_share(builder.n_by_line, builder.n_placed)} of the counts have no "
            "discriminators: that needs a recording of addresses, and the binary that ran"
        )
    elif not builder.has_discriminators:
        request.warn(
            "the profile has no discriminators; for a closer fit, record a clang build with "
            "-fdebug-info-for-profiling"
        )
    return records, False


def _branches(
    recording: Recording, facts: Facts, binaries: Sequence[str]
) -> dict[Module, Branches]:
    if recording.format == "perf-script":
        sampled = sorted({code.module for code in facts.codes})
        return read_printed_branches(recording.path, sampled or binaries)
    return read_branches(recording) if recording.format == "perf" else {}


def _converted(recording: Recording, name: str) -> dict[str, Record]:
    records = Records(profile := read_profile(Path(recording.path)))
    if profile.traits.is_md5 or profile.traits.is_flow_sensitive:
        raise HotlensError(f"{name} is a sample profile already, and text cannot hold all of it")
    return {function: tree for function in records.ranges if (tree := records.tree(function))}
