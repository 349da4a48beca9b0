"""The real recordings, against the answers of nvdisasm, ncu_report and the tools' own totals."""

from collections import Counter

import pytest

from hotlens.binary.names import demangle
from tests.gpu.asking import costs, kernels, lines, said, status
from tests.gpu.writers import CUDA
from tests.support import DATA, ask, assert_lines_match, public, run, table

REPORT = "profiles/kernels.ncu-rep"
WORKSPACES = ("cuda-kernels", "triton-kernel")


def recordings_in(name, answers):
    return dict.fromkeys(row["recording"] for row in table(DATA / name / answers))


def rows_of(name, answers, recording):
    return [row for row in table(DATA / name / answers) if row["recording"] == recording]


@pytest.mark.parametrize("name", WORKSPACES)
def test_every_line_of_every_recording(workspace, name):
    root = workspace(name)
    for recording in recordings_in(name, "expected.tsv"):
        assert_lines_match(lines(root, recording)["lines"], DATA / name / "expected.tsv", recording)
        assert status(root, recording)["state"] == "ok"


@pytest.mark.parametrize("name", WORKSPACES)
def test_padding_and_the_compilers_routines_are_on_no_line(workspace, name):
    root = workspace(name)
    for row in table(DATA / name / "expected/inherited.tsv"):
        if row["metric"] != "pc-samples":
            found = costs(root, row["recording"], row["metric"])[row["file"], int(row["line"])]
            assert found == int(row["self_as_nvdisasm"]) - int(row["of_which_inherited"])


@pytest.mark.parametrize("name", WORKSPACES)
def test_opcodes_need_no_nvdisasm(workspace, name, no_nvdisasm):
    root = workspace(name)
    for recording in recordings_in(name, "expected/opcodes.tsv"):
        rows = rows_of(name, "expected/opcodes.tsv", recording)
        found = kernels(root, recording)
        executed = sum((Counter(kernel["executed"]) for kernel in found["kernels"]), Counter())
        assert executed == found["gpu"]["executed"] == {r["opcode"]: int(r["count"]) for r in rows}
        assert list(found["gpu"]["top_opcodes"]) == [row["opcode"] for row in rows[:5]]


def test_sampling_and_its_error(cuda, no_nvdisasm):
    for row in table(CUDA / "expected/sampling.tsv"):
        found = kernels(cuda, row["recording"])["sampling"]
        assert f"{100 * found.pop('error'):.2f}" == row["error_percent"]
        assert found == {key: int(row[key]) for key in ("true", "estimate", "launches", "measured")}


def test_memory_divergence(cuda, no_nvdisasm):
    for recording in recordings_in("cuda-kernels", "expected/divergence.tsv"):
        found = {kernel["name"]: kernel for kernel in kernels(cuda, recording)["kernels"]}
        for row in rows_of("cuda-kernels", "expected/divergence.tsv", recording):
            kernel = found[demangle(row["kernel"])]
            assert kernel["lines_per_access"] == float(row["lines_per_access"])
            assert [kernel[key] for key in ("global_accesses", "cache_lines", "sectors")] == [
                int(row[key]) for key in ("global_accesses", "lines_128", "sectors_32")
            ]


def test_each_kernels_counters(cuda, no_nvdisasm):
    for kernel in kernels(cuda, REPORT)["kernels"]:
        rows = table(CUDA / "expected/instructions.tsv")
        rows = [row for row in rows if demangle(row["kernel"]) == kernel["name"]]
        for field, column in [
            ("warp_instructions", "executed"),
            ("thread_instructions", "thread_executed"),
            ("pc_samples", "pc_samples"),
            ("cache_lines", "l1_tag_requests"),
            ("sectors", "sectors"),
            ("ideal_sectors", "ideal_sectors"),
        ]:
            assert kernel[field] == sum(int(row[column]) for row in rows) > 0
        assert sum(kernel["stalls"].values()) == kernel["pc_samples"]


def test_library_share_and_kernel_time(cuda):
    found = ask(cuda, "kernels", "--only", "nvbit/instr_count.txt")
    assert (found["gpu"]["library_instructions"], found["gpu"]["level"]) == (1605632, "warp")
    assert [k["name"][:9] for k in found["kernels"] if k["is_library"]] == ["void axpy"]
    assert "6.36%" in said(cuda, "nvbit/instr_count.txt", 8)
    assert "1 launch, 589,824 warp instructions, 7.49 µs" in said(cuda, REPORT, 8)


@pytest.mark.parametrize("recording", [REPORT, "traces/kernelslist"])
def test_bad_accesses_and_branches_are_named_on_their_lines(cuda, recording):
    findings = [f for f in lines(cuda, recording)["findings"] if f["file"] == "src/kernels.cu"]
    warned = {finding["line"] for finding in findings if finding["severity"] == "warning"}
    assert {24, 34, 40} <= warned <= {24, 34, 40, 54, 56}
    assert "Badly coalesced" in said(cuda, recording, 24, "warning")
    assert "Divergent branch" in said(cuda, recording, 34, "warning")
    assert "100.0%" in said(cuda, recording, 34, "warning")
    assert "24 of a warp's 32 threads" in said(cuda, recording, 37)


def test_stalls_are_in_plain_words(cuda):
    assert "waiting for a load from global or local memory" in said(cuda, REPORT, 25)
    assert "32 cache lines per warp access" in said(cuda, REPORT, 24)
    assert "Badly coalesced" in said(cuda, "nvbit/mem_trace.txt", 17, "warning")


def test_logs_are_on_the_kernels_definitions(cuda):
    launches = rows_of("cuda-kernels", "expected/launches.tsv", "nvbit/instr_count.txt")
    counts = [int(row["warp_instructions"]) for row in launches]
    expected = dict(zip((8, 17, 28, 46), [*counts[:3], sum(counts[3:11])], strict=True))
    expected = {("src/kernels.cu", line): count for line, count in expected.items()}
    for recording in ("nvbit/instr_count.txt", "nvbit/opcode_hist.txt"):
        assert costs(cuda, recording) == expected


def test_the_report_has_the_analyses(cuda):
    run(cuda, "report", "-o", "out.html", "--only", REPORT)
    page = (cuda / "out.html").read_text(encoding="utf-8")
    for text in ("GPU kernels", "Most executed opcodes", "4.29% off", "Badly coalesced"):
        assert text in page


@pytest.mark.parametrize(
    ("name", "warps", "threads", "memory", "commonest"),
    [
        ("vectoradd", 344, 10516, (12, 12, 39), ("XMAD", 96)),
        ("matrixmul", 4416, 139264, (96, 96, 384), ("LDS", 1280)),
    ],
)
def test_other_peoples_traces(name, warps, threads, memory, commonest):
    found = kernels(public("nvbit").resolve(), f"accelsim-{name}")["gpu"]
    assert (found["warp_instructions"], found["thread_instructions"]) == (warps, threads)
    assert (found["global_accesses"], found["cache_lines"], found["sectors"]) == memory
    assert next(iter(found["executed"].items())) == commonest


def test_other_peoples_logs():
    root = public("nvbit").resolve()
    assert kernels(root, "instr_count-old.txt")["gpu"]["instructions"] == 50077
    (kernel,) = kernels(root, "mem_trace-modified-1.5.5.txt")["kernels"]
    assert (kernel["launches"], kernel["lines_per_access"]) == (1, None)
    assert "5 lines" in status(root, "mem_trace-modified-1.5.5.txt")["message"]
