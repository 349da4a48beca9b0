"""Costs per line from perf and llvm-symbolizer alone, for recordings with call chains."""

import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from functools import cache

from tests.support import program


def output(*command, cwd=None, stdin=None):
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def expected_lines(root, recording, *, is_unwound=False):
    """Return {(event, file, line): (self, total)}. Addresses come from perf's symbol+offset."""
    fields = ["--no-inline", "--no-demangle", "-F", "event,ip,sym,symoff,dso"]
    text = output("perf", "script", "-i", recording, *fields, cwd=root)
    samples, wanted = [], defaultdict(set)
    for block in text.strip().split("\n\n"):
        event, *lines = block.strip().split("\n")
        frames = []
        for depth, line in enumerate(lines):
            found = re.search(r"(\S+)\+0x(\w+) \((.*)\)$", line)
            if found and found[3].startswith(str(root)) and found[1] in _symbols(found[3]):
                # perf's own unwinder has already stepped back into the call.
                back = depth > 0 and not is_unwound
                frames.append((found[3], _symbols(found[3])[found[1]] + int(found[2], 16) - back))
                wanted[found[3]].add(frames[-1][1])
        samples.append((event.rstrip(": "), frames))
    places = {binary: _places(root, binary, addresses) for binary, addresses in wanted.items()}
    own, total = Counter(), Counter()
    for event, frames in samples:
        stack = [(event, *place) for binary, address in frames for place in places[binary][address]]
        own.update(stack[:1])
        total.update(set(stack))
    return {key: (own[key], total[key]) for key in total}


def assert_agree(found, expected, root):
    """Compare exactly, but for the samples in system code, which keeps no frame pointer.

    perf's chain then skips a caller, and gives its time to the line of the next one.
    """
    text = output("perf", "script", "-G", "-F", "ip,dso", cwd=root)
    doubtful = sum(str(root) not in line for line in text.splitlines())
    pairs = [(found.get(key, (0, 0)), expected.get(key, (0, 0))) for key in found | expected]
    assert all(0 <= ours[1] - theirs[1] <= doubtful for ours, theirs in pairs), (found, expected)
    assert sum(max(theirs[0] - ours[0], 0) for ours, theirs in pairs) <= doubtful, (found, expected)
    assert sum(ours[0] - theirs[0] for ours, theirs in pairs) <= 0, (found, expected)


def found_lines(rows):
    return {
        (row["metric"], row["file"], row["line"]): (row["self"], row["total"])
        for row in rows
        if row["unit"] == "samples" and row["total"]
    }


@cache
def _symbols(binary):
    rows = map(str.split, output("nm", "--defined-only", binary).splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def _places(root, binary, addresses):
    symbolizer = program("llvm-symbolizer-19", "llvm-symbolizer")
    asked = "".join(f"{address:#x}\n" for address in addresses)
    answers = output(symbolizer, "--output-style=JSON", f"--obj={binary}", stdin=asked)
    return {
        address: [
            (os.path.relpath(frame["FileName"], root), frame["Line"])
            for frame in json.loads(answer)["Symbol"]
            if frame["Line"] and frame["FileName"].startswith(str(root))
        ]
        for address, answer in zip(addresses, answers.splitlines(), strict=True)
    }
