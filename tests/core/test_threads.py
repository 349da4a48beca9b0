"""Threads across runs, and changes within noise."""

import pytest

from hotlens.model.answers import Summary
from hotlens.model.recordings import Run
from hotlens.model.threads import matching_thread
from tests.support import run

OWN = {10: "app", 11: "io", 12: "app", 13: "app"}


def summary(names):
    return Summary(run=Run(threads=names), threads=sorted(names))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({20: "app", 21: "app", 22: "app", 23: "io"}, [20, 23, 21, 22]),
        ({11: "app", 12: "io", 13: "app", 14: "app"}, [11, 12, 13, 14]),
        ({20: "app2", 21: "io", 22: "app2", 23: "app2"}, [20, 21, 22, 23]),
        ({20: "app", 21: "io", 22: "app"}, [None, 21, None, None]),
        ({}, [None] * 4),
    ],
)
def test_threads_match_by_name_and_order_or_not_at_all(other, expected):
    assert [matching_thread(id, summary(OWN), summary(other)) for id in OWN] == expected


def test_diff_marks_noise(tmp_path):
    (tmp_path / "a.py").write_text("first()\nsecond()\n")
    for name, counts in (("old", (400, 400)), ("new", (100, 420))):
        rows = (f"f (a.py:{line}) {count}\n" for line, count in enumerate(counts, 1))
        (tmp_path / f"{name}.folded").write_text("".join(rows))
    rows = run(tmp_path, "diff", "old.folded", "new.folded").stdout.splitlines()
    # Three standard errors are 67 and 86 samples.
    assert [(row.split()[0], "within noise" in row) for row in rows if "a.py" in row] == [
        ("-300", False),
        ("+20", True),
    ]


def test_diff_refuses_a_thread_that_it_cannot_match(workspace):
    root = workspace("perf-cpp")
    (root / "run.folded").write_text("f (src/index.cpp:30) 1\n")
    done = run(root, "diff", "run.folded", "perf.data", "--thread", 13458, status=1)
    assert "thread 13458 (wordstats) of perf.data matches no thread of run.folded" in done.stderr
