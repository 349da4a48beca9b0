"""Numbers follow the code, and outlive rebuilds."""

import os
import shutil
import subprocess

import pytest

from tests.support import DATA, ask, assert_lines_match, program, run, self_costs, status_of, table

EXPECTED = DATA / "perf-cpp/expected.tsv"
(HOTTEST,) = [
    int(row["self"])
    for row in table(EXPECTED)
    if (row["recording"], row["file"], row["line"]) == ("perf.data", "src/index.cpp", "30")
]


@pytest.fixture
def root(workspace):
    root = workspace("perf-cpp")
    shutil.move(root / "after", root.parent)
    shutil.rmtree(root / "variants")
    return root


def git(root, *arguments, date="2020-01-01T00:00:00Z"):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    env = {**os.environ, "GIT_COMMITTER_DATE": date, "GIT_AUTHOR_DATE": date}
    subprocess.run([program("git"), *who, *arguments], cwd=root, env=env, check=True)


def commit(root, **options):
    git(root, "init", "-q")
    git(root, "add", "src", **options)
    git(root, "commit", "-qm", "Change", **options)


def costs(root):
    return self_costs(ask(root, "lines")["lines"])


def edit(root):
    shutil.copyfile(root.parent / "after/src/index.cpp", root / "src/index.cpp")


def test_numbers_move_with_a_saved_edit_and_survive_a_rebuild(root, private_folders):
    assert costs(root)["src/index.cpp", 30] == HOTTEST
    edit(root)
    shutil.copytree(root.parent / "after/build", root / "build", dirs_exist_ok=True)
    shutil.rmtree(private_folders / "cache")
    assert costs(root)["src/index.cpp", 53] == HOTTEST
    instructions = ask(root, "code", "src/index.cpp:53")["instructions"]
    assert {instruction["frames"][0]["line"] for instruction in instructions} == {53}


def test_an_edited_line_is_marked_and_a_deleted_one_goes(root):
    costs(root)
    source = root / "src/index.cpp"
    text = source.read_text()
    source.write_text(text.replace("++counts[word];", "counts[word] += 1;"))
    hottest = ask(root, "lines", "--metric", "samples")["lines"][0]
    assert (hottest["line"], hottest["self"], hottest["edited"]) == (30, HOTTEST, True)
    source.write_text("".join(row for row in text.splitlines(True) if "++counts" not in row))
    document = ask(root, "lines", "--metric", "samples")
    assert HOTTEST not in [row["self"] for row in document["lines"]]
    assert [(row["recorded_line"], row["self"]) for row in document["deleted"]] == [(30, HOTTEST)]


@pytest.mark.parametrize("date", ["2020-01-01T00:00:00Z", "2099-01-01T00:00:00Z"])
def test_the_recorded_version_is_found_in_git(root, date):
    commit(root, date=date)
    edit(root)
    commit(root, date=date)
    assert costs(root)["src/index.cpp", 53] == HOTTEST
    assert "found in git" in status_of(root, "perf.data")["message"]


def test_a_lost_version_is_reported_and_recovered(root):
    original = (root / "src/index.cpp").read_bytes()
    edit(root)
    files = {file for file, _ in costs(root)}
    assert "src/index.cpp" not in files
    assert "lib/distance.cpp" in files
    status = status_of(root, "perf.data")
    assert status["state"] == "partial"
    assert "index.cpp has changed" in status["message"]
    (root / "src/index.cpp").write_bytes(original)
    assert_lines_match(ask(root, "lines")["lines"], EXPECTED, "perf.data")


def test_one_added_line_is_noticed_without_a_snapshot_or_git(root):
    source = root / "lib/distance.cpp"
    source.write_text("// One more line.\n" + source.read_text())
    assert "lib/distance.cpp" not in {file for file, _ in costs(root)}
    assert (
        "edit_distance is no longer defined on line 10" in status_of(root, "perf.data")["message"]
    )


def test_a_fresh_clone_hides_nothing(root):
    commit(root)
    for source in (*root.rglob("*.cpp"), *root.rglob("*.h")):
        os.utime(source, (4e9, 4e9))
    assert_lines_match(ask(root, "lines")["lines"], EXPECTED, "perf.data")
    assert status_of(root, "perf.data")["state"] == "ok"


def test_jit_traces_survive_a_rebuild(workspace):
    root = workspace("xbyak-kernels-o2")
    ask(root, "lines", "--only", "dumps")
    shutil.copyfile(DATA / "xbyak-kernels/build/head", root / "build/head")
    for recording in ("dumps", "perf.data"):
        rows = ask(root, "lines", "--only", recording)["lines"]
        expected = table(DATA / "xbyak-kernels-o2/expected.tsv")
        emitted = [
            r for r in expected if r["recording"] == recording and "kernels.cpp" in r["file"]
        ]
        unit = emitted[0]["unit"]
        assert self_costs(emitted, unit).items() <= self_costs(rows, unit).items()


def test_record_edit_rebuild_record(tmp_path):

    compiler, _ = program("clang-19", "clang"), program("perf")
    source = tmp_path / "src/spin.c"
    source.parent.mkdir()
    loop = "    for (volatile long i = 0; i < {}; ++i) {{}}\n"

    def record(text, name):
        source.write_text(text)
        subprocess.run([compiler, "-gdwarf-5", "-O1", source, "-o", tmp_path / "spin"], check=True)
        run(tmp_path, "record", "-o", name, "--", "./spin")

    record("int main(void) {\n" + loop.format(200_000_000) + "}\n", "before.data")
    record("// Faster.\nint main(void) {\n" + loop.format(20_000_000) + "}\n", "after.data")
    change = ask(tmp_path, "diff", "before.data", "after.data", "--metric", "samples")["lines"][0]
    assert (change["before_line"], change["line"], change["significant"]) == (2, 3, True)
    assert change["after"] < change["before"]


def test_a_checksum_finds_a_version_that_nothing_else_tells_apart(tmp_path):
    compiler, perf = program("clang-19", "clang"), program("perf")
    source = tmp_path / "src/spin.c"
    source.parent.mkdir()
    text = "int main(void) {\n    for (volatile long i = 0; i < 50000000; ++i) {}\n}\n"
    source.write_text(text)
    subprocess.run([compiler, "-gdwarf-5", "-O1", source, "-o", tmp_path / "spin"], check=True)
    subprocess.run([perf, "record", "-qNe", "cpu-clock:u", "./spin"], cwd=tmp_path, check=True)
    commit(tmp_path, date="2099-01-01T00:00:00Z")
    source.write_text(text.replace("{\n", "{\n    int unused;\n", 1))
    os.utime(source, (1, 1))
    found = costs(tmp_path)
    assert max(found, key=found.get) == ("src/spin.c", 3)


def test_sources_that_arrive_later_improve_a_reading(workspace):
    root, only = workspace("cpuprofile-node"), ("--only", "profiles/census-inlined.cpuprofile")
    (root / "src").rename(root.parent / "src")
    assert ask(root, "lines", *only)["lines"] == []
    (root.parent / "src").rename(root / "src")
    found = self_costs(ask(root, "lines", *only)["lines"])
    assert sum(n for (file, _), n in found.items() if file == "src/lib/life.js") >= 382
