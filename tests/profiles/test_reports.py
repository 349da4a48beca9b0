"""Profilers' reports, and V8's log. tests/data/reports/README.md has the values."""

import gzip
import json
import lzma
import shutil
import subprocess

import pytest

from hotlens.formats.pprof.schema import new_profile
from hotlens.model.problems import HotlensError
from tests.profiles.reading import causes, format_of, lines, read, saved, stacks, totals
from tests.profiles.test_other_profilers import runs, touch
from tests.support import DATA, answer, program, self_costs

FILES = DATA / "reports"
MS = 10**6


def copied(tmp_path, name):
    root = shutil.copytree(FILES / name, tmp_path / name)
    for path in root.rglob("*"):
        touch(path, 600)
    return root


def costs(root, recording):
    rows = lines(root, recording)
    first = [r for r in rows if (r["metric"], r["unit"]) == (rows[0]["metric"], rows[0]["unit"])]
    return {f"{row['file']}:{row['line']}": (row["self"], row["total"]) for row in first}


@pytest.mark.parametrize(
    ("name", "place", "own", "total"),
    [
        *(
            (f"go/{n}", "main.go:19", 60 * MS, 100 * MS)
            for n in ("top.txt", "tree.txt", "list.txt", "top.pb.gz")
        ),
        # With stacks, the runtime's time goes to the line that it interrupted.
        *((f"go/{n}", "main.go:19", 100 * MS, 100 * MS) for n in ("traces.txt", "raw.txt")),
        ("go/top.txt", "main.go:48", 0, 110 * MS),
        ("go/block.txt", "main.go:26", 7123, 7123),
        ("c/text.txt", "a.c:5", 6, 6),
        *((f"ruby/{n}", "a.rb:13", 833, 3333) for n in ("summary.txt", "summary-by-line.txt")),
        *((f"ruby/{n}", "a.rb:13", 6, 24) for n in ("graph.svg.gz", "reversed.svg.gz")),
        ("austin/full.mojo.xz", "app.py:8", 240_876_000, 240_876_000),
        ("austin/full.austin.xz", "app.py:8", 240_876_000, 240_876_000),
    ],
)
def test_a_line_has_the_tools_own_value(tmp_path, name, place, own, total):
    folder, recording = name.split("/")
    found = costs(copied(tmp_path, folder), recording)[place]
    assert found[0] == own
    assert found[1] == total


def test_a_function_has_no_total_where_those_of_its_lines_may_overlap(tmp_path):
    root = copied(tmp_path, "go")
    for name, total in ("top.txt", None), ("top-functions.txt", 110 * MS):
        rows = answer(root, "functions", "--only", root / name)["functions"]
        assert [row["total"] for row in rows if row["name"] == "main.order"] == [total]


def test_what_a_report_leaves_out_is_still_in_the_whole():
    assert totals(read(FILES / "go/list.txt")) == {("time", "ns"): 210 * MS}
    assert "no lines" in causes(read(FILES / "go/top-functions.txt"))


@pytest.mark.parametrize(
    ("name", "instead"),
    [
        ("c/perf-report.txt", "perf.data"),
        ("c/perf-annotate.txt", "perf.data"),
        ("c/callgrind-annotate.txt", "callgrind.out"),
        ("c/cg-annotate.txt", "cachegrind.out"),
        ("node/processed.txt", "isolate-"),
        *((f"go/{name}", "the profile itself") for name in ("tags.txt", "graph.dot", "disasm.txt")),
    ],
)
def test_a_report_without_right_lines_names_the_file_to_use(name, instead):
    with pytest.raises(HotlensError, match=f"; use .*{instead}"):
        read(FILES / name)


def test_no_report_displaces_a_profile(tmp_path):
    root = copied(tmp_path, "go")
    for name in ("raw.txt", "block.txt", "top.pb.gz"):
        (root / name).unlink()
    profile = new_profile()
    profile.ParseFromString(gzip.decompress((root / "cpu.pprof").read_bytes()))
    profile.time_nanos = 10**18
    saved(root, profile.SerializeToString(), "cpu.pprof")
    assert {row["recording"] for row in answer(root, "lines")["lines"]} == {"cpu.pprof"}


@pytest.mark.parametrize(
    "name", ["go/top.txt", "go/raw.txt", "c/perf-report.txt", "ruby/summary.txt"]
)
def test_a_page_that_quotes_a_report_is_not_one(tmp_path, name):
    assert format_of(saved(tmp_path, f"Like so:\n```\n{(FILES / name).read_text()}```\n")) is None


@pytest.mark.parametrize("name", ["cpu.pprof", "raw.txt"])
def test_some_samples_may_lack_a_thread_label(tmp_path, name):
    root = copied(tmp_path, "go")
    for thread, time in (1, 30 * MS), (2, 70 * MS), (0, 110 * MS):
        rows = answer(root, "lines", "--only", root / name, "--thread", thread)["lines"]
        assert sum(self_costs(rows, "ns").values()) == time


def test_austin_has_only_the_metrics_that_were_kept():
    binary, text = (read(FILES / f"austin/full.{end}.xz") for end in ("mojo", "austin"))
    assert totals(binary)["cpu", "ns"] == 742_042_000
    assert list(totals(text)) == [("wall", "ns")]
    assert binary.run.threads == text.run.threads
    assert totals(read(FILES / "austin/counts.austin.xz")) == {("wall", "samples"): 310}


def test_py_spy_without_lines_is_read_and_says_so(tmp_path):
    facts = read(saved(tmp_path, "<module> (a.py);main (a.py) 28\nrun (b.py);spin (a.py) 11\n 1\n"))
    assert (sum(stacks(facts).values()), facts.problems[0].remedy) == (
        40,
        "run py-spy without --nolineno",
    )


def test_one_stack_beside_py_spys_empty_one_is_a_profile(tmp_path):
    assert format_of(saved(tmp_path, " 1\n<module> (a.py:8);work (a.py:5) 12\n")) == "folded"


def test_py_spys_trace_of_forked_processes_is_refused(tmp_path):
    head = {"cat": "py-spy", "name": "f", "tid": 9, "args": {"filename": "a.py", "line": 1}}
    edges = ("B", 1, 0), ("E", 2, 5), ("B", 2, 5), ("E", 1, 9), ("B", 2, 9), ("E", 2, 12)
    events = [head | {"ph": phase, "pid": pid, "ts": time} for phase, pid, time in edges]
    with pytest.raises(HotlensError, match="-f speedscope"):
        read(saved(tmp_path, json.dumps(events)))


def test_v8s_log_gives_inlined_code_its_own_file(tmp_path):
    root = copied(tmp_path, "node")
    rows = answer(root, "functions", "--only", root / "isolate.log.xz")["functions"]
    ticks = {row["name"]: row["self"] for row in rows}
    assert (ticks["walk"], ticks["hash"], sum(ticks.values())) == (226, 208, 654)
    found = {place: own for place, (own, _) in costs(root, "isolate.log.xz").items()}
    assert sum(found.get(p, 0) for p in ("app.js:5", "app.js:6", "lib.js:13")) == 226
    assert found["lib.js:13"] > 113


def test_v8s_log_holds_the_version_that_ran(tmp_path):
    root, other = copied(tmp_path / "a", "node"), copied(tmp_path / "b", "node")
    (other / "lib.js").write_text("let added;\n" + (other / "lib.js").read_text())
    assert costs(other, "isolate.log.xz")["lib.js:14"] == costs(root, "isolate.log.xz")["lib.js:13"]


def test_a_cut_log_is_partial(tmp_path):
    text = lzma.decompress((FILES / "node/isolate.log.xz").read_bytes())
    facts = read(saved(tmp_path, text[: text.rindex(b"\ntick,") + 20]))
    assert (sum(stacks(facts).values()), causes(facts)) == (653, "damage left 1 line unreadable")


LOG = r"""v8-version,11,3,244,8,-node.38,0
code-creation,Builtin,2,1,0x100,16,StringEqual
script-source,7,/p/a.js,function f() {}\nf();\n[].push(1);\n
code-creation,Builtin,2,1,0x110,16,ArrayPrototypePush
code-creation,JS,11,1,0x300,64,f /p/a.js:1:11,0xb0,^
code-creation,JS,13,1,0x200,64, /p/a.js:1:1,0xa0,*
code-source-info,0x200,7,0,33,C0O16C32O24,,
code-move,0x200,0x400
tick,0x104,1,0,0x0,0,0x420
tick,0x114,2,0,0x0,0,0x430
tick,0x304,3,0,0x0,0,0x420
"""


def test_a_tick_whose_line_is_unknown_is_not_given_to_its_caller(tmp_path):
    touch(saved(tmp_path, "function f() {}\nf();\n[].push(1);\n", "a.js"), 600)
    saved(tmp_path, LOG, "v8.log")
    assert costs(tmp_path, "v8.log") == {"a.js:2": (0, 2), "a.js:3": (1, 1)}


@pytest.mark.parametrize("name", ["ts-node.log.xz", "tsx.log.xz"])
def test_typescript_that_was_compiled_in_memory_gets_its_own_lines(tmp_path, name):
    found = costs(copied(tmp_path, "ts"), name)
    assert found.keys() == {f"src/grid.ts:{line}" for line in (10, 11, 17)}
    assert max(found, key=found.get) == "src/grid.ts:11"


def test_a_cpuprofile_of_ts_node_is_withheld_even_where_its_functions_fit(tmp_path):
    root = copied(tmp_path, "ts")
    rows = (root / "src/grid.ts").read_text().splitlines(True)
    touch(saved(root, "".join(rows[4:] + ["done();\n"] * 9), "src/grid.ts"), 900)
    assert lines(root, "ts-node.cpuprofile.xz") == []


def test_the_logs_of_workers_and_children_are_one_recording(tmp_path):
    script = """
        const { Worker, isMainThread } = require("worker_threads");
        if (isMainThread && !process.send) {
            new Worker(__filename);
            require("child_process").fork(__filename);
        }
    """
    saved(tmp_path, script, "a.js")
    for _ in range(2):
        subprocess.run([program("node"), "--prof", "a.js"], cwd=tmp_path, check=True)
    assert runs(tmp_path, "v8-log") == [3, 3]
