"""Bad input, odd workspaces, plain editors and dying processes."""

import itertools
import os
import shutil
import sys
import threading
from pathlib import Path

import psutil
import pytest

from hotlens.formats.pack import Header
from hotlens.formats.pack.codec import write_pack
from hotlens.model.facts import Facts
from hotlens.model.problems import HotlensError
from hotlens.workspace.live.choices import Choices, load_choices, save_choices
from tests.lsp.client import EXTENDED, STANDARD, eventually, line_of
from tests.support import DATA, ask, self_costs

INDEX = "src/index.cpp"
SOURCE = "def work():\n    x = 'é😀'\n    return x\n"


def tiny(root, source=None, name="app.py"):
    """Make a workspace whose profile has three samples on line 2 and one on line 3."""
    root.mkdir(exist_ok=True)
    (root / name).write_bytes(source or SOURCE.encode())
    (root / "run.folded").write_text(f"work ({name}:2) 3\nwork ({name}:3) 1\n", encoding="utf-8")
    for file in root.iterdir():
        os.utime(file, (1e9, 1e9))
    return root


def replace(path, data):
    """Write in one step, so that the server cannot see, and warn of, half a file."""
    draft = path.with_suffix(".swp")
    draft.write_bytes(data)
    draft.replace(path)


def test_broken_recordings_are_explained_and_mend_without_a_restart(serve, wordstats):
    whole = (DATA / "perf-cpp/perf.data").read_bytes()
    recording = wordstats / "perf.data"
    recording.write_bytes(b"")
    os.mkfifo(wordstats / "pipe.data")
    (wordstats / "loop").symlink_to("loop")
    client = serve(wordstats)
    client.open(INDEX)
    eventually(lambda: "perf.data cannot be read: the file is empty" in client.messages())
    assert client.command("explain")["reason"] == "unreadable"
    client.command("refresh")  # A scan that is under way would find the next file too fresh.

    replace(recording, whole[: len(whole) // 2])
    eventually(lambda: "perf.data is partial" in client.messages())
    assert "is partial" in client.hover(INDEX, 30)
    assert client.lenses(INDEX)[21][0]["title"].endswith("(partial)")

    replace(recording, whole)
    eventually(lambda: "2,017 samples" in client.hover(INDEX, 30))
    published = client.sent("textDocument/publishDiagnostics")
    assert [len(each["diagnostics"]) for each in published] == [1, 1, 0]
    assert {each["uri"] for each in published} == {recording.as_uri()}

    recording.unlink()
    eventually(lambda: not client.hints(INDEX))
    assert "no recording was found" in client.command("explain")["message"]


def test_an_impossible_date_does_not_break_the_side_view(serve, tmp_path):
    root = tiny(tmp_path / "app")
    with (root / "run.hotlens").open("wb") as file:
        write_pack(file, Header(format="perf", kind="cpu", date=1e30), Facts())
    client = serve(root)
    eventually(lambda: "run.hotlens" in str(client.request("hotlens/overview", {})))


def test_a_rebuilt_binary_is_named_as_the_reason(serve, wordstats):
    (wordstats.parent / "after/build/wordstats").replace(wordstats / "build/wordstats")
    client = serve(wordstats)
    eventually(lambda: "build id" in client.messages())
    assert client.hints(INDEX) == {}
    assert "build id" in client.command("explain", client.uri(INDEX))["message"]


def test_a_growing_file_is_waited_for_and_delays_no_other(serve, tmp_path):
    root, done = tiny(tmp_path), threading.Event()

    def write():
        while not done.wait(0.05):
            with open(root / "new.folded", "a") as file:
                file.write("work (app.py:3) 1\n")

    threading.Thread(target=write, daemon=True).start()
    client = serve(root)
    try:
        assert eventually(lambda: client.hints("app.py")) == {2: "75.0%", 3: "25.0%"}
    finally:
        done.set()
    eventually(lambda: client.hints("app.py") == {3: "100.0%"})


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", 13), ("utf-8", 16)])
def test_odd_folders_and_texts(serve, tmp_path, encoding, end):
    first = tiny(tmp_path / "a b é", SOURCE.replace("\n", "\r\n").encode(), "é #1.py")
    second = tiny(tmp_path / "real", "def work():\n\f    x = 'é'\n    return x\n".encode("latin-1"))
    (tmp_path / "link").symlink_to(second)
    capabilities = {**STANDARD, "general": {"positionEncodings": [encoding]}}
    client = serve(first, capabilities=capabilities)
    client.open("é #1.py")
    assert eventually(lambda: client.raw_hints("é #1.py"))[0]["position"]["character"] == end

    link = [{"uri": (tmp_path / "link").as_uri(), "name": "link"}]
    client.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": link, "removed": []}})
    file = tmp_path / "link/app.py"
    assert eventually(lambda: client.hints(file)) == {2: "75.0%", 3: "25.0%"}
    place = client.command("showLine", str(second / "run.folded"), str(second / "app.py"), 2)
    assert place["uri"] == file.as_uri()
    client.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": link}})
    assert client.hints(file) == {}


def test_a_plain_editor_is_asked_only_what_it_can_do(serve, tmp_path):
    client = serve(tiny(tmp_path), capabilities={})
    hints = eventually(lambda: client.raw_hints("app.py"))
    assert "3 samples" in hints[0]["tooltip"]["value"]
    client.command("showHotLines")
    menu = Path(client.messages().rpartition("open ")[2].rpartition(":")[0])
    assert "2. 25.0%  return x  app.py:3" in menu.read_text()
    client.command("pick", 2)
    eventually(lambda: f"open {tmp_path / 'app.py'}:3" in client.messages())
    client.command("showPanel")
    client.command("record", "./app")
    assert "flame.html" in client.messages() and "hotlens record -- ./app" in client.messages()
    methods = {method for method, _ in client.received}
    assert methods == {"window/showMessage"}

    client = serve(tmp_path)
    client.answers["window/showMessageRequest"] = lambda params: params["actions"][1]
    eventually(lambda: client.hints("app.py"))
    assert line_of(client.command("showHotLines")) == 3


def test_a_killed_indexer_is_replaced_and_none_outlives_the_server(serve, tmp_path):
    root = tiny(tmp_path)
    (root / "msgspec.py").write_text("raise SystemExit('the workspace was imported')")
    command = [sys.executable, "-P", "-m", "hotlens", "serve"]
    client, other = serve(root, command=command), serve(root, command=command)
    assert eventually(lambda: client.hints("app.py")) == eventually(lambda: other.hints("app.py"))
    server = psutil.Process(client.process.pid)
    other.command("setBaseline", "run.folded")
    (indexer,) = server.children()
    indexer.kill()
    assert client.hints("app.py")[2] == "75.0%"
    (root / "run.folded").write_text("work (app.py:2) 1\nwork (app.py:3) 1\n")
    eventually(lambda: client.hints("app.py").get(2) == "50.0%")
    eventually(lambda: "the baseline run.folded has been overwritten" in other.messages())

    (indexer,) = server.children()
    client.process.kill()
    client.process.wait()
    eventually(lambda: has_ended(indexer))


def test_the_children_of_a_busy_indexer_end_with_a_killed_server(serve, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import subprocess\n"
        "from hotlens.index.indexer import Indexer\n"
        "Indexer.entry = lambda *_: subprocess.run(['sleep', '100'])\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    client = serve(tiny(tmp_path / "root"))
    server = psutil.Process(client.process.pid)
    eventually(lambda: any(child.children() for child in server.children()))
    family = server.children(recursive=True)
    client.process.kill()
    client.process.wait()
    eventually(lambda: all(map(has_ended, family)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_works_with_no_cache_no_store_and_no_watches(serve, workspace, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from watchdog.observers.api import BaseObserver\n"
        "def refuse(*args, **kwargs): raise OSError(28, 'inotify watch limit reached')\n"
        "BaseObserver.schedule = refuse\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "sitecustomize.py" / "not-a-folder"))
    client, file = serve(workspace("xbyak-kernels")), "src/emitters.hpp"
    eventually(lambda: client.hints(file))
    assert client.command("showCode", client.uri(file), 42)["uri"].endswith(".hotasm")
    client.command("setCost", "total")
    assert "will not survive a restart" in client.messages()
    (client.root / "perf.data").unlink()
    eventually(lambda: client.hints(file)[43] == "4 instr total")


def test_a_recording_that_kills_the_indexer_can_be_chosen_away(serve, tmp_path, monkeypatch):
    root = tiny(tmp_path / "root")
    os.utime(shutil.copy(root / "run.folded", root / "fatal.folded"), (1.1e9, 1.1e9))
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "from hotlens.index.indexer import Indexer\n"
        "entry = Indexer.entry\n"
        "Indexer.entry = lambda i, r: os._exit(9) if 'fatal' in r.path else entry(i, r)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    client = serve(root)
    eventually(lambda: "the indexer was killed" in client.messages())
    client.command("chooseRecording", "run.folded")
    assert client.hints("app.py")[2] == "75.0%"
    client.process.stdin.close()
    assert client.process.wait(60) == 0


def test_old_profiles_and_a_build_hold_up_no_hint(serve, tmp_path, monkeypatch):
    root, done = tiny(tmp_path / "root"), threading.Event()
    for number in range(200):
        (old := root / f"old-{number}.folded").write_text(f"work (app.py:3) {number + 1}\n")
        os.utime(old, (9e8, 9e8))
    (root / "build").mkdir()
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "from hotlens.index.indexer import Indexer\n"
        "entry = Indexer.entry\n"
        "Indexer.entry = lambda i, r: os._exit(9) if 'old-' in r.path else entry(i, r)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def build():
        for number in itertools.takewhile(lambda _: not done.wait(0.01), itertools.count()):
            (root / "build" / f"part-{number % 50}").write_bytes(os.urandom(1000))

    threading.Thread(target=build, daemon=True).start()
    try:
        client = serve(root)
        assert eventually(lambda: client.hints("app.py")) == {2: "75.0%", 3: "25.0%"}
        client.command("refresh")
    finally:
        done.set()
    assert (client.hints("app.py")[2], client.messages()) == ("75.0%", "")


def test_a_recording_that_is_replaced_while_it_is_read(serve, tmp_path, monkeypatch):
    root = tiny(tmp_path / "root")
    (tmp_path / "next").write_text("work (app.py:2) 1\nwork (app.py:3) 19\n")
    (tmp_path / "sitecustomize.py").write_text(
        "import contextlib, os\n"
        "from hotlens.model.facts import FactsBuilder\n"
        "facts = FactsBuilder.facts\n"
        "def replacing(builder):\n"
        "    with contextlib.suppress(FileNotFoundError):\n"
        f"        os.replace({str(tmp_path / 'next')!r}, {str(root / 'run.folded')!r})\n"
        "    return facts(builder)\n"
        "FactsBuilder.facts = replacing\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    client = serve(root)
    eventually(lambda: client.hints("app.py") == {2: "5.0%", 3: "95.0%"})
    assert self_costs(ask(root, "lines")["lines"]) == {("app.py", 2): 1, ("app.py", 3): 19}


def test_a_later_releases_choices_are_left_alone(private_folders):
    save_choices("/project", Choices())
    (stored,) = private_folders.glob("state/hotlens/choices/*.json")
    stored.write_text('{"version": 2}')
    with pytest.raises(HotlensError, match="a newer Hotlens"):
        save_choices("/project", load_choices("/project"))
    assert stored.read_text() == '{"version": 2}'


def test_choices_of_version_1_keep_opening(serve, tmp_path, private_folders):
    root, elsewhere = tiny(tmp_path / "root"), tmp_path / "elsewhere"
    (root / "run.folded").write_text("work (app.py:2) 3000\nwork (app.py:3) 1000\n")
    (root / "newer.folded").write_text("work (app.py:3) 1\n")
    elsewhere.mkdir()
    (elsewhere / "old.folded").write_text("work (app.py:2) 1000\nwork (app.py:3) 1000\n")
    for path, date in ((elsewhere / "old.folded", 1e9), (root / "run.folded", 1.1e9)):
        os.utime(path, (date, date))
    os.utime(root / "newer.folded", (1.2e9, 1.2e9))
    first = serve(root)
    first.command("setCost", "total")
    first.stop()
    (stored,) = private_folders.glob("state/hotlens/choices/*.json")
    sample = Path(__file__).with_name("samples").joinpath("choices-1.json").read_text()
    stored.write_text(sample.replace("ROOT/..", str(tmp_path)).replace("ROOT", str(root)))

    client = serve(root, capabilities=EXTENDED)
    eventually(lambda: client.hints("app.py").get(2) == "75.0% total · +25.0 points self")
    client.command("record")
    assert client.sent("hotlens/input")[0]["value"] == "./app --fast"
