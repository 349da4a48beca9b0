"""Two runs that their recorders describe differently."""

import pytest

from hotlens.model.alike import counterpart, distinct_commands
from hotlens.model.metrics import Metric
from tests.support import DATA, document_of


@pytest.mark.parametrize(
    ("one", "other", "is_alike"),
    [
        ("cpu-clock:pppH", "cpu-clock", True),
        ("cycles:Pu", "cycles:u", True),
        ("cpu_core/cycles/P", "cpu_core/cycles/", True),
        ("cycles:u", "cycles", False),
        ("sched:sched_wakeup", "sched", False),
    ],
)
def test_precision_makes_no_other_event(one, other, is_alike):
    found = counterpart(Metric(one, "count"), [Metric(other, "samples"), Metric(other, "count")])
    assert found == (Metric(other, "count") if is_alike else None)


def test_a_program_is_one_by_any_of_its_paths():
    assert len(distinct_commands(["./b/app 1", "b/app 1", "/home/me/b/app 1", ""])) == 1
    assert len(distinct_commands(["app 1", "app 2", "old/app 1", "/bin/zapp 1"])) == 4


def test_runs_of_another_precision_are_compared(workspace, monkeypatch):
    monkeypatch.chdir(root := workspace("perf-cpp"))
    data = (DATA / "perf-cpp/perf.data").read_bytes()
    (root / "perf.data").write_bytes(data.replace(b"cpu-clock:u\0\0\0", b"cpu-clock:upp\0"))
    totals = document_of(["diff", "--json", "perf.data", "after/perf.data"])["totals"]
    assert [total["before"] for total in totals if total["unit"] == "samples"] == [5718]
