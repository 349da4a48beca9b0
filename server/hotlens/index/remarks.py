"""Finding the compiler's remarks on a source file."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath

from hotlens.formats._remarks import CLANG, GCC, Placed, read_remarks
from hotlens.index.cache import Cache, file_signature
from hotlens.index.compiled import compiled_units
from hotlens.index.dates import SLACK, modified
from hotlens.index.lookup import Environment
from hotlens.model.loops import CompilerRemark
from hotlens.model.paths import relative_to
from hotlens.model.problems import HotlensError, Problem
from hotlens.source.text import read_source


class Remarks:
    def __init__(self, environment: Environment, cache: Cache) -> None:
        self.problems: list[Problem] = []
        self._environment, self._cache = environment, cache
        self._read: dict[str, list[Placed]] = {}
        self._compiled = compiled_units(environment.root)
        records = [
            str(environment.root / folder / name)
            for folder, names in environment.inventory.folders.items()
            for name in names
            if name.endswith((CLANG, GCC))
        ]
        self._records = sorted(records, key=modified, reverse=True)

    def on(self, file: str, binary: str, units: set[str]) -> tuple[list[CompilerRemark], str]:
        """Return a file's remarks and the text that they refer to, if that is known.

        ``units`` are other sources that may have included it. Of several builds' records, the one
        nearest to the binary is taken.
        """
        for record, text in self._candidates(file, binary, units):
            placed = [p for p in self._of(record) if PurePath(p[0]).name == PurePath(file).name]
            paths = {path: os.path.normpath(path) for path, _ in placed}
            mapped = self._environment.mapper.map(set(paths.values()), record, {}).files
            if found := [remark for path, remark in placed if mapped.get(paths[path]) == file]:
                if text is not None or modified(file) <= modified(record) + SLACK:
                    return found, text or read_source(file) or ""
                cause = f"{self._shown(record)} is older than {self._shown(file)}, and is not shown"
                self._report(Problem(cause, "build again, or run `hotlens compile`", "note"))
        return [], ""

    def _candidates(
        self, file: str, binary: str, units: set[str]
    ) -> Iterator[tuple[str, str | None]]:
        stems = {PurePath(each).name.partition(".")[0] for each in (file, *units)}

        def nearness(record: str) -> int:
            return len(os.path.commonpath([record, os.path.abspath(binary)]))

        compiled = [
            (str(record), each.texts.get(file))
            for each in self._compiled
            for record in sorted(Path(each.object).parent.glob("*.opt*"))
            if file in each.texts or each.unit in units
        ]
        yield from (
            each for each in compiled if PurePath(each[0]).parent == PurePath(binary).parent
        )
        for record in sorted(self._records, key=nearness, reverse=True):
            name = PurePath(record).name.partition(".")[0]
            # gcc puts the program's name first, where one command compiles and links, and Meson
            # the folder's.
            if (
                name in stems
                or any(name.endswith((f"-{stem}", f"_{stem}")) for stem in stems)
                or (name == PurePath(binary).name.partition(".")[0])
            ):
                yield record, None
        yield from compiled

    def _of(self, record: str) -> list[Placed]:
        if record not in self._read:
            try:
                key, read = ("remarks", file_signature(record)), partial(read_remarks, record, [])
                self._read[record] = self._cache.get(key, list[Placed], read)
            except (HotlensError, OSError) as error:
                self._report(Problem(f"{self._shown(record)}: {error}", "build again", "note"))
                self._read[record] = []
        return self._read[record]

    def _report(self, problem: Problem) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def _shown(self, path: str) -> str:
        return relative_to(self._environment.root, path)
