"""Reading a 100 MB text profile, and placing it by source alone, against `llvm-profdata show`.

Usage: python -m benchmarks.afdo [MEGABYTES]
"""

import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import HOTLENS, compare, measure

FUNCTIONS_PER_FILE = 50
STATEMENTS = (
    "  sum += context.values[index + {n}] * {n};\n",
    "  if (sum > context.limit) {{ sum = reduce(sum, {n}); }}\n",
    "  index = (index + {n}) % context.size;  // Wraps around.\n",
    '  trace("step {n}", sum);\n',
)


def write_profile(path, size):
    """Write functions with inlined instances and calls, with names as long as C++ has them.

    Returns how many have a record of their own.
    """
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
    return number


def write_sources(folder, n_functions):
    """Define the profile's functions, each long enough for nearly any record: 103 lines."""
    body = "".join(STATEMENTS[n % len(STATEMENTS)].format(n=n) for n in range(100))
    for first in range(1, n_functions + 1, FUNCTIONS_PER_FILE):
        functions = "".join(
            f"int Component::method{number}(const Context& context, int index) {{\n"
            f"  int sum = {number};\n{body}  return sum; }}\n"
            for number in range(first, min(first + FUNCTIONS_PER_FILE, n_functions + 1))
        )
        text = f'#include "engine.h"\nnamespace project::engine {{\n{functions}}}\n'
        Path(folder, f"component{first}.cpp").write_text(text)


def main(megabytes=100):
    profdata = shutil.which("llvm-profdata-19") or shutil.which("llvm-profdata")
    with tempfile.TemporaryDirectory() as folder:
        n_functions = write_profile(Path(folder, "profile.txt"), int(megabytes) * 10**6)
        print("| Input | hotlens functions | llvm-profdata show | Time | Memory |\n|-|-|-|-|-|")
        sides = (
            lambda: measure([*HOTLENS, "functions"], folder),
            lambda: measure([profdata, "show", "--sample", "profile.txt"], folder),
        )
        compare(f"{megabytes} MB text profile", *sides)
        write_sources(folder, n_functions)
        compare(f"the same, with the sources of its {n_functions:,} functions", *sides)


if __name__ == "__main__":
    main(*sys.argv[1:])
