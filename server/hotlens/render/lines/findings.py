"""The words for what is found on a line, and for cost that reaches none."""

from collections.abc import Iterable

from hotlens.model import findings
from hotlens.model.answers import Unplaced
from hotlens.render.calls import wording as calls
from hotlens.render.calls.comparisons import about_benchmark
from hotlens.render.common.amounts import waiting_label
from hotlens.render.common.notes import Note
from hotlens.render.gpu import resources
from hotlens.render.gpu import wording as gpu
from hotlens.render.tasks import wording as tasks


def worded(finding: findings.Finding) -> Iterable[Note]:
    match finding:
        case findings.RecordedRemark():
            return [Note(finding.sentence, finding.label, finding.severity)]
        case findings.Benchmarked():
            return [about_benchmark(finding)]
        case findings.CallDurations():
            return tasks.about_calls(finding)
        case findings.TasksOfLine():
            return tasks.about_tasks(finding.report, finding.tasks)
        case findings.WaitingOfLine():
            return [tasks.about_waiting(finding)]
        case findings.LossOfLine():
            return [tasks.about_loss(finding.split, finding.loss)]
        case findings.KernelWork():
            return gpu.about_kernel(finding)
        case findings.GpuCounters():
            return gpu.about_line(finding)
        case findings.KernelResources():
            return resources.about_resources(finding)
        case findings.GpuSpills():
            return resources.about_spills(finding)
        case findings.CallBehaviours():
            return [calls.about_behaviours(finding)]


def reason_of(unplaced: Unplaced) -> str:
    if unplaced.reason == "outside" and not unplaced.lack:
        return waiting_label(unplaced.waiting) if unplaced.waiting else "outside the workspace"
    return unplaced.lack or "its source is ambiguous or has changed"
