"""Noticing that recordings, binaries, objects or sampled sources have changed."""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from hotlens.index.discovery import SKIPPED_FOLDERS, SKIPPED_SUFFIXES
from hotlens.index.folders import cache_folder, store_folder
from hotlens.index.settings import FILE_NAME
from hotlens.model.problems import Problem

#: A file that has not changed for this long is taken to be complete.
QUIET_SECONDS = 1.0
#: While changes never pause, as in a build, or cannot be watched, files are looked at this often.
_BUSY_SECONDS = 5.0
#: Not the events of opening and closing, which Hotlens's own reading causes.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class Watcher(events.FileSystemEventHandler):
    """Calls ``on_change``, from a thread of its own, once a burst of changes is over."""

    def __init__(self, root: str, on_change: Callable[[], None]) -> None:
        #: Sources are passed over unless they are among these.
        self.sources: Collection[str] = ()
        #: Set while some folder is polled instead.
        self.problem: Problem | None = None
        self._root, self._on_change = root, on_change
        self._own_folders = (str(cache_folder()), str(store_folder().parent))
        self._watches: dict[tuple[str, bool], ObservedWatch | None] = {}
        self._changed = threading.Event()
        logging.getLogger("watchdog.observers").addHandler(_Failures(self._poll))
        self._observer = Observer()
        self._observer.start()
        threading.Thread(target=self._report, daemon=True).start()

    def watch(self, trees: Collection[str], folders: Collection[str]) -> None:
        """Watch these and no others: ``trees`` with all that is under them."""
        wanted = {(tree, True) for tree in trees if not _is_under(tree, set(trees) - {tree})}
        wanted |= {(folder, False) for folder in folders if not _is_under(folder, trees)}
        wanted = {(path, is_tree) for path, is_tree in wanted if os.path.isdir(path)}
        for key in self._watches.keys() - wanted:
            if watch := self._watches.pop(key):
                with suppress(KeyError):
                    self._observer.unschedule(watch)
        for key in wanted - self._watches.keys():
            self._watches[key] = self._schedule(*key)

    def look_again(self) -> None:
        self._changed.set()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if any(self._matters(os.fsdecode(p)) for p in (event.src_path, event.dest_path) if p):
            self._changed.set()

    def _schedule(self, path: str, is_tree: bool) -> ObservedWatch | None:
        try:
            return self._observer.schedule(self, path, recursive=is_tree, event_filter=_EVENTS)
        except OSError as error:
            self._poll(path, error)
            return None

    def _poll(self, what: str, error: BaseException) -> None:
        cause = f"{what} cannot be watched ({getattr(error, 'strerror', None) or error})"
        remedy = f"it is searched every {_BUSY_SECONDS:g} s instead"
        self.problem = self.problem or Problem(cause, remedy, "note")

    def _matters(self, path: str) -> bool:
        *folders, name = path.removeprefix(self._root).split(os.sep)
        if SKIPPED_FOLDERS.intersection(folders) or _is_under(path, self._own_folders):
            return False
        is_wanted = name == FILE_NAME or name.endswith(".o") or path in self.sources
        return is_wanted or not name.endswith(SKIPPED_SUFFIXES)

    def _report(self) -> None:
        while True:
            if self._changed.wait(_BUSY_SECONDS) or self.problem:
                deadline = time.monotonic() + _BUSY_SECONDS
                while self._changed.is_set() and time.monotonic() < deadline:
                    self._changed.clear()
                    time.sleep(QUIET_SECONDS / 2)
                    self._changed.wait(QUIET_SECONDS / 2)
                self._on_change()


class _Failures(logging.Handler):
    """When the system's watches run out inside a watched tree, watchdog says so only in its log."""

    def __init__(self, on_failure: Callable[[str, BaseException], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_failure = on_failure

    def emit(self, record: logging.LogRecord) -> None:
        for value in (*(record.args or ()), *(record.exc_info or ())):
            if isinstance(value, OSError):
                self._on_failure("a new folder", value)


def _is_under(path: str, folders: Collection[str]) -> bool:
    return (path + os.sep).startswith(tuple(folder.rstrip(os.sep) + os.sep for folder in folders))
