"""``hotlens export``."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast

import click
from msgspec.structs import replace

from hotlens.cli._console import print_json
from hotlens.cli._request import metric_option, workspace_options
from hotlens.commands.output import unlinked
from hotlens.commands.request import Request
from hotlens.formats import folded, format_of, pprof
from hotlens.formats._input import read_head
from hotlens.index.exports import note_export
from hotlens.model.answers import ShownRecording, Snapshot
from hotlens.model.origins import Origin
from hotlens.model.problems import HotlensError
from hotlens.model.questions import ExportProfile
from hotlens.workspace.lineage import Lineage, filtered, losses
from hotlens.workspace.tables import chosen_trace, columns_named

_TRACE_FORMATS = ("csv", "dot", "counters", "paje", "chrome")
_ENDINGS = {
    ".folded": "folded",
    ".txt": "folded",
    ".dot": "dot",
    ".paje": "paje",
    ".json": "chrome",
    ".afdo": "afdo",
    ".afdo.txt": "afdo",
    ".llvmprof": "afdo",
}
#: What people expect under some names that no export fits by itself.
_FOREIGN = {
    r"\.(afdo|llvmprof|folded|txt|json|dot|paje|csv)\.(gz|xz|zst|bz2)": "a compressed text",
    r"\.(profdata|profraw)": "LLVM's profile data",
    r"\.(gcov|gcda)": "GCC's profile data",
    r"\.fdata": "BOLT's profile",
    r"\.(csv|tsv)": "a table",
    r"\.(svg|html?|png|pdf)": "a picture or a page",
    r"\.hotlens": "`hotlens pack`",
    r"\.(cpuprofile|speedscope|collapsed|omptrace|ncu-rep)": "another profiler",
    r"(^|\.)callgrind(\.out.*)?": "callgrind",
    r"(^|\.)perf\.data": "perf",
}


@click.command()
@click.argument("recording", required=False, type=click.Path())
@click.option(
    "--format",
    type=click.Choice(["pprof", "folded", "afdo", *_TRACE_FORMATS]),
    help="The format [default: by the file's ending, else pprof].",
)
@click.option("--output", "-o", required=True, metavar="FILE", help="The file to write; - prints.")
@metric_option
@workspace_options
def export(
    request: Request, recording: str | None, format: str | None, output: str, metric: str | None
) -> None:
    """Write a profile for pprof or speedscope, with its lines and JIT frames resolved.

    As NAME.afdo, it is a sample profile for clang's -fprofile-sample-use. That and folded stacks
    hold one metric: the samples of the first event, unless --metric names another.

    A task trace can also be written as katracereader's three CSV files (--output names their
    folder), as a DOT graph, a table of counters, Paje for ViTE, or Chrome's JSON for Perfetto.
    """
    if output == "-" and request.as_json:
        raise click.UsageError("--json needs --output to name a file")
    if recording:
        request.select(recording)
    format = _format_for(output, format)
    if format in _TRACE_FORMATS:
        _export_trace(request, format, output)
        return
    shown = _chosen(request, request.snapshot(metric=metric), metric)
    metrics = [shown.summary.metrics[column] for column in columns_named(shown, metric)]
    if format != "pprof":
        metrics = [next((m for m in metrics if m.counts_samples), metrics[0])]
    facts = request.workspace.answer(
        ExportProfile(shown.recording, request.selection.filter, tuple(metrics))
    )
    more = {}
    if format == "afdo":
        from hotlens.commands.sample_profile import sample_profile
        from hotlens.formats.afdo.building import write_text

        records, has_branches = sample_profile(request, shown.recording, facts)
        more = {"functions": len(records), "branch_records": has_branches}
        with _opened(request, output, shown) as out:
            write_text(records, out)
        _read_now(request, output)
    else:
        with _opened(request, output, shown) as out:
            (folded if format == "folded" else pprof).write(facts, out)
    if request.as_json:
        rows = [{"metric": m.name, "unit": m.unit} for m in metrics]
        source = request.workspace.relative(shown.recording.path)
        print_json({"recording": source, "format": format, "path": output, "metrics": rows} | more)


def _read_now(request: Request, output: str) -> None:
    """Snapshot the sources of a profile in the workspace, so that its counts follow later edits."""
    workspace, path = request.workspace, Path(output).resolve()
    if output != "-" and path.is_file() and path.is_relative_to(workspace.root):
        workspace.add([str(path)])
        with suppress(HotlensError):
            workspace.entry(workspace.recordings_at(path)[0])


def _format_for(output: str, asked: str | None) -> str:
    """pprof is the default, but never under a name that promises something else."""
    name = os.path.basename(output).lower()
    ending = max((each for each in _ENDINGS if name.endswith(each)), key=len, default="")
    format = asked or _ENDINGS.get(ending, "pprof")
    owners = (owner for pattern, owner in _FOREIGN.items() if re.search(f"(?:{pattern})$", name))
    if format == "pprof" and (owner := _ENDINGS.get(ending) or next(owners, "")):
        is_taken = os.path.isfile(output) and format_of(read_head(Path(output)))
        raise HotlensError(
            f"{output} is {'a recording, with ' if is_taken else ''}a name for {owner}, and not "
            "for pprof; end it in .pb.gz for pprof or in .afdo for clang, or give a --format"
        )
    return format


def _export_trace(request: Request, format: str, output: str) -> None:
    from hotlens.render.tasks.export import exported_files

    shown = chosen_trace(request.snapshot())
    files = exported_files(request.workspace, shown.recording, request.selection.filter, format)
    if output == "-":
        files = {"": next(iter(files.values()))}
    paths = [unlinked(os.path.join(output, name)) if name else output for name in files]
    if len(files) > 1:
        os.makedirs(output, exist_ok=True)
    for path, lines in zip(paths, files.values(), strict=True):
        with _opened(request, path, shown) as out:
            pending = iter(lines)
            while block := "".join(islice(pending, 4096)):
                out.write(block.encode())
    if request.as_json:
        source = request.workspace.relative(shown.recording.path)
        print_json({"recording": source, "format": format, "path": output, "files": paths})


@contextmanager
def _opened(request: Request, path: str, shown: ShownRecording) -> Iterator[BinaryIO]:
    """Note what an export holds before it appears, so that it is never taken for a new run."""
    with ExitStack() as stack:
        out = sys.stdout.buffer
        if path != "-":
            out = stack.enter_context(request.output(path, private_as=[shown.recording]))
        is_stream = path == "-" or not os.path.isfile(out.name)
        draft = cast(BinaryIO, stack.enter_context(NamedTemporaryFile())) if is_stream else out
        yield draft
        draft.flush()
        try:
            note_export(draft.name, _origin(request, shown))
        except OSError as error:
            request.warn(
                f"the store cannot be written ({error}), so the export will pass for a new "
                "recording; keep it outside the workspace"
            )
        if is_stream:
            draft.seek(0)
            shutil.copyfileobj(draft, out)


def _origin(request: Request, shown: ShownRecording) -> Origin:
    origin = Lineage([shown.recording]).origin(shown.recording)
    origin = filtered(origin, request.selection.filter, shown.summary.filter_notes)
    # No other format holds all that a recording does.
    parts = tuple(replace(part, is_exact=False) for part in origin.parts)
    return replace(
        origin, parts=parts, is_cut=origin.is_cut or bool(losses(shown.summary.problems))
    )


def _chosen(request: Request, snapshot: Snapshot, metric: str | None) -> ShownRecording:
    """Take the most important kind of recording; two of that kind are never added up unasked."""
    fitting = [shown for shown in snapshot.shown if columns_named(shown, metric)]
    if not fitting:
        raise HotlensError("there is no profile to export")
    rivals = [s.recording.path for s in fitting if s.recording.kind == fitting[0].recording.kind]
    if len(rivals) > 1:
        names = ", ".join(map(request.workspace.relative, rivals))
        raise HotlensError(f"name one recording, or add them up with `hotlens merge`: {names}")
    return fitting[0]
