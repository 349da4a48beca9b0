"""Packs, merges, exports and drafts: no run is doubled, displaced, leaked or judged in part."""

import gzip
import json
import os
import shutil
import struct
from pathlib import Path

import pytest
from click.testing import CliRunner

import hotlens
from hotlens.cli import _hotlens
from hotlens.commands.output import output_file
from hotlens.formats._input import zstd
from hotlens.formats.pack import read_header
from hotlens.formats.pack.codec import read_facts, write_pack
from hotlens.index.cache import Cache
from hotlens.index.exports import Exports, _folder


def cli(command, status=0):
    result = CliRunner().invoke(_hotlens, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def total(path):
    return sum(row["self"] for row in hotlens.open(".", only=path).lines()["lines"])


def shown():
    rows = hotlens.open(".").status()["recordings"]
    return [row["path"] for row in rows if row["state"] != "unread"]


def merged(*paths):
    cli(f"merge {' '.join(paths)} -o sum.hotlens")
    return total("sum.hotlens")


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Three runs of 11, 22 and 44 samples, oldest first. Thread 1 has a tenth of thread 2."""
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text("def main():\n    one()\n    two()\n")
    Path("runs").mkdir()
    for name, n in (("a", 1), ("b", 2), ("c", 4)):
        path = Path(f"runs/{name}.folded")
        path.write_text(f"thread (1);main (app.py:2) {n}\nthread (2);main (app.py:3) {10 * n}\n")
        os.utime(path, (1.7e9 + 100.1 * n,) * 2)
    return Path("runs")


@pytest.mark.parametrize(
    "command",
    [
        "pack runs/a.folded -o runs/x.hotlens",
        "pack runs/a.folded --thread 1 -o runs/x.hotlens",
        "merge runs/a.folded runs/b.folded -o runs/x.hotlens",
        "merge runs --thread 2 -o runs/x.hotlens",
        "export runs/c.folded -o runs/0.folded",
        "export runs/a.folded --thread 1 -o runs/0.pb.gz",
    ],
)
def test_what_is_made_of_runs_neither_doubles_nor_displaces_them(runs, command):
    cli(command)
    output = command.split()[-1]
    shutil.copy(output, runs / "copy")
    assert shown() == ["runs/c.folded"]
    assert merged("runs") == merged("runs", output) == 77
    assert cli("diff runs runs/a.folded --json").stdout.count('"before": 25.66') == 1
    assert total(output)


def test_copies_are_added_once(runs):
    shutil.copy(runs / "a.folded", runs / "again.folded")
    (runs / "b.folded.gz").write_bytes(gzip.compress((runs / "b.folded").read_bytes()))
    assert cli("merge runs -o sum.hotlens").stderr.count("is left out") == 2
    assert total("sum.hotlens") == 77


def test_a_merge_stands_in_for_its_runs_that_are_gone(runs):
    cli("merge runs/a.folded runs/b.folded -o runs/ab.hotlens")
    cli("pack runs/ab.hotlens -o runs/packed.hotlens")
    (runs / "a.folded").unlink()
    assert merged("runs") == 77


def test_merges_that_share_a_run_are_refused(runs):
    cli("merge runs/a.folded runs/b.folded -o ab.hotlens")
    cli("merge runs/b.folded runs/c.folded -o bc.hotlens")
    assert "ab.hotlens and bc.hotlens" in cli("merge ab.hotlens bc.hotlens", 1).stderr
    assert merged("ab.hotlens", "bc.hotlens", "runs/c.folded") == 77


def test_packs_of_different_threads_add_up(runs):
    for thread in (1, 2):
        cli(f"pack runs/a.folded --thread {thread} -o {thread}.hotlens")
    assert merged("1.hotlens", "2.hotlens") == 11


def test_a_filter_that_did_nothing_makes_no_separate_parts(runs):
    cli("pack runs/a.folded --to 1 -o early.hotlens")
    cli("pack runs/a.folded --from 1 -o late.hotlens")
    assert merged("early.hotlens", "late.hotlens") == 11


def test_a_pack_that_names_no_run_is_known_by_its_date(runs):
    cli("pack runs/c.folded -o runs/0.hotlens")
    with open("runs/0.hotlens", "rb") as file:
        facts = read_facts(file, header := read_header(file))
    header.origin = None
    with open("runs/0.hotlens", "wb") as file:
        write_pack(file, header, facts)
    assert shown() == ["runs/c.folded"]
    assert merged("runs") == 77


def test_an_export_is_shown_once_its_run_has_nothing_better(runs):
    Path("printed.folded").write_text(cli("export runs/b.folded --format folded -o -").stdout)
    for name, expected in (("", "runs/c.folded"), ("c", "runs/b.folded"), ("b", "printed.folded")):
        (runs / f"{name}.folded").unlink(missing_ok=True)
        assert shown() == [expected]


def test_an_export_that_equals_its_recording_does_not_replace_it(runs):
    (runs / "d.folded").write_text("main (app.py:2) 5\n")
    os.utime(runs / "d.folded", (1.75e9,) * 2)
    cli("export runs/d.folded -o 0.folded")
    assert shown() == ["runs/d.folded"]


def test_a_note_of_version_1_is_read(runs):
    cli("export runs/a.folded -o a.folded")
    (note,) = _folder().iterdir()
    shutil.copy(Path(__file__).parent / "samples/export-1.json", note)
    origin = Exports(Cache()).origin("a.folded")
    assert (origin.date, origin.parts[0].filter.thread, origin.is_cut) == (1700000000.5, 7, True)


@pytest.mark.parametrize("format", ["csv", "paje", "chrome"])
def test_an_exported_trace_does_not_replace_it(tmp_path, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    events = [{"ph": "X", "pid": 1, "tid": 1, "ts": n, "dur": 1, "name": "f"} for n in (1, 5)]
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    os.utime("trace.json", (1.7e9,) * 2)
    cli(f"export --format {format} -o out")
    assert shown() == ["trace.json"]
    os.unlink("trace.json")
    assert shown()[0].startswith("out")


def test_a_draft_is_no_recording_and_an_old_one_is_removed(runs):
    with output_file("new.folded") as file:
        file.write(b"main (app.py:2) 9\n")
        file.flush()
        assert len(hotlens.open(".").status()["recordings"]) == 3
        left = shutil.copy(file.name, runs)
    os.utime(left, (0, 0))
    cli("merge runs -o runs/all.hotlens")
    assert not os.path.exists(left)


def unpacked(path):
    data = Path(path).read_bytes()
    start = 16 + int.from_bytes(data[12:16], "little")
    return data[:start] + zstd.decompress(data[start:])


def speedscope(frame, profile):
    rows = {"type": "sampled", "name": profile, "unit": "none", "samples": [[0]], "weights": [1]}
    shared = {"frames": [{"name": frame}]}
    schema = "https://www.speedscope.app/file-format-schema.json"
    rows |= {"startValue": 0, "endValue": 1}
    return json.dumps({"$schema": schema, "shared": shared, "profiles": [rows]})


@pytest.mark.parametrize(
    "text",
    [
        "# callgrind format\nversion: 1\ncmd: ./app hunter2\nevents: Ir\nfl=app.py\nfn=main\n2 9\n",
        speedscope('process 7:"python app.py hunter2"', "main"),
        speedscope("main", "CPU profile for 'app.py hunter2' at noon"),
        speedscope("main", "node app.js --password=hunter2"),
    ],
)
@pytest.mark.parametrize("command", ["pack", "merge"])
def test_arguments_are_kept_only_when_asked(runs, command, text):
    Path("run").write_text(text)
    cli(f"{command} run -o shared.hotlens")
    assert b"hunter2" not in unpacked("shared.hotlens")
    if command == "pack" or "cmd:" in text:  # A merge has no threads.
        cli(f"{command} run --with-command -o own.hotlens")
        assert b"hunter2" in unpacked("own.hotlens")


@pytest.mark.parametrize("command", ["pack runs/a.folded", "merge runs", "export runs/a.folded"])
def test_an_output_is_no_more_readable_than_its_recordings(runs, command):
    (runs / "a.folded").chmod(0o600)
    Path("old").touch()
    Path("old").chmod(0o666)
    for name in ("new", "old"):
        cli(f"{command} -o {name}")
        assert os.stat(name).st_mode & 0o777 == 0o600


def test_no_gate_passes_on_a_cut_recording(workspace, monkeypatch):
    monkeypatch.chdir(workspace("perf-cpp"))
    data = bytearray(Path("perf.data").read_bytes())
    start, size = struct.unpack_from("<QQ", data, 40)
    struct.pack_into("<Q", data, 48, 0)
    Path("cut.data").write_bytes(data[: start + size // 3])
    cli("pack cut.data -o cut.hotlens")
    cli("merge cut.data -o sum.hotlens")
    cli("export cut.data -o cut.folded")
    for name in ("cut.data", "cut.hotlens", "sum.hotlens", "cut.folded"):
        assert "incomplete" in cli(f"diff {name} {name} --fail-above 10", 1).stderr
    cli("diff perf.data cut.data")
    with pytest.raises(hotlens.HotlensError, match=r"cut\.data.*incomplete"):
        hotlens.open(".").diff("perf.data", "cut.data", fail_above=10)
    assert "incomplete" in cli("functions --only cut.data --coverage 10", 1).stderr


def test_a_gate_needs_totals_but_no_binary(workspace, monkeypatch):
    monkeypatch.chdir(workspace("perf-cpp"))
    shutil.rmtree("build")
    cli("diff perf.data perf.data --fail-above 10")
    assert "nothing to judge" in cli("diff perf.data perf.data --fail-above 9 --thread 1", 1).stderr
