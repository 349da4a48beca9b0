"""The report's section on timed calls."""

from collections.abc import Iterable

from markupsafe import Markup

from hotlens.model.answers import Snapshot
from hotlens.render.common.templating import render
from hotlens.workspace.core import Workspace


def call_report(workspace: Workspace, snapshot: Snapshot) -> Iterable[Markup]:
    from hotlens.analysis.calls.findings import behaviours_of
    from hotlens.render.calls.clusters import clusters_plot

    for shown in (shown for shown in snapshot.shown if shown.recording.kind == "result"):
        placed = workspace.placed(shown.recording, snapshot.selection.filter)
        if behaviours := behaviours_of(placed):
            site = placed.facts.sites[0]
            file, line = next(iter(placed.places(site.lines)), ("", 0))
            yield render(
                "calls.html",
                function=site.function,
                file=file and workspace.relative(file),
                line=line,
                recording=workspace.relative(shown.recording.path),
                measure=behaviours.measure,
                plot=clusters_plot(behaviours),
            )
