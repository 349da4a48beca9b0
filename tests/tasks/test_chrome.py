"""Chrome traces, and Paje's."""

import gzip
import json
import random
from collections import Counter

import pytest

from hotlens.analysis import nesting
from hotlens.formats.chrome import stream
from tests.support import DATA, answer, assert_lines_match, public, table
from tests.tasks.writers import lines, message, source

TRACES = {"py-wordindex": "result.json", "torch-mlp": "train.pt.trace.json"}


def span(line, start, duration, **fields):
    args = {"file": "a.c", "line": line} if line else {}
    event = {"ph": "X", "name": f"f{line}", "pid": 1, "tid": 1, "ts": start, "dur": duration}
    return event | {"args": args} | fields


def read(root, events, metric="time"):
    (source(root) / "t.json").write_text(events if isinstance(events, str) else json.dumps(events))
    return lines(root, "t.json", metric)


@pytest.mark.parametrize("block", [300, 1 << 18])
@pytest.mark.parametrize("name", TRACES)
def test_lines_are_the_expected_ones(workspace, monkeypatch, name, block):
    monkeypatch.setattr(stream, "_BLOCK_CHARACTERS", block)
    monkeypatch.setattr(nesting, "_BLOCK", block)
    root = workspace(name)
    assert_lines_match(answer(root, "lines")["lines"], DATA / name / "expected.tsv", TRACES[name])
    assert not message(root, TRACES[name])


def test_a_gzipped_array_without_its_bracket(workspace):
    root = workspace("py-wordindex")
    events = json.loads((root / "result.json").read_text())["traceEvents"]
    (root / "result.json").write_bytes(gzip.compress(json.dumps(events)[:-1].encode() + b",\n"))
    rows = answer(root, "lines")["lines"]
    assert_lines_match(rows, DATA / "py-wordindex/expected.tsv", "result.json")


@pytest.mark.parametrize("name", TRACES)
def test_a_cut_gives_no_line_more(workspace, name):
    root = workspace(name)
    whole, data = answer(root, "lines")["lines"], (root / TRACES[name]).read_bytes()
    limits = {(row["metric"], row["file"], row["line"]): row["self"] for row in whole}
    (root / TRACES[name]).write_bytes(data[: len(data) * 4 // 5])
    rows = answer(root, "lines")["lines"]
    assert rows and all(r["self"] <= limits[r["metric"], r["file"], r["line"]] for r in rows)
    assert "cut" in message(root, TRACES[name])


def test_overlapping_spans_agree_with_looking_at_every_instant(tmp_path):
    generator = random.Random(3)
    spans = [
        (generator.randrange(5), start, generator.randrange(40))
        for start in generator.sample(range(500), 150)
    ]
    own, total = Counter(), Counter()
    for instant in range(600):
        around = [(start, line) for line, start, n in spans if line and 0 <= instant - start < n]
        own.update({line: 1000 for _, line in sorted(around)[-1:]})
        total.update({line: 1000 for _, line in around})
    assert read(tmp_path, [span(*each) for each in spans]) == {n: (own[n], total[n]) for n in total}


def test_times_since_1970_keep_their_nanoseconds(tmp_path):
    text = json.dumps([span(1, "OUTER", 1), span(2, "1700000000000000.124", 0.877)])
    assert read(tmp_path, text.replace('"OUTER"', "1700000000000000.123")) == {
        1: (123, 1000),
        2: (877, 877),
    }


def test_beginnings_ends_and_asynchronous_spans(tmp_path):
    events = [
        {"ph": "E", "pid": 1, "tid": 1, "ts": 8, "args": {"file": "a.c", "line": 2}},
        span(1, 0, None, ph="B"),
        span(0, 2, None, ph="B"),
        span(3, 1, None, ph="b", cat="io", id="0x1"),
        {"ph": "e", "pid": 1, "tid": 2, "ts": 20, "cat": "io", "id": "0x1"},
        {"ph": "E", "pid": 1, "tid": 9, "ts": 3},
    ]
    assert read(tmp_path, events) == {1: (14_000, 20_000), 2: (6000, 6000), 3: (19_000, 19_000)}
    assert "no beginning" in message(tmp_path, "t.json") and "no end" in message(tmp_path, "t.json")


def test_gpu_time_goes_to_the_launching_line(tmp_path):
    events = [
        span(1, 0, 10),
        span(0, 2, 1, cat="cuda_runtime", args={"correlation": 5}),
        span(0, 50, 7, cat="kernel", pid=0, tid=7, args={"correlation": 5}),
    ]
    assert read(tmp_path, events) == {1: (10_000, 10_000)}
    assert read(tmp_path, events, "gpu-time") == {1: (7000, 7000)}


def test_invalid_names_and_numbers_cost_no_other_event(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTLENS_DEBUG", "1")
    events = [span(1, 0, 1), span(2, 5, 2), span(3, 9, "HUGE"), span(4, 10, -1), span(5, 20, 3)]
    text = json.dumps(events).replace("f2", 'C:\\x "q"\t').replace('"HUGE"', "1e9999")
    found = read(tmp_path, text)
    assert {line: total for line, (_, total) in found.items()} == {1: 1000, 2: 2000, 5: 3000}
    assert "2 of its events are damaged" in message(tmp_path, "t.json")


def test_real_traces_open(tmp_path):
    folder = public("chrome-traces")
    found = answer(tmp_path, "status", "--only", folder)["recordings"]
    assert len(found) == len(list(folder.glob("*/*.json*")))
    assert {each["state"] for each in found} <= {"ok", "partial"}
    assert all("with_stack" in each["message"] for each in found if "pytorch" in each["path"])


def test_a_real_paje_trace_agrees_with_pj_dump(tmp_path):
    folder = public("starpu-paje")
    found = {
        line["name"]: line for line in answer(tmp_path, "tasks", folder / "paje.trace")["lines"]
    }
    wanted = [row for row in table(folder / "states.tsv") if row["type"] == "Worker State"]
    assert {name: line["total_ns"] for name, line in found.items()} == {
        row["value"]: round(float(row["duration_ms"]) * 1e6) for row in wanted
    }
    assert found["starpu_sgemm_gemm"]["count"] == 160


def test_the_tasks_command_has_the_same_self_times(workspace):
    found = answer(workspace("torch-mlp"), "tasks")["lines"]
    assert {(line["file"], line["line"]): line["self_ns"] for line in found if line["file"]} == {
        (row["file"], int(row["line"])): int(row["self"])
        for row in table(DATA / "torch-mlp/expected.tsv")
        if row["metric"] == "time"
    }
