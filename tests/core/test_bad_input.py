"""What cannot be read or placed is named, with its cause and a remedy."""

import shutil
import subprocess

import pytest

from tests.support import ask, program, run, self_costs, status_of


@pytest.fixture
def root(workspace):
    root = workspace("perf-cpp")
    shutil.move(root / "after", root.parent)
    shutil.rmtree(root / "variants")
    return root


def why(root, file):
    return ask(root, "status", file)["file"]


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "is empty"), (b"\x89PNG\r\n" * 50, "not a perf recording")]
)
def test_an_empty_or_foreign_file_leaves_the_others_working(root, content, words):
    (root / "perf.data").rename(root / "older")
    (root / "perf.data").write_bytes(content)
    found = {r["path"]: r for r in ask(root, "status")["recordings"]}
    assert (found["perf.data"]["state"], found["older"]["state"]) == ("error", "ok")
    assert words in found["perf.data"]["message"]
    assert words in run(root, "lines", "--only", "perf.data", status=1).stderr


def test_a_cut_profile_is_partial(root):
    whole = self_costs(ask(root, "lines")["lines"])
    data = (root / "perf.data").read_bytes()
    (root / "perf.data").write_bytes(data[: len(data) // 2])
    part = self_costs(ask(root, "lines")["lines"])
    assert status_of(root, "perf.data")["state"] == "partial"
    assert 0 < sum(part.values()) < sum(whole.values())


def test_a_missing_binary_is_found_once_it_is_back(root):
    (root / "build").rename(root.parent / "build")
    status = status_of(root, "perf.data")
    assert (status["state"], status["metrics"][1]["placed"]) == ("partial", 0)
    assert "wordstats" in status["message"]
    assert why(root, "src/index.cpp")["reason"] == "incomplete"
    (root.parent / "build").rename(root / "moved")
    assert status_of(root, "perf.data")["state"] == "ok"


def test_a_rebuilt_binary_is_refused(root):
    shutil.copy(root.parent / "after/build/wordstats", root / "build")
    assert not [place for place in self_costs(ask(root, "lines")["lines"]) if "src/" in place[0]]
    assert "build id" in why(root, "src/index.cpp")["messages"][0]


def test_a_stripped_binary_still_names_functions(root):
    subprocess.run([program("strip"), "--strip-debug", root / "build/libdistance.so"], check=True)
    assert "no debug information" in why(root, "lib/distance.cpp")["messages"][0]
    functions = ask(root, "functions", "--metric", "samples")["functions"]
    assert next(f["self"] for f in functions if f["name"].startswith("edit_distance(")) == 1123


def test_each_reason_for_an_empty_file(tmp_path):
    for name in ("a/hot.py", "b/hot.py", "cold.py", "node_modules/x.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("def f():\n    pass\n")
    assert why(tmp_path, "cold.py")["reason"] == "no-recording"
    (tmp_path / "stacks.folded").write_text("f (/p/hot.py:2) 7\n")
    assert why(tmp_path, "cold.py")["reason"] == "not-recorded"
    assert why(tmp_path, "node_modules/x.py")["reason"] == "outside"
    assert "ambiguous" in why(tmp_path, "a/hot.py")["messages"][0]
    assert status_of(tmp_path, "stacks.folded")["metrics"][0]["unresolved"] == 7
    (tmp_path / "hotlens.toml").write_text('[path_map]\n"/p" = "b"\n')
    assert self_costs(ask(tmp_path, "lines")["lines"]) == {("b/hot.py", 2): 7}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_people_save_them(root, encoding):
    (root / "hotlens.toml").write_bytes('# mine\r\nexclude = ["perf.data"]\r\n'.encode(encoding))
    assert ask(root, "status")["recordings"] == []


def test_settings_cannot_name_a_program(root):
    (root / "hotlens.toml").write_text('nvdisasm = "./run-me"\n')
    done = run(root, "lines")
    assert "hotlens.toml is ignored" in done.stderr
    assert "nvdisasm" in done.stderr
    assert "src/index.cpp:30" in done.stdout


def test_names_from_a_recording_stay_text(tmp_path):
    (tmp_path / "a.py").write_text("def f():\n    return '</td><script>'\n")
    name = "\x1b]0;owned\x07<script>alert(1)</script>"
    (tmp_path / "stacks.folded").write_text(f"f (a.py:2);{name} (b.py:1) 7\n{name} (b.py:1) 1\n")
    for command in ("lines", "functions"):
        text = run(tmp_path, command).stdout
        assert "owned" in text
        assert not {"\x1b", "\x07"} & set(text)
    run(tmp_path, "report")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert "<script>" not in page
