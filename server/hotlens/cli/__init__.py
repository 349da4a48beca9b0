"""The command line: a thin shell over an open workspace. Private."""

import gc
import io
import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

from hotlens.cli.asking import PARAMETERS, asking_command
from hotlens.model.problems import HotlensError, UsageError, unforeseen
from hotlens.model.process import take_over
from hotlens.render.common.plain import printable

#: Each is the click command of that name in the module of that name, imported when it is run.
_OWN = """
    record compile scale bisect calls cluster extract bench
    report pack merge export cache demo serve
""".split()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*PARAMETERS, *_OWN]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in PARAMETERS:
            return asking_command(cmd_name)
        return resolve_name(f"{__name__}.{cmd_name}:{cmd_name}") if cmd_name in _OWN else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable(str(error))) from None
        except HotlensError as error:
            raise click.ClickException(printable(str(error), keep="\n")) from None
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            raise click.ClickException(printable(unforeseen(error))) from None


@click.group("hotlens", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hotlens")
def _hotlens() -> None:
    """Show profiles, traces and generated code on the source lines they belong to."""


def main() -> None:
    take_over()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    is_question = bool(sys.argv[1:2]) and sys.argv[1] in PARAMETERS
    if is_question:  # No program of the user's will inherit it.
        # Importing numpy would start a spinning thread on every core.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        _hotlens(prog_name="hotlens")
    except SystemExit as end:
        if is_question and not end.code:
            os._exit(0)  # click has flushed all output, and freeing every object takes time.
        raise
    finally:
        gc.freeze()  # Or the interpreter searches a whole recording for cycles as it ends.
