"""ChopStiX's database, the score table, and basic blocks."""

import gzip
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from tests.support import DATA, ask, assert_lines_match, program, public, run, status_of, table

LEDGER = DATA / "chopstix-ledger"


def sampled(root, *arguments, status=0):
    rows = ask(root, "functions", "--metric", "samples", *arguments, status=status)["functions"]
    return {row["name"]: (row["self"], row["instructions"]) for row in rows}


def expected_functions(recording):
    rows = [r for r in table(LEDGER / "expected/functions.tsv") if r["recording"] == recording]
    return {r["function"]: (int(r["samples"]), int(r["instructions"])) for r in rows}


@pytest.mark.parametrize("recording", ["ledger.db", "ledger-pie.db"])
def test_lines_and_functions(workspace, recording):
    root = workspace("chopstix-ledger")
    rows = ask(root, "lines", "--only", recording)["lines"]
    assert_lines_match(rows, LEDGER / "expected.tsv", recording)
    found = sampled(root, "--only", recording)
    for name, (samples, size) in expected_functions(recording).items():
        assert found[name][0] == samples
        assert 0 <= size - found[name][1] <= 2  # ChopStiX also counts the padding that follows.


def test_a_rebuilt_binary_gives_names_but_no_lines(workspace):
    root = workspace("chopstix-ledger")
    shutil.copy(root / "ledger-pie", root / "ledger")
    assert "not the recorded build" in status_of(root, "ledger.db")["message"]
    assert ask(root, "lines", "--only", "ledger.db")["lines"] == []
    assert expected_functions("ledger.db").items() <= sampled(root, "--only", "ledger.db").items()


def test_two_runs_with_other_events_in_a_compressed_file(workspace):
    root = workspace("chopstix-ledger")
    with closing(sqlite3.connect(root / "ledger-pie.db")) as database:
        database.executescript("""
            ALTER TABLE sample ADD COLUMN [odd "name] BIGINT;
            INSERT INTO session VALUES (1, 'again');
            INSERT INTO map SELECT 1, addr_begin + 8192, addr_end + 8192, perm, path FROM map;
            INSERT INTO sample SELECT ip + 8192, 1, 1, time, NULL, 3 FROM sample;
        """)
    (root / "both.gz").write_bytes(gzip.compress((root / "ledger-pie.db").read_bytes()))
    rows = ask(root, "functions", "--only", "both.gz")["functions"]
    found = {(r["metric"], r["unit"]): r["self"] for r in rows if r["name"] == "settle"}
    count = expected_functions("ledger-pie.db")["settle"][0]
    assert found["task-clock", "samples"] == found['odd "name', "samples"] == count
    assert found['odd "name', "count"] == 3 * count


def test_the_oldest_layout_without_its_binary(tmp_path):
    path = public("chopstix-2019/chop.db")
    found = sampled(tmp_path, "--only", path)
    counts = {"daxpy": 46431, "get_seconds": 12, "test_time": 10, "[vdso]": 40, "[kernel]": 6}
    assert {name: found[name][0] for name in counts} == counts
    assert sum(count for count, _ in found.values()) == 46523
    assert "test-daxpy" in status_of(tmp_path, path)["message"]


@pytest.mark.parametrize(
    ("coverage", "most", "size", "names", "status"),
    [
        (80, 10, 100, ["settle"], 0),
        (95, 10, 50, ["settle", "receive"], 0),
        (95, 10, 100, ["settle", "main"], 1),
        (95, 1, 0, ["settle"], 1),
    ],
)
def test_the_score_table_agrees_with_chop_score_table(coverage, most, size, names, status):
    goal = ["--coverage", coverage, "--max", most, "--min-size", size]
    assert list(sampled(LEDGER, "--only", "ledger.db", *goal, status=status)) == names


def test_blocks_and_marks_agree_with_objdump(tmp_path):
    command = [program("llvm-objdump-19", "llvm-objdump"), "--disassemble-symbols=settle"]
    text = subprocess.check_output([*command, "--no-show-raw-insn", LEDGER / "ledger"], text=True)
    rows = [
        (int(a, 16), op, to) for a, op, to in re.findall(r"(?m)^ +(\w+):\s+(\w+)\s*(\w*)", text)
    ]
    graphs = ["--dot", tmp_path / "g.dot", "--svg", tmp_path / "g.svg"]
    document = ask(LEDGER, "code", "settle", "--only", "ledger.db", *graphs)
    (code,), blocks = document["codes"], document["blocks"]
    entry, returns = rows[0][0], [address for address, op, _ in rows if op.startswith("ret")]
    assert (code["entry"], [end["address"] for end in code["exits"]]) == (entry, returns)
    by_end = {entry + block["offset"] + block["length"]: block for block in blocks}
    for (_, op, target), (following, _, _) in pairwise(rows):
        if op.startswith("j"):
            successors = {int(target, 16), *([] if op == "jmp" else [following])}
            assert {entry + offset for offset in by_end[following]["successors"]} == successors
    assert sum(block["samples"] for block in blocks) == expected_functions("ledger.db")["settle"][0]
    n_edges = sum(len(block["successors"]) for block in blocks)
    assert (tmp_path / "g.dot").read_text().count(" -> ") == n_edges
    classes = [element.get("class") for element in ElementTree.parse(tmp_path / "g.svg").iter()]
    assert (classes.count("node"), classes.count("edge")) == (len(blocks), n_edges)
    marks = f"-begin {entry:x} -end {returns[0]:x}"
    assert marks in run(LEDGER, "code", "settle", "--only", "ledger.db").stdout
