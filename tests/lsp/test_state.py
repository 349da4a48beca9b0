"""What is shown is always named, can be cleared, and fits the recording."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.lsp.client import EXTENDED, STANDARD, eventually, line_of, path_of, position
from tests.lsp.test_faults import replace, tiny
from tests.support import DATA, REPOSITORY, document_of

INDEX = "src/index.cpp"
#: The threads of perf.data and of after/perf.data, main one first (`perf script -F tid`).
BEFORE, AFTER = (13458, 13459), (14018, 14019)


def sections(client):
    return {each["label"]: each["children"] for each in client.request("hotlens/overview", {})}


def shown(client):
    return {row["label"]: row["description"] for row in sections(client).get("Shown", ())}


def items(client, file=INDEX):
    status = client.request("hotlens/file", {"uri": file and client.uri(file)})["status"]
    return {item["text"]: item["command"] for item in status["items"]}


def click(client, command):
    return client.command(command["command"].removeprefix("hotlens."), *command["arguments"])


def record_again(root):
    (root / "perf.data").rename(root / "perf.data.old")
    shutil.copytree(root.parent / "after", root, dirs_exist_ok=True)
    os.utime(root / "perf.data", (1.1e9, 1.1e9))


def test_every_choice_is_named_and_cleared_by_one_click(serve, wordstats):
    os.utime(wordstats / "perf.data", (1e9, 1e9))
    os.utime(shutil.copy(DATA / "perf-cpp/variants/two-events.data", wordstats), (9e8, 9e8))
    client = serve(wordstats, capabilities=EXTENDED)
    hints = eventually(lambda: client.hints(INDEX))
    eventually(lambda: len(sections(client)["Recordings"]) == 2)
    start = shown(client)
    assert (start["Recording"], start["Baseline"], start["Filter"]) == (
        "newest: perf.data",
        "none",
        "none",
    )
    assert [*items(client)] == [*items(client, None)] == ["perf.data", start["Metric"]]

    click(client, sections(client)["Recordings"][1]["command"])
    client.command("setMetric", "page-faults:u (samples)")
    client.command("setTimeRange", 0, 0.2)
    assert shown(client)["Recording"] == "pinned: two-events.data"
    assert "page-faults:u (samples)" in items(client)
    click(client, items(client)["pinned to two-events.data"])
    assert shown(client) == start | {"Filter": "0 s to 0.2 s"}
    assert "the metric page-faults:u (samples) is cleared" in client.messages()
    client.command("clear", sections(client)["Shown"][-1]["path"])
    assert (shown(client), client.hints(INDEX)) == (start, hints)

    client.command("setBaseline", "two-events.data")
    assert sections(client)["Recordings"][1]["command"] is None
    client.command("chooseRecording", "two-events.data")
    assert "record again to compare" in shown(client)["Baseline"]
    client.command("clear")
    assert (shown(client), client.hints(INDEX)) == (start, hints)


def test_a_thread_filter_follows_its_thread_into_the_next_run_and_the_baseline(serve, wordstats):
    os.utime(wordstats / "perf.data", (1e9, 1e9))
    client = serve(wordstats, capabilities=EXTENDED)
    eventually(lambda: client.hints(INDEX))
    client.command("setThread", BEFORE[0])
    client.command("setBaseline", "perf.data")
    record_again(wordstats)
    eventually(lambda: shown(client)["Baseline"] == "perf.data.old" and client.hints(INDEX))
    assert shown(client)["Filter"].startswith(f"thread {AFTER[0]}")
    assert "| 2,017 samples | 6 samples |" in client.hover(INDEX, 53)
    assert client.hints("lib/distance.cpp") == {}
    assert "different commands" not in client.messages()
    assert any("within noise" in hint for hint in client.hints(INDEX).values())
    assert sections(client)["Changes"][-1]["label"].endswith("lines within noise")
    page = client.command("showPanel", "flame")["html"]
    assert "Against perf.data.old" in page and "edit_distance" not in page

    # The line's total was 2,110 samples of 1/3 ms, nearly all of them in the map.
    assert re.search(r"are gone: [^(]*\(\) → std::unordered_map::operator\[\] \(-70\d ms\)", page)

    (wordstats / "run.folded").write_text("f (src/index.cpp:53) 1\n")
    eventually(lambda: client.hints(INDEX) == {53: "100.0%"})
    assert shown(client)["Filter"] == "none" and f"thread {AFTER[0]}" in client.messages()
    assert shown(client)["Baseline"] == "not compared: perf.data.old"


@pytest.mark.parametrize("thread", [BEFORE[1], AFTER[1]])
def test_diff_matches_a_thread_of_either_run(workspace, monkeypatch, thread):
    monkeypatch.chdir(workspace("perf-cpp"))
    found = document_of(["diff", "--json", "perf.data", "after/perf.data", "--thread", thread])
    total = next(total for total in found["totals"] if total["unit"] == "samples")
    assert (total["before"], total["after"]) == (1744, 1882)  # `perf script -F tid`
    assert found["warnings"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who writes a file")
def test_the_old_numbers_stay_while_a_recorder_holds_its_file(serve, tmp_path):
    root = tiny(tmp_path / "app")
    client = serve(root, capabilities=EXTENDED)
    old = eventually(lambda: client.hints("app.py"))
    for name, last in (("perf.data", None), ("run.folded", b"work (app.py:3) 1\n")):
        with (root / name).open("wb") as file:
            os.utime(root / name, (os.path.getmtime(root / name) - 60,) * 2)  # It buffers.
            client.command("refresh")
            assert "recording…" in items(client, "app.py")
            assert sections(client)["Recordings"][0]["description"] == "recording…"
            assert client.hints("app.py") == old and "3 samples" in client.hover("app.py", 2)
            assert "work" in client.command("showPanel")["html"]
            file.write(last) if last else (root / name).unlink()
    eventually(lambda: client.hints("app.py") == {3: "100.0%"})
    assert "recording…" not in items(client, "app.py") and not client.messages()


def test_a_third_run_does_not_pass_for_the_baseline(serve, tmp_path):
    root = tiny(tmp_path / "app")
    client = serve(root, capabilities=EXTENDED)
    client.command("setBaseline", "run.folded")

    def record(samples):
        """As perf does, keep only the run before."""
        (root / "run.folded").rename(root / "old.folded")
        (root / "run.folded").write_text(f"work (app.py:2) {samples}\n")
        os.utime(root / "run.folded", (1e9 + samples, 1e9 + samples))
        client.command("refresh")

    record(100)
    assert shown(client)["Baseline"] == "old.folded" and "+97" in client.hints("app.py")[2]
    record(500)
    assert shown(client)["Baseline"] == "not compared: old.folded"
    assert client.hints("app.py") == {2: "100.0%"} and "has been overwritten" in client.messages()


def test_a_pin_ends_with_its_recording(serve, tmp_path):
    root = tiny(tmp_path / "app")
    os.utime(shutil.copy(root / "run.folded", root / "old.folded"), (9e8, 9e8))
    client = serve(root, capabilities=EXTENDED)
    client.command("chooseRecording", "old.folded")
    (root / "old.folded").rename(tmp_path / "aside")
    eventually(lambda: "old.folded is gone" in client.messages())
    (tmp_path / "aside").rename(root / "old.folded")
    eventually(lambda: len(sections(client)["Recordings"]) == 2)
    assert shown(client)["Recording"] == "newest: run.folded"


def test_a_partial_recording_says_why(serve, wordstats):
    replace(wordstats / "perf.data", (DATA / "perf-cpp/perf.data").read_bytes()[:200_000])
    client = serve(wordstats, capabilities=EXTENDED)
    eventually(lambda: "perf.data · partial" in items(client))
    assert re.match(r"partial: .*cut", sections(client)["Recordings"][0]["description"])


def test_the_side_view_the_panels_and_the_report_follow_unsaved_edits(serve, workspace):
    root, file = workspace("omp-cholesky"), "src/cholesky.c"
    client = serve(root, capabilities=EXTENDED)
    eventually(lambda: client.hints(file))
    client.open(file, "// One.\n// Two.\n" + (root / file).read_text())
    assert sections(client)["Hottest lines"][0]["description"] == f"{file}:57"
    assert ":55" not in str(
        [(row["label"], row["description"]) for row in sections(client)["Functions"]]
    )
    for name in ("tasks", "report"):
        page = client.request("hotlens/panel", {"name": name})["html"]
        assert re.search(r'data-line="57">.*cholesky.c:57</a> limits the speed-up most', page)
        assert "cholesky.c:55" not in page
    assert line_of(client.command("openLine", file, 57)) == 57
    client.command("setThread", 999)
    for name in ("tasks", "flame"):
        assert "It has no thread 999" in client.request("hotlens/panel", {"name": name})["html"]


def test_from_a_hot_function_to_its_calls(serve, wordstats):
    client = serve(wordstats, capabilities=EXTENDED)
    client.answers["hotlens/input"] = lambda params: params["value"]
    lenses = eventually(lambda: client.lenses("lib/distance.cpp"))
    (lens,) = [each for each in lenses[10] if each["title"] == "Time calls"]
    (wordstats / "edit_distance.csv").touch()
    click(client, lens)
    (task,) = client.sent("hotlens/runTask")
    assert task["arguments"][0] == "calls" and "edit_distance" in task["arguments"][1]
    assert task["arguments"][2:7] == ["-o", "edit_distance-2.csv", "--max", "1000000", "--"]
    assert task["arguments"][7].endswith("build/wordstats")

    client.hover(INDEX, 30)
    client.command("timeCalls", client.uri("lib/distance.cpp"))
    assert "no hot native function" in client.messages()
    assert len(client.sent("hotlens/runTask")) == 1


def test_extracting_proposes_the_timed_command_and_replaces_nothing_unasked(serve, workspace):
    root, file = workspace("chopstix-ledger"), "src/settle.c"
    details = json.loads((REPOSITORY / "tests/calls/samples/version-1.csv.json").read_text())
    details["origin"]["command"] = "./ledger 'a b'"
    (root / "settle.csv.json").write_text(json.dumps(details))
    shutil.copy(REPOSITORY / "tests/calls/samples/version-1.csv", root / "settle.csv")
    (root / "earlier").write_text("a benchmark")
    client = serve(root, capabilities=EXTENDED)
    eventually(lambda: "runAction" in str(client.lenses(file)))

    def run(name, typed, picked=0):
        answers, n_tasks = iter(typed), len(client.sent("hotlens/runTask"))
        client.answers["hotlens/input"] = lambda params: next(answers) or params["value"]
        client.answers["hotlens/pick"] = lambda params: picked
        client.command(name, *(() if name == "record" else (client.uri(file), 24)))
        return [task["arguments"][4:] for task in client.sent("hotlens/runTask")[n_tasks:]]

    run("record", ["./other"])
    assert run("runAction", ["", "new"]) == [["-o", "new", "--", "./ledger", "a b"]]
    assert run("runAction", ["./other"]) == run("runAction", ["", "earlier"]) == []
    assert run("runAction", ["", "earlier"], 1) == [
        ["-o", "earlier", "--force", "--", "./ledger", "a b"]
    ]


def test_each_of_a_lines_two_actions_can_be_run(serve, workspace):
    root, file = workspace("chopstix-ledger"), "src/settle.c"
    result = json.loads((REPOSITORY / "tests/calls/samples/version-1.bench.json").read_text())
    result["comparison"]["origin"] |= {"function": "settle", "file": str(root / file), "line": 25}
    (root / "b.bench.json").write_text(json.dumps(result))
    (root / "b").touch()
    client = serve(root, capabilities=EXTENDED)
    client.answers["hotlens/input"] = lambda params: params["value"] or "./ledger"

    def lenses():
        found = [x for x in client.lenses(file).get(25, ()) if x["command"] == "hotlens.runAction"]
        return found if len(found) == 2 else None

    def last_run():
        return client.sent("hotlens/runTask")[-1]["arguments"][0]

    for lens in eventually(lenses):
        click(client, lens)
        assert last_run() == ("extract" if "behaviours" in lens["title"] else "bench")
    assert not client.sent("hotlens/pick")
    for name in ("extract", "bench"):
        client.answers["hotlens/pick"] = lambda params, name=name: [
            item["description"] for item in params["items"]
        ].index(name)
        client.command("runAction", client.uri(file), 24)
        assert last_run() == name


def test_an_editor_without_menus_lenses_or_redrawing(serve, tmp_path):
    capabilities = {"window": {"showDocument": STANDARD["window"]["showDocument"]}}
    root = tiny(tmp_path / "app")
    client = serve(root, capabilities=capabilities | {"textDocument": {"publishDiagnostics": {}}})
    client.open("app.py")
    eventually(lambda: client.hints("app.py"))

    def actions(path, line):
        span = dict.fromkeys(("start", "end"), position(line))
        found = client.about("codeAction", path, range=span, context={"diagnostics": []})
        return [action["command"] for action in found]

    assert any(
        action["title"].startswith("Hotlens: 100.0% self") for action in actions("app.py", 2)
    )
    click(client, next(each for each in actions("app.py", 2) if "Recordings" in each["title"]))
    menu = path_of(client.sent("window/showDocument")[-1]["uri"])
    line = next(n for n, row in enumerate(menu.read_text().split("\n"), 1) if "return x" in row)
    click(client, actions(menu, line)[0])
    eventually(lambda: client.sent("window/showDocument")[-1]["uri"] == client.uri("app.py"))
    assert client.sent("window/showDocument")[-1]["selection"]["start"] == position(3)

    def corrections():
        published = client.sent("textDocument/publishDiagnostics")[-1:]
        return {
            line_of(d): d["message"].split(" (")[0] for p in published for d in p["diagnostics"]
        }

    replace(root / "run.folded", b"work (app.py:3) 1\n")
    eventually(lambda: corrections() == {2: "now nothing", 3: "now 100.0%"})
    assert client.hints("app.py") == {3: "100.0%"} and corrections() == {}
    assert "have changed" in client.messages() and not client.sent("window/showMessageRequest")
