"""`hotlens export` as a sample profile: llvm-profgen's records, and clang's use of them."""

import re
import shutil
import subprocess
from collections import Counter

import pytest
from click.testing import CliRunner

from hotlens.binary.elf import read_identity
from hotlens.cli import _hotlens
from hotlens.formats.afdo import read_profile
from hotlens.formats.afdo.records import Records
from tests.binary.test_finding import strip
from tests.profiles.perf_writer import BRANCHES, PLAIN, PerfData
from tests.support import DATA, answer, ask, program, run, self_costs

BINARY = DATA / "afdo-cpp/build/filters"


def output_of(*command, cwd=None):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=True
    )
    return done.stdout + done.stderr


def places(path):
    """Return each place's count and call targets, and each function's head count."""
    records, found = Records(read_profile(path)), {}
    for name in records.ranges:
        found[name] = (tree := records.tree(name)).head
        for calls, instance in tree.walk():
            found |= {(name, calls, at): (x.count, x.targets) for at, x in instance.lines.items()}
    return {key: value for key, value in found.items() if value not in (0, (0, {}))}


@pytest.fixture(scope="module")
def instructions():
    """The address and the text of each instruction in the program's own functions."""
    listing = output_of(program("objdump"), "-d", "-j", ".text", "--no-show-raw-insn", BINARY)
    own = [part for part in listing.split("\n\n") if re.match(r"\w+ <(_Z|main)", part)]
    rows = re.findall(r"(?m)^ +([0-9a-f]+):\t(.*)", "\n".join(own))
    return [(int(address, 16), text) for address, text in rows if "nop" not in text]


def recording(root, **layout):
    data = PerfData(**layout)
    data.map(1, 7, 0x401000, str(root / "build/filters"), size=0x3000, offset=0x1000)
    return data


def profgen(root, runs, jumps):
    rows = [len(runs), *(f"{a:x}-{b:x}:{n}" for (a, b), n in runs.items())]
    rows += [len(jumps), *(f"{a:x}->{b:x}:{n}" for (a, b), n in jumps.items())]
    (root.parent / "ranges").write_text("".join(f"{row}\n" for row in rows))
    options = "--format=text --use-offset=0 --unsymbolized-profile=ranges --output=theirs".split()
    output_of(program("llvm-profgen-19"), f"--binary={BINARY}", *options, cwd=root.parent)
    return places(root.parent / "theirs")


def test_samples_reach_the_places_that_llvm_profgen_gives_them(workspace, instructions):
    root = workspace("afdo-cpp")
    sampled_everywhere(root, instructions)
    run(root, "export", "perf.data", "-o", "app.afdo")
    ours, theirs = (
        places(root / "app.afdo"),
        profgen(root, {(a, a): 1 for a, _ in instructions}, {}),
    )
    assert ours.keys() == theirs.keys()
    assert any(calls and at[1] for _, calls, at in ours)
    assert 0.98 * len(instructions) < sum(count for count, _ in ours.values()) <= len(instructions)


def sampled_everywhere(root, instructions):
    data = recording(root)
    for time, (address, _) in enumerate(instructions, 2):
        data.sample(time, 7, address)
    (root / "perf.data").write_bytes(data.as_file())
    return root / "perf.data"


def test_discriminators_come_from_debuginfod(workspace, instructions, tmp_path, monkeypatch):
    root = workspace("afdo-cpp")
    binary, served = root / "build/filters", tmp_path / "served"
    strip(binary, binary, served / "buildid" / read_identity(str(binary)).build_id / "debuginfo")
    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{served}")
    data = sampled_everywhere(root, instructions)
    answer(root, "export", data, "--debuginfod", "-o", root / "app.afdo")
    theirs = profgen(root, {(a, a): 1 for a, _ in instructions}, {})
    assert places(root / "app.afdo").keys() == theirs.keys()


def test_an_export_follows_edits_that_precede_its_first_viewing(workspace, instructions):
    root = workspace("afdo-cpp")
    answer(root, "export", sampled_everywhere(root, instructions), "-o", root / "app.afdo")
    shutil.rmtree(root / "build")
    source = root / "src/filters.cpp"
    source.write_text(
        source.read_text().replace("    int sum = 0;", "    x += 0;\n    int sum = 0;")
    )
    rows = answer(root, "lines", "--only", root / "app.afdo")["lines"]
    lines = {row["line"] for row in rows if row["file"] == "src/filters.cpp"}
    assert lines & set(range(17, 25)) == {17, 22, 23}


def test_branch_records_give_the_counts_of_llvm_profgen(workspace, instructions):
    root = workspace("afdo-cpp")
    data, runs, jumps = recording(root, layout=PLAIN | BRANCHES), Counter(), Counter()
    printed = ""
    ends = [(at, re.match(r"(j\w+|call|ret)\s*([0-9a-f]+ )?", text)) for at, text in instructions]
    ends = {at: int(found[2] or "0", 16) for at, found in ends if found}
    for number, (source, target) in enumerate(ends.items()):
        # A jump, and then a run from its target to the next branch.
        end = next((at for at in ends if at >= target), 0)
        if target in dict(instructions) and end:
            for _ in range(1 + number % 5):
                data.sample(2, 7, end, [end], more=data.words(2, end, 0x10, 0, source, target, 0))
                printed += f"\t{end:16x}\n {end:#x}/0x10/P/-/-/0  {source:#x}/{target:#x}/P/-/-/0\n"
                runs[target, end] += 1
                jumps[source, target] += 1
    (root / "perf.data").write_bytes(data.as_file())
    assert ask(root, "export", "perf.data", "-o", "app.afdo")["branch_records"]
    assert places(root / "app.afdo") == profgen(root, runs, jumps)
    forms = [
        "-F +brstack",
        "-G -F +brstack --show-mmap-events",
        "-F ip,brstack",
        "-G -F ip,brstack",
    ]
    scripts = [
        subprocess.check_output(["perf", "script", *form.split()], cwd=root, text=True)
        for form in (forms if shutil.which("perf") else ())
    ]
    for number, text in enumerate([printed, printed.replace("\n", " \n"), *scripts]):
        (script := root / f"{number}.script").write_text(text)
        answer(root, "export", script, "-o", root.parent / f"{number}.afdo")
        assert places(root.parent / f"{number}.afdo") == places(root / "app.afdo")


def test_clang_applies_the_profile_and_it_reads_back(workspace):
    clang, root = program("clang++-19"), workspace("afdo-cpp")
    program("perf")
    shutil.rmtree(root / "profiles")
    run(root, "record", "-o", "perf.data", "--", "build/filters", 1500)
    run(root, "export", "perf.data", "-o", "app.afdo")
    sampled, exported = (
        {
            place
            for place, cost in self_costs(ask(root, "lines", "--only", name)["lines"], unit).items()
            if cost
        }
        for name, unit in (("perf.data", "samples"), ("app.afdo", "count"))
    )
    assert exported and exported <= sampled
    assert len(exported) >= len(sampled) / 2  # Self cost also has what a line spent in libraries.
    flags = "-O2 -g -fdebug-info-for-profiling -fprofile-sample-use=app.afdo"
    remarks = output_of(
        clang, *flags.split(), "-Rpass-analysis=sample-profile", "-c", "src/filters.cpp", cwd=root
    )
    applied = re.findall(r"(?m)^(src/\S+?):(\d+):\d+: remark: Applied [1-9]", remarks)
    assert applied and {(file, int(line)) for file, line in applied} <= exported


def test_a_recording_of_lines_alone(workspace):
    root, name = workspace("callgrind-c"), "profiles/callgrind.out.lines"
    said = run(root, "export", name, "--metric", "Ir", "-o", "app.afdo").stderr
    assert "left out" in said  # callgrind does not say where a header's lines were inlined.
    before, after = (
        self_costs(ask(root, "lines", "--only", path, "--metric", metric)["lines"], "count")
        for path, metric in ((name, "Ir"), ("app.afdo", "afdo"))
    )
    assert after == {place: count for place, count in before.items() if place[0].endswith(".c")}


def test_a_sample_profile_is_converted_whole(workspace):
    root = workspace("afdo-cpp")
    run(root, "export", "profiles/branches.afdo", "-o", "copy.afdo")
    assert places(root / "copy.afdo") == places(root / "profiles/branches.txt")


@pytest.mark.parametrize(
    "arguments",
    ["a.profdata", "a.gcov", "a.afdo.xz", "A.SVG", "perf.data", "a.afdo --format pprof"],
)
def test_another_format_s_name_is_never_filled_with_pprof(tmp_path, arguments):
    done = CliRunner().invoke(
        _hotlens, ["export", "--root", tmp_path, "-o", *f"{tmp_path}/{arguments}".split()]
    )
    assert done.exit_code == 1
    assert "not for pprof" in done.output
    assert not list(tmp_path.iterdir())
