"""``hotlens compile``."""

import time
from collections.abc import Iterator
from pathlib import Path

import click

from hotlens.cli._console import print_json, print_lines, warn
from hotlens.cli._request import json_option, root_option
from hotlens.commands.request import Request, SharedOptions
from hotlens.index.cache import file_signature
from hotlens.model.listings import Listing
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, UsageError
from hotlens.model.questions import CompiledUnit
from hotlens.render.code.listing import render_listing
from hotlens.render.common.plain import printable
from hotlens.workflows.compile import compile_file
from hotlens.workspace.edits import origin_follower

_POLL_SECONDS = 0.2


@click.command()
@click.argument("file", type=click.Path())
@click.option(
    "--database",
    "-p",
    type=click.Path(exists=True, path_type=Path),
    help="A compile_commands.json or its folder [default: the newest that has FILE].",
)
@click.option("--watch", is_flag=True, help="Compile at every save, and list what changed.")
@root_option
@json_option
def compile(file: str, database: Path | None, watch: bool, root: Path, as_json: bool) -> None:
    """Compile one file as its build does, for `code` and `loops` to show.

    It runs the file's command in compile_commands.json with debug lines and optimisation remarks,
    and writes only into the cache.
    """
    if watch and as_json:
        raise UsageError("--watch prints no JSON")
    request = Request(SharedOptions(str(root)), as_json, warn)
    source = request.source(file)
    if database and database.is_dir():
        database /= "compile_commands.json"
    if not watch:
        _compile(request, source, database, lists_changes=False)
    seen = None
    while watch:
        if (signature := file_signature(source)) and signature != seen:
            seen = signature
            try:
                _compile(request, source, database, lists_changes=True)
            except HotlensError as error:
                click.echo(printable(str(error), keep="\n"), err=True)
        time.sleep(_POLL_SECONDS)


def _compile(request: Request, file: str, database: Path | None, *, lists_changes: bool) -> None:
    workspace = request.workspace
    inventory = workspace.indexer.environment.inventory
    outcome = compile_file(workspace.root, inventory, file, str(database) if database else None)
    if outcome.messages:
        click.echo(printable(outcome.messages, keep="\n"), err=True)
    listings = workspace.answer(CompiledUnit((), request.selection.filter, "intel", file))
    changed = [each for each in listings if each.n_removed or each.n_new]
    name, unit = workspace.relative(file), workspace.relative(outcome.compiled.unit)
    if request.as_json:
        functions = [
            {
                "name": each.name,
                "instructions": len(each.instructions),
                "new": None if each.n_removed is None else each.n_new,
                "removed": each.n_removed,
            }
            for each in listings
        ]
        document = {"file": name, "unit": unit, "database": workspace.relative(outcome.database)}
        rest = {"command": outcome.command, "object": outcome.compiled.object}
        print_json(document | rest | {"functions": functions})
        return
    lines = [
        f"Compiled {unit} as in {workspace.relative(outcome.database)}: "
        f"{counted(len(listings), 'function')}.",
        f"See `hotlens code {name}:LINE` and `hotlens loops {name}`.",
    ]
    lines += [f"  {x.name}: {x.n_new:,} new, {x.n_removed:,} gone" for x in changed]
    lines += ["  No instruction changed."] if outcome.compiled.previous and not changed else []
    print_lines(map(printable, lines))
    if lists_changes:
        print_lines(_listed(changed, str(workspace.root)))


def _listed(listings: list[Listing], root: str) -> Iterator[str]:
    for listing in listings:
        yield from ["", *render_listing(listing, root, origin_follower(listing.sources)).coloured()]
