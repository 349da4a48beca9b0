"""Files as people save them, and files that are cut or corrupt."""

import gzip
import random
from contextlib import suppress

import pytest

from hotlens.model.problems import HotlensError
from tests.profiles.reading import format_of, read, saved, stacks, totals
from tests.support import DATA

TEXTS = [
    "perf-cpp/variants/perf-script-mmap.txt",
    "callgrind-c/profiles/callgrind.out.lines",
    "pyspy/profiles/ledger.folded",
    "pyspy/profiles/ledger.speedscope.json",
    "cpuprofile-node/profiles/life.cpuprofile",
]
BINARY = [f"perf-cpp/variants/{name}.data" for name in ("two-events", "zstd", "pipe", "dwarf")]
BINARY.append("pprof-go/profiles/cpu.pprof")


@pytest.mark.parametrize("name", TEXTS)
def test_saved_forms_give_the_same_answer(tmp_path, name):
    text, clean = (DATA / name).read_text(), read(DATA / name)
    forms = [text.replace("\n", "\r\n").encode("utf-16"), gzip.compress(text.encode("utf-8-sig"))]
    forms += [text.rstrip(), text.replace("\n", " \n\n").expandtabs()]
    if not text.startswith("{"):
        forms.append("Profile of Monday's build\n" + text)
    for form in forms:
        facts = read(saved(tmp_path, form))
        assert (stacks(facts), totals(facts)) == (stacks(clean), totals(clean))


@pytest.mark.parametrize("name", TEXTS + BINARY)
def test_a_cut_file_gives_less_or_an_error(tmp_path, name):
    data, whole = (DATA / name).read_bytes(), totals(read(DATA / name))
    for size in [9, 17, 105, *random.Random(0).sample(range(len(data)), 6)]:
        with suppress(HotlensError):
            facts = read(saved(tmp_path, data[:size]), format=format_of(DATA / name))
            assert all(value <= whole[metric] for metric, value in totals(facts).items())


@pytest.mark.parametrize("name", TEXTS + BINARY)
def test_a_corrupt_file_gives_an_answer_or_an_error(tmp_path, name):
    data, chance = (DATA / name).read_bytes(), random.Random(0)
    data = gzip.decompress(data) if name.endswith("pprof") else data
    for _ in range(12):
        corrupt = bytearray(data)
        for at in chance.sample(range(chance.choice([600, len(data)])), 4):
            corrupt[at] = chance.choice([0, 9, 255, chance.randrange(256)])
        with suppress(HotlensError):
            facts = read(saved(tmp_path, bytes(corrupt)), format=format_of(DATA / name))
            assert facts.stacks.items.max(initial=-1) < len(facts.frames)
            assert all(rows.stack.max() < len(facts.stacks) for rows in facts.samples)
