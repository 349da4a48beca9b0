"""The Python API. Each method runs the command of its name, so the two cannot disagree."""

import os
from collections.abc import Sequence
from typing import Any

from hotlens.model.problems import HotlensError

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
        from hotlens.cli import document_of

        words = [command, "--json", "--root", self._root]
        words += [f"--only={os.fspath(path)}" for path in self._only]
        for name, value in options.items():
            if value is not None and value is not False:
                values = value if isinstance(value, tuple) else () if value is True else (value,)
                words += ["--" + name.rstrip("_").replace("_", "-"), *map(str, values)]
        return document_of([*words, "--", *(os.fspath(each) for each in arguments if each)])
