"""What a recording says is shared; what a workspace makes of it is that workspace's alone."""

import base64
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

import hotlens
from hotlens.formats import all_formats
from hotlens.formats.pack import read_header
from hotlens.formats.pack.codec import read_facts
from hotlens.index.store import Store
from tests.support import DATA, ask, assert_lines_match, document_of, self_costs

RIGHT = "def main():\n    a = 1\n    slow()\n    b = 2\n"
OTHER = "def main():\n    a = 1\n    b = 2  # unpublished\n    slow()\n"


def put(path, text, age=3600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


def checkout(root, source):
    put(root / "app.py", source, 7200)
    put(root / "run.folded", "main (app.py:3) 90\nmain (app.py:2) 10\n")
    return root


def lines(root, unit="samples", **options):
    return self_costs(hotlens.open(root, **options).lines()["lines"], unit)


def test_one_checkout_neither_moves_anothers_lines_nor_enters_its_pack(tmp_path):
    lines(other := checkout(tmp_path / "other", OTHER))
    right = checkout(tmp_path / "right", RIGHT)
    assert lines(right) == {
        ("app.py", 3): 90,
        ("app.py", 2): 10,
    }
    document_of(["pack", "--json", "--root", right, "-o", tmp_path / "run.hotlens"])
    with open(tmp_path / "run.hotlens", "rb") as file:
        assert read_facts(file, read_header(file)).sources["app.py"].text == RIGHT
    shutil.rmtree(other)
    assert lines(checkout(tmp_path / "third", RIGHT))["app.py", 3] == 90


def test_lines_that_were_worked_out_from_one_checkouts_sources_stay_there(tmp_path):
    for name, blank_lines in (("a", 0), ("b", 3)):
        put(tmp_path / name / "f.c", "\n" * blank_lines + "int f(int x) {\n  return x;\n}\n", 7200)
        put(tmp_path / name / "run.afdo", "f:50:1\n 1: 50\n")
        assert lines(tmp_path / name, "count") == {("f.c", 2 + blank_lines): 50}


def test_snapshots_follow_a_workspace_that_is_moved_or_opened_from_above(tmp_path):
    lines(root := checkout(tmp_path / "top" / "old", RIGHT))
    put(root / "app.py", "# New.\n" + RIGHT, 7200)
    assert lines(tmp_path / "top")["old/app.py", 4] == 90
    assert lines(root.rename(tmp_path / "new"))["app.py", 4] == 90


def test_a_corrected_path_map_takes_effect(tmp_path):
    put(tmp_path / "wrong/app.py", OTHER, 7200)
    put(tmp_path / "right/app.py", RIGHT, 7200)
    put(tmp_path / "run.folded", "main (/ci/app.py:3) 90\n")
    for folder in ("wrong", "right"):
        (tmp_path / "hotlens.toml").write_text(f'[path_map]\n"/ci" = "{folder}"\n')
        assert lines(tmp_path) == {(f"{folder}/app.py", 3): 90}


@pytest.mark.parametrize("shared", ["", "main (main.py:1) 5\n"])
def test_diff_does_not_pair_namesakes(tmp_path, shared):
    for name in ("a/io.py", "b/io.py", "main.py"):
        put(tmp_path / name, "def read():\n    work()\n", 7200)
    put(tmp_path / "before.folded", "read (a/io.py:2) 90\n" + shared)
    put(tmp_path / "after.folded", "read (b/io.py:2) 70\n" + shared)
    rows = ask(tmp_path, "diff", "before.folded", "after.folded")["lines"]
    changes = {
        row["file"]: (row["before"], row["after"]) for row in rows if row["file"] != "main.py"
    }
    assert changes == {"a/io.py": (90, 0), "b/io.py": (0, 70)}


def test_saving_does_not_walk_the_store(tmp_path, monkeypatch):
    lines(checkout(tmp_path, RIGHT))
    monkeypatch.setattr(Store, "keys", lambda _: pytest.fail("the store was walked"))
    put(tmp_path / "new.folded", "main (app.py:4) 7\n", 60)
    assert lines(tmp_path) == {("app.py", 4): 7}


def test_each_stage_runs_again_only_when_what_it_depends_on_changes(workspace, monkeypatch):
    from hotlens.index import locate, place, read

    root, ran = workspace("perf-cpp"), []
    for module, name in ((read, "read"), (locate, "locate"), (place, "place")):
        stage = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, s=stage, n=name: ran.append(n) or s(*a))

    def stages(**options):
        ran.clear()
        rows = hotlens.open(root, only="variants/flat.data").lines(**options)["lines"]
        return list(ran), rows

    aside = shutil.move(root / "build", root.parent / "aside")
    shutil.rmtree(root / "after")
    assert stages()[0] == ["read", "locate", "place"]
    assert stages()[0] == stages(to=0.5)[0] == []
    shutil.move(aside, root / "build")
    again, rows = stages()
    assert again == ["locate", "place"]
    assert_lines_match(rows, DATA / "perf-cpp/expected.tsv", "variants/flat.data")
    for name, expected in (("folded", []), ("perf", ["read", "locate", "place"])):
        format = all_formats()[name]
        monkeypatch.setitem(all_formats(), name, replace(format, revision=format.revision + 1))
        assert stages()[0] == expected


@pytest.mark.parametrize("is_inline", [False, True])
def test_typescript_gets_its_own_lines_and_keeps_them(workspace, is_inline):
    root = workspace("typescript")
    script, source_map = root / "dist/grid.js", root / "dist/grid.js.map"
    if is_inline:
        link = "data:application/json;base64," + base64.b64encode(source_map.read_bytes()).decode()
        script.write_text(script.read_text().replace("grid.js.map", link))
        source_map.unlink()
    found = lines(root)
    assert {file for file, _ in found} == {"src/grid.ts"}
    assert found["src/grid.ts", 15] + found["src/grid.ts", 16] == 285
    source_map.write_text("{}")
    script.write_text("// Built again.\n" + script.read_text())
    assert lines(root) == found


def test_a_snapshot_of_version_1_belongs_to_the_checkout_that_took_it(workspace, private_folders):
    store = private_folders / "state/hotlens/store"
    shutil.copytree(Path(__file__).parent / "samples/store-1", store)
    first, second = workspace("perf-cpp", "first"), workspace("perf-cpp", "second")
    (entry,) = store.glob("*.hotlens")
    entry.with_suffix(".seen").write_text(f'["{first}/variants/flat.data", 1]\n')
    for root in (first, second):
        shutil.rmtree(root / "build")
        source = root / "lib/distance.cpp"
        source.write_text("// New.\n" * 5 + source.read_text())
    assert ("lib/distance.cpp", 25) not in lines(second, only="variants/flat.data")
    assert ("lib/distance.cpp", 25) in lines(first, only="variants/flat.data")
