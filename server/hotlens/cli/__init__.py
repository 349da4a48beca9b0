"""The command line: a thin shell over an open workspace. Private."""

import gc
import importlib
import io
import sys
from typing import Any

import click

from hotlens.model.problems import HotlensError, unforeseen
from hotlens.render.common.plain import printable

_OBJECTS_PER_COLLECTION = 100_000

#: Each is the click command of that name in the module of that name, imported when it is run.
_COMMANDS = (
    "status",
    "lines",
    "annotate",
    "code",
    "functions",
    "kernels",
    "tasks",
    "diff",
    "record",
    "bisect",
    "calls",
    "cluster",
    "extract",
    "report",
    "pack",
    "merge",
    "export",
    "cache",
    "demo",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HotlensError as error:
            raise click.ClickException(printable(str(error), keep="\n")) from None
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{where}{error.strerror or error}")) from None
        except Exception as error:
            raise click.ClickException(printable(unforeseen(error))) from None


@click.group("hotlens", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hotlens")
def _hotlens() -> None:
    """Show profiles, traces and generated code on the source lines they belong to."""


def document_of(arguments: list[str]) -> dict[str, Any]:
    """Run a command in this process, and return the JSON that it would print."""
    documents: list[dict[str, Any]] = []
    try:
        _hotlens.main(arguments, "hotlens", standalone_mode=False, obj=documents)
    except click.ClickException as error:
        raise HotlensError(error.format_message()) from None
    return documents[0]


def main() -> None:
    # Each collection walks a recording's frames or a snapshot, and finds next to no cycles.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    _hotlens(prog_name="hotlens")
