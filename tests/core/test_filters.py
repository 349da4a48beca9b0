"""Threads, time ranges and kernels: one selection, which every question goes through."""

import json
import random
import shutil
from collections import Counter
from itertools import accumulate, pairwise

import pytest

import hotlens
from tests.support import DATA, ask, document_of, run

TIMED = [
    ("perf-cpp", "perf.data"),
    ("pyspy", "profiles/ledger.speedscope.json"),
    ("omp-cholesky", "csv/tasks.csv"),
    ("omp-cholesky", "events"),
    ("omp-tasks", "run.omptrace"),
    ("py-wordindex", "result.json"),
    ("omp-losses", "mixed.omptrace"),
    ("torch-mlp", "train.pt.trace.json"),
]


def trace(root, *spans, events=()):
    """Write a Chrome trace of (line, thread, start, end), in seconds."""
    (root / "a.py").write_text("x = 1\n" * 20)
    rows = [
        {"ph": "X", "name": f"f{line} (a.py:{line})", "pid": 1, "tid": thread}
        | {"ts": start * 10**6, "dur": (end - start) * 10**6}
        for line, thread, start, end in spans
    ]
    (root / "trace.json").write_text(json.dumps({"traceEvents": [*rows, *events]}))
    return hotlens.open(root)


def costs(workspace, **options):
    """Return every self and total, on lines or not."""
    document, found = workspace.lines(**options), Counter()
    for row in document["lines"]:
        for column in ("self", "total"):
            found[row["metric"], row["unit"], row["file"], row["line"], column] += row[column] or 0
    for row in document["unplaced"]:
        found[row["metric"], row["unit"], row["name"]] += row["self"]
    return +found


def thread_time(report):
    found = Counter(work=report["thread_time"]["work_ns"] if report["thread_time"] else 0)
    for loss in report["losses"] or ():
        found[loss["kind"], loss["position"], loss["name"]] += loss["thread_ns"]
    return +found


def ranges(workspace, generator, count):
    (recording,) = [r for r in workspace.status()["recordings"] if r["state"] != "unread"]
    cuts = sorted(generator.uniform(0, recording["seconds"]) for _ in range(count))
    return [{"from_": start, "to": end} for start, end in pairwise([None, *cuts, None])]


def test_spans_are_clipped_and_counted_where_they_start(tmp_path):
    workspace = trace(tmp_path, (2, 1, 0, 6), (3, 1, 6, 12))
    rows = workspace.lines(from_=5, to=8)["lines"]
    assert {(r["metric"], r["line"]): r["self"] for r in rows} == {
        ("time", 2): 10**9,
        ("time", 3): 2 * 10**9,
        ("tasks", 3): 1,
    }
    assert {r["statistics"]["median"] for r in rows if "statistics" in r} == {6 * 10**9}
    assert workspace.tasks(from_=5, to=8)["work_ns"] == 3 * 10**9


@pytest.mark.parametrize(("name", "recording"), TIMED)
def test_any_split_of_a_time_range_adds_up_to_the_whole(name, recording):
    workspace = hotlens.open(DATA / name, only=recording)
    for seed in range(2):
        parts = ranges(workspace, random.Random(seed), 3)
        assert sum((costs(workspace, **part) for part in parts), Counter()) == costs(workspace)
        if name.startswith("omp"):
            reports, whole = [workspace.tasks(**part) for part in parts], workspace.tasks()
            for field in ("tasks", "work_ns"):
                assert sum(report[field] for report in reports) == whole[field]
            assert sum(map(thread_time, reports), Counter()) == thread_time(whole)
            # A detached task's delay is part of the span, and is no work.
            limit = "duration_ns" if name == "omp-losses" else "work_ns"
            assert all((r["span_ns"] or 0) <= r[limit] for x in reports for r in x["regions"])
            assert name == "omp-losses" or all((x["span_ns"] or 0) <= x[limit] for x in reports)


@pytest.mark.parametrize(("name", "recording"), TIMED)
def test_the_threads_add_up_to_the_whole(name, recording):
    workspace = hotlens.open(DATA / name, only=recording)
    (status,) = [r for r in workspace.status()["recordings"] if r["state"] != "unread"]
    parts = (costs(workspace, thread=thread["id"]) for thread in status["threads"])
    assert sum(parts, Counter()) == costs(workspace)
    if name.startswith("omp"):
        parts = (thread_time(workspace.tasks(thread=each["id"])) for each in status["threads"])
        assert sum(parts, Counter()) == thread_time(workspace.tasks())


@pytest.mark.parametrize("seed", range(8))
def test_splits_of_nested_and_overlapping_spans_add_up(tmp_path, seed):
    generator = random.Random(seed)
    starts = [generator.randrange(12) for _ in range(14)]
    spans = [
        (n + 1, n % 2, start, start + generator.randrange(8)) for n, start in enumerate(starts)
    ]
    workspace = trace(tmp_path, *spans)
    cuts = [None, *sorted(generator.choices(range(16), k=4)), None]
    parts = (costs(workspace, from_=start, to=end) for start, end in pairwise(cuts))
    assert sum(parts, Counter()) == costs(workspace)


def test_a_gpu_kernel_keeps_the_line_that_launched_it_before_the_range(tmp_path):
    link = {"ph": "X", "pid": 1, "args": {"correlation": 7}}
    launch = link | {"cat": "cuda_runtime", "name": "launch", "tid": 1, "ts": 10, "dur": 10}
    kernel = link | {"cat": "kernel", "name": "k", "tid": 9, "ts": 2 * 10**6, "dur": 4 * 10**6}
    workspace = trace(tmp_path, (4, 1, 0, 1), events=[launch, kernel])
    (row,) = workspace.lines(from_=3, to=5, metric="gpu-time")["lines"]
    assert (row["line"], row["self"]) == (4, 2 * 10**9)


def test_a_range_of_a_v8_profile(workspace):
    root = workspace("node-phases")
    profile = json.loads((root / "app.cpuprofile").read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    times = list(accumulate(profile["timeDeltas"]))
    samples = zip(profile["samples"], times, strict=True)
    early = Counter(names[node] for node, time in samples if time - times[0] < 300_000)
    rows = hotlens.open(root).functions(from_=0, to=0.3)["functions"]
    found = {row["name"]: row["self"] for row in rows}
    assert found["warmUp"] == pytest.approx(early["warmUp"], abs=2)
    assert "serve" not in found
    assert [row["line"] for row in hotlens.open(root).lines(to=0.3)["lines"]] == [3]


def test_v8_lines_keep_only_the_samples_that_must_be_theirs(tmp_path):
    (tmp_path / "a.js").write_text("function f() {\n  one();\n  two();\n}\n")
    frame = {"functionName": "f", "url": "a.js", "lineNumber": 0, "columnNumber": 10}
    ticks = [{"line": 2, "ticks": 8}, {"line": 3, "ticks": 2}]
    nodes = [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": frame, "hitCount": 10, "positionTicks": ticks},
    ]
    profile = {"nodes": nodes, "startTime": 0, "samples": [2] * 10, "timeDeltas": [10**6] * 10}
    (tmp_path / "a.cpuprofile").write_text(json.dumps(profile))
    done = run(tmp_path, "lines", "--json", "--to", "6")
    document = json.loads(done.stdout)
    # Four samples are left out, and all of them may have been line 2's.
    assert [(row["line"], row["self"]) for row in document["lines"]] == [(2, 4)]
    assert [row["self"] for row in document["unplaced"]] == [2]
    assert "times for functions, not for lines" in done.stderr


def test_a_range_of_speedscopes_events(tmp_path):
    (tmp_path / "a.py").write_text("x = 1\n" * 9)
    frames = [{"name": "f", "file": "a.py", "line": line} for line in (2, 3)]
    marks = [("O", 0, 0), ("C", 6, 0), ("O", 6, 1), ("C", 12, 1)]
    events = [{"type": kind, "at": at, "frame": frame} for kind, at, frame in marks]
    profile = {"type": "evented", "unit": "seconds", "events": events}
    file = {"$schema": "speedscope.app", "shared": {"frames": frames}, "profiles": [profile]}
    (tmp_path / "a.speedscope.json").write_text(json.dumps(file))
    rows = hotlens.open(tmp_path).lines(from_=5, to=8)["lines"]
    assert {row["line"]: row["self"] for row in rows} == {2: 10**9, 3: 2 * 10**9}


@pytest.mark.parametrize("command", ["lines", "functions", "tasks", "report"])
@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--thread", "77"], "it has no thread 77; its threads are 1, 2"),
        (["--kernel", "nope"], "no cost in a kernel called nope"),
        (["--from", "20"], "nothing lies in this time range; it lasts 12 s"),
        (["--thread", "1", "--from", "7"], "nothing matches all of the filters together"),
    ],
)
def test_a_filter_that_matches_nothing_is_named(tmp_path, command, options, warning):
    trace(tmp_path, (2, 1, 0, 6), (3, 2, 6, 12))
    assert warning in run(tmp_path, command, *options).stderr


@pytest.mark.parametrize("options", [["--thread", "77"], ["--from", "9999"], ["--kernel", "x"]])
@pytest.mark.parametrize(("name", "recording"), TIMED[2:5])
def test_an_empty_selection_of_tasks_has_its_charts(tmp_path, name, recording, options):
    where = ["--root", DATA / name, "--only", DATA / name / recording, "--svg", tmp_path]
    assert document_of(["tasks", "--json", *where, *options])["tasks"] == 0


@pytest.mark.parametrize(("option", "lack"), [("--thread", "threads"), ("--to", "times")])
def test_a_filter_that_means_nothing_is_named(tmp_path, option, lack):
    (tmp_path / "a.py").write_text("x = 1\n")
    (tmp_path / "run.folded").write_text("f (a.py:1) 9\n")
    done = run(tmp_path, "lines", "--json", option, "1")
    assert f"run.folded: it records no {lack}, so all of it is shown" in done.stderr
    assert json.loads(done.stdout)["lines"][0]["self"] == 9


@pytest.mark.parametrize("options", ["--from 8 --to 2", "--from nan", "--to inf", "--to -1"])
def test_a_range_that_is_none_is_wrong_usage(tmp_path, options):
    trace(tmp_path, (2, 1, 0, 6))
    error = run(tmp_path, "lines", *options.split(), status=2).stderr
    assert "--from" in error and "trace.json" not in error


@pytest.mark.parametrize(
    ("name", "recording", "options"),
    [
        *((name, recording, {}) for name, recording in TIMED),
        ("onednn-current", "dumps", {}),
        ("onednn-real", "dumps", {}),
        ("cuda-kernels", "profiles/kernels.ncu-rep", {}),
        ("afdo-cpp", "profiles/branches.afdo", {}),
        ("chopstix-ledger", "settle.csv", {}),
        ("node-phases", "app.cpuprofile", {"to": 0.3}),
        ("perf-cpp", "perf.data", {"from": 0.3, "to": 0.9}),
        ("omp-tasks", "run.omptrace", {"from": 0.0002, "thread": 0}),
        ("omp-losses", "mixed.omptrace", {"from": 0.2, "to": 1.5}),
        ("omp-cholesky", "events", {"to": 0.05}),
        ("xbyak-kernels", "dumps", {"kernel": "*dot*"}),
        ("cuda-kernels", "profiles/kernels.ncu-rep", {"kernel": "gain_strided"}),
    ],
)
def test_a_pack_answers_every_question_as_its_recording_does(tmp_path, name, recording, options):
    def answers(path, **filter):
        workspace = hotlens.open(DATA / name, only=path)
        found = [getattr(workspace, each)(**filter) for each in ("lines", "functions", "kernels")]
        hottest = found[1]["functions"][0]
        found += [workspace.code(hottest["name"], **filter)] if hottest["instructions"] else []
        found += [workspace.tasks(**filter)] if name.startswith(("omp", "py-", "torch")) else []
        return json.dumps(found).replace(f'"recording": "{path}"', "")

    flags = [f"--{option}={value}" for option, value in options.items()]
    pack = tmp_path / "run.hotlens"
    document_of(["pack", "--json", "--root", DATA / name, recording, "-o", pack, *flags])
    assert answers(pack) == answers(recording, **options)


def test_a_pack_keeps_onednns_dispatch_and_execution_rows(tmp_path):
    (tmp_path / "run.log").write_text(
        "onednn_verbose,v1,primitive,create:dispatch,matmul,cpu,matmul,brg:amx,undef,,,,8x8:8x8,"
        "unsupported isa,src/cpu/x64/matmul.cpp:80\n"
        + "onednn_verbose,v1,primitive,exec,cpu,matmul,gemm:jit,undef,f32,,,8x8:8x8,1.5\n"
        * 2
    )
    run(tmp_path, "pack", "-o", "run.hotlens")
    (tmp_path / "run.log").unlink()
    document = ask(tmp_path, "kernels")
    assert [(row["reason"], row["line"]) for row in document["dispatch"]] == [
        ("unsupported isa", 80)
    ]
    assert [(row["exec_count"], row["exec_ns"]) for row in document["primitives"]] == [
        (2, 3 * 10**6)
    ]


def test_a_merge_takes_the_filter(tmp_path):
    shutil.copytree(DATA / "pyspy", root := tmp_path / "root")
    run(root, "merge", "profiles/ledger.speedscope.json", "--to", "0.25", "--thread", "0")
    statuses = ask(root, "status", "--only", "merged.hotlens")["recordings"]
    (status,) = [r for r in statuses if r["path"] == "merged.hotlens"]
    assert status["metrics"][0]["total"] == 250_000_000


def test_the_options_of_dump_jit_disassm_apply_to_its_form_alone():
    root, name = DATA / "xbyak-kernels", "cpu_jit_avx2_dot_kernel.0"
    pair = f"dumps/dnnl_traces_{name}.txt", f"dumps/dnnl_dump_{name}.bin"
    whole = [row["frames"] for row in ask(root, "code", *pair)["instructions"]]
    cut = ask(root, "code", *pair, "--maxcnt", "1", "--filter", "emitters", "--addr2line", "x")
    kept = [[f for f in frames if f["file"] != "src/emitters.hpp"][:1] for frames in whole]
    assert [row["frames"] for row in cut["instructions"]] == kept != whole
    for option in ("--maxcnt", "--filter", "--addr2line"):
        assert "TRACES DUMP" in run(root, "code", "main", option, "1", status=2).stderr
