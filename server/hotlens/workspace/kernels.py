"""The kernels of the recordings that are shown."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from hotlens.analysis.jit.kernels import Kernels, Ranking, kernels_of, rank
from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from hotlens.formats.onednn.files import latest_log
from hotlens.formats.onednn.log import Log
from hotlens.model.answers import Filter, Snapshot
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.workspace.core import Workspace


def ranking(workspace: Workspace, snapshot: Snapshot) -> Ranking:
    filter = snapshot.selection.filter
    shown = [shown.recording for shown in snapshot.shown]
    sampled = {r: kernels_in(workspace, r, filter) for r in shown if r.kind == "cpu"}
    profiles = {recording: found for recording, found in sampled.items() if found.kernels}
    measured = [recording for recording in shown if recording.kind == "gpu"]
    logged = [recording for recording in shown if recording.format == "onednn"]
    if len(profiles) > 1 or len(logged) > 1 or len(measured) > 1:
        names = ", ".join(workspace.relative(r.path) for r in (*profiles, *logged, *measured))
        raise HotlensError(f"different runs are not added up ({names}); pick one with --only")
    if not logged and not snapshot.selection.only:
        logged = _lone_log(workspace, shown)
    generated = dict.fromkeys([*logged, *(r for r in shown if r.kind in ("jit", "gpu", "code"))])
    return rank(
        next(iter(profiles.values()), Kernels([])),
        [kernels_in(workspace, recording, filter) for recording in generated],
        latest_log(logged[0], []) if logged else Log(),
        filter.kernel,
    )


def kernels_in(workspace: Workspace, recording: Recording, filter: Filter) -> Kernels:
    nvdisasm = find_nvdisasm(workspace.root) if recording.kind in ("gpu", "code") else []
    found = workspace.ask(
        recording, filter, ("kernels", nvdisasm), Kernels, partial(kernels_of, nvdisasm=nvdisasm)
    )
    for kernel in found.kernels:
        kernel.recording = recording.path
    if found.gpu:
        found.gpu.recording = recording.path
    return found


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
