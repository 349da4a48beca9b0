"""The server's memory through a long run of edits and new recordings.

Run `python -m benchmarks.soak [MINUTES]` in the repository. It needs perf.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import psutil

from tests.lsp.client import Client, eventually
from tests.support import DATA

FILE = "src/index.cpp"
HOT_LINE = 30
EDITS_PER_RECORDING = 40
REPORTS = 12


def main(minutes=60.0):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ.update(XDG_CACHE_HOME=str(folder / "c"), XDG_STATE_HOME=str(folder / "s"))
        others = shutil.ignore_patterns("after", "variants", "expected*")
        root = shutil.copytree(DATA / "perf-cpp", folder / "wordstats", ignore=others)
        client = Client(root)
        client.open(FILE)
        print("| minutes | recordings | edits | server | worker |")
        start, reports = time.monotonic(), 0
        for recordings in count(1):
            record_and_edit(client, root, recordings)
            elapsed = (time.monotonic() - start) / 60
            if elapsed >= minutes * reports / REPORTS:
                server = psutil.Process(client.process.pid)
                sizes = [
                    f"{p.memory_info().rss / 1e6:.0f} MB" for p in (server, *server.children())
                ]
                cells = [f"{elapsed:.0f}", recordings, recordings * EDITS_PER_RECORDING, *sizes]
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                reports += 1
            if elapsed >= minutes:
                break
        client.stop()


def record_and_edit(client, root, number):
    text = (root / FILE).read_text()
    client.edit(FILE, text)
    refreshes = len(client.sent("workspace/inlayHint/refresh"))
    command = ["perf", "record", "-qNgo", "perf.data", "-e", "cpu-clock:u", "build/wordstats", "1"]
    env = {**os.environ, "LD_LIBRARY_PATH": "build"}
    subprocess.run(command, cwd=root, env=env, capture_output=True, check=True)
    eventually(lambda: len(client.sent("workspace/inlayHint/refresh")) > refreshes)
    for edit in range(EDITS_PER_RECORDING):
        client.edit(FILE, f"// Note {number}.\n" * edit + text)
        eventually(lambda edit=edit: client.hover(FILE, HOT_LINE + edit))
        client.hints(FILE)
        client.lenses(FILE)
        time.sleep(0.1)
    client.command("showCode", client.uri(FILE), HOT_LINE + EDITS_PER_RECORDING - 2)
    client.received.clear()


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
