"""The language server: which function answers which message."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import msgspec
from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.protocol import (
    JsonRPCResponseMessage,
    LanguageServerProtocol,
    default_converter,
    lsp_method,
)

from hotlens.children import take_standard_streams
from hotlens.lsp import (
    annotations,
    choosing,
    compiling,
    fallbacks,
    listings,
    menus,
    navigation,
    panels,
    tasks,
    views,
)
from hotlens.lsp.editor import CancelledByUserError
from hotlens.lsp.session import Session
from hotlens.model.problems import HotlensError

_Command = Callable[..., Awaitable[object]]


async def _show_overview(session: Session) -> object:
    if not (options := [*views.overview_options(session)]):
        raise HotlensError("no recording was found; make one with `hotlens record -- COMMAND`")
    picked = await session.editor.pick("Recordings, choices and rankings", options)
    return await _COMMANDS[picked["command"].removeprefix("hotlens.")](
        session, *picked["arguments"]
    )


#: Each is called with the session and its arguments, which are checked against its annotations.
_COMMANDS: dict[str, _Command] = {
    "showCode": fallbacks.show_code,
    "chooseCode": fallbacks.choose_code,
    "showLoop": compiling.show_loop,
    "compile": compiling.compile,
    "followSaves": compiling.follow_saves,
    "showFunction": navigation.show_function,
    "showLine": navigation.show_line,
    "nextHotLine": navigation.next_hot_line,
    "previousHotLine": navigation.previous_hot_line,
    "showHotLines": navigation.show_hot_lines,
    "showChanges": navigation.show_changes,
    "showFindings": navigation.show_findings,
    "showOverview": _show_overview,
    "explain": navigation.explain,
    "showPanel": panels.show_panel,
    "showReport": panels.show_report,
    "openLine": panels.open_line,
    "pick": fallbacks.pick,
    "record": tasks.record,
    "timeCalls": tasks.time_calls,
    "runAction": tasks.run_action,
    "toggle": choosing.toggle,
    "refresh": choosing.refresh,
    "clear": choosing.clear,
    "setFilter": choosing.set_filter,
    "openRecording": choosing.open_recording,
    "closeRecording": choosing.close_recording,
    "chooseRecording": choosing.choose_recording,
    "setBaseline": choosing.set_baseline,
    "clearBaseline": choosing.clear_baseline,
    "setComparison": choosing.set_comparison,
    "setMetric": choosing.set_metric,
    "setCost": choosing.set_cost,
    "setThread": choosing.set_thread,
    "setTimeRange": choosing.set_time_range,
    "setKernel": choosing.set_kernel,
    "setSyntax": choosing.set_syntax,
}


def run() -> None:
    streams = take_standard_streams()
    logging.basicConfig(level=logging.ERROR)
    server = LanguageServer(
        "hotlens",
        version("hotlens"),
        types.TextDocumentSyncKind.Full,
        protocol_cls=_Protocol,
        converter_factory=_converter,
    )
    session = Session(server)
    for method, handler in _FEATURES.items():
        server.feature(method)(_feature(session, handler))
    for name, command in _COMMANDS.items():
        server.command(f"hotlens.{name}")(_command(session, command))
    server.feature(types.INITIALIZED)(lambda params: _open_folders(session, server))
    server.start_io(*streams)  # type: ignore[arg-type]


class _Protocol(LanguageServerProtocol):
    """The session keeps the documents. pygls's own handler leaks a future at every keystroke."""

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE](params)


def _open_folders(session: Session, server: LanguageServer) -> None:
    folders = [folder.uri for folder in server.workspace.folders.values()]
    for uri in folders or filter(None, [server.workspace.root_uri]):
        session.add_folder(uri)


def _change_folders(session: Session, params: types.DidChangeWorkspaceFoldersParams) -> None:
    for folder in params.event.removed:
        session.remove_folder(folder.uri)
    for folder in params.event.added:
        session.add_folder(folder.uri)


def _open(session: Session, params: types.DidOpenTextDocumentParams) -> None:
    session.open(params.text_document.uri, params.text_document.text)


def _change(session: Session, params: types.DidChangeTextDocumentParams) -> None:
    for change in params.content_changes[-1:]:
        session.edit(params.text_document.uri, change.text)


def _shut_down(session: Session, params: None) -> None:
    for watched in session.folders.values():
        watched.close()


_FEATURES: dict[str, Callable[[Session, Any], object]] = {
    types.INITIALIZE: lambda session, p: session.configure(p.initialization_options),
    types.SHUTDOWN: _shut_down,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION: lambda session, p: session.configure(p.settings),
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: _change_folders,
    types.TEXT_DOCUMENT_DID_OPEN: _open,
    types.TEXT_DOCUMENT_DID_CHANGE: _change,
    types.TEXT_DOCUMENT_DID_SAVE: compiling.did_save,
    types.TEXT_DOCUMENT_DID_CLOSE: lambda session, p: session.close(p.text_document.uri),
    types.TEXT_DOCUMENT_INLAY_HINT: fallbacks.inlay_hints,
    types.INLAY_HINT_RESOLVE: annotations.resolve_hint,
    types.TEXT_DOCUMENT_CODE_LENS: fallbacks.code_lenses,
    types.TEXT_DOCUMENT_HOVER: annotations.hover,
    types.TEXT_DOCUMENT_CODE_ACTION: fallbacks.code_actions,
    types.TEXT_DOCUMENT_DEFINITION: listings.definition,
    types.TEXT_DOCUMENT_DOCUMENT_LINK: listings.document_links,
    "hotlens/file": views.file,
    "hotlens/counterparts": views.counterparts,
    "hotlens/overview": views.overview,
    "hotlens/panel": panels.redraw,
}


def _feature(session: Session, handler: Callable[[Session, Any], Any]) -> Callable[[Any], Any]:
    async def awaited(params: Any) -> Any:
        return await handler(session, params)

    def direct(params: Any) -> Any:
        return handler(session, params)

    return awaited if inspect.iscoroutinefunction(handler) else direct


def _command(session: Session, command: _Command) -> _Command:
    async def execute(*arguments: Any) -> object:
        return await menus.until_waiting(told(arguments))

    async def told(arguments: tuple[Any, ...]) -> object:
        try:
            return await command(session, *_checked(command, arguments))
        except HotlensError as error:
            session.editor.tell(str(error), types.MessageType.Warning)
        except CancelledByUserError:
            pass
        return None

    return execute


def _checked(command: _Command, arguments: tuple[Any, ...]) -> list[Any]:
    signature = inspect.signature(command)
    kinds = [parameter.annotation for parameter in signature.parameters.values()][1:]
    try:
        signature.bind(None, *arguments)
        return [msgspec.convert(a, kinds[min(n, len(kinds) - 1)]) for n, a in enumerate(arguments)]
    except (TypeError, msgspec.ValidationError) as error:
        raise JsonRpcInvalidParams(f"wrong arguments: {error}") from None


def _converter() -> Converter:
    """Leave results to the JSON encoder, which is ten times quicker on plain data."""
    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    converter.register_unstructure_hook(
        JsonRPCResponseMessage, lambda m: {"jsonrpc": m.jsonrpc, "id": m.id, "result": m.result}
    )
    return converter
