"""Lenses and hovers that need the worker: hot loops, and code that no recording has."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from hotlens.lsp.session import Annotations, Document, Session
from hotlens.model.listings import GeneratedLines
from hotlens.model.loops import Loops, MachineLoop
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError
from hotlens.model.questions import FindLoops, LinesWithCode
from hotlens.render.code.loops import loop_hover, loop_lens
from hotlens.render.common import markdown
from hotlens.render.lines.hints import SEPARATOR
from hotlens.source.matching import match_lines
from hotlens.source.text import C_SUFFIXES
from hotlens.workspace.live.views import FileIndex

#: A loop with less of the recording gets no lens.
_HOT = 0.01
#: How long a request waits before it does without; the editor is then told to ask again.
_PATIENCE_SECONDS = 2.0
#: No snapshot changes with a build, so the builds are looked at again after this long.
_FRESH_SECONDS = 2.0
_COMPILED = (*C_SUFFIXES, ".rs", ".go", ".zig", ".d", ".swift", ".f", ".f90", ".F90", ".s", ".S")


@dataclass
class Generated:
    """What is known of one file. Its methods take and give today's 0-based lines."""

    loops: list[Loops] = field(default_factory=list)
    built: GeneratedLines = field(default_factory=GeneratedLines)

    def lenses(self, document: Document) -> Iterator[tuple[int, str, str, int]]:
        """Yield the line, the title, the command and the line that this is about."""
        for line, loops, copies in self.statements(document):
            yield line, loop_lens(loops, copies), "showLoop", line
        follow = (
            match_lines(self.built.text, document.text, document.file).forward
            if self.built.text
            else None
        )
        for head, largest in self.built.functions.items():
            if follow and (match := follow(head)):
                target = follow(largest) or match
                yield match.line - 1, "Show instructions", "showCode", target.line - 1

    def hover(self, document: Document, line: int, link: str) -> Iterator[str]:
        if count := self.instructions(document, line):
            parts = markdown.link("Show instructions", link), counted(count, "instruction")
            yield SEPARATOR.join(parts)
            yield from (f"⚠ {markdown.text(note)}" for note in self.built.notes[:1])
        for at, loops, copies in self.statements(document):
            if at == line:
                yield from loop_hover(loops, copies)
            elif remarks := [remark for loop in copies for remark in loop.remarks]:
                recorded = match_lines(
                    loops.sources[document.file], document.text, document.file
                ).backward(line + 1)
                messages = dict.fromkeys(each.message for each in remarks if each.line in recorded)
                yield from (markdown.text(f"Compiler: {message}") for message in messages)

    def instructions(self, document: Document, line: int) -> int:
        if not self.built.instructions:
            return 0
        lines = match_lines(self.built.text, document.text, document.file).backward(line + 1)
        return sum(self.built.instructions.get(each, 0) for each in lines)

    def statements(self, document: Document) -> Iterator[tuple[int, Loops, list[MachineLoop]]]:
        for loops in self.loops:
            follow = match_lines(
                loops.sources.get(document.file, ""), document.text, document.file
            ).forward
            copies: dict[int, list[MachineLoop]] = defaultdict(list)
            for loop in loops.loops:
                if match := follow(loop.line):
                    copies[match.line - 1].append(loop)
            yield from ((line, loops, each) for line, each in copies.items())


@dataclass
class _Asked:
    known: Generated = field(default_factory=Generated)
    task: asyncio.Task[None] | None = None
    #: When the last answer came; 0 before the first.
    answered: float = 0.0
    is_awaited: bool = False


_asked: WeakKeyDictionary[FileIndex, _Asked] = WeakKeyDictionary()


async def generated(session: Session, found: Annotations) -> Generated:
    """Only the first request after a change of snapshot waits."""
    index, asked = found.index, _asked.setdefault(found.index, _Asked())
    if index.shown:
        has_code = any(
            f.instructions for shown in index.shown for f in shown.summary.functions[:50]
        )
        is_due = has_code and not asked.task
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


def forget() -> None:
    _asked.clear()


async def _ask(session: Session, found: Annotations, asked: _Asked) -> None:
    index, worker, known = found.index, found.watched.worker, Generated()
    with suppress(HotlensError):
        if index.shown:
            recordings = tuple(shown.recording for shown in index.shown)
            question = FindLoops(recordings, index.snapshot.selection.filter, index.file, _HOT)
            known.loops = await worker.answer(question)
        else:
            known.built = await worker.answer(LinesWithCode(index.file))
    is_changed, asked.known, asked.answered = known != asked.known, known, time.monotonic()
    if is_changed and not asked.is_awaited:
        session.editor.refresh()
