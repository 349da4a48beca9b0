"""``hotlens demo``."""

import os
import shlex
import shutil
from pathlib import Path

import click

from hotlens.cli._console import print_lines
from hotlens.model.answers import Selection
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Overview
from hotlens.render.common.terminal import styled
from hotlens.render.lines.tables import lines_text
from hotlens.workspace.core import Workspace

_BUNDLE = Path(__file__).parent.parent / "demo"
_HOT_SPOTS = 5


@click.command()
@click.argument(
    "folder",
    metavar="[DIR]",
    default="hotlens-demo",
    type=click.Path(file_okay=False, path_type=Path),
)
def demo(folder: Path) -> None:
    """Unpack a small workspace of real recordings, and show its hot spots."""
    _unpack(folder)
    snapshot = Workspace(folder).answer(Overview(Selection()))
    quoted = shlex.quote(str(folder))
    print_lines(
        [
            *lines_text(snapshot, None, None, _HOT_SPOTS),
            styled(f"The workspace is in {folder}. Next:", "bold"),
            styled(f"  hotlens annotate --root {quoted} jit-kernels/src/kernels.cpp"),
            styled(f"  hotlens code --root {quoted} jit-kernels/src/kernels.cpp:106"),
            styled(f"  code {quoted}"),
            "In VS Code with the Hotlens extension, open jit-kernels/src/kernels.cpp.",
            "In any other editor, set up `hotlens serve` as a language server.",
        ]
    )


def _unpack(folder: Path) -> None:
    """Copy what is missing, so that a second run keeps the user's edits."""
    if folder.exists() and any(folder.iterdir()) and not (folder / "jit-kernels").is_dir():
        raise HotlensError(f"{folder} is not empty; name a new folder")
    for source in _BUNDLE.rglob("*"):
        target = folder / source.relative_to(_BUNDLE)
        if source.is_file() and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
