import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hotlens.binary.elf import is_program, read_identity
from hotlens.index import debuginfod
from hotlens.index.binaries import BinaryFinder, is_system
from hotlens.index.folders import cache_folder
from hotlens.model.frames import Module
from tests.binary.building import assert_agrees, build, call, opened, tool
from tests.support import DATA, document_of

ROOT = DATA / "perf-cpp"
BINARY = ROOT / "build/wordstats"
#: From `readelf -n`.
BUILD_ID = "809b05dc8591b5f2c6322f92d046fd241f1d351f"
RECORDED = "/home/dev/perf-cpp/build/wordstats"


@pytest.fixture(autouse=True)
def no_perf_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "perf-cache"))


def find(root, path=RECORDED, build_id="", recording="perf.data", **options):
    files = [file for file in root.rglob("*") if file.is_file()]
    binaries = [str(file) for file in files if is_program(file.read_bytes()[:64])]
    return BinaryFinder(root, binaries, str(root / recording), **options).find(
        Module(path, build_id)
    )


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return str(shutil.copy(source, path))


def strip(binary, stripped, debug):
    for path in (stripped, debug):
        path.parent.mkdir(parents=True, exist_ok=True)
    call(tool("llvm-objcopy"), "--only-keep-debug", binary, debug)
    call(tool("llvm-objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", binary, stripped)


def test_identity(tmp_path):
    assert read_identity(str(BINARY))[:4] == (BUILD_ID, "x86-64", True, True)
    for other in (ROOT / "perf.data", tmp_path, tmp_path / "gone", "nul\0"):
        assert read_identity(str(other)) is None


def test_the_build_id_decides_whatever_the_name():
    found, problem = find(ROOT, "/elsewhere/renamed", BUILD_ID, "after/perf.data")
    assert (found.path, found.debug_path, found.is_verified, problem) == (
        str(BINARY),
        str(BINARY),
        True,
        None,
    )


@pytest.mark.parametrize(
    ("recorded", "recording", "expected"),
    [
        (RECORDED, "variants/zstd.data", "build/wordstats"),
        ("/home/dev/perf-cpp/after/build/wordstats", "perf.data", "after/build/wordstats"),
        ("/x/variants/nofp/wordstats", "perf.data", "variants/nofp/wordstats"),
        ("./build/wordstats", "after/perf.data", "after/build/wordstats"),
        ("wordstats", "after/perf.data", "after/build/wordstats"),
    ],
)
def test_without_a_build_id_the_path_decides(recorded, recording, expected):
    found, problem = find(ROOT, recorded, recording=recording)
    assert (found.path, found.is_verified, problem.severity) == (
        str(ROOT / expected),
        False,
        "note",
    )
    assert "unverified" in problem.cause


def test_a_tie_is_reported_until_path_map_settles_it(tmp_path):
    put(BINARY, tmp_path / "a/wordstats")
    other = put(ROOT / "after/build/wordstats", tmp_path / "b/wordstats")
    found, problem = find(tmp_path)
    assert found is None
    assert "a/wordstats, b/wordstats" in problem.cause
    assert find(tmp_path, path_map={os.path.dirname(RECORDED): "b"})[0].path == other
    put(BINARY, tmp_path / "b/wordstats")
    assert find(tmp_path)[0]


def test_a_copy_beats_the_recorded_path_but_a_mere_namesake_does_not(tmp_path):
    original = put(BINARY, tmp_path / "original/release/wordstats")
    put(BINARY, tmp_path / "copy/debug/wordstats")
    assert find(tmp_path / "copy", original)[0].path == original
    copy = put(BINARY, tmp_path / "copy/release/wordstats")
    assert find(tmp_path / "copy", original)[0].path == copy


def test_missing_rebuilt_and_damaged(tmp_path):
    found, problem = find(tmp_path, build_id=BUILD_ID)
    assert (found, problem.severity, problem.file) == (None, "partial", RECORDED)
    assert find(tmp_path, "/usr/lib/libnone.so.6", BUILD_ID)[1].severity == "note"
    path = put(ROOT / "after/build/wordstats", tmp_path / "build/wordstats")
    found, problem = find(tmp_path, build_id=BUILD_ID)
    assert (found, problem.file) == (None, path)
    assert "build/wordstats was rebuilt" in problem.cause
    os.truncate(put(BINARY, tmp_path / "build/wordstats"), 30000)
    assert "cut short" in find(tmp_path, build_id=BUILD_ID)[1].cause
    os.truncate(path, 100)
    assert "damaged" in find(tmp_path, build_id=BUILD_ID)[1].cause


@pytest.mark.parametrize(
    "place",
    [
        "root/symbols/any",
        f"sysroot/usr/lib/debug/.build-id/80/{BUILD_ID[2:]}.debug",
        f"perf-cache/.build-id/80/{BUILD_ID[2:]}/debug",
    ],
)
def test_separate_debug_files(tmp_path, place):
    stripped, debug = tmp_path / "sysroot" / RECORDED[1:], tmp_path / place
    strip(BINARY, stripped, debug)
    look = partial(find, tmp_path / "root", build_id=BUILD_ID, sysroot=tmp_path / "sysroot")
    found, problem = look()
    assert (found.path, found.debug_path, problem) == (str(stripped), str(debug), None)
    assert_agrees(opened(stripped, debug), BINARY)
    debug.unlink()
    found, problem = look()
    assert (found.debug_path, problem.severity) == (None, "partial")
    assert "-g" in problem.remedy


def test_a_debuglink_is_checked_by_its_crc(tmp_path):
    stripped, debug = tmp_path / "out/shapes", tmp_path / "out/.debug/shapes.debug"
    strip(build(tmp_path, "g++", "-Wl,--build-id=none"), stripped, debug)
    assert find(tmp_path / "root", str(stripped))[0].debug_path == str(debug)
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert find(tmp_path / "root", str(stripped))[0].debug_path is None


def test_a_padded_build_id_in_perfs_cache(tmp_path):
    binary = build(tmp_path, "g++", "-Wl,--build-id=0x0123456789abcdef")
    cached = put(binary, tmp_path / "perf-cache/.build-id/01/23456789abcdef/elf")
    assert find(tmp_path / "root", build_id="0123456789abcdef".ljust(40, "0"))[0].path == cached


def test_debuginfod_is_asked_only_when_turned_on(tmp_path, monkeypatch):
    served, requests = tmp_path / "served/buildid", []
    strip(BINARY, served / BUILD_ID / "executable", served / BUILD_ID / "debuginfo")
    put(BINARY, served / ("ab" * 20) / "executable")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        look = partial(find, tmp_path / "root", RECORDED)
        assert (look(BUILD_ID)[0], requests) == (None, [])
        old = cache_folder() / "debuginfod/.build-id/12/34"
        old.parent.mkdir(parents=True)
        old.write_bytes(b"an earlier download")
        os.utime(old, (1e9, 1e9))
        sizes = [file.stat().st_size for file in (served / BUILD_ID).iterdir()]
        monkeypatch.setattr(debuginfod, "LIMIT_BYTES", sum(sizes))
        found, problem = look(BUILD_ID, debuginfod=True)
        assert (problem, read_identity(found.debug_path).has_dwarf) == (None, True)
        assert not old.exists()
        assert (look(BUILD_ID, debuginfod=True)[0], len(requests)) == (found, 2)
        for wrong_or_absent in ("ab" * 20, "cd" * 20):
            assert look(wrong_or_absent, debuginfod=True)[0] is None
        server.shutdown()


def test_a_binary_without_a_build_id_that_is_newer_than_the_recording(tmp_path):
    binary = put(BINARY, tmp_path / "here/out/wordstats")
    (tmp_path / "here/perf.data").touch()
    assert find(tmp_path / "here", binary)[1].severity == "note"
    os.utime(tmp_path / "here/perf.data", (1e9, 1e9))
    found, problem = find(tmp_path / "here", binary)
    assert (found, problem.title) == (None, "binary rebuilt")
    found, problem = find(tmp_path / "here", "/there/out/wordstats")
    assert (found.path, problem.severity) == (binary, "partial")
    kept = put(BINARY, tmp_path / "sysroot" / binary[1:])
    found, problem = find(tmp_path / "here", binary, sysroot=tmp_path / "sysroot")
    assert (found.path, problem.severity) == (kept, "note")


def test_a_deleted_binary_is_not_the_file_that_took_its_place(tmp_path):
    found, problem = find(ROOT, RECORDED + " (deleted)")
    assert (found, problem.severity) == (None, "partial")
    assert find(ROOT, RECORDED + " (deleted)", BUILD_ID)[0].path == str(BINARY)
    kept = put(BINARY, tmp_path / RECORDED[1:])
    assert find(ROOT, RECORDED + " (deleted)", sysroot=tmp_path)[0].path == kept


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("file://{folder}", ""),
        ("ima:ignore file://{folder}/gone {folder}/", ""),
        ("http://me:p%40ss@{host}", ""),
        ("me:p%40ss@{host}/", ""),
        ("http://me:secret@{host}", "http://{host} gave nothing (HTTP 401)"),
        ("file://{folder}/gone", "no such folder"),
        ("", "DEBUGINFOD_URLS is empty"),
    ],
)
def test_debuginfod_urls(workspace, tmp_path, monkeypatch, url, complaint):
    root, folder = workspace("layouts/prefix-map"), tmp_path / "served"
    binary = root / "build/app"
    strip(binary, binary, folder / "buildid" / read_identity(str(binary)).build_id / "debuginfo")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == "Basic bWU6cEBzcw=="  # me:p@ss
            super().do_GET() if is_known else self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        names = {"folder": folder, "host": f"127.0.0.1:{server.server_port}"}
        monkeypatch.setenv("DEBUGINFOD_URLS", url.format(**names))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        document_of(["status", "--json", "--root", root])
        (status,) = document_of(["status", "--json", "--root", root, "--debuginfod"])["recordings"]
        server.shutdown()
    placed = next(m["placed"] for m in status["metrics"] if m["unit"] == "samples")
    assert placed == (0 if complaint else 180)
    assert complaint.format(**names) in status["message"]
    assert "secret" not in status["message"]


def test_system_paths():
    system = ["/usr/lib/x86_64-linux-gnu/libz.so.1", "/lib64/ld-linux-x86-64.so.2", "[vdso]"]
    assert all(map(is_system, [*system, "/p/.venv/site-packages/a.so", "/opt/n/bin/node"]))
    assert not any(map(is_system, [RECORDED, "/usr/local/bin/app", "/usr/src/app/libmine.so"]))
