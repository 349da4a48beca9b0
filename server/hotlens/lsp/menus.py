"""Options for an editor that cannot offer any: a generated document, and code actions."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from hotlens.lsp.files import write_files
from hotlens.model.problems import HotlensError

SUFFIX = ".hotmenu"
#: The 0-based line of the first option.
FIRST_LINE = 2
_HELP = (
    "Choose with a code action, here or back in the source file,\n"
    "or run the command `hotlens.pick NUMBER`."
)

#: Set when the running command starts to wait for the user.
_is_waiting: ContextVar[asyncio.Event] = ContextVar("is_waiting")
_commands: set[asyncio.Future[object]] = set()


class Menu(NamedTuple):
    #: Each starts with its number, from 1.
    labels: Sequence[str]
    uri: str
    #: Gets the index of a label, or None if the menu is given up.
    answer: asyncio.Future[int | None]

    def pick(self, number: int) -> None:
        if not 0 < number <= len(self.labels):
            raise HotlensError(f"the options are numbered from 1 to {len(self.labels)}")
        self.answer.set_result(number - 1)


def write_menu(title: str, labels: Sequence[str]) -> Menu:
    """Must be called by a command, whose request is then answered."""
    name, text = f"options{SUFFIX}", "\n".join([title, "", *labels, "", _HELP, ""])
    uri = (write_files({name: text.encode()}) / name).as_uri()
    _is_waiting.get().set()
    return Menu(labels, uri, asyncio.get_running_loop().create_future())


async def until_waiting(command: Awaitable[object]) -> object:
    """Return a command's result, or None once it waits on a menu: editors time requests out."""
    _is_waiting.set(is_waiting := asyncio.Event())
    _commands.add(running := asyncio.ensure_future(command))
    running.add_done_callback(_commands.discard)
    running.add_done_callback(lambda _: is_waiting.set())
    try:
        await is_waiting.wait()
    except asyncio.CancelledError:
        running.cancel()
        raise
    return running.result() if running.done() else None
