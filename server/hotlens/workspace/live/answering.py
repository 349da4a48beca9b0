"""The worker's own end of the pipe."""

import os
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from hotlens.children import Channel
from hotlens.index.discovery import Inventory, remember_listing
from hotlens.index.settings import read_settings
from hotlens.model.answers import Selection, Snapshot, Status
from hotlens.model.listings import GeneratedLines
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Answer, Overview, Question
from hotlens.model.recordings import Recording
from hotlens.workspace.core import Setup, Workspace
from hotlens.workspace.explain import BEING_WRITTEN
from hotlens.workspace.live.building import build_stamp, compilable
from hotlens.workspace.live.growing import growing
from hotlens.workspace.live.watching import Watcher

_PROGRESS_SECONDS = 0.1


class Scanned(NamedTuple):
    #: Those that are complete.
    recordings: list[Recording]
    #: Whether every file was looked at.
    is_complete: bool
    #: Changes when the workspace is configured or built.
    builds: int


class Scan(Question[Scanned], frozen=True):
    listed: Inventory | None = None


class Compilable(Question[GeneratedLines], frozen=True):
    """Return a file's functions, if the workspace says how to compile it."""

    file: str


class Watch(Question[None], frozen=True):
    """Start to report changes, without a look at the files."""


class NewOverview(Question[Snapshot | None], frozen=True):
    """Like ``Overview``, but None if that equals the last."""

    selection: Selection


def answer_questions(setup: Setup, parent: Channel, questions: Iterator[Question[Any]]) -> None:
    workspace = _WatchedWorkspace(setup, parent)
    for question in questions:
        try:
            parent.send(("answer", workspace.answer(question)))
        except HotlensError as error:
            parent.send(("answer", HotlensError(str(error))))
        except Exception as error:
            traceback.print_exc()
            cause = f"Hotlens has a bug ({type(error).__name__}: {error})"
            parent.send(("answer", HotlensError(f"{cause}; the server's log shows where")))


class _WatchedWorkspace(Workspace):
    """A workspace that reports changes, and leaves recordings alone while they are written."""

    def __init__(self, setup: Setup, parent: Channel) -> None:
        super().__init__(setup, self._report)
        self._parent, self._last_progress = parent, 0.0
        self._watcher = Watcher(str(self.root), lambda: parent.send(("change", None)))
        self._growing: list[Recording] = []
        #: What was shown from the paths that are now being written over. It stays until they end.
        self._overwritten: list[Recording] = []
        self._last_sent: Snapshot | None = None
        self._remembered: Inventory | None = None

    def answer(self, question: Question[Answer]) -> Answer:
        if isinstance(question, Scan):
            self.scan(question.listed)
            inventory = self.indexer.environment.inventory
            stamp = build_stamp(self.root, inventory)
            return cast(Answer, Scanned(self.recordings(), inventory.is_complete, stamp))
        if isinstance(question, Compilable):
            inventory = self.indexer.environment.inventory
            return cast(Answer, compilable(self.root, inventory, question.file))
        if isinstance(question, Watch):
            self._watch()
            return cast(Answer, None)
        if isinstance(question, NewOverview):
            return cast(Answer, self._new_overview(question.selection))
        return super().answer(question)

    def recordings(self) -> list[Recording]:
        whole = [recording for recording in super().recordings() if recording not in self._growing]
        return self._overwritten + whole

    def scan(self, listed: Inventory | None = None) -> None:
        if listed is None:  # Watching a large tree takes as long as walking it.
            self._watch()
        entries = dict(self._entries)
        super().scan(listed)
        environment = self.indexer.environment
        if listed is None and environment.inventory != self._remembered:
            self._remembered = environment.inventory
            remember_listing(self.root, environment.settings, self._remembered, self._cache)
        self._growing = growing(found := super().recordings())
        paths = {recording.path for recording in self._growing}
        # One that the recorder has moved aside is found under its new name.
        dates = {recording.date for recording in found if recording not in self._growing}
        self._overwritten = [r for r in entries if r.path in paths and r.date not in dates]
        self._entries |= {recording: entries[recording] for recording in self._overwritten}
        if self._growing:
            self._watcher.look_again()

    def _new_overview(self, selection: Selection) -> Snapshot | None:
        snapshot = self.answer(Overview(selection))
        whole = [
            status for status in snapshot.statuses if status.recording not in self._overwritten
        ]
        snapshot.statuses = [Status(r, "unread", (BEING_WRITTEN,)) for r in self._growing] + whole
        snapshot.problems += filter(None, [self._watcher.problem])
        self._watcher.sources = {f for shown in snapshot.shown for f in shown.summary.known_files}
        last, self._last_sent = self._last_sent, snapshot
        return None if snapshot == last else snapshot

    def _report(self, message: str, fraction: float | None) -> None:
        if fraction is None or time.monotonic() - self._last_progress > _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            self._parent.send(("progress", (message, fraction)))

    def _watch(self) -> None:
        others = [Path(path) for path in self.setup.others]
        searched = (self.root / path for path in read_settings(self.root)[0].search)
        tops = [self.root, *others, *searched]
        with suppress(OSError):
            tops += [path for path in self.root.iterdir() if path.is_symlink()]
        real = [Path(os.path.realpath(path)) for path in tops]
        trees = {path for path in real if os.path.isdir(path) and path not in self.root.parents}
        statuses = self._last_sent.statuses if self._last_sent else []
        files = [*others, *(Path(os.path.realpath(s.recording.path)) for s in statuses)]
        folders = {str(path.parent) for path in files if path not in trees}
        self._watcher.watch(set(map(str, trees)), folders)
