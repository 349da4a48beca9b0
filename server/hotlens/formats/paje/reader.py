"""The states of a Paje trace as spans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from sys import intern
from typing import NamedTuple

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats._spans import open_during, withhold
from hotlens.formats.libkomp.names import site_of
from hotlens.model.facts import Facts
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.spans import LATEST, Tasks, is_plausible

_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_UNIT = re.compile(r"#\s*unit\s*[:=]\s*(s|ms|us|ns|cycles)\s*$", re.I)
_TICKS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "cycles": 1}
_OLD_FIELDS = {"containertype": "type", "entitytype": "type"}
_STATE_CHANGES = ("PajePushState", "PajePopState", "PajeSetState", "PajeResetState")
_STARPU_TASKS = "Worker State"
_NO_TASKS = frozenset(
    "Idle Sleeping FetchingInput PushingOutput Overhead Scheduling Initializing Deinitializing "
    "Callback Progressing".split()
)


class _Change(NamedTuple):
    time: Decimal
    kind: str
    container: str
    type: str = ""
    value: str = ""


@dataclass
class _Trace:
    unit: str = ""
    last: Decimal | None = None
    n_damaged: int = 0
    changes: list[_Change] = field(default_factory=list)
    #: Names by alias. A value's alias holds within its type.
    types: dict[str, str] = field(default_factory=dict)
    containers: dict[str, str] = field(default_factory=dict)
    values: dict[tuple[str, str], str] = field(default_factory=dict)


def read_trace(path: str) -> Facts:
    problems: list[Problem] = []
    trace = _parse(read_lines(path, problems))
    counts = Counter(change.type for change in trace.changes if change.value)
    if not counts:
        raise HotlensError("it holds no states; record it again")
    # The state types of a trace often cover the same time, so they must not be added up.
    type = _STARPU_TASKS if _STARPU_TASKS in counts else counts.most_common(1)[0][0]
    if others := sorted(counts.keys() - {type}):
        cause = f"its states of type {type} are shown, and not those of {', '.join(others[:5])}"
        problems.append(Problem(cause, severity="note"))
    unit = trace.unit or ("ms" if type == _STARPU_TASKS else "s")
    if not trace.unit:
        remedy = "a first line `# unit: ms` (s, ms, us, ns or cycles) sets it"
        problems.append(
            Problem(f"it names no unit of time, and {unit} was assumed", remedy, "note")
        )
    threads: dict[str, int] = {}
    names: dict[str, int] = {}
    rows = [
        (names.setdefault(value, len(names)), threads.setdefault(container, len(threads)), *ticks)
        for container, value, *times in _states(trace, type)
        if max(map(abs, ticks := [round(time * _TICKS[unit]) for time in times])) < LATEST // 2
    ]
    columns = np.array(rows, np.int64).reshape(-1, 4).T
    frame, thread, start, end = columns[:, is_plausible(*columns[2:])].copy()
    if not len(frame):
        raise HotlensError("it holds no whole state; record it again")
    explicit = np.array([name not in _NO_TASKS for name in names])[frame]
    spans = Tasks(frame=frame, thread=thread, start=start, end=end, explicit=explicit)
    spans.names = list(names)
    spans.unit = "cycles" if unit == "cycles" else "ns"
    if trace.n_damaged:
        cause = f"{counted(trace.n_damaged, 'line')} could not be read, or ended no state"
        problems.append(Problem(cause, "copy it again"))
        withhold(
            spans, open_during(spans, end.max(keepdims=True) - 1, end.max(keepdims=True)), problems
        )
    facts = Facts(frames=[site_of(name) for name in names], spans=spans, problems=problems)
    facts.run.threads = {n: trace.containers.get(alias, alias) for alias, n in threads.items()}
    return facts


def _parse(lines: Iterable[str]) -> _Trace:
    trace = _Trace()
    layouts: dict[str, tuple[str, list[str]]] = {}
    fields: list[str] = []
    aliases: dict[str, str] = {}
    for line in lines:
        text = line.strip()
        if text.startswith("%"):
            match text[1:].split():
                case ["EventDef", kind, id]:
                    layouts[id] = kind, (fields := [])
                case [name, _, *_]:
                    fields.append(_OLD_FIELDS.get(name.lower(), name.lower()))
        elif unit := _UNIT.match(text):
            trace.unit = unit[1].lower()
        elif text and layouts and not text.startswith("#"):
            id, *cells = (quoted or plain for quoted, plain in _FIELD.findall(text))
            try:
                kind, names = layouts[id]
                if len(cells) < len(names) and not line.endswith("\n"):
                    raise ValueError(line)
                _add(trace, kind, dict(zip(names, cells, strict=False)), aliases)
            except (KeyError, ValueError, ArithmeticError):
                trace.n_damaged += 1
    return trace


def _add(trace: _Trace, kind: str, event: dict[str, str], aliases: dict[str, str]) -> None:
    time = Decimal(event.get("time", "0").replace(",", "."))  # As printf has it in some locales.
    if not abs(time) < LATEST:
        raise ValueError(time)
    if "time" in event:
        trace.last = time if trace.last is None else max(trace.last, time)
    type = trace.types.get(event.get("type", ""), event.get("type", ""))
    alias = event.get("alias") or event.get("name", "")
    if kind in _STATE_CHANGES:
        container = aliases.get(event["container"], event["container"])
        value = event["value"] if kind in ("PajePushState", "PajeSetState") else ""
        value = trace.values.get((type, value), value)
        trace.changes.append(_Change(time, kind, *map(intern, (container, type, value))))
    elif kind == "PajeDefineStateType":
        trace.types[alias] = event["name"]
    elif kind == "PajeDefineEntityValue":
        trace.values[type, alias] = event["name"]
    elif kind == "PajeCreateContainer":
        trace.containers[alias] = event["name"]
        aliases.setdefault(event["name"], alias)
        aliases[alias] = alias
    elif kind == "PajeDestroyContainer":
        trace.changes.append(_Change(time, kind, aliases.get(event["name"], event["name"])))


def _states(trace: _Trace, type: str) -> Iterable[tuple[str, str, Decimal, Decimal]]:
    """Yield each state's container, value, start and end. Real files are not in time order."""
    stacks: dict[str, list[_Change]] = defaultdict(list)
    for change in sorted((c for c in trace.changes if c.type in (type, "")), key=lambda c: c.time):
        stack = stacks[change.container]
        if change.kind == "PajeSetState" and stack == [change]:
            continue  # StarPU sets each task's state twice.
        if change.kind == "PajePopState":
            trace.n_damaged += not stack
        kept = {"PajePushState": len(stack), "PajePopState": max(len(stack) - 1, 0)}
        ended = stack[kept.get(change.kind, 0) :]
        del stack[kept.get(change.kind, 0) :]
        yield from ((c.container, c.value, c.time, change.time) for c in ended)
        if change.value:
            stack.append(change)
    for stack in stacks.values():
        yield from ((c.container, c.value, c.time, trace.last or c.time) for c in stack)
