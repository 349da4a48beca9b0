"""Spelling SASS with NVIDIA's disassembler, the only one there is."""

import os
import shutil
import site
import subprocess
import sysconfig
import tempfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from hotlens.binary.cuda import sass
from hotlens.model.code import Code

MISSING = (
    "SASS needs nvdisasm, which was not found: `pip install nvidia-cuda-nvdisasm` "
    "(the extra hotlens[gpu]), or put the CUDA toolkit's on PATH"
)
_IN_WHEELS = ("nvidia/cu*/bin", "triton/backends/nvidia/bin")
_SECONDS = 120
#: From here on, the ``a`` variant knows every instruction of the plain one, and more.
_FIRST_WITH_VARIANTS = 90


def find_nvdisasm(workspace: Path) -> list[str]:
    """List the disassemblers: PATH's, then those of wheels. The workspace's own are never run."""
    ours = [Path(sysconfig.get_path(name)) for name in ("scripts", "purelib", "platlib")]
    packages = [*ours[1:], *([Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else [])]
    folders = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    folders += [f for top in packages for pattern in _IN_WHEELS for f in sorted(top.glob(pattern))]
    found = (shutil.which("nvdisasm", path=folder) for folder in folders)
    paths = dict.fromkeys(Path(path).resolve() for path in found if path)
    return [
        str(path)
        for path in paths
        if not path.is_relative_to(workspace) or any(path.is_relative_to(f.resolve()) for f in ours)
    ]


def with_sass(codes: Sequence[Code], programs: Sequence[str]) -> tuple[list[Code], str]:
    """Return the codes with text for their GPU instructions, and why any is still missing."""
    lacking = defaultdict(list)
    for index, code in enumerate(codes):
        if code.kind == "gpu" and code.offsets and not code.texts:
            lacking[code.architecture].append(index)
    result, note = list(codes), ""
    for architecture, indexes in lacking.items():
        failure = MISSING
        for program in programs:
            try:
                texts = _disassemble(program, architecture, [codes[i] for i in indexes])
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                failure = f"nvdisasm cannot read this {architecture} code ({error}); try another"
                continue
            for index, its in zip(indexes, texts, strict=True):
                result[index] = replace(codes[index], texts=its)
            break
        else:
            note = failure
    return result, note


def _disassemble(program: str, architecture: str, codes: Sequence[Code]) -> list[list[str]]:
    """Starting takes most of the time, so all the codes go in one file."""
    sm = int(architecture.removeprefix("sm_"))
    name = f"SM{sm}{'a' if sm >= _FIRST_WITH_VARIANTS else ''}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code").write_bytes(b"".join(code.data for code in codes))
        done = subprocess.run(
            [program, "--binary", name, "--no-dataflow", "code"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    starts = list(accumulate((len(code.data) for code in codes[:-1]), initial=0))
    texts = dict(_rows(done.stdout.splitlines(), starts))
    if done.returncode or not texts:
        raise ValueError(" ".join(done.stderr.split())[:200] or "it printed nothing")
    return [
        [texts.get(start + offset, "(bad)") for offset in code.offsets]
        for start, code in zip(starts, codes, strict=True)
    ]


def _rows(lines: Iterable[str], starts: list[int]) -> Iterator[tuple[int, str]]:
    for line in lines:
        if row := sass.ROW.match(line):
            offset = int(row[1], 16)
            yield offset, sass.tidied(row[2], starts[bisect_right(starts, offset) - 1])
