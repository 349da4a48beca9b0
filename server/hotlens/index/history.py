"""Earlier versions of a file, from git.

Only plumbing commands are used, with fetching off: they run nothing that a repository configures.
"""

import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

_MOST_VERSIONS = 60


class Revision(NamedTuple):
    commit: str
    #: Seconds since 1970.
    date: int
    data: bytes


def revisions(file: str) -> list[Revision]:
    """Return a file's distinct versions on all branches and in the reflog, newest first."""
    path = Path(file)
    options = ("--all", "--reflog", "--full-history", "--timestamp", f"-n{_MOST_VERSIONS}")
    rows = [row.split() for row in _git(path, "rev-list", *options, "--", path.name).splitlines()]
    blobs = _blobs(path, [commit.decode() for _, commit in rows])
    return [
        Revision(commit.decode(), int(date), data)
        for (date, commit), data in zip(rows, blobs, strict=False)
        if data is not None
    ]


def version_in(file: str, commit: str) -> bytes | None:
    """Return a file as a commit has it or, given none, as it is staged."""
    return next(iter(_blobs(Path(file), [commit])), None)


def stashed_after(file: str, date: float) -> bytes | None:
    """Return a file as the latest stash has it, if that was made after a moment."""
    found = _git(Path(file), "rev-list", "-n1", "--timestamp", "refs/stash", "--").split()
    return version_in(file, found[1].decode()) if found and int(found[0]) >= date else None


def brought_by(file: str) -> tuple[str, int] | None:
    """Return the commit that a file is from, and its date, if git wrote the file after that."""
    path = Path(file)
    entry = _git(path, "ls-tree", "-l", "HEAD", "--", path.name).split()
    if not path.is_file() or entry[3:4] != [b"%d" % path.stat().st_size]:
        return None
    if entry[2:3] != _git(path, "hash-object", "--no-filters", "--", path.name).split():
        return None
    last = _git(path, "rev-list", "-n1", "--timestamp", "HEAD", "--", path.name).split()
    is_later = last and path.stat().st_mtime >= int(last[0]) + 1
    return (last[1].decode(), int(last[0])) if is_later else None


def checked_out_at(file: str, date: float) -> bytes | None:
    """Return the committed version of a file on the branch that was checked out at a moment."""
    return versions_at([file], date).get(file)


def versions_at(files: Iterable[str], date: float) -> dict[str, bytes]:
    """Like ``checked_out_at``, with the same few commands for all the files of a repository."""
    return _versions(files, lambda path: _commit_at(path, date))


def versions_in(files: Iterable[str], commit: str) -> dict[str, bytes]:
    """Leave out the files that a commit lacks, such as those of another repository."""
    return _versions(files, lambda _: commit)


def _versions(files: Iterable[str], commit_for: Callable[[Path], str]) -> dict[str, bytes]:
    by_repository, found = defaultdict(list), {}
    for file in files:
        by_repository[_repository(Path(file))].append(file)
    for top, its in by_repository.items():
        if top and (commit := commit_for(path := Path(its[0]))):
            names = [f"{commit}:{Path(file).relative_to(top).as_posix()}" for file in its]
            pairs = zip(its, _objects(path, names), strict=False)
            found.update({file: data for file, data in pairs if data is not None})
    return found


def _repository(path: Path) -> Path | None:
    return next((folder for folder in path.parents if (folder / ".git").exists()), None)


def _commit_at(path: Path, date: float) -> str:
    for entry in _git(path, "rev-parse", "--git-path", "logs/HEAD").splitlines():
        try:
            log = (path.parent / os.fsdecode(entry)).read_bytes().splitlines()
        except OSError:
            break
        for fields in (row.partition(b"\t")[0].split() for row in reversed(log)):
            if len(fields) > 3 and fields[-2].isdigit() and int(fields[-2]) <= date:
                return fields[1].decode(errors="replace")
    return _git(path, "rev-list", "-n1", f"--min-age={int(date)}", "HEAD").decode().strip()


def _blobs(path: Path, commits: list[str]) -> list[bytes | None]:
    return _objects(path, [f"{commit}:./{path.name}" for commit in commits]) if commits else []


def _objects(path: Path, names: list[str]) -> list[bytes | None]:
    output = _git(path, "cat-file", "--batch", stdin=os.fsencode("\n".join([*names, ""])))
    blobs: list[bytes | None] = []
    at = 0
    while (end := output.find(b"\n", at)) >= 0:
        size = output[at:end].rpartition(b" ")[2]
        blobs.append(output[end + 1 : end + 1 + int(size)] if size.isdigit() else None)
        at = end + 1 + (int(size) + 1 if size.isdigit() else 0)
    return blobs


def _git(path: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    if not _repository(path):
        return b""
    guards = ("-c", "core.fsmonitor=false", "--literal-pathspecs")
    try:
        return subprocess.run(
            ["git", "-C", str(path.parent), *guards, *arguments],
            input=stdin,
            capture_output=True,
            env={**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
            timeout=20,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return b""
