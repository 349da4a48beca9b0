"""Downloading binaries and debug files by build id from the servers in ``DEBUGINFOD_URLS``."""

import base64
import os
import re
import tempfile
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import unquote
from urllib.request import Request, urlopen

from hotlens.binary.elf import Elf, ElfError
from hotlens.index.folders import cache_folder
from hotlens.model import limits
from hotlens.model.problems import Problem

LIMIT_BYTES = 8 << 30
_TIMEOUT_SECONDS = 30
_RETRY_SECONDS = 600
_URL = re.compile(r"(?:(?P<scheme>\w+)://)?(?:(?P<login>[^/].*)@)?(?P<rest>.*?)/*", re.DOTALL)
#: When servers did not answer, and why, so that one costs a single timeout, not one per library.
_unreachable: dict[str, tuple[float, Problem]] = {}


def fetch(build_id: str, kind: str, failures: set[Problem]) -> str | None:
    """Return the cached ``executable`` or ``debuginfo`` file, downloading it if need be.

    A server that merely lacks the file has not failed.
    """
    path = _fetch(build_id, kind, failures)
    try:
        link = Elf(path).debugaltlink if path else None
    except ElfError:
        return None
    if link:  # The DWARF reader looks for it in the same build-id folder.
        _fetch(link[1], "debuginfo", failures)
    return path


def _fetch(build_id: str, kind: str, failures: set[Problem]) -> str | None:
    name = build_id[2:] + (".debug" if kind == "debuginfo" else "")
    path = cache_folder() / "debuginfod" / ".build-id" / build_id[:2] / name
    # elfutils also takes its signature policies, such as `ima:ignore`, in this list.
    servers = [s for s in os.environ.get("DEBUGINFOD_URLS", "").split() if s[:4] != "ima:"]
    if not servers and not path.exists():
        failures.add(Problem("DEBUGINFOD_URLS is empty", "set it to your debuginfod servers"))
    met = []
    for server in servers:
        if not path.exists():
            met.append(_ask(server, build_id, kind, path))
    if path.exists():
        return str(path)
    failures.update(filter(None, met))
    return None


def _ask(server: str, build_id: str, kind: str, path: Path) -> Problem | None:
    """As for elfutils, a server may be a folder, may have a login, and is HTTP by default."""
    since, problem = _unreachable.get(server, (0.0, None))
    if problem and time.monotonic() < since + _RETRY_SECONDS:
        return problem
    parts = _URL.fullmatch(server)
    assert parts
    scheme = (parts["scheme"] or ("file" if server.startswith("/") else "http")).lower()
    url = f"{scheme}://{parts['rest']}"

    def failure(why: object, remedy: str = "check DEBUGINFOD_URLS") -> Problem:
        return Problem(f"the debuginfod server {url} gave nothing ({why})", remedy)

    if scheme not in ("http", "https", "file"):
        return failure("only http, https and file are spoken")
    try:
        request = Request(f"{url}/buildid/{build_id}/{kind}")
        if parts["login"]:
            token = base64.b64encode(unquote(parts["login"]).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        _download(request, path, build_id)
    except HTTPError as error:
        if error.code in (401, 403):
            return failure(f"HTTP {error.code}", "give a login, as in https://USER:PASSWORD@HOST")
        return None if error.code == 404 else failure(f"HTTP {error.code}", "try again later")
    except ElfError:
        return failure("its answer is not the whole file that was asked for", "try again later")
    except (OSError, HTTPException, ValueError) as error:
        why = error.reason if isinstance(error, URLError) else error
        if scheme == "file":
            return None if os.path.isdir(unquote(parts["rest"])) else failure("no such folder")
        problem = failure(getattr(why, "strerror", None) or why)
        _unreachable[server] = time.monotonic(), problem
        return problem
    return None


def _download(request: Request, path: Path, build_id: str) -> None:
    """Keep the file only if it is whole and has the build id that was asked for."""
    with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, "download")
            with partial.open("wb") as file:
                while file.tell() <= limits.STREAM_BYTES and (piece := response.read(1 << 20)):
                    file.write(piece)
            if getattr(response, "length", 0) or Elf(str(partial)).build_id != build_id:
                raise ElfError("it is cut, or another file")
            partial.replace(path)
            _drop_oldest(path)


def _drop_oldest(newest: Path) -> None:
    """Keep the latest downloads that fit the limit, and always this one."""
    with suppress(OSError):  # Another process may be doing the same.
        files = filter(Path.is_file, newest.parent.parent.glob("*/*"))
        size = 0
        for file in sorted(files, key=os.path.getmtime, reverse=True):
            if (size := size + file.stat().st_size) > LIMIT_BYTES and file != newest:
                file.unlink()
