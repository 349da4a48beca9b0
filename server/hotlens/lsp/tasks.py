"""Commands that run ``hotlens`` on the user's program. The editor runs it, never the server."""

import shlex

from hotlens.lsp.session import Session
from hotlens.model.problems import HotlensError
from hotlens.workspace.live import Live


async def record(session: Session, *arguments: str) -> None:
    """The arguments are a command, or those of ``hotlens record`` up to ``--`` and then one."""
    live = session.active()
    if not arguments and session.editor.is_extended:
        prompt = "The command to profile. Options of `hotlens record` go before a --"
        typed = await session.editor.input(prompt, live.choices.command)
        try:
            arguments = tuple(shlex.split(typed))
        except ValueError as error:
            raise HotlensError(f"the command cannot be read: {error}") from None
        if not arguments:
            return
        await live.choose(command=typed)
    arguments = arguments or ("COMMAND",)
    options = arguments if arguments[0].startswith("-") else ("--", *arguments)
    if await run_task(session, live, ["record", *options]):
        await live.choose(chosen=())


async def run_task(session: Session, live: Live, arguments: list[str]) -> bool:
    """Run ``hotlens`` in a trusted workspace, and return whether it succeeded.

    What it writes is noticed like any other file.
    """
    if not session.editor.is_extended:
        session.editor.tell(f"run this in {live.root}: {shlex.join(['hotlens', *arguments])}")
        return False
    task = {"folder": session.uri_of(live.root), "arguments": arguments}
    return bool(await session.editor.request("hotlens/runTask", task))
