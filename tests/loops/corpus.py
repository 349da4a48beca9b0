"""The loops of tests/data/loops, and what their comments say of them."""

import re
import shutil
import subprocess
from typing import NamedTuple

from tests.support import DATA

CORPUS = DATA / "loops"
COMPILERS = {"gcc": "gcc", "clang": "clang-19", "arm": "aarch64-linux-gnu-gcc"}
BUILDS = {
    f"{name}-{level}": (compiler, f"-{level}")
    for name, compiler in COMPILERS.items()
    for level in ("O2", "O3")
}


class Pair(NamedTuple):
    name: str
    cause: str
    builds: list[str]
    line: int
    cured_lines: list[int]

    def is_in(self, build):
        return not self.builds or build in self.builds


def pairs():
    found = []
    for number, row in enumerate((CORPUS / "loops.c").read_text().splitlines(), 1):
        if head := re.search(r"LOOP\((\w+)", row):
            name = head[1]
        if mark := re.search(r"/\* has ([\w-]+):?(.*) \*/", row):
            found.append(Pair(name, mark[1], mark[2].split(), number, []))
        elif "/* cured */" in row:
            found[-1].cured_lines.append(number)
    return found


def lines_marked(mark):
    rows = (CORPUS / "loops.c").read_text().splitlines()
    return {number for number, row in enumerate(rows, 1) if f"/* {mark} */" in row}


def compile_corpus(folder, compiler, *flags):
    for name in ("loops.c", "loops.h"):
        shutil.copy(CORPUS / name, folder)
    subprocess.run(
        [compiler, *flags, "-g", "-fopenmp-simd", "-c", "loops.c"], cwd=folder, check=True
    )
