"""Commands that change what is shown. Each offers its options if it is given no argument."""

import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from pygls.uris import to_fs_path

from hotlens.lsp.editor import Option
from hotlens.lsp.session import Session
from hotlens.model.listings import Syntax
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.render.lines.filters import time_range
from hotlens.render.lines.status import origin_of
from hotlens.workspace.explain import being_written
from hotlens.workspace.live.choices import CLEARED, Clearable, Cost
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.selection import at_or_under, named_by
from hotlens.workspace.tables import check_metric

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_TIME_SLICES = (2, 4)


async def toggle(session: Session, is_on: bool | None = None) -> bool:
    is_on = not session.active().choices.is_on if is_on is None else is_on
    await _choose_everywhere(session, is_on=is_on)
    return is_on


async def refresh(session: Session) -> None:
    for watched in list(session.folders.values()):
        await watched.refresh()


async def clear(session: Session, what: Clearable = "all") -> None:
    if what in ("cost", "all"):
        await _choose_everywhere(session, **CLEARED["cost"])
    await session.active().choose(**CLEARED[what])


async def open_recording(session: Session, path: str | None = None) -> None:
    """Add a recording, or a folder of recordings or binaries, and show what it holds."""
    if path is None:
        if not session.editor.is_extended:
            raise HotlensError("hotlens.openRecording needs a path")
        path = str(await session.editor.request("hotlens/choosePath", {}))
    watched = session.active()
    path = _path(watched, path)
    if not os.path.exists(path):
        raise HotlensError(f"{path}: no such file or folder")
    await watched.choose(opened=tuple(dict.fromkeys([*watched.choices.opened, path])))
    await watched.choose(chosen=_with(watched, path))


async def close_recording(session: Session, path: str | None = None) -> None:
    watched = session.active()
    if not watched.choices.opened:
        raise HotlensError("no recording has been opened from outside the workspace")
    options = [Option(each, each) for each in watched.choices.opened]
    path = _path(watched, path or await session.editor.pick("Close which?", options))
    opened, chosen = (
        tuple(each for each in paths if not Path(each).is_relative_to(path))
        for paths in (watched.choices.opened, watched.choices.chosen)
    )
    await watched.choose(opened=opened, chosen=chosen)


async def choose_recording(session: Session, path: str | None = None) -> None:
    """An empty path goes back to the newest of each kind."""
    if path is None:
        options = [Option("", "The newest of each kind"), *_recording_options(session.active())]
        path = await session.editor.pick("Show which recording?", options)
    if not path:
        await session.active().choose(chosen=())
        return
    watched, path = await _holder(session, path)
    await watched.choose(chosen=_with(watched, path))


async def set_baseline(session: Session, *paths: str) -> None:
    """Several paths, or a folder, are repeated runs."""
    if not paths:
        watched = session.active()
        options = _recording_options(watched)
        folders = [os.path.dirname(option.value) for option in options]
        options += [
            Option(folder, relative_to(watched.root, folder) + "/", "as repeated runs")
            for folder in dict.fromkeys(folders)
            if folders.count(folder) > 1 and folder != watched.root
        ]
        paths = (await session.editor.pick("Compare with which recording?", options),)
    found = [await _holder(session, path) for path in paths]
    watched = found[0][0]
    if growing := [r.path for r in being_written(watched.snapshot) if (watched, r.path) in found]:
        raise HotlensError(f"{relative_to(watched.root, growing[0])} is still being recorded")
    dates = {status.recording.path: status.recording.date for status in watched.snapshot.statuses}
    baseline = {path: dates.get(path, 0.0) for _, path in found}
    chosen = tuple(path for path in watched.choices.chosen if path not in baseline)
    await watched.choose(baseline=tuple(baseline.items()), chosen=chosen)


async def clear_baseline(session: Session, path: str | None = None) -> None:
    await ((path and session.folder_of(path)) or session.active()).choose(baseline=())


async def set_comparison(
    session: Session,
    mode: Literal["absolute", "share"] | None = None,
    before: float = 1.0,
    after: float = 1.0,
) -> None:
    """``before`` and ``after`` are the runs' numbers of iterations."""
    if mode is None:
        options = [Option("absolute", "Absolute cost"), Option("share", "Share of each run")]
        options += [Option("ask", "Cost per iteration…")] if session.editor.is_extended else []
        picked = await session.editor.pick("Compare by", options)
        mode = "share" if picked == "share" else "absolute"
        if picked == "ask":
            before, after = await _two_numbers(session, "Iterations before and after", "1000 1200")
    if min(before, after) <= 0:
        raise HotlensError("a number of iterations must be above 0")
    await session.active().choose(compare=mode, iterations=(before, after))


async def set_metric(session: Session, name: str | None = None) -> None:
    """A name, a unit, or ``name (unit)``; empty for each recording's first."""
    watched = session.active()
    if name is None:
        metrics = dict.fromkeys(
            m for shown in watched.snapshot.shown for m in shown.summary.metrics
        )
        options = [Option("", "Default"), *(Option(str(m), m.name, m.unit) for m in metrics)]
        name = await session.editor.pick("Show which metric?", options)
    check_metric(watched.snapshot, name or None)
    await watched.choose(metric=name or None)


async def set_cost(session: Session, cost: Cost | None = None) -> None:
    options: list[Option[Cost]] = [
        Option("self", "Self", "what the line itself costs"),
        Option("total", "Total", "with everything that it calls"),
    ]
    await _choose_everywhere(session, cost=cost or await session.editor.pick("Rank by", options))


async def set_syntax(session: Session, syntax: Syntax | None = None) -> None:
    options: list[Option[Syntax]] = [Option("intel", "Intel"), Option("att", "AT&T")]
    syntax = syntax or await session.editor.pick("Syntax of new listings", options)
    await _choose_everywhere(session, syntax=syntax)


async def set_filter(session: Session) -> None:
    options: list[Option[Callable[[Session], Awaitable[None]]]] = [
        Option(set_thread, "Thread…"),
        Option(set_time_range, "Time range…"),
        Option(set_kernel, "Kernel…"),
    ]
    await (await session.editor.pick("Filter by", options))(session)


async def set_thread(session: Session, thread: int | Literal["all"] | None = None) -> None:
    watched = session.active()
    if thread is None:
        summaries = [shown.summary for shown in watched.snapshot.shown]
        names = {t: each.run.threads.get(t, "") for each in summaries for t in each.threads}
        options: list[Option[int | Literal["all"]]] = [Option("all", "All threads")]
        options += [Option(id, str(id), name) for id, name in names.items()]
        thread = await session.editor.pick("Count which thread?", options)
    await watched.choose(thread=None if thread == "all" else thread)


async def set_time_range(session: Session, *seconds: float | None) -> None:
    """A start and an end, either of which may be null."""
    watched = session.active()
    if not seconds:
        length = max((shown.summary.seconds or 0 for shown in watched.snapshot.shown), default=0)
        options: list[Option[tuple[float | None, ...]]] = [Option((None, None), "The whole run")]
        options += [Option((), "Other…")] if length and session.editor.is_extended else []
        for parts in _TIME_SLICES if length else ():
            cuts = [float(f"{length * part / parts:.3g}") for part in range(parts)]
            for start, end in zip(cuts, [*cuts[1:], None], strict=True):
                options.append(Option((start, end), time_range(start, end)))
        seconds = await session.editor.pick("Count which part of the run?", options)
        seconds = seconds or await _two_numbers(
            session, "From and to, in seconds", f"0 {length:.3g}"
        )
    first, last = (*seconds, None)[:2]
    if first is not None and last is not None and first >= last:
        raise HotlensError("a time range must end after it starts")
    await watched.choose(start=first, end=last)


async def set_kernel(session: Session, pattern: str | None = None) -> None:
    """The name of a kernel, primitive or layer, or a glob pattern; empty for all."""
    watched = session.active()
    if pattern is None:
        functions = (f for shown in watched.snapshot.shown for f in shown.summary.functions)
        kernels = [function for function in functions if function.kind in ("jit", "gpu")]
        names = {kernel.name: "kernel" for kernel in kernels}
        for key in ("layer", "primitive"):
            names |= {kernel.labels[key]: key for kernel in kernels if key in kernel.labels}
        options = [Option("", "Everything"), *(Option(n, n, key) for n, key in names.items())]
        pattern = await session.editor.pick("Count which kernel?", options)
    await watched.choose(kernel=pattern or None)


async def _choose_everywhere(session: Session, **changes: object) -> None:
    for watched in list(session.folders.values()):
        await watched.choose(**changes)


def _recordings(watched: WatchedFolder) -> list[Recording]:
    return [status.recording for status in watched.snapshot.statuses]


def _recording_options(watched: WatchedFolder) -> list[Option[str]]:
    recordings = [recording for recording in _recordings(watched) if recording.kind != "companion"]
    if not recordings:
        raise HotlensError("no recording was found; make one with `hotlens record -- COMMAND`")
    return [Option(r.path, relative_to(watched.root, r.path), origin_of(r)) for r in recordings]


def _path(watched: WatchedFolder, spelt: str) -> str:
    """Resolve a URI, an absolute path or one from the folder."""
    path = to_fs_path(spelt) if spelt.startswith("file:") else os.path.expanduser(spelt)
    joined = os.path.normpath(os.path.join(watched.root, path or ""))
    return joined if at_or_under(_recordings(watched), [joined]) else os.path.realpath(joined)


async def _holder(session: Session, spelt: str) -> tuple[WatchedFolder, str]:
    """Find the folder that knows a recording, and the recording's path."""
    for must_look in (False, True):
        for watched in (session.active(), *session.folders.values()):
            if must_look:
                await watched.refresh()
            if at_or_under(_recordings(watched), [path := _path(watched, spelt)]):
                return watched, path
    raise HotlensError(f"no recording is known at {spelt}; open it first if it lies elsewhere")


def _with(watched: WatchedFolder, path: str) -> tuple[str, ...]:
    """Return the chosen paths with a new one in place of those of its kinds."""

    def kinds(path: str) -> set[str]:
        return {recording.kind for recording in named_by(_recordings(watched), [path])}

    others = [
        each for each in watched.choices.chosen if kinds(each) and not kinds(each) & kinds(path)
    ]
    return (*others, path)


async def _two_numbers(session: Session, prompt: str, example: str) -> tuple[float, float]:
    text = await session.editor.input(prompt, example)
    if not (found := re.fullmatch(rf"\s*{_NUMBER}(?:\s+|\s*-\s*){_NUMBER}\s*", text)):
        raise HotlensError(f"expected two numbers, such as {example}")
    return float(found[1]), float(found[2])
