"""llvm-mca's estimates, where it is installed."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from hotlens.model.loops import Estimate

_NAMES = ("llvm-mca", *(f"llvm-mca-{version}" for version in range(30, 13, -1)))
_SECONDS = 20
_MOST_RUNS = 24
#: The triple, the model to fall back on, and how the assembler is told the syntax.
_TARGETS = {
    "x86-64": ("x86_64", "skylake-avx512", ".intel_syntax noprefix"),
    "aarch64": ("aarch64", "neoverse-v1", ""),
}
_BOTTLENECKS = {
    "Resource Pressure": "execution units",
    "Register Dependencies": "register dependencies",
    "Memory Dependencies": "memory dependencies",
}
#: What an instruction's text may hold. It comes from a decoder, but names come from the binary.
_PLAIN = re.compile(r"[a-z][\w .,+*:#!/\[\]{}-]*")


def find_mca(workspace: Path) -> str | None:
    """The workspace's own is never run."""
    folders = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    folders = [folder for folder in folders if not folder.resolve().is_relative_to(workspace)]
    found = (shutil.which(name, path=folder) for name in _NAMES for folder in folders)
    return next((p for p in found if p and not Path(p).resolve().is_relative_to(workspace)), None)


def estimates(
    program: str, architecture: str, bodies: Sequence[list[str]]
) -> list[Estimate | None]:
    """Model the bodies on this machine's processor or, if it cannot run them, on a common one."""
    triple, common, _ = _TARGETS[architecture]
    models, n_runs = dict.fromkeys((_host_cpu(program, triple) or common, common)), count()

    def of(part: Sequence[list[str]]) -> list[Estimate | None]:
        """One instruction that a model does not know fails a whole run."""
        for model in models:
            if next(n_runs) < _MOST_RUNS and (found := _run(program, architecture, model, part)):
                return list(found)
        half = len(part) // 2
        return of(part[:half]) + of(part[half:]) if half else [None] * len(part)

    return of(bodies)


def _host_cpu(program: str, triple: str) -> str:
    version = _output([program, "--version"], "")
    found = re.search(rf"Default target: {triple}.*\s+Host CPU: ([\w-]+)", version)
    return found[1] if found and found[1] not in ("generic", "x86-64") else ""


def _run(
    program: str, architecture: str, cpu: str, bodies: Sequence[list[str]]
) -> list[Estimate] | None:
    triple, _, directive = _TARGETS[architecture]
    rows = [directive, "top:"]
    for body in bodies:
        spelt = list(map(_for_assembler, body))
        if not all(map(_PLAIN.fullmatch, spelt)):
            return None
        rows += ["# LLVM-MCA-BEGIN", *spelt, "# LLVM-MCA-END"]
    options = ["-bottleneck-analysis", "-instruction-info=0", "-resource-pressure=0"]
    report = _output([program, f"-mtriple={triple}", f"-mcpu={cpu}", *options], "\n".join(rows))
    regions = report.split("Iterations:")[1:]
    counts = [re.search(r"(?s)(\d+).*?Total Cycles: +(\d+)", region) for region in regions]
    found = [
        Estimate(round(int(total[2]) / int(total[1]), 1), _bottleneck(region), cpu)
        for total, region in zip(counts, regions, strict=True)
        if total
    ]
    return found if len(found) == len(bodies) else None


def _for_assembler(text: str) -> str:
    text = text.partition("  # ")[0]
    if "gather" in text or "scatter" in text:  # LLVM spells their size and mask otherwise.
        return re.sub(r",(k\d),", r"{\1},", re.sub(r"\w+ ptr ", "", text))
    if "nop" in text:
        return "nop"
    if branch := re.match(r"(j\w+|b|b\.\w+|cbn?z \w+,|tbn?z \w+, \S+,|adrp? \w+,) ", text):
        return f"{branch[1]} top"
    return text


def _bottleneck(region: str) -> str:
    shares = {
        name: float(found[1])
        for label, name in _BOTTLENECKS.items()
        if (found := re.search(rf"{label} +\[ ([\d.]+)%", region))
    }
    worst = max(shares, key=shares.__getitem__, default="")
    return worst if shares.get(worst, 0) >= 20 else "instruction issue"


def _output(command: list[str], text: str) -> str:
    """Return nothing if it complained: it passes over what it cannot parse."""
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode or "error:" in done.stderr else done.stdout
