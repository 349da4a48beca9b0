"""`hotlens export`, read back by pprof and by speedscope's grammar."""

import re
from collections import Counter

import pytest

from tests.profiles.perf_oracle import output
from tests.profiles.reading import lines
from tests.support import DATA, assert_lines_match, program, run, table

ROOT = DATA / "perf-cpp"
#: The expression by which speedscope reads a line of folded stacks.
FOLDED = re.compile(r"(.*) (\d+)")


def expected(recording, metric="*"):
    rows = table(ROOT / "expected.tsv")
    return {
        (row["file"], int(row["line"])): int(row["total"])
        for row in rows
        if (row["recording"], row["metric"]) == (recording, metric)
    }


def test_folded_stacks_hold_every_line_and_sample():
    text = run(ROOT, "export", "--format", "folded", "-o", "-", "--only", "perf.data").stdout
    totals, whole = Counter(), 0
    for line in text.splitlines():
        stack, count = FOLDED.fullmatch(line).groups()
        places = re.findall(rf"\({re.escape(str(ROOT))}/([^;]*):(\d+)\)(?:;|$)", stack)
        totals.update(dict.fromkeys({(file, int(n)) for file, n in places}, int(count)))
        whole += int(count)
    assert (totals, whole) == (expected("perf.data"), 5718)


def test_go_reads_the_pprof(tmp_path):
    # `go tool pprof` would compile it first, for minutes; `go build cmd/pprof` does that once.
    pprof, target = program("pprof"), tmp_path / "two.pb.gz"
    run(ROOT, "export", "variants/two-events.data", "-o", target)
    flags = ["-top", "-lines", "-nodefraction=0", "-sample_index=page-faults:u_samples"]
    text, totals = output(pprof, *flags, str(target)), Counter()
    for cum, file, line in re.findall(
        rf"% +(\d+)\S* +\S+% .* {re.escape(str(ROOT))}/(\S+):(\d+)", text
    ):
        totals[file, int(line)] = max(totals[file, int(line)], int(cum))
    assert +totals == expected("variants/two-events.data", "page-faults:u")


@pytest.mark.parametrize("format", ["pprof", "folded"])
def test_hotlens_reads_its_own_export_with_the_gaps_in_its_chains(tmp_path, format):
    run(ROOT, "export", "--format", format, "-o", tmp_path / "out", "--only", "perf.data")
    rows = lines(ROOT, tmp_path / "out")
    assert_lines_match(rows, ROOT / "expected.tsv", "perf.data")


def test_jit_frames_are_resolved():
    root = DATA / "xbyak-kernels"
    text = run(root, "export", "perf.data", "-o", "-", "--format", "folded").stdout
    rows = [r for r in table(root / "expected.tsv") if r["recording"] == "perf.data"]
    hottest = max(rows, key=lambda row: int(row["self"]))
    place = f"/{hottest['file']}:{hottest['line']})"
    count = sum(int(line.rpartition(" ")[2]) for line in text.splitlines() if place in line)
    assert count >= int(hottest["self"])


def test_refusals(workspace):
    root = workspace("pyspy")
    own = "profiles/ledger.folded"
    assert "recording itself" in run(root, "export", own, "-o", own, status=1).stderr
    assert "name one recording" in run(root, "export", "profiles", "-o", "out", status=1).stderr
