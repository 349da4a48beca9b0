"""The formats that carry their own lines."""

import gzip
import io
import json

import pytest

from hotlens.formats import all_formats
from hotlens.formats._input import read_head
from hotlens.formats.pprof.schema import new_profile
from hotlens.model.problems import HotlensError
from tests.profiles.reading import causes, format_of, read, saved, stacks, totals
from tests.support import DATA, public

CALLGRIND = """\
# callgrind format
positions: instr line
events: Ir Dr
ob=(1) /app
fl=(1) a.c
fn=(1) main
0x10 12 3 1
jcnd=1/2 +90 +7
+2 *
fi=(2) a.h
+2 -2 2
fe=(1)
cfn=(2) even
calls=5 0x40 40
+4 13 900
+1 * 1
fn=(2)
0x40 40 400
cfi=(3) b.c
cfn=(3) odd
calls=4 0x80 50
* +1 700
fl=(3)
fn=(3)
0x80 50 300
cfi=(1)
cfn=(4) even'2
calls=4 0x40 40
* +1 500
totals: 706 1
"""


@pytest.mark.parametrize(
    ("name", "metric", "total"),
    [
        ("go-simple.prof", ("samples", "samples"), 150),
        ("pprof-sample.cpu", ("samples", "samples"), 176),
        ("chrome65-simple.cpuprofile", ("cpu", "samples"), 28),
        ("node10-head-tree.cpuprofile", ("cpu", "samples"), 28),
        ("callgrind.multiple-event-types.log", ("Memory_(bytes)", "count"), 38_000),
        ("callgrind.name-compression.log", ("Instructions", "count"), 820),
        ("evented.speedscope.json", ("weight", "count"), 14),
        ("two-sampled.speedscope.json", ("time", "ns"), 28 * 10**9),
        ("folded-crlf.txt", ("samples", "samples"), 14),
        ("folded-utf16-le.txt", ("samples", "samples"), 14),
    ],
)
def test_other_peoples_profiles(name, metric, total):
    facts = read(public("line-profiles") / name)
    assert totals(facts)[metric] == total
    assert not facts.problems


def test_callgrind_positions_calls_and_recursion(tmp_path):
    facts = read(saved(tmp_path, CALLGRIND))
    own = {"a.c:12@10": 3, "a.h:10@14": 2, "a.c:13@19": 1, "a.c:40@40": 400, "b.c:50@80": 300}
    assert stacks(facts, "count", "Ir") == own
    assert stacks(facts, "count", "Ir", ["call"]) == {"a.c:0 a.c:13@18": 900}
    recursive = {"b.c:0 a.c:41@40": 700, "a.c:0 b.c:51@80": 500}
    assert stacks(facts, "count", "Ir", ["recursive call"]) == recursive
    assert not facts.problems


def test_callgrind_totals_are_checked(tmp_path):
    assert "do not add up" in causes(read(saved(tmp_path, CALLGRIND.replace("706", "707"))))
    for name in "callgrind.out.lines", "cachegrind.out.cache":
        cut = (DATA / "callgrind-c/profiles" / name).read_bytes()[:50_000]
        assert "ends before its totals" in causes(read(saved(tmp_path, cut)))


def test_the_threads_and_dumps_of_one_process_are_one_recording(tmp_path):
    files = {
        "out.7-01": (7, 2, 1),
        "out.7-02": (7, 2, 2),
        "out.7.1-01": (7, 1, 1),
        "out.8": (8, 1, 1),
    }
    heads = [
        read_head(saved(tmp_path, "pid: {}\npart: {}\nthread: {}\n".format(*ids) + CALLGRIND, name))
        for name, ids in files.items()
    ]
    callgrind = all_formats()["callgrind"]
    run, other = callgrind.group(heads)
    assert (len(run.files), len(other.files)) == (3, 1)
    assert totals(callgrind.read(run, None))["Ir", "count"] == 3 * 706


def test_folded_frames(tmp_path):
    text = (
        'process 5:"sh -c a;b";thread (6): Main;f (C:\\Program Files (x86)\\a.py:3);'
        "g (<string>:1) 2\n"
        "thread (0x7F00);h(int) const;k (lib/b.py);read_[k] 3\n"
        "block in run - app/c.rb:9 4\n"
        " 5\n"
    )
    facts = read(saved(tmp_path, text, "x.folded"))
    assert stacks(facts) == {
        "g C:\\Program Files (x86)\\a.py:3": 2,
        "read lib/b.py:0 h(int) const": 3,
        "app/c.rb:9": 4,
        "": 5,
    }
    assert facts.run.threads[6] == "Main"


def test_speedscope_events_and_bad_samples(tmp_path):
    events = [("O", 0, 0), ("O", 1, 1), ("C", 3.5, 1), ("C", 4, 0)]
    events = [dict(zip(("type", "at", "frame"), event, strict=True)) for event in events]
    profile = {
        "shared": {
            "frames": [{"name": "a", "file": "file:///x%20y/a.js", "line": 4}, {"name": "b"}]
        },
        "profiles": [
            {"type": "evented", "unit": "microseconds", "events": events},
            {"type": "sampled", "unit": "bytes", "samples": [[0], [2], [-1]], "weights": [8, 1, 1]},
        ],
    }
    facts = read(saved(tmp_path, json.dumps(profile)))
    assert stacks(facts, "ns") == {"/x y/a.js:4": 1500, "b /x y/a.js:4": 2500}
    assert stacks(facts, "bytes") == {"/x y/a.js:4": 8}
    assert "left out 2 samples" in causes(facts)


def test_pprof_addresses_units_and_default_type(tmp_path):
    profile = new_profile()
    profile.strings.extend([b"", b"wait", b"milliseconds", b"events", b"count", b"/bin/app"])
    profile.sample_types.add(type=1, unit=2)
    profile.sample_types.add(type=3, unit=4)
    profile.default_sample_type = 1
    profile.mappings.add(id=3, memory_start=0x5000, file_offset=0x2000, filename=5)
    profile.locations.add(id=9, mapping_id=3, address=0x5010)
    profile.samples.add(location_ids=[9, 9], values=[2, 1])
    facts = read(saved(tmp_path, profile.SerializeToString()))
    assert stacks(facts, "ns") == {"app+2010 app+2010": 2_000_000}
    assert facts.samples[0].weights[0].metric.name == "wait"


def test_a_cut_pprof_says_so(tmp_path):
    whole = gzip.GzipFile(
        fileobj=io.BytesIO((DATA / "pprof-go/profiles/cpu.pprof").read_bytes())
    ).read()
    with pytest.raises(HotlensError, match="cut or damaged"):
        read(saved(tmp_path, whole[:9000]))


def v8_profile(*nodes):
    """Nodes are (name, file, line, column, ticks by line); each is the child of the one before."""
    return json.dumps(
        {
            "nodes": [
                {
                    "id": id,
                    "callFrame": {
                        "functionName": name,
                        "url": url,
                        "lineNumber": line - 1,
                        "columnNumber": column,
                    },
                    "hitCount": sum(ticks.values()),
                    "positionTicks": [{"line": n, "ticks": count} for n, count in ticks.items()],
                    "parent": id - 1,
                }
                for id, (name, url, line, column, ticks) in enumerate(nodes)
            ]
        }
    )


def test_ticks_move_to_the_file_that_was_inlined():
    folder = DATA / "cpuprofile-node"
    sources = {
        f"/home/dev/cpuprofile-node/src/{name}": (folder / "src" / name).read_text()
        for name in ("census.js", "lib/life.js")
    }
    found = stacks(read(folder / "profiles/census-inlined.cpuprofile", sources))
    leaves = [(stack.split()[0].rpartition("/")[2], count) for stack, count in found.items()]
    assert sum(count for leaf, count in leaves if leaf.startswith("life.js:1")) == 382 + 2
    assert not [leaf for leaf, _ in leaves if leaf.startswith("census.js:1") and leaf[-1] != "9"]


def test_ticks_that_two_files_could_own_are_not_placed(tmp_path):
    helper = "\nfunction g() {\n  work();\n  work();\n}\n"
    sources = {
        "/a.js": "\n\n\nfunction f() {\n  g('}', /[}]/); // }\n  g();\n}",
        "/b.js": helper,
        "/c.js": helper,
    }
    caller, b, c = (
        ("f", "/a.js", 4, 10, {3: 1, 4: 10, 6: 100}),
        *(("g", n, 2, 10, {}) for n in ("/b.js", "/c.js")),
    )
    facts = read(saved(tmp_path, v8_profile(caller, b)), sources)
    assert stacks(facts) == {"/b.js:3": 1, "/a.js:0": 10, "/a.js:6": 100}
    facts = read(saved(tmp_path, v8_profile(caller, b, c)), sources)
    assert stacks(facts)["/a.js:0"] >= 1
    assert "node --prof" in facts.problems[0].remedy


@pytest.mark.parametrize(("callee_ticks", "place"), [(0, "/a.js:0"), (9, "/a.js:3")])
def test_a_line_that_an_imported_function_has_too_is_in_doubt(tmp_path, callee_ticks, place):
    sources = {
        "/a.js": "const { g } = require('./b');\nfunction f() {\n  let x;\n\n  g();\n}",
        "/b.js": "\nfunction g() {\n  work();\n}",
    }
    nodes = [("f", "/a.js", 2, 10, {3: 90, 5: 10}), ("g", "/b.js", 2, 10, {3: callee_ticks})]
    found = stacks(read(saved(tmp_path, v8_profile(*nodes[: 1 + bool(callee_ticks)])), sources))
    assert (found[place], found["/a.js:5"]) == (90, 10)


def test_an_inlined_function_without_a_node_is_found_by_its_name(tmp_path):
    text = "\nconst g = (x) => {\n  work();\n};\n"
    text += "function unused() {\n  work();\n}\nfunction f() { g(1); }"
    profile = v8_profile(("f", "/a.js", 8, 10, {3: 5, 6: 2}))
    assert stacks(read(saved(tmp_path, profile), {"/a.js": text})) == {"/a.js:3": 5, "/a.js:0": 2}
    # A sampled callee in another file has such a line too, so it may be either's.
    profile = v8_profile(("f", "/a.js", 8, 10, {3: 5}), ("h", "/b.js", 2, 10, {}))
    sources = {"/a.js": text, "/b.js": "\nfunction h() {\n  work();\n}"}
    assert stacks(read(saved(tmp_path, profile), sources)) == {"/a.js:0": 5}


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, "/b.js:3") for name in ("size", "List.size", "get size", "own.size.get")),
        *((name, "/a.js:0") for name in ("unrelated", "size.other", "")),
    ],
)
def test_ticks_move_only_to_a_function_that_the_caller_names(tmp_path, name, place):
    sources = {"/a.js": "\n\n\nfunction f() { b.size; }", "/b.js": "\nfunction g() {\n  work();\n}"}
    profile = v8_profile((name, "/b.js", 2, 10, {}), ("f", "/a.js", 4, 10, {3: 5}))
    (stack,) = stacks(read(saved(tmp_path, profile), sources))
    assert stack.split()[0] == place


def test_ticks_stay_in_a_bundle_whose_wrapper_holds_their_line(tmp_path):
    text = "\n(function () {\n  own.size.get = () => 1;\n  function f() { b.size; }\n})();"
    profile = v8_profile(("", "/a.js", 2, 10, {}), ("f", "/a.js", 4, 12, {3: 5}))
    assert stacks(read(saved(tmp_path, profile), {"/a.js": text})) == {"/a.js:3 /a.js:0": 5}


@pytest.mark.parametrize(
    "text",
    [
        "PERFILE2 is the magic number of perf.data\n",
        '{"nodes": [{"id": 1, "name": "a"}], "links": []}',
        '{"profiles": [{"name": "default"}], "shared": {"frames": 3}}',
        "name;city;room\nAda;Paris;Room 12\nAda;Rome;Room 14\nAda;Oslo;Room 3\n",
        "x = 1; y = 2\nx = 1; y = 2; z = 3\nx = 1; w = 4\n",
        "apples 3\npears 4\n",
        "name: CI\nevents: push\njobs: 3\n",
        "# Notes\n\n```\nevents: Ir\nfn=main\n12 3\n```\n",
        "0000000000001130 <main>:\n    1130:\t55    push   %rbp\n\t1131 x (y)\n",
        "\tlinux-vdso.so.1 (0x00007ffd)\n\tlibc.so.6 => /lib/libc.so.6 (0x00007f12)\n",
        "2026 was a good year\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n",
    ],
)
def test_ordinary_files_are_not_claimed(tmp_path, text):
    assert format_of(saved(tmp_path, text, "notes.txt")) is None
