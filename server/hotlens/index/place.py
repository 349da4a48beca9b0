"""The last stage of indexing: from recorded lines to a workspace's lines and functions."""

from bisect import bisect_right
from functools import cache

import numpy as np

from hotlens.binary.names import short_name
from hotlens.model.answers import FunctionCost
from hotlens.model.columns import Ragged
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.placement import LAST_SITES, WITHHELD, Files, Place, Placement, origin_site
from hotlens.model.recordings import SourceVersion
from hotlens.model.spans import TimedCalls
from hotlens.source.heads import head_lines


def place(facts: Facts, files: Files) -> Placement:
    sites, instructions, first_origins = list(facts.sites), [0] * len(facts.sites), []
    for index, code in enumerate(facts.codes):
        first_origins.append(len(sites))
        size = len(code.stacks) + 1
        sites += [origin_site(code, index, origin) for origin in range(size)]
        origins = np.array(code.origins or [-1] * len(code.offsets), np.int64)
        instructions += np.bincount(origins % size, minlength=size).tolist()
    sites += LAST_SITES
    placer = _Placer(facts, files)
    # Sites share few stacks, and stacks few lines.
    stacks: dict[tuple[SourceLine, ...], int] = {}
    stack = np.array([stacks.setdefault(site.lines, len(stacks)) for site in sites])
    lines: dict[SourceLine, int] = {}
    frames = Ragged.from_rows([[lines.setdefault(x, len(lines)) for x in row] for row in stacks])
    line, definition = np.array([*map(placer.keys_of, lines), (-1, 0)], np.int32).T
    is_placed = line[frames.items] >= 0
    lengths = np.bincount(frames.owners()[is_placed], minlength=len(frames))
    placed = Ragged.from_lengths(lengths, frames.items[is_placed]).take(stack)
    n_costed = len(sites) if facts.is_code else len(facts.sites)
    function = np.zeros(len(sites), np.int32)
    for rows in (range(n_costed), range(len(sites) - len(LAST_SITES), len(sites))):
        function[rows] = [placer.function_key(sites[row]) for row in rows]
    return Placement(
        files=files,
        places=list(placer.keys),
        lines=Ragged(placed.starts, line[placed.items]),
        definitions=definition[placed.items],
        names=placer.names,
        is_inside=(line[frames.firsts()] >= 0)[stack],
        is_unresolved=np.array([bool(site.unresolved) for site in sites]),
        function=function,
        functions=list(map(placer.function, placer.examples)),
        code=np.array([site.code for site in sites], np.int32),
        instructions=np.array(instructions + [0] * len(LAST_SITES), np.int64),
        first_origins=np.array(first_origins, np.int64),
    )


class _Placer:
    def __init__(self, facts: Facts, files: Files) -> None:
        self.keys: dict[Place, int] = {WITHHELD: 0}
        self.names: dict[int, str] = {}
        #: Per function, a site in it: one with code, if there is any.
        self.examples: list[Site] = []
        self._facts, self._files, self._heads = facts, files, cache(self._find_heads)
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
        name = (site.function or site.name, site.module, file)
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
