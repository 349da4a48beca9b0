"""`hotlens record --gpu`, with a stand-in for ncu."""

import json
import os
import sys

import pytest

from tests.gpu import writers
from tests.gpu.asking import costs, kernels, said, status
from tests.support import REPOSITORY, run

pytestmark = [
    pytest.mark.skipif(os.name == "nt", reason="the stand-in is a script"),
    pytest.mark.usefixtures("no_nvdisasm"),
]
PROGRAM = "import os; os.makedirs(os.environ['TRITON_CACHE_DIR'], exist_ok=True); print('hello')"
#: Version 1 of the launch counts, as `--sample-launches` stores them in a report.
COUNTS = (
    b'hotlens launch counts, version 1\n[[["_Z14gain_coalescedPKfPffi",[8192,1,1],[128,1,1],0],3],'
    b'[["k",[1,1,1],[1,1,1],0],2]]'
)


@pytest.fixture
def record(cuda, tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    text = (
        f"import sys; sys.path.append({str(REPOSITORY)!r})\nfrom tests.gpu import ncu; ncu.main()"
    )
    path = writers.script(tmp_path / "toolkit" / "ncu", text)

    def record(*options, status=0, program=PROGRAM, **variables):
        arguments = ["record", "--gpu", "-o", "run.ncu-rep", *options, "--"]
        command = [sys.executable, "-c", program]
        return run(cuda, *arguments, *command, status=status, env=path | variables)

    return record


def test_recording_keeps_earlier_ones_and_reports_its_overhead(cuda, record):
    done = record()
    assert "hello" in done.stdout
    assert "11 measured launches up to 8 times; on their own they take 100 µs" in done.stderr
    assert costs(cuda, "run.ncu-rep") == costs(cuda, "profiles/kernels.ncu-rep")
    assert (cuda / "run.triton").is_dir()
    result = json.loads(record("--json", "--kernel", "refine|tone", "--launches", 2).stdout)
    assert kernels(cuda, result["earlier"])["gpu"]["launches"] == 11
    assert kernels(cuda, "run.ncu-rep")["gpu"]["instructions"] == 8947560 + 1507328


def test_sampled_launches_are_scaled_and_called_an_estimate(cuda, record):
    done = record("--sample-launches")
    assert "5 measured launches" in done.stderr
    assert "an estimate" in done.stderr
    found = kernels(cuda, "run.ncu-rep")
    expected = {"true": None, "estimate": 24676200, "error": None, "launches": 11, "measured": 5}
    assert (found["sampling"], found["gpu"]["is_estimate"]) == (expected, True)
    assert sum(found["gpu"]["executed"].values()) == 24676200
    assert costs(cuda, "run.ncu-rep")["src/kernels.cu", 46] == 4 * (4096 + 8192) * 4
    assert "estimated" in said(cuda, "run.ncu-rep", 46)
    record("--sample-launches", "--kernel", "refine", "--launches", 3)
    assert kernels(cuda, "run.ncu-rep")["gpu"]["instructions"] == 3 * 1507328


def test_stored_launch_counts_keep_opening(cuda):
    (start, _), (first, _), *rest = writers.blocks(writers.REPORT.read_bytes())
    for name, counts in (("1", COUNTS), ("2", COUNTS.replace(b"version 1", b"version 2"))):
        header = b"\x1a%c\x3a%c%s" % (len(counts) + 2, len(counts), counts)
        added = len(header).to_bytes(4, "little") + header
        data = start + first + added + b"".join(block for block, _ in rest)
        (cuda / f"{name}.ncu-rep").write_bytes(data)
    assert kernels(cuda, "1.ncu-rep")["gpu"]["instructions"] == 3 * 589824
    assert "the estimate lacks 2 of the launches" in status(cuda, "1.ncu-rep")["message"]
    assert "upgrade Hotlens" in status(cuda, "2.ncu-rep")["message"]


def test_refusals_are_explained_and_lose_nothing(cuda, record):
    (cuda / "run.ncu-rep").write_bytes(earlier := writers.REPORT.read_bytes())
    refusal = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"
    assert "NVreg_RestrictProfilingToAdminUsers=0" in record(status=1, NCU_SAYS=refusal).stderr
    assert "none matches --kernel" in record("--kernel", "absent", status=1).stderr
    no_driver = "raise SystemExit('==ERROR== Nsight Compute failed to connect to the CUDA driver')"
    assert "no NVIDIA driver" in record("-k", "absent", status=1, program=no_driver).stderr
    assert (cuda / "run.ncu-rep").read_bytes() == earlier


def test_a_build_without_lines_is_explained(record):
    assert "nvcc -lineinfo" in record(NCU_NO_LINES="1").stdout


def test_a_missing_ncu_is_explained(cuda):
    if os.path.exists("/usr/local/cuda/bin/ncu"):
        pytest.skip("ncu is installed")
    nowhere = dict.fromkeys(("PATH", "CUDA_HOME", "CUDA_PATH"), "")
    done = run(cuda, "record", "--gpu", "--", sys.executable, status=1, env=nowhere)
    assert "install Nsight Compute" in done.stderr
