"""The Python API. Each method shares its command's code, so the two cannot disagree."""

import os
from collections.abc import Sequence
from typing import Any

from hotlens.model.problems import HotlensError, unforeseen

_Path = str | os.PathLike[str]
_Document = dict[str, Any]


def open(root: _Path = ".", *, only: _Path | Sequence[_Path] = ()) -> "Workspace":
    """Open a folder. ``only`` selects recordings, as ``--only`` does."""
    return Workspace(root, only=only)


class Workspace:
    """A folder's recordings. Each method returns its command's JSON, or raises ``HotlensError``.

    Keyword arguments are the command's long options: ``metric="Ir"``, ``top=5``, ``from_=1.5``.
    """

    def __init__(self, root: _Path = ".", *, only: _Path | Sequence[_Path] = ()) -> None:
        if not os.path.isdir(root):
            raise HotlensError(f"{os.fspath(root)}: no such folder")
        self._root = os.path.realpath(root)
        self._only = [only] if isinstance(only, str | os.PathLike) else list(only)

    def __repr__(self) -> str:
        return f"hotlens.open({self._root!r})"

    def status(self, file: _Path | None = None, **options: Any) -> _Document:
        return self._run("status", [file], options)

    def lines(self, file: _Path | None = None, **options: Any) -> _Document:
        return self._run("lines", [file], options)

    def annotate(self, file: _Path, **options: Any) -> _Document:
        return self._run("annotate", [file], options)

    def code(self, target: _Path, **options: Any) -> _Document:
        return self._run("code", [target], options)

    def loops(self, file: _Path | None = None, **options: Any) -> _Document:
        return self._run("loops", [file], options)

    def functions(self, **options: Any) -> _Document:
        return self._run("functions", [], options)

    def kernels(self, **options: Any) -> _Document:
        return self._run("kernels", [], options)

    def tasks(self, **options: Any) -> _Document:
        return self._run("tasks", [], options)

    def diff(self, before: _Path, after: _Path, **options: Any) -> _Document:
        return self._run("diff", [before, after], options)

    def _run(
        self, command: str, arguments: list[_Path | None], options: dict[str, Any]
    ) -> _Document:
        # Importing the package loads nothing, for the sake of the command line and the workers.
        import logging
        from inspect import signature
        from pkgutil import resolve_name

        from msgspec import ValidationError, convert

        from hotlens.commands.request import Request, SharedOptions

        function = resolve_name(f"hotlens.commands.{command}:{command}")
        given = {
            "from_" if name.rstrip("_") == "from" else name.rstrip("_").replace("-", "_"): _plain(v)
            for name, v in options.items()
            if v is not None and v is not False and name != "json"
        }
        only = given.pop("only", ())
        shared = {
            "root": self._root,
            "only": _plain([*self._only, *([only] if isinstance(only, str) else only)]),
        }
        shared |= {
            name: given.pop(name) for name in SharedOptions.__struct_fields__ if name in given
        }
        try:
            request = Request(
                convert(shared, SharedOptions, strict=False),
                True,
                logging.getLogger("hotlens").warning,
                command=command,
            )
            bound = signature(function).bind(request, *map(_plain, arguments), **given).arguments
            for name in list(bound)[1:]:
                bound[name] = convert(bound[name], function.__annotations__[name], strict=False)
        except (TypeError, ValidationError) as error:
            raise HotlensError(f"{command}: wrong options: {error}") from None
        try:
            document: _Document = function(**bound)
        except HotlensError:
            raise
        except Exception as error:
            raise HotlensError(unforeseen(error)) from None
        if request.failures:
            raise HotlensError("\n".join(request.failures))
        return document


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
