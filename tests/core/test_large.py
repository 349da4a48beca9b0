"""Work and output that must not grow with the workspace."""

import html
import re

from hotlens.index import discovery
from hotlens.index.cache import Cache
from hotlens.index.settings import Settings
from hotlens.render.report import report_page
from hotlens.workspace.core import Setup, Workspace
from tests.support import overview


def test_a_report_shows_the_surroundings_of_sampled_lines(tmp_path):
    lines = [f"int v{number} = {number};" for number in range(1, 3001)]
    lines[499] += " /* " + "x" * 100_000 + " */"
    (tmp_path / "long.c").write_text("\n".join(lines))
    (tmp_path / "short.c").write_text("\n".join(lines[:150]))
    places = ["long.c:3", "long.c:500", "long.c:525", "short.c:70"]
    (tmp_path / "run.folded").write_text("".join(f"f ({place}) 1\n" for place in places))
    page = report_page(*overview(tmp_path))
    long, short = (
        re.search(f'data-source="{name}".*?</details>', page, re.DOTALL)[0]
        for name in ("long.c", "short.c")
    )

    def shown(part):
        rows = re.findall(r'faint">(\d+)</td><td class="code">(.*?)</td>', part)
        return {int(n): html.unescape(re.sub("<.*?>", "", text)) for n, text in rows}

    expected = {n: lines[n - 1] for n in (*range(1, 14), *range(490, 536))}
    assert shown(long) == expected | {500: lines[499][:1000] + "…"}
    assert re.findall(r"([\d,]+) lines without numbers", long) == ["476", "2,465"]
    assert shown(short) == dict(enumerate(lines[:150], 1))
    assert "x" * 1001 not in page


def test_a_quick_scan_takes_deep_folders_from_the_last_full_one(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "_QUICK_NAMES", 3)
    deep = tmp_path / "a/b/c/d"
    deep.mkdir(parents=True)
    (deep / "app.py").write_text("def f():\n    pass\n")
    (deep / "run.folded").write_text("f (app.py:2) 1\n")
    setup = Setup(str(tmp_path))
    assert setup.list_files(is_quick=True).files_named(["app.py"]) == {"app.py": ["a/b/c/d/app.py"]}
    inventory = Workspace(setup).indexer.environment.inventory
    discovery.remember_listing(tmp_path, Settings(), inventory, Cache())
    (tmp_path / "app.py").touch()
    (deep / "unseen.py").touch()
    quick = setup.list_files(is_quick=True)
    found = quick.files_named(["app.py", "unseen.py"])
    assert found == {"app.py": ["app.py", "a/b/c/d/app.py"]}
    assert str(deep / "run.folded") in quick.likely and not quick.is_complete
    assert "unseen.py" in setup.list_files().folders["a/b/c/d/"]
