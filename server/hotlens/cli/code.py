"""``hotlens code``."""

import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hotlens.cli._shared import Request, print_json, print_lines, warn, workspace_options
from hotlens.model.answers import Snapshot
from hotlens.model.listings import Listing
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.render.documents import code_document
from hotlens.render.listing import render_listing
from hotlens.workspace.edits import origin_follower
from hotlens.workspace.explain import explain

if TYPE_CHECKING:
    from hotlens.analysis.listing import Syntax


@click.command()
@click.argument("target", metavar="FILE:LINE | NAME | DUMP | TRACES")
@click.argument("dump", required=False, type=click.Path())
@click.option("--syntax", type=click.Choice(["intel", "att"]), default="intel", help="For x86.")
@click.option("--whole", is_flag=True, help="With FILE:LINE, list all of each function.")
@click.option("--addr2line", "--maxcnt", "--filter", multiple=True, hidden=True, expose_value=False)
@workspace_options
def code(request: Request, target: str, dump: str | None, syntax: "Syntax", whole: bool) -> None:
    """List instructions with the lines that generated them, and their cost.

    \b
      hotlens code src/kernel.cpp:42   a line's instructions, hottest copy first
      hotlens code edit_distance       a function or kernel
      hotlens code DUMP                a JIT dump, or a folder of them
      hotlens code TRACES DUMP         as OpenVINO's dump_jit_disassm, whose options are accepted
    """
    from hotlens.workspace.code import listings_named, listings_of

    workspace = request.workspace
    if dump or os.path.exists(request.path(target)):
        recordings = _recordings(request, target, dump)
        snapshot = workspace.snapshot(request.selection)
        listings = []
        for recording in recordings:
            shown = workspace.shown(recording, request.selection.filter)
            snapshot.shown.append(shown)
            for problem in shown.summary.problems:
                warn(f"{workspace.relative(recording.path)}: {problem}")
            listings += listings_of(
                workspace, snapshot, recording, request.path(dump or target), syntax
            )
        if not listings:
            raise HotlensError(f"{target}: it holds no machine code")
    elif place := re.fullmatch(r"(.*[^:]):(\d+)", target):
        snapshot = request.snapshot()
        listings = _at_line(
            request, snapshot, request.source(place[1]), int(place[2]), syntax, whole
        )
    else:
        snapshot = request.snapshot()
        listings = listings_named(workspace, snapshot, target, syntax)
        if not listings:
            raise HotlensError(f"no function or kernel is called {target}; see `hotlens functions`")
    follow = origin_follower(snapshot)
    if request.as_json:
        print_json(code_document(snapshot.root, listings, follow))
    else:
        texts = (
            render_listing(it, snapshot.root, functools.partial(follow, it)) for it in listings
        )
        print_lines(line for text in texts for line in (*text.coloured(), ""))


def _recordings(request: Request, target: str, dump: str | None) -> list[Recording]:
    from hotlens.formats.onednn import pair_recording

    if dump is None:
        return request.workspace.recordings_at(*request.name(target))
    paths = [Path(request.path(path)) for path in (target, dump)]
    for path in paths:
        if not path.is_file():
            raise HotlensError(f"{request.workspace.relative(str(path))}: no such file")
    return [pair_recording(*paths)]


def _at_line(
    request: Request, snapshot: Snapshot, file: str, line: int, syntax: "Syntax", whole: bool
) -> list[Listing]:
    from hotlens.workspace.code import listings_at

    listings = listings_at(request.workspace, snapshot, file, line, syntax)
    if not listings:
        explanation = explain(snapshot, file)
        causes = [] if explanation.reason == "shown" else explanation.problems
        where = f"{request.workspace.relative(file)}:{line}"
        raise HotlensError("\n".join([f"{where} has no recorded instructions", *map(str, causes)]))
    follow = origin_follower(snapshot)
    for listing in () if whole else listings:
        listing.gaps = []
        listing.is_excerpt = True
        listing.instructions = [
            instruction
            for instruction in listing.instructions
            for origins in [[o for o in instruction.frames if o.file == file]]
            if any((match := follow(listing, o)) and match.line == line for o in origins)
        ]
    return listings
