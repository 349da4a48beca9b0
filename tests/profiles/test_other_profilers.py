"""Files as other profilers really write them. tests/data/profilers/README.md has the values."""

import csv
import gzip
import json
import os
import random
import shutil
import struct
import time
from collections import Counter

import pytest
from click.testing import CliRunner

from hotlens.binary.names import matches, readable, short_name
from hotlens.cli import _hotlens
from hotlens.formats import all_formats
from hotlens.formats._input import read_head
from hotlens.formats.pprof.schema import new_profile
from hotlens.model.problems import HotlensError
from tests.profiles.reading import causes, format_of, lines, read, saved, stacks, totals
from tests.support import DATA, answer, self_costs

FILES = DATA / "profilers"


def copied(tmp_path, name):
    """Copy a folder with the times of its run: sources first, and the parent's file last."""
    root = shutil.copytree(FILES / name, tmp_path / name)
    recordings = sorted(
        p for p in root.iterdir() if p.suffix not in (".c", ".cpp", ".js", ".py", ".rb", ".go")
    )
    for path in root.iterdir():
        touch(path, 60 if path == recordings[0] else 60.5 if path in recordings else 600)
    return root


def touch(path, age):
    os.utime(path, (time.time() - age,) * 2)


def text_of(root, *arguments):
    return CliRunner().invoke(_hotlens, [*map(str, arguments), "--root", str(root)]).stdout


def runs(root, format):
    heads = [read_head(path) for path in sorted(root.iterdir()) if format_of(path) == format]
    return sorted(len(recording.files) for recording in all_formats()[format].group(heads))


def unpacked(path):
    return gzip.decompress(path.read_bytes())


@pytest.mark.parametrize(
    ("folder", "name", "unit", "place", "value"),
    [
        ("python", "long.austin", "ns", ("long.py", 5), 1_263_137_000),
        ("python", "long.mojo", "ns", ("long.py", 5), 1_263_137_000),
        ("python", "app.svg", "samples", ("app.py", 5), 11),
        ("ruby", "raw.gz", "samples", ("a.rb", 3), 15),
    ],
)
def test_a_line_has_the_tools_own_number(tmp_path, folder, name, unit, place, value):
    assert self_costs(lines(copied(tmp_path, folder), name), unit)[place] == value


@pytest.mark.parametrize(
    "name",
    [
        "python/long.austin",
        "python/long.mojo",
        "python/app.svg",
        "python/app.trace.json",
        "ruby/raw.gz",
        "go-heap/heap.txt",
        "node-heap/run.heapprofile",
        "devtools/Trace.json.gz",
    ],
)
def test_damage_gives_facts_or_a_message(tmp_path, name):
    data = unpacked(FILES / name) if name.endswith(".gz") else (FILES / name).read_bytes()
    format, chance, n_read = format_of(FILES / name), random.Random(1), 0
    for attempt in range(30):
        damaged = bytearray(data[: chance.randrange(8, len(data))] if attempt % 2 else data)
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.choice(b"\x00\xff9-; \n")
        try:
            facts = read(saved(tmp_path, bytes(damaged)), format=format)
        except HotlensError as error:
            assert str(error)
        else:
            n_read += bool(facts.samples or facts.spans)
    assert n_read or format == "heapprofile"


def test_austin_keeps_its_measures_apart(tmp_path):
    rows = "P1;T0:7;a.py:f:2 100,0,4096\nP1;T0:7;a.py:f:3 50,1,-1024\nP1;T0:8;C:\\a.py:g:9 7,0,0\n"
    facts = read(saved(tmp_path, f"# austin: 3.7.0\n# mode: full\n\n{rows}"))
    assert totals(facts) == {
        ("wall", "ns"): 157_000,
        ("cpu", "ns"): 107_000,
        ("allocated", "bytes"): 4096,
        ("freed", "bytes"): 1024,
    }
    assert stacks(facts, "ns", "cpu") == {"a.py:2": 100_000, "C:\\a.py:9": 7000}
    assert facts.samples[0].thread.tolist() == [7, 7, 8]
    assert facts.samples[0].time.tolist() == [0, 100_000, 0]


def test_py_spys_trace_is_time_on_lines(tmp_path):
    events = json.loads((FILES / "python/app.trace.json").read_text())
    on_line = [e for e in events if (e["name"], e["args"]["line"]) == ("spin", 5)]
    expected = 1000 * sum(e["ts"] if e["ph"] == "E" else -e["ts"] for e in on_line)
    rows = lines(copied(tmp_path, "python"), "app.trace.json")
    assert self_costs(rows, "ns")["app.py", 5] == expected
    assert {row["metric"] for row in rows} == {"time"}


def test_differential_stacks(tmp_path):
    text = "main;run;parse (a.py:2) 30 50\nmain;emit (a.py:5) 9 4\nmain;boot;parse (a.py:2) 7 10\n"
    facts = read(saved(tmp_path, text))
    assert totals(facts) == {("samples", "samples"): 64, ("before", "count"): 46}
    assert stacks(facts)["a.py:2 run main"] == 50
    one_count = read(
        saved(tmp_path, "main;worker 1 30\nmain;idle 9\nmain;x;worker 2 5\n", "a.folded")
    )
    assert totals(one_count) == {("samples", "samples"): 44}


def test_fractions_are_rounded_once_for_each_line(tmp_path):
    text = "".join(f"main;f{n};parse (a.py:2) 0.4\n" for n in range(100)) + "main;emit (a.py:5) 3\n"
    assert totals(read(saved(tmp_path, text, "a.folded"))) == {("samples", "samples"): 43}
    seconds = read(saved(tmp_path, "main;f (a.py:2) 0.25\nmain;g (a.py:5) 1e-2\n", "a.folded"))
    assert stacks(seconds, "count") == {"a.py:2 main": 250, "a.py:5 main": 10}


def test_pytorchs_stacks_are_microseconds(tmp_path):
    text = "train.py(9):_main;net.py(4):_step 70\ntrain.py(9):_main;<built-in_method_add> 5\n"
    assert stacks(read(saved(tmp_path, text)), "ns")["net.py:4 train.py:9"] == 70_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "access.log",
            "2026-01-01;GET;/a;HTTP 200\n2026-01-01;POST;/a;x;HTTP 500\n",
        ),
        ("slow.log", "WARN;db;query (app.py:1) 250\nWARN;db;pool;query (app.py:1) 90\n"),
        ("goods.csv", "Goods;Phones;Model 15\nGoods;Phones;Small;Model 8\nGoods;Games;Box 5\n"),
        ("taxonomy.txt", "Bacteria;Firmicutes;Bacilli\t120\nBacteria;Firmicutes\t30\n"),
        ("tasks.csv", "id,title,resource\n1,write docs,a desk\n"),
    ],
)
def test_an_ordinary_file_displaces_no_profile(tmp_path, name, text):
    touch(saved(tmp_path, "x = 1\ny = 2\n", "app.py"), 600)
    touch(saved(tmp_path, "main (app.py:1);work (app.py:2) 9\n", "run.folded"), 60)
    saved(tmp_path, text, name)
    shown = [r["path"] for r in answer(tmp_path, "status")["recordings"] if r["state"] != "unread"]
    assert shown == ["run.folded"]


def test_perf_text_with_tabs_labels_and_odd_names(tmp_path):
    text = (
        "# cmdline : perf record\n"
        "#1 worker\t41 [001] 500.001000:\t\t1000 task-clock:u:\n"
        "        9c51fd34\texample.Cart.total ([JIT app cache])\n"
        "        7f002468\t_RNvNtCscc6ULnh1r87_5plate4grid5relax+0x5f (/data/plate)\n\n"
        "# 2 42 [001] 500.002000: 1000 task-clock:u:\n\t        c0001234 ext4_read ([ext4])\n\n"
    )
    facts = read(saved(tmp_path, text))
    assert stacks(facts) == {"example.Cart.total plate::grid::relax": 1, "ext4_read": 1}
    assert [site.module for site in facts.frames] == ["[jit]", "/data/plate", "[kernel]"]
    assert facts.run.threads == {41: "#1 worker", 42: "# 2"}


def test_a_clones_name_is_its_functions():
    name = "void ns::f<int>(int, char) [clone .constprop.0] [clone .isra.0]"
    assert short_name(name) == short_name("ns::f<int>(int).isra.0") == "ns::f"
    assert readable(name) == "void ns::f<int>(int, char)"
    assert matches("f<int>(int, char)", name)
    assert readable("_Reader.part") == "_Reader.part"


def test_cprofile_through_pyprof2calltree(tmp_path):
    names = [f"<method 'append' of '{kind}' objects>" for kind in ("list", "deque")]
    text = "events: ns\nsummary: 99\n" + "".join(f"fl=~\nfn={name}\n0 5\n" for name in names)
    facts = read(saved(tmp_path, text))
    assert (stacks(facts, "count"), causes(facts)) == (dict.fromkeys(names, 5), "")


def test_a_closure_counts_once_on_its_line(tmp_path):
    root = copied(tmp_path, "closure")
    assert [r["total"] for r in answer(root, "lines")["lines"] if r["line"] == 12] == [20_038_022]
    functions = {f["name"]: f["total"] for f in answer(root, "functions")["functions"]}
    assert functions["main"] == 20_039_884
    assert [total for name, total in functions.items() if "_M_invoke" in name] == [20_020_000]


def test_a_closure_that_also_runs_elsewhere_leaves_no_total(tmp_path):
    touch(saved(tmp_path, "int a;\nint b;\n", "a.c"), 600)
    calls = "cfn=closure\ncalls=1 1\n{} 10\n"
    text = f"events: Ir\nfl=a.c\nfn=main\n1 1\n{calls.format(1)}{calls.format(2)}fn=closure\n1 20\n"
    saved(tmp_path, text, "callgrind.out")
    assert {r["line"]: r["total"] for r in lines(tmp_path, "callgrind.out")} == {1: None, 2: 10}


def test_forked_processes_are_one_run_and_repeat_nothing(tmp_path):
    rows = {r["line"]: r for r in answer(copied(tmp_path, "forks"), "lines")["lines"]}
    assert rows[6]["self"] == pytest.approx(6 * 50_000, abs=10)
    assert rows[9]["self"] == pytest.approx(6 * 310_000, abs=30)
    assert rows[13]["total"] == pytest.approx(6 * 10_000, abs=20)
    assert rows[16]["total"] == pytest.approx(6 * 200_000, abs=30)


@pytest.mark.parametrize(("shift", "age"), [(10, 30), (10, 90), (-10, 30)])
def test_two_runs_under_callgrind_stay_apart(tmp_path, shift, age):
    root = copied(tmp_path, "forks")
    for n, path in enumerate(sorted(root.glob("callgrind.*"))):
        pid = int(path.name.split(".")[2])
        data = unpacked(path).replace(b"pid: %d" % pid, b"pid: %d" % (pid + shift))
        touch(saved(root, gzip.compress(data), f"callgrind.out.{pid + shift}.gz"), age + n / 10)
    assert runs(root, "callgrind") == [3, 3]


def test_nodes_workers_are_one_run(tmp_path):
    root = copied(tmp_path, "node-workers")
    assert self_costs(answer(root, "lines")["lines"])["job.js", 4] == 654
    assert self_costs(answer(root, "lines", "--thread", "2")["lines"])["job.js", 4] == 244
    for path in list(root.glob("CPU.*")):  # A container gives the next run the same process id.
        shutil.copy(path, root / path.name.replace("114029", "114031"))
    assert runs(root, "cpuprofile") == [3, 3]


def test_nodes_child_processes_are_one_run(tmp_path):
    root = copied(tmp_path, "node-children")
    parent, child = sorted(root.glob("CPU.*"))
    nodes = [node for path in (parent, child) for node in json.loads(unpacked(path))["nodes"]]
    ticks = Counter()
    for node in (node for node in nodes if node["callFrame"]["url"].endswith("h.js")):
        ticks.update({entry["line"]: entry["ticks"] for entry in node.get("positionTicks", ())})
    assert self_costs(answer(root, "lines")["lines"])["h.js", 3] == ticks[3]
    # Another run of the same program: begun before the first started a process, or after it ended.
    first = json.loads(unpacked(parent))
    for shift in (1000, first["endTime"] - first["startTime"] + 1000):
        times = {key: first[key] + shift for key in ("startTime", "endTime")}
        child.write_text(json.dumps(first | times))
        touch(child, 61)
        assert runs(root, "cpuprofile") == [1, 1]


def test_nodes_heap_profile(tmp_path):
    nodes, expected = [json.loads((FILES / "node-heap/run.heapprofile").read_text())["head"]], 0
    for node in nodes:
        nodes += node["children"]
        expected += node["selfSize"] * (node["callFrame"]["functionName"] == "grow")
    rows = answer(copied(tmp_path, "node-heap"), "lines")["lines"]
    assert self_costs(rows, "bytes")["h.js", 1] >= expected > 0  # The top level starts there too.
    functions = answer(tmp_path / "node-heap", "functions")["functions"]
    assert [f["self"] for f in functions if f["name"] == "grow"] == [expected]


def test_a_devtools_trace_shows_its_samples_once(tmp_path):
    root = copied(tmp_path, "devtools")
    costs = self_costs(answer(root, "lines")["lines"])
    assert costs["app.js", 3] + costs["app.js", 4] == 947
    assert "app.js:4" in text_of(root, "lines")


@pytest.mark.parametrize("prefix", [b"Task-", b"fetch "])
def test_asyncio_tasks_run_inside_their_loop(tmp_path, prefix):
    root = copied(tmp_path, "asyncio")
    saved(root, unpacked(root / "trace.json.gz").replace(b"Task-", prefix), "named.json")
    rows = {r["line"]: r for r in lines(root, "named.json") if r["metric"] == "time"}
    assert (rows[5]["self"], rows[19]["total"]) == (300_637_143, 303_008_094)
    assert sum(row["self"] for row in rows.values()) < 303_100_000


def test_clangs_sums_are_no_spans(tmp_path):
    events = json.loads(unpacked(FILES / "clang.json.gz"))["traceEvents"]
    (whole,) = [event["dur"] for event in events if event["name"] == "ExecuteCompiler"]
    assert answer(tmp_path, "tasks", "--only", FILES / "clang.json.gz")["work_ns"] == 1000 * whole


def test_unescaped_windows_paths(tmp_path):
    text = r'{"traceEvents":[{"ph":"X","name":"tools\net\run.py(1): train","ts":0,"dur":9}]}'
    assert read(saved(tmp_path, text)).frames[0].lines[0].file == r"tools\net\run.py"


def test_a_traces_samples_keep_weights_threads_and_times(tmp_path):
    samples = [{"sf": 1, "weight": 5, "tid": 7, "ts": 2}, {"sf": 1, "weight": 3, "tid": 8, "ts": 4}]
    trace = {"traceEvents": [], "stackFrames": {"1": {"name": "f"}}, "samples": samples}
    facts = read(saved(tmp_path, json.dumps(trace)))
    assert totals(facts) == {("weight", "count"): 8, ("samples", "samples"): 2}
    assert (facts.samples[0].thread.tolist(), facts.samples[0].time.tolist()) == (
        [7, 8],
        [2000, 4000],
    )


def pprof(rows, drop="", keep=""):
    """Write a profile of rows of a value and locations, each a list of names, innermost first."""
    profile, names = new_profile(), ["main", "pool_alloc(int)", "pool_big", "grab"]
    profile.strings.extend(t.encode() for t in ["", "space", "bytes", "a.c", drop, keep, *names])
    profile.sample_types.add(type=1, unit=2)
    profile.drop_frames, profile.keep_frames = 4, 5
    for n in range(len(names)):
        profile.functions.add(id=n + 1, name=6 + n, filename=3)
    for value, locations in rows:
        sample = profile.samples.add(values=[value])
        for inlined in locations:
            place = profile.locations.add(id=len(profile.locations) + 1)
            sample.location_ids.append(place.id)
            for name in inlined:
                place.lines.add(function_id=names.index(name) + 1, line=names.index(name) + 1)
    return gzip.compress(profile.SerializeToString())


def test_drop_frames(tmp_path):
    rows = [
        (1, [["grab"], ["pool_alloc(int)"], ["main"]]),
        (2, [["pool_big"], ["main"]]),
        (4, [["grab"], ["pool_alloc(int)", "grab"], ["main"]]),
    ]
    facts = read(saved(tmp_path, pprof(rows, "pool_\\w+", "pool_big")))
    assert stacks(facts, "bytes") == {"a.c:1": 1, "a.c:3 a.c:1": 2, "a.c:4 a.c:1": 4}
    assert "not applied" in causes(read(saved(tmp_path, pprof(rows, "(a*)*b"))))


def test_a_difference_has_no_shares(tmp_path):
    touch(saved(tmp_path, "int a;\n" * 4, "a.c"), 600)
    saved(tmp_path, pprof([(-8, [["main"]]), (7, [["grab"]])]), "diff.pb.gz")
    for command in ("lines", "functions"):
        shown = text_of(tmp_path, command)
        assert "7 B" in shown and "%" not in shown
        assert "-8 B" in text_of(tmp_path, command, "--top", 1)
        assert [row["self"] for row in answer(tmp_path, command, "--top", 1)[command]] == [-8]


def test_gos_heap_as_text(tmp_path):
    rows = [
        r for r in lines(copied(tmp_path, "go-heap"), "heap.txt") if r["metric"] == "inuse_space"
    ]
    assert self_costs(rows, "bytes")["main.go", 27] == 23_752_834


def test_gperftools_own_formats(tmp_path):
    maps = b"00400000-00410000 r-xp 00001000 08:01 12 /build/app\n"
    words = (0, 3, 0, 10_000, 0, 4, 2, 0x400010, 0x400020, 0, 1, 0)
    cpu = read(saved(tmp_path, struct.pack("<12Q", *words) + maps))
    assert stacks(cpu, "ns") == {"app+1010 app+1020^": 40_000_000}
    text = b"heap profile: 1: 8 [ 2: 24] @ heapprofile\n 1: 8 [ 2: 24] @ 0x400020\n"
    heap = read(saved(tmp_path, text + b"\nMAPPED_LIBRARIES:\n" + maps))
    assert stacks(heap, "bytes", "alloc_space") == {"app+1020^": 24}


def test_an_exported_name_stays_one_cell(tmp_path):
    names = ["add(int, int)", 'say("a", 1)', "plain"]
    events = [{"ph": "X", "name": name, "ts": 9 * n, "dur": 5} for n, name in enumerate(names)]
    trace = saved(tmp_path, json.dumps({"traceEvents": events}), "t.json")
    text_of(tmp_path, "export", trace, "--format", "csv", "-o", tmp_path / "out")
    with open(tmp_path / "out/tasks.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert {len(row) for row in rows} == {len(header)}
    assert [row[header.index(" Name")].strip() for row in rows] == names
    assert set(read(tmp_path / "out/tasks.csv").spans.names) == set(names)


def test_a_file_beyond_the_limit_is_refused_unread(tmp_path):
    path = saved(tmp_path, '{"nodes":[{"id":1,"callFrame":{}}],"samples":[' + "1," * 20_000)
    os.truncate(path, (2 << 30) + 1)
    with pytest.raises(HotlensError, match="limit of 2 GiB"):
        read(path)
