"""Edit, record, compare."""

import os
import shutil
import subprocess

import pytest

from tests.lsp.client import EXTENDED, eventually, line_of, path_of
from tests.support import DATA, HOTLENS, program, table

INDEX = "src/index.cpp"


def test_numbers_follow_edits_and_choices_survive_a_restart(serve, wordstats):
    client = serve(wordstats)
    client.open(INDEX)
    before = eventually(lambda: client.hints(INDEX))
    text = (wordstats / INDEX).read_text()
    listing = client.command("showCode", client.uri(INDEX), 29)

    client.edit(INDEX, "// one\n// two\n" + text)
    assert client.hints(INDEX) == {line + 2: hint for line, hint in before.items()}
    assert client.lenses(INDEX)[23][1]["arguments"] == [client.uri(INDEX), 25]
    assert "2,017 samples" in client.hover(INDEX, 32) and "#L18)" in client.hover(INDEX, 32)
    moved = client.command("showCode", client.uri(INDEX), 31)
    assert "src/index.cpp:32  ++counts[word];" in path_of(moved["uri"]).read_text()

    client.edit(INDEX, text.replace("++counts[word];", "counts[word] += 1;"))
    assert client.hints(INDEX)[30].startswith("35.3% (old)")
    assert "edited since the recording" in client.hover(INDEX, 30)
    client.edit(INDEX, text.replace("        ++counts[word];\n", ""))
    assert not any(hint.startswith("35.3%") for hint in client.hints(INDEX).values())
    client.edit(INDEX, text.replace("    ", "\t").replace("\n", "\r\n"))
    assert client.hints(INDEX) == before

    client.command("setCost", "total")
    client.stop()
    shutil.copy(wordstats.parent / "after" / INDEX, wordstats / INDEX)
    client = serve(wordstats)
    hints = eventually(lambda: client.hints(INDEX))
    rows = table(DATA / "perf-cpp/expected/moved-lines.tsv")
    today = {int(row["before"]): int(row["after"]) for row in rows if row["after"]}
    assert {today[line] for line in before if line in today} <= hints.keys()
    assert hints[53].startswith("36.9% total · 35.3% self")
    assert all(client.hints(INDEX, n, n).get(n) == hints.get(n) for n in range(1, 70))
    (back,) = client.about(
        "definition", path_of(listing["uri"]), position=listing["range"]["start"]
    )
    assert line_of(back) == 53


def test_options_change_every_view(serve, wordstats):
    shutil.copy(DATA / "perf-cpp/variants/two-events.data", wordstats.parent)
    client, uri = serve(wordstats, capabilities=EXTENDED), {"uri": (wordstats / INDEX).as_uri()}
    client.open(INDEX)
    before = eventually(lambda: client.hints(INDEX))
    about = client.request("hotlens/file", uri)
    assert [29, 5] in about["heat"] and about["status"]["text"] == "perf.data"
    assert line_of(client.command("nextHotLine", client.uri(INDEX), 24)) == 30
    assert line_of(client.command("previousHotLine")) == 24
    sections = {s["label"]: s["children"] for s in client.request("hotlens/overview", {})}
    assert sections["Hottest lines"][0]["label"] == "35.3%  ++counts[word];"
    assert (
        line_of(client.command("showLine", *sections["Hottest lines"][0]["command"]["arguments"]))
        == 30
    )
    page = client.command("showPanel", "flame")
    assert "Content-Security-Policy" in page["html"] and "rank_words" in page["html"]

    assert client.command("toggle") is False
    assert not (client.hints(INDEX) or client.lenses(INDEX) or client.hover(INDEX, 30))
    assert client.request("hotlens/file", uri)["heat"] == []
    assert client.command("explain")["reason"] == "off"
    client.command("toggle")

    client.answers["hotlens/pick"] = lambda params: 2
    client.command("setThread")
    assert client.hints(INDEX) == {} and client.hints("lib/distance.cpp")
    assert client.command("explain", client.uri(INDEX))["reason"] == "no-samples"
    client.command("setThread", "all")
    client.command("setTimeRange", 0, 0.5)
    assert "2,017 samples" not in client.hover(INDEX, 30) != ""
    assert "0 s to 0.5 s" in client.request("hotlens/file", uri)["status"]["text"]
    client.command("setTimeRange", None, None)
    assert client.hints(INDEX) == before

    client.command("openRecording", "../two-events.data")
    assert "364 samples" in client.hover(INDEX, 30)
    client.command("setMetric", "page-faults:u (samples)")
    assert "7 samples" in client.hints(INDEX)[30]
    client.command("setMetric", "")
    client.command("closeRecording", "../two-events.data")
    settings = {"hotlens": {"minimumPercent": 30, "lenses": False}}
    client.notify("workspace/didChangeConfiguration", {"settings": settings})
    assert client.hints(INDEX) == {line: before[line] for line in (16, 29, 30)}
    assert client.lenses(INDEX) == {}


def test_a_baseline_outlives_the_edit_the_rebuild_and_its_own_name(serve, wordstats):
    os.utime(wordstats / "perf.data", (1e9, 1e9))
    os.utime(shutil.copy(DATA / "perf-cpp/variants/flat.data", wordstats), (9e8, 9e8))
    client = serve(wordstats, capabilities=EXTENDED)
    before = eventually(lambda: client.hints(INDEX))
    client.command("setBaseline", "perf.data")
    assert client.hints(INDEX) == before  # Not those of the older flat.data.
    (wordstats / "perf.data").rename(wordstats / "perf.data.old")
    shutil.copytree(wordstats.parent / "after", wordstats, dirs_exist_ok=True)

    hover = eventually(lambda: "against `perf.data.old`" in (h := client.hover(INDEX, 53)) and h)
    assert "| 2,017 samples | 6 samples | **-2,011 samples** |" in hover
    assert "line 30 before" in hover
    period = 1906632792 / 5718
    assert client.hints(INDEX)[53].split(" · ")[1] == f"-{2011 * period / 1e6:.0f} ms"
    assert any(" new" in hint for hint in client.hints(INDEX).values())
    assert "in this file against perf.data.old" in client.lenses(INDEX)[1][0]["title"]
    client.answers["hotlens/pick"] = lambda params: 0
    assert line_of(client.command("showChanges")) == 53

    client.command("setComparison", "absolute", 1, 2)
    assert "**-2,014 samples**" in client.hover(INDEX, 53)
    client.command("setComparison", "share")
    assert "points" in client.hints(INDEX)[53]
    client.command("clearBaseline")
    assert "against" not in client.hover(INDEX, 53)


def test_recording_is_left_to_the_editor_and_shows_by_itself(serve, tmp_path):
    compiler, _ = program("cc"), program("perf")
    loop = "int main(void) {\n  for (volatile long i = 0; i < 200000000; i++);\n}\n"
    (tmp_path / "spin.c").write_text(loop)
    subprocess.run([compiler, "-g", "-O1", "spin.c", "-o", "a b"], cwd=tmp_path, check=True)
    client = serve(tmp_path, capabilities=EXTENDED)
    client.open("spin.c")
    eventually(lambda: client.command("explain")["reason"] == "no-recording")

    client.answers["hotlens/input"] = lambda params: "'./a b'"
    client.command("record")
    (task,) = client.sent("hotlens/runTask")
    assert task == {"folder": tmp_path.as_uri(), "arguments": ["record", "--", "./a b"]}
    if subprocess.run([*HOTLENS, *task["arguments"]], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("perf may not record here")
    assert float(eventually(lambda: client.hints("spin.c"))[2].partition("%")[0]) > 50
