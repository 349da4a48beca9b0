"""`hotlens bench`: a rebuilt function on a captured call."""

import functools
import json
import lzma
import re
import shutil
from pathlib import Path

import pytest

from hotlens.formats.calls.comparisons import read_stored
from hotlens.model.problems import HotlensError
from hotlens.render.lines.findings import worded
from hotlens.workflows.extract import replaying
from hotlens.workflows.extract.cutting import Output, extract_call
from hotlens.workflows.extract.outcome import Leniency
from hotlens.workflows.extract.rerunning import compare
from hotlens.workflows.tracing.tracer import Subject
from hotlens.workflows.tracing.x86_64.buffer import WantedCall
from tests.calls.conftest import PROGRAMS
from tests.calls.running import assert_verifies, plain
from tests.lsp.client import EXTENDED, Client, eventually
from tests.support import ask, overview, program, run

pytestmark = pytest.mark.usefixtures("tracing")
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(replaying, "_MOST_ITERATIONS", 3)
    monkeypatch.setattr(replaying, "_ROUNDS", 6)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    @functools.cache
    def capture(binary, function, call=1):
        path = tmp_path_factory.mktemp("capture") / "bench"
        extract_call(
            Subject(function, [str(binary)]), WantedCall(call), Output(path=path, seconds=10)
        )
        return path

    return capture


@pytest.fixture
def edit(build, captured):
    def compared(function, variant, *flags, source="edited.c", compiler=None, **leniency):
        old, new = (
            build(source, *flags, *more, compiler=compiler) for more in ([], [f"-D{variant}"])
        )
        return compare(captured(old, function), str(new), Leniency(**leniency), 10)

    return compared


SAME = ["sum", "span", "count", "clear", "apply", "name", "stats", "peek", "numbers"]
FIXED = ("-no-pie", "-fno-pie")


@pytest.mark.parametrize(
    ("function", "flags"),
    [
        *((name, ()) for name in SAME),
        *((name, FIXED) for name in ("span", "apply", "name", "numbers")),
    ],
)
def test_the_same_result_verifies_although_everything_moved(edit, function, flags):
    found = edit(function, "BETTER", *flags)
    assert (found.refusal, found.difference, found.notes) == ("", None, [])
    assert found.old.runs == found.new.runs == 6


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize(
    ("function", "where", "old", "new"),
    [
        ("sum", "the result", sum(range(50000)), sum(range(0, 50000, 2))),
        ("count", "histogram[2]", 1, 0),
        ("clear", "p[4001]", 0, 7),
        ("apply", "the result", 2 * ord("e") + 1, 2 * ord("e") + 2),
        ("stats", "the result.mean", 23 / 7, 24 / 7),
    ],
)
def test_the_first_difference_is_named(edit, compiler, function, where, old, new):
    found = edit(function, "WORSE", compiler=compiler)
    assert (found.difference.where, found.new) == (where, None)
    assert (found.difference.old, found.difference.new) == (str(old), str(new))


def test_a_tolerance_covers_rounding_and_nothing_else(edit):
    assert "weight" in edit("third", "BETTER").difference.where
    near = edit("third", "BETTER", relative=1e-12)
    assert near.n_tolerated == sum(x / 3 / 3 != x / 3 * (1 / 3) for x in range(5, 25))
    assert near.new
    assert edit("third", "WORSE", relative=1e-12).difference
    assert edit("big", "WORSE", relative=0.1).difference


@pytest.mark.parametrize(
    ("function", "variant", "reason"),
    [
        ("widen", "RESHAPED", "long int widen(int x) is now long int widen(long int x)"),
        ("third", "RESHAPED", "the layout of item has changed: tag moved from offset 0 to 8"),
        ("count", "RESHAPED", "the variable histogram"),
        ("widen", "WORSE", "segmentation fault at 0x0"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(edit, function, variant, reason):
    assert reason in edit(function, variant).refusal


def test_a_change_to_data_that_the_call_does_not_use_is_none(edit):
    assert edit("sum", "RESHAPED").new


@pytest.mark.parametrize("function", ["total", "areas"])
def test_cpp_with_other_allocations(edit, function):
    better = edit(function, "BETTER", source="shapes.cpp")
    assert (better.refusal, better.difference) == ("", None)
    assert edit(function, "WORSE", source="shapes.cpp").difference


def test_a_function_in_a_library(build, tmp_path):
    library = build("edited.c", "-shared", "-fPIC")
    (tmp_path / "empty.c").write_text("")
    assert (
        plain(program("gcc"), tmp_path / "empty.c", library, "-o", tmp_path / "app").returncode == 0
    )
    output = Output(path=tmp_path / "bench", seconds=10)
    extract_call(Subject("count", [str(tmp_path / "app")]), WantedCall(1), output)
    better, worse = (
        compare(output.path, str(build("edited.c", "-shared", "-fPIC", flag)), Leniency(), 10)
        for flag in ("-DBETTER", "-DWORSE")
    )
    assert better.new
    assert worse.difference.where == "histogram[2]"


def test_without_its_spare_memory_a_capture_gives_no_verdict(build, captured, tmp_path):
    alone = Path(shutil.copy(captured(build("edited.c"), "peek"), tmp_path))
    found = compare(alone, str(build("edited.c", "-DBETTER")), Leniency(), 10)
    assert ".memory file is missing" in found.refusal


def test_without_types_there_is_no_verdict(build, captured):
    capture = captured(build("edited.c", "-g1"), "sum")
    assert (
        "build with -g"
        in compare(capture, str(build("edited.c", "-DWORSE")), Leniency(), 10).refusal
    )


def test_the_loop_from_the_lens(tmp_path):
    def note():
        (shown,) = [
            each for each in overview(tmp_path)[1].shown if each.recording.format == "bench"
        ]
        (finding,) = shown.summary.files[str(tmp_path / "edited.c")].findings
        assert "long sum(" in (tmp_path / "edited.c").read_text().splitlines()[finding.line - 1]
        return worded(finding)[0]

    shutil.copy(PROGRAMS / "edited.c", tmp_path)
    make = [program("gcc"), "-O1", "-g", tmp_path / "edited.c", "-o", tmp_path / "app"]
    plain(*make)
    run(tmp_path, "extract", "sum", "--call", 1, "-o", "old", "--", "./app")
    action = note().action
    said = run(tmp_path, *action, *make, "-DWORSE", status=1).stdout
    assert "the result was 1249975000 and is now 624975000" in said
    client = Client(tmp_path, capabilities=EXTENDED)
    try:
        client.open("edited.c")
        eventually(lambda: "old: result differs" in str(client.lenses("edited.c")))
        lenses = [lens for line in client.lenses("edited.c").values() for lens in line]
        (lens,) = [lens for lens in lenses if lens["command"] == "hotlens.runAction"]
        for typed in ("make all", ""):
            client.answers["hotlens/input"] = lambda params, typed=typed: typed
            client.command("runAction", *lens["arguments"])
            assert client.sent("hotlens/runTask")[-1]["arguments"] == [*action, *typed.split()]
    finally:
        client.stop()
    document = json.loads(run(tmp_path, *action[:-1], "--json", "--", *make, "-DBETTER").stdout)
    low, high = document["speedup"]["interval"]
    assert document["verified"] and low <= document["speedup"]["ratio"] <= high
    assert note().label.endswith("verified")
    assert "status 1" in run(tmp_path, *action, "false", status=1).stderr


def test_an_earlier_benchmark_is_kept(build, tmp_path):
    for function in ("sum", "span"):
        document = ask(
            tmp_path, "extract", function, "--call", 0, "-o", "b", "--", build("edited.c")
        )
    assert (
        compare(tmp_path / document["earlier"] / "b", None, Leniency(), 10).origin.function == "sum"
    )


def test_an_earlier_benchmark_is_replaced_when_asked(build, captured, tmp_path):
    shutil.copy(captured(build("edited.c"), "sum"), tmp_path / "b")
    ask(tmp_path, "extract", "span", "--call", 0, "-o", "b", "--force", "--", build("edited.c"))
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    assert compare(tmp_path / "b", None, Leniency(), 10).origin.function == "span"


def test_the_clock_is_taken_out_or_said_to_be_too_coarse(build, captured):
    empty, long = (
        plain(captured(build("edited.c"), "chain", call), "--iterations", 5000).stdout
        for call in (0, 1)
    )
    time, clock = re.match(r"(\S+) ns per call.*warm caches, less (\S+) ns", empty).groups()
    assert float(time) < float(clock) / 2
    assert "too short" in empty or float(time) >= float(clock) / 9
    assert "too short" not in long


@pytest.mark.parametrize(("count", "ranks"), [(6, (1, 6)), (10, (2, 9)), (20, (6, 15))])
def test_the_interval_has_the_ranks_of_the_sign_test(count, ranks):
    assert replaying.median_interval(list(range(1, count + 1)))[1:] == ranks


@pytest.mark.parametrize("version", [1, 2])
def test_stored_benchmarks_still_run(build, tmp_path, version):
    path = tmp_path / "bench"
    path.write_bytes(lzma.decompress((SAMPLES / f"benchmark-{version}.xz").read_bytes()))
    path.chmod(0o700)
    if "lacks vector registers" in plain(path, "--iterations", 1).stderr:
        pytest.skip("the sample is from another kind of processor")
    assert_verifies(path)
    assert compare(path, None, Leniency(), 10).old.runs == 6
    if version == 1:
        with pytest.raises(HotlensError, match="extract the call again"):
            compare(path, str(build("edited.c")), Leniency(), 10)
    else:
        assert "no function triple" in compare(path, str(build("edited.c")), Leniency(), 10).refusal


def test_version_1_of_the_result():
    stored = read_stored(str(SAMPLES / "version-1.bench.json"), [])
    assert (stored.comparison.origin.function, stored.rerun.tolerance) == ("triple", 1e-9)


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_function_with_an_openmp_barrier(build, tmp_path, threads):
    command = ["extract", "smooth", "-o", "bench", "--", build("team.c", "-fopenmp")]
    run(tmp_path, *command, env={"OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "passive"})
    assert_verifies(tmp_path / "bench")


def test_an_inlined_function_names_those_that_have_the_calls(build, tmp_path):
    command = ["--call", 1, "-o", "bench", "--", build("team.c", "-fopenmp")]
    said = run(tmp_path, "extract", "scale", *command, status=1).stderr
    assert "scale._omp_fn.0" in said
    assert "inlined into main" in said
    run(tmp_path, "extract", "scale._omp_fn.0", *command)
    assert_verifies(tmp_path / "bench")
