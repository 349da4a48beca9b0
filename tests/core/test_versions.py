"""Which version of a source was recorded, when it may have changed before the first reading."""

import base64
import json
import os
import time

import pytest

from hotlens.index.evidence import Comparison
from hotlens.index.versions import Dates, find_version
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import SourceVersion
from hotlens.source.source_maps import originals
from tests.core.test_checkouts import lines, put
from tests.core.test_edits import git
from tests.support import document_of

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
        found = find_version(str(file), str(file), SourceVersion(), named, set, dates)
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


@pytest.mark.parametrize(
    ("callee", "line", "state"),
    [(";slow (lib.py:2)", 3, "ok"), (";fast (lib.py:4)", 4, "ok"), ("", 4, "partial")],
)
def test_calls_tell_whether_uncommitted_code_was_recorded(tmp_path, callee, line, state):
    put(tmp_path / "app.py", OLD)
    put(tmp_path / "lib.py", CALLEES, 7200)
    for command in ("init -q", "add .", "commit -qm First"):
        git(tmp_path, *command.split())
    put(tmp_path / "app.py", NEW, 0)
    put(tmp_path / "run.folded", f"main (app.py:3){callee} 9\n")
    rows = document_of(["lines", "--json", "--root", tmp_path])["lines"]
    assert [row["line"] for row in rows if row["file"] == "app.py"] == [line]
    assert status(tmp_path)[0] == state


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
