"""The kernels of the recordings that are shown."""

from contextlib import suppress
from pathlib import Path

from hotlens.analysis.kernels import Kernels, Ranking, kernels_of, rank
from hotlens.formats.onednn.files import latest_log
from hotlens.formats.onednn.log import Log
from hotlens.model.answers import Filter, Snapshot
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.workspace.core import Workspace


def ranking(workspace: Workspace, snapshot: Snapshot) -> Ranking:
    filter = snapshot.selection.filter

    def kernels_in(recording: Recording) -> Kernels:
        found = workspace.ask(recording, filter, "kernels", Kernels, kernels_of)
        for kernel in found.kernels:
            kernel.recording = recording.path
        return found

    shown = [shown.recording for shown in snapshot.shown]
    profiles = {r: found for r in shown if r.kind == "cpu" and (found := kernels_in(r)).kernels}
    logged = [recording for recording in shown if recording.format == "onednn"]
    if len(profiles) > 1 or len(logged) > 1:
        names = ", ".join(workspace.relative(r.path) for r in (*profiles, *logged))
        raise HotlensError(f"different runs are not added up ({names}); pick one with --only")
    if not logged and not snapshot.selection.only:
        logged = _lone_log(workspace, shown)
    generated = dict.fromkeys([*logged, *(r for r in shown if r.kind in ("jit", "gpu", "code"))])
    return rank(
        next(iter(profiles.values()), Kernels([])),
        map(kernels_in, generated),
        latest_log(logged[0], []) if logged else Log(),
        filter.kernel,
    )


def _lone_log(workspace: Workspace, shown: list[Recording]) -> list[Recording]:
    """Find the log of a jitdump that is shown in its place, as after a run with no dumps."""
    jitdumps = {recording.path for recording in shown if recording.format == "jitdump"}
    for recording in workspace.recordings() if jitdumps else ():
        if recording.format == "onednn":
            with suppress(HotlensError):
                codes = workspace.placed(recording, Filter()).facts.codes
                if {Path(code.module).name for code in codes} & {Path(p).name for p in jitdumps}:
                    return [recording]
    return []
