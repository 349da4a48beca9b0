"""Sources that are edited between the making of a profile and its first reading."""

import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from tests.core.test_edits import git
from tests.robustness.samples import read
from tests.support import program

SOURCE = """\
volatile long sink;
__attribute__((noinline)) long mix(long n) {
  long a = 1, b = 2;
  for (long i = 0; i < n; i++) {
    a += sink * 3;
    b ^= a / (i + 1);
    sink = a + b;
  }
  return a + b;
}
"""
MAIN = "long mix(long n);\nint main(void) {\n  mix(60000000);\n}\n"
#: From perf's samples of a clang build, by llvm-profgen.
PROFILE = "mix:4561:0\n 2: 0\n 2.1: 0\n 3: 84\n 4: 752\n 5: 166\n 7: 0\n"
#: Without the record of the `return`, nothing tells how long the function was.
ENDLESS = PROFILE.replace(" 7: 0\n", "")
INSERTED = SOURCE.replace("    b ^=", "    b += 7;\n    b ^=")
AS_PROFILED, MOVED = {5: 84, 6: 752, 7: 166}, {5: 84, 7: 752, 8: 166}
#: In hours.
WRITTEN, BUILT, PROFILED, EDITED, REBUILT = 1, 2, 3, 4, 5


def seconds(hour):
    return 1_600_000_000 + 3600 * hour


def put(path, text, hour):
    path.write_text(text)
    os.utime(path, (seconds(hour),) * 2)


def commit(root, hour, *files):
    date = datetime.fromtimestamp(seconds(hour), UTC).isoformat()
    git(root, "init", "-q")
    git(root, "add", "a.c", "main.c", *files)
    git(root, "commit", "-qm", "Change", date=date)


def build(root, compiler, hour):
    subprocess.run([program(compiler), "-g", "a.c", "main.c", "-o", "app"], cwd=root, check=True)
    os.utime(root / "app", (seconds(hour),) * 2)


def counts(root):
    values = read(root, "p.txt")[2]
    return {line: n for (_, _, file, line, _), n in values.items() if file == "a.c"}


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "root").mkdir()
    put(root / "a.c", SOURCE, WRITTEN)
    put(root / "main.c", MAIN, WRITTEN)
    put(root / "p.txt", PROFILE, PROFILED)
    return root


@pytest.mark.parametrize("compiler", ["", "gcc", "clang-19"])
@pytest.mark.parametrize("is_rebuilt", [False, True])
@pytest.mark.parametrize("has_git", [True, False])
def test_an_inserted_line_is_followed_by_git_or_withheld(root, compiler, is_rebuilt, has_git):
    if has_git:
        commit(root, WRITTEN)
    if compiler:
        build(root, compiler, BUILT)
    put(root / "a.c", INSERTED, EDITED)
    if compiler and is_rebuilt:
        build(root, compiler, REBUILT)
    assert counts(root) == (MOVED if has_git else {})
    assert "a.c" in read(root, "p.txt")[1]


def test_a_deleted_line_takes_its_count_along(root):
    commit(root, WRITTEN)
    put(root / "a.c", SOURCE.replace("    a += sink * 3;\n", ""), EDITED)
    commit(root, EDITED)
    assert counts(root) == {5: 752, 6: 166}


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("above", ["", "int more;\n"])
def test_a_function_that_was_only_saved_or_moved_keeps_its_counts(root, has_git, above):
    if has_git:
        commit(root, WRITTEN)
    put(root / "a.c", above + SOURCE, EDITED)
    assert counts(root) == {line + bool(above): n for line, n in AS_PROFILED.items()}


@pytest.mark.parametrize("call", ["", " step:752"])
def test_an_uncommitted_edit_before_the_profile_moves_nothing(root, call):
    source = SOURCE.replace("a / (i + 1)", "step(a, i)")
    put(root / "a.c", source.replace("    a += sink * 3;\n", ""), WRITTEN)
    commit(root, WRITTEN)
    put(root / "p.txt", PROFILE.replace("752", f"752{call}"), PROFILED)
    put(root / "a.c", source, EDITED)
    assert counts(root) == (AS_PROFILED if call else {})


def test_lines_are_withheld_where_two_versions_fit_equally(root):
    commit(root, WRITTEN)
    put(root / "p.txt", ENDLESS, PROFILED)
    put(root / "a.c", INSERTED, EDITED)
    assert counts(root) == {5: 84}
    assert "counts of mix are withheld" in read(root, "p.txt")[1]


def test_a_checksum_settles_which_version_it_was(root):
    commit(root, WRITTEN)
    build(root, "clang-19", BUILT)
    put(root / "p.txt", ENDLESS, PROFILED)
    put(root / "a.c", INSERTED, EDITED)
    assert counts(root) == MOVED


def test_a_checksum_shows_that_a_saved_file_is_unchanged(root):
    build(root, "clang-19", BUILT)
    put(root / "p.txt", ENDLESS, PROFILED)
    put(root / "a.c", SOURCE, EDITED)
    assert counts(root) == AS_PROFILED


def test_a_call_on_its_line_confirms_the_lines_before_it(root):
    put(root / "p.txt", ENDLESS.replace("752", "752 step:752"), PROFILED)
    put(root / "a.c", SOURCE.replace("a / (i + 1)", "step(a, i)"), EDITED)
    assert counts(root) == {5: 84, 6: 752}


@pytest.mark.parametrize("edited", [SOURCE + "int more;\n", INSERTED])
def test_a_committed_profile_is_of_the_sources_in_its_commit(root, edited):
    put(root / "p.txt", ENDLESS, PROFILED)
    commit(root, PROFILED, "p.txt")
    put(root / "a.c", edited, EDITED)
    commit(root, EDITED)
    git(root.parent, "clone", "-q", "root", "clone")
    assert counts(root.parent / "clone") == (MOVED if edited == INSERTED else AS_PROFILED)


def test_a_copy_with_new_dates_is_not_taken_for_an_edit(root):
    put(root / "p.txt", ENDLESS + "main:1:0\n 1: 1\n", PROFILED)
    put(root / "a.c", SOURCE, EDITED)
    put(root / "main.c", MAIN, EDITED)
    assert counts(root) == AS_PROFILED


def test_a_function_that_moved_to_another_file_is_found_there(root):
    put(root / "main.c", SOURCE + MAIN, WRITTEN)
    put(root / "a.c", "int other;\n", WRITTEN)
    commit(root, WRITTEN)
    put(root / "main.c", MAIN, EDITED)
    put(root / "a.c", SOURCE, EDITED)
    assert counts(root) == AS_PROFILED


def test_history_that_turns_up_later_does_not_unsettle_a_snapshot(root):
    put(root / "a.c", "int more;\n" + SOURCE, WRITTEN)
    commit(root, WRITTEN)
    shutil.move(root / ".git", root.parent / "git")
    put(root / "a.c", SOURCE, EDITED)
    assert counts(root) == AS_PROFILED
    shutil.move(root.parent / "git", root / ".git")
    (root / "hotlens.toml").write_text('[path_map]\n"/elsewhere" = "."\n')
    assert counts(root) == AS_PROFILED
