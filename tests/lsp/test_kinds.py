"""Every kind of recording reads rightly, and its names stay text."""

import json
import os
import shutil

from hotlens.formats.pack import Header
from hotlens.formats.pack.codec import write_pack
from hotlens.model.facts import FactsBuilder, Remark, samples_from_rows
from hotlens.model.frames import Site, SourceLine
from hotlens.model.launches import GpuRun
from hotlens.model.metrics import AFDO, EXECUTED, Metric
from hotlens.model.recordings import SourceVersion
from tests.lsp.client import EXTENDED, eventually
from tests.support import REPOSITORY

SOURCE = "void f() {\n  a();\n  b();\n}\n"
HOSTILE = "x`](command:evil) <img src=y> |\n# $(zap)"


def pack(root, kind, file, weights, remarks=()):
    """Write a recording that has a value for lines 2 and 3 of a file, called from line 4."""
    builder = FactsBuilder()
    first, second, caller = (
        builder.frame(Site((SourceLine(file, line, name, 1),), name))
        for line, name in ((2, "f"), (3, "f"), (4, HOSTILE))
    )
    stacks = [builder.stack([first, caller]), builder.stack([second])]
    facts = builder.facts()
    facts.sites, facts.samples = list(facts.frames), [samples_from_rows(stacks, weights)]
    facts.remarks = [Remark(second, *remark) for remark in remarks]
    facts.gpu = GpuRun(kernels=[], launches=[]) if kind == "gpu" else None
    facts.sources = {file: SourceVersion(text=SOURCE)}
    (root / file).write_text(SOURCE)
    with open(root / f"{kind}.hotlens", "wb") as output:
        write_pack(output, Header(format=kind, kind=kind, date=1, source_files={file: []}), facts)
    os.utime(root / f"{kind}.hotlens", (1e9, 1e9))


def test_counts_gpu_metrics_and_findings(serve, tmp_path):
    pack(tmp_path, "afdo", "a.c", {AFDO: [3000, 1000]})
    metrics = {Metric("pc-samples", "samples"): [1, 3], EXECUTED: [2e6, 64]}
    remarks = [("Each access touches 32 lines.", "uncoalesced", "warning"), (HOSTILE, HOSTILE)]
    pack(tmp_path, "gpu", "k.cu", metrics, remarks)
    pack(tmp_path, "cpu", "u.c", {Metric("odd", "![a](b)"): [3, 1]})
    client = serve(tmp_path)
    client.open("k.cu")

    assert eventually(lambda: client.hints("a.c"))[2] == "count 3,000"
    assert "%" not in client.hover("a.c", 2).replace("%2", "") + str(client.lenses("a.c"))
    assert "3 !\\[a\\](b)" in client.hover("u.c", 2) and "![a]" not in client.hover("u.c", 2)
    assert client.hints("k.cu")[3] == "75.0% GPU"
    client.command("setMetric", "executed")
    assert client.hints("k.cu")[2] == "2M executed"

    titles = [lens["title"] for lens in client.lenses("k.cu")[3]]
    assert titles[0] == "uncoalesced" and "$(" not in titles[1] and "\n" not in titles[1]
    hover = client.hover("k.cu", 3)
    assert "⚠ Each access touches 32 lines." in hover
    assert "x\\`\\](command:evil) \\<img src=y\\> \\|  \n\\# \\$(zap)" in hover
    assert client.hover("k.cu", 2).partition("Called from")[2].count("`") == 2
    client.command("showFindings", client.uri("k.cu"), 2)
    assert "32 lines" in client.messages() and "](" not in client.messages()

    client.edit("k.cu", "\n" + SOURCE)
    client.hints("k.cu")
    published = [each["diagnostics"] for each in client.sent("textDocument/publishDiagnostics")]
    assert [[d["range"]["start"]["line"] for d in each] for each in published] == [[2], [3]]


def test_spinning_shows_as_waiting(serve, tmp_path):
    (tmp_path / "a.c").write_text(SOURCE)
    stacks = "f (a.c:2);__kmpc_barrier;__kmp_wait_4 3\nf (a.c:2);memcpy 1\n"
    (tmp_path / "run.folded").write_text(stacks)
    os.utime(tmp_path / "run.folded", (1e9, 1e9))
    client = serve(tmp_path)
    hover = eventually(lambda: client.hover("a.c", 2))
    assert "75.0% *waiting in OpenMP*" in hover and "25.0% `memcpy`" in hover


def test_the_lens_of_timed_calls_offers_to_extract_one(serve, workspace):
    root, file = workspace("chopstix-ledger"), "src/settle.c"
    client = serve(root, capabilities=EXTENDED)
    client.answers["hotlens/input"] = lambda params: params["value"] or "./ledger 'a b'"

    def lens():
        return next((x for x in client.lenses(file).get(25, ()) if "behaviour" in x["title"]), None)

    found = eventually(lens)
    assert (found["title"], found["command"]) == ("600 calls · 3 behaviours", "hotlens.runAction")
    assert "| `calls` |" in client.hover(file, 25) and "task`" not in client.hover(file, 25)
    client.command("runAction", *found["arguments"])
    (task,) = client.sent("hotlens/runTask")
    words = task["arguments"]
    assert words[:3] == ["extract", "settle", "--call"]
    assert words[4:] == ["-o", "settle-benchmark", "--", "./ledger", "a b"]
    assert 0 <= int(words[3]) < 600

    for name in ("--output=x", "${command:zap}"):
        details = json.loads((REPOSITORY / "tests/calls/samples/version-1.csv.json").read_text())
        details["origin"]["function"] = name
        (root / "settle.csv.json").write_text(json.dumps(details))
        shutil.copy(REPOSITORY / "tests/calls/samples/version-1.csv", root / "settle.csv")
        for path in root.glob("settle.csv*"):
            os.utime(path, (1e9 + len(name), 1e9 + len(name)))
        client.command("refresh")
        client.command("runAction", client.uri(file), 24)
        assert f"nothing is run for {name!r}" in client.messages()
    assert len(client.sent("hotlens/runTask")) == 1
