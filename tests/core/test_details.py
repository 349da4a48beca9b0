"""Callers, callees, waiting and flames, on stacks small enough to count by hand."""

import re

import pytest

from hotlens.model.answers import Filter, Waiting
from hotlens.model.questions import Details, Flames
from tests.support import overview, run

STACKS = """\
main (a.py:2);work (a.py:5) 10
main (a.py:3);work (a.py:5);work (a.py:5);sin (/usr/lib/m.c:9) 20
main (a.py:3);__kmpc_barrier (/lib/omp.c:1);__kmp_wait_4 (/lib/omp.c:2);yield (/lib/c.c:3) 30
"""


@pytest.fixture
def opened(tmp_path):
    (tmp_path / "a.py").write_text("def main():\n  work()\n  work()\ndef work():\n  sin()\n")
    (tmp_path / "stacks.folded").write_text(STACKS)
    workspace, snapshot = overview(tmp_path)
    return workspace, snapshot.shown[0]


def test_callers_and_callees(opened):
    workspace, shown = opened
    details = workspace.answer(Details(shown.recording, Filter(), *shown.sources, (3, 5)))
    assert {(c.line, c.values) for c in details[5].callers} == {(2, (10,)), (3, (20,)), (5, (20,))}
    assert [(c.name, c.values, c.waiting) for c in details[3].callees] == [
        ("OpenMP", (30,), Waiting("OpenMP")),
        ("work", (20,), None),
    ]


def test_flames(opened):
    workspace, shown = opened
    graph = workspace.answer(Flames(shown.recording, Filter(), shown.summary.metrics[0]))
    assert [(f.depth, f.name, f.start, f.value, f.line) for f in graph.flames if f.depth < 2] == [
        (0, "main", 0, 60, 3),
        (1, "OpenMP", 0, 30, None),
        (1, "work", 30, 30, 5),
    ]


def test_the_report_is_one_offline_page(workspace):
    root = workspace("xbyak-kernels")
    run(root, "report", "-o", "out.html")
    page = (root / "out.html").read_text()
    assert 'data-source="src/kernels.cpp"' in page
    assert 'class="flame"' in page
    assert "pmulld xmm0,xmm2" in page
    assert "default-src 'none'" in page
    assert not re.search(r"""(src|href)=["'](?!#)""", page)
    assert str(root) not in page


def test_functions_are_found_where_the_format_does_not_say(opened, workspace):
    (costs,) = opened[1].summary.files.values()
    assert {(d.name, d.line, d.self, d.total) for d in costs.definitions} == {
        ("main", 1, (30,), (60,)),
        ("work", 4, (30,), (30,)),
    }
    root = workspace("callgrind-c")
    rows = (root / "src/table.c").read_text().splitlines()
    files = overview(root)[1].shown[0].summary.files
    definitions = files[str(root / "src/table.c")].definitions
    assert definitions
    assert all(f"{each.name}(" in rows[each.line - 1] for each in definitions)
