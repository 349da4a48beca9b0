"""What an exported AFDO profile gains on Lua, and whether `hotlens bisect` finds a spoilt record.

    python -m benchmarks.feedback LUA_SOURCES FOLDER [--bisect]

LUA_SOURCES is the `src` folder of Lua 5.4. It needs clang-19 and perf; --bisect also valgrind.
"""

import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HOTLENS, REPOSITORY
from hotlens.formats.afdo import read_profile
from hotlens.formats.afdo.building import write_text
from hotlens.formats.afdo.records import Records
from hotlens.workflows.extract.replaying import median_interval

WORKLOAD = Path(__file__).with_name("workload.lua")
#: Debian 12's valgrind cannot read clang's DWARF 5.
CLANG = "clang-19 -O2 -gdwarf-4 -fdebug-info-for-profiling -DLUA_USE_POSIX".split()
PAIRS = 30
SPOILT = "luaV_execute"


def build(output, profile=None):
    sources = sorted(p for p in Path("src").glob("l*.c") if p.name not in ("luac.c", "ltests.c"))
    use = [f"-fprofile-sample-use={profile}", "-fsample-profile-use-profi"] if profile else []
    subprocess.run([*CLANG, *use, *sources, "-lm", "-o", output], check=True)


def seconds(binary):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([f"./{binary}", WORKLOAD, "8"], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def instructions(binary):
    """A count that a busy machine does not change, and so a decider that is never wrong."""
    tool = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        f"--cachegrind-out-file={os.devnull}",
    ]
    done = subprocess.run(
        [*tool, f"./{binary}", WORKLOAD, "1"], check=True, capture_output=True, text=True
    )
    return int(re.search(r"I\s+refs:\s+([\d,]+)", done.stderr)[1].replace(",", ""))


def report(old, new):
    ratios = []
    for pair in range(PAIRS):
        times = {binary: seconds(binary) for binary in (old, new)[:: -1 if pair % 2 else 1]}
        ratios.append(times[old] / times[new])
    print(
        "CPU time of {} over {}: {:.3f} ({:.3f} to {:.3f})".format(
            old, new, *median_interval(ratios)
        )
    )


def profile(name, rounds):
    record = ["record", "-F", "10000", "-o", f"{name}.data", "--", "./plain", WORKLOAD, str(rounds)]
    for arguments in (record, ["export", f"{name}.data", "-o", f"{name}.afdo"]):
        subprocess.run([*HOTLENS, *arguments], check=True, stdout=subprocess.DEVNULL)


def spoil(source, target):
    """Swap hot and cold within one function."""
    records = Records(read_profile(Path(source)))
    trees = {name: records.tree(name) for name in records.ranges}
    lines = [line for _, instance in trees[SPOILT].walk() for line in instance.lines.values()]
    mean = sum(line.count for line in lines) // len(lines)
    for line in lines:
        line.count = 0 if line.count else mean + 1
    with open(target, "wb") as file:
        write_text(trees, file)


def bisect():
    """The bad profile is of another run, so nearly every record differs from the good one."""
    profile("other", 100)
    spoil("other.afdo", "bad.afdo")
    build("spoilt", "bad.afdo")
    good, bad = instructions("tuned"), instructions("spoilt")
    print(
        f"instructions: plain {instructions('plain'):,}, tuned {good:,}, spoilt {bad:,}", flush=True
    )
    decide = shlex.join(
        [sys.executable, "-m", "benchmarks.feedback", "--decide", str((good + bad) // 2)]
    )
    Path("decider").write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(REPOSITORY))} exec {decide} "$1"\n'
    )
    Path("decider").chmod(0o755)
    options = "--good_prof good.afdo --bad_prof bad.afdo --external_decider ./decider --no_resume"
    subprocess.run(
        [*HOTLENS, "bisect", *options.split(), "--analysis_output_file", "result.json"], check=True
    )
    result = json.loads(Path("result.json").read_text())
    print(f"spoilt {SPOILT}; found {result['bisect_results']} in {result['decider_calls']} calls")


def main(first, second, third=None):
    if first == "--decide":
        try:
            build("candidate", third)
            count = instructions("candidate")
        except subprocess.CalledProcessError:
            sys.exit(127)
        sys.exit(int(count > int(second)))
    shutil.copytree(first, Path(second, "src"), dirs_exist_ok=True)
    os.chdir(second)
    build("plain")
    profile("good", 100)
    build("tuned", "good.afdo")
    report("plain", "tuned")
    if third == "--bisect":
        bisect()


if __name__ == "__main__":
    main(*sys.argv[1:])
