"""libKOMP's events and tables."""

import csv
import gzip
import random
import shutil
import tarfile
from decimal import Decimal

import pytest

from tests.support import DATA, answer, assert_lines_match, public, table
from tests.tasks.writers import EPOCH, HEADER, events, lines, message, row, source

CHOLESKY = DATA / "omp-cholesky"
EXPECTED = {
    int(each["line"]): (int(each["self"]), int(each["total"]))
    for each in table(CHOLESKY / "expected.tsv")
    if (each["recording"], each["metric"]) == ("events", "time")
}
BEGIN, END, CREATE = 2 | 2 << 6, 2 | 3 << 6, 2


@pytest.mark.parametrize("recording", ["events", "csv/tasks.csv"])
def test_lines_and_graph_are_the_expected_ones(workspace, recording):
    root = workspace("omp-cholesky")
    rows = answer(root, "lines", "--only", root / recording)["lines"]
    assert_lines_match(rows, CHOLESKY / "expected.tsv", recording)
    found = answer(root, "tasks", root / recording)
    (wanted,) = [
        r for r in table(CHOLESKY / "expected/structure.tsv") if r["recording"] == recording
    ]
    assert {key: str(found[key] or "") for key in wanted} == wanted
    assert [region["id"] for region in found["regions"]] == [1]


def test_the_events_of_a_run_are_preferred_to_its_table(workspace):
    root = workspace("omp-cholesky")
    assert answer(root, "tasks")["recording"] == "events"
    shutil.copy(root / "events/events.dev.19424.0.evt", root / "events/events.dev.7.0.evt")
    paths = {each["path"] for each in answer(root, "status")["recordings"]}
    assert {"events/events.dev.7.0.evt", "events/events.dev.19424.0.evt"} < paths


def _saved(rows, **dialect):
    class Text(list):
        write = list.append

    csv.writer(text := Text(), **dialect).writerows(rows)
    return "".join(text)


def _with_times(rows, spell, columns=(2, 3)):
    changed = [[spell(c) if i in columns else c for i, c in enumerate(r)] for r in rows[1:]]
    return [rows[0], *changed]


def _numbered(rows):
    return [[str(n or ""), *cells] for n, cells in enumerate(rows)]


FORMS = {
    "semicolons": lambda rows: _saved(rows, delimiter=";").encode("utf-8-sig"),
    "tabs": lambda rows: _saved([["Run 3"], [], *rows, []], delimiter="\t").encode("utf-16"),
    "R": lambda rows: _saved(_numbered(rows), quoting=csv.QUOTE_ALL).encode(),
    "write.table": lambda rows: _saved(
        [rows[0], *_numbered(rows)[1:]], delimiter=" ", quoting=csv.QUOTE_ALL
    ).encode(),
    "shuffled": lambda rows: gzip.compress(
        _saved([rows[0], *random.Random(1).sample(rows[1:], len(rows) - 1)]).encode()
    ),
    "no last line end": lambda rows: _saved(rows).rstrip().encode(),
    "seconds": lambda rows: _saved(
        _with_times(rows, lambda c: f"{Decimal(c).scaleb(-9):f}".replace(".", ","), (2, 3, 4)),
        delimiter=";",
    ).encode(),
    "15 digits": lambda rows: _saved(_with_times(rows, lambda c: f"{int(c):.14e}")).encode(),
    "6 digits": lambda rows: _saved(_with_times(rows, lambda c: f"{int(c):.5E}")).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_table_gives_the_same_lines(workspace, form):
    root = workspace("omp-cholesky")
    rows = [line.split(", ") for line in (root / "csv/tasks.csv").read_text().splitlines()]
    (root / "saved.csv").write_bytes(FORMS[form](rows))
    assert lines(root, "saved.csv") == EXPECTED
    assert ("rounded" in message(root, "saved.csv")) == ("digits" in form)


def test_names_with_commas_counters_and_numa(tmp_path):
    rest = "func: f<a, b> file: a.c line: 7, 300, 100, 0.5"
    rows = [
        row(thread, 0, time, 1, numa=thread)[:-12] + rest for thread, time in ((0, 1000), (1, 3000))
    ]
    header = f"{HEADER}, PAPI_TOT_INS, PAPI_TOT_CYC, Work"
    (source(tmp_path) / "tasks.csv").write_text("\n".join([header, *rows, ""]))
    found = answer(tmp_path, "tasks")
    (line,) = found["lines"]
    assert (line["name"], line["line"], line["ipc"]) == ("f<a, b>:7", 7, 3)
    assert line["counters"] == {"PAPI_TOT_INS": 600, "PAPI_TOT_CYC": 200, "Work": 1}
    assert (found["imbalance"], found["numa_imbalance"], found["idle_ns"]) == (1.5, 1.5, 2000)


@pytest.mark.parametrize("file", ["csv/tasks.csv", "events/events.dev.19424.1.evt"])
def test_a_cut_gives_a_waiting_task_no_more_time(workspace, file):
    root = workspace("omp-cholesky")
    data = (root / file).read_bytes()
    (root / file).write_bytes(data[: len(data) // 2 + 7])
    found = lines(root, file)
    assert 0 < found[55][0] < EXPECTED[55][0]
    assert all(a <= b for n in found for a, b in zip(found[n], EXPECTED[n], strict=True))
    assert "cut" in message(root, file)


@pytest.mark.parametrize("start", ["9" * 19, "9" * 400, "-5", "1e999", "nan"])
def test_a_huge_or_negative_time_costs_its_row(tmp_path, monkeypatch, start):
    monkeypatch.setenv("HOTLENS_DEBUG", "1")
    rows = [row(0, 0, 901, 1, 0), row(0, 11, 21, 2), row(0, 33, 44, 2), row(0, 55, 75, 2)]
    rows.append(row(0, 80, 87, 2))
    rows[2] = rows[2].replace(str(EPOCH + 33), start)
    (source(tmp_path) / "tasks.csv").write_text("\n".join([HEADER, *rows, ""]))
    assert lines(tmp_path, "tasks.csv") == {1: (0, 901), 2: (7, 37)}
    assert "withheld" in message(tmp_path, "tasks.csv")


def test_format_6_counts_cycles_and_orders_tasks_by_their_ids(tmp_path):
    # The writer 0x100 ran on thread 1; two readers and another writer follow it.
    def task(id, line, start, end, mode):
        return [(2, start, id, line, 1), (5, start, id, mode, 64), (3, end, id)]

    first = [*task(0x300, 2, 20, 50, 2), *task(0x400, 3, 60, 61, 6)]
    second = [*task(0x100, 1, 1, 11, 4), *task(0x200, 2, 12, 17, 2)]
    for thread, records in enumerate((first, second)):
        (source(tmp_path) / f"events.u.1.{thread}.evt").write_bytes(
            events(6, thread, records, b"rdtsc")
        )
    found = answer(tmp_path, "tasks")
    assert (found["edges"], found["longest_path"], found["span_ns"]) == (4, 3, None)
    assert (found["work_cycles"], found["span_cycles"]) == (46, 41)


@pytest.mark.parametrize("counters", [(), (b"Work", b"PAPI_L1_DCM")])
def test_format_10_reuses_ids(tmp_path, counters):
    first = [(CREATE, 1, 7, 1), (CREATE, 2, 8, 2), (3, 3, 7, 8), (BEGIN, 10, 7, 1)]
    first += [(11, 10, 7, 0xFF01, 100), (11 | 64, 20, 7, 0xFF01, 130), (END, 20, 7)]
    first += [(CREATE, 21, 7, 3), (3, 22, 8, 7), (BEGIN, 60, 7, 3)]
    second = [(BEGIN, 30, 8, 2), (END, 50, 8), (END, 100, 7)]
    for thread, records in enumerate((first, second)):
        data = events(10, thread, records, counters=counters)
        (source(tmp_path) / f"events.u.1.{thread}.evt").write_bytes(data)
    found = answer(tmp_path, "tasks")
    assert (found["tasks"], found["edges"], found["span_ns"]) == (3, 2, 70)
    counts = {line["line"]: line["counters"] for line in found["lines"]}
    assert counts[1] == {"PAPI_L1_DCM" if counters else "counter 1": 30}


def test_an_unknown_format_is_refused_by_number(tmp_path):
    (tmp_path / "events.u.1.0.evt").write_bytes(events(7, 0, []))
    assert "trace format is 7" in message(tmp_path, "events.u.1.0.evt")


def test_a_real_trace_of_format_6(tmp_path):
    folder = public("libkomp-format6")
    with tarfile.open(folder / "events.tar.xz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    regions = [each | {"region": each["id"]} for each in answer(tmp_path, "tasks")["regions"]]
    wanted = table(folder / "regions.tsv")
    assert [{key: str(each[key]) for key in wanted[0]} for each in regions] == wanted


def test_a_real_trace_of_format_8_and_its_table(tmp_path):
    folder = public("libkomp-format8")
    found = answer(tmp_path, "tasks", folder / "events.pviroul.21030.1.evt")
    assert sum(line["count"] for line in found["lines"]) == 3143
    assert answer(tmp_path, "tasks", folder / "tasks.csv")["tasks"] == 1562
