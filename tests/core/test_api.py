"""The Python API asks the workspace as the commands do, and takes their long options."""

import subprocess
import sys
from inspect import signature
from pkgutil import resolve_name

import pytest

import hotlens
from hotlens.cli.asking import PARAMETERS, asking_command
from hotlens.commands.request import SharedOptions
from hotlens.model import questions
from hotlens.render.common import graphviz
from hotlens.workspace.core import ANSWERERS
from tests.support import DATA, document_of


@pytest.mark.parametrize("name", PARAMETERS)
def test_every_long_option_is_a_keyword(name):
    spellings = (parameter.opts[0] for parameter in asking_command(name).params)
    options = {spelling.lstrip("-").replace("-", "_") for spelling in spellings}
    own = set(signature(resolve_name(f"hotlens.commands.{name}:{name}")).parameters) - {"request"}
    assert options == own | {"json"} | {f.rstrip("_") for f in SharedOptions.__struct_fields__}


def test_every_question_has_its_answerer():
    kinds = [kind for kind in vars(questions).values() if isinstance(kind, type)]
    asked = {k for k in kinds if issubclass(k, questions.Question) and not k.__subclasses__()}
    assert asked == set(ANSWERERS)
    for kind, name in ANSWERERS.items():
        parameter = signature(resolve_name(f"hotlens.{name}")).parameters["question"]
        assert issubclass(kind, parameter.annotation)


def test_it_needs_no_click_and_a_cached_answer_no_numpy():
    script = "import hotlens, sys; hotlens.open().lines(); print(*sys.modules)"
    for _ in range(2):
        loaded = subprocess.check_output([sys.executable, "-c", script], cwd=DATA / "perf-cpp")
        assert b"click" not in loaded.split()
    assert not {b"numpy", b"elftools"} & set(loaded.split())


@pytest.mark.parametrize(
    "options", [{"top": 0}, {"nope": 1}, {"from_": 8, "to": 2}, {"thread": "x"}, {"metric": "x"}]
)
def test_wrong_options_raise(options):
    with pytest.raises(hotlens.HotlensError):
        hotlens.open(DATA / "pyspy").lines(**options)


def test_gates_raise_and_warnings_are_logged(caplog):
    workspace = hotlens.open(DATA / "perf-cpp")
    with pytest.raises(hotlens.HotlensError, match="grew by"):
        workspace.diff("after/perf.data", DATA / "perf-cpp/perf.data", fail_above="10")
    assert workspace.lines(thread=77)["lines"] == []
    assert "it has no thread 77" in caplog.text


def test_without_the_graphs_extra_only_the_drawing_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(graphviz, "find_spec", lambda _: None)
    charts = hotlens.open(DATA / "omp-tasks").tasks(svg=tmp_path)["charts"]
    assert [path.rpartition("/")[2] for path in charts] == ["gantt.svg", "histograms.svg"]
    document_of(["report", "--json", "--root", DATA / "omp-tasks", "-o", tmp_path / "r.html"])
    assert "The task graph is left out" in (tmp_path / "r.html").read_text()
    with pytest.raises(hotlens.HotlensError, match="`graphs` extra"):
        hotlens.open(DATA / "perf-cpp").code("edit_distance", svg=tmp_path / "f.svg")
