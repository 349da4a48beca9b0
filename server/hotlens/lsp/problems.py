"""Telling the user of unreadable recordings and of warnings about lines, each once."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lsprotocol import types

from hotlens.lsp.editor import Editor, lines_range
from hotlens.model.answers import Snapshot
from hotlens.model.paths import relative_to
from hotlens.render.common.plain import printable
from hotlens.render.lines.changes import warnings_of

_MOST_MESSAGES = 3

#: A 0-based line, its text and a sentence.
_Remark = tuple[int, str, str]


class Reporter:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._recordings: set[str] = set()
        self._told: set[str] = set()

    def recordings(self, snapshots: Sequence[Snapshot]) -> None:
        """Put a diagnostic on each recording that is not wholly read; a new one gets a message."""
        messages, found = [], {}
        for snapshot in snapshots:
            for status in (s for s in snapshot.statuses if s.state in ("error", "partial")):
                name = relative_to(snapshot.root, status.recording.path)
                verdict = "cannot be read" if status.state == "error" else "is partial"
                messages.append(f"{name} {verdict}: {status.message.partition(chr(10))[0]}")
                diagnostic = _diagnostic(lines_range(0), f"{name} {verdict}: {status.message}")
                found[Path(status.recording.path).as_uri()] = [diagnostic]
            messages += [str(p) for p in snapshot.problems if p.severity == "partial"]
            messages += warnings_of(snapshot.comparison) if snapshot.comparison else []
        for uri in self._recordings | found.keys():
            self._publish(uri, found.get(uri, []))
        for message in [each for each in messages if each not in self._told][:_MOST_MESSAGES]:
            self._editor.tell(message, types.MessageType.Warning)
        self._recordings, self._told = set(found), set(messages)

    def findings(self, uri: str, warnings: Iterable[_Remark], notes: Iterable[_Remark]) -> None:
        diagnostics, severities = [], types.DiagnosticSeverity
        for remarks, severity in ((warnings, severities.Warning), (notes, severities.Information)):
            for line, text, sentence in remarks:
                range = lines_range(line, line, self._editor.length(text))
                range.start.character = self._editor.length(text[: len(text) - len(text.lstrip())])
                diagnostics.append(_diagnostic(range, sentence, severity))
        if uri not in self._recordings:
            self._publish(uri, diagnostics)

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        if diagnostics != self._published.pop(uri, []):
            self._editor.publish(uri, diagnostics)
        if diagnostics:
            self._published[uri] = diagnostics


def _diagnostic(
    range: types.Range,
    message: str,
    severity: types.DiagnosticSeverity = types.DiagnosticSeverity.Warning,
) -> types.Diagnostic:
    return types.Diagnostic(
        range=range,
        message=printable(message, keep="\n"),
        severity=severity,
        source="hotlens",
    )
