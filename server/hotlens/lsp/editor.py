"""What the server asks of an editor, in whichever way that editor can do it."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from hotlens.lsp.menus import FIRST_LINE, Menu, write_menu
from hotlens.render.common.plain import editor_text, printable

#: The standard protocol offers options as the buttons of a message.
_MOST_BUTTONS = 60

_T = TypeVar("_T")


class Option(NamedTuple, Generic[_T]):
    value: _T
    label: str
    description: str = ""


class CancelledByUserError(Exception):
    pass


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        #: Set by the user, for an editor that leaves this out of its capabilities.
        self.shows_documents = False
        self._menu: Menu | None = None

    @property
    def menu(self) -> Menu | None:
        """The options that wait for an answer, in an editor that cannot offer them itself."""
        return self._menu if self._menu and not self._menu.answer.done() else None

    def can(self, capability: str) -> bool:
        try:
            return bool(attrgetter(capability)(self._server.client_capabilities))
        except AttributeError:
            return False

    @property
    def is_extended(self) -> bool:
        """Whether it knows the ``hotlens/`` messages."""
        experimental = self._server.client_capabilities.experimental
        return isinstance(experimental, dict) and bool(experimental.get("hotlens"))

    def length(self, text: str) -> int:
        """Measure text in the agreed position encoding."""
        encoding = self._server.workspace.position_encoding
        if text.isascii() or encoding == types.PositionEncodingKind.Utf32:
            return len(text)
        if encoding == types.PositionEncodingKind.Utf8:
            return len(text.encode(errors="surrogatepass"))
        return len(text.encode("utf-16-le", "surrogatepass")) // 2

    def tell(self, message: str, type: types.MessageType = types.MessageType.Info) -> None:
        message = editor_text(f"Hotlens: {message}", keep="\n")
        self._server.window_show_message(types.ShowMessageParams(type=type, message=message))

    def refresh(self) -> None:
        if self.can("workspace.inlay_hint.refresh_support"):
            self._server.workspace_inlay_hint_refresh(None)
        if self.can("workspace.code_lens.refresh_support"):
            self._server.workspace_code_lens_refresh(None)
        if self.is_extended:
            self._server.protocol.notify("hotlens/changed", {})

    def publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        params = types.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics)
        self._server.text_document_publish_diagnostics(params)

    def show(
        self,
        uri: str,
        selection: types.Range | None = None,
        takes_focus: bool = True,
        otherwise: str = "open",
    ) -> types.Location | None:
        """Open a document at a place or, without one, in another program such as a browser."""
        if self.can("window.show_document.support") or self.shows_documents:
            self._server.window_show_document(
                types.ShowDocumentParams(
                    uri=uri, selection=selection, take_focus=takes_focus, external=selection is None
                )
            )
        else:
            line = f":{selection.start.line + 1}" if selection else ""
            self.tell(f"{otherwise} {to_fs_path(uri)}{line}")
        return types.Location(uri=uri, range=selection) if selection else None

    async def pick(self, title: str, options: Sequence[Option[_T]]) -> _T:
        """Raises ``CancelledByUserError`` if nothing is picked."""
        if self.is_extended:
            items = [
                {"label": editor_text(o.label), "description": editor_text(o.description)}
                for o in options
            ]
            index: int = await self.request("hotlens/pick", {"title": title, "items": items})
            return options[index].value
        by_title = {
            printable(f"{number}. {option.label}  {option.description}".rstrip()): option.value
            for number, option in enumerate(options, 1)
        }
        if not self.can("window.show_message"):
            return options[await self._pick_from_menu(title, [*by_title])].value
        params = types.ShowMessageRequestParams(
            type=types.MessageType.Info,
            message=title,
            actions=[types.MessageActionItem(title=each) for each in by_title][:_MOST_BUTTONS],
        )
        return by_title[(await self.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)).title]

    async def _pick_from_menu(self, title: str, labels: list[str]) -> int:
        if self.menu:
            self.menu.answer.set_result(None)
        self._menu = menu = write_menu(title, labels)
        self.show(menu.uri, lines_range(FIRST_LINE), otherwise="choose with a code action, or open")
        if (index := await menu.answer) is None:
            raise CancelledByUserError
        return index

    async def input(self, prompt: str, value: str = "") -> str:
        """Only for an extended editor."""
        params = {"prompt": editor_text(prompt), "value": value}
        return str(await self.request("hotlens/input", params))

    async def request(self, method: str, params: object) -> Any:
        try:
            answer = await self._server.protocol.send_request_async(method, params)
        except JsonRpcException:
            answer = None
        if answer is None:
            raise CancelledByUserError
        return answer


class ProgressBar:
    """Shows one workspace's work, once the editor has agreed to."""

    _numbers = count()

    def __init__(self, server: LanguageServer, on_cancel: Callable[[], None]) -> None:
        self._server, self._on_cancel = server, on_cancel
        self._latest: tuple[str, float | None] | None = None
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def report(self, message: str | None, fraction: float | None) -> None:
        """None for a message ends the bar."""
        self._latest = None if message is None else (message, fraction)
        self._changed.set()
        is_wanted = self._latest and Editor(self._server).can("window.work_done_progress")
        if is_wanted and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._show(f"hotlens-{next(self._numbers)}"))

    async def _show(self, token: str) -> None:
        progress = self._server.work_done_progress
        try:
            await progress.create_async(token)
        except JsonRpcException:
            return
        progress.begin(token, types.WorkDoneProgressBegin(title="Hotlens", cancellable=True))
        progress.tokens[token].add_done_callback(lambda _: self._on_cancel())
        while self._latest:
            message, fraction = self._latest
            message = editor_text(message) + ("" if fraction is None else f" {fraction:.0%}")
            progress.report(token, types.WorkDoneProgressReport(message=message))
            self._changed.clear()
            await self._changed.wait()
        progress.end(token, types.WorkDoneProgressEnd())


def lines_range(first: int, last: int | None = None, end: int = 0) -> types.Range:
    """Lines are 0-based."""
    return types.Range(
        start=types.Position(line=first, character=0),
        end=types.Position(line=first if last is None else last, character=end),
    )
