"""The report's section on GPU kernels."""

from collections.abc import Iterator

from markupsafe import Markup

from hotlens.model.answers import Snapshot
from hotlens.render.common.templating import render
from hotlens.render.gpu import wording as words
from hotlens.render.gpu.kernels import HEADINGS, cells, sentences
from hotlens.workspace.core import Workspace
from hotlens.workspace.kernels import kernels_in

_MOST_KERNELS = 30


def gpu_report(workspace: Workspace, snapshot: Snapshot) -> Iterator[Markup]:
    for recording in (shown.recording for shown in snapshot.shown):
        if recording.kind != "gpu":
            continue
        if summary := kernels_in(workspace, recording, snapshot.selection.filter).gpu:
            rows = [
                {
                    "cells": cells(kernel, summary),
                    "file": kernel.file and workspace.relative(kernel.file),
                    "line": kernel.line,
                }
                for kernel in summary.kernels[:_MOST_KERNELS]
            ]
            yield render(
                "gpu.html",
                recording=workspace.relative(recording.path),
                amounts=words.amounts(summary.work, summary),
                headings=HEADINGS,
                rows=rows,
                n_more=len(summary.kernels) - len(rows),
                opcodes=summary.work.top_opcodes,
                sentences=list(sentences(summary, _MOST_KERNELS)),
            )
