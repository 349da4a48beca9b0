"""`hotlens record`, with the real perf where it can sample, and with stand-ins that refuse."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from hotlens.model.problems import HotlensError
from hotlens.workflows import record, thinning
from hotlens.workflows.destination import destination, making_way
from hotlens.workflows.record import Sampling, find_recorder, record_profile
from tests.support import HOTLENS, ask, program, run, self_costs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="recording needs Linux")

SPIN = """\
#include <stdlib.h>
#include <time.h>
int main(int argc, char **argv) {
    while (clock() < (argc > 1 ? atol(argv[1]) : 150000))
        for (volatile int i = 0; i < 1000000; i++) {}
    return argc > 2;
}
"""
NOISE = """\
#include <time.h>
int main(void) {
    volatile unsigned long noise[2048], x = 1;
    while (clock() < 200000)
        for (int i = 0; i < 100 * 2048; i++) noise[i % 2048] = x = x * 6364136223846793005 + 1;
}
"""
SCRIPT = """\
function spin(n) {
  let x = 1;
  for (let i = 0; i < n; i++) x = (Math.imul(x, 31) + i) | 0;
  return x;
}
for (const end = Date.now() + 400; Date.now() < end; ) spin(1e6);
"""


@pytest.fixture(scope="module")
def perf(tmp_path_factory):
    output = tmp_path_factory.mktemp("probe") / "perf.data"
    command = [program("perf"), "record", "-N", "-e", "cpu-clock", "-o", output, "true"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("perf cannot sample here")
    return command[0]


@pytest.fixture
def root(tmp_path, perf):
    (tmp_path / "spin.c").write_text(SPIN)
    subprocess.run([program("gcc"), "-g", "-O1", "spin.c", "-o", "spin"], cwd=tmp_path, check=True)
    return tmp_path


def hottest(root, *arguments):
    costs = self_costs(ask(root, "lines", *arguments)["lines"])
    return max(costs, key=costs.get)


def with_perf(folder, script):
    """Return an environment whose perf is a shell script."""
    (folder / "perf").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "perf").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_a_recording_outlives_its_binary_and_the_next_recording(root, perf):
    first = ask(root, "record", "-o", "perf.data", "--", "./spin")
    assert first == first | {"recording": "perf.data", "exit_status": 0, "earlier": None}
    script = subprocess.check_output([perf, "script", "-G", "-F", "ip"], cwd=root, text=True)
    assert first["samples"] == len(script.splitlines())
    (root / "spin").unlink()
    second = ask(root, "record", "-o", "perf.data", "--", "sleep", "0.01")
    assert hottest(root, "--only", second["earlier"]) == ("spin.c", 5)


def test_the_default_is_compressed_private_verified_and_names_the_program_alone(root, perf):
    (root / "p.data").touch(0o644)
    ask(root, "record", "-o", "p.data", "--", "./spin", "100000")
    assert (root / "p.data").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(root)) == ["p.data", "spin", "spin.c"]
    (status,) = ask(root, "status")["recordings"]
    assert status["command"] == "./spin 100000"
    known = subprocess.getoutput(f"{perf} record --list-opts")
    if "buildid-mmap" in known and "compression-level" in known:
        assert (root / "p.data").stat().st_size < 500_000
        assert "unverified" not in json.dumps(status)


def test_a_long_run_is_thinned_and_keeps_its_weight(root, perf, monkeypatch):
    monkeypatch.setattr(record, "_MOST_BYTES", 10_000)
    monkeypatch.setattr(thinning, "_TABLE_BYTES", 12_000)
    recorded = record_profile(
        ["sh", "-c", f"{root}/spin 1500000"], Sampling(event="cpu-clock"), root
    )
    if "compression-level" not in subprocess.getoutput(f"{perf} record --list-opts"):
        pytest.skip("this perf does not compress")
    (factor,) = re.findall(r"1 in (\d+) samples", " ".join(recorded.notes))
    script = [perf, "script", "-i", recorded.path, "-F", "period"]
    periods = list(map(int, subprocess.check_output(script, text=True).split()))
    assert set(periods) == {int(factor) * (10**9 // 999)}
    assert sum(periods) >= 1.2e9
    assert sorted(os.listdir(root)) == [recorded.path.name, "spin", "spin.c"]
    assert recorded.path.stat().st_mode & 0o777 == 0o600
    (status,) = ask(root, "status")["recordings"]
    assert status["state"] == "ok"
    assert [metric["total"] for metric in status["metrics"]] == [sum(periods), len(periods)]


def test_stacks_that_do_not_compress_give_a_whole_file_that_perf_reads(root, perf):
    """perf 6.1 refuses a record that finishes no block, and leaves its last block unwritten."""
    (root / "noise.c").write_text(NOISE)
    subprocess.run([program("gcc"), "-g", "-O1", "noise.c", "-o", "noise"], cwd=root, check=True)
    recorded = record_profile([f"{root}/noise"], Sampling(event="cpu-clock"), root)
    script = [perf, "script", "-i", recorded.path, "-F", "period"]
    periods = list(map(int, subprocess.check_output(script, text=True).split()))
    assert set(periods) == {10**9 // 999}
    (status,) = ask(root, "status")["recordings"]
    assert "inside a record" not in status["message"]
    assert [metric["total"] for metric in status["metrics"]] == [sum(periods), len(periods)]


def test_runs_that_start_together_never_share_a_file(tmp_path):
    assert len({destination(tmp_path, "perf", ".data") for _ in range(6)}) == 6
    with (
        making_way(tmp_path / "p.data"),
        pytest.raises(HotlensError, match="another run is recording"),
        making_way(tmp_path / "p.data"),
    ):
        pass


def test_json_does_not_hide_a_store_that_cannot_be_written(root):
    env = {"XDG_STATE_HOME": str(root / "spin.c" / "state")}
    done = run(root, "record", "--json", "./spin", env=env)
    assert "store" in done.stderr.replace(str(root), "")


def test_a_kernel_that_guards_its_call_chains_still_records(root, perf):
    script = f'case "$*" in *list-opts*|*user-callchains*) exec {perf} "$@";; esac; exit 255'
    run(root, "record", "./spin", env=with_perf(root, script))
    assert hottest(root) == ("spin.c", 5)


def test_a_failing_program_keeps_its_profile(root):
    done = run(
        root, "record", "-e", "task-clock", "-c", "2000000", "./spin", "99999", "-x", status=1
    )
    assert "status 1" in done.stderr
    rows = ask(root, "lines")["lines"]
    assert {row["metric"].partition(":")[0] for row in rows} == {"task-clock"}
    assert self_costs(rows, "ns")["spin.c", 5] == 2000000 * self_costs(rows)["spin.c", 5]


def test_ctrl_c_ends_the_sampling_of_a_running_process(root):
    with subprocess.Popen([root / "spin", "60000000"]) as spinning:
        command = [*HOTLENS, "record", "--json", "--pid", str(spinning.pid), "-o", "p.data"]
        with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as recorder:
            while recorder.poll() is None and not (root / "p.data").exists():
                time.sleep(0.05)
            # On a busy machine, a second by the clock may give the program no time at all.
            spinner = psutil.Process(spinning.pid)
            enough = spinner.cpu_times().user + 0.7
            while spinning.poll() is None and spinner.cpu_times().user < enough:
                time.sleep(0.05)
            recorder.send_signal(signal.SIGINT)
            output = recorder.communicate(timeout=60)[0]
        was_running = spinning.poll() is None
        spinning.kill()
    assert (recorder.returncode, json.loads(output)["recording"], was_running) == (
        0,
        "p.data",
        True,
    )
    assert hottest(root) == ("spin.c", 5)


def test_node_needs_no_flags(tmp_path, perf):
    (tmp_path / "spin.js").write_text(SCRIPT)
    run(tmp_path, "record", "--jit", "-o", "out", "--", program("node"), "spin.js")
    assert sorted(os.listdir(tmp_path)) == ["out", "spin.js"]
    assert hottest(tmp_path) == ("spin.js", 3)


def test_dumps_and_log_are_gathered_and_earlier_dumps_kept(tmp_path, perf):
    dump = "dnnl_dump_cpu_k.0.bin"
    (tmp_path / dump).write_bytes(b"earlier")
    line = f"[ oneDNN ] dump_jit_code: {dump}"
    script = f'printf "\\303" > {dump}; printf "own "; echo "{line}"; printf "$ONEDNN_VERBOSE"'
    done = run(tmp_path, "record", "--jit", "--", "sh", "-c", script)
    assert done.stdout.startswith("own profile_create,dispatch")
    assert "exec" not in done.stdout + done.stderr
    (folder,) = tmp_path.glob("jit-*")
    assert sorted(os.listdir(tmp_path)) == [dump, folder.name]
    assert (tmp_path / dump).read_bytes() == b"earlier"
    assert (folder / dump).read_bytes() == b"\xc3"
    assert (folder / "run.log").read_text() == line + "\n"


def test_exec_lines_come_with_a_warning(tmp_path, perf):
    done = run(tmp_path, "record", "--jit", "--log-exec", "--", "printenv", "ONEDNN_VERBOSE")
    assert "profile_exec" in done.stdout
    assert "wrong numbers" in done.stderr


def test_a_file_that_is_no_recording_is_never_replaced(root):
    assert "not a recording" in run(root, "record", "-o", "spin.c", "./spin", status=1).stderr
    assert (root / "spin.c").read_text() == SPIN


def test_without_counters_the_clock_is_sampled(root, perf):
    env = with_perf(root, f'case "$*" in *cycles*) exit 255;; esac; exec {perf} "$@"')
    assert "cpu-clock" in run(root, "record", "./spin", env=env).stderr
    assert hottest(root) == ("spin.c", 5)


@pytest.mark.parametrize(
    ("said", "explained"),
    [
        ("Consider adjusting /proc/sys/kernel/perf_event_paranoid", "sysctl kernel.perf_event_par"),
        ("WARNING: perf not found for kernel 6.8.0", "linux-tools"),
        ("The instructions event is not supported.", "perf list"),
    ],
)
def test_refusals_are_explained_before_the_program_runs(tmp_path, said, explained):
    env = with_perf(tmp_path, f"echo '{said}' >&2; exit 255")
    assert explained in run(tmp_path, "record", "touch", "ran", status=1, env=env).stderr
    assert os.listdir(tmp_path) == ["perf"]


@pytest.mark.parametrize(
    ("event", "asked"),
    [
        ("cache-misses", "cache-misses:P"),
        ("cycles:u", "cycles:uP"),
        ("cycles:pp", "cycles:pp"),
        ("cpu/event=0xc0/", "cpu/event=0xc0/P"),
        ("sched:sched_switch", "sched:sched_switch"),
    ],
)
def test_hardware_events_are_asked_to_be_precise(tmp_path, monkeypatch, event, asked):
    monkeypatch.setenv("PATH", with_perf(tmp_path, "")["PATH"])
    arguments = find_recorder(["true"], Sampling(event=event, frequency=77)).arguments
    assert " ".join(arguments).endswith(f"-k mono -F 77 --call-graph dwarf,16384 -e {asked}")


def test_a_missing_perf_or_program_is_named(tmp_path):
    done = run(tmp_path, "record", "true", status=1, env={"PATH": str(tmp_path)})
    assert "apt install linux-perf" in done.stderr
    done = run(tmp_path, "record", "./absent", status=1, env=with_perf(tmp_path, ""))
    assert "./absent" in done.stderr


@pytest.mark.parametrize("arguments", [[], ["-F", "9", "-c", "9", "true"], ["--log-exec", "true"]])
def test_wrong_usage(tmp_path, arguments):
    assert "Usage" in run(tmp_path, "record", *arguments, status=2).stderr
