"""A workspace that stays open: its latest snapshot, kept current by a worker."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec import structs

from hotlens.index.discovery import Inventory
from hotlens.model.answers import Selection, Snapshot, Status
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.questions import Details, Question
from hotlens.model.recordings import Recording
from hotlens.workspace.core import Setup
from hotlens.workspace.explain import NOT_COMPARED
from hotlens.workspace.live.answering import NewOverview, Scan, Watch
from hotlens.workspace.live.carrying import misfits
from hotlens.workspace.live.choices import load_choices, save_choices
from hotlens.workspace.live.views import LineView
from hotlens.workspace.live.worker import StoppedByUserError, Worker, WorkerDiedError
from hotlens.workspace.selection import at_or_under, newest_first

_Scan = Literal["quick", "full"] | None
#: How long a hover waits for its details while the worker has other work.
_PATIENCE_SECONDS = 2.0


class WatchedFolder:
    """Must be made in a running event loop. Reading ``snapshot`` never waits."""

    def __init__(
        self,
        setup: Setup,
        on_update: "Callable[[WatchedFolder], None]",
        on_progress: Callable[[str | None, float | None], None],
    ) -> None:
        """``on_progress`` gets None when the work is done."""
        self.root = setup.root
        self.choices = load_choices(self.root)
        self.snapshot = self._answer = Snapshot(root=self.root)
        #: Set once the snapshot has something to show, or every file has been looked at.
        self.is_ready = asyncio.Event()
        #: False while files are unopened, so that what seems missing may not be.
        self.is_complete = False
        #: Sentences about choices that were given up; whoever tells the user takes them out.
        self.notices: list[str] = []
        #: The last snapshot with recordings on show, which the choices were made on.
        self._chosen_on = self.snapshot
        self._setup, self._on_update, self._on_progress = setup, on_update, on_progress
        self._is_stale, self._updating = asyncio.Event(), asyncio.Lock()
        self._recordings: list[Recording] = []
        self._builds = 0
        self._is_cancellable = self._was_cancelled = False
        self.worker = self._new_worker()
        self._task = asyncio.create_task(self._keep_current())

    def close(self) -> None:
        self._task.cancel()
        self.worker.close()

    def configure(self, setup: Setup) -> None:
        if setup != self._setup:
            self._setup = setup
            self._is_stale.set()

    async def choose(self, **changes: Any) -> None:
        """Change some choices, and return when the snapshot agrees with them."""
        old, self.choices = self.choices, structs.replace(self.choices, **changes)
        if changes.keys() & {"opened", "baseline"} or old.selection != self.choices.selection:
            await self._update(None)
        self._on_update(self)
        self._save()

    def cancel(self) -> None:
        """Stop the work in hand. It starts again on a refresh, a choice or a change of files."""
        if self._is_cancellable:
            self.worker.cancel()

    async def refresh(self) -> None:
        await self._update("full")

    async def add_details(self, lines: Sequence[LineView]) -> None:
        """Ask for callers, callees and instructions. While a recording is read, do without."""
        if not self.worker.is_reading:
            with suppress(TimeoutError, HotlensError):
                patience = _PATIENCE_SECONDS if self._updating.locked() else None
                await asyncio.wait_for(self.fetch_details(lines), patience)

    async def fetch_details(self, lines: Sequence[LineView]) -> None:
        async with self._updating:  # The worker then has the recordings of the snapshot.
            for shown in self.snapshot.shown:
                rows = [
                    (v, n) for v in lines for n in v.numbers if n.shown.recording is shown.recording
                ]
                if not rows:
                    continue
                wanted = tuple(line for _, numbers in rows for line in numbers.recorded_lines)
                filter = self.snapshot.selection.filter
                found = await self.worker.answer(
                    Details(shown.recording, filter, rows[0][1].file, wanted)
                )
                for view, numbers in rows:
                    for line in [line for line in numbers.recorded_lines if line in found][:1]:
                        view.details[shown.recording.path] = found[line]

    async def _keep_current(self) -> None:
        self._on_progress("Looking for recordings", None)
        await self._update("quick")
        if self._was_cancelled:
            await self._is_stale.wait()
        while True:
            self._is_stale.clear()
            await self.refresh()
            await self._is_stale.wait()

    async def _update(self, scan: _Scan) -> None:
        async with self._updating:
            snapshot, before = self.snapshot, (self.is_complete, self._builds)
            self._was_cancelled = False
            try:
                try:
                    await self._read(scan)
                except WorkerDiedError:
                    await self._read("full")
            except HotlensError as error:
                if isinstance(error, StoppedByUserError):
                    self._was_cancelled = True
                    self._is_stale.clear()
                await self._give_up(error)
            finally:
                self._on_progress(None, None)
        if self.snapshot.shown or self.is_complete:
            self.is_ready.set()
        if self.snapshot is not snapshot or (self.is_complete, self._builds) != before:
            self._on_update(self)

    async def _read(self, scan: _Scan) -> None:
        if self.worker.setup != self._whole_setup() or self.worker.is_closed:
            self.worker.close()
            self.worker, scan = self._new_worker(), scan or "full"
        is_complete, self._is_cancellable = self.is_complete, True
        try:
            if scan:
                listed = await self._list_while_starting() if scan == "quick" else None
                self._recordings, is_complete, self._builds = await self.worker.answer(Scan(listed))
                self._follow_baseline()
                self._unpin_deleted()
            changed = await self._overview()
            while self._carry_choices(changed or self._answer, is_complete):
                changed = await self._overview() or changed
        finally:
            self._is_cancellable = False
        self._answer, self.is_complete = changed or self._answer, is_complete
        lost = self._overwritten_baseline()
        if changed or self.snapshot.problems != self._answer.problems + lost:
            self.snapshot = structs.replace(self._answer, problems=self._answer.problems + lost)

    async def _overview(self) -> Snapshot | None:
        return await self.worker.answer(NewOverview(await self._selection()))

    def _carry_choices(self, snapshot: Snapshot, is_complete: bool) -> bool:
        """Fit the choices to newly shown recordings, and return whether any had to change."""
        is_new = snapshot.recordings != self._chosen_on.recordings
        if not snapshot.shown or (is_new and not is_complete):
            return False
        is_current = snapshot.selection.filter == self.choices.selection.filter
        found = [*misfits(self.choices, self._chosen_on, snapshot)] if is_new and is_current else []
        # A thread that has been carried over is now known by its new id.
        self._chosen_on = Snapshot(root=self.root) if found else snapshot
        for changes, dropped in found:
            self.choices = structs.replace(self.choices, **changes)
            if dropped:
                name = relative_to(self.root, snapshot.shown[0].recording.path)
                self.notices.append(f"{dropped} is cleared, since {name} has nothing that matches")
            with suppress(HotlensError):
                self._save()
        return bool(found)

    async def _list_while_starting(self) -> Inventory:
        """The worker's imports take about as long as listing 100,000 files."""
        self.worker.start()
        return await asyncio.to_thread(self.worker.setup.list_files, is_quick=True)

    async def _give_up(self, error: HotlensError) -> None:
        """Show no numbers rather than old ones, but keep the list to choose from, and watch."""
        self.snapshot = Snapshot(
            root=self.root,
            statuses=[Status(recording, "unread") for recording in self._recordings],
            problems=[Problem(str(error), "choose another recording, or refresh to try again")],
        )
        self.is_complete = True
        self.worker.close()
        self.worker = self._new_worker()
        # The scan itself may be what was cancelled.
        question: Question[Any] = Watch() if self._was_cancelled else Scan()
        await asyncio.gather(self.worker.answer(question), return_exceptions=True)

    def _follow_baseline(self) -> None:
        """Stay with a baseline that a recorder has moved aside, as to ``perf.data.old``."""

        def place(path: str, date: float) -> str:
            same = [recording.path for recording in self._recordings if recording.date == date]
            is_renamed = len(same) == 1 and os.path.dirname(same[0]) == os.path.dirname(path)
            return same[0] if is_renamed else path

        baseline = tuple((place(path, date), date) for path, date in self.choices.baseline)
        self.choices = structs.replace(self.choices, baseline=baseline)

    def _unpin_deleted(self) -> None:
        """Nothing would show such a pin, until another recording took its name."""
        if gone := [path for path in self.choices.chosen if not os.path.lexists(path)]:
            chosen = tuple(path for path in self.choices.chosen if path not in gone)
            self.choices = structs.replace(self.choices, chosen=chosen)
            self.notices.append(f"{relative_to(self.root, gone[0])} is gone, and no longer pinned")
            with suppress(HotlensError):
                self._save()

    async def _selection(self) -> Selection:
        """Keep a baseline on show until something newer is recorded, rather than an older one."""
        selection = self.choices.selection
        if self._overwritten_baseline():  # Another run now has its name.
            return structs.replace(selection, baseline=())
        if not (pinned := at_or_under(self._recordings, selection.baseline)):
            return selection
        ordered = await asyncio.to_thread(newest_first, self._recordings)
        taken = {recording.kind for recording in at_or_under(self._recordings, selection.chosen)}
        newest = {r.kind: r for r in reversed(ordered) if not r.is_fallback}
        kept = [r.path for kind, r in newest.items() if r in pinned and kind not in taken]
        return structs.replace(selection, chosen=(*selection.chosen, *kept))

    def _overwritten_baseline(self) -> list[Problem]:
        dates = {recording.path: recording.date for recording in self._recordings}
        return [
            Problem(
                f"the baseline {relative_to(self.root, path)} has been overwritten",
                "pin it again, and record to another file",
                title=NOT_COMPARED,
            )
            for path, date in self.choices.baseline
            if date and dates.get(path, date) != date
        ]

    def _save(self) -> None:
        try:
            save_choices(self.root, self.choices)
        except (OSError, UnicodeError, HotlensError) as error:
            raise HotlensError(f"this choice will not survive a restart: {error}") from None

    def _whole_setup(self) -> Setup:
        return self._setup._replace(others=(*self._setup.others, *self.choices.opened))

    def _new_worker(self) -> Worker:
        return Worker(self._whole_setup(), self._report_progress, self._is_stale.set)

    def _report_progress(self, message: str | None, fraction: float | None) -> None:
        """One bar lasts through all the questions of an update."""
        if message is not None or not self._is_cancellable:
            self._on_progress(message, fraction)
