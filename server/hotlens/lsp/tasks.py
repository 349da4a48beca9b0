"""Commands that run ``hotlens`` on the user's program. The editor runs it, never the server."""

import shlex

from hotlens.lsp.editor import CancelledByUserError
from hotlens.lsp.session import Session
from hotlens.model.problems import HotlensError
from hotlens.render.common.plain import printable
from hotlens.workspace.live.folder import WatchedFolder


async def record(session: Session, *arguments: str) -> None:
    """The arguments are a command, or those of ``hotlens record`` up to ``--`` and then one."""
    watched = session.active()
    if not arguments and session.editor.is_extended:
        prompt = "The command to profile. Options of `hotlens record` go before a --"
        arguments = await _typed_command(session, prompt, watched.choices.command)
        await watched.choose(command=shlex.join(arguments))
    arguments = arguments or ("COMMAND",)
    options = arguments if arguments[0].startswith("-") else ("--", *arguments)
    if await _run_task(session, watched, ["record", *options]):
        await watched.choose(chosen=())


async def run_action(session: Session, uri: str, line: int) -> None:
    """Run what a line's finding offers. The program comes from the user, never from a recording."""
    document = session.document(uri)
    found, watched = session.annotations(document), session.folder_of(document.file)
    notes = found.notes(document, line) if found else []
    action = next((note.action for note in notes if note.action), None)
    if not (action and watched):
        raise HotlensError("this line offers no action")
    _check_subject(action[1])
    options = action[:-1] if action[-1] == "--" else action
    command: tuple[str, ...] = ("COMMAND",)
    if session.editor.is_extended:
        prompt = f"The command to run for: {shlex.join(['hotlens', *options])}"
        last = watched.choices.command.rpartition(" -- ")[2]
        command = await _typed_command(session, prompt, last)
    await _run_task(session, watched, [*options, "--", *command])


async def _run_task(session: Session, watched: WatchedFolder, arguments: list[str]) -> bool:
    """Run ``hotlens`` in a trusted workspace, and return whether it succeeded.

    What it writes is noticed like any other file.
    """
    if not session.editor.is_extended:
        session.editor.tell(f"run this in {watched.root}: {shlex.join(['hotlens', *arguments])}")
        return False
    task = {"folder": session.uri_of(watched.root), "arguments": arguments}
    return bool(await session.editor.request("hotlens/runTask", task))


def _check_subject(name: str) -> None:
    """The name comes from a recording. In a task, VS Code would run ``${command:NAME}``."""
    if name.startswith("-") or "${" in name or name != printable(name):
        raise HotlensError(f"nothing is run for {name!r}, which would not stay a function's name")


async def _typed_command(session: Session, prompt: str, last: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(await session.editor.input(prompt, last)))
    except ValueError as error:
        raise HotlensError(f"the command cannot be read: {error}") from None
    if not words:
        raise CancelledByUserError
    return words
