"""Reading tables of calls, and grouping them."""

import gzip
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from hotlens.analysis.calls.clusters import Limits, find_behaviours
from hotlens.formats.calls.table import read_calls
from hotlens.model.calls import Calls
from hotlens.render.lines.findings import worded
from tests.lsp.client import Client, eventually
from tests.support import DATA, ask, overview, run, table

LEDGER = DATA / "chopstix-ledger"
CLASSES = [row["class"] for row in table(LEDGER / "expected/invocations.tsv")]
TRUE = [[n for n, c in enumerate(CLASSES) if c == name] for name in ("interest", "payroll", "card")]


def sizes_of(times):
    time = np.asarray(times, np.int64)
    found = find_behaviours(
        Calls(time=time, cycles=0 * time, instructions=0 * time), None, Limits()
    )
    return [len(cluster.calls) for cluster in found.clusters]


def test_the_ledger_has_three_behaviours(tmp_path):
    files = ["--plot", tmp_path / "plot.svg", "-o", tmp_path / "clusters.json"]
    clusters = ask(LEDGER, "cluster", "settle.csv", *files)["clusters"]
    assert [cluster["calls"] for cluster in clusters] == TRUE
    assert [round(100 * cluster["weight"], 1) for cluster in clusters] == [45.5, 44.0, 10.5]
    assert all(cluster["representative"] in cluster["calls"] for cluster in clusters)
    assert "60 calls" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())

    ours = json.loads((tmp_path / "clusters.json").read_text())
    theirs = json.loads((LEDGER / "settle-clusters.json").read_text())
    assert (ours.keys(), ours["extra"].keys()) == (theirs.keys(), theirs["extra"].keys())
    assert [its[0] for its in ours["invocation_sets"]] == [c["representative"] for c in clusters]
    again = ask(tmp_path, "cluster", "clusters.json")["clusters"]
    assert again == [cluster | {"median": None} for cluster in clusters]


@pytest.mark.parametrize("measure", ["time", "cycles"])
def test_a_clock_alone_finds_them(measure):
    found = find_behaviours(read_calls(str(LEDGER / "settle.csv"), []), measure, Limits())
    pairs = zip(found.clusters, TRUE, strict=True)
    assert sum(len({*cluster.calls.tolist()} & {*calls}) for cluster, calls in pairs) >= 594


@pytest.mark.parametrize("limit", [("--max-clusters", 2), ("--min-weight", 20), ("--coverage", 80)])
def test_limits_leave_the_lightest_out(limit):
    document = ask(LEDGER, "cluster", "settle.csv", *limit)
    assert [*(cluster["calls"] for cluster in document["clusters"]), document["noise"]] == TRUE


def test_cti_clusters_files_are_read(tmp_path):
    document = ask(LEDGER, "cluster", "settle-clusters.json")
    assert (len(document["clusters"]), len(document["noise"])) == (20, 257)
    assert document["clusters"][0]["representative"] == 352
    by_set = {"invocation_sets": [[4, 1], [0], [2, 3]], "clusters": [[0, 1]], "extra": None}
    (tmp_path / "trace.json").write_text(json.dumps(by_set | {"noise_invocations": [2]}))
    document = ask(tmp_path, "cluster", "trace.json")
    assert (document["clusters"][0]["calls"], document["noise"]) == ([0, 1, 4], [2, 3])


def test_shapes_that_are_one_behaviour():
    generator = np.random.default_rng(1)
    for count in (1, 2, 30, 600, 100_000):
        assert sizes_of(generator.uniform(1e5, 1.2e5, count)) == [count]
    for count in (600, 100_000):
        assert sizes_of(generator.uniform(1e5, 3e5, count)) == [count]
        assert sizes_of(generator.lognormal(9, 0.3, count)) == [count]
    assert sizes_of(generator.choice([0, 1000, 2000], 5000)) == [5000]  # Whole microseconds.
    assert sizes_of(generator.choice([20, 30, 40], 5000)) == [5000]  # A clock's steps.


SPREADS = {
    "even": lambda generator, count: generator.uniform(1e3, 1e6, count),
    "logarithmic": lambda generator, count: 10 ** generator.uniform(2, 5, count),
    "log-normal": lambda generator, count: generator.lognormal(9, 2, count),
    "heavy tail": lambda generator, count: 1000 * (1 + generator.pareto(1.1, count)),
}


@pytest.mark.parametrize("count", [2, 7, 30, 600, 20_000])
@pytest.mark.parametrize("spread", SPREADS)
def test_the_representatives_predict_the_total(spread, count):
    for seed in range(5):
        time = SPREADS[spread](np.random.default_rng(seed), count).astype(np.int64)
        calls = Calls(time=time, cycles=0 * time, instructions=0 * time)
        found = find_behaviours(calls, None, Limits())
        predicted = sum(len(c.calls) * time[c.representative] for c in found.clusters)
        assert predicted == pytest.approx(time.sum(), rel=0.1)
        assert found.error() == pytest.approx(predicted / time.sum() - 1)
        assert sorted(n for c in found.clusters for n in c.calls) == list(range(count))
        if spread == "logarithmic" and count >= 600:
            # Half of the cost is in the calls above 50 µs.
            assert 30_000 < time[found.clusters[0].representative] < 100_000
            assert len(found.clusters) <= 6


def test_a_million_calls_with_interruptions():
    generator = np.random.default_rng(2)
    times = np.repeat([1e3, 1e4, 1e5], [600_000, 300_000, 100_000])
    times *= generator.uniform(0.9, 1.1, len(times))
    times[::200] += 10 ** generator.uniform(3, 6.5, 5000)
    assert sizes_of(times) == pytest.approx([100_000, 300_000, 600_000], abs=5000)


def test_a_rare_heavy_behaviour_is_kept():
    assert sizes_of([1001] * 995 + [1_000_000] * 5) == [5, 995]


SAVED = {
    "excel": lambda text: text.replace(", ", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(", ", "\t").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "titled": lambda text: ("My run\n\n" + text.upper().replace("\n", "\n\n")).encode(),
    "quoted": lambda text: ('"' + text.replace(", ", '","').replace("\n", '"\n"'))[:-1].encode(),
    "floats": lambda text: re.sub(r"(?m)(^|, )(\d+)(?=,)", r"\1\2.0", text).encode(),
    "units": lambda text: text.replace("\n", "\ncount, us\n", 1).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(tmp_path, form):
    text, problems = (LEDGER / "settle.csv").read_text(), []
    (tmp_path / "t.csv").write_bytes(SAVED[form](text))
    calls = read_calls(str(tmp_path / "t.csv"), problems)
    assert calls.instructions.tolist() == [int(r.split(",")[2]) for r in text.splitlines()[1:]]
    assert not problems


def test_a_damaged_row_keeps_its_number(tmp_path):
    rows = (LEDGER / "settle.csv").read_text().splitlines()
    rows[3] = rows[3].replace("38098", "38,098")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    done = run(tmp_path, "cluster", "t.csv", "--json")
    assert "call 2" in done.stderr
    document = json.loads(done.stdout)
    assert (document["noise"], document["clusters"][0]["calls"]) == ([2], TRUE[0])


def test_version_1_of_the_details_and_a_stale_copy(tmp_path):
    samples = Path(__file__).parent / "samples"
    calls = read_calls(str(samples / "version-1.csv"), [])
    assert (calls.origin.function, calls.time.tolist()) == ("settle", [155250, 0, 730])
    shutil.copy(LEDGER / "settle.csv", tmp_path / "t.csv")
    shutil.copy(samples / "version-1.csv.json", tmp_path / "t.csv.json")
    problems = []
    assert read_calls(str(tmp_path / "t.csv"), problems).origin is None
    assert "t.csv.json was not used" in str(problems[0])


def test_the_lens_the_hover_and_the_report(workspace):
    root = workspace("chopstix-ledger")
    client, file = Client(root), "src/settle.c"
    try:
        client.open(file)
        eventually(lambda: "behaviours" in str(client.lenses(file)))
        lenses = {lens["title"]: lens["command"] for lens in client.lenses(file)[25]}
        assert lenses["600 calls · 3 behaviours"] == "hotlens.runAction"
        assert "45.5%    60 calls" in client.hover(file, 25)
    finally:
        client.stop()
    shown = overview(root)[1].shown
    (calls,) = [each for each in shown if each.recording.format == "calls"]
    (finding,) = calls.summary.files[str(root / file)].findings
    command, function, option, call, rest = worded(finding)[0].action
    assert (command, function, option, rest) == ("extract", "settle", "--call", "--")
    assert int(call) in TRUE[0]
    run(root, "report", "-o", "report.html")
    assert 'class="calls"' in (root / "report.html").read_text()
