"""The flame graph on show against the baseline's."""

from msgspec.structs import replace

from hotlens.analysis.lines.flame_changes import compare_flames
from hotlens.model.alike import counterpart
from hotlens.model.answers import ShownRecording, Snapshot
from hotlens.model.flames import FlameChanges, FlameGraph
from hotlens.model.questions import Flames
from hotlens.model.threads import matching_thread
from hotlens.workspace.live.worker import Worker


async def flame_changes(
    worker: Worker, snapshot: Snapshot, shown: ShownRecording, graph: FlameGraph
) -> FlameChanges | None:
    runs, filter = snapshot.baseline, snapshot.selection.filter
    is_compared = snapshot.comparison and snapshot.compared == shown.recording.path
    metrics = [found for run in runs if (found := counterpart(graph.metric, run.summary.metrics))]
    if not is_compared or len(metrics) < len(runs):
        return None
    graphs = []
    for run, metric in zip(runs, metrics, strict=True):
        own = (
            None
            if filter.thread is None
            else matching_thread(filter.thread, shown.summary, run.summary)
        )
        counted = filter if own is None else replace(filter, thread=own)
        graphs.append(await worker.answer(Flames(run.recording, counted, metric)))
    return compare_flames([*runs, shown], [*graphs, graph], snapshot.selection)
