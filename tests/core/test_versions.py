"""Which version of a source was recorded, when it may have changed before the first reading."""

import base64
import json
import os
import py_compile
import subprocess
import time

import pytest

from hotlens.index.binaries import BinaryFinder
from hotlens.index.evidence import Comparison
from hotlens.index.shifts import Activity, Fit
from hotlens.index.versions import Dates, find_version
from hotlens.model.frames import Module, SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.source_maps import originals
from tests.core.test_checkouts import lines, put
from tests.core.test_edits import git
from tests.support import document_of, program

TIMESTAMP = py_compile.PycInvalidationMode.TIMESTAMP
OLD = "def main():\n    a = 1\n    fast()\n    b = 2\n"
NEW = OLD.replace("    fast", "    slow()\n    fast")
CALLEES = "def slow():\n    pass\ndef fast():\n    pass\n"


def status(root):
    (recording,) = document_of(["status", "--json", "--root", root])["recordings"]
    return recording["state"], recording["message"]


@pytest.mark.parametrize(
    ("file", "text", "function", "start"),
    [
        ("a.h", "#define M(T) int min_##T() {}\nM(int)\nint f() { min_int(); }", "min_int", 2),
        ("a.c", 'void work() {\n}\nvoid api() __attribute__((alias("work")));', "api", 1),
        ("a.cc", "T\nTable<K,\n      V>::\nfind(K key)\n{\n}", "Table<int, int>::find(int)", 2),
        ("a.rs", "#[derive(Clone)]\nstruct A;\nfn clone() {}", "<A as Clone>::clone", 1),
        ("a.go", "func os_pipe() {\n}\nfunc pipe() {\n}", "os.pipe", 1),
        ("a.py", "@cached\ndef work():\n    pass", "work", 1),
    ],
)
def test_macros_and_aliases_are_no_sign_of_a_change(file, text, function, start):
    assert Comparison(file, text, [SourceLine(file, start, function, start)]).misfits == []


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("a.c", "int x;\nint work(void)\n{\n}", SourceLine("", 2, "work", 1)),
        ("a.go", "var x int\nfunc (t *T) work() {\n}", SourceLine("", 2, "p.(*T).work", 1)),
        ("a.js", "a();\nb();\nconst work = (n) => {\n}", SourceLine("", 2, "work", 1)),
        ("a.py", "def work():\n    a()\ndef added():\n    b()", SourceLine("", 4, "work")),
    ],
)
def test_a_function_that_has_moved_is_one(file, text, line):
    assert Comparison(file, text, [line]).is_other_version


def test_a_file_untouched_since_its_build_outranks_names(tmp_path):
    put(file := tmp_path / "a.c", "int x;\nint work(void) {}\n")
    named, later = [SourceLine(str(file), 1, "work", 1)], time.time() + 60
    for built, is_lost in ((later, False), (later - 7200, True)):
        dates = Dates(later, built, later, True)
        found = find_version(str(file), str(file), SourceVersion(), named, Activity, dates)
        assert found.version.is_lost == is_lost


@pytest.mark.parametrize(("other_age", "state"), [(7200, "partial"), (0, "ok")])
def test_a_newer_source_keeps_its_numbers_but_not_in_silence(tmp_path, other_age, state):
    put(tmp_path / "app.py", NEW, 0)
    put(tmp_path / "lib.py", CALLEES, other_age)
    put(tmp_path / "run.folded", "main (app.py:3);slow (lib.py:2) 9\nmain (app.py:2) 1\n")
    assert lines(tmp_path) == {("app.py", 2): 1, ("lib.py", 2): 9}
    assert status(tmp_path)[0] == state
    assert ("app.py" if state == "partial" else "newer") in status(tmp_path)[1]


def test_a_copy_of_everything_is_not_remarked_on(tmp_path):
    put(tmp_path / "run.folded", "main (app.py:3) 9\n", 1)
    put(tmp_path / "app.py", NEW, 0)
    os.utime(tmp_path / "app.py", (os.path.getmtime(tmp_path / "run.folded") + 1,) * 2)
    assert status(tmp_path) == ("ok", "")


@pytest.mark.parametrize(("callee", "line"), [(";slow (lib.py:2)", 3), (";fast (lib.py:4)", 4)])
def test_calls_tell_whether_uncommitted_code_was_recorded(tmp_path, callee, line):
    put(tmp_path / "app.py", OLD)
    put(tmp_path / "lib.py", CALLEES, 7200)
    for command in ("init -q", "add .", "commit -qm First"):
        git(tmp_path, *command.split())
    put(tmp_path / "app.py", NEW, 0)
    put(tmp_path / "run.folded", f"main (app.py:3){callee} 9\n")
    rows = document_of(["lines", "--json", "--root", tmp_path])["lines"]
    assert [row["line"] for row in rows if row["file"] == "app.py"] == [line]
    assert status(tmp_path)[0] == "ok"


def committed(root, date="2020-01-01T00:00:00Z"):
    for command in ("init -q", "add .", "commit -qm Change"):
        git(root, *command.split(), date=date)


RUN = "main (app.py:3) 90\nmain (app.py:2) 10\n"


@pytest.mark.parametrize(
    ("old", "is_committed", "expected"),
    [
        (OLD, False, {2: 10}),
        (OLD, True, {2: 10, 4: 90}),
        (OLD.replace("fast()", "c = 3"), False, {2: 10, 3: 90}),
    ],
    ids=["nothing tells", "its date tells", "a constant cannot be hot"],
)
def test_an_edit_that_may_be_older_than_the_recording(tmp_path, old, is_committed, expected):
    put(tmp_path / "app.py", old)
    committed(tmp_path)
    put(tmp_path / "app.py", old.replace("1\n", "1\n    slow()\n"), 0)
    if is_committed:
        committed(tmp_path, "2099-01-01T00:00:00Z")
    put(tmp_path / "run.folded", RUN)
    assert lines(tmp_path) == {("app.py", line): n for line, n in expected.items()}
    assert ("withheld on line 3" in status(tmp_path)[1]) == (expected == {2: 10})


@pytest.mark.parametrize("command", ["stash -q", "add app.py"])
def test_a_version_that_was_stashed_or_staged_is_found(tmp_path, command):
    put(tmp_path / "app.py", OLD)
    put(tmp_path / "lib.py", CALLEES, 7200)
    committed(tmp_path)
    put(tmp_path / "app.py", NEW)
    git(tmp_path, *command.split())
    put(tmp_path / "app.py", OLD, 0)
    put(tmp_path / "run.folded", "main (app.py:4);fast (lib.py:4) 9\n")
    rows = document_of(["lines", "--json", "--root", tmp_path])["lines"]
    assert [row["line"] for row in rows if row["file"] == "app.py"] == [3]


def test_a_stash_that_fits_as_well_leaves_its_lines_in_doubt(tmp_path):
    put(tmp_path / "app.py", OLD)
    put(tmp_path / "lib.py", CALLEES, 7200)
    committed(tmp_path)
    put(tmp_path / "app.py", NEW)
    git(tmp_path, "stash", "-q", date="2099-01-01T00:00:00Z")
    put(tmp_path / "run.folded", RUN + "slow (lib.py:2) 1\n")
    assert lines(tmp_path) == {("app.py", 2): 10, ("lib.py", 2): 1}


def test_lines_below_an_edit_that_no_landmark_follows_are_in_doubt(tmp_path):
    put(tmp_path / "app.py", OLD)
    put(tmp_path / "lib.py", CALLEES, 7200)
    committed(tmp_path)
    put(tmp_path / "app.py", NEW.replace("    b", "    later()\n    b"), 0)
    put(tmp_path / "run.folded", RUN + "main (app.py:3);slow (lib.py:2) 1\nmain (app.py:5) 7\n")
    assert lines(tmp_path) == {("app.py", 2): 10, ("app.py", 3): 90, ("lib.py", 2): 1}


@pytest.mark.parametrize(("added", "withheld"), [("", set()), ("  more = 1;\n", {2, 3, 4})])
def test_a_compiled_function_ends_on_its_closing_brace(added, withheld):
    text = f"int f(void) {{\n{added}  sum++;\n  return 0;\n}}\n"
    recorded = [SourceLine("a.c", line, "f", 1) for line in (1, 2, 3, 4)]
    fit = Fit(Comparison("a.c", text, recorded), 0, Activity(ends={4}))
    assert fit.moved(1)[0] == withheld


def test_a_clone_knows_the_sources_that_were_committed_with_a_recording(tmp_path):
    put(tmp_path / "first/app.py", OLD)
    put(tmp_path / "first/run.folded", RUN)
    committed(tmp_path / "first")
    put(tmp_path / "first/app.py", NEW)
    committed(tmp_path / "first", "2021-01-01T00:00:00Z")
    git(tmp_path, "clone", "-q", "first", "second")
    assert lines(tmp_path / "second") == {("app.py", 2): 10, ("app.py", 4): 90}


def test_only_the_lines_that_an_edit_may_have_moved_are_withheld(tmp_path):
    text = "def main():\n    slow()\n    a += 1\n    fast()\n"
    put(tmp_path / "lib.py", CALLEES, 7200)
    put(tmp_path / "top.py", "import app\napp.main()\n", 7200)
    put(tmp_path / "app.py", text.replace("    a", "    b += 2\n    a"), 0)
    stacks = ("2) 5", "2);slow (lib.py:2) 1", "3) 7", "4);fast (lib.py:4) 2")
    put(tmp_path / "run.folded", "".join(f"<module> (top.py:2);main (app.py:{s}\n" for s in stacks))
    sure = {("app.py", 2): 5, ("lib.py", 2): 1, ("lib.py", 4): 2}
    assert lines(tmp_path) == sure
    assert "line 4 no longer calls fast" in status(tmp_path)[1]
    document_of(["pack", "--json", "--root", tmp_path, "-o", tmp_path / "run.hotlens"])
    assert lines(tmp_path, only=[tmp_path / "run.hotlens"]) == sure
    put(tmp_path / "app.py", "\n\n" + text.replace("    a", "    b += 2\n    a"), 0)
    assert lines(tmp_path)["app.py", 4] == 5
    put(tmp_path / "app.py", text, 0)
    assert lines(tmp_path) == sure | {("app.py", 3): 7}


def test_samples_on_a_constant_beside_an_unsampled_call_are_a_sign_of_an_edit(tmp_path):
    put(tmp_path / "app.py", "def main():\n    a = 1\n    added = 0\n    slow()\n", 0)
    put(tmp_path / "run.folded", RUN)
    assert lines(tmp_path) == {}


@pytest.mark.parametrize(("text", "expected"), [(OLD, {("app.py", 3): 9}), (NEW, {})])
def test_pythons_cache_tells_an_edited_module_from_a_touched_one(tmp_path, text, expected):
    put(tmp_path / "app.py", OLD, 7200)
    compiled = py_compile.compile(tmp_path / "app.py", invalidation_mode=TIMESTAMP)
    os.utime(compiled, (time.time() - 7000,) * 2)
    put(tmp_path / "lib.py", CALLEES, 7200)
    put(tmp_path / "run.folded", "main (app.py:3) 9\nslow (lib.py:0) 1\n")
    put(tmp_path / "app.py", text, 0)
    assert lines(tmp_path) == expected
    assert status(tmp_path)[0] == ("ok" if expected else "partial")


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_later_binary_in_a_moved_tree_is_refused_if_it_was_built_there(tmp_path, is_rebuilt):
    def build(root):
        subprocess.run([program("gcc"), "-g", "a.c", "-o", "app"], cwd=root, check=True)

    put(tmp_path / "old/a.c", "int main(void) {}\n")
    put(tmp_path / "old/perf.data", "")
    build(tmp_path / "old")
    root = (tmp_path / "old").rename(tmp_path / "new")
    if is_rebuilt:
        build(root)
    finder = BinaryFinder(root, [str(root / "app")], str(root / "perf.data"))
    assert (finder.find(Module(str(tmp_path / "old/app")))[0] is None) == is_rebuilt


#: The first line is made of the original's lines 1 and 2, and the second of its line 3.
MAP = {"version": 3, "sources": ["../src/a.ts"], "mappings": "AAAA,IACA;AACA"}


@pytest.mark.parametrize(
    ("link", "content"),
    [
        ("//# sourceMappingURL=a.js.map?v=1", json.dumps(MAP)),
        ("/*# sourceMappingURL=/static/a.js.map */", ")]}'\n" + json.dumps(MAP)),
        ("//# sourceMappingURL=a.js.map\r\n", "\ufeff" + json.dumps(MAP)),
        (
            "//# sourceMappingURL=a.js.map",
            json.dumps({"sections": [{"offset": {"line": 0}, "map": MAP}]}),
        ),
        (
            "//# sourceMappingURL=data:application/json;charset=utf-8;base64,"
            + base64.b64encode(json.dumps(MAP).encode()).decode(),
            "",
        ),
    ],
)
def test_source_maps(tmp_path, link, content):
    (tmp_path / "a.js.map").write_text(content, encoding="utf-8")
    for first, joined in (("x = a + b;", {1: ("/p/src/a.ts", 1)}), ("a();b();", {})):
        found, _ = originals(
            "/p/out/a.js", str(tmp_path / "a.js"), f"{first}\nc();\n{link}", {1, 2}
        )
        assert found == joined | {2: ("/p/src/a.ts", 3)}


def test_a_bundle_of_compiled_files_leads_to_the_first_originals(workspace):
    root = workspace("typescript")
    rows = (root / "dist/grid.js").read_text().splitlines()
    (root / "dist/grid.js").rename(root / "dist/step.js")
    same_lines = {"sources": ["step.js"], "mappings": "AAAA" + ";AACA" * len(rows)}
    (root / "dist/bundle.map").write_text(json.dumps(same_lines))
    (root / "dist/grid.js").write_text("\n".join([*rows[:-1], "//# sourceMappingURL=bundle.map"]))
    found = lines(root)
    assert (found["src/grid.ts", 15], found["src/grid.ts", 16]) == (46, 239)


def test_a_damaged_source_map_is_named(workspace):
    root = workspace("typescript")
    (root / "dist/grid.js.map").write_text('{"mappings": ')
    assert lines(root)["dist/grid.js", 12] == 239
    assert "grid.js: its source map is missing or damaged" in status(root)[1]
