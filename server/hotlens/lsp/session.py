"""The server's state: the editor's settings, its folders and its open documents."""

import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from hotlens.lsp import menus
from hotlens.lsp.editor import Editor, ProgressBar, lines_range
from hotlens.lsp.files import LISTING_SUFFIX
from hotlens.lsp.problems import Reporter
from hotlens.model.answers import ShownRecording
from hotlens.model.problems import HotlensError
from hotlens.render.common.notes import Note
from hotlens.render.lines.findings import worded
from hotlens.render.lines.hints import Display, hint
from hotlens.render.lines.lenses import Lens
from hotlens.source.text import read_source, split_lines
from hotlens.workspace.core import Setup
from hotlens.workspace.edits import Texts, line_today
from hotlens.workspace.live.folder import WatchedFolder
from hotlens.workspace.live.views import FileIndex, LineView


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    recordings: tuple[str, ...] = ()
    sysroot: str = ""
    debuginfod: bool = False
    minimum_percent: float = 0.0
    lenses: bool = True
    show_document: bool = False


@dataclass
class Document:
    uri: str
    #: Its real path.
    file: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)


@dataclass
class Annotations:
    """What is worked out once per file and snapshot, whatever the edits."""

    watched: WatchedFolder
    index: FileIndex
    display: Display
    lenses: list[Lens] | None = field(default=None)

    @cached_property
    def warnings(self) -> list[tuple[ShownRecording, int, Note]]:
        """Each is on a recorded line."""
        return [
            (shown, finding.line, note)
            for shown in self.index.shown
            for finding in shown.summary.files[self.index.file].findings
            for note in worded(finding)
            if note.severity == "warning"
        ]

    def notes(self, document: Document, line: int) -> list[Note]:
        return [
            note for _, finding in self.line(document, line).findings for note in worded(finding)
        ]

    def line(self, document: Document, line: int) -> LineView:
        """``line`` is 0-based, as in the protocol."""
        return self.index.line(document.text, line + 1)


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self.editor = Editor(server)
        self.settings = Settings()
        #: By each folder's path as the editor spells it.
        self.folders: dict[str, WatchedFolder] = {}
        #: False while ``last_place`` is merely the top of the file that was last opened.
        self.knows_line = False
        self._last_place: tuple[str, int] | None = None
        #: The documents that are compiled at every save, each with the line to show.
        self.followed: dict[str, int] = {}
        #: For those that are being compiled, whether they have been saved since.
        self.saved_again: dict[str, bool] = {}
        #: By document, the lines and the hints of an editor that cannot be told to ask again.
        self._drawn: dict[str, tuple[range, dict[int, str]]] = {}
        self._is_stale = False
        self._server, self._reporter = server, Reporter(self.editor)
        self._open: dict[str, Document] = {}
        self._annotations: dict[str, Annotations] = {}

    @property
    def last_place(self) -> tuple[str, int] | None:
        """The line that the editor last asked about, for commands that come without one."""
        return self._last_place

    @last_place.setter
    def last_place(self, place: tuple[str, int]) -> None:
        self._last_place, self.knows_line = place, True

    def configure(self, settings: Any) -> None:
        if not isinstance(settings, dict):
            return
        try:
            self.settings = msgspec.convert(settings.get("hotlens", settings), Settings)
        except msgspec.ValidationError as error:
            self.editor.tell(f"its settings are ignored: {error}", types.MessageType.Warning)
        self.editor.shows_documents = self.settings.show_document
        for watched in self.folders.values():
            watched.configure(self._setup(watched.root))
            self._on_update(watched)

    def add_folder(self, uri: str) -> None:
        if (path := to_fs_path(uri)) and path not in self.folders:
            setup = self._setup(os.path.realpath(path))
            bar = ProgressBar(self._server, lambda: watched.cancel())
            watched: WatchedFolder = WatchedFolder(setup, self._on_update, bar.report)
            self.folders[path] = watched

    def remove_folder(self, uri: str) -> None:
        if watched := self.folders.pop(to_fs_path(uri) or "", None):
            watched.close()
            self._on_update(watched)

    def open(self, uri: str, text: str) -> None:
        self.edit(uri, text)
        if not uri.endswith((menus.SUFFIX, LISTING_SUFFIX)):
            self._last_place, self.knows_line = (uri, 0), False

    def edit(self, uri: str, text: str) -> None:
        self._drawn.pop(uri, None)
        if path := to_fs_path(uri):
            known = self._open.get(uri)
            self._open[uri] = Document(uri, known.file if known else os.path.realpath(path), text)
            self._report_findings(self._open[uri])

    def note_drawn(self, uri: str, lines: range, hints: dict[int, str]) -> None:
        """Lines are 1-based."""
        if uri in self._open and self.editor.can("text_document.publish_diagnostics"):
            self._drawn[uri], self._is_stale = (lines, hints), False
            self._report_findings(self._open[uri])

    def close(self, uri: str) -> None:
        self._drawn.pop(uri, None)
        if document := self._open.pop(uri, None):
            self._annotations.pop(document.file, None)
            self._reporter.findings(uri, [], [])

    def document(self, uri: str) -> Document:
        """Return an open document, or else the saved file."""
        return self._open.get(uri) or self._saved(uri, os.path.realpath(to_fs_path(uri) or ""))

    def document_of(self, file: str) -> Document:
        """Return a file under the name by which the editor knows it."""
        if document := next((d for d in self._open.values() if d.file == file), None):
            return document
        return self._saved(self.uri_of(file), file)

    def texts(self) -> Texts:
        """Return a reader of today's files, unsaved edits included. It reads each once."""
        unsaved = {document.file: document.text for document in self._open.values()}
        return cache(lambda file: unsaved[file] if file in unsaved else read_source(file))

    def uri_of(self, file: str) -> str:
        for spelt, watched in self.folders.items():
            if Path(file).is_relative_to(watched.root):
                return (spelt / Path(file).relative_to(watched.root)).as_uri()
        return Path(file).as_uri()

    def follow(self, shown: ShownRecording, file: str, line: int) -> types.Location | None:
        """Find a recorded line in the editor; None if it has been deleted."""
        document = self.document_of(file)
        match = line_today(shown, file, line, document.text)
        return match and types.Location(uri=document.uri, range=lines_range(match.line - 1))

    def folder_of(self, file: str) -> WatchedFolder | None:
        """Return the folder that has numbers for a file, or else the innermost that holds it."""

        def rank(watched: WatchedFolder) -> tuple[bool, int]:
            return any(file in s.summary.files for s in watched.snapshot.shown), len(watched.root)

        holding = (
            watched for watched in self.folders.values() if Path(file).is_relative_to(watched.root)
        )
        return max(holding, key=rank, default=None)

    def active(self) -> WatchedFolder:
        """Return the folder that the user is working in."""
        if not self.folders:
            raise HotlensError("no folder is open; open the one that holds the sources")
        watched = self.last_place and self.folder_of(self.document(self.last_place[0]).file)
        return watched or max(
            self.folders.values(), key=lambda watched: bool(watched.snapshot.shown)
        )

    def display(self, watched: WatchedFolder) -> Display:
        return Display(watched.choices.metric, watched.choices.cost, self.settings.minimum_percent)

    def annotations(self, document: Document) -> Annotations | None:
        if document.file not in self._annotations and (watched := self.folder_of(document.file)):
            index = FileIndex(watched.snapshot, document.file)
            self._annotations[document.file] = Annotations(watched, index, self.display(watched))
        return self._annotations.get(document.file)

    def visible_annotations(self, document: Document) -> Annotations | None:
        annotations = self.annotations(document)
        return annotations if annotations and annotations.watched.choices.is_on else None

    def _saved(self, uri: str, file: str) -> Document:
        return Document(uri, file, read_source(file) or "")

    def _setup(self, root: str) -> Setup:
        def resolved(path: str) -> str:
            return os.path.realpath(os.path.join(root, os.path.expanduser(path)))

        others = tuple(map(resolved, self.settings.recordings))
        sysroot = self.settings.sysroot and resolved(self.settings.sysroot)
        return Setup(root, others, sysroot, self.settings.debuginfod)

    def _on_update(self, watched: WatchedFolder) -> None:
        self._annotations.clear()
        self.editor.refresh()
        while watched.notices:
            self.editor.tell(watched.notices.pop(0))
        if watched.is_complete:
            self._reporter.recordings([e.snapshot for e in self.folders.values() if e.is_complete])
        for document in self._open.values():
            self._report_findings(document)
        stale = map(self._corrections, self._open.values())
        was_stale, self._is_stale = self._is_stale, any(stale)
        if self._is_stale and not was_stale:
            self.editor.tell("the numbers have changed; marked lines show old ones until an edit")

    def _report_findings(self, document: Document) -> None:
        annotations = self.visible_annotations(document)
        warnings = [
            (match.line - 1, document.lines[match.line - 1], note.sentence)
            for shown, line, note in (annotations.warnings if annotations else ())
            if (match := line_today(shown, document.file, line, document.text))
            and match.line <= len(document.lines)
        ]
        self._reporter.findings(document.uri, warnings, self._corrections(document))

    def _corrections(self, document: Document) -> list[tuple[int, str, str]]:
        """Say what the hints that the editor still shows have become."""
        if document.uri not in self._drawn or not (found := self.annotations(document)):
            return []
        (lines, drawn), snapshot = self._drawn[document.uri], found.index.snapshot
        columns = found.display.columns(snapshot.shown)
        views = found.index.lines(document.text, lines) if found.watched.choices.is_on else {}
        hints = {line: hint(snapshot, view, found.display, columns) for line, view in views.items()}
        return [
            (
                line - 1,
                document.lines[line - 1],
                f"now {hints.get(line) or 'nothing'} (an edit redraws the hint)",
            )
            for line in sorted({*drawn, *hints})
            if drawn.get(line, "") != hints.get(line, "") and line <= len(document.lines)
        ]
