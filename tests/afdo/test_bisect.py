"""`hotlens bisect` as a user runs it."""

import datetime
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from benchmarks.bisection import make, score
from hotlens.formats.afdo import read_profile
from tests.support import DATA, HOTLENS, overview, program, run

STATE = "afdo_analysis_state.json"
SAMPLES = Path(__file__).parent / "samples"
SEEDED = ("--no_resume", "--seed", "1.5")
#: Logs each finished call's candidate. It first runs the file `hook`, with the call's number.
DECIDER = """#!/bin/sh
n=$(($(wc -l < calls) + 1))
if [ -e hook ]; then . ./hook; fi
cksum < "$1" >> calls
! grep -q '^ 1: 9$' "$1"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Forty functions, of which `f7` is the culprit."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "good").write_text("".join(f"f{n}:5:0\n 1: 5\n" for n in range(40)))
    (tmp_path / "bad").write_text(
        "".join(f"f{n}:6:0\n 1: {9 if n == 7 else 6}\n" for n in range(40))
    )
    (tmp_path / "calls").touch()
    write_decider(tmp_path, DECIDER)
    return tmp_path


def write_decider(folder, text):
    (folder / "decider").write_text(text)
    (folder / "decider").chmod(0o755)


def arguments(good="good", bad="bad", decider="./decider"):
    inputs = ["--good-prof", good, "--bad_prof", bad, "--external-decider", decider]
    return ["bisect", *inputs, "--analysis_output_file", "result.json"]


def result(folder):
    return json.loads((folder / "result.json").read_text())


def calls(folder):
    return (folder / "calls").read_text().splitlines()


def findings(root, file):
    (shown,) = overview(root, "result.json")[1].shown
    found = shown.summary.files[str(root / file)].findings
    return [(its.line, its.severity, its.label) for its in found]


@pytest.mark.parametrize("case", ["single_pair", "good_only", "bad_only", "flaky"])
def test_generated_cases(tmp_path, case):
    done = run(tmp_path, *make(case, 60, 1, tmp_path), *SEEDED)
    is_exact, n_calls = score(tmp_path, tmp_path / "result.json")
    assert is_exact
    assert (
        result(tmp_path)["decider_calls"] == n_calls == len(re.findall("calls? left", done.stderr))
    )
    assert ("confidence 99." in done.stdout) == (case == "flaky")
    assert [its.name for its in tmp_path.glob("afdo*")] == [
        f"{STATE}.completed.{datetime.date.today()}"
    ]


def test_clang_as_the_decider(workspace):
    program("clang-19", "clang")
    root = workspace("afdo-bisect")
    inputs = arguments("profiles/good.txt", "profiles/bad.afdo", "decider.sh")
    run(
        root,
        *inputs,
        *SEEDED,
        "--lines",
        "--repaired_prof",
        "fixed",
        "--remove_state_on_completion",
    )
    expected = json.loads((DATA / "afdo-bisect" / "expected" / "result.json").read_text())
    assert result(root).items() >= {**expected, "seed": 1.5, "repaired_is_good": True}.items()
    assert result(root)["parts"] == [
        [{"culprit": "run", "inlined": [], "kind": "line", "offset": 3}]
    ]
    subprocess.run(["./decider.sh", "fixed"], cwd=root, check=True)
    assert "op_digits:920341:6507" in (root / "fixed").read_text()
    assert not list(root.glob("afdo*"))


def test_results_show_on_the_source(workspace):
    root = workspace("afdo-bisect")
    shutil.copy(SAMPLES / "result-1.json", root / "result.json")
    assert findings(root, "src/vm.c") == [
        (103, "warning", "AFDO culprit · good 143,191 · bad 177,542"),
        (106, "warning", "this line matters"),
        (105, "info", "good 5,916 · bad 7,170"),
        (106, "info", "good 5,919 · bad 7,348"),
        (107, "info", "good 0 · bad 1"),
    ]
    shutil.copy(DATA / "afdo-bisect" / "expected" / "result.json", root)
    assert findings(root, "src/vm.c") == [(103, "warning", "AFDO culprit")]


def test_lines_reach_into_inlined_calls(folder):
    record = "f:{0}:0\n 1: {0}\n 2.1: g:{0}\n  1: {0}\n  4: {1}\n"
    (folder / "good").write_text(record.format(5, 5))
    (folder / "bad").write_text(record.format(6, 9) + " 3: h:1\n  0: 1\n")
    write_decider(folder, "#!/bin/sh\n! grep -q '^  4: 9$' $1")
    assert "f > g inlined at 2.1 (line +4)" in run(folder, *arguments(), "--lines").stdout
    assert len(result(folder)["parts"]) == 1


def test_contexts_are_told_apart(folder):
    record = "[main:1 @ f]:5:0\n 1: 5\n\n# Note\n[main:2.1 @ f]:5:0\n 1: {}\n"
    (folder / "good").write_text(record.format(5))
    (folder / "bad").write_text(record.format(9))
    run(folder, *arguments())
    assert result(folder)["bisect_results"]["individuals"] == ["[main:2.1 @ f]"]


def test_md5_profiles_stay_extbinary(folder):
    profdata = program("llvm-profdata-19", "llvm-profdata")
    for name in ("good", "bad"):
        merge = [profdata, "merge", "--sample", "--extbinary", "--use-md5"]
        subprocess.run([*merge, name, "-o", f"{name}.afdo"], cwd=folder, check=True)
    write_decider(folder, f"#!/bin/sh\n! {profdata} merge --sample --text $1 | grep -q ' 1: 9$'")
    run(folder, *arguments("good.afdo", "bad.afdo"), "--repaired-prof", "fixed")
    (culprit,) = result(folder)["culprits"]
    assert culprit["lines"][0]["bad"]["count"] == 9
    assert read_profile(folder / "fixed").traits.is_md5
    assert "only the good profile is MD5" in run(folder, *arguments("good.afdo"), status=1).stderr


@pytest.mark.parametrize(("jobs", "later_jobs"), [("1", "1"), ("3", "2")])
def test_killed_it_repeats_no_finished_call(folder, jobs, later_jobs):
    # A call kills the whole command, once the calls beside it have ended.
    hook = "if [ $n -ge {} ] && mkdir killed{}; then sleep 0.3; kill -9 0; fi 2>/dev/null\n"
    (folder / "hook").write_text(hook.format(3, 1) + hook.format(6, 2))
    for options in ([*SEEDED, "--jobs", jobs], ["--jobs", jobs]):
        done = subprocess.run(
            [*HOTLENS, *arguments(), *options], cwd=folder, start_new_session=True
        )
        assert done.returncode == -signal.SIGKILL
    run(folder, *arguments(), "--jobs", later_jobs)
    assert result(folder)["bisect_results"] == {"individuals": ["f7"], "ranges": []}
    assert len(set(calls(folder))) == len(calls(folder)) == result(folder)["decider_calls"]
    assert result(folder)["seed"] == 1.5


def test_a_problem_stops_and_other_inputs_are_refused(folder):
    (folder / "hook").write_text("[ $n = 4 ] && exit 127\n")
    message = run(folder, *arguments(), status=1).stderr
    assert Path(re.search(r"kept as (\S+)", message)[1]).read_text().count("\n") == 80
    assert len(json.loads((folder / STATE).read_text())["accumulated_results"]) == 3
    (folder / "hook").unlink()
    (folder / "other").write_text((folder / "bad").read_text() + "g:1:1\n")
    assert "another --bad_prof" in run(folder, *arguments(bad="other"), status=1).stderr
    write_decider(folder, DECIDER + "# Mended.\n")
    assert "another --external_decider" in run(folder, *arguments(), status=1).stderr
    run(folder, *arguments(), "--decider_changed")
    assert len(set(calls(folder))) == len(calls(folder))


def test_a_saved_state_of_version_1_resumes(folder):
    shutil.copy(SAMPLES / "state-1.json", folder / STATE)
    assert "after 5 calls" in run(folder, *arguments()).stderr
    assert result(folder)["bisect_results"]["individuals"] == ["f7"]
    assert len(calls(folder)) == result(folder)["decider_calls"] - 5


def test_refusals(folder):
    assert "--seed needs" in run(folder, *arguments(), "--seed", "0", status=2).stderr
    assert "overwritten" in run(folder, *arguments(), "--repaired_prof", "bad", status=2).stderr
    assert "same records" in run(folder, *arguments(bad="good"), status=1).stderr
    assert not calls(folder)
    assert "rejects the good profile" in run(folder, *arguments("bad", "good"), status=1).stderr
    assert not (folder / STATE).exists()
    (folder / STATE).write_text('{"seed": 1.5, "accumulated_results": [1, 0]}')
    assert "afdo_prof_analysis.py" in run(folder, *arguments(), status=1).stderr


def test_a_dask_cluster_that_loses_a_worker(folder):
    distributed = pytest.importorskip("distributed")
    (folder / "hook").write_text(
        "if [ $n -ge 4 ] && mkdir killed 2>/dev/null; then echo $PPID > killed/pid; "
        "kill -9 $PPID; exit 1; fi\n"
    )
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, local_directory=folder, **settings) as cluster:
        run(folder, *arguments(), *SEEDED, "--scheduler", cluster.scheduler_address)
    assert int((folder / "killed" / "pid").read_text()) != os.getpid()
    assert result(folder)["bisect_results"] == {"individuals": ["f7"], "ranges": []}
    assert len(calls(folder)) == result(folder)["decider_calls"]
