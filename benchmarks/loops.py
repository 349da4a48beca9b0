"""Whether each cure in tests/data/loops is faster than the loop that it cures.

    python -m benchmarks.loops

Each figure is the loop's CPU time over its twin's, the least of several turns. It exits with 1 if
a cure is no faster in a build that has the cause.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.loops.corpus import BUILDS, CORPUS, compile_corpus, pairs

SIZE, TURNS = 1000, 3
LEAST_GAIN = 1.05
#: Remedies that change the build or the input, or whose cause only events show. Before and after:
#: the loop, gcc's flags and the size.
OTHERS = {
    "unoptimized: -O2": (("axpy", "-O0", SIZE), ("axpy", "-O2", SIZE)),
    "scalar: -O3": (("axpy", "-O2", SIZE), ("axpy", "-O3", SIZE)),
    "scalar: errno": (("roots", "-O3", SIZE), ("roots", "-O3 -fno-math-errno", SIZE)),
    "scalar: branch": (("clamp", "-O3", SIZE), ("clamp", "-O3 -fno-trapping-math", SIZE)),
    "remainder: pad 7 to 8": (("sum_cured", "-O2", 7), ("sum_cured", "-O2", 8)),
    "cache-misses": (("columns", "-O2", 256), ("columns_cured", "-O2", 256)),
    "mispredictions": (("coin", "-O2", SIZE), ("coin_cured", "-O2", SIZE)),
}


def build(folder, compiler, flags):
    folder.mkdir()
    compile_corpus(folder, compiler, *flags.split(), "-falign-loops=64")
    link = [
        compiler,
        "-O2",
        CORPUS / "driver.c",
        "loops.o",
        "-rdynamic",
        "-lm",
        "-ldl",
        "-o",
        "run",
    ]
    subprocess.run(link, cwd=folder, check=True)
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


def main(top):
    native = {name: each for name, each in BUILDS.items() if not name.startswith("arm")}
    programs = {name: build(top / name, *each) for name, each in native.items()}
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
    for number, (title, sides) in enumerate(OTHERS.items()):
        built = [
            (build(top / f"{number}-{side}", "gcc", flags), loop, size)
            for side, (loop, flags, size) in enumerate(sides)
        ]
        gains.append(gain(*built))
        print(f"{title}, by gcc: {gains[-1]:.1f}×", flush=True)
    n_failed = sum(each < LEAST_GAIN for each in gains)
    print(f"{len(gains) - n_failed} of {len(gains)} are faster, by {min(gains):.2f}× at the least")
    return bool(n_failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
