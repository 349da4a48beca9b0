"""Whether each cure in tests/data/loops is faster than the loop that it cures.

    python -m benchmarks.loops

Each figure is the loop's CPU time over its twin's, the least of several turns. It exits with 1 if
a cure is no faster in a build that has the cause.
"""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.loops.corpus import BUILDS, CORPUS, compile_corpus, pairs

SIZE, TURNS = 1000, 3
LEAST_GAIN = 1.05
BOTH = ("gcc", "clang-19")
#: Remedies that change the flags: the compilers that need them, the loop, and the flags before and
#: after.
FLAGS = [
    (["gcc"], "axpy", "-O0", "-O2"),
    (["gcc"], "axpy", "-O2", "-O3"),
    (BOTH, "gray", "-O3", "-O3 -march=native"),
    (BOTH, "roots", "-O3", "-O3 -fno-math-errno"),
    (["gcc"], "clamp", "-O3", "-O3 -fno-trapping-math"),
    (BOTH, "largest", "-O3", "-O3 -ffast-math"),
    (BOTH, "rotate", "-O3", "-O3 -fcx-limited-range"),
    (BOTH, "impedance", "-O3", "-O3 -fcx-limited-range"),
    (["clang-19"], "floors", "-O2", "-O2 -march=native"),
    (["gcc"], "ones", "-O2", "-O2 -march=native"),
    (["gcc"], "limits", "-O2", "-O2 -march=native -ffast-math"),
    (["gcc"], "powers", "-O2", "-O3 -ffast-math"),
    (["clang-19"], "powers", "-O2", "-O3 -ffast-math -fveclib=libmvec"),
]
#: Remedies that change the input, or whose cause only events show: the loop and its size, before
#: and after.
INPUTS = {
    "remainder, padded from 7 to 8": (["gcc"], ("sum_cured", 7), ("sum_cured", 8)),
    "scalar fallback": (BOTH, ("overlap", SIZE), ("overlap_cured", SIZE)),
    "std::map to a sorted array": (["gcc"], ("tree", SIZE), ("tree_cured", SIZE)),
    "cache-misses": (["gcc"], ("columns", 256), ("columns_cured", 256)),
    "mispredictions": (["gcc"], ("coin", SIZE), ("coin_cured", SIZE)),
}


@cache
def build(top, compiler, flags):
    folder = Path(tempfile.mkdtemp(dir=top))
    compile_corpus(folder, compiler, *flags.split(), "-falign-loops=64")
    others = [CORPUS / "driver.c", CORPUS / "trees.cpp"]
    link = [compiler, "-O2", *others, "loops.o", "-rdynamic", "-lstdc++", "-lm", "-ldl"]
    subprocess.run([*link, "-o", "run"], cwd=folder, check=True)
    return folder / "run"


def gain(before, after):
    """Each side is a program, a loop and a size."""
    repeats = "4" if before[1] == "columns" else str(100_000 // before[2])
    turns = [
        [float(subprocess.check_output([*map(str, side), repeats])) for side in (before, after)]
        for _ in range(TURNS)
    ]
    slow, fast = map(min, zip(*turns, strict=True))
    return slow / fast


def others(top):
    for compilers, loop, *flags in FLAGS:
        for compiler in compilers:
            sides = ((build(top, compiler, each), loop, SIZE) for each in flags)
            yield f"{loop}, {compiler} {' to '.join(flags)}", *sides
    for title, (compilers, *sides) in INPUTS.items():
        level = "-O3" if "fallback" in title else "-O2"
        for compiler in compilers:
            yield f"{title}, {compiler}", *((build(top, compiler, level), *side) for side in sides)


def main(top):
    native = {name: each for name, each in BUILDS.items() if not name.startswith("arm")}
    programs = {name: build(top, *each) for name, each in native.items()}
    print(f"| loop | cause | {' | '.join(native)} |\n|---|---|{'--:|' * len(native)}")
    gains = []
    for pair in pairs():
        row = [
            gain((program, pair.name, SIZE), (program, f"{pair.name}_cured", SIZE))
            if pair.is_in(name)
            else None
            for name, program in programs.items()
        ]
        gains += filter(None, row)
        cells = " | ".join(f"{each:.1f}×" if each else "" for each in row)
        print(f"| {pair.name} | {pair.cause} | {cells} |", flush=True)
    for title, before, after in others(top):
        gains.append(gain(before, after))
        print(f"{title}: {gains[-1]:.1f}×", flush=True)
    n_failed = sum(each < LEAST_GAIN for each in gains)
    print(f"{len(gains) - n_failed} of {len(gains)} are faster, by {min(gains):.2f}× at the least")
    return bool(n_failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
