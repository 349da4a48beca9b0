"""Profiles that were saved with other text, or through another program."""

import bz2
import lzma
import re

import pytest

from hotlens.formats._input import zstd
from hotlens.formats._javascript import Script
from tests.profiles.reading import causes, format_of, read, saved, stacks, totals
from tests.support import DATA

OUTPUT = "$ ./run --fast\nloading the model\n{'epochs': 3}\nall done\n"
FOLDED = "main;parse 3\nmain;solve;step 5\nmain 1\n"
TEXTS = [
    "callgrind-c/profiles/callgrind.out.lines",
    "pyspy/profiles/ledger.folded",
    "pyspy/profiles/ledger.speedscope.json",
    "cpuprofile-node/profiles/life.cpuprofile",
]


@pytest.mark.parametrize("name", TEXTS)
def test_a_profile_below_a_programs_output_gives_the_same_answer(tmp_path, name):
    clean = read(DATA / name)
    facts = read(saved(tmp_path, (OUTPUT + (DATA / name).read_text()).encode("utf-16")))
    assert (stacks(facts), totals(facts)) == (stacks(clean), totals(clean))


@pytest.mark.parametrize("name", [TEXTS[0], *TEXTS[2:]])
def test_a_page_that_quotes_a_profile_is_not_one(tmp_path, name):
    assert format_of(saved(tmp_path, f"Like so:\n```\n{(DATA / name).read_text()}\n```\n")) is None


@pytest.mark.parametrize("compress", [zstd.compress, lzma.compress, bz2.compress])
def test_every_compression_gives_the_same_answer(tmp_path, compress):
    path = DATA / TEXTS[1]
    assert stacks(read(saved(tmp_path, compress(path.read_bytes())))) == stacks(read(path))


def test_a_tab_may_stand_before_a_folded_count(tmp_path):
    facts = read(saved(tmp_path, re.sub(" ", "\t", FOLDED)))
    assert (stacks(facts), causes(facts)) == (
        {"parse main": 3, "step solve main": 5, "main": 1},
        "",
    )


def test_output_that_looks_like_a_folded_stack_is_named(tmp_path):
    facts = read(saved(tmp_path, "rows read: 5000\n" + FOLDED, "a.folded"))
    assert "5,000 samples on lines that may not be stacks, such as `rows read:`" in causes(facts)


def test_javascript_columns_count_utf16_units():
    text = 'const s = "😀😀😀😀"; const f = () => 1;\nlet x = {\n};\n'
    column = len(text[: text.index("()")].encode("utf-16-le")) // 2
    assert Script(text).function_at(1, column) == (
        text.index("()"),
        text.index("1;") + 1,
        range(1, 2),
    )
