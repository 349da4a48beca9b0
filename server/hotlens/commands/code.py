"""``hotlens code``."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from hotlens.binary.names import matches
from hotlens.commands.code_diff import code_diff
from hotlens.commands.request import Count, Output, Request
from hotlens.formats.onednn import pair_recording
from hotlens.model.answers import Snapshot
from hotlens.model.listings import FlowGraph, Instruction, Listing, Origin, Syntax
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError, UsageError
from hotlens.model.questions import CodeAtLine, CodeInFile, CodeNamed, Overview, WhyNoCode
from hotlens.model.recordings import Recording
from hotlens.render.code.blocks import basic_blocks, blocks_text, graph_dot
from hotlens.render.code.documents import code_document
from hotlens.render.code.listing import Today, render_listing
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
    diff: bool = False,
) -> Output:
    """List instructions with the lines that generated them, and their cost.

    \b
      hotlens code src/kernel.cpp:42   a line's instructions, hottest copy first
      hotlens code edit_distance       a function or kernel, with its basic blocks
      hotlens code DUMP                a JIT dump, or a folder of them
      hotlens code --diff A B          what differs between two kernels: NAME, PATH or PATH:NAME
      hotlens code TRACES DUMP         as OpenVINO's dump_jit_disassm, whose options are accepted
    """
    if diff:
        if not dump or whole or dot or svg or maxcnt or filter or addr2line:
            raise UsageError("--diff takes two kernels, and of code's options only --syntax")
        return code_diff(request, target, dump, syntax)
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
            request.recordings_with_code(), request.selection.filter, syntax, target
        )
        listings, is_named = request.workspace.answer(question), True
        if not listings:
            raise HotlensError(f"no function or kernel is called {target}; see `hotlens functions`")
        if not (whole or dot or svg):
            listings = [part for listing in listings for part in _inlined(listing, target, root)]
    for note in dict.fromkeys(
        n for x in listings if not x.recording and request.as_json for n in x.notes
    ):
        request.warn(note)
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
    workspace, recordings = request.workspace, request.recordings_with_code()
    listings = workspace.answer(
        CodeAtLine(recordings, request.selection.filter, syntax, file, line)
    )
    if not listings:
        snapshot = workspace.answer(Overview(request.selection))
        explanation = explain(snapshot, file)
        is_shown = explanation.reason == "shown"
        causes = _without_code(request, snapshot, file) if is_shown else explanation.problems
        built = [] if is_shown and recordings else workspace.answer(WhyNoCode(file))
        where = (
            f"{workspace.relative(file)}:{line} has no{' recorded' * bool(recordings)} instructions"
        )
        raise HotlensError("\n".join([where, *map(str, causes if recordings else ()), *built]))

    def is_wanted(today: Today, origin: Origin) -> bool:
        return origin.file == file and bool((match := today(origin)) and match.line == line)

    root = str(workspace.root)
    return (
        listings
        if whole
        else [
            copy
            for listing in listings
            for copy in _copies(listing, partial(is_wanted, origin_follower(listing.sources)), root)
        ]
    )


def _inlined(listing: Listing, name: str, root: str) -> list[Listing]:
    """Reduce a function's listing to the copies of another that were inlined into it."""
    is_named = cache(partial(matches, name))
    frames = (origin for each in listing.instructions for origin in each.frames[:-1])
    if (
        listing.kind == "jit"
        or is_named(listing.name)
        or not any(is_named(o.function) for o in frames)
    ):
        return [listing]
    return _copies(listing, lambda origin: is_named(origin.function), root)


def _copies(listing: Listing, is_wanted: Callable[[Origin], bool], root: str) -> list[Listing]:
    """Keep the instructions of some lines, apart for each place of inlining, hottest first."""
    groups: dict[tuple[Origin, ...], list[Instruction]] = defaultdict(list)
    for instruction in listing.instructions:
        if depths := [at for at, origin in enumerate(instruction.frames) if is_wanted(origin)]:
            callers = instruction.frames[depths[-1] + 1 :] if listing.kind == "function" else ()
            groups[callers].append(instruction)
    today, copies = origin_follower(listing.sources), []
    for callers, instructions in groups.items():
        places = [f"{relative_to(root, o.file)}:{m.line}" for o in callers if (m := today(o))]
        labels = listing.labels | ({"inlined at": " ← ".join(places)} if places else {})
        copies.append(
            replace(listing, instructions=instructions, gaps=[], flow=FlowGraph(), labels=labels)
        )
    copies.sort(key=lambda copy: -sum(sum(each.values[:1]) for each in copy.instructions))
    return copies or [replace(listing, instructions=[], gaps=[], flow=FlowGraph())]


def _without_code(request: Request, snapshot: Snapshot, file: str) -> list[str]:
    return [
        f"{request.workspace.relative(shown.recording.path)} holds no machine code"
        for shown in snapshot.shown
        if file in shown.summary.files and not any(f.instructions for f in shown.summary.functions)
    ]
