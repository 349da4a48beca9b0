"""oneDNN's and OpenVINO's JIT dumps, with their emitter traces and the verbose log."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording
from hotlens.formats._logs import QUOTING_SUFFIXES
from hotlens.formats.onednn.names import DUMP, LAYER_TIME, TRACES, kernel_name
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

__all__ = ["FORMATS", "is_pair", "pair_recording"]

_LOG_LINE = (
    r"(?:onednn|dnnl|mkldnn)_verbose,(?:[^,\n]*,){0,3}(?:info|exec|create)[,:]"
    r"|\[ oneDNN \] (?:dump_jit_code|dump_debug_traces): \w+_(?:dump|traces)_"
    rf'|(?m:^){LAYER_TIME}\["'
)


def pair_recording(traces: Path, dump: Path) -> Recording:
    """Describe one dump and its traces, whatever the two files are called."""
    traces, dump = traces.absolute(), dump.absolute()
    return make_recording(dump, "onednn", "jit", [traces, dump])


def is_pair(recording: Recording) -> bool:
    return recording.path in recording.files and len(recording.files) == 2


def _recognise(head: Head) -> bool:
    # A dump is bare machine code: only its name identifies it.
    if kernel_name(head.path.name, DUMP) or kernel_name(head.path.name, TRACES):
        return True
    return (
        any(mark in head.text for mark in ("_verbose,", "[ oneDNN ]", LAYER_TIME))
        and head.path.suffix.lower() not in QUOTING_SUFFIXES
        and re.search(_LOG_LINE, head.text) is not None
    )


def _group(heads: Sequence[Head]) -> list[Recording]:
    """Make a recording of each folder of dumps, and of each log that belongs to none."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    logs = []
    for head in heads:
        if kernel_name(head.path.name, DUMP) or kernel_name(head.path.name, TRACES):
            folders[head.path.parent].append(head.path)
        else:
            logs.append(head)
    logged = {log.path.parent for log in logs}
    without_log = {f: {p.name for p in paths} for f, paths in folders.items() if f not in logged}
    alone = []
    for log in logs:
        folder = log.path.parent if log.path.parent in folders else _folder_of(log, without_log)
        if folder:
            folders[folder].append(log.path)
        else:
            alone.append(make_recording(log.path, "onednn", "jit", [log.path], is_fallback=True))
    return [make_recording(f, "onednn", "jit", files) for f, files in folders.items()] + alone


def _folder_of(log: Head, folders: dict[Path, set[str]]) -> Path | None:
    """Find the dumps of a log that was saved elsewhere: those it names, else those next to it."""
    here = log.path.parent
    if named := set(re.findall(r"dump_jit_code: (\S+\.bin)", log.text)):
        fitting = [folder for folder, names in folders.items() if named <= names]
    else:
        fitting = [folder for folder in folders if here == folder.parent or folder == here.parent]
    nearness = {f: len({f, *f.parents} & {here, *here.parents}) for f in fitting}
    nearest = [folder for folder in fitting if nearness[folder] == max(nearness.values())]
    return nearest[0] if len(nearest) == 1 else None


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.onednn.dumps import read_facts

    return read_facts(recording, lookup)


_USUAL_NAMES = ("dnnl_dump_*.bin", "mkldnn_dump_*.bin", "dnnl_traces_*.txt")
FORMATS = [Format("onednn", "jit", _recognise, _read, _group, _USUAL_NAMES)]
