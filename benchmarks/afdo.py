"""Reading a 100 MB text profile, against `llvm-profdata show`.

Usage: python -m benchmarks.afdo [MEGABYTES]
"""

import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import HOTLENS, compare, measure


def write_profile(path, size):
    """Write functions with inlined instances and calls, with names as long as C++ has them."""
    generator = random.Random(1)

    def name(number):
        word = f"method{number}"
        return f"_ZN7project6engine9Component{len(word)}{word}ERKNS_7ContextEi"

    def body(depth):
        indent, offset = " " * depth, 0
        for _ in range(generator.randint(1, 40 if depth == 1 else 6)):
            offset += generator.randint(1, 3)
            place = f"{offset}.{generator.randint(1, 9)}" if generator.random() < 0.3 else offset
            count = int(10 ** generator.uniform(0, 6))
            call = f" {name(generator.randrange(50_000))}:{count}" * (generator.random() < 0.1)
            yield f"{indent}{place}: {count}{call}\n"
        for site in range(generator.randint(0, (8, 3, 2, 1, 0)[depth - 1])):
            callee = name(int(20_000 ** generator.random()))
            yield f"{indent}{site + 1}: {callee}:{generator.randrange(10**7)}\n"
            yield from body(depth + 1)

    with open(path, "w") as file:
        number = 0
        while size > 0:
            number += 1
            heading = f"{name(number)}:{generator.randrange(10**8)}:{generator.randrange(1000)}\n"
            size -= file.write(heading + "".join(body(1)))


def main(megabytes=100):
    profdata = shutil.which("llvm-profdata-19") or shutil.which("llvm-profdata")
    with tempfile.TemporaryDirectory() as folder:
        write_profile(Path(folder, "profile.txt"), int(megabytes) * 10**6)
        print("| Input | hotlens functions | llvm-profdata show | Time | Memory |\n|-|-|-|-|-|")
        compare(
            f"{megabytes} MB text profile",
            lambda: measure([*HOTLENS, "functions"], folder),
            lambda: measure([profdata, "show", "--sample", "profile.txt"], folder),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
