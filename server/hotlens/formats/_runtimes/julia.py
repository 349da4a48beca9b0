"""Julia's jitdump has no inlining and often zeros for code, so a hook asks Julia for both."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hotlens.formats._runtimes.contract import Named, Setting
from hotlens.model.frames import SourceLine

_NAME = re.compile(r"(julia|japi[13]|jfptr|jlcapi)_(.+)_\d+")
#: For a jitdump that the hook has not completed.
MISSING = "Julia's own jitdump gives inlined code only its innermost line, often one of Base's"
REMEDY = (
    "Hotlens gets the callers and the code from Julia as it exits: make `julia` itself the "
    "recorded command, and let it end normally"
)


def switches(setting: Setting) -> dict[str, str]:
    return {"ENABLE_JITPROFILING": "1", "JITDUMPDIR": str(setting.folder)}


def with_hook(command: Sequence[str], hook: Path) -> list[str]:
    """No variable makes Julia load a file, so the hook goes on its command line."""
    if not command or not re.fullmatch(r"julia[-\d.]*", os.path.basename(command[0])):
        return list(command)
    # juliaup wants its +CHANNEL first.
    at = 2 if command[1:2] and command[1].startswith("+") else 1
    return [*command[:at], f"--load={hook}", *command[at:]]


def line(file: str, number: int, function: str) -> SourceLine:
    """Base's files are named ``./float.jl``, and must not be taken for the user's namesakes."""
    file = f"/usr/share/julia/base/{file[2:]}" if file.startswith("./") else file
    file = re.sub(r".*(?=/usr/share/julia/)", "", file)
    return SourceLine(file, max(number, 0), function.removesuffix(";"))


def is_its_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def named(name: str) -> Named | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    return Named(name, is_runtime=True) if match[1] in ("jfptr", "jlcapi") else Named(match[2])
