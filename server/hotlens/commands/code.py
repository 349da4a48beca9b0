"""``hotlens code``."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from hotlens.commands.request import Count, Output, Request
from hotlens.formats.onednn import pair_recording
from hotlens.model.answers import Snapshot
from hotlens.model.listings import FlowGraph, Listing, Syntax
from hotlens.model.problems import HotlensError, UsageError
from hotlens.model.questions import CodeAtLine, CodeInFile, CodeNamed, Overview
from hotlens.model.recordings import Recording
from hotlens.render.code.blocks import basic_blocks, blocks_text, graph_dot
from hotlens.render.code.documents import code_document
from hotlens.render.code.listing import render_listing
from hotlens.render.common.graphviz import svg_of
from hotlens.workspace.edits import origin_follower
from hotlens.workspace.explain import explain
from hotlens.workspace.snapshots import show

#: Graphviz needs minutes for more.
_MOST_DRAWN_BLOCKS = 1500


def code(
    request: Request,
    target: str,
    dump: str | None = None,
    syntax: Syntax = "intel",
    whole: bool = False,
    dot: str | None = None,
    svg: str | None = None,
    maxcnt: Count | None = None,
    filter: str | tuple[str, ...] = (),
    addr2line: str | None = None,
) -> Output:
    """List instructions with the lines that generated them, and their cost.

    \b
      hotlens code src/kernel.cpp:42   a line's instructions, hottest copy first
      hotlens code edit_distance       a function or kernel, with its basic blocks
      hotlens code DUMP                a JIT dump, or a folder of them
      hotlens code TRACES DUMP         as OpenVINO's dump_jit_disassm, whose options are accepted
    """
    if not dump and (maxcnt or filter or addr2line):
        raise UsageError("--maxcnt, --filter and --addr2line apply only to `code TRACES DUMP`")
    root, is_named = str(request.workspace.root), False
    if dump or os.path.exists(request.path(target)):
        listings = _in_files(request, target, dump, syntax)
        _trim_frames(listings, maxcnt, (filter,) if isinstance(filter, str) else filter)
    elif place := re.fullmatch(r"(.*[^:]):(\d+)", target):
        listings = _at_line(
            request, request.source(place[1]), int(place[2]), syntax, whole or bool(dot or svg)
        )
    else:
        question = CodeNamed(
            request.snapshot().recordings, request.selection.filter, syntax, target
        )
        listings, is_named = request.workspace.answer(question), True
        if not listings:
            raise HotlensError(f"no function or kernel is called {target}; see `hotlens functions`")
    if dot or svg:
        _write_graph(request, listings, graph_dot(listings, root), dot, svg)
    if request.as_json:
        return code_document(root, listings)
    lines: list[str] = []
    for listing in listings:
        today = origin_follower(listing.sources)
        lines += [*render_listing(listing, root, today).coloured(), ""]
        lines += blocks_text(listing, root, today) if is_named else ()
    return lines


def _in_files(request: Request, target: str, dump: str | None, syntax: Syntax) -> list[Listing]:
    workspace, filter, listings = request.workspace, request.selection.filter, list[Listing]()
    holders, path = _recordings(request, target, dump), request.path(dump or target)
    recordings = (*workspace.answer(Overview(request.selection)).recordings, *holders)
    for holder in holders:
        for problem in show(workspace, holder, filter).summary.problems:
            request.warn(f"{workspace.relative(holder.path)}: {problem}")
        listings += workspace.answer(CodeInFile(recordings, filter, syntax, holder, path))
    if not listings:
        raise HotlensError(f"{target}: it holds no machine code")
    return listings


def _trim_frames(listings: list[Listing], most: int | None, hidden: tuple[str, ...]) -> None:
    """As dump_jit_disassm does, hide the files whose names start so, and keep the innermost."""
    for listing in listings if most or hidden else ():
        for at, instruction in enumerate(listing.instructions):
            frames = [o for o in instruction.frames if not Path(o.file).name.startswith(hidden)]
            listing.instructions[at] = replace(instruction, frames=tuple(frames[:most]))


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
    if dump is None:
        return request.workspace.recordings_at(*request.name(target))
    paths = [Path(request.path(path)) for path in (target, dump)]
    for path in paths:
        if not path.is_file():
            raise HotlensError(f"{request.workspace.relative(str(path))}: no such file")
    return [pair_recording(*paths)]


def _at_line(request: Request, file: str, line: int, syntax: Syntax, whole: bool) -> list[Listing]:
    snapshot = request.snapshot()
    question = CodeAtLine(snapshot.recordings, request.selection.filter, syntax, file, line)
    listings = request.workspace.answer(question)
    if not listings:
        explanation = explain(snapshot, file)
        is_shown = explanation.reason == "shown"
        causes = _without_code(request, snapshot, file) if is_shown else explanation.problems
        where = f"{request.workspace.relative(file)}:{line}"
        raise HotlensError("\n".join([f"{where} has no recorded instructions", *map(str, causes)]))
    for listing in () if whole else listings:
        follow, listing.gaps, listing.flow = origin_follower(listing.sources), [], FlowGraph()
        listing.instructions = [
            instruction
            for instruction in listing.instructions
            for origins in [[o for o in instruction.frames if o.file == file]]
            if any((match := follow(o)) and match.line == line for o in origins)
        ]
    return listings


def _without_code(request: Request, snapshot: Snapshot, file: str) -> list[str]:
    return [
        f"{request.workspace.relative(shown.recording.path)} holds no machine code"
        for shown in snapshot.shown
        if file in shown.summary.files and not any(f.instructions for f in shown.summary.functions)
    ]
