"""Decider calls of `hotlens bisect` on generated cases, counted by the decider itself.

Usage: python -m benchmarks.bisection [N [SEEDS [CASE...]]]
       python -m benchmarks.bisection make CASE N SEED DIR
       python -m benchmarks.bisection score DIR RESULT.json
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import HOTLENS


class Case(NamedTuple):
    group_sizes: tuple[int, ...]
    #: The mean number of calls that is promised at 1,000 functions.
    most_calls: int
    skips: float = 0.0
    noise: float = 0.0
    #: Which profile alone has the culprit.
    side: str = ""


CASES = {
    "single": Case((1,), 14),
    "five": Case((1,) * 5, 62),
    "pair": Case((2,), 26),
    "triple": Case((3,), 38),
    "single_pair": Case((1, 2), 40),
    "skip": Case((1,), 18, skips=0.1),
    "bad_only": Case((1,), 18, side="bad"),
    "good_only": Case((1,), 18, side="good"),
    "flaky": Case((1,), 45, noise=0.05),
}

DECIDER = """\
import json, os, random, sys

def records(path):
    found, rows = {}, None
    for row in open(path):
        if row.strip() and not row[0].isspace():
            rows = found[row.rsplit(":", 2)[0]] = set()
        if row.strip():
            rows.add(tuple(row.split()))
    return found

def verdict():
    case = json.load(open(f"{here}/case.json"))
    good, bad, mix = map(records, (f"{here}/good.txt", f"{here}/bad.txt", sys.argv[1]))
    if any(mix.get(name) not in (good.get(name), bad.get(name)) for name in {*good, *bad, *mix}):
        return 127
    is_bad = any(all(mix.get(name) == bad.get(name) for name in its) for its in case["groups"])
    chance = random.Random(f"{case['seed']} {len(open(f'{here}/calls.log').readlines())}")
    if chance.random() < case["skips"]:
        return 125
    return int(is_bad ^ (chance.random() < case["noise"]))

here = os.path.dirname(os.path.abspath(__file__))
try:
    status = verdict()
except Exception:
    status = 127
with open(f"{here}/calls.log", "a") as log:
    log.write(f"{status}\\n")
sys.exit(status)
"""


def make(name, size, seed, folder):
    """Write good.txt, bad.txt and a decider, and return the arguments of `hotlens bisect`."""
    case, size, folder = CASES[name], int(size), Path(folder)
    generator = random.Random(f"{name} {seed}")
    n_own = size // 20 if case.side else 0
    names = [f"f{number:08x}" for number in generator.sample(range(2**32), size + 2 * n_own)]
    own = {"": names[:size], "good": names[size : size + n_own], "bad": names[size + n_own :]}
    culprits = iter(generator.sample(own[case.side], sum(case.group_sizes)))
    groups = [[next(culprits) for _ in range(n)] for n in case.group_sizes]
    folder.mkdir(parents=True, exist_ok=True)
    for parity, side in enumerate(("good", "bad")):
        records = []
        for function in sorted(own[""] + own[side]):
            counts = [2 * generator.randrange(5000) + parity for _ in range(2)]
            records.append(f"{function}:{sum(counts)}:{counts[0]}\n")
            records += [f" {offset}: {count}\n" for offset, count in enumerate(counts)]
        (folder / f"{side}.txt").write_text("".join(records))
    (folder / "case.json").write_text(
        json.dumps({**case._asdict(), "groups": groups, "seed": seed})
    )
    (folder / "calls.log").write_text("")
    (folder / "decider").write_text(f"#!{sys.executable} -IS\n{DECIDER}")
    (folder / "decider").chmod(0o755)
    return [
        *("bisect", "--good_prof", folder / "good.txt", "--bad_prof", folder / "bad.txt"),
        *("--external_decider", folder / "decider"),
        *("--analysis_output_file", folder / "result.json"),
        *(("--noise", str(case.noise)) if case.noise else ()),
    ]


def score(folder, result):
    """Return whether a result is exact, and how many calls it took."""
    case, result = (json.loads(Path(its).read_text()) for its in (f"{folder}/case.json", result))
    found = result["bisect_results"]
    is_exact = (
        sorted(found["individuals"]) == sorted(its[0] for its in case["groups"] if len(its) == 1)
        and sorted(map(sorted, found["ranges"]))
        == sorted(sorted(g) for g in case["groups"] if g[1:])
        and all(result[f"{s}_only_functions"] == (case["side"] == s) for s in ("good", "bad"))
    )
    return is_exact, len(Path(folder, "calls.log").read_text().split())


def measure(name, size, seed):
    with tempfile.TemporaryDirectory() as folder:
        command = [*HOTLENS, *make(name, size, seed, folder), "--no_resume", "--seed", str(seed)]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return score(folder, f"{folder}/result.json")


def main(size=1000, n_seeds=10, *names):
    print("| Case | Exact | Mean calls | Most | Promised at 1,000 |\n|-|-|-|-|-|")
    for name in names or CASES:
        exact, calls = zip(*(measure(name, size, s) for s in range(int(n_seeds))), strict=True)
        figures = f"{statistics.mean(calls):.1f} | {max(calls)} | {CASES[name].most_calls}"
        print(f"| {name} | {sum(exact)} of {n_seeds} | {figures} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", *arguments]:
            make(*arguments)
        case ["score", *arguments]:
            is_exact, n_calls = score(*arguments)
            print(f"exact={'yes' if is_exact else 'no'} calls={n_calls}")
            sys.exit(not is_exact)
        case arguments:
            main(*arguments)
