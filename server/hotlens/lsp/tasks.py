"""Commands that run ``hotlens`` on the user's program. The editor runs it, never the server."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from hotlens.binary.names import short_name
from hotlens.lsp.annotations import lens
from hotlens.lsp.editor import CancelledByUserError, Option
from hotlens.lsp.navigation import source_place_of
from hotlens.lsp.session import Annotations, Document, Session
from hotlens.model.answers import FunctionCost, ShownRecording
from hotlens.model.problems import HotlensError
from hotlens.render.common.plain import editor_text, printable
from hotlens.render.lines.findings import worded
from hotlens.workflows.destination import unused_path
from hotlens.workspace.edits import line_today
from hotlens.workspace.live.folder import WatchedFolder

#: A function is worth timing from this share of a profile, its callees included.
_HOT = 0.02
#: A call takes about 65 bytes in the workspace, and a small function has many millions.
_MOST_CALLS = 1_000_000
_REPLACE = "--force"


async def record(session: Session, *arguments: str) -> None:
    """The arguments are a command, or those of ``hotlens record`` up to ``--`` and then one."""
    watched = session.active()
    if not arguments and session.editor.is_extended:
        prompt = "The command to profile. Options of `hotlens record` go before a --"
        arguments = await _typed_command(session, prompt, watched.choices.command)
        await watched.choose(command=shlex.join(arguments))
    arguments = arguments or ("COMMAND",)
    options = arguments if arguments[0].startswith("-") else ("--", *arguments)
    if await run_task(session, watched, ["record", *options]):
        await watched.choose(chosen=())


async def run_action(session: Session, uri: str, line: int, label: str | None = None) -> None:
    """Run what a line's finding offers, on a command that the user has seen and confirmed.

    A lens gives its title as ``label``, since a line may have several.
    """
    document = session.document(uri)
    found = session.annotations(document)
    offers = [
        (shown, note)
        for shown, finding in (found.line(document, line).findings if found else ())
        for note in worded(finding)
        if note.action and label in (None, editor_text(note.label))
    ]
    if not (found and offers):
        raise HotlensError("this line offers no action")
    shown, action = offers[0][0], offers[0][1].action
    if len(offers) > 1:
        choices = [Option((shown, n.action), n.label, n.action[0]) for shown, n in offers]
        shown, action = await session.editor.pick("Run which?", choices)
    _check_subject(action[1])
    options = action[:-1] if action[-1] == "--" else action
    command = await _command_for(session, options, shown)
    if options[0] == "extract":
        if _recorded_words(shown) not in ((), command):
            question = "Another command makes other calls than those that were timed"
            await confirm(session, question, "Extract its call of that number anyway")
        stem = f"{_file_name(options[1])}-benchmark"
        path, is_taken = await _output(session, found.watched, "benchmark", stem, "")
        options = (*options, "-o", path, *[_REPLACE] * is_taken)
    await run_task(session, found.watched, [*options, "--", *command])


async def time_calls(session: Session, uri: str | None = None, line: int | None = None) -> None:
    """Time every call of the hot function that is defined on a line, or nearest above it."""
    document, line = source_place_of(session, uri, line)
    hot = _hot_functions(found, document) if (found := session.annotations(document)) else {}
    above = [at for at in hot if at <= line]
    if not (found and above):
        raise HotlensError("no hot native function is defined here")
    shown, functions = hot[max(above)]
    function = functions[0]
    if len(functions) > 1:
        function = await session.editor.pick("Time which?", [Option(f, f.name) for f in functions])
    _check_subject(name := function.symbol or function.name)
    command = await _command_for(session, ("calls", short_name(function.name)), shown)
    path, _ = await _output(session, found.watched, "timings", _file_name(function.name), ".csv")
    options = ["-o", path, "--max", str(_MOST_CALLS)]
    await run_task(session, found.watched, ["calls", name, *options, "--", *command])


def timing_lenses(session: Session, uri: str) -> list[dict[str, Any]]:
    document = session.document(uri)
    found = session.settings.lenses and session.visible_annotations(document)
    lines = _hot_functions(found, document) if found else ()
    return [lens(line, "Time calls", "timeCalls", [uri, line]) for line in lines]


def _hot_functions(
    found: Annotations, document: Document
) -> dict[int, tuple[ShownRecording, list[FunctionCost]]]:
    """Return them by today's 0-based line. Only native code that was not inlined has calls."""
    hot: dict[int, tuple[ShownRecording, list[FunctionCost]]] = {}
    for column in found.display.columns(found.index.shown):
        shown, least = column.shown, max(_HOT * column.whole, 1)
        for each in shown.summary.functions if shown.recording.kind == "cpu" else ():
            is_native = each.kind == "function" and each.instructions and each.name != "main"
            is_hot = max(each.self[column.at], each.total[column.at] or 0) >= least
            line = each.line if each.file == document.file and is_native and is_hot else None
            if line and (match := line_today(shown, document.file, line, document.text)):
                hot.setdefault(match.line - 1, (shown, []))[1].append(each)
    return hot


async def _command_for(
    session: Session, options: tuple[str, ...], shown: ShownRecording
) -> tuple[str, ...]:
    """Propose the command that a recording was made of: another would make other calls."""
    recorded = _recorded_words(shown)
    is_build = options[0] == "bench"
    if not session.editor.is_extended:
        return recorded if recorded or is_build else ("COMMAND",)
    what = "build command, if any," if is_build else "command"
    prompt = f"The {what} to run for: {shlex.join(['hotlens', *options])}"
    return await _typed_command(session, prompt, shlex.join(recorded), is_optional=is_build)


def _recorded_words(shown: ShownRecording) -> tuple[str, ...]:
    """Return none if the editor would run something else than what the user is shown."""
    try:
        command = shown.summary.run.command
        return tuple(shlex.split(command)) if stays_text(command) else ()
    except ValueError:
        return ()


async def _output(
    session: Session, watched: WatchedFolder, what: str, stem: str, suffix: str
) -> tuple[str, bool]:
    """Ask where to write, proposing a free name. Also return whether a file is to be replaced."""

    def is_taken(path: str) -> bool:
        return os.path.lexists(os.path.join(watched.root, path))

    path = unused_path(Path(watched.root, stem), suffix).name
    if session.editor.is_extended:
        typed = await session.editor.input(f"Where to write the {what}", path)
        if not (path := os.path.expanduser(typed.strip())):
            raise CancelledByUserError
    if is_taken(path):
        await confirm(session, f"{path} exists", "Replace it")
    return path, is_taken(path)


async def confirm(session: Session, question: str, consent: str) -> None:
    if not await session.editor.pick(question, [Option(False, "Cancel"), Option(True, consent)]):
        raise CancelledByUserError


def _file_name(function: str) -> str:
    return re.sub(r"\W+", "_", short_name(function), flags=re.ASCII).strip("_")[:60] or "function"


async def run_task(
    session: Session, watched: WatchedFolder, arguments: list[str], *, is_quiet: bool = False
) -> bool:
    """Run ``hotlens`` in a trusted workspace, and return whether it succeeded.

    What it writes is noticed like any other file. A quiet one's output is shown if it fails.
    """
    if not session.editor.is_extended:
        session.editor.tell(f"run this in {watched.root}: {shlex.join(['hotlens', *arguments])}")
        return False
    task = {"folder": session.uri_of(watched.root), "arguments": arguments}
    quiet = {"isQuiet": True} if is_quiet else {}
    return bool(await session.editor.request("hotlens/runTask", task | quiet))


def stays_text(text: str) -> bool:
    """In a task, VS Code would run ``${command:NAME}``."""
    return "${" not in text and text == printable(text)


def _check_subject(name: str) -> None:
    """The name comes from a recording."""
    if name.startswith("-") or not stays_text(name):
        raise HotlensError(f"nothing is run for {name!r}, which would not stay a function's name")


async def _typed_command(
    session: Session, prompt: str, last: str, is_optional: bool = False
) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(await session.editor.input(prompt, last)))
    except ValueError as error:
        raise HotlensError(f"the command cannot be read: {error}") from None
    if not (words or is_optional):
        raise CancelledByUserError
    return words
