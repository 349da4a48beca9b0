"""Reports, tables, logs and traces in the other forms that they come in."""

import csv
import gzip
import lzma
import re
import shutil
from collections import defaultdict
from itertools import count

import pytest

from hotlens.binary.cuda.nvdisasm import find_nvdisasm
from hotlens.formats.ncu.messages import MESSAGES
from tests.gpu import writers
from tests.gpu.asking import costs, kernels, lines, status
from tests.gpu.writers import CUBIN, CUDA, TRACE_HEADER
from tests.support import ask, assert_lines_match, overview, table

REPORT, TRACES = "profiles/kernels.ncu-rep", "traces/kernelslist"
SASS_CSV, SOURCE_CSV = "profiles/kernels.sass.csv", "profiles/kernels.source.csv"
pytestmark = pytest.mark.usefixtures("no_nvdisasm")


def assert_as_expected(root, recording, like):
    assert_lines_match(lines(root, recording)["lines"], CUDA / "expected.tsv", like)


def test_diff_of_two_reports(cuda):
    numbers = count()
    (cuda / "fewer.ncu-rep").write_bytes(writers.report_of(lambda launch: next(numbers) != 1))
    rows = ask(cuda, "diff", REPORT, "fewer.ncu-rep")["lines"]
    changed = {
        row["line"]: (row["before"], row["after"])
        for row in rows
        if row["metric"] == "executed" and row["before"] != row["after"]
    }
    assert changed[23] == (950272, 0)
    assert sum(before for before, _ in changed.values()) == 1572864


def test_a_report_has_its_own_date_and_outranks_its_exports(cuda):
    for folder in ("nvbit", "traces"):
        shutil.rmtree(cuda / folder)
    assert {row["recording"] for row in lines(cuda)["lines"]} == {REPORT, "build/kernels"}
    dates = {r.path: r.date for r in overview(cuda)[0].recordings()}
    assert dates[str(cuda / REPORT)] == 1798200578


def test_opcodes_of_a_report_without_their_metric(cuda, monkeypatch, nvdisasm):
    expected = kernels(cuda, REPORT)["gpu"]["executed"]
    data = (cuda / REPORT).read_bytes().replace(b"executed_per_opcode", b"executed_per_0pcode")
    (cuda / "plain.ncu-rep").write_bytes(data)
    assert kernels(cuda, "plain.ncu-rep")["gpu"]["executed"] == {}
    monkeypatch.setattr("hotlens.workspace.kernels.find_nvdisasm", find_nvdisasm)
    assert kernels(cuda, "plain.ncu-rep")["gpu"]["executed"] == expected


def test_a_callee_that_is_loaded_apart_gets_its_own_counts(cuda):
    """As with -G. One kernel of the cubin plays the callee."""
    source, result = MESSAGES["Source"](reference=1, cubin=CUBIN), MESSAGES["Result"]()
    source.loaded.functions.add(symbol=b"_Z12gain_stridedPKfPffi", address=0x1000)
    source.loaded.functions.add(symbol=b"_Z14gain_coalescedPKfPffi", address=0x8000)
    result.symbol, result.source.reference = b"_Z14gain_coalescedPKfPffi", 1
    instances = result.metrics.add().instances
    instances.ids.longs.extend([0x8000, 0x1000, 0x500, 0x9000])
    instances.values.longs.extend([3, 5, 7, 11])

    def framed(message):
        return message.ByteSize().to_bytes(4, "little") + message.SerializeToString()

    payload = framed(source) + framed(result)
    header = MESSAGES["Header"](n_sources=1, n_results=1, size=len(payload))
    header.table.strings.append(b"inst_executed")
    (cuda / "g.ncu-rep").write_bytes(b"NVR\0\2\0\0\0\x08\7" + framed(header) + payload)
    assert costs(cuda, "g.ncu-rep") == {("src/kernels.cu", 8): 3, ("src/kernels.cu", 17): 5}
    assert status(cuda, "g.ncu-rep")["metrics"][0]["unresolved"] == 7 + 11


def test_a_page_of_source_alone_says_how_to_export(cuda):
    (cuda / "text.csv").write_text('"File Name","/p/k.cu"\n"Line No","Source"\n"1","int x;"\n')
    assert "--print-source sass" in status(cuda, "text.csv")["message"]


def test_a_table_printed_once_or_saved_by_a_spreadsheet(cuda):
    text = (cuda / SASS_CSV).read_text()
    (cuda / "once.csv").write_text("".join(re.split('(?="Kernel Name")', text)[1::2]))
    assert_as_expected(cuda, "once.csv", SASS_CSV)
    for name in (SASS_CSV, SOURCE_CSV):
        with open(cuda / "saved.csv", "w", encoding="utf-16", newline="") as file:
            rows = csv.reader((cuda / name).read_text().splitlines())
            csv.writer(file, delimiter=";").writerows([["My run"], [], *rows])
        assert_as_expected(cuda, "saved.csv", name)


def test_repeated_launches_are_not_taken_for_doubled_rows(cuda):
    tables = re.split('(?="Kernel Name")', (cuda / SASS_CSV).read_text())[1:]
    for name, kept in (("twice.csv", tables), ("once.csv", tables[::2])):
        rows = csv.reader("".join(kept).splitlines())
        with open(cuda / name, "w", newline="") as file:
            csv.writer(file).writerows(row[:2] + row[3:] for row in rows)  # No samples.
        assert costs(cuda, name) == costs(cuda, REPORT)


def test_tables_without_their_cubin(cuda):
    expected = costs(cuda, REPORT)
    shutil.rmtree(cuda / "build")
    assert costs(cuda, SASS_CSV) == expected  # From the report's cubin.
    (cuda / REPORT).unlink()
    assert costs(cuda, SOURCE_CSV) == expected
    (cuda / "other.csv").write_text((cuda / SASS_CSV).read_text() + "\n")
    assert costs(cuda, "other.csv") == {}
    assert "no matching cubin for 4 kernels" in status(cuda, "other.csv")["message"]


def test_a_log_among_timestamps_and_output(cuda):
    name = "nvbit/opcode_hist.txt"
    rows = (cuda / name).read_text().splitlines()
    noisy = "".join(f"[12:00:{i % 60:02}] {row}\r\nN = 5\r\n" for i, row in enumerate(rows))
    (cuda / "run.log.gz").write_bytes(gzip.compress(noisy.encode()))
    assert kernels(cuda, "run.log.gz")["kernels"][0]["executed"] != {}
    assert kernels(cuda, "run.log.gz")["gpu"]["executed"] == kernels(cuda, name)["gpu"]["executed"]
    assert status(cuda, "run.log.gz")["state"] == "ok"


def test_a_logs_settings_change_its_meaning(cuda):
    text = (cuda / "nvbit/instr_count.txt").read_text()
    (cuda / "threads.txt").write_text(text.replace("WARP_LEVEL = 1", "WARP_LEVEL = 0"))
    assert kernels(cuda, "threads.txt")["gpu"]["level"] == "thread"
    assert costs(cuda, "threads.txt", "thread-instructions")["src/kernels.cu", 8] == 589824
    (cuda / "range.txt").write_text(text.replace("instructions 992686", "instructions 0"))
    assert kernels(cuda, "range.txt")["sampling"]["true"] is None
    assert "1 of its launches were not measured" in status(cuda, "range.txt")["message"]


def test_a_log_finds_definitions_without_a_cubin(cuda):
    expected = costs(cuda, "nvbit/instr_count.txt")
    shutil.rmtree(cuda / "build")
    assert costs(cuda, "nvbit/opcode_hist.txt") == expected


def test_grouped_and_packed_traces(cuda):
    for trace in (cuda / "traces").glob("*.trace"):
        header, _, body = trace.read_text().partition("immediate\n")
        blocks = defaultdict(lambda: defaultdict(list))
        for x, y, z, warp, row in (line.split(None, 4) for line in body.strip().splitlines()):
            blocks[f"{x},{y},{z}"][warp].append(row + "\n")
        text = header + "immediate\n"
        for block, warps in blocks.items():
            text += f"\n#BEGIN_TB\n\nthread block = {block}\n"
            for warp, rows in warps.items():
                text += f"\nwarp = {warp}\ninsts = {len(rows)}\n{''.join(rows)}"
            text += "\n#END_TB\n"
        trace.with_suffix(".traceg.xz").write_bytes(lzma.compress(text.encode()))
        trace.unlink()
    listed = (cuda / TRACES).read_text().replace(".trace", ".traceg")
    (cuda / "traces/kernelslist.g").write_text(listed)
    assert_as_expected(cuda, "traces", TRACES)
    assert status(cuda, "traces")["state"] == "ok"


def test_a_trace_is_not_joined_to_another_build(cuda):
    trace = cuda / "traces/kernel-2.trace"
    shift = lambda found: f"{found[1]}{int(found[2], 16) + 16:04x}"  # noqa: E731
    trace.write_text(re.sub(r"(?m)^((?:\d+ ){5})(\w{4})", shift, trace.read_text()))
    assert not {line for _, line in costs(cuda, TRACES)} & {23, 24, 25}
    assert "no matching cubin for 1 kernel (gain_strided)" in status(cuda, TRACES)["message"]


def test_a_trace_finds_its_architecture_in_a_fatbin(cuda):
    shutil.rmtree(cuda / "build")
    shutil.rmtree(cuda / "profiles")
    newer = writers.for_architecture(CUBIN, 120).replace(b"\x19\x79", b"\x18\x79")
    (cuda / "all.fatbin").write_bytes(writers.fatbin((90, CUBIN, None), (120, newer, None)))
    assert_as_expected(cuda, TRACES, TRACES)


def test_address_modes_and_memory_spaces(tmp_path):
    rows = [
        "0000 00000007 1 R1 LDG.E 1 R2 4 0 0x7f0000000000 0x7f0000000080 0x7f0000000084 0",
        "0010 0000000f 1 R1 LDG.E.64 1 R2 8 1 0x7f0000000000 64 0",
        "0020 00000007 0 STG.E 2 R1 R2 4 2 0x7f0000000100 -256 4 0",
        "0030 ffffffff 1 R1 LD.E 1 R2 4 1 0x7ff800000000 128 0",
        "0040 ffffffff 1 R1 LDS 1 R2 4 1 0x0 128 0",
        "0050 00000001 0 LDGSTS.E 2 R1 R2 4 0 0x400 0",
        "0050 00000001 0 LDGSTS.E 2 R1 R2 4 0 0x7f0000000000 0",
        "0060 00000000 1 R1 LDG.E 1 R2 4 1 0x0 0 0",
    ]
    body = "".join(f"0 0 0 0 {row} \n" for row in rows)
    for version in (5, 6):
        header = TRACE_HEADER.format(name="k", version=version)
        (tmp_path / f"v{version}" / "kernel-1.trace").parent.mkdir()
        (tmp_path / f"v{version}" / "kernel-1.trace").write_text(header + body)
    found = kernels(tmp_path, "v5")["gpu"]
    assert (found["instructions"], found["global_accesses"]) == (7, 4)
    assert (found["cache_lines"], found["sectors"]) == (2 + 2 + 2 + 1, 2 + 4 + 2 + 1)
    assert "version is 6" in status(tmp_path, "v6")["message"]


def test_missing_and_short_traces_are_reported(cuda):
    (cuda / "traces/kernel-5.trace").unlink()
    trace = cuda / "traces/kernel-1.trace"
    trace.write_text("".join(trace.read_text().splitlines(keepends=True)[:-4]))
    message = status(cuda, TRACES)["message"]
    assert "kernel-5.trace" in message
    assert "140 of its 144 rows" in message


def test_each_launch_of_a_trace_adds_up(cuda):
    rows = [row for row in table(CUDA / "expected/launches.tsv") if row["recording"] == TRACES]
    found = kernels(cuda, TRACES)["gpu"]
    for column in ("warp_instructions", "thread_instructions"):
        assert found[column] == sum(int(row[column]) for row in rows)
