"""The kernels of the recordings that are shown."""

from contextlib import suppress
from pathlib import Path

from hotlens.analysis.jit.kernels import kernels_of, rank
from hotlens.binary.cuda.nvdisasm import find_nvdisasm, with_sass
from hotlens.model.answers import Filter, ShownRecording
from hotlens.model.kernels import Kernels, Ranking
from hotlens.model.primitives import PrimitiveLog
from hotlens.model.problems import HotlensError
from hotlens.model.questions import DescribeKernels, Overview, RankKernels
from hotlens.workspace.core import Workspace
from hotlens.workspace.snapshots import show


def rank_kernels(workspace: Workspace, question: RankKernels) -> Ranking:
    filter, shown = question.selection.filter, workspace.answer(Overview(question.selection)).shown
    measured = [each for each in shown if "gpu run" in each.summary.holds]
    logged = [each for each in shown if "log" in each.summary.holds]
    holders = [each for each in shown if "kernels" in each.summary.holds and each not in measured]
    generated = [each for each in holders if any(m.role == "size" for m in each.summary.metrics)]
    profiles = [each for each in holders if each not in generated]
    if len(profiles) > 1 or len(logged) > 1 or len(measured) > 1:
        names = (
            workspace.relative(each.recording.path) for each in (*profiles, *logged, *measured)
        )
        raise HotlensError(
            f"different runs are not added up ({', '.join(names)}); pick one with --only"
        )
    if not logged and not question.selection.only:
        logged = _lone_log(workspace, generated)
    others = {each.recording: each for each in (*logged, *measured, *generated)}.values()
    described = [kernels_in(workspace, each, filter) for each in others]
    profile = kernels_in(workspace, profiles[0], filter) if profiles else Kernels([])
    return rank(profile, described, next((k.log for k in described if k.log), PrimitiveLog()))


def kernels_in(workspace: Workspace, shown: ShownRecording, filter: Filter) -> Kernels:
    has_sass = any(function.kind == "gpu" for function in shown.summary.functions)
    programs = find_nvdisasm(workspace.root) if has_sass or "gpu run" in shown.summary.holds else []
    return workspace.answer(DescribeKernels(shown.recording, filter, tuple(programs)))


def describe_kernels(workspace: Workspace, question: DescribeKernels) -> Kernels:
    selected = workspace.select(question.recording, question.filter)
    codes, note = with_sass(selected.facts.codes, question.disassemblers)
    found = kernels_of(selected, codes)
    found.note = note
    for part in filter(None, [*found.kernels, found.gpu]):
        part.recording = question.recording.path
    return found


def _lone_log(workspace: Workspace, generated: list[ShownRecording]) -> list[ShownRecording]:
    """Find the log of a jitdump that is shown in its place, as after a run with no dumps."""
    fallbacks = [each.recording for each in generated if each.recording.is_fallback]
    names, formats = {Path(r.path).name for r in fallbacks}, {r.format for r in fallbacks}
    for recording in workspace.recordings() if fallbacks else ():
        if recording.kind == "jit" and recording.format not in formats:
            with suppress(HotlensError):
                shown = show(workspace, recording, Filter())
                modules = {Path(function.module).name for function in shown.summary.functions}
                if "log" in shown.summary.holds and modules & names:
                    return [shown]
    return []
