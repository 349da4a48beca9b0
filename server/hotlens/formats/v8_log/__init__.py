"""The ``isolate-*-v8.log`` files of ``node --prof``: one for each thread of each process."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording, open_bytes
from hotlens.formats._logs import is_quoting
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_NAME = re.compile(r"isolate-\w+-(\d{1,9})-v8")
#: What only a worker and a forked child compile, as they start.
_WORKER, _CHILD = b" node:internal/main/worker_thread:", b",_forkChild node:child_process:"
_START_BYTES = 2 << 20
#: A child may end this many seconds after its parent.
_LINGERING = 3.0


def process_of(path: str | Path) -> int:
    return int(found[1]) if (found := _NAME.match(Path(path).name)) else 0


def _recognise(head: Head) -> bool:
    found = "v8-version," in head.text and re.search(r"(?m)^v8-version,\d+,\d+,", head.text[:1000])
    return bool(found and not is_quoting(head.text[: found.start()]))


def _group(heads: Sequence[Head]) -> list[Recording]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for head in heads:
        folders[head.path.parent].append(head.path)
    runs = [run for paths in folders.values() for run in _runs(paths)]
    return [make_recording(run[0], "v8-log", "cpu", run) for run in runs]


def _runs(paths: list[Path]) -> list[list[Path]]:
    """A thread or a child is of the run with the nearest process id that did not end before it."""
    parts = [path for path in paths if paths[1:] and process_of(path) and _is_part(path)]
    runs = [[path] for path in paths if path not in parts]
    ended = {path: make_recording(path, "", "cpu", [path]).date for path in paths}
    for part in sorted(parts, key=process_of):
        parents = [
            (process_of(part) - process_of(run[0]), abs(ended[run[0]] - ended[part]), at)
            for at, run in enumerate(runs)
            if 0 < process_of(run[0]) <= process_of(part)
            and ended[run[0]] + _LINGERING >= ended[part]
        ]
        if parents:
            runs[min(parents)[2]].append(part)
        else:
            runs.append([part])
    return runs


def _is_part(path: Path) -> bool:
    with suppress(OSError, HotlensError), open_bytes(path, []) as file:
        start = file.read(_START_BYTES)
        return _WORKER in start or _CHILD in start
    return False


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.v8_log.reader import read

    return read(sorted(recording.files, key=lambda file: file != recording.path))


FORMATS = [Format("v8-log", "cpu", _recognise, _read, _group, ("isolate-*-v8.log",))]
