"""``perf_event_attr``: what an event measures, and what its samples hold."""

import re
import struct
from dataclasses import dataclass

from hotlens.model.problems import HotlensError

# Bits of ``sample_type``.
IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12)
)
REGS_USER, STACK_USER, IDENTIFIER = 1 << 12, 1 << 13, 1 << 16

#: AArch64's x30, in perf's numbering and in DWARF's.
LINK_REGISTER = 30

_ONE_WORD_FIELDS = (IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD)
_TRAILER_FIELDS = (TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER)
_HARDWARE, _SOFTWARE, _TRACEPOINT, _CACHE = 0, 1, 2, 3
_NAMES = {
    _HARDWARE: "cycles instructions cache-references cache-misses branches branch-misses"
    " bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles",
    _SOFTWARE: "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults"
    " major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches",
}
_CLOCK_MONOTONIC = 1
#: An event of one type of core: Intel's hybrid processors, ARM's big.LITTLE and Apple's.
_OF_CORE_TYPE = re.compile(
    r"(?:cpu_(?:core|atom|lowpower)|armv[789]_\w+|apple_\w+_pmu)/([^/]+?)(?::(\w+))?/:?(\w*)"
)


@dataclass(eq=False)
class Event:
    name: str
    #: Whether periods are nanoseconds.
    is_clock: bool
    #: Whether it samples context switches, which it cannot with the kernel excluded.
    is_switch: bool
    #: Whether a sample's address can lie after the instruction that caused it.
    has_skid: bool
    is_monotonic: bool
    is_inherited: bool
    #: The weight of a sample that has no period of its own.
    period: int
    sample_type: int
    read_format: int
    #: Whether records other than samples end with some of a sample's fields.
    has_trailer: bool
    has_branch_index: bool
    #: Whether the branch stack is the user call stack (``--call-graph lbr``).
    has_branch_calls: bool
    #: A bit for each register that samples hold.
    registers: int
    #: The number of the type of core that a generic event is limited to; 0 if none.
    core_type: int

    @property
    def follows_frame_pointers(self) -> bool:
        is_other = self.has_stack_copy or self.has_branch_calls
        return bool(self.sample_type & CALLCHAIN) and not is_other

    @property
    def name_on_any_core(self) -> str:
        if not (match := _OF_CORE_TYPE.fullmatch(self.name)):
            return self.name
        modifiers = (match[2] or "") + match[3]
        return f"{match[1]}:{modifiers}" if modifiers else match[1]

    @property
    def has_stack_copy(self) -> bool:
        """Whether the user stack is left for us to unwind (``--call-graph dwarf``)."""
        return bool(self.sample_type & REGS_USER and self.sample_type & STACK_USER)

    def word_of(self, field: int) -> int | None:
        """Return the word of a sample that holds a one-word field; the header is word 0."""
        present = [f for f in _ONE_WORD_FIELDS if self.sample_type & f]
        return 1 + present.index(field) if field in present else None

    def n_fixed_words(self) -> int:
        return 1 + sum(1 for field in _ONE_WORD_FIELDS if self.sample_type & field)

    def trailer_word_of(self, field: int) -> int | None:
        """Return the word of another record that holds a field, counted back from its end."""
        present = [f for f in _TRAILER_FIELDS if self.sample_type & f and self.has_trailer]
        return len(present) - present.index(field) if field in present else None


def by_metric(events: list[Event]) -> list[tuple[str, list[Event]]]:
    """Name the metrics. perf opens an event once for each type of core; those are one."""
    groups: list[list[Event]] = []
    for event in events:
        if group := next((g for g in groups if all(_is_twin(event, e) for e in g)), None):
            group.append(event)
        else:
            groups.append([event])
    named: dict[str, list[Event]] = {}
    for group in groups:
        name = group[0].name_on_any_core if len(group) > 1 else group[0].name
        named[f"{name} #{len(named) + 1}" if name in named else name] = group
    return list(named.items())


def _is_twin(one: Event, other: Event) -> bool:
    cores = {(event.name.partition("/")[0], event.core_type) for event in (one, other)}
    are_limited = all(e.core_type or e.name != e.name_on_any_core for e in (one, other))
    # The types of core may differ in how precise they can be.
    names = {re.sub(r"(:[a-oq-zA-OQ-Z]*)[pP]*", r"\1", e.name_on_any_core) for e in (one, other)}
    return are_limited and len(cores) == 2 and len({name.rstrip(":") for name in names}) == 1


def parse_event(attr: bytes, order: str) -> Event:
    """Read an attribute of any kernel's size: missing fields are 0, extra ones are ignored."""
    if len(attr) < 64:
        raise HotlensError("the description of its events is cut or damaged; copy the file again")
    attr = attr.ljust(96, b"\0")
    kind, _, config, period, sample_type, read_format, flags = struct.unpack_from(
        order + "II5Q", attr
    )
    branches, registers, _, clock = struct.unpack_from(order + "QQIi", attr, 72)
    if order == ">":  # C bit fields start at the other end of the word.
        flags = int(f"{flags:064b}"[::-1], 2)
    is_clock = kind == _SOFTWARE and config in (0, 1)
    is_precise = bool(flags >> 15 & 3)
    return Event(
        name=_usual_name(kind, config, flags),
        is_clock=is_clock,
        is_switch=(kind, config) == (_SOFTWARE, 3) and not flags >> 5 & 1,
        has_skid=is_clock or (kind not in (_SOFTWARE, _TRACEPOINT) and not is_precise),
        is_monotonic=bool(flags >> 25 & 1) and clock == _CLOCK_MONOTONIC,
        is_inherited=bool(flags & 2),
        period=1 if flags >> 10 & 1 else period,
        sample_type=sample_type,
        read_format=read_format,
        has_trailer=bool(flags >> 18 & 1),
        has_branch_index=bool(branches >> 17 & 1),
        has_branch_calls=bool(branches >> 11 & 1 and sample_type & BRANCH_STACK),
        registers=registers,
        core_type=config >> 32 if kind in (_HARDWARE, _CACHE) else 0,
    )


def _usual_name(kind: int, config: int, flags: int) -> str:
    """Name an event as perf would, for recordings that end before their table of names."""
    names, number = _NAMES.get(kind, "").split(), config & 0xFFFFFFFF
    name = names[number] if number < len(names) else f"event-{kind}-{config:#x}"
    modifiers = {1: "k", 2: "u"}.get(flags >> 4 & 3, "") + "p" * (flags >> 15 & 3)
    return f"{name}:{modifiers}" if modifiers else name
