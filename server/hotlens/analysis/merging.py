"""Adding sampled recordings into one. Times and threads are dropped: runs share neither."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from hotlens.model.code import Code
from hotlens.model.columns import Ragged, add_up
from hotlens.model.facts import Facts, FactsBuilder, Samples, Weights
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import Metric
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import Run, SourceVersion
from hotlens.source.text import versions_differ

_Key = tuple[tuple[Metric, ...], str]


def merge_facts(parts: Sequence[Facts]) -> Facts:
    """Add up located facts. Equal metrics add; others stay apart. Merges can be merged again."""
    builder = FactsBuilder()
    codes: dict[tuple[str, str, bytes, tuple[tuple[SourceLine, ...], ...]], int] = {}
    kept: list[Code] = []
    groups: dict[_Key, list[tuple[np.ndarray, Samples]]] = {}
    for part in parts:
        code_ids = []
        for code in part.codes:
            identity = (code.name, code.kind, code.data, tuple(code.stacks))
            code_ids.append(codes.setdefault(identity, len(codes)))
            if len(kept) < len(codes):
                kept.append(code)
            elif len(code.offsets) > len(kept[code_ids[-1]].offsets):
                kept[code_ids[-1]] = code  # Its samples led the decoder further.
        code_ids.append(-1)
        frames = [builder.frame(structs.replace(s, code=code_ids[s.code])) for s in part.sites]
        stacks = Ragged(part.stacks.starts, np.array(frames, np.int32)[part.stacks.items])
        stack_ids = np.array(
            [builder.stack(stacks.row(row)) for row in range(len(stacks))], np.int32
        )
        for samples in part.samples:
            key = (tuple(weights.metric for weights in samples.weights), samples.meaning)
            groups.setdefault(key, []).append((stack_ids, samples))
    merged = builder.facts()
    merged.sites = [frame for frame in merged.frames if isinstance(frame, Site)]
    merged.codes = kept
    merged.samples = [_added(group, len(merged.stacks)) for group in groups.values()]
    merged.sources = _sources(parts)
    merged.problems = list(dict.fromkeys(problem for part in parts for problem in part.problems))
    merged.run = _run([part.run for part in parts])
    return merged


def with_paths(facts: Facts, paths: Mapping[str, str]) -> Facts:
    """Rename source files, so that runs built in different folders share their lines."""

    def renamed(line: SourceLine) -> SourceLine:
        return structs.replace(line, file=paths.get(line.file, line.file))

    sources = {paths.get(path, path): version for path, version in facts.sources.items()}
    return structs.replace(facts.with_lines(renamed), sources=sources)


def _added(group: list[tuple[np.ndarray, Samples]], size: int) -> Samples:
    first = group[0][1]
    sums = np.zeros((len(first.weights), size), np.int64)
    for stack_ids, samples in group:
        for row, weights in enumerate(samples.weights):
            np.add.at(sums[row], stack_ids, add_up(samples.stack, weights.values, len(stack_ids)))
    used = np.flatnonzero(sums.any(axis=0)).astype(np.int32)
    columns = [Weights(w.metric, row[used]) for w, row in zip(first.weights, sums, strict=True)]
    return Samples(stack=used, weights=columns, meaning=first.meaning)


def _sources(parts: Sequence[Facts]) -> dict[str, SourceVersion]:
    sources: dict[str, SourceVersion] = {}
    for part in parts:
        for path, version in part.sources.items():
            known = sources.setdefault(path, version)
            if versions_differ(known, version):
                raise HotlensError(
                    f"the recordings were made from different versions of {path}, so their lines "
                    "cannot be added; compare them with `hotlens diff`"
                )
            if known.text is None and not known.is_lost:
                sources[path] = version
    return sources


def _run(runs: list[Run]) -> Run:
    commands, cpus = {run.command for run in runs}, {run.cpu for run in runs}
    return Run(
        command=commands.pop() if len(commands) == 1 else "",
        cpu=cpus.pop() if len(cpus) == 1 else "",
        date=max(run.date for run in runs),
        caveats=list(dict.fromkeys(caveat for run in runs for caveat in run.caveats)),
    )
