"""Questions about loops: the analysis, with the compiler's remarks and llvm-mca's estimates."""

import os
import time
from functools import cache, partial
from itertools import chain
from pathlib import PureWindowsPath

from hotlens.analysis.attribution import attribute
from hotlens.analysis.code.loops import find_loops
from hotlens.analysis.code.remarks import Follow, explaining, explaining_call
from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.mca import estimates, find_mca
from hotlens.index.cache import digest, file_signature
from hotlens.index.code import CodeSource
from hotlens.index.dates import modified
from hotlens.index.remarks import Remarks
from hotlens.model.code import Code
from hotlens.model.columns import Ragged
from hotlens.model.loops import CompilerRemark, Estimate, Loops, MachineLoop
from hotlens.model.problems import Problem
from hotlens.model.questions import FindLoops
from hotlens.model.recordings import Recording
from hotlens.source.matching import match_lines
from hotlens.workspace.builds import Build, builds
from hotlens.workspace.code import compiled_since, unchanged_binaries
from hotlens.workspace.core import Workspace, explained

_MOST_ESTIMATES = 100
#: llvm-mca is slow on longer loops.
_LONGEST_ESTIMATED = 600


def loops(workspace: Workspace, question: FindLoops) -> list[Loops]:
    found = _since_edit(workspace, question) or [
        _of_recording(workspace, question, each) for each in question.recordings
    ]
    has_code = any(each.has_code for each in found)
    found = [each for each in found if each.loops or each.calls]
    if sampled := {loop.code for each in found if each.metrics for loop in each.loops}:
        for each in (each for each in found if not each.metrics):  # A profile has dumps' kernels.
            each.loops = [loop for loop in each.loops if question.file and loop.code not in sampled]
    has_loops = any(each.loops for each in found)
    if not has_loops and not question.least_share and (question.file or not has_code):
        found += _of_builds(workspace, question.file)
    remarks = Remarks(workspace.indexer.environment, workspace.indexer.cache)
    for each in found:
        _add_remarks(each, remarks)
        _add_estimates(workspace, each.loops)
    found = [each for each in found if each.loops or each.calls]
    if found:
        found[0].problems += remarks.problems
    return found


def _since_edit(workspace: Workspace, question: FindLoops) -> list[Loops]:
    """A file that was edited and compiled after its recording has new loops."""
    if not question.file or question.least_share:
        return []
    newer = compiled_since(workspace, question.recordings, os.path.basename(question.file))
    return [each for build in newer if (each := _of_build(build, question.file)).loops]


def _of_recording(workspace: Workspace, question: FindLoops, recording: Recording) -> Loops:
    entry, file = workspace.entry(recording), question.file
    if file and file not in entry.sources:
        return Loops()

    def compute() -> Loops:
        selected = workspace.select(recording, question.filter)
        codes = _worth_reading(selected, question.least_share)
        if file and not question.least_share:
            codes += [(-1, code) for code in _unsampled(workspace, recording, selected, file)]
        return find_loops(selected, codes)

    with explained(workspace.relative(recording.path)):
        key = "loops", entry.version, question.filter, question.least_share or file
        found = workspace.indexer.cache.get(key, Loops, compute)
    found.recording = recording.path
    if question.least_share:
        found.loops = [x for x in found.loops if (found.share(x.self) or 0) >= question.least_share]
    elif found.metrics and not file:
        found.loops = [loop for loop in found.loops if any(loop.total)]
    found.loops = [loop for loop in found.loops if file in (None, loop.file)]
    found.calls = [call for call in found.calls if file in (None, call.file)]
    return found


def _worth_reading(selected: SelectedFacts, least_share: float) -> list[tuple[int, Code]]:
    """A loop costs no more than all that runs at or under its code."""
    costs, codes, placement = selected.costs, selected.facts.selected_codes(), selected.placement
    if not least_share:
        return codes
    if not (codes and costs.metrics and costs.metrics[0].has_share):
        return []
    has_code = placement.code >= 0
    table = Ragged.from_lengths(has_code.astype(int), placement.code[has_code])
    total = attribute(costs, table, placement.code, len(selected.facts.codes)).total[:, 0]
    least = max(least_share * selected.wholes[0], 1)
    return [(index, code) for index, code in codes if total[index] >= least]


def _unsampled(
    workspace: Workspace, recording: Recording, selected: SelectedFacts, file: str
) -> list[Code]:
    is_file = selected.placement.files.paths_of(file).__contains__
    known = {(code.address, code.name) for code in selected.facts.codes}
    sources: list[CodeSource] = list(
        unchanged_binaries(workspace, recording, selected, os.path.basename(file))
    )
    codes = (code for source in sources for code in source.in_files(is_file))
    return [code for code in codes if (code.address, code.name) not in known]


def _of_builds(workspace: Workspace, file: str | None) -> list[Loops]:
    for tier in builds(workspace, os.path.basename(file or "")):
        found = [each for build in tier if (each := _of_build(build, file)).loops]
        if found:
            return found
    return []


def _of_build(build: Build, file: str | None) -> Loops:
    """The answer holds while the binary, the sources that it names and their namesakes stay."""
    answers, environment = build.workspace.indexer.cache, build.workspace.indexer.environment
    binaries = map(file_signature, (build.found.path, build.found.debug_path or ""))
    key = "built loops", *binaries, str(build.workspace.root), environment.settings.path_map, file

    def state(names: list[str]) -> str:
        paths = sorted(chain.from_iterable(environment.inventory.files_named(names).values()))
        return digest([(path, file_signature(str(environment.root / path))) for path in paths])

    if (known := answers.find(key, tuple[list[str], str, Loops])) and state(known[0]) == known[1]:
        return known[2]
    started = time.time()
    selected = build.select(build.codes_of(file) if file else build.source.in_files(bool))
    found = find_loops(selected, [(-1, code) for code in selected.facts.codes])
    found.loops = [loop for loop in found.loops if file in (None, loop.file)]
    if not file:  # With no costs to go by, the first few should be worth reading.
        found.loops.sort(key=lambda loop: not loop.causes)
    found.compiled_from = build.workspace.relative(build.compiled.unit) if build.compiled else ""
    found.problems = [Problem(note, severity="note") for note in build.notes]
    paths = [*selected.facts.lines_by_file(), *selected.placement.files.mapped.values(), file or ""]
    names = sorted({PureWindowsPath(path).name for path in paths})
    if all(modified(source) < started for source in found.sources):
        answers.put(key, (names, state(names), found))
    return found


def _add_remarks(found: Loops, remarks: Remarks) -> None:
    @cache
    def said(file: str, module: str, unit: str) -> tuple[list[CompilerRemark], Follow]:
        every, text = remarks.on(file, module, {unit})
        built = found.sources.get(file, "")
        return every, match_lines(text, built, file).forward if every else lambda line: None

    for loop in (loop for loop in found.loops if not loop.is_jit):
        unit = loop.inlined_at[-1][0] if loop.inlined_at else loop.file
        every, follow = said(loop.file, loop.module, unit)
        if every:
            loop.remarks = explaining(loop, found.sources.get(loop.file, ""), every, follow)
    for call in found.calls:
        call.remarks = explaining_call(call, *said(call.file, call.module, call.unit))
    found.calls = [call for call in found.calls if call.remarks]


def _add_estimates(workspace: Workspace, every: list[MachineLoop]) -> None:
    wanted = [loop for loop in every if 0 < len(loop.straight_body) <= _LONGEST_ESTIMATED]
    if not (wanted and (program := find_mca(workspace.root))):
        return
    for architecture in {loop.architecture for loop in wanted}:
        group = [loop for loop in wanted if loop.architecture == architecture][:_MOST_ESTIMATES]
        bodies = [loop.straight_body for loop in group]
        key = "mca", file_signature(program), architecture, bodies
        compute = partial(estimates, program, architecture, bodies)
        answers = workspace.indexer.cache.get(key, list[Estimate | None], compute)
        for loop, estimate in zip(group, answers, strict=True):
            loop.estimate = estimate
