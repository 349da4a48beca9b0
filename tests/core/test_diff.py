"""Before and after."""

import pytest

from tests.support import DATA, ask, run, self_costs, table

SOURCE = "def f():\n    slow()\n    steady()\n"


def profile(root, name, slow, steady):
    (root / "a.py").write_text(SOURCE)
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(f"f (a.py:2) {slow}\nf (a.py:3) {steady}\n")


def changes(root, *arguments):
    rows = ask(root, "diff", *arguments)["lines"]
    return {row["line"]: (row["before"], row["after"], row["significant"]) for row in rows}


def test_lines_are_matched_across_a_real_edit(workspace):
    rows = ask(workspace("perf-cpp"), "diff", "perf.data", "after/perf.data")["lines"]
    samples = [row for row in rows if row["unit"] == "samples"]
    expected = table(DATA / "perf-cpp/expected.tsv")
    assert self_costs(row for row in expected if row["recording"] == "after/perf.data") == {
        (row["file"], row["line"]): row["after"] for row in samples if row["after"]
    }
    assert self_costs(row for row in expected if row["recording"] == "perf.data") == {
        (row["file"].removeprefix("after/"), row["before_line"]): row["before"]
        for row in samples
        if row["before"]
    }
    assert (samples[0]["before_line"], samples[0]["line"]) == (30, 53)
    assert any(row["before_line"] is None for row in samples)
    assert any(row["unit"] == "instructions" and row["before"] != row["after"] for row in rows)


def test_absolute_shares_and_iterations(tmp_path):
    profile(tmp_path, "old.folded", 3000, 1000)
    profile(tmp_path, "new.folded", 1000, 1000)
    runs = ("old.folded", "new.folded")
    assert changes(tmp_path, *runs) == {2: (3000, 1000, True), 3: (1000, 1000, False)}
    assert changes(tmp_path, *runs, "--shares") == {2: (75, 50, True), 3: (25, 50, True)}
    assert changes(tmp_path, *runs, "--iterations", 10, 20)[3] == (100, 50, True)


def test_repeated_runs_give_the_noise(tmp_path):
    for n, (slow, steady) in enumerate([(10000, 5000), (14000, 5010), (18000, 4990)]):
        profile(tmp_path, f"old/{n}.folded", slow, steady)
        profile(tmp_path, f"new/{n}.folded", slow + 2000, steady + 2000)
    assert changes(tmp_path, "old", "new") == {2: (14000, 16000, False), 3: (5000, 7000, True)}


@pytest.mark.parametrize(("slow", "status"), [(10400, 0), (11200, 1), (5000, 0)])
def test_the_gate(tmp_path, slow, status):
    profile(tmp_path, "old.folded", 10000, 10000)
    profile(tmp_path, "new.folded", slow, 10000)
    done = run(tmp_path, "diff", "old.folded", "new.folded", "--fail-above", 5, status=status)
    assert ("grew by 6.0%" in done.stderr) == bool(status)


def test_another_command_gets_a_warning(workspace):
    done = run(workspace("perf-cpp"), "diff", "perf.data", "variants/flat.data")
    assert "different commands" in done.stderr


def test_a_removed_line_has_no_line_after(tmp_path):
    profile(tmp_path, "old.folded", 300, 100)
    ask(tmp_path, "lines")
    (tmp_path / "a.py").write_text(SOURCE.replace("    slow()\n", ""))
    (tmp_path / "new.folded").write_text("f (a.py:2) 100\n")
    rows = ask(tmp_path, "diff", "old.folded", "new.folded")["lines"]
    found = [(row["before_line"], row["line"], row["before"], row["after"]) for row in rows]
    assert found == [(2, None, 300, 0), (3, 2, 100, 100)]
