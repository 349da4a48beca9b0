"""Running Hotlens as a user does, and reading the answers of independent tools."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from hotlens.cli import _hotlens
from hotlens.model.answers import Selection
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Overview
from hotlens.workspace.core import Setup, Workspace

REPOSITORY = Path(__file__).parent.parent
DATA = REPOSITORY / "tests" / "data"
HOTLENS = [sys.executable, "-m", "hotlens"]


def run(root, *arguments, status=0, env=None):
    """Run the command in a folder and check how it ends."""
    done = subprocess.run(
        [*HOTLENS, *map(str, arguments)],
        cwd=root,
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert "Hotlens has a bug" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def ask(root, command, *arguments, status=0):
    """Return a command's JSON."""
    return json.loads(run(root, command, "--json", *arguments, status=status).stdout)


def document_of(arguments):
    """Return a command's JSON from this process, which is quicker than starting one."""
    result = CliRunner().invoke(_hotlens, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code and not result.stdout:
        raise HotlensError(result.stderr.partition("Error: ")[2].strip())
    return json.loads(result.stdout)


def answer(root, command, *arguments):
    return document_of([command, "--json", "--root", root, *arguments])


def overview(root, *recordings):
    """Return a workspace, and its snapshot of some recordings or of the newest."""
    only = tuple(str(root / path) for path in recordings)
    workspace = Workspace(Setup(str(root), only))
    return workspace, workspace.answer(Overview(Selection(only=only)))


def status_of(root, recording):
    """Return one recording's entry in `hotlens status`, whatever its state."""
    command = [*HOTLENS, "status", "--json", "--only", str(recording)]
    done = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", timeout=300)
    assert "Traceback" not in done.stderr, done.stderr
    (entry,) = [r for r in json.loads(done.stdout)["recordings"] if r["state"] != "unread"]
    return entry


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def public(name):
    """Return a path in other people's data, which is not part of the repository, or skip."""
    path = REPOSITORY.parent / "shared" / "public" / name
    if not path.exists():
        pytest.skip(f"no public data: {name}")
    return path


def program(*names):
    """Return the first of these programs that is installed, or skip."""
    for name in names:
        if found := shutil.which(name):
            return found
    return pytest.skip(f"{names[0]} is not installed")


def self_costs(rows, unit="samples"):
    """Reduce the rows of `hotlens lines` to {(file, line): self}."""
    costs = Counter()
    for row in rows:
        if row["unit"] == unit and int(row["self"] or 0):
            costs[row["file"], int(row["line"])] += int(row["self"])
    return dict(costs)


def assert_lines_match(rows, answers, recording):
    """Compare `hotlens lines` with a recording's rows of an expected.tsv.

    An empty cell is not checked, and the metric `*` stands for any.
    """
    expected = [row for row in table(answers) if row["recording"] == recording]
    assert expected
    for metric, unit in {(row["metric"], row["unit"]) for row in expected}:
        wanted = [row for row in expected if (row["metric"], row["unit"]) == (metric, unit)]
        for column in ("self", "total"):
            cells = {(row["file"], int(row["line"])): row[column] for row in wanted}
            if not any(cells.values()):
                continue
            found = Counter()
            for row in rows:
                if row["unit"] == unit and metric in ("*", row["metric"]):
                    found[row["file"], row["line"]] += row[column] or 0
            checked = [place for place in {*cells, *found} if cells.get(place) != ""]
            assert {p: found[p] for p in checked} == {p: int(cells.get(p, 0)) for p in checked}
