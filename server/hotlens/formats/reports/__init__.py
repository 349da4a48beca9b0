"""What profilers print for people. A report is shown only where no profile is.

Those that give each line's cost are read. Of the others, the message names the file to use.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import make_recording, read_head
from hotlens.formats._logs import QUOTING_SUFFIXES, is_quoting
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

RBSPY = r"% self +% total +name"
TRACES = r"-{11}\+-{55}"
_PPROF = (
    rf"{TRACES}| +flat +flat% +sum% +cum +cum%.*|ROUTINE =+ .+ in .+"
    r"|Total: [\d.]+ \w+\n *[\d.]+ +[\d.]+% +[\d.]+% +[\d.]+ +[\d.]+% .+"
)
_PROFILE = "the profile itself, or `pprof -proto`"
#: A word that it must hold, its pattern, what it is, and what to use instead.
_UNREAD = (
    ("Statistical profiling result", r"Statistical profiling result from .*",
     "node's --prof-process text, which has no running lines", "the isolate-*.log that it names"),
    ('"SHARED_LIB"', r'\{\s*"code": \[\s*\{\s*"name": .*\s*"type": "SHARED_LIB"',
     "node's preprocessed log", "the isolate-*.log itself"),
    ('"node_fields"', r'\{"snapshot":\{"meta":.*',
     "a heap snapshot, which has objects and no costs", "`node --heap-prof`"),
    ("# Samples: ", r"# Samples: \w+ +of events? '.*\n# Event count.*",
     "the text of `perf report`, whose rows are cut and rounded", "perf.data, or `perf script`"),
    ("Source code & Dis", r" *(?:Percent|Samples|Period) *\|\s+Source code & Disassembly of .*",
     "the text of `perf annotate`, whose shares are of each function", "perf.data"),
    ("linux-perf-json", r'\s*"linux-perf-json-version": .*',
     "perf's JSON, which has no memory map", "perf.data, or `perf script`"),
    ("Profile data file", r"-{80}\nProfile data file '.*",
     "the text of callgrind_annotate", "the callgrind.out file that it names"),
    ("Events recorded:", r"Data file: .*\nEvents recorded: .*|-- Metadata\n-{80}\nInvocation: .*",
     "the text of cg_annotate", "the cachegrind.out file that it names"),
    ("ROUTINE ===", r"ROUTINE =+ \S+\n.*\(flat, cum\).*", "pprof's disassembly", _PROFILE),
    ("cluster_L", r"subgraph cluster_L \{.*|<title>cluster_L</title>", "pprof's graph", _PROFILE),
    ("pprof_toggle_asm", r" *function pprof_toggle_asm.*", "pprof's web listing", _PROFILE),
    ("Legend [", r"Legend \[shape=box,.*Total \w+: .*", "pprof's graph", _PROFILE),
    (": Total ", r" \S+: Total [\d.]+\w*(?: of .*)?\n +[\d.]+\w* \( *[\d.]+%\): .*",
     "pprof's list of labels", _PROFILE),
    ("binary=", r"--- symbol\nbinary=.*", "gperftools' symbolized profile", "the profile itself"),
    ("Self CPU %", r" *Name +Self CPU % +Self CPU .*",
     "PyTorch's table of operators, which has no lines", "`export_chrome_trace`"),
    ("catapult-project", r"https://github.com/catapult-project/catapult/blob/.*",
     "a trace viewer's page", "the JSON trace, as from `viztracer -o result.json`"),
    ("TRACE START", r"TRACE START \[\d{4}-.*",
     "Xdebug's function trace", "its profile, from `xdebug.mode=profile`"),
    ("Python v", r"Process \d+: .*\nPython v\d.*",
     "one moment's stacks from `py-spy dump`", "`py-spy record -f speedscope`"),
)  # fmt: skip
_MOST_LINES_ABOVE = 30


def _has(head: Head, pattern: str) -> bool:
    """Look below a header or a title, but not in a page that quotes a report."""
    found = re.search(f"(?m)^(?:{pattern}) *$", head.text)
    above = head.text[: found.start()] if found else ""
    is_near = bool(found) and (above.count("\n") < _MOST_LINES_ABOVE or above.startswith("<"))
    return is_near and not is_quoting(above) and head.path.suffix != ".md"


def _why_unread(head: Head) -> str:
    if re.match(rb"go 1\.\d+ trace\0", head.data):
        return "it is Go's execution trace; use a profile, as from `go test -cpuprofile`"
    for word, pattern, what, instead in _UNREAD:
        if word in head.text and _has(head, pattern):
            return f"it is {what}; use {instead}"
    return ""


def _is_pprof(head: Head) -> bool:
    is_likely = any(word in head.text for word in ("flat%", "-+-", "ROUTINE =", "Total: "))
    return is_likely and head.path.suffix not in QUOTING_SUFFIXES and _has(head, _PPROF)


def _is_rbspy(head: Head) -> bool:
    return "% self" in head.text and _has(head, RBSPY)


def _read(name: str, recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.reports import tables

    if name == "report":
        raise HotlensError(_why_unread(read_head(Path(recording.path))))
    return (tables.read_rbspy if name == "rbspy-summary" else tables.read_pprof)(recording.path)


def _format(name: str, recognise: Callable[[Head], bool]) -> Format:
    def group(heads: Sequence[Head]) -> list[Recording]:
        return [make_recording(h.path, name, "cpu", [h.path], is_fallback=True) for h in heads]

    return Format(name, "cpu", recognise, partial(_read, name), group)


FORMATS = [
    _format("pprof-report", _is_pprof),
    _format("rbspy-summary", _is_rbspy),
    _format("report", lambda head: bool(_why_unread(head))),
]
