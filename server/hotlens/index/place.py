"""The last stage of indexing: from recorded lines to a workspace's lines and functions."""

from bisect import bisect_right
from functools import cache

import numpy as np

from hotlens.binary.names import short_name
from hotlens.index.gaps import with_gaps
from hotlens.model.answers import FunctionCost
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.placement import LAST_SITES, WITHHELD, Files, Place, Placement, origin_site
from hotlens.model.recordings import SourceVersion
from hotlens.model.spans import TimedCalls
from hotlens.model.stack_table import number_lines
from hotlens.source.heads import head_lines


def place(facts: Facts, files: Files) -> Placement:
    placer, codes, n_sites = _Placer(facts, files), facts.codes, len(facts.sites)
    # Each code's stacks are followed by a row for its untraced instructions.
    groups = [[site.lines for site in facts.sites], *(g for c in codes for g in (c.stacks, [()]))]
    lines, frames = number_lines(
        [*groups, [site.lines for site in LAST_SITES]],
        {*files.mapped, *files.withheld}.__contains__,
    )
    line, definition = np.array([*map(placer.keys_of, lines), (-1, 0)], np.int32).T
    is_placed = line[frames.items] >= 0
    lengths = np.bincount(frames.owners()[is_placed], minlength=len(frames))
    placed = Ragged.from_lengths(lengths, frames.items[is_placed])
    sizes = np.array([len(code.stacks) + 1 for code in codes], np.int64)
    first_origins = n_sites + np.cumsum(sizes) - sizes
    origins = slice(n_sites, -len(LAST_SITES))
    code = np.full(len(frames), -1, np.int32)
    code[:n_sites] = [site.code for site in facts.sites]
    code[origins] = np.repeat(np.arange(len(codes)), sizes)
    is_unresolved = frames.lengths() == 0
    is_unresolved[:n_sites] = [bool(site.unresolved) for site in facts.sites]
    instructions, function = np.zeros(len(frames), np.int64), np.zeros(len(frames), np.int32)
    function[:n_sites] = list(map(placer.function_key, facts.sites))
    for index, (each, first) in enumerate(zip(codes, first_origins.tolist(), strict=True)):
        size = len(each.stacks) + 1
        used = np.array(each.origins or [-1] * len(each.offsets), np.int64)
        instructions[first : first + size] = np.bincount(used % size, minlength=size)
        if facts.is_code:
            sites = (origin_site(each, index, origin) for origin in range(size))
            function[first : first + size] = list(map(placer.function_key, sites))
    function[origins.stop :] = list(map(placer.function_key, LAST_SITES))
    placement = Placement(
        files=files,
        places=list(placer.keys),
        lines=Ragged(placed.starts, line[placed.items]),
        definitions=definition[placed.items],
        names=placer.names,
        is_inside=line[frames.firsts()] >= 0,
        is_unresolved=is_unresolved,
        function=function,
        functions=list(map(placer.function, placer.examples)),
        code=code,
        instructions=instructions,
        first_origins=first_origins,
    )
    return with_gaps(placement, facts.sites)


class _Placer:
    def __init__(self, facts: Facts, files: Files) -> None:
        self.keys: dict[Place, int] = {WITHHELD: 0}
        self.names: dict[int, str] = {}
        #: Per function, a site in it: one with code, if there is any.
        self.examples: list[Site] = []
        self._facts, self._files, self._heads = facts, files, cache(self._find_heads)
        self._bare_name = cache(lambda module: Site(module=module).name)
        self._functions: dict[tuple[str, str, str], int] = {}

    def keys_of(self, line: SourceLine) -> tuple[int, int]:
        """Return the key of a line, or -1, and that of its function's definition."""
        if not (place := self._files.place(line)):
            return -1, 0
        key = self.keys.setdefault(place, len(self.keys))
        definition = self.keys.setdefault(self._definition(line) or WITHHELD, len(self.keys))
        self.names.setdefault(definition, line.function)
        return key, definition

    def function_key(self, site: Site) -> int:
        # Without a module, only the file tells two functions of one name apart.
        file = site.lines[-1].file if site.lines and not site.module and site.code < 0 else ""
        name = (
            site.function
            or (site.lines and site.lines[-1].function)
            or self._bare_name(site.module),
            site.module,
            file,
        )
        key = self._functions.setdefault(name, len(self.examples))
        if key == len(self.examples):
            self.examples.append(site)
        elif self.examples[key].code < 0 <= site.code:
            self.examples[key] = site
        return key

    def function(self, site: Site) -> FunctionCost:
        code, spans = self._facts.codes[site.code] if site.code >= 0 else None, self._facts.spans
        place = None
        if code and code.definition:
            place = self._files.place(code.definition)
        elif site.lines and not (code and code.kind == "jit"):
            place = (self._files.place if spans else self._definition)(site.lines[-1])
        file, line = place if place and place != WITHHELD else (None, None)
        is_task = spans and not isinstance(spans, TimedCalls)
        return FunctionCost(
            name=site.name,
            module=site.module,
            self=(),
            total=(),
            instructions=len(code.offsets) if code and code.offsets else None,
            file=file,
            line=line,
            kind=code.kind if code else "task" if is_task else "function",
            symbol=code.symbol if code else "",
            labels=code.labels if code else {},
        )

    def _definition(self, line: SourceLine) -> Place | None:
        """Where a format does not record it, look for the function's head in the snapshot."""
        number = line.function_line
        if not number and line.file in self._files.mapped:
            heads = self._heads(line.file, line.function)
            number = heads[at - 1] if (at := bisect_right(heads, line.line)) else 0
        return self._files.place(SourceLine(line.file, number))

    def _find_heads(self, file: str, function: str) -> list[int]:
        text = self._facts.sources.get(file, SourceVersion()).text
        return head_lines(text, short_name(function)) if text else []
