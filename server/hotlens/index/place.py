"""The last stage of indexing: from recorded lines to a workspace's lines and functions."""

from bisect import bisect_right
from functools import cache
from itertools import chain, compress, islice, repeat

import numpy as np

from hotlens.binary.names import short_name
from hotlens.index.gaps import with_gaps
from hotlens.model.answers import FunctionCost
from hotlens.model.columns import Ragged, in_order_of_appearance
from hotlens.model.facts import Facts
from hotlens.model.frames import Site, SourceLine
from hotlens.model.placement import LAST_SITES, WITHHELD, Files, Place, Placement, origin_site
from hotlens.model.recordings import SourceVersion
from hotlens.model.spans import TimedCalls
from hotlens.model.stack_table import number_lines
from hotlens.source.heads import head_lines


def place(facts: Facts, files: Files) -> Placement:
    placer, codes, n_sites = _Placer(facts, files), facts.codes, len(facts.sites)
    lines, frames = _lines_of(facts, files)
    line, definition = placer.keys_of(lines)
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
        places=placer.places,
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


def _lines_of(facts: Facts, files: Files) -> tuple[list[SourceLine], Ragged]:
    """Return lines, and each row of a placement as indexes among them; -1 may stand for others."""
    stacks, last = [site.lines for site in facts.sites], [site.lines for site in LAST_SITES]
    if not facts.codes and max(map(len, stacks), default=0) <= 1:  # Few lines can be repeats.
        lengths = np.fromiter(map(len, chain(stacks, last)), np.int64)
        return list(chain.from_iterable(stacks)), Ragged.from_lengths(
            lengths, np.arange(lengths.sum())
        )
    # Each code's stacks are followed by a row for its untraced instructions.
    groups = [stacks, *(group for code in facts.codes for group in (code.stacks, [()])), last]
    return number_lines(groups, {*files.mapped, *files.withheld}.__contains__)


class _Placer:
    def __init__(self, facts: Facts, files: Files) -> None:
        #: By key.
        self.places = [WITHHELD]
        self.names: dict[int, str] = {}
        #: Per function, a site in it: one with code, if there is any.
        self.examples: list[Site] = []
        self._facts, self._files, self._heads = facts, files, cache(self._find_heads)
        self._bare_name = cache(lambda module: Site(module=module).name)
        self._functions: dict[tuple[str, str, str], int] = {}

    def keys_of(self, lines: list[SourceLine]) -> tuple[np.ndarray, np.ndarray]:
        """Return the key of each line, or -1, and that of its function's definition.

        Both have one entry more, for the index -1.
        """
        names = [WITHHELD.file, *dict.fromkeys(self._files.mapped.values())]
        ids = {name: id for id, name in enumerate(names)}
        of_path = {path: ids[file] for path, file in self._files.mapped.items()}
        of_path |= dict.fromkeys(self._files.withheld, 0)
        files = np.array([of_path.get(its.file, -1) if its.line else -1 for its in lines], np.int64)
        rows = np.flatnonzero(files >= 0)
        lines = list(compress(lines, (files >= 0).tolist()))
        # Each line is followed by its definition, and the withheld place comes first.
        numbers = [0] * (1 + 2 * len(lines))
        numbers[1::2] = [its.line for its in lines]
        numbers[2::2] = [its.function_line or self._head(its) for its in lines]
        spelt, ranks = np.unique(column := np.array(numbers), return_inverse=True)
        file = np.append(0, files[rows].repeat(2))
        pairs, keys = in_order_of_appearance((file << 32 | ranks) * ((file != 0) & (column != 0)))
        columns = np.array(names, object)[pairs >> 32].tolist(), spelt[pairs & 0xFFFFFFFF].tolist()
        self.places += islice(
            map(tuple.__new__, repeat(Place), zip(*columns, strict=True)), 1, None
        )
        defined, firsts = np.unique(keys[2::2], return_index=True)
        self.names = {
            key: lines[row].function
            for key, row in zip(defined.tolist(), firsts.tolist(), strict=True)
        }
        line, definition = np.full(len(files) + 1, -1, np.int32), np.zeros(len(files) + 1, np.int32)
        line[rows], definition[rows] = keys[1::2], keys[2::2]
        return line, definition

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
        return self._files.place(SourceLine(line.file, line.function_line or self._head(line)))

    def _head(self, line: SourceLine) -> int:
        """Where a format does not record it, look for the function's head in the snapshot."""
        heads = self._heads(line.file, line.function) if line.file in self._files.mapped else []
        return heads[at - 1] if (at := bisect_right(heads, line.line)) else 0

    def _find_heads(self, file: str, function: str) -> list[int]:
        text = self._facts.sources.get(file, SourceVersion()).text
        return head_lines(text, short_name(function)) if text else []
