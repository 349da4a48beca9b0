"""Text recordings that were saved from a log or a terminal, with other output around them."""

import pytest

from hotlens.formats._input import read_lines
from hotlens.formats.afdo import read_profile
from hotlens.formats.calls.table import read_calls
from hotlens.formats.libkomp.table import read_tables
from hotlens.workspace.core import Workspace
from tests.robustness.samples import TRITON, read
from tests.support import DATA

PRINTED = [
    ("afdo-cpp", "profiles/branches.txt"),
    ("callgrind-c", "profiles/callgrind.out.lines"),
    ("chopstix-ledger", "settle.csv"),
    ("cuda-kernels", "build/kernels.sass"),
    ("cuda-kernels", "nvbit/mem_trace.txt"),
    ("cuda-kernels", "profiles/kernels.sass.csv"),
    ("omp-cholesky", "csv/tasks.csv"),
    ("perf-cpp", "variants/perf-script-mmap.txt"),
    ("pyspy", "profiles/ledger.folded"),
    ("torch-mlp", "train.pt.trace.json"),
]
JSON = [("pyspy", "profiles/ledger.speedscope.json"), ("py-wordindex", "result.json")]
STAMPS = [
    "2026-03-01T10:11:12.1234567Z",
    "2026-03-01 10:11:12,123 INFO",
    "[2026-03-01 10:11:12.123] [info]",
    "01.03.2026 10:11:12",
    "Mar  1 10:11:12 node7 job.sh[77]:",
    "10:11:12",
    "[   12.345678]",
    "1772359872.123456",
]


def rewritten(root, recording, change):
    """Return what a recording gives before and after its text is changed."""
    before = read(root, recording)
    (root / recording).write_text(change((root / recording).read_text()))
    return before, read(root, recording)


@pytest.mark.parametrize(("name", "recording"), PRINTED)
def test_timestamps_and_colours_change_no_number(workspace, name, recording):
    def logged(text):
        return "".join(f"\x1b[2m{STAMPS[0]}\x1b[0m {line}\x1b[K\n" for line in text.splitlines())

    (_, _, clean), (state, message, values) = rewritten(workspace(name), recording, logged)
    assert clean
    assert (state, values) == ("ok", clean)
    assert "timestamps or colours were passed over" in message


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_timestamp_goes_and_the_indentation_stays(tmp_path, stamp):
    (tmp_path / "log").write_text(f"Run 3\n{stamp} f:5:0\n{stamp}  1: 5\n{stamp}\n")
    assert list(read_lines(tmp_path / "log", [])) == ["Run 3\n", "f:5:0\n", " 1: 5\n", "\n"]


@pytest.mark.parametrize(
    "line", ["12345.678901: cpu-clock: 4005d0", "12:34:56", "10:11:12,5,7", "[10.5] 3"]
)
def test_rows_that_only_resemble_timestamps_stay(tmp_path, line):
    lines = [f"{line}\n", "a 1\n", "b 2\n"] if line[0] == "[" else [f"{line};x\n"] * 3
    (tmp_path / "rows").write_text("".join(lines))
    assert list(read_lines(tmp_path / "rows", [])) == lines


@pytest.mark.parametrize(("name", "recording"), JSON)
def test_json_between_a_programs_output(workspace, name, recording):
    clean, (state, message, values) = rewritten(
        workspace(name), recording, lambda text: f"$ ./run\n[info] ready\n{text}\nexit 0\n"
    )
    assert (state, values) == clean[::2]
    assert "2 lines above the JSON" in message
    assert "1 line below the JSON" in message


@pytest.mark.parametrize(("name", "recording"), JSON)
def test_a_second_json_document_is_not_dropped_silently(workspace, name, recording):
    clean, (state, message, values) = rewritten(
        workspace(name), recording, lambda text: f"{text}\n{text}"
    )
    assert (state, values) == ("partial", clean[2])
    assert "several JSON documents" in message


def test_output_between_timed_calls_shifts_no_number(tmp_path):
    header, *rows = (DATA / "chopstix-ledger/settle.csv").read_text().splitlines(keepends=True)
    (tmp_path / "t").write_text("".join([header, rows[0], "step 12 of 40\n", *rows[1:], "exit 0"]))
    cycles = [int(row.split(",")[0]) for row in rows]
    assert read_calls(str(tmp_path / "t"), []).cycles.tolist() == cycles


@pytest.mark.parametrize("file", ["kernelslist", "kernel-1.trace"])
def test_accelsim_files_under_a_title(workspace, file):
    root = workspace("cuda-kernels")
    clean = read(root, "traces/kernelslist")
    (root / "traces" / file).write_text("Run 3\n\n" + (root / "traces" / file).read_text())
    assert read(root, "traces/kernelslist") == clean


def test_a_recording_far_down_a_log_is_pointed_out(tmp_path):
    (tmp_path / "log").write_text("building\n" * 20 + "f:5:0\n 1: 5\n")
    state, message, _ = read(tmp_path, "log")
    assert state == "error"
    assert "look like a recording (afdo); remove the" in message


def test_an_afdo_profile_with_a_tab_for_each_level(tmp_path):
    (tmp_path / "p").write_text("f:9:0\n\t1: 4\n\t2: g:5\n\t\t3: 5\n")
    profile = read_profile(tmp_path / "p")
    assert (profile.lines.instance.tolist(), profile.problems) == ([0, 1], [])


def test_ptx_whose_lines_have_moved_gives_no_callers(workspace):
    root = workspace("triton-kernel")
    (ptx,) = (root / TRITON).glob("*.ptx")
    ptx.write_text("\n" + ptx.read_text())
    state, message, _ = read(root, TRITON)
    assert (state, "missing, cut or edited" in message) == ("partial", True)


def test_renamed_task_tables_keep_their_roles(workspace):
    folder = workspace("omp-cholesky") / "csv"
    for name in ("tasks", "parallels"):
        (folder / f"{name}.csv").rename(folder / f"{name}-4threads.csv")
    (recording,) = Workspace(folder).recordings()
    n_regions = len((folder / "parallels-4threads.csv").read_text().splitlines()) - 1
    assert len(read_tables(recording).spans.regions.id) == n_regions


def test_a_task_table_without_a_column_says_which_it_needs(tmp_path):
    (tmp_path / "tasks.csv").write_text("Resource, Start, End\n0, 1, 2\n")
    assert "columns resource, start, end, name" in read(tmp_path, "tasks.csv")[1]


@pytest.mark.parametrize(
    ("recording", "change"),
    [
        ("profiles/kernels.sass.csv", lambda text: text.rstrip().replace('"0"', "0")),
        ("build/kernels.sass", lambda text: text.replace("//## File", "//##\xa0File")),
    ],
)
def test_gpu_text_that_went_through_another_program(workspace, recording, change):
    before, after = rewritten(workspace("cuda-kernels"), recording, change)
    assert after == before


def test_two_kinds_of_nsight_export_in_one_file(tmp_path):
    sass = '"Kernel Name","k"\n"Address","Source","Instructions Executed"\n"0x10","NOP","3"\n'
    with_lines = (
        '"File Path","a.cu"\n"Function Name","k"\n'
        '"Line No","Source","Address","Source","Instructions Executed"\n'
        '"1","f();","-","-","5"\n"","","0x20","EXIT","5"\n'
    )
    (tmp_path / "a.cu").write_text("f();\n")
    (tmp_path / "both.csv").write_text(sass + with_lines)
    assert read(tmp_path, "both.csv")[2]["executed", "count", "a.cu", 1, "self"] == 5
