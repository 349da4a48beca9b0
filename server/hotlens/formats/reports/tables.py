"""Reading pprof's -top, -tree, -peek, -list and -traces, and rbspy's summaries."""

import re
from collections.abc import Iterator

from hotlens.formats._input import read_text
from hotlens.formats._profiles import check_sum, facts_of_table, named_site, note_lines
from hotlens.formats.reports import RBSPY, TRACES
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.frames import Site
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem

_UNITS = {
    **{name: ("ns", 1000**n) for n, name in enumerate(("ns", "us", "ms", "s"))},
    "µs": ("ns", 1000),
    "mins": ("ns", 60 * 10**9),
    "hrs": ("ns", 3600 * 10**9),
    **{f"{prefix}B": ("bytes", 1024**n) for n, prefix in enumerate(("", *"kMGTP"))},
}
_AMOUNT = rf"(?:-?\d{{1,18}}(?:\.\d+)?(?:{'|'.join(_UNITS)})?|\.)"
_SHARE = r"-?[\d.e-]+%"
_TOP = re.compile(rf" *({_AMOUNT}) +{_SHARE} +{_SHARE} +({_AMOUNT}) +{_SHARE}(?: +\|)? +(\S.*)")
_LISTED = re.compile(rf" *({_AMOUNT}) +({_AMOUNT}) +(\d{{1,9}}):.*")
_ROUTINE = re.compile(r"ROUTINE =+ (.+?) in (.+)")
_TRACE = re.compile(rf" *({_AMOUNT})   (\S.*)")
_TOTAL = re.compile(rf"(?m)(?:^Total: |% of )({_AMOUNT})(?: total| (\w+))? *$")
_FRAME = re.compile(
    r"(?:[0-9a-f]{16} )?(.*?)(?: (\S+?|/.+?):(\d{1,9})(?::\d+)?)?(?: \([-\w]*inline\))?"
)
_RBSPY_ROW = re.compile(r" *(\d{1,3})\.(\d\d) +(\d{1,3})\.(\d\d)  (.+?) - (.+?)(?::(\d{1,9}))?")
_RBSPY_SHARE = Metric("samples per 10,000", "count")
_NO_LINES = Problem(
    "it names functions but no lines", "use the profile itself, or pprof -lines", "note"
)


def read_pprof(path: str) -> Facts:
    problems: list[Problem] = []
    text = read_text(path, problems)
    rows, total = [row.rstrip()[:4096] for row in text.split("\n")], _TOTAL.search(text)
    kind = re.search(r"(?m)^Type: (\w+)", text)
    # A row without its line end may have lost digits of its line number.
    if rows[-1][-1:].isdigit():
        problems.append(Problem("its last row may be cut", "if it is whole, add a line end"))
        rows.pop()
    # gperftools names its unit once.
    suffix = total[2] if total and total[2] in _UNITS else ""
    traces = list(_traces(rows)) if re.search(f"(?m)^{TRACES}", text) else []
    table = [] if traces else list(_table(rows))
    amounts = [amount for _, amount in traces] + [cum + suffix for _, _, cum in table]
    if not amounts:
        raise HotlensError("it has no rows; use the profile itself")
    unit = next((unit for amount in amounts if (unit := _amount(amount)[1])), "")
    name = kind[1] if kind else {"ns": "time", "bytes": "memory"}.get(unit, total and total[2])
    unit = unit or ("samples" if name == "samples" else "count")
    is_change = any(amount.startswith("-") for amount in amounts)
    metric = Metric(name or "count", unit, is_change=is_change)
    if traces:
        if len(traces) < sum(bool(_TRACE.fullmatch(row)) for row in rows):
            problems.append(Problem("its last stack is cut", "copy the file again"))
        builder, values = FactsBuilder(), [_amount(amount)[0] for _, amount in traces]
        check_sum(sum(map(abs, values)))
        stacks = [builder.stack(map(builder.frame, sites)) for sites, _ in traces]
        facts = builder.facts()
        facts.samples = [samples_from_rows(stacks, {metric: values})]
    else:
        costs = [(s, _amount(a + suffix)[0], _amount(b + suffix)[0]) for s, a, b in table]
        whole = _amount(total[1] + suffix)[0] if total and not is_change else 0
        facts = facts_of_table(metric, costs, whole)
    has_lines = any(isinstance(frame, Site) and frame.lines for frame in facts.frames)
    facts.problems = problems + [_NO_LINES] * (not has_lines)
    return facts


def read_rbspy(path: str) -> Facts:
    problems: list[Problem] = []
    # While it records, rbspy prints the table again every second.
    *rows, cut = re.split(RBSPY, read_text(path, problems))[-1].split("\n")
    found = [found for row in rows if (found := _RBSPY_ROW.fullmatch(row.rstrip()[:4096]))]
    if not found:
        raise HotlensError("it has no rows; profile for longer")
    if n_unread := sum(bool(re.match(r" *\d+\.\d\d ", row)) for row in [*rows, cut]) - len(found):
        problems.append(
            Problem(f"{counted(n_unread, 'row')} may be cut", "if it is whole, add a line end")
        )
    costs = []
    for row in found:
        file = "<ruby>" if row[6].strip("()") == "unknown" else row[6]
        site = named_site(row[5], file, int(row[7] or 0))
        costs.append((site, int(row[1] + row[2]), int(row[3] + row[4])))
    facts = facts_of_table(_RBSPY_SHARE, costs, 10_000)
    facts.problems = problems
    note_lines(facts)
    return facts


def _traces(rows: list[str]) -> Iterator[tuple[list[Site], str]]:
    sites: list[Site] = []
    amount = ""
    for row in rows:
        if found := _TRACE.fullmatch(row):
            sites, amount = [_site(found[2])], found[1]
        elif amount and row.startswith(" " * 13):
            sites.append(_site(row.strip()))
        elif amount and re.fullmatch(TRACES, row):
            yield sites, amount
            amount = ""


def _table(rows: list[str]) -> Iterator[tuple[Site, str, str]]:
    routine = None
    for row in rows:
        if row.startswith("ROUTINE ="):
            routine = _ROUTINE.fullmatch(row)
        elif routine and (found := _LISTED.fullmatch(row)):
            if found[2] != ".":
                yield named_site(routine[1], routine[2], int(found[3])), found[1], found[2]
        elif found := _TOP.fullmatch(row):
            yield _site(found[3]), found[1], found[2]


def _site(text: str) -> Site:
    found = _FRAME.fullmatch(text)
    assert found
    return named_site(found[1], (found[2] or "").strip("?"), int(found[3] or 0))


def _amount(text: str) -> tuple[int, str]:
    number = text.rstrip("".join(_UNITS))
    unit, scale = _UNITS.get(text[len(number) :], ("", 1))
    return (0 if number == "." else round(float(number) * scale)), unit
