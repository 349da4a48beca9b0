"""A hostile file system or a damaged cache costs time, never an answer."""

import json
import os
import resource
import subprocess

import pytest

import hotlens
from hotlens.index import cache
from tests.support import DATA, HOTLENS, ask, assert_lines_match, program, run

RECORDING = "profiles/ledger.folded"


@pytest.fixture
def root(workspace):
    return workspace("pyspy")


def check(root):
    rows = ask(root, "lines", "--only", RECORDING)["lines"]
    assert_lines_match(rows, DATA / "pyspy/expected.tsv", RECORDING)


def test_fifos_loops_and_dangling_links(root):
    os.mkfifo(root / "perf.data")
    (root / "loop").symlink_to("loop")
    (root / "src/up").symlink_to("..")
    (root / "all").symlink_to("/")
    (root / "gone.data").symlink_to("nowhere")
    (root / os.fsdecode(b"caf\xe9.folded")).write_text("main (main.py:1) 3\n")
    check(root)
    assert len(ask(root, "status")["recordings"]) == 4


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[::-1]])
def test_a_corrupt_cache_and_store_are_rebuilt(root, private_folders, damage):
    check(root)
    for path in [*private_folders.rglob("*.sqlite"), *private_folders.rglob("*.hotlens")]:
        path.write_bytes(damage(path.read_bytes()))
    check(root)
    check(root)


def test_folders_that_cannot_be_written(root, private_folders):
    for name in ("cache", "state"):
        (private_folders / name).write_text("A file is in the way.")
    check(root)
    causes = " ".join(problem["cause"] for problem in ask(root, "status")["problems"])
    assert "the cache" in causes
    assert "the store" in causes


def test_unreadable_folders_and_files_are_named(root):
    (root / "locked").mkdir(mode=0)
    (root / "perf.data").write_text("PERFILE2")
    (root / "perf.data").chmod(0)
    # Root reads everything, unless it gives up these two capabilities.
    drop = "--bounding-set=-dac_override,-dac_read_search"
    command = [*([program("setpriv"), drop] if os.geteuid() == 0 else []), *HOTLENS]
    done = subprocess.run([*command, "status", "--json"], cwd=root, capture_output=True, check=True)
    status = json.loads(done.stdout)
    assert "locked was not searched: Permission denied" in status["problems"][0]["cause"]
    by_path = {recording["path"]: recording for recording in status["recordings"]}
    assert "perf.data: Permission denied" in by_path["perf.data"]["message"]
    assert "ok" in {recording["state"] for recording in by_path.values()}


def test_a_later_releases_entry_is_left_alone(root, private_folders):
    check(root)
    (entry,) = (private_folders / "state").rglob("*.hotlens")
    later = entry.read_bytes()[:8] + (99).to_bytes(4, "little") + b"of another layout"
    entry.write_bytes(later)
    assert "a newer Hotlens stored" in run(root, "lines", "--only", RECORDING).stderr
    check(root)
    assert entry.read_bytes() == later


def test_an_unforeseen_failure_is_a_message(root, monkeypatch):
    monkeypatch.delenv("HOTLENS_DEBUG", raising=False)
    monkeypatch.setattr("hotlens.commands.lines.lines_document", lambda *_: 1 / 0)
    with pytest.raises(hotlens.HotlensError, match=r"has a bug \(ZeroDivisionError"):
        hotlens.open(root).lines()


def test_a_full_disk(root, private_folders):
    def allow_no_file_to_grow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [*HOTLENS, "lines", "--only", RECORDING]
    done = subprocess.run(
        command, cwd=root, capture_output=True, text=True, preexec_fn=allow_no_file_to_grow
    )
    assert (done.returncode, "books.py" in done.stdout) == (0, True)
    assert "the store cannot be written" in done.stderr
    assert not [
        p for p in (private_folders / "state").rglob("*") if p.is_file() and p.suffix != ".seen"
    ]
    check(root)


def test_several_commands_at_once_agree(root):
    command = [*HOTLENS, "lines", "--json", "--only", RECORDING]
    processes = [subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) for _ in range(4)]
    assert len({process.communicate()[0] for process in processes}) == 1
    check(root)


def test_the_cache_is_bounded_and_can_be_cleared(root, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 25_000)
    answers = cache.Cache()
    for key in range(5):
        answers.get(key, bytes, lambda: bytes(10_000))
    assert [len(answers.get(key, bytes, bytes)) for key in (4, 3, 2)] == [10_000, 10_000, 0]
    check(root)
    assert "0 B of" in run(root, "cache", "--clear", "--clear-store").stdout
    assert ask(root, "cache")["store"]["recordings"] == 0
