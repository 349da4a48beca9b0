"""The manual's commands run, and its links lead somewhere.

A `console` block after `<!-- in: NAME -->` runs in a copy of tests/data/NAME. Any other
`hotlens` command in a code block must at least exist, with all of its options.
"""

import re
import shlex

import click
import pytest

from hotlens.cli import _hotlens
from tests.support import REPOSITORY, run

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(name, block, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, (name, block) in enumerate(
        re.findall(r"<!-- in: (\S+) -->\n```console\n(.*?)```", page.read_text(), re.DOTALL)
    )
]


@pytest.mark.parametrize(("name", "block"), EXAMPLES)
def test_an_example_prints_what_it_shows(workspace, name, block):
    root = workspace(name)
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "hotlens"
        printed = " ".join(run(root, *arguments).stdout.split())
        for line in shown:
            for part in line.split("…"):
                assert " ".join(part.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_options_and_links_exist(page):
    text = page.read_text()
    context = click.Context(_hotlens)
    for name, rest in re.findall(
        r"(?:`|^\$ |^ {4}|^|bin/)hotlens ([a-z]+)([^`\n|#&]*)", text, re.M
    ):
        command = _hotlens.get_command(context, name)
        assert command, name
        known = {option for parameter in command.get_params(context) for option in parameter.opts}
        assert set(re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest.split(" -- ")[0])) <= known, rest
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
