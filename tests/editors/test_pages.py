"""The report and its flame graph in a real browser."""

import os

import pytest

from hotlens.render.report import report_page
from tests.editors import vscode
from tests.support import DATA, overview, table


@pytest.fixture
def report(open_page):
    """Return a function that opens the report of a workspace."""

    def open_report(root, *recordings, width=1200):
        (root / "report.html").write_text(report_page(*overview(root, *recordings)))
        return open_page(root / "report.html", width)

    return open_report


def test_search_zoom_and_the_inverted_view(report, tmp_path):
    (tmp_path / "run.folded").write_text(
        "main;walk;walk;hash 50\nmain;walk 10\nmain;sort;hash 15\nmain 25\n"
    )
    page = report(tmp_path)

    def widths():
        boxes = page.locator(".flame:visible > svg").all()
        named = ((box.locator("text").text_content(), box.get_attribute("width")) for box in boxes)
        return [(name, round(float(width[:-1]))) for name, width in named if float(width[:-1])]

    for query, share in (("WALK", "60.0% matched"), ("hash", "65.0% matched"), ("x", "no match")):
        page.fill("input", query)
        assert page.inner_text(".matched") == share
    page.locator(".flame:visible > svg", has_text="sort").locator("rect").click()
    assert widths() == [("main", 100), ("sort", 100), ("hash", 100)]
    page.get_by_text("Inverted").click()
    assert widths()[:5] == [("hash", 65), ("main", 25), ("walk", 10), ("sort", 15), ("walk", 50)]


def test_links_between_lines_and_instructions_work_with_back_on_a_phone(report, workspace):
    page = report(workspace("perf-cpp"), "perf.data", width=390)
    vscode.drag(page, page.locator(".track"), 0.25, 1.01)
    assert "--from 0." in page.inner_text(".timeline output")

    def opened():
        page.wait_for_function("() => document.querySelector('.opened')?.id")
        return page.locator(".opened").first

    rows = [r for r in table(DATA / "perf-cpp/expected/instructions.tsv") if r["line"]]
    hottest = max(rows, key=lambda row: int(row["samples"]))
    text = (DATA / "perf-cpp" / hottest["file"]).read_text().split("\n")[int(hottest["line"]) - 1]
    link = page.locator("td.place", has_text=f"{hottest['file']}:{hottest['line']}").first
    link.click()
    assert text in opened().inner_text()
    source = opened().locator("td.code").last.bounding_box()
    assert source["width"] > 240 and source["x"] + source["width"] <= 390 and 0 < source["y"] < 800
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    opened().locator("a").click()
    target = page.locator(":target")
    assert hottest["text"].split()[0] in target.inner_text() and target.is_visible()
    assert f"{int(hottest['offset']):x}" in target.inner_text().split()
    target.click()
    assert text in page.inner_text("tr.opened")
    page.go_back()
    page.wait_for_selector(".instruction.opened")
    page.go_back()
    page.wait_for_selector("tr.opened")
    page.go_back()
    page.wait_for_selector(".opened", state="detached")
    page.wait_for_function(
        "link => Math.abs(link.getBoundingClientRect().top - 400) < 400", arg=link.element_handle()
    )


def test_recordings_from_before_and_after_an_edit_lead_to_their_own_lines(report, tmp_path):
    for name, text in (
        ("old", "first();\nsecond();\n"),
        ("new", "added();\nfirst();\nsecond();\n"),
    ):
        (tmp_path / "app.c").write_text(text)
        (tmp_path / f"{name}.folded").write_text(f"{name} (app.c:2) 5\n")
        os.utime(tmp_path / "app.c", (1e9, 1e9))
        overview(tmp_path, f"{name}.folded")
    page = report(tmp_path, "old.folded", "new.folded")
    for line, text in ((2, "first();"), (3, "second();")):
        page.locator("td.place", has_text=f"app.c:{line}").first.click()
        assert text in page.inner_text("tr.opened")
