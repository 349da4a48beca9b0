"""The language server's latency and its time to a first hint.

Run `python -m benchmarks.server` in the repository. Requests are compared with the round trip of
an empty one, and a crowded folder with `find`.
"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks.harness import HOTLENS, measure
from hotlens.formats.pack import Header
from hotlens.formats.pack.codec import write_pack
from hotlens.model.facts import FactsBuilder, samples_from_rows
from hotlens.model.frames import Site, SourceLine
from hotlens.model.metrics import Metric
from hotlens.model.recordings import SourceVersion
from tests.lsp.client import Client, eventually, position

FILE = "big.py"
LINES = 10_000
FUNCTION_LINES = 25
SAMPLES = 1_000_000
OTHER_FILES = 200_000
#: About what VS Code asks hints for: the screen, and a screen on either side.
SCREEN_LINES = 150
REPEATS = 100


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ.update(XDG_CACHE_HOME=str(folder / "c"), XDG_STATE_HOME=str(folder / "s"))
        latency(folder / "big")
        first_hint(folder / "crowded")


def latency(root):
    root.mkdir()
    lines = [
        f"    value_{n} = step(value_{n - 1}, {n})" if n % FUNCTION_LINES else f"def f{n}(value):"
        for n in range(LINES)
    ]
    (root / FILE).write_text("\n".join(lines))
    write_profile(root / "run.hotlens", "\n".join(lines))
    write_folded(root.parent / "next.folded", 3 * SAMPLES)
    client, draw, keys = Client(root), random.Random(1), count()
    client.open(FILE)
    eventually(lambda: client.hints(FILE, 1, SCREEN_LINES), timeout=600)
    print(f"{len(client.hints(FILE)):,} lines have hints and {len(client.lenses(FILE))} lenses.\n")

    def type_key():
        line = 5000 + next(keys) // 20
        lines[line] += "x"
        client.edit(FILE, "\n".join(lines))

    requests = {
        # The server has nothing to do for this in a source file.
        "empty": lambda at: client.about("definition", FILE, position=position(at)),
        "hints": lambda at: client.raw_hints(FILE, at, at + SCREEN_LINES),
        "lenses": lambda at: client.about("codeLens", FILE),
        "hover": lambda at: client.hover(FILE, at),
    }

    def row(title, before=lambda: None):
        times = {name: [] for name in requests}
        for _ in range(REPEATS):
            for name, request in requests.items():
                before()
                start = time.perf_counter()
                request(draw.randrange(1, LINES - SCREEN_LINES))
                times[name].append(1000 * (time.perf_counter() - start))
        p95 = [statistics.quantiles(its, n=20)[-1] for its in times.values()]
        cells = " | ".join(f"{value:.1f}" for value in [*p95, 5 * p95[0] + 10])
        print(f"| {title} | {cells} |", flush=True)

    def progress():
        return [each["value"]["kind"] for each in client.sent("$/progress")][-1]

    print(f"| p95, ms | {' | '.join(requests)} | limit |\n|---|--:|--:|--:|--:|--:|")
    row("idle")
    row("after a keystroke", type_key)
    (root.parent / "next.folded").rename(root / "next.folded")
    eventually(lambda: progress() != "end")
    row("while indexing")
    if progress() == "end":
        print("The indexing ended before the measurement did.")
    client.stop()


def write_profile(path, text):
    """Write a pack in which every line has samples, and four callers."""
    builder = FactsBuilder()
    for n in range(LINES):
        start = n - n % FUNCTION_LINES
        builder.frame(Site((SourceLine(FILE, n + 1, f"f{start}", start + 1),), f"f{start}"))
    for n in range(4 * LINES):
        builder.stack([n // 4, n * 101 % LINES])
    facts, draw = builder.facts(), random.Random(0)
    stacks = [int(4 * LINES * draw.random() ** 2) for _ in range(SAMPLES)]
    facts.samples = [samples_from_rows(stacks, {Metric("cycles", "samples"): None})]
    facts.sites, facts.sources = list(facts.frames), {FILE: SourceVersion(text=text)}
    with open(path, "wb") as file:
        write_pack(file, Header(format="perf", kind="cpu", date=1, source_files={FILE: []}), facts)


def write_folded(path, samples):
    """Write a profile that takes long to read: one row of text per sample."""
    draw = random.Random(samples)
    frames = [f"f{n - n % FUNCTION_LINES} ({FILE}:{n + 1})" for n in range(LINES)]
    callers = frames[1::100]
    with open(path, "w") as file:
        for _ in range(samples):
            line = int(LINES * draw.random() ** 2)
            file.write(f"{callers[(line + draw.randrange(4)) % len(callers)]};{frames[line]} 1\n")
    os.utime(path, (samples, samples))


def first_hint(root):
    root.mkdir()
    (root / FILE).write_text("def f():\n    pass\n")
    (root / "run.folded").write_text(f"f ({FILE}:2) 1\n")
    os.utime(root / "run.folded", (1e9, 1e9))

    def start(until=lambda client: None):
        client = Client(root)
        begun = time.perf_counter()
        eventually(lambda: client.hints(FILE))
        seconds = time.perf_counter() - begun
        until(client)
        client.stop()
        return seconds

    def find():
        begun = time.perf_counter()
        subprocess.run(["find", root], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - begun

    crowd = root.parent / "build"
    for n in range(OTHER_FILES):
        folder = crowd / f"part{n // 5000}" / f"unit{n // 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{n}{('.o', '.d', '.json', '.txt', '')[n % 5]}").touch()
    user = root.parent / "user"

    def lines():
        return measure([*HOTLENS, "lines"], root, user).seconds

    alone = statistics.median(start() for _ in range(5))
    cached_alone = min(lines(), lines())
    crowd.rename(root / "build")
    unknown = start()
    start(until=lambda client: client.command("refresh"))
    runs = [(start(), find()) for _ in range(5)]
    known, found = map(statistics.median, zip(*runs, strict=True))
    print(
        f"\nFirst hint: {alone:.2f} s alone; among {OTHER_FILES:,} files, {unknown:.2f} s at first "
        f"and {known:.2f} s later. find takes {found:.2f} s."
    )
    first, cached = lines(), statistics.median(lines() for _ in range(3))
    print(f"lines: {cached_alone:.2f} s alone; among them, {first:.2f} s and then {cached:.2f} s.")


if __name__ == "__main__":
    main()
