"""Programs that fork, exec and reuse addresses, recorded here and now."""

import subprocess

import pytest

from tests.profiles.perf_oracle import assert_agree, expected_lines, found_lines, output
from tests.profiles.reading import lines, read, stacks
from tests.support import answer, program, self_costs

SPIN = """\
static inline __attribute__((always_inline)) long step(long x) {
    return x * 6364136223846793005 + (x >> 7);
}
__attribute__((noinline)) long NAME(long rounds) {
    volatile long x = 1;
    for (long i = 0; i < rounds; i++)
        x = step(x);
    return x;
}
"""
MAIN = """\
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
__attribute__((noinline)) long deep(int depth) {
    volatile long x = depth ? deep(depth - 1) : spin(6000000);
    return x + 1;
}
__attribute__((noinline)) void *use(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    long (*work)(long) = dlsym(library, "work");
    work(6000000);
    dlclose(library);
    return work;
}
int main(int argc, char **argv) {
    if (argc > 1)
        return deep(3) == 0;
    if (!fork()) {
        deep(5);
        execl("./other", "other", "child", NULL);
    }
    int is_reused = use("./first.so") == use("./second.so");
    wait(NULL);
    fprintf(stderr, "reused: %d\\n", is_reused);
}
"""
RECORD = ["record", "-q", "-N", "--no-bpf-event", "-F", "2999"]


def build(root, *compiler):
    for name in "first", "second":
        (root / f"{name}.c").write_text(SPIN.replace("NAME", "work"))
        output(
            *compiler, "-O2", "-g", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so", cwd=root
        )
    for name, flags in ("main", ["-pie", "-fPIE"]), ("other", ["-no-pie"]):
        (root / f"{name}.c").write_text(SPIN.replace("NAME", "spin") + MAIN)
        output(*compiler, "-O2", "-g", *flags, f"{name}.c", "-o", name, "-ldl", cwd=root)


def record(root, *flags):
    command = [program("perf"), *RECORD, *flags, "-o", "perf.data", "./main"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"perf cannot record here: {done.stderr[:200]}")
    assert "reused: 1" in done.stderr


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded").resolve()
    build(root, program("gcc"), "-fno-omit-frame-pointer")
    record(root, "-e", "cpu-clock:u", "-g")
    return root


def assert_right(root, **options):
    expected = expected_lines(root, "perf.data", **options)
    assert {file for _, file, _ in expected} == {"main.c", "other.c", "first.c", "second.c"}
    found = found_lines(lines(root))
    if options.get("is_unwound"):
        assert found == expected
    else:
        assert_agree(found, expected, root)
    # No call is made from the loops' lines, so nothing there is in doubt.
    assert all(found[key] == cost for key, cost in expected.items() if key[2] < 8)


def test_fork_exec_and_dlclose(recorded):
    assert_right(recorded)


def test_clang_and_lld_with_a_group_and_compression(tmp_path):
    program("ld.lld-19", "ld.lld")
    clang = program("clang-19", "clang")
    build(tmp_path, clang, "-fuse-ld=lld", "-fno-omit-frame-pointer")
    record(tmp_path, "-e", "{cpu-clock:u,task-clock:u}", "-g", "-z", "--buildid-mmap")
    assert_right(tmp_path)


def test_unwinding_without_frame_pointers(tmp_path):
    build(tmp_path, program("gcc"), "-fomit-frame-pointer")
    record(tmp_path, "-e", "cpu-clock:u", "--call-graph", "dwarf", "-m", "1024")
    assert_right(tmp_path, is_unwound=True)


@pytest.mark.parametrize(
    "options",
    [
        "--header --ns -F +pid --show-task-events --show-mmap-events",
        "-F comm,tid,period,event,ip,sym,dso",
        "-F ip,sym,symoff,dso,srcline --no-inline",
        "-F time,ip,dso",
    ],
)
def test_perf_script_with_chains(recorded, options):
    text = output("perf", "script", *options.split(), cwd=recorded)
    (recorded / "script.txt").write_text(text)
    expected = {key[1:]: cost for key, cost in expected_lines(recorded, "perf.data").items()}
    found = {key[1:]: cost for key, cost in found_lines(lines(recorded, "script.txt")).items()}
    assert_agree(found, expected, recorded)
    assert all(found[key] == cost for key, cost in expected.items() if key[1] < 8)


@pytest.mark.parametrize(
    "options", ["", "-F ip,sym,dso", "-F comm,ip,sym,dso", "-F pid,ip,dso --show-mmap-events"]
)
def test_perf_script_without_chains(recorded, options):
    text = output("perf", "script", "-G", *options.split(), cwd=recorded)
    (recorded / "flat.txt").write_text(text)
    found, expected = self_costs(lines(recorded, "flat.txt")), self_costs(lines(recorded))
    # Without chains, time in the C library has no line; the loops' own lines are the same.
    in_loops = {place: count for place, count in expected.items() if place[1] < 10}
    assert {place: count for place, count in found.items() if place[1] < 10} == in_loops


def test_kernel_and_jit_frames_in_text(tmp_path):
    (tmp_path / "out").write_text(
        "JS Helper 1 71/72 [003] 10.500000: 25 cycles:ppp: \n"
        "\tffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])\n"
        "\t    7f0000000010 [unknown] (/tmp/perf-71.map)\n"
        "\t    7f0000000020 JS:*f(a, b) /a.js:1+0x20 (/tmp/perf-71.map)\n"
    )
    facts = read(tmp_path / "out")
    # The name gives the function's file, but not the sampled line.
    assert stacks(facts, "count") == {"do_syscall_64 71@7f0000000010 /a.js:0": 25}
    assert facts.frames[facts.stacks.row(0)[-1]].function == "JS:*f(a, b) /a.js:1"
    assert (facts.run.threads, facts.run.caveats) == ({72: "JS Helper 1"}, [])
    assert facts.samples[0].time.tolist() == [10_500_000_000]


DEEP = """\
#include <string.h>
volatile long sum;
__attribute__((noinline)) void down(int depth) {
    char room[1000];
    memset(room, depth, sizeof room);
    __asm__("" : : "r"(room) : "memory");
    if (depth) down(depth - 1);
    else for (long i = 0; i < 30000000; i++) sum += i;
    sum++;
}
int main(void) { down(DEPTH); }
"""


@pytest.mark.parametrize(
    ("depth", "size", "remedy"), [(1, 16384, ""), (30, 16384, "65528"), (99, 65528, "graph fp")]
)
def test_more_stack_is_asked_for_only_where_it_helps(tmp_path, depth, size, remedy):
    (tmp_path / "main.c").write_text(DEEP)
    output(program("gcc"), "-O2", "-g", f"-DDEPTH={depth}", "main.c", "-o", "main", cwd=tmp_path)
    flags = ["-F", "10000", "-e", "cpu-clock:u", "-m", "4096", "--call-graph", f"dwarf,{size}"]
    command = [program("perf"), *RECORD[:-2], *flags, "-o", "perf.data", "./main"]
    if subprocess.run(command, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("perf cannot record here")
    (status,) = answer(tmp_path, "status")["recordings"]
    remedies = [p["remedy"] for p in status["problems"] if "unwound" in p["cause"] and p["remedy"]]
    assert [remedy in each for each in remedies] == [True] * bool(remedy)
