"""From a function's name and a line offset to a source line: by binaries, else by sources."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from hotlens.binary.names import demangle
from hotlens.formats.afdo.declarations import find_declarations, md5_name
from hotlens.formats.afdo.edits import Recorded, Version, Versions
from hotlens.formats.afdo.profile import DAMAGED, signed
from hotlens.formats.afdo.sources import defined_by_macros, find_sources
from hotlens.formats.afdo.staleness import calls_misfit, lines_misfit
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import counted
from hotlens.model.problems import Problem
from hotlens.model.readers import Edit, Lookup
from hotlens.model.recordings import SourceVersion
from hotlens.source.definitions import Definition, ParsedSource, parse_source
from hotlens.source.definitions_matching import Definitions, signature_of
from hotlens.source.text import C_SUFFIXES, split_lines

_LINE_ZERO = "the compiler gave the code no line"
_NOT_FOUND = "no binary or source here defines it"
_HASHED = "its name is an MD5, which only its binary can explain"
_AMBIGUOUS = "it has more than one definition"
_STALE = "its source has changed since the profile was made"
_STANDARD = re.compile(r"_Z[NKZ]*(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)")
_NAMED_PROBLEMS = 10
#: For a status bar. A problem with a title takes nothing from the profile's total.
_UNPLACED = "not placed"
#: An edit moves all that follows it, so a function's last calls tell most.
_CHECKED_CALLS = 4

#: Gives, for some functions, the lines that call one function only: ascending offsets and callees.
DirectCalls = Callable[[Collection[str]], Mapping[str, Sequence[tuple[int, str]]]]


@dataclass(slots=True)
class Function:
    #: Demangled.
    name: str
    #: Where it is declared; empty and 0 if that is outside the workspace or not known.
    file: str = ""
    line: int = 0
    unresolved: str = _NOT_FOUND
    #: The last line of its body, if that is known.
    last_line: int = 0
    #: The offset that may stand for line 0, as the declaration's line was when it was profiled.
    doubtful_offset: int = 0
    #: The offsets whose lines an edit may have moved.
    withheld: Collection[int] = ()

    def site(self, offset: int) -> Site:
        if not self.file or self.unresolved:
            return self.lineless(self.unresolved)
        if offset in self.withheld:
            return self.lineless(_STALE)
        line = self.line + (offset := signed(offset))
        if line <= 0 or offset == self.doubtful_offset < 0:
            return self.lineless(_LINE_ZERO)
        if line > self.last_line > 0:
            return self.lineless("its line lies beyond the function's end")
        return self.at(line)

    def plain_offsets(self) -> int:
        """Return how many offsets, from 0 on, simply name the line that far down."""
        if not self.file or self.unresolved or self.withheld or self.line <= 0:
            return 0
        return min(self.last_line - self.line + 1, 0x8000) if self.last_line else 0x8000

    def at(self, line: int) -> Site:
        return Site((SourceLine(self.file, line, self.name, self.line),), self.name)

    def lineless(self, reason: str) -> Site:
        lines = (SourceLine(self.file, 0, self.name, self.line),) if self.file else ()
        return Site(lines, self.name, unresolved=reason)


class Placement:
    """The functions of one profile, with the problems and source versions that go with them."""

    def __init__(
        self,
        offsets: Mapping[str, Collection[int]],
        tops: Collection[str],
        lookup: Lookup,
        *,
        is_md5: bool,
        calls: DirectCalls = lambda _: {},
    ) -> None:
        """``offsets`` has every function's line offsets; ``tops`` have records of their own."""
        self._offsets, self._lookup, self._is_md5 = offsets, lookup, is_md5
        self._calls, self._word_of = calls, cache(self._called_word)
        self._parsed: dict[str, ParsedSource] = {}
        #: The files whose functions were placed in an earlier version, and its text.
        self._earlier: dict[str, str] = {}
        self._edits: dict[str, Edit] = {}
        self._texts: dict[str, str] = {}
        self._rows = lru_cache(1)(lambda file: split_lines(self._text(file)))
        self._versions = lru_cache(1)(self._find_versions)
        self._demangled, self._signature = cache(demangle), cache(signature_of)
        self._by_recorded_path: dict[str, Definitions | None] = {}
        self._declared = find_declarations(lookup.binaries(), offsets, tops, is_md5=is_md5)
        self.problems = self._declared.problems
        self.sources: dict[str, SourceVersion] = {}
        self.functions = {name: Function(self.readable(name)) for name in offsets}
        self._place_by_binaries()
        self._place_by_sources([name for name in offsets if name not in self._declared.places])
        self._doubt_lowest_offsets()
        self._report_missing(set(tops))

    def readable(self, name: str) -> str:
        return self._demangled(self._declared.symbols.get(name, name) if self._is_md5 else name)

    def check_calls(self, calls: Mapping[str, Sequence[tuple[int, str]]]) -> None:
        """Withhold the functions whose direct calls are written on other lines."""
        word_of = self._word_of
        names = [name for name in calls if self.functions[name].last_line]
        for name in sorted(names, key=lambda name: self.functions[name].file):
            function = self.functions[name]
            body = self._rows(function.file)[function.line - 1 : function.last_line]
            words = {word_of(callee): at for at, callee in calls[name][-_CHECKED_CALLS:]}
            if calls_misfit(body, [(at, word) for word, at in words.items() if word]):
                self._report_stale(name)

    def _called_word(self, callee: str) -> str:
        """Return the name that a call must spell: none for an operator, or a class's own."""
        signature = self._signature(self.readable(callee))
        is_spelt = signature.name.isidentifier() and not signature.name.startswith("operator")
        return signature.name if is_spelt and signature.name not in signature.scopes else ""

    def _place_by_binaries(self) -> None:
        by_file = defaultdict(list)
        for name, places in self._declared.places.items():
            if len(places) > 1 and len(places := self._distinct(places)) > 1:
                self._report_ambiguous(name, places)
                continue
            function = self.functions[name]
            function.file, function.line, function.unresolved = places[0].file, places[0].line, ""
            by_file[function.file].append(name)
        self._edits |= self._lookup.edits({file: self._declared.builds[file] for file in by_file})
        for file, names in by_file.items():
            self._check_against_source(file, names)

    def _distinct(self, places: list[SourceLine]) -> list[SourceLine]:
        """Drop the places that are one and the same, as in builds from two folders or versions."""
        found = {}
        for place in sorted(places, key=lambda its: self._source_line(its) == its.line):
            text = self._lookup.source_text(place.file)
            line = (self._source_line(place) or place.line) if text else 0
            found[_ending(place.file), text, line] = place
        return list(found.values())

    def _check_against_source(self, file: str, names: list[str]) -> None:
        """Follow the source where it has changed since the binary was built."""
        declared = self._declared.by_file[file]
        today = {its: self._definition_of(its) for its in declared} if self._source(file) else {}
        # Where one of two builds has a function right, the other's view of it is of no account.
        right = {now for its, now in today.items() if now and now.line == its.line}
        today = {
            its: now
            for its, now in today.items()
            if not now or now not in right or now.line == its.line
        }
        shifts = sorted(
            (its.line, now.line - its.line)
            for its, now in today.items()
            if now and not now.is_implicit
        )
        # An edit moves all that follows it; a lone disagreement is a macro's doing.
        is_stale = any(
            one != 0 and other != 0
            for one, other in pairwise([*(shift for _, shift in shifts), None])
        )
        resized = {line for (line, one), (_, other) in pairwise(shifts) if one != other}
        edit, build = self._edits.get(file), self._declared.builds[file]
        found, known = {}, {}
        for name in names:
            function = self.functions[name]
            now = today.get(SourceLine(file, function.line, function.name, function.line))
            if now and (is_stale or now.line == function.line):
                found[name] = known[name] = now
            elif edit and edit.is_rebuilt and not is_stale:
                known[name] = Definition(file, (), "", function.line, 0)
        if edit and known and self._place_in_earlier(file, known, names):
            return
        if edit and edit.earlier is None and not edit.is_rebuilt:
            # The next function's place shows that one has kept its length.
            last = max((line for line, _ in shifts), default=0)
            known = {name: its for name, its in known.items() if self.functions[name].line >= last}
        for name in names:
            line, now = self.functions[name].line, found.get(name)
            if is_stale and (not now or (line in resized and not self._ends(name, now))):
                self._report_stale(name)
            elif now:
                self._place(name, now)
        if edit and known:
            self._withhold_edited(file, known)
        if is_stale:
            cause = f"{os.path.basename(file)} has changed since the binary was built"
            self.problems.append(Problem(cause, "its functions were found by name", "note"))
            self.sources[file] = SourceVersion(text=self._texts[file])
        elif edit and known and (edit.is_rebuilt or edit.earlier is not None):
            self.sources[file] = SourceVersion(text=self._text(file))
        elif build.md5:
            self.sources[file] = SourceVersion(md5=build.md5)

    def _place_in_earlier(
        self, file: str, today: Mapping[str, Definition], names: Collection[str]
    ) -> bool:
        """Place functions in their file's earlier version, if that is the profiled one.

        Those of ``names`` that ``today`` lacks are left on the lines that a binary gave them.
        """
        edit = self._edits[file]
        if not (versions := self._versions(file)):
            return False
        pairs = {n: (then, now) for n, now in today.items() if (then := versions.earlier_of(now))}
        is_as_built = all(then.line == self.functions[n].line for n, (then, _) in pairs.items())
        if len(pairs) < len(today) or (
            len(today) < len(names) and (edit.is_rebuilt or not is_as_built)
        ):
            return False
        if versions.any_is_of_today(pairs, self._recorded(today)):
            return False
        self._earlier[file] = versions.earlier.text
        self._rows.cache_clear()
        note = f"it has changed since; the profiled version was found in git {edit.evidence}"
        self.sources[file] = SourceVersion(text=versions.earlier.text, note=note)
        for name, (then, _) in pairs.items():
            self._place(name, then)
        self._withhold_edited(file, today)
        return True

    def _withhold_edited(self, file: str, today: Mapping[str, Definition]) -> None:
        """Withhold the counts that may be of another version than they were placed in."""
        versions, edit = self._versions(file), self._edits[file]
        version = versions.today if versions else Version(file, self._text(file))
        for name, recorded in self._recorded(today).items():
            function, now = self.functions[name], today[name]
            if function.unresolved:
                continue
            if versions and (then := versions.earlier_of(now)):
                verdict = versions.profiled(then, now, recorded, is_certain=edit.is_certain)
                if verdict is not (versions.earlier if file in self._earlier else versions.today):
                    function.withheld = versions.disputed(then, now, recorded.offsets)
            elif not versions:
                function.withheld = version.unconfirmed(now, recorded)
            if function.withheld:
                cause = (
                    f"{os.path.basename(file)} was written after the profile, so the counts of "
                    f"{function.name} are withheld where an edit may have moved its lines"
                )
                self._report(cause, "profile again")

    def _find_versions(self, file: str) -> Versions | None:
        if (earlier := self._edits[file].earlier) is None:
            return None
        today = self._texts.get(file) or self._lookup.source_text(file) or ""
        return Versions(file, today, earlier)

    def _recorded(self, names: Collection[str]) -> dict[str, Recorded]:
        calls = self._calls(names)
        words = {n: [(at, self._word_of(callee)) for at, callee in calls.get(n, ())] for n in names}
        return {n: Recorded(self._offsets[n], [w for w in words[n] if w[1]]) for n in names}

    def _text(self, file: str) -> str:
        """Return the version that a file's functions are placed in."""
        return (
            self._earlier.get(file) or self._texts.get(file) or self._lookup.source_text(file) or ""
        )

    def _source(self, file: str) -> Definitions | None:
        if file not in self._by_recorded_path:
            text = self._lookup.source_text(file) if file.lower().endswith(C_SUFFIXES) else None
            found = Definitions({file: self._parse(file, text)}) if text else None
            self._by_recorded_path[file] = found
        return self._by_recorded_path[file]

    def _definition_of(self, place: SourceLine) -> Definition | None:
        source = self._source(place.file)
        found = source.matching(signature_of(place.function)) if source else []
        found = [its for its in found if its.line == place.line] or found
        return found[0] if len(found) == 1 else None

    def _source_line(self, place: SourceLine) -> int:
        return found.line if (found := self._definition_of(place)) else 0

    def _ends(self, name: str, definition: Definition) -> bool:
        """Tell whether a function's last record is on its closing brace, which shows its length."""
        last = max(map(signed, self._offsets[name]), default=None)
        return last is None or definition.line + last == definition.last_line

    def _place_by_sources(self, names: list[str]) -> None:
        for name in filter(_STANDARD.match, names):
            self.functions[name].unresolved = ""
        names = [name for name in names if self.functions[name].unresolved]
        files = self._lookup.source_files() if names else ()
        if not (files := [file for file in files if file.lower().endswith(C_SUFFIXES)]):
            return
        wanted = {name: self._signature(self.functions[name].name) for name in names}
        sources = self._parse_those_with({s.word for s in wanted.values()}, files)
        plain = {its.name for its in wanted.values() if not its.scopes}
        plain |= set(self._declared.symbols.values()) if self._is_md5 else set()
        everywhere, by_macros = Definitions(sources), defined_by_macros(sources, plain, files)
        by_file = defaultdict[str, dict[str, Definition]](dict)
        for name, signature in wanted.items():
            if self._is_md5 and (symbol := self._declared.symbols.get(name)):
                self.functions[name].name, signature = symbol, signature_of(symbol)
            found = everywhere.matching(signature)
            hidden = [] if signature.scopes else by_macros.get(signature.name, [])
            # The parser may have seen through the macro.
            files_found = {its.file for its in found}
            found = self._confirmed(
                name, found + [its for its in hidden if its.file not in files_found]
            )
            if len(found) > 1:
                self._report_ambiguous(name, found)
            elif found:
                by_file[found[0].file][name] = found[0]
        unbuilt = [file for file in by_file if file not in self._declared.by_file]
        self._edits |= self._lookup.edits(dict.fromkeys(unbuilt))
        for file, definitions in sorted(by_file.items()):
            self._place_in_file(file, definitions)

    def _place_in_file(self, file: str, today: Mapping[str, Definition]) -> None:
        """The version of a file that a binary has named is settled already."""
        is_built, is_edited = file in self._declared.by_file, file in self._edits
        if is_edited and not is_built and self._place_in_earlier(file, today, today):
            return
        versions = self._versions(file) if file in self._earlier else None
        for name, now in today.items():
            if definition := versions.earlier_of(now) if versions else now:
                self._place(name, definition)
            else:
                self._report_stale(name)
        if is_edited:
            self._withhold_edited(file, today)
        if not is_built:
            self.sources[file] = SourceVersion(text=self._texts[file])

    def _parse_those_with(self, words: set[str], files: list[str]) -> dict[str, ParsedSource]:
        # A file that a binary has named keeps that path, or it would be two files.
        recorded = {text: file for file, text in self._texts.items()}
        spell = md5_name if self._is_md5 else None
        found = {}
        for source in find_sources(files, words, spell, self._lookup.progress):
            self._declared.symbols |= source.words
            file = recorded.pop(source.text, source.file) if recorded else source.file
            if file not in self._parsed:
                self._texts[file], self._parsed[file] = source.text, source.parsed
            found[file] = self._parsed[file]
        return found

    def _parse(self, file: str, text: str) -> ParsedSource:
        if file not in self._parsed:
            self._texts[file], self._parsed[file] = text, parse_source(file, text)
        return self._parsed[file]

    def _confirmed(self, name: str, found: list[Definition]) -> list[Definition]:
        """Choose by the record of line 0, whose offset is minus the declaration's line."""
        # Private functions of several files share one record, which is then neither's alone.
        if len({its.file for its in found if its.is_internal}) > 1 or len(found) < 2:
            return found
        return [its for its in found if -its.line & 0xFFFF in self._offsets[name]] or found

    def _place(self, name: str, definition: Definition) -> None:
        function = self.functions[name]
        function.file, function.line, function.unresolved = definition.file, definition.line, ""
        function.last_line = definition.last_line
        # A constructor also runs the initialisers of members, wherever they are written.
        if definition.scopes[-1:] == (definition.name.lstrip("~"),):
            return
        if lines_misfit(definition, self._offsets[name], self._rows(definition.file)):
            self._report_stale(name)

    def _doubt_lowest_offsets(self) -> None:
        """Keep the record of line 0 off the top of a file in which its function has moved down."""
        placed = [(name, self._offsets[name], f) for name, f in self.functions.items() if f.file]
        placed = [its for its in placed if max(its[1], default=0) >= 0x8000]
        unmoved: dict[str, int] = defaultdict(int)
        for _, offsets, function in placed:
            if -function.line & 0xFFFF in offsets:
                unmoved[function.file] = max(unmoved[function.file], function.line)
        for name, offsets, function in placed:
            lowest = min(map(signed, offsets), default=0)
            function.doubtful_offset = lowest if -lowest > unmoved[function.file] else 0
            # Nothing above has moved, yet it was declared further down: this is a namesake.
            is_other = function.line < min(-lowest, unmoved[function.file])
            if is_other and name not in self._declared.places and not function.unresolved:
                self._report_stale(name)

    def _report_ambiguous(self, name: str, places: Iterable[SourceLine | Definition]) -> None:
        function = self.functions[name]
        function.unresolved = _AMBIGUOUS
        spelt = sorted(f"{_ending(its.file)}:{its.line}" for its in places)
        remedy = (
            "keep only the profiled binary in the workspace; "
            "for static functions, build with -funique-internal-linkage-names"
        )
        self._report(f"{function.name} is ambiguous: it could be {' or '.join(spelt[:5])}", remedy)

    def _report_stale(self, name: str) -> None:
        function = self.functions[name]
        function.unresolved = _STALE
        cause = f"the record of {function.name} is stale: it does not fit the function's source"
        self._report(cause, "profile again, or check out the profiled version")

    def _report(self, cause: str, remedy: str) -> None:
        if len(self.problems) < _NAMED_PROBLEMS:
            self.problems.append(Problem(cause, remedy, title=_UNPLACED))
        elif len(self.problems) == _NAMED_PROBLEMS:
            self.problems.append(Problem("more functions are ambiguous or stale", title=_UNPLACED))

    def _report_missing(self, tops: set[str]) -> None:
        if damaged := self.functions.get(DAMAGED):
            damaged.unresolved = "the heading of its record is damaged"
        missing = [name for name, its in self.functions.items() if its.unresolved == _NOT_FOUND]
        for name in missing if self._is_md5 else ():
            self.functions[name].unresolved = _HASHED
        if missing:
            # What was only ever inlined and is not here most likely comes from a system header.
            own = next((name for name in missing if name in tops), None)
            example = self.functions[own or missing[0]].name
            cause = f"{counted(len(missing), 'function')}, such as {example}, cannot be placed"
            cause += ": the names are MD5 hashes" if self._is_md5 else ""
            remedy = "put the sources, or the profiled binary with its debug information, here"
            self.problems.append(
                Problem(cause, remedy, "partial" if own else "note", title=_UNPLACED)
            )


def _ending(path: str) -> str:
    return "/".join(re.split(r"[/\\]", path)[-2:])
