"""AFDO, call, GPU and task recordings, as editors and spreadsheets save them."""

import csv
import gzip
import io
import json
import re

import pytest

from hotlens.binary.compression import zstd
from hotlens.formats._table import count_in, decimal_mark, number_in
from hotlens.formats.afdo import read_profile
from hotlens.formats.libkomp.rows import Table
from hotlens.model.problems import HotlensError
from tests.robustness.samples import read

TEXTS = [
    ("afdo-cpp", "profiles/branches.txt"),
    ("chopstix-ledger", "settle-clusters.json"),
    ("cuda-kernels", "build/kernels.sass"),
    ("cuda-kernels", "nvbit/opcode_hist.txt"),
    ("cuda-kernels", "traces/kernel-1.trace"),
    ("py-wordindex", "result.json"),
]
TABLES = [
    ("chopstix-ledger", "settle.csv"),
    ("cuda-kernels", "profiles/kernels.sass.csv"),
    ("omp-cholesky", "csv/tasks.csv"),
]
PAJE = """\
%EventDef PajeSetState 1
% Time date
% Container string
% Type string
% Value string
%EndEventDef
1 0.5 t s ;a.c;f;1;1;;
1 2.25 t s Idle
"""


def windows(text):
    return zstd.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))


def spaced(text):
    return gzip.compress(("\n" + text.replace("\n", "\n\n")).encode("utf-16"))


def spreadsheet(text, separator, group, mark, decimals):
    """Put the table in column B, under a program's output, with numbers formatted for a locale."""

    def formatted(cell):
        if cell.isdecimal():
            cell = f"{int(cell):,}{decimals}"
        is_number = re.fullmatch(r"[\d,.]+", cell)
        return cell.translate({ord(","): group, ord("."): mark}) if is_number else cell

    rows, saved = csv.reader(text.splitlines(), skipinitialspace=True), io.StringIO()
    csv.writer(saved, delimiter=separator).writerows(["", *map(formatted, row)] for row in rows)
    return ("step 1 done\n" * 100 + saved.getvalue()).encode()


def assert_same(root, recording, forms):
    state, _, values = read(root, recording)
    text = (root / recording).read_text()
    assert state == "ok"
    for number, form in enumerate(forms):
        (root / recording).write_bytes(form(text))
        assert read(root, recording)[::2] == (state, values), number


@pytest.mark.parametrize(("name", "recording"), TEXTS)
def test_a_text_in_another_encoding(workspace, name, recording):
    root = workspace(name)
    (root / "traces/kernelslist").unlink(missing_ok=True)
    assert_same(root, recording, [windows, spaced])


@pytest.mark.parametrize(("name", "recording"), TABLES)
def test_a_table_in_another_locale(workspace, name, recording):
    locales = [(",", ",", ".", ""), (";", ".", ",", ""), ("\t", "\u202f", ",", ".000")]
    forms = [lambda text, its=its: spreadsheet(text, *its) for its in locales]
    assert_same(workspace(name), recording, [spaced, *forms])


def test_json_with_spaces_before_its_colons(workspace):
    def form(text):
        return json.dumps(json.loads(text), indent=2, separators=(",", " : ")).encode()

    assert_same(workspace("chopstix-ledger"), "settle-clusters.json", [form])


def test_a_trace_whose_integers_became_floats(tmp_path):
    (tmp_path / "a.c").write_text("int f;\n")
    event = {"ph": "X", "pid": 1.0, "tid": 2.0, "ts": 0.0, "dur": 3.0}
    (tmp_path / "t").write_text(json.dumps([event | {"args": {"file": "a.c", "line": 1.0}}]))
    assert read(tmp_path, "t")[2]["time", "ns", "a.c", 1, "self"] == 3000


def test_a_counter_with_thousands_is_no_fraction(tmp_path):
    header = "Resource,Start,End,Name,Misses\n"
    (tmp_path / "tasks.csv").write_text(header + '0,"1,000","2,001,001",;a.c;f;1;1;;,"24,646"\n')
    assert Table(tmp_path / "tasks.csv", ["start"], []).columns["misses"].tolist() == [24646]


def test_a_number_that_reads_two_ways_is_refused():
    assert decimal_mark(["1.234;7"], ";") == ""
    assert decimal_mark(["1.234;0,5"], ";") == ","
    assert (count_in("1.234", ""), count_in("310.000", "."), count_in("1.5", ".")) == (
        1234,
        310,
        None,
    )
    for read_cell, cell in ((number_in, "1.234"), (count_in, "310.000")):
        with pytest.raises(HotlensError, match="thousands separator"):
            read_cell(cell, "")


def test_a_tab_in_an_afdo_profile_stands_for_eight_spaces(tmp_path):
    calls = "".join(f"{' ' * depth}1: g:5\n" for depth in range(1, 8))
    (tmp_path / "p").write_text(f"f:5:0\n{calls}\t2: 5\n")
    assert read_profile(tmp_path / "p").lines.instance.tolist() == [7]


def test_a_paje_trace_with_a_title_and_decimal_commas(tmp_path):
    (tmp_path / "a.c").write_text("int f;\n")
    (tmp_path / "t").write_text(PAJE)
    assert 1_750_000_000 in read(tmp_path, "t")[2].values()
    commas = PAJE.replace("0.5", "0,5").replace("2.25", "2,25")
    assert_same(tmp_path, "t", [windows, spaced, lambda _: f"Run 3\n{commas}".encode()])
