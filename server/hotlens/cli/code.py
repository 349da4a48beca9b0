"""``hotlens code``."""

import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hotlens.analysis.code.flow import basic_blocks
from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import FILE, Request, workspace_options
from hotlens.model.answers import Snapshot
from hotlens.model.listings import Listing
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Recording
from hotlens.render.code.blocks import add_blocks, blocks_text, flow_graph
from hotlens.render.code.listing import render_listing
from hotlens.render.common.graphviz import svg_of
from hotlens.render.lines.documents import code_document
from hotlens.workspace.edits import origin_follower
from hotlens.workspace.explain import explain

if TYPE_CHECKING:
    from hotlens.model.listings import Syntax

#: Graphviz needs minutes for more.
_MOST_DRAWN_BLOCKS = 1500


@click.command()
@click.argument("target", metavar="FILE:LINE | NAME | DUMP | TRACES")
@click.argument("dump", required=False, type=click.Path())
@click.option("--syntax", type=click.Choice(["intel", "att"]), default="intel", help="For x86.")
@click.option("--whole", is_flag=True, help="With FILE:LINE, list all of each function.")
@click.option("--dot", type=FILE, help="Write the control-flow graph as DOT.")
@click.option("--svg", type=FILE, help="Draw the control-flow graph as SVG.")
@click.option("--addr2line", "--maxcnt", "--filter", multiple=True, hidden=True, expose_value=False)
@workspace_options
def code(
    request: Request,
    target: str,
    dump: str | None,
    syntax: "Syntax",
    whole: bool,
    dot: str | None,
    svg: str | None,
) -> None:
    """List instructions with the lines that generated them, and their cost.

    \b
      hotlens code src/kernel.cpp:42   a line's instructions, hottest copy first
      hotlens code edit_distance       a function or kernel, with its basic blocks
      hotlens code DUMP                a JIT dump, or a folder of them
      hotlens code TRACES DUMP         as OpenVINO's dump_jit_disassm, whose options are accepted
    """
    from hotlens.workspace.code import listings_named, listings_of

    workspace, is_named = request.workspace, False
    whole = whole or bool(dot or svg)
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
        snapshot, is_named = request.snapshot(), True
        listings = listings_named(workspace, snapshot, target, syntax)
        if not listings:
            raise HotlensError(f"no function or kernel is called {target}; see `hotlens functions`")
    follow = origin_follower(snapshot)
    if dot or svg:
        _write_graph(request, listings, flow_graph(listings, snapshot.root, follow), dot, svg)
    if request.as_json:
        print_json(add_blocks(code_document(snapshot.root, listings, follow), listings))
        return
    lines: list[str] = []
    for listing in listings:
        today = functools.partial(follow, listing)
        lines += [*render_listing(listing, snapshot.root, today).coloured(), ""]
        lines += blocks_text(listing, snapshot.root, today) if is_named else ()
    print_lines(lines)


def _write_graph(
    request: Request, listings: list[Listing], graph: str, dot: str | None, svg: str | None
) -> None:
    n_blocks = sum(len(basic_blocks(listing)) for listing in listings)
    if not n_blocks:
        raise HotlensError("the jumps of this code are not known, so it has no control-flow graph")
    if dot:
        with request.output(dot) as file:
            file.write(graph.encode())
    if svg and n_blocks > _MOST_DRAWN_BLOCKS:
        raise HotlensError(f"{n_blocks:,} blocks are too many to draw; use --dot with Graphviz")
    if svg:
        with request.output(svg) as file:
            file.write(svg_of(graph).encode())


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
        is_shown = explanation.reason == "shown"
        causes = _without_code(request, snapshot, file) if is_shown else explanation.problems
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


def _without_code(request: Request, snapshot: Snapshot, file: str) -> list[str]:
    return [
        f"{request.workspace.relative(shown.recording.path)} holds no machine code"
        for shown in snapshot.shown
        if file in shown.summary.files and not any(f.instructions for f in shown.summary.functions)
    ]
