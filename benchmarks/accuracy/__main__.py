"""Build and record real programs, and compare each line's samples with independent tools'.

    python -m benchmarks.accuracy [--folder FOLDER] [--lines] [PROGRAM...]

docs/accuracy.md has the method, and what this needs.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy.packages import run
from benchmarks.accuracy.programs import PROGRAMS
from benchmarks.accuracy.references import Costs
from benchmarks.harness import HOTLENS

COLUMNS = "Program|Build|Samples|Reference places|Right|Wrong|Withheld|Totals equal".split("|")


def prepare(program, folder):
    """Build and record a program unless that has been done, and return its root and version."""
    home = folder / program.name
    root, built, recorded = home / "source", home / "built", home / "recorded"
    if not built.exists():
        shutil.rmtree(home, ignore_errors=True)
        root.mkdir(parents=True)
        version = program.fetch(root)
        run(program.build, root)
        built.write_text(version)
    if not (recorded.exists() and (root / program.recording).exists()):
        for path, text in program.inputs.items():
            (root / path).write_text(text)
        with tempfile.TemporaryDirectory() as user:
            run(program.record, root, _private(user))
        recorded.touch()
    return root, built.read_text()


def shown(root, recording):
    """Return what `hotlens lines` shows, with no settings and an empty cache and store."""
    with tempfile.TemporaryDirectory() as user:
        answer = run([*HOTLENS, "lines", "--json", "--only", recording], root, _private(user))
    costs = Costs()
    for row in json.loads(answer)["lines"]:
        if row["unit"] == "samples":
            costs.self[row["file"], row["line"]] += row["self"] or 0
            costs.total[row["file"], row["line"]] += row["total"] or 0
    return costs


def score(ours, theirs):
    """Return the samples placed right, placed wrong and withheld, from two counts by line."""
    right, wrong = (ours & theirs).total(), (ours - theirs).total()
    return right, wrong, max(theirs.total() - right - wrong, 0)


def compare(program, folder, with_lines):
    """Print a program's row, and return whether it meets the aim."""
    root, version = prepare(program, folder)
    theirs, ours = program.reference(root, program.recording), shown(root, program.recording)
    if not (placed := theirs.self.total()):
        raise RuntimeError("the reference places no sample")
    right, wrong, withheld = score(ours.self, theirs.self)
    lines = +theirs.total | +ours.total
    equal = sum(ours.total[line] == theirs.total[line] for line in lines)
    _print_row(
        f"{program.name} {version}",
        program.kind,
        f"{theirs.samples:,}",
        f"{placed:,}",
        *(f"{count / placed:.2%}" if count else "0" for count in (right, wrong, withheld)),
        f"{equal:,} of {len(lines):,}" if theirs.total else "none",
    )
    for column in ("self", "total")[: 1 + bool(theirs.total)] if with_lines else ():
        mine, other = getattr(ours, column), getattr(theirs, column)
        for (file, line), _ in ((mine - other) + (other - mine)).most_common():
            counts = f"{mine[file, line]}, not {other[file, line]}"
            print(f"{file}:{line}: {column} is {counts}", file=sys.stderr)
    return not wrong and right >= 0.99 * placed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path, help="keep builds and recordings here, for reuse")
    parser.add_argument("--lines", action="store_true", help="list the lines that differ")
    programs = {program.name: program for program in PROGRAMS}
    parser.add_argument("programs", nargs="*", help=f"some of {', '.join(programs)}")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(programs):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    _print_row(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    passed = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve() / "hotlens-accuracy"
        for name in options.programs or programs:
            try:
                passed.append(compare(programs[name], folder, options.lines))
            except RuntimeError as error:
                print(f"{name}: {error}", file=sys.stderr)
                passed.append(False)
    return int(not all(passed))


def _private(folder):
    return {"XDG_CACHE_HOME": f"{folder}/cache", "XDG_STATE_HOME": f"{folder}/state"}


def _print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())
