"""Hints, lenses, hovers and listings, against the answers of perf and LLVM."""

import stat

from tests.lsp.client import EXTENDED, eventually, line_of, path_of, position
from tests.support import DATA, table

INDEX = "src/index.cpp"
SAMPLES = 5718


def expected(name, recording, file, metric="*"):
    rows = table(DATA / name / "expected.tsv")
    return {
        int(row["line"]): (int(row["self"] or 0), int(row["total"] or 0))
        for row in rows
        if (row["recording"], row["file"], row["metric"]) == (recording, file, metric)
    }


def percent(value, whole):
    return "<0.1%" if 0 < value / whole < 0.0005 else f"{100 * value / whole:.1f}%"


def selected(location):
    rows = path_of(location["uri"]).read_text().splitlines()
    return rows[line_of(location) - 1 : location["range"]["end"]["line"] + 1]


def test_a_profile_shows_on_its_lines_and_leads_to_its_instructions(serve, wordstats):
    client = serve(wordstats)
    client.open(INDEX)
    hints = eventually(lambda: client.hints(INDEX))
    answers = expected("perf-cpp", "perf.data", INDEX)
    assert {line: hint.split(" · ")[0] for line, hint in hints.items()} == {
        line: percent(own, SAMPLES) if own else f"{percent(total, SAMPLES)} total"
        for line, (own, total) in answers.items()
    }
    assert max(map(len, hints.values())) <= 43
    assert client.hints(INDEX, 20, 30) == {n: h for n, h in hints.items() if 20 <= n <= 30}
    assert client.sent("workspace/inlayHint/refresh") and client.sent("$/progress")

    hover = client.hover(INDEX, 30)
    assert "**35.3%** · 2,017 samples" in hover and "**36.9%** · 2,110 samples" in hover
    assert "`std::unordered_map::operator[]`" in hover
    assert f"({client.uri(INDEX)}#L16)" in hover and "command:hotlens.showCode?" in hover
    (hint,) = client.raw_hints(INDEX, 30, 30)
    assert "2,017 samples" in client.request("inlayHint/resolve", hint)["tooltip"]["value"]
    assert client.hover(INDEX, 1) == ""

    summary, action, _ = client.lenses(INDEX)[21]
    own = sum(answers[line][0] for line in (21, 22, 23, 24, 25))
    assert summary["title"].startswith(f"{percent(own, SAMPLES)} self")
    assert (action["command"], action["arguments"]) == ("hotlens.showCode", [client.uri(INDEX), 23])
    span = {"start": position(30), "end": position(30)}
    actions = client.about("codeAction", INDEX, range=span, context={"diagnostics": []})
    assert actions[0]["command"]["arguments"] == [client.uri(INDEX), 29]

    place = client.command("showCode", client.uri(INDEX), 29)
    shown = client.sent("window/showDocument")[-1]
    assert (shown["uri"], shown["selection"]) == (place["uri"], place["range"])
    listing = path_of(place["uri"])
    assert not listing.stat().st_mode & stat.S_IWUSR
    assert "; loop of" in listing.read_text() and "call std::" in listing.read_text()
    (back,) = client.about("definition", listing, position=place["range"]["start"])
    assert (back["uri"], line_of(back)) == (client.uri(INDEX), 30)
    targets = [link["target"] for link in client.about("documentLink", listing)]
    assert f"{client.uri(INDEX)}#L30" in targets
    assert client.about("definition", INDEX, position=position(30, 10)) is None

    rows = listing.read_text().splitlines()
    jump = next(n for n, row in enumerate(rows, 1) if row.endswith(" .L1"))
    (label,) = client.about("definition", listing, position=position(jump, len(rows[jump - 1])))
    assert rows[line_of(label) - 1].startswith(".L1:")

    client.command("setSyntax", "att")
    assert "%r" in "".join(selected(client.command("showCode", client.uri(INDEX), 29)))
    assert client.command("showCode", client.uri(INDEX), 0) is None
    assert "no instructions are known for line 1" in client.messages()
    wrong = {"command": "hotlens.showCode", "arguments": [1, "x"]}
    assert client.reply("workspace/executeCommand", wrong)["error"]["code"] == -32602


def test_samples_in_jit_kernels_reach_the_lines_that_emitted_them(serve, workspace):
    client, file = serve(workspace("xbyak-kernels"), capabilities=EXTENDED), "src/emitters.hpp"
    client.open(file)
    hints = eventually(lambda: client.hints(file))
    for line, (own, _) in expected("xbyak-kernels", "dumps", file, "generated").items():
        assert hints[line].endswith(f"{own} instr")
    assert hints[43] == f"{percent(273, 948)} · 4 instr"
    assert "head/scores · inner\\_product" in client.hover(file, 43)

    # A shared helper's instructions are split by caller: four pushes in each of two dot kernels.
    assert "8 instr `" in (helper := client.hover(file, 11)) and "kernels.cpp#L20" in helper

    hottest = client.command("showCode", client.uri(file), 42)
    assert path_of(hottest["uri"]).name == "jit_avx2_dot_kernel.0.hotasm"
    assert [row.split()[1:3] for row in selected(hottest)] == [["167", "26"]]
    assert "checksum" in client.command("showCode", client.uri(file), 42, 1)["uri"]
    client.answers["hotlens/pick"] = lambda params: 3
    assert "exp_kernel" in client.command("chooseCode", client.uri(file), 42)["uri"]
    assert "head/softmax · softmax" in client.sent("hotlens/pick")[0]["items"][3]["description"]

    cursor = {"uri": client.uri(file), "line": 42, "others": [hottest["uri"]]}
    assert client.request("hotlens/counterparts", cursor) == [[line_of(hottest) - 1]]
    cursor = {"uri": hottest["uri"], "line": line_of(hottest) - 1, "others": [client.uri(file)]}
    assert client.request("hotlens/counterparts", cursor) == [[42]]

    sections = client.request("hotlens/overview", {})
    kernel = next(each for each in sections if each["label"] == "Kernels")["children"][0]
    name, *arguments = kernel["command"]["command"], *kernel["command"]["arguments"]
    opened = client.command(name.removeprefix("hotlens."), *arguments)
    assert path_of(opened["uri"]).stem in kernel["label"]

    client.command("setKernel", "jit_avx2_dot_kernel.0")
    assert client.hints(file)[43] == f"{percent(167, 170)} · 1 instr"


def test_tasks_show_their_count_time_and_statistics(serve, workspace):
    client, file = serve(workspace("omp-cholesky")), "src/cholesky.c"
    assert eventually(lambda: client.hints(file)).get(45) == "66 tasks · 5.85 ms"
    assert "| tasks | total | mean | median | p95 | max |" in client.hover(file, 45)
    assert f"| 66 | 5.85 ms | {5848824 / 66e3:.3g} µs |" in client.hover(file, 45)
    assert client.lenses(file)[45][0]["title"].startswith("66 tasks · median ")
