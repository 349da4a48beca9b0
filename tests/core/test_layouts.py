"""Real builds' ways of spelling paths, and the evidence that tells namesakes apart."""

import sys

import pytest
from msgspec.structs import replace

import hotlens
from hotlens.formats.pack import Header
from hotlens.formats.pack.codec import write_pack
from hotlens.model.facts import FactsBuilder, samples_from_rows
from hotlens.model.frames import FileOffset, Module, Site, SourceLine
from hotlens.model.metrics import Metric
from tests.core.test_checkouts import lines, put
from tests.core.test_paths import mapped
from tests.support import document_of

SUM = "int sum(int n) {\n  return n;\n}\n"


def status(root, *arguments):
    return document_of(["status", "--json", "--root", root, *arguments])


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("go-standard", {("main.go", 14): 44, "internal/sort/sort.go": 0}),
        ("go-vendor", {"vendor/example.org/Dep/mix/mix.go": 27}),
        ("cargo", {"crates/core/src/lib.rs": 124, "src/lib.rs": 0}),
        ("prefix-map", {("sum.c", 2): 17, ("sum.c", 3): 163}),
        ("flex", {("src/words.l", 7): 31, ("src/words.l", 8): 146}),
        ("tsx", {"src/grid.ts": 0}),
    ],
)
def test_recordings(workspace, name, right):
    found = lines(workspace(f"layouts/{name}"))
    sums = {key: sum(n for at, n in found.items() if key in (at, at[0])) for key in right}
    assert sums == right


def test_code_that_was_compiled_in_memory_is_not_called_changed(workspace):
    (recording,) = status(workspace("layouts/tsx"))["recordings"]
    assert recording["state"] == "partial"
    assert "--sourceMap" in recording["message"]
    assert "has changed" not in recording["message"]


@pytest.mark.parametrize(
    ("recorded", "file"),
    [
        ("/proc/self/cwd/lib/sum.c", "lib/sum.c"),
        ("/c/_bazel_u/0a/sandbox/linux-sandbox/9/execroot/_main/lib/sum.c", "lib/sum.c"),
        ("/proc/self/cwd/bazel-out/k8-opt/bin/inc/_virtual_includes/a/mine/sum.c", "inc/x/sum.c"),
        ("/proc/self/cwd/external/dep+/lib/sum.c", None),
        ("/proc/self/cwd/bazel-out/k8-opt/bin/external/dep+/_virtual_includes/a/sum.c", None),
        ("/build/source/build/../lib/sum.c", "lib/sum.c"),
        ("/nix/store/0123-source/lib/sum.c", "lib/sum.c"),
        ("/nix/store/0123-zlib-1.3-dev/lib/sum.c", None),
        ("../lib/sum.c", "lib/sum.c"),
        ("build/lib/lib/sum.c", "lib/sum.c"),
        ("/library/lib/sum.c", "lib/sum.c"),
    ],
)
def test_build_systems(tmp_path, recorded, file):
    files = {"lib/sum.c": SUM, "inc/x/sum.c": SUM}
    assert mapped(tmp_path, files, {recorded: ["sum"]}).get(recorded) == file


def test_each_of_bazels_sandboxes_is_the_top_folder(tmp_path):
    recorded = [f"/c/sandbox/{n}/execroot/_main/{n}.c" for n in "abc"]
    files = ["a.c", "b.c", "c.c"]
    assert mapped(tmp_path, files, recorded) == dict(zip(recorded, files, strict=True))


def test_go_modules(tmp_path):
    module = "module example.org/app\nreplace example.org/near => ./near\n"
    files = dict.fromkeys(["main.go", "near/a.go", "sort/sort.go", "far/b.go"], "")
    recorded = ["app/main.go", "near@v0.0.0/a.go", "far@v1.0.0/b.go"]
    recorded = [*(f"example.org/{path}" for path in recorded), "sort/sort.go"]
    found = mapped(tmp_path, files | {"go.mod": module}, recorded)
    assert found == {recorded[0]: "main.go", recorded[1]: "near/a.go"}


@pytest.mark.parametrize("recorded", ["util.c", "/ci/util.c"])
def test_functions_decide_between_namesakes(tmp_path, recorded):
    files = {"a/util.c": "int other(void) {}\n", "b/util.c": SUM, "c/util.c": "\n" + SUM}
    found = mapped(tmp_path, files, {recorded: [SourceLine(recorded, 2, "sum", 1)]})
    assert found == {recorded: "b/util.c"}


@pytest.mark.parametrize("dependency", ["/home/u/dep/src/lib.rs", "dep/src/lib.rs"])
def test_a_common_function_name_does_not_make_a_dependency_the_users(tmp_path, dependency):
    files = {"src/lib.rs": "fn new() {}\n", "src/main.rs": "fn main() {}\n", "src/a.rs": ""}
    recorded = {"/p/src/main.rs": ["main"], "/p/src/a.rs": []}
    recorded[dependency] = [SourceLine(dependency, 41, "dep::Mixer::new", 40)]
    assert dependency not in mapped(tmp_path, files, recorded)


def test_a_system_librarys_source_is_neither_mapped_nor_asked_for(tmp_path):
    put(tmp_path / "malloc/malloc.c", "int mine(void) {}\n" * 9, 7200)
    builder, line = FactsBuilder(), SourceLine("./malloc/malloc.c", 5, "_int_malloc", 3)
    frame = builder.frame(FileOffset(Module("/usr/lib/libc.so.6"), 16))
    samples = samples_from_rows([builder.stack([frame])], {Metric("cpu", "samples"): [7]})
    facts = replace(builder.facts(), samples=[samples], sites=[Site((line,), "_int_malloc")])
    with open(tmp_path / "run.hotlens", "wb") as file:
        write_pack(file, Header(format="perf", kind="cpu", date=1), facts)
    assert lines(tmp_path) == {}
    assert status(tmp_path)["recordings"][0]["message"] == ""


def test_a_file_is_judged_once_and_no_edit_unmaps_it(tmp_path, monkeypatch):
    put(tmp_path / "a/util.py", "def other():\n    pass\n", 7200)
    put(tmp_path / "b/util.py", "def work():\n    slow()\n", 7200)
    put(tmp_path / "run.folded", "work (util.py:2) 9\n")
    assert lines(tmp_path) == {("b/util.py", 2): 9}
    put(tmp_path / "b/util.py", "def renamed():\n    slow()\n", 0)
    monkeypatch.setitem(sys.modules, "hotlens.index.evidence", None)
    assert lines(tmp_path) == {("b/util.py", 2): 9}


def test_the_path_map_that_is_advised_works(tmp_path):
    put(tmp_path / "util.py", "def renamed():\n    slow()\n", 7200)
    put(tmp_path / "run.folded", "work (/ci/util.py:2) 9\n")
    assert hotlens.open(tmp_path).lines()["lines"] == []
    message = status(tmp_path)["recordings"][0]["message"]
    entry = message.partition("if it is that file, put ")[2].partition(" under")[0]
    (tmp_path / "hotlens.toml").write_text(f"[path_map]\n{entry}\n")
    assert lines(tmp_path) == {("util.py", 2): 9}


@pytest.mark.parametrize(("name", "has_flag"), [("b.py", False), ("b.ts", False), ("b.c", True)])
def test_only_compiled_sources_are_told_to_build_with_g(tmp_path, name, has_flag):
    put(tmp_path / "a.py", "def work():\n    slow()\n", 7200)
    put(tmp_path / name, "")
    put(tmp_path / "run.folded", "work (a.py:2) 9\n")
    assert ("with -g" in str(status(tmp_path, tmp_path / name))) == has_flag
