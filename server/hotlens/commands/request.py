"""The options that commands share, and the workspace that those open."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

from msgspec import Meta, Struct, structs

from hotlens.commands.output import output_file
from hotlens.formats import format_of
from hotlens.formats._input import read_head
from hotlens.index.lookup import Progress
from hotlens.model.answers import Filter, Selection, ShownRecording, Snapshot
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Overview, Summarise
from hotlens.model.recordings import Recording
from hotlens.render.common.documents import Document
from hotlens.workspace.core import Setup, Workspace
from hotlens.workspace.explain import explain
from hotlens.workspace.lineage import Lineage, losses
from hotlens.workspace.tables import check_metric

DEFAULT_TOP = 20
_MOST_WARNINGS = 5
#: The commands whose ``--only`` may name a program, a library or an object.
_READ_BUILDS = ("code", "loops")

Output = Document | Iterable[str]
Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=0)]


class SharedOptions(Struct):
    root: str
    only: tuple[str, ...] = ()
    thread: int | None = None
    from_: float | None = None
    to: float | None = None
    kernel: str | None = None
    sysroot: str | None = None
    debuginfod: bool = False


class Request:
    def __init__(
        self,
        options: SharedOptions,
        as_json: bool,
        warn: Callable[[str], None],
        progress: Progress | None = None,
        command: str = "",
    ) -> None:
        filter = Filter(
            thread=options.thread, start=options.from_, end=options.to, kernel=options.kernel
        )
        filter.check()
        setup = Setup(str(options.root), (), str(options.sysroot or ""), options.debuginfod)
        self.workspace, self.selection = Workspace(setup, progress), Selection(filter=filter)
        self.as_json, self.warn = as_json, warn
        #: Why the command ends with status 1 after its output; or that it does, as the output says.
        self.failures: list[str] = []
        self.has_failed = False
        self._files_read: Sequence[str] = ()
        builds = [p for p in options.only if command in _READ_BUILDS and _is_build(self.path(p))]
        self.workspace.setup = setup._replace(builds=tuple(map(self.path, builds)))
        if recordings := [path for path in options.only if path not in builds]:
            self.select(*recordings)

    def path(self, spelt: str) -> str:
        """Resolve a path that the user typed: from the current folder, else from the root."""
        inside = self.workspace.root / spelt
        is_from_root = os.path.lexists(inside) and not (
            os.path.lexists(spelt) and Path.cwd().resolve().is_relative_to(self.workspace.root)
        )
        return os.path.realpath(inside if is_from_root else spelt)

    def source(self, spelt: str) -> str:
        """Resolve a source file that the user named."""
        if not os.path.isfile(path := self.path(spelt)):
            raise HotlensError(f"{spelt}: no such file")
        return path

    def name(self, *spelt: str) -> tuple[str, ...]:
        """Add recordings that the user named to the workspace, and return their paths."""
        paths = tuple(map(self.path, spelt))
        self.workspace.add(paths)
        for path in paths:
            self.workspace.recordings_at(path)
        return paths

    def select(self, *spelt: str) -> None:
        """Show these recordings, as ``--only`` does."""
        self.selection = structs.replace(self.selection, only=self.name(*spelt))

    def snapshot(self, *, source: str | None = None, metric: str | None = None) -> Snapshot:
        """Read the selected recordings; warn of their problems, and if ``source`` has no numbers.

        If one that the user named cannot be read, the command ends with status 1 after its output.
        """
        snapshot = self.workspace.answer(Overview(self.selection))
        self._files_read = [file for shown in snapshot.shown for file in shown.recording.files]
        errors = self.errors(snapshot)
        if errors and self.selection.only and not snapshot.shown:
            raise HotlensError("\n".join(errors))
        for status in snapshot.statuses:
            if status.state == "error" and not self.selection.only:
                self.warn(f"{self.workspace.relative(status.recording.path)}: {status.message}")
        for shown in snapshot.shown:
            name = self.workspace.relative(shown.recording.path)
            partial = [p for p in shown.summary.problems if p.severity == "partial"]
            messages = list(dict.fromkeys(map(str, partial)))
            for message in messages[:_MOST_WARNINGS]:
                self.warn(f"{name}: {message}")
            if len(messages) > _MOST_WARNINGS:
                self.warn(f"{name}: `hotlens status` has {len(messages) - _MOST_WARNINGS} more")
        self.warn_of_filter(snapshot.shown)
        for problem in snapshot.problems:
            self.warn(str(problem))
        if not snapshot.statuses:
            self.warn("no recording was found here; make one with `hotlens record -- COMMAND`")
        elif source and (explanation := explain(snapshot, source)).reason != "shown":
            self.warn(
                f"{self.workspace.relative(source)} has no numbers: {explanation.problems[0]}"
            )
        check_metric(snapshot, metric)
        self.failures += errors if self.selection.only else []
        return snapshot

    def recordings_with_code(self) -> tuple[Recording, ...]:
        """Read the recordings for a question that binaries can answer too, so none is needed."""
        if self.workspace.setup.builds and not self.selection.only:
            return ()
        return self.snapshot().recordings if self.workspace.recordings() else ()

    def warn_of_filter(self, recordings: Sequence[ShownRecording]) -> None:
        names: dict[str, list[str]] = {}
        for shown in recordings:
            for problem in shown.filter_problems:
                names.setdefault(str(problem), []).append(
                    self.workspace.relative(shown.recording.path)
                )
        for message, (first, *others) in names.items():
            self.warn(f"{first}{f' and {len(others)} more' if others else ''}: {message}")

    def output(
        self, path: str, private_as: Iterable[Recording] = ()
    ) -> AbstractContextManager[BinaryIO]:
        """Open a file to write, unless it is one of the snapshot's recordings."""
        files = [file for recording in private_as for file in recording.files]
        return output_file(path, self._files_read, files)

    def require_whole(self, recordings: Sequence[Recording], gate: str) -> None:
        """Fail a gate that would be judged on part of a run."""
        derived = Lineage(recordings).derived
        for recording in recordings:
            summary = self.workspace.answer(Summarise(recording, self.selection.filter))
            causes = [problem.cause for problem in losses(summary.problems)]
            if recording in derived and derived[recording].is_cut:
                causes.append("it was exported from one")
            if causes:
                name = self.workspace.relative(recording.path)
                self.failures.append(
                    f"{name}: {gate} cannot pass on an incomplete recording: {causes[0]}"
                )

    def errors(self, snapshot: Snapshot) -> list[str]:
        """Return why selected recordings could not be read."""
        return [
            f"{self.workspace.relative(status.recording.path)}: {status.message}"
            for status in snapshot.statuses
            if status.recording in self.workspace.failures
        ]


def _is_build(path: str) -> bool:
    """A program that holds GPU kernels is a recording."""
    with suppress(OSError, HotlensError):
        if os.path.isfile(path):
            head = read_head(Path(path))
            return head.data.startswith((b"\x7fELF", b"BC\xc0\xde")) and not format_of(head)
    return False
