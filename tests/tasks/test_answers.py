"""The critical path, what-if, findings, charts and exports."""

import csv
import json
import subprocess
from collections import Counter
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from hotlens.model.problems import HotlensError
from tests.lsp.client import Client, eventually
from tests.support import DATA, answer, program, run, table
from tests.tasks.writers import HEADER, events, lines, row, source

CHOLESKY = DATA / "omp-cholesky"
with open(CHOLESKY / "csv/tasks.csv") as _file:
    TASKS = list(csv.DictReader(_file, skipinitialspace=True))


@pytest.mark.parametrize("speedup", ["2", "10"])
def test_what_if(workspace, speedup):
    found = answer(workspace("omp-cholesky"), "tasks", "--speedup", speedup)
    assert {line["line"]: line["what_if"] for line in found["lines"] if line["explicit"]} == {
        int(each["line"]): {key: int(each[key]) for key in ("work_ns", "span_ns")}
        for each in table(CHOLESKY / "expected/what_if.tsv")
        if each["speedup"] == speedup
    }
    path = found["regions"][0]["critical_path"]
    assert (len(path), sum(step["work_ns"] for step in path)) == (25, 2889194)
    assert sum(line["critical_share"] for line in found["lines"]) == pytest.approx(1)
    assert found["idle_ns"] == 24136815 and not found["warnings"]


def test_a_long_chain_of_small_tasks(tmp_path):
    size = 20_000
    records = [
        record
        for n in range(1, size + 1)
        for record in ((2, 9 * n, n << 8, 1, 1), (5, 9 * n, n << 8, 6, 8), (3, 9 * n + 5, n << 8))
    ]
    (source(tmp_path) / "events.u.1.0.evt").write_bytes(events(8, 0, records))
    found = answer(tmp_path, "tasks")
    assert (found["longest_path"], found["span_ns"]) == (size, 5 * size)
    (warning,) = [f for f in answer(tmp_path, "lines")["findings"] if f["severity"] == "warning"]
    assert warning["line"] == 1 and "scheduling" in warning["message"]


def test_a_trace_of_format_version_1_stays_readable(workspace):
    found = answer(workspace("omp-tasks"), "tasks")
    assert (found["tasks"], found["edges"], found["longest_path"]) == (30, 40, 11)
    assert {line["line"]: line["count"] for line in found["lines"]} == {
        31: 10,
        40: 4,
        45: 6,
        50: 6,
        55: 4,
        86: 2,
    }


def test_csv_is_what_katracereader_writes(workspace):
    root = workspace("omp-cholesky")
    run(root, "export", "--format", "csv", "-o", "out")
    ours, theirs = ((root / to / "tasks.csv").read_text().splitlines() for to in ("out", "csv"))
    assert (ours[0], sorted(ours)) == (theirs[0], sorted(theirs))
    start, end = int(TASKS[0]["Start"]), int(TASKS[1]["End"])
    regions = (root / "out/parallels.csv").read_text()
    assert regions == f"Start, End, Duration, Id\n{start}, {end}, {end - start}, 1\n"
    assert len((root / "out/threads.csv").read_text().splitlines()) == 3
    assert (
        "recording itself"
        in run(root, "export", "csv", "--format", "csv", "-o", "csv", status=1).stderr
    )


def test_paje_has_pj_dumps_rows(workspace):
    root = workspace("omp-cholesky")
    answer(root, "export", "-o", root / "t.paje")
    dump = subprocess.check_output([program("pj_dump"), "-l", "9", root / "t.paje"], text=True)
    states = [line.split(", ") for line in dump.splitlines() if line.startswith("State")]
    origin = min(int(task["Start"]) for task in TASKS)
    assert Counter(
        (s[1], *(int(Decimal(t) * 10**9) for t in s[3:5]), s[7]) for s in states
    ) == Counter(
        (f"thread {t['Resource']}", int(t["Start"]) - origin, int(t["End"]) - origin, t["Name"])
        for t in TASKS
    )
    assert lines(root, "t.paje") == lines(root, "events")


def test_chrome_dot_and_counters(workspace):
    root = workspace("omp-cholesky")
    for name in ("t.dot", "t.json"):
        answer(root, "export", root / "events", "-o", root / name)
    written = json.loads((root / "t.json").read_text(), parse_float=Decimal)["traceEvents"]
    durations = Counter(event["dur"] * 1000 for event in written if event["ph"] == "X")
    assert durations == Counter(int(task["Duration"]) for task in TASKS)
    assert sum(event["ph"] == "f" for event in written) == 936
    assert lines(root, "t.json") == lines(root, "events")
    dot = (root / "t.dot").read_text()
    assert (dot.count("id="), dot.count(" -> "), dot.count("penwidth")) == (442, 936, 25 + 24)
    with pytest.raises(HotlensError, match="no counters"):
        answer(root, "export", root / "events", "--format", "counters", "-o", root / "c.csv")


def test_a_name_stays_text(tmp_path):
    name = '=<script>alert("\x1b")</script>'
    text = f"{HEADER}, PAPI_L1_DCM\n{row(0, 0, 9, 1)[:-12]}{name}, 5\n"
    (source(tmp_path) / "tasks.csv").write_text(text)
    for path in answer(tmp_path, "tasks", "--svg", tmp_path / "charts")["charts"]:
        assert "<script>alert" in "".join(ElementTree.parse(path).getroot().itertext())
    answer(tmp_path, "report", "-o", tmp_path / "report.html")
    assert "<script>alert" not in (tmp_path / "report.html").read_text()
    dump = run(tmp_path, "export", "--format", "counters", "-o", "-").stdout
    assert dump.splitlines()[1] == """0, 0, 9,"'=<script>alert("" "")</script>", 5"""


def test_the_editor_gets_a_lens_a_histogram_and_a_panel(workspace):
    root = workspace("omp-cholesky")
    client = Client(root)
    try:
        eventually(lambda: "█" in client.hover("src/cholesky.c", 55))
        assert "twice as fast" in client.hover("src/cholesky.c", 55)
        assert "span -20.4%" in str(client.lenses("src/cholesky.c"))
        html = client.command("showPanel", "tasks")["html"]
        assert f'data-file="{root / "src/cholesky.c"}" data-line="55"' in html
    finally:
        client.stop()


def test_the_gantt_chart_zooms_and_opens_a_line(workspace, open_page):
    root = workspace("omp-cholesky")
    answer(root, "report", "-o", root / "report.html")
    longest = max((t for t in TASKS if t["Explicit"] == "1"), key=lambda t: int(t["Duration"]))
    first, last = int(TASKS[0]["Start"]), max(int(task["End"]) for task in TASKS)
    middle = (int(longest["Start"]) + int(longest["Duration"]) / 2 - first) / (last - first)
    page = open_page(root / "report.html")
    page.wait_for_selector(".gantt[data-range^='0 ']")
    canvas = page.locator(".lanes canvas")
    x = 130 + middle * (canvas.bounding_box()["width"] - 130)
    canvas.click(position={"x": x, "y": 15 + 30 * int(longest["Resource"])})
    assert page.locator("tr.opened").get_attribute("id").endswith("-55")
    canvas.press("+")
    page.wait_for_selector(".gantt:not([data-range^='0 '])")
