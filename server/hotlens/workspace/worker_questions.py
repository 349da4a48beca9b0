"""What a worker can be asked. Its parent imports this too, so numpy loads inside the functions."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hotlens.index.discovery import Inventory
from hotlens.index.lookup import Progress
from hotlens.index.settings import read_settings
from hotlens.model.answers import Filter, Selection, Snapshot, Status
from hotlens.model.flames import FlameGraph
from hotlens.model.listings import Listing, Syntax
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.workspace.core import Workspace
from hotlens.workspace.live.watching import QUIET_SECONDS, Watcher
from hotlens.workspace.live.worker import Setup


class WatchedWorkspace(Workspace):
    """A workspace that reports changes, and leaves recordings alone while they are written."""

    def __init__(self, setup: Setup, progress: Progress, on_change: Callable[[], None]) -> None:
        super().__init__(
            Path(setup.root),
            others=setup.others,
            sysroot=Path(setup.sysroot) if setup.sysroot else None,
            debuginfod=setup.debuginfod,
            progress=progress,
        )
        self.watcher = Watcher(str(self.root), on_change)
        self.growing: list[Recording] = []
        self.last_sent: Snapshot | None = None

    def recordings(self) -> list[Recording]:
        return [recording for recording in super().recordings() if recording not in self.growing]

    def scan(self, listed: Inventory | None = None) -> bool:
        if listed is None:  # Watching a large tree takes as long as walking it.
            self._watch()
        is_complete = super().scan(listed)
        self.growing = [recording for recording in super().recordings() if _is_growing(recording)]
        if self.growing:
            self.watcher.look_again()
        return is_complete

    def _watch(self) -> None:
        searched = (self.root / path for path in read_settings(self.root)[0].search)
        tops = [self.root, *self.others, *searched]
        with suppress(OSError):
            tops += [path for path in self.root.iterdir() if path.is_symlink()]
        real = [Path(os.path.realpath(path)) for path in tops]
        trees = {path for path in real if os.path.isdir(path) and path not in self.root.parents}
        statuses = self.last_sent.statuses if self.last_sent else []
        files = [*self.others, *(Path(os.path.realpath(s.recording.path)) for s in statuses)]
        folders = {str(path.parent) for path in files if path not in trees}
        self.watcher.watch(set(map(str, trees)), folders)


def scan(
    workspace: WatchedWorkspace, listed: Inventory | None = None
) -> tuple[list[Recording], bool]:
    """Return the recordings that are complete, and whether every file was looked at."""
    is_complete = workspace.scan(listed)
    return workspace.recordings(), is_complete


def changed_snapshot(workspace: WatchedWorkspace, selection: Selection) -> Snapshot | None:
    """Return a snapshot, or None if it equals the last."""
    snapshot = workspace.snapshot(selection, with_details=True)
    waiting = "it is still being written, and will be read when it is complete"
    snapshot.statuses[:0] = [Status(r, "unread", waiting) for r in workspace.growing]
    snapshot.problems += filter(None, [workspace.watcher.problem])
    workspace.watcher.sources = {f for shown in snapshot.shown for f in shown.summary.known_files}
    last, workspace.last_sent = workspace.last_sent, snapshot
    return None if snapshot == last else snapshot


def listing_of_copy(
    workspace: Workspace, recording: Recording, filter: Filter, index: int, syntax: Syntax
) -> Listing:
    from hotlens.workspace.code import listing_by_index

    if recording not in workspace.recordings():
        raise HotlensError(f"{workspace.relative(recording.path)} has just changed; try again")
    return listing_by_index(workspace, recording, filter, index, syntax)


def listings_of_line(
    workspace: Workspace, selection: Selection, file: str, line: int, text: str, syntax: Syntax
) -> list[Listing]:
    from hotlens.workspace.code import listings_at

    return listings_at(workspace, workspace.snapshot(selection), file, line, syntax, text)


def listings_of_name(
    workspace: Workspace, selection: Selection, name: str, syntax: Syntax
) -> list[Listing]:
    from hotlens.workspace.code import listings_named

    return listings_named(workspace, workspace.snapshot(selection), name, syntax)


def flames(
    workspace: Workspace, recording: Recording, filter: Filter, metric: Metric
) -> FlameGraph:
    from hotlens.workspace.code import flame_graph

    return flame_graph(workspace, workspace.shown(recording, filter), filter, metric)


def _is_growing(recording: Recording) -> bool:
    with suppress(OSError):
        now = time.time()
        return any(abs(now - os.path.getmtime(file)) < QUIET_SECONDS for file in recording.files)
    return True
