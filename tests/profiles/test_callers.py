"""Callers that a chain skips, and folded code. Each program spends its time on one marked line."""

import copy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from hotlens.binary.elf import Elf
from hotlens.formats._input import make_recording
from hotlens.formats.perf.command import profiled_command
from hotlens.formats.perf.reader import read
from hotlens.index.locate import locate
from hotlens.index.rebuilds import WatchedLookup
from hotlens.model.frames import Module
from hotlens.model.gaps import is_gap
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary
from tests.support import DATA, answer, program, self_costs

HEAD = """\
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#define F __attribute__((noinline))
#define OFTEN while (clock() < 120000) for (int i = 0; i < 500; i++)
char a[1 << 17], b[1 << 17]; volatile size_t n = sizeof a; volatile long s;
"""
MAIN = "int main(void) { OFTEN work(); }\n"
COPY = "  memcpy(b, a, n); // hot\n"
WORK = f"F void work(void) {{\n{COPY}  s++;\n}}\n"
RESTORED = {
    "a library's leaf": (WORK + MAIN, []),
    "no stubs": (WORK + MAIN, ["-fno-plt"]),
    "a static program": (WORK + MAIN, ["-static"]),
    "main": (f"int main(void) {{ OFTEN\n{COPY}}}\n", []),
    "other calls beside it": (
        f'F void work(void) {{\n  if (!n) puts("none");\n{COPY}  s += strlen(a);\n}}\n{MAIN}',
        [],
    ),
    "a tail call to the caller": (
        WORK.replace("work", "inner") + "F void work(void) { s++; inner(); }\n" + MAIN,
        [],
    ),
    "a pointer": (
        "void *(*volatile move)(void *, const void *, size_t) = memcpy;\n"
        + WORK.replace("memcpy", "move")
        + MAIN,
        [],
    ),
    "two hidden frames": (
        '__attribute__((optimize("omit-frame-pointer")))'
        + WORK.replace("work", "inner")
        + "F void work(void) { inner(); s++; }\n"
        + MAIN,
        [],
    ),
    "a tail call to the leaf, which hides nothing": (
        "F void inner(void) { memcpy(b, a, n); }\n"
        "F void work(void) {\n  inner(); // hot\n  s++;\n}\n" + MAIN,
        [],
    ),
}
TWO_CALLS = f"F void work(void) {{\n{COPY}  memcpy(a, b, n);\n  s++;\n}}\n{MAIN}"
CALLBACK = WORK + "void (*volatile call)(void) = work;\nint main(void) { OFTEN call(); }\n"
TWINS = """\
F unsigned idle(int count) {
  unsigned h = 1; for (int i = 0; i < count; i++) h = h * 31 + a[i];
  return h;
}
F unsigned work(int count) {
  unsigned h = 1; for (int i = 0; i < count; i++) h = h * 31 + a[i]; // hot
  return h;
}
unsigned (*volatile call)(int) = work;
int main(void) { if (!n) s = idle(s); OFTEN s += CALL(n / 8); }
"""
FRAMES = ["-fno-omit-frame-pointer"]
LLD = ["-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"]
GOLD = ["-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"]


def recorded(root, source, flags, graph="fp", compiler=("gcc",)):
    """Build and record a program, and return the number of its hot line."""
    if sys.platform != "linux":
        pytest.skip("recording needs Linux")
    (root / "app.c").write_text(HEAD + source)
    build = [program(*compiler), "-O2", "-g", "-Wl,--build-id", *flags, "app.c", "-o", "app"]
    record = f"record -q -N --no-bpf-event -o perf.data -e cpu-clock:u --call-graph {graph} ./app"
    for linker in (flag.partition("=")[2] for flag in flags if flag.startswith("-fuse-ld=")):
        folder = Path(program(f"ld.{linker}", f"ld.{linker}-19")).resolve().parent
        build.append(f"-B{folder}")
    subprocess.run(build, cwd=root, check=True)
    if subprocess.run([program("perf"), *record.split()], cwd=root, capture_output=True).returncode:
        pytest.skip("perf cannot record here")
    return (HEAD + source).partition("// hot")[0].count("\n") + 1


def share_of(root, line):
    document = answer(root, "lines")
    costs = self_costs(document["lines"])
    lost = sum(row["self"] for row in document["unplaced"] if row["unit"] == "samples")
    return costs.get(("app.c", line), 0) / (sum(costs.values()) + lost)


def lookup_of(root, is_there=True):
    def binary(module):
        path = str(root / "app") if module.path.endswith("/app") else module.path
        is_own = path != module.path or path.startswith(str(root))
        if path.startswith("[") or not is_there:
            return None
        return FoundBinary(path, path if is_own else None, bool(module.build_id))

    return SimpleNamespace(binary=binary, progress=lambda *_: None)


def located(root):
    path = root / "perf.data"
    facts = read(make_recording(path, "perf", "cpu", [path]), lookup_of(root))
    locate(facts, lookup_of(root), None)
    return facts


def innermost(facts):
    """Count the samples by their first frame that has a line or is a gap."""
    counts = Counter()
    for stack in facts.samples[0].stack.tolist():
        sites = (facts.sites[frame] for frame in facts.stacks.row(stack))
        site = next((site for site in sites if site.lines or is_gap(site)), None)
        counts[site and (site.function if is_gap(site) else site.lines[-1].line)] += 1
    return counts


@pytest.mark.parametrize("shape", RESTORED)
def test_the_caller_of_a_leaf_gets_its_time(tmp_path, shape):
    source, flags = RESTORED[shape]
    assert share_of(tmp_path, recorded(tmp_path, source, FRAMES + flags)) > 0.8


@pytest.mark.parametrize(("source", "name"), [(TWO_CALLS, "work"), (CALLBACK, "")])
def test_a_caller_that_cannot_be_told_leaves_a_gap(tmp_path, source, name):
    recorded(tmp_path, source, FRAMES)
    facts = located(tmp_path)
    assert innermost(facts)[name] > 0.8 * len(facts.samples[0].stack)
    assert "skip a caller" in " ".join(problem.cause for problem in facts.problems)
    document = answer(tmp_path, "lines")
    assert sum(self_costs(document["lines"]).values()) < 0.2 * len(facts.samples[0].stack)
    assert "skips its caller" in document["unplaced"][0]["reason"]


@pytest.mark.parametrize("shape", ["a pointer", "two calls", "folded"])
def test_locating_again_changes_nothing_with_or_without_binaries(tmp_path, shape):
    if shape == "folded":
        shutil.copytree(DATA / "perf-folded", tmp_path, dirs_exist_ok=True)
    else:
        recorded(tmp_path, RESTORED.get(shape, [TWO_CALLS])[0], FRAMES)
    first = located(tmp_path)
    for is_there in (True, False):
        again = replace(copy.deepcopy(first), sites=[], codes=[], problems=[])
        locate(again, lookup_of(tmp_path, is_there), first)
        assert again.frames == first.frames
        assert again.stacks.items.tolist() == first.stacks.items.tolist()
        assert innermost(again) == innermost(first)


def test_a_rebuild_after_the_binary_was_found_is_refused(tmp_path):
    shutil.copytree(DATA / "perf-folded", tmp_path, dirs_exist_ok=True)
    assert Elf(str(tmp_path / "app")).build_id
    shutil.copy(DATA / "perf-hybrid/app", tmp_path / "app")
    with pytest.raises(HotlensError, match="app was rebuilt while it was read"):
        located(tmp_path)


def test_a_new_link_to_a_binary_is_no_rebuild(tmp_path):
    (app := tmp_path / "app").write_bytes(b"one build")
    lookup = WatchedLookup(lookup_of(tmp_path), None)
    lookup.binary(Module("/app"))
    changed = app.stat().st_ctime_ns
    while app.stat().st_ctime_ns == changed:
        (tmp_path / "link").hardlink_to(app)
        (tmp_path / "link").unlink()
    lookup.check()
    app.write_bytes(b"another build")
    with pytest.raises(HotlensError, match="app was rebuilt while it was read"):
        lookup.check()


def test_stack_copies_are_unwound_through_the_vdso(tmp_path):
    source = "F void work(void) {\n struct timespec t;\n clock_gettime(1, &t); // hot\n s++;\n}\n"
    assert share_of(tmp_path, recorded(tmp_path, source + MAIN, [], "dwarf,4096")) > 0.7


def test_the_link_register_names_the_caller_on_aarch64():
    rows = answer(DATA / "perf-arm64-leaf", "lines")["lines"]
    totals = {row["line"]: row["total"] for row in rows if row["unit"] == "samples"}
    assert totals == {3: 1000, 8: 1000, 12: 1000}


def test_an_event_is_one_metric_on_all_types_of_core():
    rows = answer(DATA / "perf-hybrid", "lines")["lines"]
    assert {row["metric"] for row in rows} == {"cycles:P"}
    assert self_costs(rows, "count") == {("app.c", 2): 15 * 20_000, ("app.c", 3): 5000 * 4_000_000}


def test_folded_code_goes_to_the_function_that_was_called():
    costs = self_costs(answer(DATA / "perf-folded", "lines")["lines"])
    assert {file for file, _ in costs} == {"src/video.c"}
    assert sum(costs.values()) == 273


@pytest.mark.parametrize(("compiler", "flags"), [(("clang-19", "clang"), LLD), (("gcc",), GOLD)])
@pytest.mark.parametrize("call", ["work", "call"])
def test_folded_code_never_goes_to_its_twin(tmp_path, compiler, flags, call):
    hot = recorded(tmp_path, TWINS, [*flags, f"-DCALL={call}"], "dwarf,2048", compiler)
    counts = innermost(located(tmp_path))
    assert counts[hot - 4] == 0
    right = counts[hot] + counts["work"] if call == "work" else counts["idle or work"]
    assert right > 0.8 * counts.total()


def test_an_alias_is_not_folded_code(tmp_path):
    source = TWINS.replace("idle(int count) {", "idle(int count) { s++;")
    source = 'unsigned other(int) __attribute__((alias("work")));\n' + source
    assert share_of(tmp_path, recorded(tmp_path, source, ["-DCALL=call"], "dwarf,2048")) > 0.8


@pytest.mark.parametrize(
    "options",
    ["-o a.data", "-go b.data --call-graph dwarf", "-F99 -z --output=c -e cycles --", "-gq -Iax"],
)
def test_the_command_is_the_profiled_one(options):
    words = f"/usr/bin/perf record {options} ./app -o x -- record".split()
    assert profiled_command(words) == ["./app", "-o", "x", "--", "record"]
