"""A stand-in for ncu, which needs no GPU: it replays the launches of the real report.

It takes only options that Nsight Compute 2026.1 takes, and filters as its manual says.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.gpu.writers import report_of


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--clock-control", choices=["none"], required=True)
    parser.add_argument("--target-processes", choices=["all"])
    parser.add_argument("--section", choices=["LaunchStats", "SourceCounters"], action="append")
    parser.add_argument("--import-source", choices=["yes"])
    parser.add_argument("--filter-mode", choices=["per-launch-config"])
    parser.add_argument("--launch-count", type=int, default=1 << 30)
    for option in ("--metrics", "--kernel-name", "--kernel-id", "--export", "--log-file"):
        parser.add_argument(option)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    name, invocation = (given.kernel_id or f"::{given.kernel_name or ''}:")[2:].rsplit(":", 1)
    seen, kept = Counter(), []

    def is_kept(launch):
        key = (launch[5], launch[10], launch[11]) if given.filter_mode else launch[5]
        seen[key] += 1
        is_match = re.search(name.removeprefix("regex:"), launch[6].decode())
        if is_match and invocation in ("", str(seen[key])) and len(kept) < given.launch_count:
            kept.append(key)
            return True
        return False

    status, report = subprocess.call(given.command), report_of(is_kept)
    log = os.environ.get("NCU_SAYS") or ("" if kept else "==WARNING== No kernels were profiled.")
    Path(given.log_file).write_text(log + "\n")
    if not log:
        if os.environ.get("NCU_NO_LINES"):
            report = report.replace(b".debug_line\0", b".debug_none\0")
        Path(given.export).write_bytes(report)
    sys.exit(status or "ERROR" in log)
