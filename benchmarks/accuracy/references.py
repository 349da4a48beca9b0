"""The cost of each line according to other tools. Nothing here uses Hotlens."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from benchmarks.accuracy.packages import run

_FRAME = re.compile(r"^\t\s*([0-9a-f]+) \((.*)\)$", re.MULTILINE)


@dataclass
class Costs:
    """Samples by (file in the workspace, line)."""

    samples: int = 0
    self: Counter = field(default_factory=Counter)
    total: Counter = field(default_factory=Counter)

    def add(self, root, frames, count=1):
        """Count a stack of (path, line), innermost first."""
        places = [(file, line) for path, line in frames if line and (file := _inside(root, path))]
        self.samples += count
        self.self.update(dict.fromkeys(places[:1], count))
        self.total.update(dict.fromkeys(places, count))


def perf(root, recording):
    """perf unwinds the stacks, and llvm-symbolizer gives each address's inlined frames."""
    script = ["perf", "script", "--no-inline", "--max-stack=4096", "-F", "tid,ip,dso", "-i"]
    stacks = Counter(
        # These are file offsets, and a caller's is already that of its call's last byte.
        tuple((binary, int(offset, 16)) for offset, binary in _FRAME.findall(sample))
        for sample in run([*script, recording], root).strip().split("\n\n")
    )
    offsets = defaultdict(set)
    for binary, offset in {frame for stack in stacks for frame in stack}:
        if _inside(root, binary):
            offsets[binary].add(offset)
    lines = {binary: _symbolize(binary, sorted(offsets[binary])) for binary in offsets}
    costs = Costs()
    for stack, count in stacks.items():
        costs.add(root, [f for b, offset in stack if b in lines for f in lines[b][offset]], count)
    return costs


def pprof(root, recording):
    """`pprof -top -lines`, shown only the workspace's frames."""
    command = [
        *(["pprof"] if shutil.which("pprof") else ["go", "tool", "pprof"]),
        *"-top -lines -sample_index=samples -nodefraction=0 -nodecount=1000000".split(),
    ]
    report = run([*command, rf"-show=^{re.escape(str(root))}/.*\.go$", recording], root)
    costs = Costs(int(re.search(r"of (\d+) total", report)[1]))
    rows = re.findall(r"(?m)^ *(\d+) +\S+ +\S+ +(\d+) .* (/\S+):(\d+)(?: \(.*\))?$", report)
    for flat, cumulative, path, line in rows:
        costs.self[_inside(root, path), int(line)] += int(flat)
        costs.total[_inside(root, path), int(line)] += int(cumulative)
    return costs


def speedscope(root, recording):
    document, costs = json.loads((root / recording).read_text()), Costs()
    frames = [(frame["file"], frame["line"]) for frame in document["shared"]["frames"]]
    for profile in document["profiles"]:
        for stack in profile["samples"]:
            costs.add(root, [frames[index] for index in reversed(stack)])
    return costs


def folded(root, recording):
    """py-spy's raw stacks. Their paths start at a top package, as the workspace's do."""
    costs = Costs()
    for row in (root / recording).read_text().splitlines():
        stack, _, count = row.rpartition(" ")
        frames = re.findall(r"\(([^();]*):(\d+)\)(?:;|$)", stack)
        costs.add(root, [(path, int(line)) for path, line in reversed(frames)], int(count))
    return costs


def cpuprofile(root, recording):
    """V8's ticks per line, which Chrome's DevTools show beside the source. It has no totals."""
    costs = Costs()
    for node in json.loads((root / recording).read_text())["nodes"]:
        costs.samples += node.get("hitCount", 0)
        if file := _inside(root, unquote(urlparse(node["callFrame"]["url"]).path)):
            for ticks in node.get("positionTicks", ()):
                costs.self[file, ticks["line"]] += ticks["ticks"]
    return costs


@cache
def _inside(root, path):
    path = Path(os.path.normpath(root / path))
    return str(path.relative_to(root)) if path.is_relative_to(root) and path.is_file() else None


def _symbolize(binary, offsets):
    """Return the (path, line) of the frames at each file offset, innermost first."""
    rows = map(str.split, run(["readelf", "-lW", binary], "/").splitlines())
    segments = [[int(row[n], 16) for n in (1, 2, 4)] for row in rows if row[:1] == ["LOAD"]]
    addresses = (
        next(offset - start + at for start, at, size in segments if 0 <= offset - start < size)
        for offset in offsets
    )
    answers = subprocess.check_output(
        ["llvm-symbolizer-19", "--output-style=JSON", "--inlines", f"--obj={binary}"],
        input="".join(f"{address:#x}\n" for address in addresses),
        text=True,
    )
    return {
        offset: [(frame["FileName"], frame["Line"]) for frame in json.loads(answer)["Symbol"]]
        for offset, answer in zip(offsets, answers.splitlines(), strict=True)
    }
