"""Lenses and hovers that need the worker: hot loops, and code that no recording has."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hotlens.lsp.session import Annotations, Document, Session
from hotlens.model.answers import ShownRecording, Snapshot
from hotlens.model.listings import GeneratedLines
from hotlens.model.loops import Loops, MachineLoop
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.model.questions import FindLoops, LinesWithCode
from hotlens.render.code.loops import loop_hover, loop_lens, remarks_on
from hotlens.render.common import markdown
from hotlens.render.lines.hints import SEPARATOR
from hotlens.source.matching import LineMap, match_lines
from hotlens.source.text import C_SUFFIXES
from hotlens.workspace.live.answering import Compilable
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.live.views import FileIndex

#: A loop with less of the recording gets no lens.
_HOT = 0.01
#: How long a request waits before it does without; the editor is then told to ask again.
_PATIENCE_SECONDS = 2.0
#: Nothing watches what a terminal compiles into the cache, so that is looked at this often.
_FRESH_SECONDS = 2.0
_COMPILED = (*C_SUFFIXES, ".rs", ".go", ".zig", ".d", ".swift", ".f", ".f90", ".F90", ".s", ".S")


class HotLoop(NamedTuple):
    """A loop statement, and the machine loops that it became."""

    #: Today's, from 0.
    line: int
    loops: Loops
    #: Hottest first.
    copies: list[MachineLoop]
    #: Its code has been edited since the recording.
    is_old: bool

    @property
    def title(self) -> str:
        first, *others = self.by_kernel()
        title = loop_lens(self.loops, first.copies) + " (old)" * self.is_old
        return title + f"{SEPARATOR}{counted(len(others), 'more kernel')}" * bool(others)

    def by_kernel(self) -> "list[HotLoop]":
        """A generator's helper may emit the branch of loops that have nothing else in common."""
        kernels: dict[str, list[MachineLoop]] = defaultdict(list)
        for loop in self.copies:
            kernels[loop.code if loop.is_jit else ""].append(loop)
        return [self._replace(copies=copies) for copies in kernels.values()]


@dataclass
class Generated:
    """What is known of one file. Its methods take and give today's 0-based lines."""

    loops: list[Loops] = field(default_factory=list)
    built: GeneratedLines = field(default_factory=GeneratedLines)
    #: The functions of a file that no build has debug lines for, but that can be compiled.
    compilable: GeneratedLines = field(default_factory=GeneratedLines)

    def lenses(
        self, document: Document, sampled: Collection[int]
    ) -> Iterator[tuple[int, str, str, int]]:
        """Yield the line, the title, the command and the line that this is about.

        The functions on the ``sampled`` lines lead to their instructions already.
        """
        for loop in hot_loops(self.loops, document):
            yield loop.line, loop.title, "showLoop", loop.line
        for found, title, command in (
            (self.built, "Show instructions", "showCode"),
            (self.compilable, "Compile and show instructions", "compile"),
        ):
            for head, largest in found.functions.items():
                follow = _since(found.text, document).forward
                if (match := follow(head)) and match.line - 1 not in sampled:
                    yield match.line - 1, title, command, (follow(largest) or match).line - 1

    def hover(self, document: Document, line: int, link: str | None) -> Iterator[str]:
        """``link`` leads to the line's instructions; None if a recording tells of those."""
        if link and (count := self.instructions(document, line)):
            parts = markdown.link("Show instructions", link), counted(count, "instruction")
            yield SEPARATOR.join(parts)
            yield from (f"⚠ {markdown.text(note)}" for note in self.built.notes[:1])
        for at, loops, copies, is_old in hot_loops(self.loops, document):
            if at == line:
                yield from ["⚠ This loop has been edited since the recording."] * is_old
                yield from loop_hover(loops, copies)
        for loops in self.loops:
            recorded = _since(loops.sources.get(document.file, ""), document)
            yield from remarks_on(loops, document.file, recorded.backward(line + 1))

    def instructions(self, document: Document, line: int) -> int:
        if not self.built.instructions:
            return 0
        lines = _since(self.built.text, document).backward(line + 1)
        return sum(self.built.instructions.get(each, 0) for each in lines)


def hot_loops(found: Sequence[Loops], document: Document) -> Iterator[HotLoop]:
    for loops in found:
        matched = _since(loops.sources.get(document.file, ""), document)
        copies: dict[int, list[MachineLoop]] = defaultdict(list)
        for loop in loops.loops:
            if loop.file == document.file and (match := matched.forward(loop.line)):
                copies[match.line - 1].append(loop)
        for line, (loop, *others) in copies.items():
            is_old = matched.has_edits(loop.first_line or loop.line, max(loop.last_line, loop.line))
            yield HotLoop(line, loops, [loop, *others], is_old)


@dataclass
class _Asked:
    known: Generated = field(default_factory=Generated)
    task: asyncio.Task[None] | None = None
    #: When the last answer came; 0 before the first.
    answered: float = 0.0
    is_awaited: bool = False


_asked: WeakKeyDictionary[FileIndex, _Asked] = WeakKeyDictionary()
_all_loops: WeakKeyDictionary[WatchedFolder, tuple[Snapshot, asyncio.Task[list[Loops]]]]
_all_loops = WeakKeyDictionary()


async def generated(session: Session, found: Annotations) -> Generated:
    """Only the first request after a change of snapshot waits."""
    index, asked = found.index, _asked.setdefault(found.index, _Asked())
    if index.shown:
        is_due = not asked.task and any(map(_has_code, index.shown))
    else:
        is_idle = not asked.task or asked.task.done()
        is_old = time.monotonic() - asked.answered > _FRESH_SECONDS
        is_due = is_idle and is_old and found.watched.is_complete and index.file.endswith(_COMPILED)
    if is_due:
        asked.task = asyncio.create_task(_ask(session, found, asked))
    if asked.task and not asked.answered and not found.watched.worker.is_reading:
        asked.is_awaited = True
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(asked.task), _PATIENCE_SECONDS)
        asked.is_awaited = False
    return asked.known


def loops_of(session: Session, watched: WatchedFolder) -> list[Loops]:
    """Return a folder's hot loops; none until they are known, when the editor is told."""
    snapshot = watched.snapshot

    async def find() -> list[Loops]:
        if found := await _find_loops(watched, snapshot, snapshot.shown, None):
            session.editor.refresh()
        return found

    if watched not in _all_loops or _all_loops[watched][0] is not snapshot:
        _all_loops[watched] = snapshot, asyncio.create_task(find())
    task = _all_loops[watched][1]
    return task.result() if task.done() else []


def forget() -> None:
    _asked.clear()


async def _ask(session: Session, found: Annotations, asked: _Asked) -> None:
    index, worker, known = found.index, found.watched.worker, Generated()
    known.loops = await _find_loops(found.watched, index.snapshot, index.shown, index.file)
    # A header's code may be most of the binary, and would hold up the hovers of its numbers.
    is_slow = index.shown and ".h" in os.path.splitext(index.file)[1]
    with suppress(HotlensError):
        if index.file.endswith(_COMPILED) and not is_slow:
            known.built = await worker.answer(LinesWithCode(index.file))
        if not (known.built.instructions or index.shown) and session.editor.is_extended:
            known.compilable = await worker.answer(Compilable(index.file))
    is_changed, asked.known, asked.answered = known != asked.known, known, time.monotonic()
    if is_changed and not asked.is_awaited:
        session.editor.refresh()


async def _find_loops(
    watched: WatchedFolder, snapshot: Snapshot, shown: Sequence[ShownRecording], file: str | None
) -> list[Loops]:
    with suppress(HotlensError):
        if recordings := tuple(each.recording for each in shown if _has_code(each)):
            question = FindLoops(recordings, snapshot.selection.filter, file, _HOT)
            return await watched.worker.answer(question)
    return []


def _has_code(shown: ShownRecording) -> bool:
    return any(function.instructions for function in shown.summary.functions[:50])


def _since(text: str, document: Document) -> LineMap:
    return match_lines(text, document.text, document.file)
