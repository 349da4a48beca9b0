"""The commands that read a workspace, against perf's and LLVM's answers."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

import hotlens
from hotlens.binary.names import demangle
from tests.support import DATA, HOTLENS, ask, assert_lines_match, run, status_of, table

ANSWERS = DATA / "perf-cpp/expected"
ONLY = ("--only", "perf.data")


@pytest.fixture
def root(workspace):
    return workspace("perf-cpp")


def test_nothing_vanishes(root):
    expected = [r for r in table(DATA / "perf-cpp/expected.tsv") if r["recording"] == "perf.data"]
    status = status_of(root, "perf.data")
    periods, samples = status["metrics"]
    assert (status["state"], periods["total"], samples["total"]) == ("ok", 1906632792, 5718)
    assert samples["placed"] == sum(int(row["self"]) for row in expected)
    assert samples["placed"] + samples["outside"] + samples["unresolved"] == 5718


def test_the_newest_of_a_kind_is_shown_and_the_rest_stay_unread(workspace):
    root = workspace("pyspy")
    os.utime(root / "profiles/ledger.folded", (4e9, 4e9))
    states = {r["path"]: r["state"] for r in ask(root, "status")["recordings"]}
    assert states.pop("profiles/ledger.folded") == "ok"
    assert list(states.values()) == ["unread", "unread"]


def test_functions_have_the_samples_of_their_symbols(root):
    rows = ask(root, "functions", *ONLY, "--metric", "samples")["functions"]
    found = {row["name"]: row["self"] for row in rows}
    expected = [row for row in table(ANSWERS / "functions.tsv") if "build/" in row["binary"]]
    assert len(expected) > 5
    for row in expected:
        if "@plt" not in row["symbol"] and row["symbol"].startswith("_Z"):
            assert found[demangle(row["symbol"])] == int(row["samples"])


def test_a_function_lists_objdumps_instructions(root):
    expected = [r for r in table(ANSWERS / "instructions.tsv") if "edit_distance" in r["function"]]
    found = ask(root, "code", "edit_distance", *ONLY)["instructions"]
    assert [(i["offset"], i["length"], i["samples"], i["frames"][0]["line"]) for i in found] == [
        (int(r["offset"], 0), int(r["length"]), int(r["samples"]), int(r["line"])) for r in expected
    ]
    of_line = ask(root, "code", "lib/distance.cpp:18", *ONLY)["instructions"]
    assert [i["offset"] for i in of_line] == [
        int(row["offset"], 0) for row in expected if row["line"] == "18"
    ]


def test_the_listing_has_source_labels_loops_and_named_calls(root):
    text = run(root, "code", "edit_distance", *ONLY).stdout
    assert "; lib/distance.cpp:13  row[j] = j;" in text
    assert re.search(r"\.L1:  ; loop of 5 instructions(.*\n){7}.*│ +jne \.L1", text)
    assert "(%rdi,%rax,4)" in run(root, "code", "edit_distance", "--syntax=att", *ONLY).stdout
    assert "call edit_distance" in run(root, "code", "src/suggest.cpp:15", *ONLY).stdout


def test_annotate_shows_the_source_with_its_numbers(root):
    (row,) = [
        row
        for row in table(DATA / "perf-cpp/expected.tsv")
        if (row["recording"], row["file"], row["line"]) == ("perf.data", "src/index.cpp", "30")
    ]
    text = run(root, "annotate", "src/index.cpp", "--metric", "samples", *ONLY).stdout
    assert re.search(
        rf"{int(row['self']):,} .*{int(row['total']):,} +30 +\+\+counts\[word\];", text
    )
    assert "\x1b" not in text


def test_a_terminal_gets_colour(root):
    ours, theirs = pty.openpty()
    subprocess.run([*HOTLENS, "lines", "-n1", *ONLY], cwd=root, stdout=theirs, check=True)
    assert b"\x1b[31;1m" in os.read(ours, 4096)


def test_threads_and_times_split_the_samples(root):
    def total(*options):
        recordings = ask(root, "status", *ONLY, *options)["recordings"]
        return next(r["metrics"][1]["total"] for r in recordings if r["state"] != "unread")

    threads = [thread["id"] for thread in status_of(root, "perf.data")["threads"]]
    for parts in (
        [total("--thread", thread) for thread in threads],
        [total("--to", 0.5000001), total("--from", 0.5000001)],
    ):
        assert len(parts) > 1
        assert all(parts)
        assert sum(parts) == 5718


def test_a_recording_may_lie_outside_the_root(root, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (root / "perf.data").rename(elsewhere / "run")
    rows = ask(tmp_path, "lines", "--root", root, "--only", elsewhere / "run")["lines"]
    assert {row["recording"] for row in rows} == {str(elsewhere / "run")}
    assert_lines_match(rows, DATA / "perf-cpp/expected.tsv", "perf.data")


def test_task_statistics_are_those_of_the_rows(workspace):
    import statistics

    root = workspace("omp-cholesky")
    rows = ask(root, "lines", "--only", "csv/tasks.csv")["lines"]
    assert_lines_match(rows, DATA / "omp-cholesky/expected.tsv", "csv/tasks.csv")
    lines = (root / "csv/tasks.csv").read_text().splitlines()
    durations = [int(line.split(", ")[4]) for line in lines if ";55;" in line]
    (found,) = [row["statistics"] for row in rows if row["line"] == 55 and row["unit"] == "ns"]
    assert found == pytest.approx(
        {
            "count": 220,
            "total": sum(durations),
            "mean": statistics.mean(durations),
            "median": statistics.median(durations),
            "p95": statistics.quantiles(durations, n=20, method="inclusive")[-1],
            "max": max(durations),
        }
    )


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["lines", "--only", "nowhere"], 1, "nowhere: no such file"),
        (["lines", "--only", "Makefile"], 1, "Makefile: it is not a recording"),
        (["annotate", "src/none.cpp"], 1, "src/none.cpp: no such file"),
        (["code", "no_such_function"], 1, "no function or kernel is called no_such_function"),
        (["code", "src/index.cpp:2", *ONLY], 1, "src/index.cpp:2 has no recorded instructions"),
        (["lines", "--metric", "cycles"], 1, "no metric is called cycles"),
        (["report", "-o", "perf.data"], 1, "perf.data is a recording"),
        (["lines", "--frobnicate"], 2, "No such option"),
    ],
)
def test_mistakes_are_named(root, arguments, status, words):
    assert words in run(root, *arguments, status=status).stderr


def test_a_cached_answer_needs_neither_numpy_nor_pygls(root):
    first = ask(root, "lines", *ONLY)
    command = [sys.executable, "-X", "importtime", *HOTLENS[1:], "lines", "--json", *ONLY]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == first
    assert not re.search(r"\| +(numpy|pygls|iced_x86)$", done.stderr, re.MULTILINE)


def test_the_api_gives_the_commands_json(root):
    opened = hotlens.open(root, only="perf.data")
    assert opened.lines("src/index.cpp", top=3) == ask(root, "lines", "src/index.cpp", "-n3", *ONLY)
    assert opened.status() == ask(root, "status", *ONLY)
    with pytest.raises(hotlens.HotlensError, match="no function or kernel"):
        opened.code("no_such_function")


def test_the_demo_shows_all_three_kinds_and_overwrites_nothing(tmp_path):
    text = run(tmp_path, "demo").stdout
    assert all(words in text for words in ("perf.data", "generated: 146 instr", "cholesky.c:55"))
    edited = tmp_path / "hotlens-demo/cholesky/src/cholesky.c"
    edited.write_text("// mine\n" + edited.read_text())
    assert "cholesky.c:56" in run(tmp_path, "demo").stdout
    assert "is not empty" in run(tmp_path, "demo", ".", status=1).stderr


def test_the_shell_can_complete(tmp_path):
    words = {"_HOTLENS_COMPLETE": "bash_complete", "COMP_WORDS": "hotlens ann", "COMP_CWORD": "1"}
    assert "annotate" in run(tmp_path, env=words).stdout


def test_sources_and_object_files_are_opened_only_when_named(tmp_path):
    for name in ("stacks.o", "stacks.cpp", "stacks.anything"):
        (tmp_path / name).write_text("main (a.py:1);f (a.py:2) 7\n")
    assert [r["path"] for r in ask(tmp_path, "status")["recordings"]] == ["stacks.anything"]
    assert status_of(tmp_path, "stacks.o")["format"] == "folded"
