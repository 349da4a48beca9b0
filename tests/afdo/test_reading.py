"""Every encoding, against llvm-profdata and the compiler's debug information."""

import gzip
import json
import random
import subprocess

import pytest

from hotlens.formats.afdo import read_profile, text
from hotlens.formats.afdo.gcov import write_gcov
from hotlens.formats.afdo.llvm_writer import extbinary
from hotlens.formats.afdo.records import Records, record_text
from hotlens.model.problems import HotlensError
from tests.robustness.samples import corrupted, read
from tests.support import DATA, ask, program, public, status_of

PROFILES = DATA / "afdo-cpp" / "profiles"
SMALL = "f:30:1\n 1: 10 g:4\n 2.1: 5\n 3: a::b<c d>:15\n  1: 15\ng:4:4\n 0: 4\n"


def trees(path):
    records = Records(read_profile(path))
    return {name: records.tree(name) for name in records.ranges}


def profdata(*arguments):
    command = [program("llvm-profdata-19", "llvm-profdata"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def saved(tmp_path, data):
    path = tmp_path / "profile"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def assert_same(record, theirs):
    assert (record.total, record.head) == (theirs["total"], theirs.get("head", record.head))
    assert {place: (line.count, line.targets) for place, line in record.lines.items()} == {
        (its["line"], its.get("discriminator", 0)): (
            its["samples"],
            {call["function"]: call["samples"] for call in its.get("calls", ())},
        )
        for its in theirs.get("body", ())
    }
    inlined = {
        (site["line"], site.get("discriminator", 0), callee["name"]): callee
        for site in theirs.get("callsites", ())
        for callee in site["samples"]
    }
    assert record.inlined.keys() == inlined.keys()
    for site, callee in inlined.items():
        assert_same(record.inlined[site], callee)


@pytest.mark.parametrize("name", ["branches.txt", "branches.afdo", "branches-plain.prof"])
def test_records_are_llvm_profdatas(name):
    theirs = json.loads((PROFILES.parent / "expected" / "branches.records.json").read_text())
    ours = trees(PROFILES / name)
    assert ours.keys() == {its["name"] for its in theirs}
    for its in theirs:
        assert_same(ours[its["name"]], its)


def test_gcc_records_are_llvm_profdatas():
    theirs = json.loads((PROFILES.parent / "expected" / "perf-gcc.records.json").read_text())
    ours = trees(PROFILES / "perf-gcc.afdo")
    assert len(ours) == len(theirs)
    for its in theirs:
        assert_same(ours[its["name"]], its)


@pytest.mark.parametrize("name", ["perf", "contexts", "probes"])
def test_text_and_extbinary_agree(name):
    assert trees(PROFILES / f"{name}.txt") == trees(PROFILES / f"{name}.afdo")


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("liblog.afdo", (55, 852, 90306904)),
        ("lmkd.afdo", (28, 1163, 1152142112)),
        ("libutils.afdo", (244, 3965, 1811953352)),
        ("libsqlite.afdo", (975, 75449, 5085508213)),
        ("keystore2.afdo.xz", (509, 27291, 1852629)),
        ("llvm_autoprof.golden.textprof", (2, 47, 4009)),
    ],
)
def test_public_profiles_give_llvm_profdatas_totals(name, figures):
    profile = read_profile(public("afdo") / name)
    assert not profile.problems
    samples = profile.lines.samples
    assert ((profile.instances.parent < 0).sum(), len(samples), samples.sum()) == figures


def test_status_states_the_totals(tmp_path):
    entry = status_of(tmp_path, saved(tmp_path, SMALL))
    assert "2 top-level functions and 4 line records, whose counts add up to 34" in str(entry)


@pytest.mark.parametrize("name", ["branches", "branches-md5", "contexts", "probes"])
def test_llvm_reads_the_extbinary_that_is_written(name, tmp_path):
    original = PROFILES / f"{name}.afdo"
    profile = read_profile(original)
    copy = saved(tmp_path, extbinary(trees(original).items(), profile.traits, profile.symbols))
    for command in (
        ["merge", "--text"],
        ["show", "--hot-func-list", *["--show-prof-sym-list"] * bool(profile.symbols)],
    ):
        ours, theirs = (profdata(*command, "--sample", path) for path in (copy, original))
        assert sorted(ours.splitlines()) == sorted(theirs.splitlines())


def test_written_text_is_llvms():
    for name in ("branches", "contexts", "probes"):
        path = PROFILES / f"{name}.txt"
        assert b"".join(record_text(*its) for its in trees(path).items()) == path.read_bytes()


def test_gcov_is_written_in_both_versions(tmp_path):
    original = PROFILES / "perf-gcc.afdo"
    records = trees(original)
    assert trees(saved(tmp_path, write_gcov(records.items(), 2))) == records
    copy = saved(tmp_path, write_gcov(records.items(), read_profile(original).version))
    assert profdata("merge", "--sample", "--text", copy) == profdata(
        "merge", "--sample", "--text", original
    )


@pytest.mark.parametrize(
    "data",
    [
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        gzip.compress(SMALL.encode(), mtime=0),
        "# A comment.\n\n" + SMALL.replace("\n", "  \n \n # more\n"),
        SMALL.replace(": ", ":   ").rstrip(),
    ],
)
def test_text_as_people_save_it(data, tmp_path):
    records = trees(saved(tmp_path, data))
    assert b"".join(record_text(*its) for its in records.items()).decode() == SMALL


def test_records_may_span_pieces(monkeypatch):
    whole = trees(PROFILES / "probes.txt")
    monkeypatch.setattr(text, "_PIECE", 300)
    assert trees(PROFILES / "probes.txt") == whole


def test_a_function_given_twice_is_added_before_the_maximum_is_taken(tmp_path):
    (tmp_path / "a.c").write_text("int g() {\n  return 1;\n}\nint f() {\n  return g();\n}\n")
    record = "f:9:0\n 1.1: {0}\n 1.2: {1}\n 1: g:9\n  1.1: {0}\n  1.2: {1}\n"
    saved(tmp_path, record.format(5, 1) + record.format(1, 3) + "g:7:0\n 1: 7\n")
    assert {row["line"]: row["self"] for row in ask(tmp_path, "lines")["lines"]} == {5: 6, 2: 13}


@pytest.mark.parametrize("damage", ["g:4\n", " 4: g\n", "   1: 1\n", " 70000: g:1\n"])
def test_lines_after_a_damaged_heading_go_to_no_function(damage, tmp_path):
    (tmp_path / "a.c").write_text("int f() {\n  g();\n  h();\n}\n")
    indent = " " * (len(damage) - len(damage.lstrip()) + 1)
    path = saved(tmp_path, f"f:9:0\n 1: 2\n{damage}{indent}2: 7\n")
    state, message, values = read(tmp_path, path.name)
    assert (state, list(values.values())) == ("partial", [2])
    assert "line 3 is not a record" in message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes.fromhex("82e4d0b1f4c994a85367"), "compact"),
        (bytes.fromhex("84e4d0b1f4c994a85368"), "version 104"),
        (b"\x81rforpl\xff" + bytes(9), "instrumented"),
        (b"adcg*704" + bytes(30), "coverage"),
        (b"", "no function"),
    ],
)
def test_other_formats_are_named(data, cause, tmp_path):
    with pytest.raises(HotlensError, match=cause):
        read_profile(saved(tmp_path, data))


@pytest.mark.parametrize("path", sorted(PROFILES.iterdir()), ids=lambda path: path.name)
def test_damage_gives_records_or_a_message(path, tmp_path):
    data, generator = path.read_bytes(), random.Random(1)
    whole = read_profile(path).lines.samples.sum()
    for _ in range(15):
        cut = data[: generator.randrange(len(data))]
        for damaged in (cut, corrupted(data, generator)):
            try:
                profile = read_profile(saved(tmp_path, damaged))
            except HotlensError:
                continue
            assert damaged is not cut or profile.lines.samples.sum() <= whole
