"""Recorded paths to workspace files."""

import os

import pytest

from hotlens.index.discovery import list_files
from hotlens.index.evidence import likeness
from hotlens.index.paths import PathMapper
from hotlens.index.settings import Settings
from hotlens.model.frames import SourceLine
from hotlens.model.recordings import SourceVersion


def mapped(root, files, recorded, recording="profile", anchors=None, **settings):
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    mapper = PathMapper(root, list_files(root, [], Settings()), Settings(**settings))

    def judge(path, file):
        lines = recorded[path] if isinstance(recorded, dict) else []
        named = [SourceLine(path, 1, f) if isinstance(f, str) else f for f in lines]
        return likeness(file, SourceVersion(), named)

    mapping = mapper.map(recorded, str(root / recording), anchors or {}, judge)
    found = {path: os.path.relpath(file, root) for path, file in mapping.files.items()}
    return found | dict.fromkeys(mapping.ambiguous, "ambiguous")


def test_the_root_that_maps_most_files_wins(tmp_path):
    files = ["app/src/a.c", "app/src/b.c", "other/src/a.c"]
    assert mapped(tmp_path, files, ["/ci/job/src/a.c", "/ci/job/src/b.c"]) == {
        "/ci/job/src/a.c": "app/src/a.c",
        "/ci/job/src/b.c": "app/src/b.c",
    }


def test_a_further_root_needs_more_than_one_name(tmp_path):
    recorded = ["/p/a.c", "/p/b.c", "/vendor/x/util.c", "/q/lib/deep.c"]
    found = mapped(tmp_path, ["a.c", "b.c", "util.c", "third/lib/deep.c"], recorded)
    assert found == {"/p/a.c": "a.c", "/p/b.c": "b.c", "/q/lib/deep.c": "third/lib/deep.c"}


def test_a_tie_is_reported_and_path_map_settles_it(tmp_path):
    files, recorded = ["v1/src/a.c", "v2/src/a.c"], ["/p/src/a.c"]
    assert mapped(tmp_path, files, recorded) == {"/p/src/a.c": "ambiguous"}
    assert mapped(tmp_path, files, recorded, path_map={"/p": "v2"}) == {"/p/src/a.c": "v2/src/a.c"}


def test_the_binary_and_then_the_recording_break_a_tie(tmp_path):
    files, recorded = ["v1/src/a.c", "v2/src/a.c"], ["/p/src/a.c"]
    assert mapped(tmp_path, files, recorded, "v1/perf.data") == {"/p/src/a.c": "v1/src/a.c"}
    found = mapped(tmp_path, files, recorded, "v1/perf.data", {"/p/out/app": "v2/out/app"})
    assert found == {"/p/src/a.c": "v2/src/a.c"}


@pytest.mark.parametrize(
    ("file", "recorded"),
    [
        ("src/lib.rs", "/rustc/0123abc/library/std/src/lib.rs"),
        ("src/lib.rs", "/home/u/.cargo/registry/src/index/serde-1.0/src/lib.rs"),
        ("random.py", "/usr/lib/python3.11/random.py"),
        ("tools/random.py", "random.py"),
        ("decoder.py", "json/decoder.py"),
        ("sort.go", "sort/sort.go"),
        ("mine/nn/functional.py", "torch/nn/functional.py"),
        ("third_party/xbyak/xbyak.h", "/p/third_party/xbyak/xbyak.h"),
        ("build/_deps/fmt/format.h", "/p/build/_deps/fmt/format.h"),
    ],
)
def test_toolchains_and_libraries_never_map(tmp_path, file, recorded):
    assert mapped(tmp_path, {file: "def mine(): pass"}, {recorded: ["randrange"]}) == {}


def test_a_file_named_like_a_standard_module_maps_when_its_functions_are_there(tmp_path):
    found = mapped(tmp_path, {"src/queue.py": "def drain(): pass"}, {"queue.py": ["drain"]})
    assert found == {"queue.py": "src/queue.py"}


def test_relative_paths_map_by_their_longest_suffix(tmp_path):
    files = ["src/k.c", "tests/k.c", "src/only.c"]
    found = mapped(tmp_path, files, ["../../plasma/src/k.c", "only.c"])
    assert found == {"../../plasma/src/k.c": "src/k.c", "only.c": "src/only.c"}
    assert mapped(tmp_path, files, ["k.c"]) == {"k.c": "ambiguous"}


def test_paths_cross_operating_systems(tmp_path):
    decomposed = "src/re\u0301sume\u0301.c"  # As macOS may spell it.
    assert mapped(tmp_path, [decomposed], ["/p/src/résumé.c"]) == {"/p/src/résumé.c": decomposed}
    assert mapped(tmp_path, ["src/a.c"], [r"C:\p\src\a.c"]) == {r"C:\p\src\a.c": "src/a.c"}


def test_nothing_outside_the_workspace_is_pulled_in(tmp_path):
    root, secret = tmp_path / "root", tmp_path / "secret.c"
    root.mkdir()
    secret.write_text("key")
    (root / "link.c").symlink_to(secret)
    recorded = [str(secret), "/p/link.c", "../secret.c", "/q/secret.c"]
    assert mapped(root, [], recorded, path_map={"/q": ".."}) == {}


def test_a_name_that_occurs_by_the_dozen(tmp_path):
    files = [f"src/m{n}/inner/mod.rs" for n in range(40)]
    assert mapped(tmp_path, files, [f"/ci/{f}" for f in files]) == {f"/ci/{f}": f for f in files}
    assert mapped(tmp_path, files, ["inner/mod.rs"]) == {"inner/mod.rs": "ambiguous"}
