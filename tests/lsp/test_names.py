"""Whatever kind of recording a name comes from, it stays text wherever it is shown."""

import csv
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from msgspec import Struct, structs

from hotlens.cli import _hotlens
from hotlens.formats.pack import read_header
from hotlens.formats.pack.codec import read_facts, write_pack
from hotlens.render.common.graphviz import svg_of
from tests.lsp.client import EXTENDED, eventually, path_of
from tests.support import DATA, document_of

HOSTILE = "=1\x1b[2J\u202e<b>[e](command:e)`$(e)|\"'\\\n,@1;+1,-1/../"
NAMED = {"function", "name", "names", "module", "symbol", "sentence", "label", "labels", "threads"}
NAMED |= {"texts", "ptx", "command", "caveats", "unresolved", "opcodes"}
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\u202e]")


def renamed(value, is_named=False):
    if isinstance(value, str):
        return HOSTILE + value if is_named and value else value
    if isinstance(value, list | tuple):
        return type(value)(renamed(each, is_named) for each in value)
    if isinstance(value, dict):
        return {key: renamed(each, is_named) for key, each in value.items()}
    if isinstance(value, Struct) and type(value).__name__ != "Metric":
        fields = structs.asdict(value).items()
        return structs.replace(value, **{k: renamed(each, k in NAMED) for k, each in fields})
    return value


def hostile_copy(root, name, recording):
    """Make a workspace with the sources, and the recording under hostile names."""
    shutil.copytree(DATA / name / "src", root / "src")
    pack = root / "run.hotlens"
    document_of(["pack", "--json", "--root", str(DATA / name), recording, "-o", str(pack)])
    with pack.open("rb") as file:
        facts = renamed(read_facts(file, header := read_header(file)))
    if facts.spans:
        facts.spans.counters[HOSTILE] = facts.spans.end - facts.spans.start
    with pack.open("wb") as file:
        write_pack(file, header, facts)
    os.utime(pack, (1e9, 1e9))


def printed(*arguments):
    result = CliRunner().invoke(_hotlens, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def assert_inert_markup(text):
    assert "<b>[" not in text and not CONTROLS.search(text)


@pytest.mark.parametrize(
    ("name", "recording", "has_code", "has_tasks"),
    [
        ("xbyak-kernels", "perf.data", True, False),
        ("cuda-kernels", "profiles/kernels.ncu-rep", True, False),
        ("afdo-cpp", "profiles/branches.txt", False, False),
        ("chopstix-ledger", "settle.csv", False, False),
        ("omp-cholesky", "events", False, True),
    ],
)
def test_names_stay_text(
    serve, tmp_path, monkeypatch, private_folders, name, recording, has_code, has_tasks
):
    hostile_copy(tmp_path, name, recording)
    client = serve(tmp_path, capabilities=EXTENDED)
    monkeypatch.chdir(tmp_path)
    hottest = document_of(["lines", "--json", "-n1"])["lines"][0]
    file, line = hottest["file"], hottest["line"]

    commands = ["status", "lines", "functions", "kernels", f"annotate {file}", "report"]
    commands += [f"code {file}:{line} --dot a.dot --svg a.svg"] * has_code
    commands += ["tasks --svg .", "export -o a.dot", "export --format csv -o out"] * has_tasks
    text = "".join(printed(*command.split()) for command in commands)
    assert "=1\ufffd" in text and not CONTROLS.search(text)
    assert_inert_markup((tmp_path / "report.html").read_text())
    graphs = [svg_of(path.read_text()) for path in tmp_path.glob("*.dot")]
    for svg in graphs + [path.read_text() for path in tmp_path.glob("*.svg")]:
        assert_inert_markup(svg)
        assert "=1" in "".join(ElementTree.fromstring(svg).itertext())
    for path in tmp_path.glob("out/*.csv"):
        for separator in ",;":
            rows = list(csv.reader(path.read_text().splitlines(), delimiter=separator))
            assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]

    for number in eventually(lambda: client.hints(file)):
        prose = re.sub(r"(?s)```.*?```|\\.|`[^`]*`", "", client.hover(file, number))
        assert not re.search(r"<b>|\[e\]|\$\(", prose) and not CONTROLS.search(prose)
    titles = [lens["title"] for lenses in client.lenses(file).values() for lens in lenses]
    assert not re.search(r"\$\(|\n", "".join(titles))
    for panel in ["flame"] * (name != "afdo-cpp") + ["tasks"] * has_tasks:
        assert_inert_markup(client.command("showPanel", panel)["html"])
    if has_code:
        listing = path_of(client.command("showCode", client.uri(file), line - 1)["uri"])
        assert listing.resolve().is_relative_to(private_folders / "cache")
        assert not CONTROLS.search(listing.read_text()) and "\n,@1" not in listing.read_text()
